"""The null of two libraries without replicates, from how they differ in the bulk of the genome."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.bisulfite.linkage import REGION_LAGS, learn_linkage, pair_sites
from skmeth._kernels.bisulfite.regions import READ_LENGTHS
from skmeth._kernels.differential.cover import Cover
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.distributions import ratio
from skmeth._kernels.regions.cells import Cells

_RUN = 100  # sites
_QUIET = 0.25  # noise is everywhere and real differences are not, so the quieter runs tell


class Dependence(NamedTuple):
    """How far the reads are from independent ones. Replicates show that as scatter instead."""

    duplication: float = 1.0
    linkage: tuple[float, ...] = ()  # the amplitude of each of READ_LENGTHS

    def repeats(self, n_sites: np.ndarray, span: np.ndarray) -> np.ndarray:
        """(G15): the factor on the sampling variance of windows that ``span`` so many bases."""
        repeats = np.ones(len(n_sites))
        for amplitude, length in zip(self.linkage, READ_LENGTHS, strict=False):
            reads = np.maximum(span, 1) / length
            repeats += (n_sites - 1) * amplitude * 2 * (reads + np.expm1(-reads)) / reads**2
        return self.duplication * repeats


def learn_dependence(data: Trials, cells: Cells, loci: np.ndarray, bisulfite: bool) -> Dependence:
    """(G15), from the counts and cells of sites at ``loci`` (s,), of two libraries at each."""
    duplication = _duplication(cells, bisulfite)
    if not bisulfite:
        return Dependence(duplication)
    pairs = pair_sites(np.abs(np.diff(loci, prepend=np.inf)), REGION_LAGS)
    events = _by_library(data.cover, data.events)
    trials = _by_library(data.cover, data.trials).astype(np.int64)
    linkage = [learn_linkage(*own, pairs) for own in zip(events, trials, strict=True)]
    return Dependence(duplication, tuple(np.mean(linkage, axis=0)))


def _by_library(cover: Cover, values: np.ndarray) -> np.ndarray:
    """From the cells' values to (2, s)."""
    return cover.by_side(values, 1 * (np.arange(cover.n_samples) > cover.sample.min()))


def _duplication(cells: Cells, bisulfite: bool) -> float:
    """A real difference is much the same at the next site, and the noise of copied reads is not."""
    difference = np.diff(_by_library(cells.cover, cells.residual), axis=0)[0]
    scaled = difference / np.sqrt(cells.cover.sum(1 / cells.exposure))
    expected = cells.rate * (1 - cells.rate * bisulfite)
    runs = np.arange(0, len(scaled) - _RUN, _RUN)
    if not len(runs):
        return 1.0
    found = np.add.reduceat(np.diff(scaled) ** 2, runs)
    shares = ratio(found, np.add.reduceat(expected[1:] + expected[:-1], runs))
    return max(float(np.quantile(np.nan_to_num(shares, nan=1), _QUIET)), 1)
