"""Plots of results. Each takes ``ax=``, draws on a new figure without one, and returns the Axes."""

from ._asm import allele_share, asm_along_genome, fdr_curve, mixture, snp_reads
from ._levels import against_reference, along_locus, prior, roc, size_factors, volcano

__all__ = [
    "against_reference",
    "allele_share",
    "along_locus",
    "asm_along_genome",
    "fdr_curve",
    "mixture",
    "prior",
    "roc",
    "size_factors",
    "snp_reads",
    "volcano",
]
