"""Methylation by allele, from the walk over reads."""
