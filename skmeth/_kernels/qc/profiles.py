"""Each cell's value, and how much of its square is sampling noise: (Q1) to (Q4).

Matrices are samples x sites. No value is shrunk, as that would make it depend on depth.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.distributions import ratio

_HALF_WEIGHT_READS = 5  # a cell's weight levels off, so that a few deep sites cannot decide
_PSEUDO_CELLS = 20  # of the cohort's, for a sample that has few cells of several reads
_STEADYING_READS = 50  # in a site's scale, so that the scale's own noise is a few percent
_SPREAD_SD = 0.2  # of one such cell's estimate of m (1 - m), which is 0 or 0.5 at two reads


class Profiles(NamedTuple):
    value: np.ndarray
    noise: np.ndarray  # an unbiased estimate of the value's sampling variance
    weight: np.ndarray  # from 0, for no data, to 1


class LoneReads(NamedTuple):
    """For each sample, what stands in for the noise of a cell of one read."""

    noise: np.ndarray
    error: np.ndarray  # the standard error that this adds to the sample's distances


class Spread(NamedTuple):
    """The terms of (Q2): of each cell, or summed for each sample."""

    several: np.ndarray  # how much a cell of several reads is like a cell of one
    variance: np.ndarray  # of one read in it, times that
    lone: np.ndarray  # whether it has one read
    weight: np.ndarray  # its weight in (Q1)


def _weight(reads: np.ndarray) -> np.ndarray:
    return reads / (reads + _HALF_WEIGHT_READS)


def _read_variance(sums: np.ndarray, squares: np.ndarray, reads: np.ndarray) -> np.ndarray:
    """The variance among a cell's reads, and 0 where it has fewer than two."""
    return (squares - sums**2 / np.maximum(reads, 1)) / np.maximum(reads - 1, 1) * (reads > 1)


def spread(sums: np.ndarray, squares: np.ndarray, reads: np.ndarray) -> Spread:
    """The terms of (Q2), from each cell's sums of its reads' levels and of their squares."""
    several = (reads > 1) * (2 / np.maximum(reads, 2)) ** 2
    variance = several * _read_variance(sums, squares, reads)
    return Spread(several, variance, reads == 1, _weight(reads))


def lone_reads(sums: Spread) -> LoneReads:
    """(Q2): one read shows no variance, so it is given that of the sample's shallow cells."""
    usual = sums.variance.sum() / max(sums.several.sum(), 1)
    evidence = sums.several + _PSEUDO_CELLS
    share = np.nan_to_num(ratio(sums.lone * _weight(np.ones(1)), sums.weight))
    noise = (sums.variance + _PSEUDO_CELLS * usual) / evidence
    return LoneReads(noise, share * _SPREAD_SD / np.sqrt(evidence))


def of_levels(
    sums: np.ndarray, squares: np.ndarray, reads: np.ndarray, lone_noise: np.ndarray
) -> Profiles:
    """(Q1): the mean level of each covered cell's reads. ``lone_noise`` is from (Q2)."""
    variance = np.where(reads == 1, lone_noise, _read_variance(sums, squares, reads))
    return Profiles(sums / reads, variance / reads, _weight(reads))


def of_tags(hpaii: np.ndarray, mspi: np.ndarray, odds: np.ndarray) -> Profiles:
    """(Q3): HpaII's share of the tags, at a usual ratio of the libraries.

    ``odds`` (samples,) is each sample's own ratio of HpaII to MspI tags.
    """
    reads = hpaii + mspi
    odds = odds[:, None]
    # Half a tag of each kind keeps a site's pooled share off 0 and 1.
    site = (hpaii.sum(0) + 0.5) / ((odds * mspi).sum(0) + 0.5 * odds.mean())
    usual, expected = site / (1 + site), odds * site / (1 + odds * site)
    slope = usual * (1 - usual) / (expected * (1 - expected))
    share = hpaii / np.maximum(reads, 1)
    noise = np.where(reads > 1, share * (1 - share), expected * (1 - expected))
    noise *= slope**2 / np.maximum(reads - 1, 1)
    return Profiles(usual + slope * (share - expected), noise, _weight(reads / slope**2))


def of_counts(reads: np.ndarray, counted: np.ndarray) -> Profiles:
    """(Q4): reads over the library's size, on a scale that levels off for the deepest sites."""
    reads = reads * counted
    sizes = np.ones((len(reads), 1))
    for _ in range(3):  # from totals to sizes that no few sites decide; a third round moves little
        rate = np.nan_to_num(ratio(reads.sum(0), (sizes * counted).sum(0)))
        scale = rate + rate.mean() + _STEADYING_READS / sizes.sum()
        expected = (counted * (rate / scale)).sum(1, keepdims=True)
        sizes = np.nan_to_num(ratio((reads / scale).sum(1, keepdims=True), expected))
    divisor = np.where(sizes > 0, sizes, 1) * scale
    return Profiles(reads / divisor, reads / divisor**2, counted * (sizes > 0) * 1.0)
