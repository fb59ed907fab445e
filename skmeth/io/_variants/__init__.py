"""Genotypes, and their care before reads are counted."""
