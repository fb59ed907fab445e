"""Methylation levels from bisulfite counts: the proportion, and a chain along the genome."""
