"""Seeded simulators. Each returns counts in skmeth's layout, and the truth behind them."""

from skmeth.datasets._allelic import simulate_allelic_methylation
from skmeth.datasets._asm import simulate_asm, simulate_hu2013
from skmeth.datasets._bisulfite import simulate_rrbs
from skmeth.datasets._groups import simulate_groups, simulate_regions
from skmeth.datasets._tags import simulate_methylseq

__all__ = [
    "simulate_allelic_methylation",
    "simulate_asm",
    "simulate_groups",
    "simulate_hu2013",
    "simulate_methylseq",
    "simulate_regions",
    "simulate_rrbs",
]
