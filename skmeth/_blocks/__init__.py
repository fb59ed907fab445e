"""Blocks of sites and their overlaps, and the threads or Dask tasks that work through them."""
