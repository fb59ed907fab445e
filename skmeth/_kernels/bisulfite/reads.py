"""What each distinct (methylated, total) pair says about a site's level."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.distributions import log_choose
from skmeth._kernels.numerics import compiled, distinct
from skmeth._kernels.posterior import N_NODES

# Every state of the chain is a mix of these densities of the level. They are continuous, so
# the states do not cap the precision of a deep site.
LEVEL_BUMPS = posterior.bumps(32)
_BUMPS_BY_BIN = np.ascontiguousarray(LEVEL_BUMPS.T)


class Reads(NamedTuple):
    """One row for each distinct pair; the likelihood is over exp(log_scale)."""

    covered: np.ndarray
    window: np.ndarray  # the range of the quadrature nodes
    weight: np.ndarray  # the likelihood times the width of each node
    integrals: np.ndarray  # 3 x pairs x bumps: likelihood x (level - centre)**(0, 1, 2)
    centre: np.ndarray  # so that a narrow variance is not lost in a difference of squares
    log_scale: np.ndarray

    def take(self, rows: np.ndarray) -> "Reads":
        return Reads(*(part.take(rows, axis=int(part.ndim == 3)) for part in self))


def tabulate_reads(
    methylated: np.ndarray, total: np.ndarray, non_conversion: np.ndarray
) -> tuple[np.ndarray, Reads]:
    """Each cell's row in the table, and the table, for samples x sites counts."""
    rates, rate_of_sample = np.unique(non_conversion, return_inverse=True)
    key, (m, n, rate) = distinct(methylated, total, rate_of_sample[:, None])
    window, weight, integrals, centre, peak = _integrate(m, n, rates[rate], _BUMPS_BY_BIN)
    return key, Reads(n > 0, window, weight, integrals, centre, peak + log_choose(n, m))


@compiled
def _integrate(
    methylated: np.ndarray, total: np.ndarray, non_conversion: np.ndarray, bumps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    n = len(total)
    window, weight = np.empty((n, 2)), np.empty((n, N_NODES))
    integrals, centre, peak = np.zeros((3, n, bumps.shape[1])), np.empty(n), np.empty(n)
    level, log_likelihood = np.empty(N_NODES), np.empty(N_NODES)
    for i in range(n):
        low, high, tight = 0.0, 1.0, False
        while not tight:
            posterior.place_nodes(low, high, level)
            for q in range(N_NODES):
                converted = max((1 - level[q]) * (1 - non_conversion[i]), 1e-300)
                log_likelihood[q] = methylated[i] * np.log(max(1 - converted, 1e-300))
                log_likelihood[q] += (total[i] - methylated[i]) * np.log(converted)
            low, high, tight = posterior.close_in(low, high, log_likelihood)
        window[i, 0], window[i, 1] = low, high
        peak[i] = posterior.weigh(low, high, log_likelihood, weight[i])
        centre[i] = posterior.moments(level, weight[i])[1]
        for q in range(N_NODES):
            at, term = posterior.prior_bin(low, high, q), weight[i, q]
            for power in range(3):
                for b in range(bumps.shape[1]):
                    integrals[power, i, b] += term * bumps[at, b]
                term *= level[q] - centre[i]
    return window, weight, integrals, centre, peak
