"""A library's likelihood on a grid of cuts, where cut = size factor x (1 - level).

The cut is all that counts show, so one table serves every size factor and every prior on levels.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skmeth._kernels.numerics import compiled
from skmeth._kernels.tags.depths import Sites
from skmeth._kernels.tags.empirical import add_site

_MAX_TAGS = 500  # deeper regions are thinned, or their likelihood would fall between two cuts
_MAX_PULL = 12.0  # nats: no one region may drag a fit after it
_CLASS_WIDTH = 0.25  # in SDs of a likelihood for its mean, and on the log scale for that SD


class CutTable(NamedTuple):
    """Likelihoods at one discordance, of each region and of classes of like regions."""

    regions: np.ndarray  # regions x cuts; each row sums to 1
    log_scale: float  # the log of all that the rows were divided by
    classes: np.ndarray  # classes x cuts: the mean of the members' rows
    sizes: np.ndarray  # the regions in each class

    def log_likelihood(self, masses: np.ndarray) -> float:
        """That of all regions, if their cuts have these masses (T13)."""
        return self.log_scale + float(np.log(self.regions @ masses).sum())

    def class_log_likelihood(self, masses: np.ndarray) -> float:
        """The same from the classes, up to a constant (T13)."""
        return float(self.sizes @ np.log(self.classes @ masses))


class Tabulator:
    """Tabulates one library at any discordance, computing once for sites with the same counts."""

    def __init__(self, sites: Sites, cuts: np.ndarray, highest_cut: float) -> None:
        """``cuts`` ascend, and few regions have a cut above ``highest_cut``."""
        sites = _thinned(sites, highest_cut)
        columns = {"hpaii": sites.hpaii, "depth": sites.depth, "uncertainty": sites.uncertainty}
        kind = pd.DataFrame(columns).groupby(list(columns)).ngroup().to_numpy()
        first = np.unique(kind, return_index=True)[1]
        self._distinct = sites._replace(
            hpaii=sites.hpaii[first], depth=sites.depth[first], uncertainty=sites.uncertainty[first]
        )
        self._members = sparse.csr_array((np.ones(len(kind)), kind, sites.offsets))
        self._log_cuts = np.log(cuts)

    def __call__(self, discordance: float) -> CutTable:
        """The likelihoods of (T12), and their classes (T13)."""
        table = self._members @ _site_table(self._distinct, discordance, self._log_cuts)
        peaks = table.max(1, keepdims=True)
        table -= peaks
        np.exp(np.maximum(table, -_MAX_PULL, out=table), out=table)
        totals = table.sum(1, keepdims=True)
        table /= totals

        label = _classify(table)
        sizes = np.bincount(label)
        averaging = sparse.csc_array((1 / sizes[label], label, np.arange(len(label) + 1)))
        return CutTable(table, float((peaks + np.log(totals)).sum()), averaging @ table, sizes)


def share_out(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Values x cuts: each value's shares of the two nearest cuts, by square root (T13)."""
    nodes = np.arange(len(cuts))
    position = np.interp(np.sqrt(values), np.sqrt(cuts), nodes)
    return np.maximum(1 - np.abs(position[:, None] - nodes), 0)


def _thinned(sites: Sites, highest_cut: float) -> Sites:
    expected = highest_cut * np.add.reduceat(sites.depth, sites.offsets[:-1])
    keep = np.repeat(_MAX_TAGS / np.maximum(expected, _MAX_TAGS), np.diff(sites.offsets))
    if sites.limit > 1:  # a zero must go on meaning "under the limit"
        keep = np.maximum(keep, np.minimum(2 * sites.limit / np.maximum(sites.hpaii, 1), 1))
    hpaii = np.random.default_rng(0).binomial(sites.hpaii, keep)
    return sites._replace(hpaii=hpaii, depth=sites.depth * keep)


@compiled
def _site_table(sites: Sites, discordance: float, log_cuts: np.ndarray) -> np.ndarray:
    table = np.zeros((len(sites.hpaii), len(log_cuts)))
    for site in range(len(table)):
        add_site(sites, site, discordance, log_cuts, table[site])
    return table


def _classify(table: np.ndarray) -> np.ndarray:
    """Number the rows, alike where their means and SDs along the grid are."""
    nodes = np.arange(table.shape[1])
    mean = table @ nodes
    variance = np.maximum(table @ nodes**2 - mean**2, 0.25)  # the grid resolves half a node
    band = np.round(np.log(variance) / 2 / _CLASS_WIDTH)
    place = np.round(mean / (_CLASS_WIDTH * np.exp(band * _CLASS_WIDTH)))
    return np.unique(band * (place.max() + 1) + place, return_inverse=True)[1]
