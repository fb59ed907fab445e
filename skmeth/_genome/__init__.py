"""Contigs, places and intervals, on plain arrays."""
