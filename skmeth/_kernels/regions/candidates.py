"""The regions that a search has found, and the joining of those that are parts of one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skmeth._kernels.regions.windows import BROAD_SITES, Reach

_JOINING_SCORE = 4.0  # a weaker region is more often noise than a part of its neighbour
_FEW_SITES = 2  # a gap of so few is chance in any region
_NEAR_GAP = 0.1  # of the sites in the larger of two regions
_WIDEST_GAP = 0.5  # of the bases in the larger


class Candidates(NamedTuple):
    """Each holds the sites ``first:last``, counted along the genome."""

    labelling: np.ndarray  # 0 is the trait
    first: np.ndarray
    last: np.ndarray
    score: np.ndarray
    effect: np.ndarray  # (regions, k)
    scatter: np.ndarray
    per_df: np.ndarray

    @classmethod
    def of(cls, parts: Iterable["Candidates"]) -> "Candidates":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(each[rows] for each in self))


def join(found: Candidates, loci: np.ndarray, reach: Reach) -> Candidates:
    """(G12), for one labelling. ``loci`` (s,) are those of all sites. The result is in order."""
    found = found.take(np.argsort(found.first))
    strong = found.take(found.score >= _JOINING_SCORE)
    while (bridged := _bridged(strong, loci, reach)).any():
        strong = _merge(strong, bridged)
    weak = found.take(found.score < _JOINING_SCORE)
    ends = np.r_[0, strong.last]
    apart = weak.first >= ends[np.searchsorted(strong.first, weak.first)]
    found = Candidates.of([strong, weak.take(apart)])
    return found.take(np.argsort(found.first))


def _bridged(found: Candidates, loci: np.ndarray, reach: Reach) -> np.ndarray:
    """Whether each region goes on in the next."""
    n_sites = found.last - found.first
    smaller, larger = np.sort([n_sites[:-1], n_sites[1:]], axis=0)
    # Blocks are broken by islands, which have no methylation to lose. Short regions are not.
    island = smaller * np.minimum(smaller / BROAD_SITES, 1)
    few_sites = found.first[1:] - found.last[:-1] <= _FEW_SITES + np.maximum(
        island, _NEAR_GAP * larger
    )
    start, end = loci[found.first], loci[found.last - 1]
    length = end - start
    widest = np.maximum(reach.gap(larger), _WIDEST_GAP * np.maximum(length[:-1], length[1:]))
    few_bases = np.abs(start[1:] - end[:-1]) <= widest
    same_way = np.einsum("ik,ik->i", found.effect[:-1], found.effect[1:]) > 0
    return few_sites & few_bases & same_way


def _merge(found: Candidates, bridged: np.ndarray) -> Candidates:
    """The parts become one region, which has the score and the scatter of the best."""
    opens, closes = np.r_[True, ~bridged], np.r_[~bridged, True]
    best = np.lexsort([-found.score, np.cumsum(opens)])[opens]
    return found.take(best)._replace(first=found.first[opens], last=found.last[closes])
