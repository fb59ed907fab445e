"""Levels from bisulfite counts."""
