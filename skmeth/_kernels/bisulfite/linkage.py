"""How far the sampling errors of a sample's sites go together, because one read covers both."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from skmeth._kernels.bisulfite.regions import READ_LENGTHS

# Sites are paired with those so many places on: across a region, or as far as a chain borrows.
REGION_LAGS = 2 ** np.arange(9)
CHAIN_LAGS = REGION_LAGS[:3]
_RANGES = 8 * 3 ** np.arange(8)  # the bases at which ranges of distance end

_WITHIN_READ = 0.4  # the correlation of two calls on one read
_SIGNIFICANT = 5.0  # standard errors, which are too small, as pairs have sites in common


def _unshared_imbalance(n_reads: int) -> float:
    """The mean of `_imbalance` for two sites of one depth, which share none of their reads."""
    first = np.arange(n_reads + 1)
    return float(stats.binom.pmf(first, n_reads, 0.5) @ _imbalance(first, n_reads - first))


def _imbalance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.minimum((first - second) ** 2.0 / np.maximum(first + second, 1), 1)


_UNSHARED = np.array([_unshared_imbalance(n) for n in range(65)])  # it is level from there on


class SitePairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    distance_range: np.ndarray
    basis: np.ndarray  # ranges x READ_LENGTHS: the mean fading over the pairs
    weight: np.ndarray  # the root of each range's number of pairs


def pair_sites(gaps: np.ndarray, lags: np.ndarray) -> SitePairs:
    """The pairs for (B13), given the bases before each site, infinite before a region's first."""
    region = np.cumsum(np.isinf(gaps))
    loci = np.cumsum(np.where(np.isinf(gaps), 0, gaps))
    starts = [np.flatnonzero(region[lag:] == region[:-lag]) for lag in lags]
    first = np.concatenate(starts)
    second = first + np.repeat(lags, [len(each) for each in starts])
    distance = loci[second] - loci[first]
    in_range = np.searchsorted(_RANGES, distance, "right")
    n_pairs = _by_range(in_range, np.ones(len(first)))
    fading = [_by_range(in_range, np.exp(-distance / length)) for length in READ_LENGTHS]
    basis = np.transpose(fading) / np.maximum(n_pairs, 1)[:, None]
    return SitePairs(first, second, in_range, basis, np.sqrt(n_pairs))


def learn_linkage(methylated: np.ndarray, total: np.ndarray, pairs: SitePairs) -> np.ndarray:
    """The amplitudes (B15), one for each of READ_LENGTHS, from one sample's counts by site."""
    correlation = _correlation(methylated, total, pairs)
    weighted = pairs.basis * pairs.weight[:, None]
    amplitudes = optimize.lsq_linear(weighted, correlation * pairs.weight, (0, 1), "bvls").x
    return amplitudes / max(amplitudes.sum(), 1)


def mean_linkage(methylated: np.ndarray, total: np.ndarray, pairs: SitePairs) -> float:
    """The mean of (B15) over the pairs, from one sample's counts by site."""
    n_pairs = pairs.weight**2
    return float(_correlation(methylated, total, pairs) @ n_pairs / max(n_pairs.sum(), 1))


def _correlation(methylated: np.ndarray, total: np.ndarray, pairs: SitePairs) -> np.ndarray:
    covered = total > 0
    if 2 * np.count_nonzero(covered) < len(total):  # pairs without reads add nothing but time
        some = np.flatnonzero(covered[pairs.first] | covered[pairs.second])
        first, second, distance_range = (by_pair[some] for by_pair in pairs[:3])
        pairs = pairs._replace(first=first, second=second, distance_range=distance_range)
    by_depth = _WITHIN_READ * _shared_reads(total, pairs)
    return np.maximum(by_depth, _agreement(methylated, total, pairs))


def _shared_reads(total: np.ndarray, pairs: SitePairs) -> np.ndarray:
    """(B13): sites that share reads are closer in depth than Poisson chance allows."""

    def compared(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _imbalance(first, second), _UNSHARED[np.minimum(first + second, len(_UNSHARED) - 1)]

    # Depth that is as even between sites far apart was made so, and is no sign of long reads.
    far, expected = compared(total, np.roll(total, len(total) // 2))
    usual = min(far.sum() / max(expected.sum(), 1), 1)
    near, expected = compared(total[pairs.first], total[pairs.second])
    # The capped imbalance falls about as the root of the share of reads that are not shared.
    return 1 - (1 - _shortfall(near, usual * expected, pairs.distance_range)) ** 2


def _agreement(methylated: np.ndarray, total: np.ndarray, pairs: SitePairs) -> np.ndarray:
    """(B14): sites whose errors go together are closer in level than binomial chance allows."""
    share = methylated / np.maximum(total, 1)
    variance = share * (1 - share) / np.maximum(total - 1, 1)
    usable = (total[pairs.first] > 1) & (total[pairs.second] > 1)
    first, second = pairs.first[usable], pairs.second[usable]
    precision = 1 / (1 / total[first] + 1 / total[second])
    return _shortfall(
        precision * (share[first] - share[second]) ** 2,
        precision * (variance[first] + variance[second]),
        pairs.distance_range[usable],
    )


def _shortfall(found: np.ndarray, expected: np.ndarray, in_range: np.ndarray) -> np.ndarray:
    """For each range, 1 - found / expected; 0 where chance explains it."""
    short = _by_range(in_range, expected - found)
    is_clear = short > _SIGNIFICANT * np.sqrt(_by_range(in_range, (expected - found) ** 2))
    return np.divide(short, _by_range(in_range, expected), np.zeros(len(short)), where=is_clear)


def _by_range(in_range: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(in_range, values, len(_RANGES) + 1).astype(float)
