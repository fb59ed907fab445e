"""The levels of the two alleles, and their difference with an interval."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.allelic.samples import Reads
from skmeth._kernels.distributions import ratio

_UPPER_TAIL = 0.975
# Each allele's variance gains this many reads of the widest spread, as a few may agree by chance.
_PRIOR_READS, _WIDEST_VARIANCE = 0.5, 0.25
# The noise is known only to about this share, and an unsigned difference is what exceeds it.
_NOISE_ERROR = 0.1
_T = special.stdtrit(np.maximum(np.arange(200), 1), _UPPER_TAIL)  # by degrees of freedom


class Effects(NamedTuple):
    ref_level: np.ndarray
    alt_level: np.ndarray
    difference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def sample_differences(reads: Reads) -> np.ndarray:
    """ALT's level less REF's (H2), samples x loci; NaN where a cell is not tested."""
    ref, alt = ratio(reads.level_sum, reads.n_reads * reads.tested)
    return alt - ref


def effects(reads: Reads, by_level: np.ndarray) -> Effects:
    """(H14) by locus, each with a tested cell; (H15) at those in the mask ``by_level``."""
    n_reads = np.maximum(reads.n_reads, 1)
    levels = reads.level_sum / n_reads
    weight = reads.tested * n_reads[0] * n_reads[1] / n_reads.sum(0)
    weight /= weight.sum(0)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.einsum("sl,sl->l", weight, values)

    freedom = ((n_reads - 1) * reads.tested).sum(1)  # alleles x loci, as is the next
    scatter = (reads.squares * reads.tested).sum(1)
    scatter, freedom = (np.where(by_level, each.mean(0), each) for each in (scatter, freedom))
    variance = (scatter + _PRIOR_READS * _WIDEST_VARIANCE) / (freedom + _PRIOR_READS)
    noise = (variance[:, None] / n_reads).sum(0)  # of each sample's difference
    t = _T[np.minimum(freedom.sum(0) + 1, len(_T) - 1).astype(int)]

    own = levels[1] - levels[0]
    difference = mean(own)
    reach = t * np.sqrt(mean(weight * noise))
    lower, upper = difference - reach, difference + reach
    if by_level.any():
        square = (mean(own**2) - mean(noise)).clip(0)
        fixed = 2 * mean(weight * noise**2) + (_NOISE_ERROR * mean(noise)) ** 2
        growing = 4 * mean(weight * noise)
        shift = t**2 * growing / 2
        reach = np.sqrt(shift**2 + t**2 * (fixed + growing * square))
        unsigned = np.sqrt(np.clip([square, square + shift - reach, square + shift + reach], 0, 1))
        difference, lower, upper = np.where(by_level, unsigned, [difference, lower, upper])
    middle = mean(levels[0] + levels[1]) / 2
    ref, alt = np.clip([middle - difference / 2, middle + difference / 2], 0, 1)
    return Effects(ref, alt, difference, lower.clip(-1), upper.clip(None, 1))
