"""Methylation levels from restriction tags (Wu et al. 2011), as published and learned."""
