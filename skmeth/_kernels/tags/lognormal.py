"""The Poisson-lognormal: a Poisson count whose log rate is normal."""

from math import erfc, lgamma

import numpy as np
from scipy import special

from skmeth._kernels.numerics import compiled

# Wright's omega function solves w + log w = u. Both tables are smooth in u.
_FIRST, _LAST, _STEP = -20.0, 100.0, 0.05
_OMEGA = special.wrightomega(np.arange(_FIRST, _LAST + 2 * _STEP, _STEP))
_LOG_OMEGA, _LOG_CURVATURE = np.log(_OMEGA), np.log1p(_OMEGA)


@compiled
def add_log_pmf(
    count: int, shift: float, variance: float, log_rate: np.ndarray, out: np.ndarray
) -> None:
    """Add log P(count) where the log rate is Normal(shift + log_rate, variance).

    This is Laplace's method. The integrand peaks at log omega(u) - log variance, where
    u = mean + count * variance + log variance. It is within 2% for variances up to 1.
    """
    log_variance, constant = np.log(variance), lgamma(count + 1)
    for q in range(len(log_rate)):
        mean = shift + log_rate[q]
        u = mean + count * variance + log_variance
        if u <= _FIRST:
            log_omega, log_curvature = u, 0.0
        elif u < _LAST:
            at = (u - _FIRST) / _STEP
            i = int(at)
            log_omega = _LOG_OMEGA[i] + (at - i) * (_LOG_OMEGA[i + 1] - _LOG_OMEGA[i])
            log_curvature = _LOG_CURVATURE[i] + (at - i) * (
                _LOG_CURVATURE[i + 1] - _LOG_CURVATURE[i]
            )
        else:
            log_omega = np.log(u - np.log(u) * (1 - 1 / u))
            log_curvature = log_omega + 1 / (u - log_omega)
        peak = log_omega - log_variance
        out[q] += count * peak - np.exp(peak) - (peak - mean) ** 2 / (2 * variance)
        out[q] -= log_curvature / 2 + constant


@compiled
def add_log_below(
    limit: int, shift: float, variance: float, log_rate: np.ndarray, out: np.ndarray
) -> None:
    """Add log P(count < limit).

    That is the chance that a Gamma(limit) variable exceeds the rate. Its log is nearly normal,
    with the median and variance used here.
    """
    scale = np.sqrt(2 * (variance + 1 / (limit - 0.5)))
    offset = shift - np.log(limit - 1 / 3)
    for q in range(len(log_rate)):
        z = (offset + log_rate[q]) / scale
        out[q] += np.log(erfc(z) / 2) if z < 20 else -z * z - np.log(2 * z * np.sqrt(np.pi))
