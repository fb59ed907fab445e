"""A region's level as the mean of its sites' levels, and how many independent reads that is worth.

Counts are samples x sites, with each region's sites together and in order. ``offsets`` delimit
the regions, and ``gaps`` are the bases before each site, infinite before a region's first.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.fading import around

# The correlation of two sites' sampling errors is a sum of exponentials of these lengths.
READ_LENGTHS = 10.0 * 4 ** np.arange(6)

# Of the scatter of sites about their region, this share fades with distance, over this length.
_SMOOTH_SHARE = 0.7
_SMOOTH_LENGTH = 500.0

# A region's scatter starts from its sample's, with the weight of so many sites and minor reads.
_PRIOR_SITES = 2.0
_PRIOR_READS = 2.0
_USUAL_SCATTER = 0.1

_CAUTION = 10.0  # weights are those for this many times the scatter's odds


class Texture(NamedTuple):
    """What a sample's counts show about its regions, with samples along the first axis."""

    scatter: np.ndarray  # the variance of sites about their region, over level x (1 - level)
    linkage: np.ndarray  # the amplitude of each of READ_LENGTHS


class _Layout(NamedTuple):
    gaps: np.ndarray
    offsets: np.ndarray

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.offsets[:-1], axis=1)

    def to_sites(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, np.diff(self.offsets), axis=-1)

    def normalised(self, weights: np.ndarray) -> np.ndarray:
        return weights / self.to_sites(_nonzero(self.sum(weights)))

    def near(self, values: np.ndarray, length: float) -> np.ndarray:
        """At each site, the sum of the region's other values, faded by their distance."""
        return around(values, np.exp(-self.gaps / length))

    def scatter_variance(self, weights: np.ndarray) -> np.ndarray:
        """The variance (B8) of a weighted sum of sites, for a scatter of 1."""
        return self.sum(weights * (weights + _SMOOTH_SHARE * self.near(weights, _SMOOTH_LENGTH)))


class _Spread(NamedTuple):
    """The analysis of variance (B9), samples x regions."""

    total: np.ndarray  # level x (1 - level)
    between: np.ndarray  # the part of it that lies between sites
    expected: np.ndarray  # between / total, for a scatter of 1
    n_sites: np.ndarray
    n_reads: np.ndarray


def learn_scatter(
    methylated: np.ndarray, total: np.ndarray, gaps: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Each sample's scatter (B10), from samples x sites counts."""
    spread = _analyse(methylated, total, _Layout(gaps, offsets))
    seen = (spread.n_sites * spread.between).sum(1) + _USUAL_SCATTER
    whole = spread.expected * spread.total + (1 - spread.expected) * spread.between
    expected = (spread.n_sites * whole).sum(1) + 1
    return np.clip(seen / expected, 0, 1)


def pool_sites(
    methylated: np.ndarray,
    total: np.ndarray,
    gaps: np.ndarray,
    offsets: np.ndarray,
    texture: Texture,
) -> tuple[np.ndarray, np.ndarray]:
    """Samples x regions: the share (B11), and its effective reads (B12), 0 if there are none."""
    layout = _Layout(gaps, offsets)
    between, scatter = _shrink(_analyse(methylated, total, layout), texture.scatter[:, None])
    weights = _weights(total, scatter, layout)
    reads = _nonzero(total)
    share = layout.sum(weights * methylated / reads)

    error = weights / np.sqrt(reads)
    linked = error.copy()
    for length, amplitude in zip(READ_LENGTHS, texture.linkage.T, strict=True):
        if amplitude.any():
            linked += amplitude[:, None] * layout.near(error, length)
    variance = (1 - between) * layout.sum(error * linked)
    variance += scatter * layout.scatter_variance(weights - layout.to_sites(1 / np.diff(offsets)))
    effective = np.where(layout.sum(total) > 0, np.maximum(1 / _nonzero(variance), 1), 0)
    return np.clip(share, 0, 1), effective


def _analyse(methylated: np.ndarray, total: np.ndarray, layout: _Layout) -> _Spread:
    reads = _nonzero(total)
    spare = reads - 1  # one read shows nothing of the variance within its site
    share = methylated / reads
    raw = spare / (reads + 1)
    weights = layout.normalised(raw)
    level = layout.sum(weights * share)
    within = layout.sum(weights * share * (1 - share) * reads / _nonzero(spare))
    variance = np.maximum(level * (1 - level), 0) + within * layout.sum(weights**2 / reads)
    expected = np.maximum(1 - layout.scatter_variance(weights), 0)
    return _Spread(variance, variance - within, expected, layout.sum(raw), layout.sum(spare))


def _shrink(spread: _Spread, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(B10): the share of variance between the covered sites, and the scatter of all."""
    seen = spread.n_reads * np.maximum(spread.between, 0) + _PRIOR_READS * usual * spread.expected
    between = seen / (spread.n_reads * spread.total + _PRIOR_READS)
    evidence = spread.n_sites * between + _PRIOR_SITES * usual
    scatter = evidence / (spread.n_sites * spread.expected + _PRIOR_SITES)
    return np.minimum(between, 1 - 1e-6), np.clip(scatter, 1e-12, 1)


def _weights(total: np.ndarray, scatter: np.ndarray, layout: _Layout) -> np.ndarray:
    """(B11): each site has one vote, and hands what its reads cannot carry to those near it."""
    half = layout.to_sites((1 - scatter) / (_CAUTION * scatter))
    trust = total / _nonzero(total + half)
    handed = (1 - trust) / (1 + trust + layout.near(trust, _SMOOTH_LENGTH))
    to_region = layout.sum(handed) / _nonzero(layout.sum(trust))
    received = handed + layout.near(handed, _SMOOTH_LENGTH) + layout.to_sites(to_region)
    return layout.normalised(trust * (1 + received))


def _nonzero(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, 1.0)
