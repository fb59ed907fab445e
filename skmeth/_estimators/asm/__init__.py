"""The screen for allele-specific methylation in enrichment reads."""
