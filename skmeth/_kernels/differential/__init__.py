"""Tests of a difference in methylation, on counts, with dispersions shrunk across sites."""
