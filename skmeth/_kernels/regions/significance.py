"""q-values of regions, from what the same search finds with decoys."""

from collections.abc import Sequence

import numpy as np

from skmeth._kernels.regions.candidates import Candidates
from skmeth._kernels.regions.windows import OVERLAPS

LEAST_SCORE = 1.0  # weaker regions are not kept: under the null, one turns up every 100 sites
# Without decoys, null regions for each site, times e to their score. One against one has 0.02.
_NULL_RATE = 0.1
_TAIL = 20  # decoy regions: they fix the tail's height within a quarter
_TAIL_WORTH = 10  # independent ones, for the tail's length: an outlier shows in several decoys
_FEW = 6  # a larger count stands by itself: the greater of two estimates would be too high
_CALLED = 0.05  # the intervals hold for the calls at this FDR


def qvalues(
    true: Candidates, decoys: Sequence[Candidates], families: np.ndarray, n_sites: int
) -> np.ndarray:
    """(G14), for regions in order. ``families`` are masks (f, d) of the ``decoys``."""
    scores = [_unexplained(decoy, true) for decoy in decoys]
    estimates = [
        _at_least(true.score, np.concatenate([scores[d] for d in np.flatnonzero(family)]))
        / family.sum()
        for family in families
    ]
    false = np.max(estimates, axis=0) if estimates else _NULL_RATE * n_sites * np.exp(-true.score)
    false[true.score < LEAST_SCORE] = np.inf  # the decoys' were not counted
    order = np.argsort(true.score)
    ranked = true.score[order]
    called = len(ranked) - np.searchsorted(ranked, ranked)
    qvalue = np.empty(len(ranked))
    qvalue[order] = np.minimum.accumulate(np.minimum(false[order] / called, 1))
    return qvalue


def _unexplained(decoy: Candidates, true: Candidates) -> np.ndarray:
    """The scores of a decoy's regions, but for those that are the echo of a better true one."""
    begin = np.searchsorted(true.last, decoy.first, "right")
    end = np.searchsorted(true.first, decoy.last)
    bounds = np.column_stack([begin, end]).ravel()
    best = np.maximum.reduceat(np.r_[true.score, -np.inf], bounds)[::2]
    return decoy.score[(begin == end) | (best < decoy.score)]


def _at_least(scores: np.ndarray, decoy_scores: np.ndarray) -> np.ndarray:
    """How many decoy regions reach each score. Where few do, a fitted tail stands in."""
    ranked = np.sort(decoy_scores)
    counted = len(ranked) - np.searchsorted(ranked, scores)
    top = ranked[-_TAIL:]
    base = ranked[-_TAIL - 1] if len(ranked) > _TAIL else LEAST_SCORE
    # The log of a right Bayes factor has a tail that falls by e in each unit, or sooner.
    length = max((top - base).sum() / max(len(top), 1), 1)
    beyond = np.maximum(scores - base, 0) / length
    tail = (len(top) + 1) * (1 + beyond / _TAIL_WORTH) ** -_TAIL_WORTH
    return np.maximum(counted, np.minimum(tail, _FEW))


def picked_share(qvalue: np.ndarray, sizes: np.ndarray, n_sites: int) -> np.ndarray:
    """(G17): the calls, as a share (regions,) of the places that a region of each size has."""
    n_called = max(np.count_nonzero(qvalue <= _CALLED), 1)
    return np.minimum(n_called * sizes / (OVERLAPS * n_sites), 1)
