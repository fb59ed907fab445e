"""A library's likelihood on a grid of cuts, where cut = size factor x (1 - level).

The cut is all that counts show, so one table serves every size factor and every prior on levels.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmeth._kernels.elementary import exp
from skmeth._kernels.loops import loop
from skmeth._kernels.numerics import distinct
from skmeth._kernels.posterior import largest, total_of
from skmeth._kernels.rows import WIDTH, zero_rows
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
        ranks = (
            np.unique(each, return_inverse=True)[1] for each in (sites.depth, sites.uncertainty)
        )
        self._kind, _ = distinct(sites.hpaii, *ranks)
        first = np.unique(self._kind, return_index=True)[1]
        self._distinct = sites._replace(
            hpaii=sites.hpaii[first], depth=sites.depth[first], uncertainty=sites.uncertainty[first]
        )
        self._n_cuts = len(cuts)
        # Rows of whole vectors are quicker, so the last cut is repeated.
        self._log_cuts = np.pad(np.log(cuts), (0, -len(cuts) % WIDTH), mode="edge")
        self._by_site = zero_rows(len(first), len(self._log_cuts))

    def __call__(self, discordance: float) -> CutTable:
        """The likelihoods of (T12), and their classes (T13)."""
        offsets = self._distinct.offsets
        padded = zero_rows(len(offsets) - 1, len(self._log_cuts))
        room = zero_rows(2, len(self._log_cuts))
        _tabulate_sites(self._distinct, discordance, self._log_cuts, room, self._by_site)
        log_scale = _join_sites(self._by_site, self._kind, offsets, self._n_cuts, padded)
        table = padded[:, : self._n_cuts]

        label = _classify(table)
        sizes = np.bincount(label)
        averaging = sparse.csc_array((1 / sizes[label], label, np.arange(len(label) + 1)))
        return CutTable(table, log_scale, (averaging @ padded)[:, : self._n_cuts].copy(), sizes)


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


@loop
def _tabulate_sites(
    sites: Sites, discordance: float, log_cuts: np.ndarray, room: np.ndarray, out: np.ndarray
) -> None:
    for site in range(len(out)):
        for q in range(len(log_cuts)):
            out[site, q] = 0.0
        add_site(sites, site, discordance, log_cuts, room, out[site])


@loop
def _join_sites(
    by_site: np.ndarray, kind: np.ndarray, offsets: np.ndarray, n_cuts: int, out: np.ndarray
) -> float:
    """Fill zeros with `CutTable.regions`, from each kind of site's logs; return ``log_scale``."""
    log_scale = 0.0
    for region in range(len(out)):
        row = out[region]
        for site in range(offsets[region], offsets[region + 1]):
            own = by_site[kind[site]]
            for q in range(len(row)):
                row[q] += own[q]
        peak = largest(row)
        for q in range(len(row)):
            row[q] = exp(max(row[q] - peak, -_MAX_PULL))
        for q in range(n_cuts, len(row)):
            row[q] = 0.0
        total = total_of(row)
        for q in range(len(row)):
            row[q] /= total
        log_scale += peak + np.log(total)
    return log_scale


def _classify(table: np.ndarray) -> np.ndarray:
    """Number the rows, alike where their means and SDs along the grid are."""
    nodes = np.arange(table.shape[1], dtype=float)
    mean = table @ nodes
    variance = np.maximum(table @ nodes**2 - mean**2, 0.25)  # the grid resolves half a node
    band = np.round(np.log(variance) / 2 / _CLASS_WIDTH)
    place = np.round(mean / (_CLASS_WIDTH * np.exp(band * _CLASS_WIDTH)))
    return np.unique(band * (place.max() + 1) + place, return_inverse=True)[1]
