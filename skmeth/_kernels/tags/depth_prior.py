"""Wu et al.'s prior on a site's depth (T4), with its r and p integrated out (T5).

The function h of (T5) is smooth and of modest size, so a small table of it serves any count
without underflow.
"""

from functools import cache

import numpy as np
from scipy import special

from skmeth._kernels.loops import step

_MEAN_SHAPE = 100
_LOG_STEP = 0.05
_FIRST_LOG, _LAST_LOG = -20.0, 40.0  # the range of log n - log rate
_MAX_ROW = 128  # beyond this count, the averaging no longer changes h


def _grid(low: float, high: float) -> np.ndarray:
    return np.arange(round(low / _LOG_STEP), round(high / _LOG_STEP) + 1) * _LOG_STEP


@cache
def depth_table() -> np.ndarray:
    """h of (T5): counts x values of log n - log rate."""
    shape = np.exp(np.arange(-12, 8, 0.02))
    log_weight = np.log(0.02 * shape / _MEAN_SHAPE) - shape / _MEAN_SHAPE - special.gammaln(shape)
    log_unit = _grid(-60, 8)[:, None]
    mass = _LOG_STEP * np.exp(
        np.maximum(log_weight + shape * log_unit - np.exp(log_unit), -600)
    ).sum(1)

    spread = _grid(-16, 3)
    noise = _grid(_FIRST_LOG + spread[0] - 8, _LAST_LOG + spread[-1] + 60)
    density = np.convolve(special.expit(noise) * special.expit(-noise), mass, "valid")
    # The mass that is off the grid lies at depths as good as zero.
    distribution = np.convolve(special.expit(noise), mass, "valid") + 1 - mass.sum()

    n = np.maximum(np.arange(_MAX_ROW + 1), 1)[:, None]
    averaging = special.softmax(n * (spread - np.exp(spread)), axis=1)
    table = averaging @ np.lib.stride_tricks.sliding_window_view(density, len(spread)).T
    table[0] = np.correlate(distribution, averaging[0])
    return np.log(table)


@step
def add_smooth_term(table: np.ndarray, n: int, log_rate: np.ndarray, out: np.ndarray) -> None:
    """Add h of (T5) to ``out`` (rates), at each rate."""
    row, log_n = table[min(n, _MAX_ROW)], np.log(max(n, 1))
    for i in range(len(log_rate)):
        at = min(max((log_n - log_rate[i] - _FIRST_LOG) / _LOG_STEP, 0.0), len(row) - 1.001)
        left = np.uint32(at)  # unsigned, which spares the test for a negative index
        out[i] += row[left] + (at - left) * (row[left + np.uint32(1)] - row[left])
