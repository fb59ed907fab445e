"""How right the answers are: on simulations with a known truth, and on real data."""
