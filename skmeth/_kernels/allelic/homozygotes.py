"""What people's overall levels say: if methylation follows an allele, they follow its dose."""

import numpy as np

from skmeth._kernels.allelic.likelihood import PATTERNS, STRENGTHS
from skmeth._kernels.allelic.samples import Reads

_PEOPLE_VARIANCE = 0.05**2  # of people's levels, until the locus shows its own
_PRIOR_PEOPLE = 4  # what that guess is worth
_LEAST_READ_VARIANCE = 0.01  # a few reads may agree by chance
_SLACK = 0.3  # the SD of the slope, as a share of the one that a strength implies
# At this share of loci the slope is off by this SD for other causes, as ancestry or a batch. That
# also caps the evidence, so that homozygotes alone cannot make a call.
_STRAY, _STRAY_SD = 0.02, 0.3

_DIRECTION = np.sign(PATTERNS[:, 0] - PATTERNS[:, 1])


def dose_ratios(reads: Reads, variance: np.ndarray) -> np.ndarray:
    """(H8), loci x patterns x strengths. It is 1 without homozygotes, and blind to any dealing."""
    ratios = np.ones((len(variance), len(PATTERNS), len(STRENGTHS)))
    loci = np.flatnonzero(reads.homozygous.any(0))
    if not len(loci):
        return ratios
    slope, error = (values[loci, None] for values in dose_slope(reads, variance))
    sd = np.sqrt(variance[loci, None])
    implied = 2 * sd * np.tanh(STRENGTHS * sd / 2)
    stray = _STRAY * _normal(slope, error + _STRAY_SD**2)
    flat = stray + (1 - _STRAY) * _normal(slope, error)
    for pattern in np.flatnonzero(_DIRECTION):
        follows = _normal(slope - _DIRECTION[pattern] * implied, error + (_SLACK * implied) ** 2)
        ratios[loci, pattern] = (stray + (1 - _STRAY) * follows) / flat
    return ratios


def dose_slope(reads: Reads, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(H7), by locus: the slope of people's levels on their shares of ALT reads, and its variance.

    The share of reads stands for the genotype, which may be wrong.
    """
    n_reads = reads.by_person(reads.n_reads.sum(0))
    divisor = np.maximum(n_reads, 1)
    level = reads.by_person(reads.level_sum.sum(0)) / divisor
    dose = reads.by_person(reads.n_reads[1]) / divisor
    weight = n_reads / (variance + _LEAST_READ_VARIANCE + n_reads * _PEOPLE_VARIANCE)

    def weighted(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.einsum("pl,pl,pl->l", weight, one, other)

    for values in (level, dose):
        values -= np.einsum("pl,pl->l", weight, values) / weight.sum(0)
    information = weighted(dose, dose) + 1e-9  # which is 0 if all have the same dose
    slope = weighted(dose, level) / information
    residual = (weighted(level, level) - slope**2 * information).clip(0)
    freedom = np.maximum(np.count_nonzero(n_reads, axis=0) - 2, 0)
    return slope, (residual + _PRIOR_PEOPLE) / (freedom + _PRIOR_PEOPLE) / information


def _normal(deviation: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.exp(-(deviation**2) / (2 * variance)) / np.sqrt(variance)
