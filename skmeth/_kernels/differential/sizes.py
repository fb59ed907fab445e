"""Library sizes that a change at some sites does not move: (E2) to (E4)."""

import numpy as np

from skmeth._kernels.differential.sites import TYPICAL_DISPERSION
from skmeth._kernels.distributions import ratio

_WILD = 4  # times the median scatter: beyond it, a site differs in single samples
_ROUNDING = 1e-12  # of a squared residual
_MAX_ROUNDS = 100
_TOLERANCE = 1e-5  # in the log of a size


def robust_sizes(reads: np.ndarray, counted: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """(E2): sizes (m,) of mean 1, from ``reads`` and the ``counted`` cells (m, s).

    ``sides`` (m,) numbers the groups. Every site must have reads.
    """
    totals = reads.sum(0)
    member = (sides == np.unique(sides)[:, None]).astype(float)
    sizes = np.ones(len(reads))
    steadiness = np.ones(len(totals))
    for n_rounds in range(_MAX_ROUNDS):
        rate = totals / (sizes @ counted)
        expected = np.outer(sizes, rate) * counted
        weight = steadiness / (1 + TYPICAL_DISPERSION * rate)
        # Half a read keeps the size of a library that has none at the steady sites above 0.
        step = (reads @ weight + 0.5) / (expected @ weight + 0.5)
        step /= (sizes * step).mean()
        sizes *= step
        if n_rounds and np.abs(np.log(step)).max() < _TOLERANCE:
            break
        expected *= step[:, None]
        steadiness = _steadiness(reads, expected * (totals / expected.sum(0)), member)
    return sizes


def _steadiness(reads: np.ndarray, expected: np.ndarray, member: np.ndarray) -> np.ndarray:
    """(E3) and (E4): near 1 for a site at which the samples agree, and near 0 if they do not."""
    residuals = reads - expected
    variance = expected * (1 + TYPICAL_DISPERSION * expected)
    of_groups = np.nansum(ratio((member @ residuals) ** 2, member @ variance), axis=0)
    of_samples = np.nanmean(ratio(residuals**2, variance), axis=0)
    of_groups /= np.median(of_groups) + _ROUNDING
    of_samples /= np.median(of_samples) + _ROUNDING
    return np.exp(-of_groups - (of_samples / _WILD) ** 2)
