"""Library sizes that a change at some sites does not move: (E2) to (E4)."""

import numpy as np

from skmeth._kernels.differential.trials import TYPICAL_DISPERSION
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
        steadiness = _steadiness(reads, counted, sizes, member)
    return sizes


def _steadiness(
    reads: np.ndarray, counted: np.ndarray, sizes: np.ndarray, member: np.ndarray
) -> np.ndarray:
    """(E3) and (E4): near 1 for a site at which the samples agree, and near 0 if they do not."""
    expected = np.outer(sizes, reads.sum(0) / (sizes @ counted)) * counted
    variance = expected * (1 + TYPICAL_DISPERSION * expected)
    of_samples = np.nanmean(ratio((reads - expected) ** 2, variance), axis=0)

    # On the scale of reads, a zero would look ever steadier as its group's size shrank.
    dispersion = (TYPICAL_DISPERSION * (member @ sizes**2) / (member @ sizes) ** 2)[:, None]
    found, due = (np.arcsinh(np.sqrt(dispersion * (member @ each))) for each in (reads, expected))
    of_groups = ((found - due) ** 2 / dispersion).sum(0)

    of_groups /= np.median(of_groups) + _ROUNDING
    of_samples /= np.median(of_samples) + _ROUNDING
    return np.exp(-of_groups - (of_samples / _WILD) ** 2)
