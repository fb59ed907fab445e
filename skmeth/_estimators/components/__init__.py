"""Principal components of counts."""
