"""The Poisson-lognormal: a Poisson count whose log rate is normal."""

from math import erfc, expm1, lgamma

import numpy as np
from scipy import special

from skmeth._kernels.numerics import compiled

# Wright's omega function solves omega + log omega = u. These terms of (T10) are smooth in u.
_FIRST_U, _LAST_U, _U_STEP = -20.0, 100.0, 0.05
_OMEGA = special.wrightomega(np.arange(_FIRST_U, _LAST_U + 2 * _U_STEP, _U_STEP))
_LOG_OMEGA = np.log(_OMEGA)
_LOG_CURVATURE = np.log1p(_OMEGA)
_SECOND_ORDER = _OMEGA * (2 * _OMEGA - 3) / (24 * (1 + _OMEGA) ** 3)


@compiled
def add_log_pmf(
    count: int, shift: float, variance: float, log_rate: np.ndarray, out: np.ndarray
) -> None:
    """Add log P(count) of (T10) to ``out``, where the log rate is normal.

    Its mean is ``shift`` plus each of ``log_rate``, which has the shape of ``out``.
    """
    log_variance = np.log(variance)
    log_factorial = lgamma(count + 1)
    for q in range(len(log_rate)):
        mean = shift + log_rate[q]
        u = mean + count * variance + log_variance
        if u <= _FIRST_U:
            log_omega = u
            log_curvature = second_order = 0.0
        elif u < _LAST_U:
            at = (u - _FIRST_U) / _U_STEP
            log_omega = _look_up(_LOG_OMEGA, at)
            log_curvature = _look_up(_LOG_CURVATURE, at)
            second_order = _look_up(_SECOND_ORDER, at)
        else:
            log_omega = np.log(u - np.log(u) * (1 - 1 / u))
            log_curvature = log_omega + 1 / (u - log_omega)
            second_order = 1 / (12 * u)
        peak = log_omega - log_variance
        out[q] += count * peak - np.exp(peak) - (peak - mean) ** 2 / (2 * variance)
        out[q] += variance * second_order - log_curvature / 2 - log_factorial


@compiled
def add_log_below(
    limit: int, shift: float, variance: float, log_rate: np.ndarray, out: np.ndarray
) -> None:
    """Add log P(count < limit) of (T11) to ``out``, with the rate as in ``add_log_pmf``."""
    shape = limit - 0.5
    centre = np.log(shape) + 1 / (24 * shape**2) - shift
    sd = np.sqrt(variance + 1 / shape)
    bend = 1 / (3 * shape**2 * sd**3)
    for q in range(len(log_rate)):
        z = (expm1(bend * (log_rate[q] - centre) / sd) / bend - bend / 2) / np.sqrt(2)
        out[q] += np.log(erfc(z) / 2) if z < 20 else -z * z - np.log(2 * z * np.sqrt(np.pi))


@compiled
def _look_up(table: np.ndarray, at: float) -> float:
    left = int(at)
    return table[left] + (at - left) * (table[left + 1] - table[left])
