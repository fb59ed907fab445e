"""Methylation by allele, with the read as the unit. See docs/methods/allelic.md."""
