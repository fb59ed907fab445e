"""Mixtures of enrichment counts."""
