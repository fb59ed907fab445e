"""Allele-specific methylation from bisulfite and long reads."""
