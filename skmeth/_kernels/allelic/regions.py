"""Join neighbouring loci into regions, whose false discovery rate is their own."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.allelic.decoys import n_as_high, qvalues


class Regions(NamedTuple):
    start: np.ndarray
    end: np.ndarray
    n_loci: np.ndarray
    peak: np.ndarray  # the locus with the highest score
    qvalue: np.ndarray


def join_loci(
    start: np.ndarray,
    end: np.ndarray,
    score: np.ndarray,
    n_false: np.ndarray,
    *,
    max_gap: int,
    fdr: float,
) -> Regions:
    """(H16), for loci by ascending start on one axis.

    Loci with a lower score than all of these may be left out.
    """
    hidden_from = np.minimum(_best_before(start, end + max_gap, score), score)
    n_regions = n_as_high(score, score) - n_as_high(hidden_from, score)
    qvalue = qvalues(score, n_false, n_regions)

    kept = np.flatnonzero(qvalue <= fdr)
    reached = np.maximum.accumulate(end[kept])
    opens = np.ones(len(kept), bool)
    opens[1:] = start[kept[1:]] > reached[:-1] + max_gap
    first = np.flatnonzero(opens)
    n_loci = np.diff(first, append=len(kept))
    peak = kept[np.lexsort((-score[kept], np.cumsum(opens)))[first]]
    return Regions(start[kept[first]], reached[first + n_loci - 1], n_loci, peak, qvalue[peak])


def _best_before(start: np.ndarray, reach: np.ndarray, score: np.ndarray) -> np.ndarray:
    """By locus, the highest score among the earlier ones that reach it."""
    best = np.full(len(score), -np.inf)
    last_reached = np.searchsorted(start, reach, "right") - 1
    earlier, lag = np.arange(len(score)), 1
    while len(earlier := earlier[last_reached[earlier] >= earlier + lag]):
        best[earlier + lag] = np.maximum(best[earlier + lag], score[earlier])
        lag += 1
    return best
