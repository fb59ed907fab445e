"""Regions found from the data. Equations are in docs/methods/regions.md."""
