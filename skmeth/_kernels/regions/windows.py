"""The windows of sites that the search looks through."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.regions.bulk import Dependence

# Neighbouring sizes differ by a half at most, so some window holds most of any region's evidence.
SIZES = np.unique(np.outer(2 ** np.arange(11), [1, 1.5, 2]).astype(np.int64))
OVERLAPS = 4  # windows of a size step by a quarter of it, and miss an eighth of a region at most
BROAD_SITES = 96  # a window of this many looks for a block, and may cross wider gaps
BROAD_GAPS = 10  # times as wide


class Reach(NamedTuple):
    min_sites: int
    max_gap: int  # bases

    def gap(self, n_sites: np.ndarray | int) -> np.ndarray:
        """The widest gap inside a stretch of so many sites."""
        return np.where(n_sites >= BROAD_SITES, BROAD_GAPS, 1) * self.max_gap


class Windows(NamedTuple):
    """Each holds the sites ``first:last``."""

    first: np.ndarray
    last: np.ndarray
    scale: np.ndarray  # the position of its size in SIZES
    repeats: np.ndarray  # how many times its sampling variance is that of independent sites

    def take(self, rows: np.ndarray) -> "Windows":
        return Windows(*(each[rows] for each in self))


def list_windows(loci: np.ndarray, reach: Reach, reads: Dependence, overlaps: int) -> Windows:
    """The windows of (G3) along ``loci`` (s,), about ``overlaps`` deep at each size."""
    gaps = np.abs(np.diff(loci))
    parts = []
    for broad in (False, True):
        scales = np.flatnonzero((reach.min_sites <= SIZES) & (broad == (SIZES >= BROAD_SITES)))
        breaks = np.flatnonzero(gaps > reach.gap(broad * BROAD_SITES)) + 1
        parts.append(_in_runs(np.r_[0, breaks, len(loci)], scales, overlaps))
    first, last = np.concatenate(parts, axis=1)
    return spanning(first, last, loci, reads)


def spanning(first: np.ndarray, last: np.ndarray, loci: np.ndarray, reads: Dependence) -> Windows:
    """Windows of (G3) over any runs of sites. Each counts as the largest size that it holds."""
    scale = np.searchsorted(SIZES, last - first, "right") - 1
    return Windows(first, last, scale, reads.repeats(last - first, loci[last - 1] - loci[first]))


def _in_runs(bounds: np.ndarray, scales: np.ndarray, overlaps: int) -> list[np.ndarray]:
    """Windows step through each run of sites, and the last of a size ends where the run does."""
    which, run = np.nonzero(SIZES[scales, None] <= np.diff(bounds))
    size = SIZES[scales[which]]
    stride = np.maximum(size // overlaps, 1)
    start, latest = bounds[run], bounds[run + 1] - size
    n = 1 - (start - latest) // stride
    step = np.arange(n.sum()) - np.repeat(np.cumsum(n) - n, n)
    first = np.minimum(np.repeat(start, n) + step * np.repeat(stride, n), np.repeat(latest, n))
    return [first, first + np.repeat(size, n)]
