"""Levels from restriction tags."""
