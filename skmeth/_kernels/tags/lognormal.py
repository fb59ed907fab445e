"""The Poisson-lognormal: a Poisson count whose log rate is normal."""

from math import erfc, expm1, lgamma

import numpy as np

from skmeth._kernels.elementary import exp, log
from skmeth._kernels.loops import step


@step
def add_log_pmf(
    count: int,
    shift: float,
    variance: float,
    log_rate: np.ndarray,
    room: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add log P(count) of (T10) to ``out``, where the log rate is normal.

    Its mean is ``shift`` plus each of ``log_rate``, which has the shape of ``out``. ``room`` is two
    rows as long.
    """
    log_variance = np.log(variance)
    log_factorial = lgamma(count + 1)
    omega, log_omega = room[0], room[1]
    _wright_omega(shift + count * variance + log_variance, log_rate, omega, log_omega)
    for q in range(len(log_rate)):
        peak = log_omega[q] - log_variance
        stray, curvature = peak - shift - log_rate[q], 1 + omega[q]
        second_order = omega[q] * (2 * omega[q] - 3) / (24 * curvature * curvature * curvature)
        value = count * peak - (omega[q] + stray * stray / 2) / variance
        out[q] += value + variance * second_order - log(curvature) / 2 - log_factorial


@step
def _wright_omega(shift: float, u: np.ndarray, omega: np.ndarray, log_omega: np.ndarray) -> None:
    """Solve omega + log omega = shift + u.

    A guess at the log is within 0.06, and one step of Halley's method leaves 1e-5. (T10) is at its
    peak there, so its error is about the square of that. As one loop, this would take twice as
    long: the processor overlaps the turns of short loops only.
    """
    for q in range(len(u)):
        low, high = min(shift + u[q], 1.0), max(shift + u[q], 1.0)
        rise = max(low + 3, 0.0) / 4
        log_omega[q] = low - rise * rise + log(high) * high / (high + 1)
    for q in range(len(u)):
        omega[q] = exp(log_omega[q])
    for q in range(len(u)):
        excess, slope = log_omega[q] + omega[q] - shift - u[q], 1 + omega[q]
        d = 2 * excess * slope / (excess * omega[q] - 2 * slope * slope)
        omega[q] *= 1 + d * (1 + d * (1 / 2 + d * (1 / 6 + d * (1 / 24 + d / 120))))
        log_omega[q] += d


@step
def add_log_below(
    limit: int, shift: float, variance: float, log_rate: np.ndarray, out: np.ndarray
) -> None:
    """Add log P(count < limit) of (T11) to ``out``, with the rate as in ``add_log_pmf``."""
    shape = limit - 0.5
    centre = np.log(shape) + 1 / (24 * shape * shape) - shift
    sd = np.sqrt(variance + 1 / shape)
    bend = 1 / (3 * shape * shape * sd * sd * sd)
    for q in range(len(log_rate)):
        z = (expm1(bend * (log_rate[q] - centre) / sd) / bend - bend / 2) / np.sqrt(2)
        out[q] += np.log(erfc(z) / 2) if z < 20 else -z * z - np.log(2 * z * np.sqrt(np.pi))
