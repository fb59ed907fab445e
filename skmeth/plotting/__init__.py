"""Plots of results. Each takes ``ax=``, draws on a new figure without one, and returns the Axes."""

from skmeth.plotting._allelic import reads_by_allele
from skmeth.plotting._asm import allele_share, asm_along_genome, fdr_curve, snp_reads
from skmeth.plotting._differential import volcano
from skmeth.plotting._heatmap import region_heatmap
from skmeth.plotting._levels import (
    against_reference,
    along_locus,
    prior,
    roc,
)
from skmeth.plotting._mixture import mixture
from skmeth.plotting._reads import mbias
from skmeth.plotting._region import region
from skmeth.plotting._tags import size_factors

__all__ = [
    "against_reference",
    "allele_share",
    "along_locus",
    "asm_along_genome",
    "fdr_curve",
    "mbias",
    "mixture",
    "prior",
    "reads_by_allele",
    "region",
    "region_heatmap",
    "roc",
    "size_factors",
    "snp_reads",
    "volcano",
]
