"""What each distinct (methylated, total) pair says about a site's level."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.distributions import log_choose
from skmeth._kernels.loops import loop
from skmeth._kernels.numerics import distinct
from skmeth._kernels.posterior import N_NODES

# Every state of the chain is a mix of these densities of the level. They are continuous, so
# the states do not cap the precision of a deep site.
LEVEL_BUMPS = posterior.bumps(32)
_BUMPS_BY_BIN = np.ascontiguousarray(LEVEL_BUMPS.T)

# Regions are rounded to a grid, so that many share a row.
_STEPS_PER_OCTAVE = 16
_STEPS_PER_SD = 8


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


class Pairs(NamedTuple):
    """Distinct cells. A region's effective reads need not be whole."""

    methylated: np.ndarray
    total: np.ndarray
    non_conversion: np.ndarray


def list_sites(
    methylated: np.ndarray, total: np.ndarray, non_conversion: np.ndarray
) -> tuple[np.ndarray, Pairs]:
    """Each cell's row and the rows for (B2), from samples x sites counts and each sample's rate."""
    rates, rate_of_sample = np.unique(non_conversion, return_inverse=True)
    key, (m, n, rate) = distinct(methylated, total, rate_of_sample[:, None])
    return key, Pairs(m.astype(float), n.astype(float), rates[rate])


def to_grid(share: np.ndarray, effective: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regions' shares and effective reads as whole steps (B16), in the same shape."""
    octaves = np.log2(np.maximum(effective, 1))
    depth_step = np.where(effective > 0, 1 + np.rint(_STEPS_PER_OCTAVE * octaves), 0)
    _, angle = _grid(depth_step)
    return np.rint(np.arcsin(np.sqrt(share)) / angle), depth_step


def list_regions(
    share_step: np.ndarray, depth_step: np.ndarray, non_conversion: np.ndarray
) -> tuple[np.ndarray, Pairs]:
    """As `list_sites`, from samples x regions steps (B16)."""
    key, steps = list_sites(share_step, depth_step, non_conversion)
    total, angle = _grid(steps.total)
    methylated = total * np.sin(angle * steps.methylated) ** 2
    return key, Pairs(methylated, total, steps.non_conversion)


def _grid(depth_step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The reads, and the step in arcsin(sqrt(share)), whose SD is 1 / (2 sqrt(reads))."""
    total = 2 ** ((depth_step - 1) / _STEPS_PER_OCTAVE)
    n_steps = np.ceil(np.pi * _STEPS_PER_SD * np.sqrt(total))
    return np.where(depth_step > 0, total, 0), np.pi / 2 / n_steps


def tabulate_reads(key: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, Reads]:
    """The integrals (B4) of the rows that ``key`` uses, and a key of the same shape into them."""
    key, (rows,) = distinct(key)
    m, n, rate = (part[rows] for part in pairs)
    window, weight = np.empty((len(n), 2)), np.empty((len(n), N_NODES))
    integrals = np.zeros((3, len(n), len(LEVEL_BUMPS)))
    centre, peak = np.empty((2, len(n)))
    room = np.empty((2, N_NODES))
    _integrate(m, n, rate, _BUMPS_BY_BIN, room, window, weight, integrals, centre, peak)
    return key, Reads(n > 0, window, weight, integrals, centre, peak + log_choose(n, m))


@loop
def _integrate(
    methylated: np.ndarray,
    total: np.ndarray,
    non_conversion: np.ndarray,
    bumps: np.ndarray,
    room: np.ndarray,
    window: np.ndarray,
    weight: np.ndarray,
    integrals: np.ndarray,
    centre: np.ndarray,
    peak: np.ndarray,
) -> None:
    level, log_likelihood = room[0], room[1]
    for i in range(len(total)):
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
