"""Posteriors of a methylation level: the quadrature and summaries that every assay shares.

Levels are integrated over s in [0, 1], where level = 3 s**2 - 2 s**3. That crowds the nodes
towards 0 and 1, where real levels and narrow likelihoods both gather. The nodes close in on
the likelihood, so that deep counts lose no precision.
"""

import numpy as np

from skmeth._kernels.elementary import exp
from skmeth._kernels.loops import loop, step

N_NODES = 64
N_BINS = 1024  # a prior is a density of the level, constant on equal bins of s

# The fields of a summary.
LEVEL, STD, LOWER, UPPER, LOG_LIKELIHOOD = range(5)
SUMMARY = ("level", "std", "lower", "upper", "log_likelihood")

_NEGLIGIBLE = 15.0  # nats below the likelihood's peak


@step
def largest(values: np.ndarray) -> float:
    """The peak in (C6). numba's own ``max`` takes half a second to compile."""
    peak = values[0]
    for i in range(1, len(values)):
        peak = values[i] if values[i] > peak else peak
    return peak


@step
def total_of(mass: np.ndarray) -> float:
    """The total in (C7), in the type of the masses."""
    total = mass[0]
    for i in range(1, len(mass)):
        total += mass[i]
    return total


@step
def to_level(s: float) -> float:
    """(C6)."""
    return s * s * (3 - 2 * s)


_EDGES = np.linspace(0, 1, N_BINS + 1)
BIN_EDGES = to_level.py_func(_EDGES)  # type: ignore[attr-defined]
BIN_LEVELS = (BIN_EDGES[1:] + BIN_EDGES[:-1]) / 2
BIN_WIDTHS = np.diff(BIN_EDGES)


def normalised(densities: np.ndarray) -> np.ndarray:
    """Densities along a last axis of N_BINS, scaled to integrate to 1 as in (C8)."""
    return densities / (densities @ BIN_WIDTHS)[..., None]


def bumps(n: int) -> np.ndarray:
    """n x N_BINS densities, evenly spaced in s, that mix into any smooth prior: (C8)."""
    distance = ((_EDGES[1:] + _EDGES[:-1]) / 2 - np.linspace(0, 1, n)[:, None]) * (n - 1)
    # The faint flat part leaves every level open to data that insist on it.
    return normalised(np.exp(-0.5 * (distance / 0.6) ** 2)) * (1 - 1e-4) + 1e-4


@step
def place_nodes(low: float, high: float, level: np.ndarray) -> None:
    """Write the N_NODES levels of (C6), for s from ``low`` to ``high``."""
    width = (high - low) / N_NODES
    for i in range(N_NODES):
        level[i] = to_level(low + (i + 0.5) * width)


@step
def close_in(low: float, high: float, log_likelihood: np.ndarray) -> tuple[float, float, bool]:
    """The range of s in (C6) to try next, and whether the present one is tight enough to keep."""
    floor = largest(log_likelihood) - _NEGLIGIBLE
    first, last = 0, N_NODES - 1
    while first < last and log_likelihood[first] < floor:
        first += 1
    while last > first and log_likelihood[last] < floor:
        last -= 1
    width = (high - low) / N_NODES
    if last - first >= N_NODES // 2 or width < 1e-9:
        return low, high, True
    return max(low, low + (first - 0.5) * width), min(high, low + (last + 1.5) * width), False


@step
def weigh(low: float, high: float, log_likelihood: np.ndarray, weight: np.ndarray) -> float:
    """Write the N_NODES terms of (C6), over the likelihood's peak, whose log is returned."""
    peak, width = largest(log_likelihood), (high - low) / N_NODES
    for i in range(N_NODES):
        s = low + (i + 0.5) * width
        weight[i] = exp(max(log_likelihood[i] - peak, -40.0)) * 6 * s * (1 - s) * width
    return peak


@step
def prior_bin(low: float, high: float, node: int) -> int:
    """The bin of a prior (C8) that a node lies in."""
    return min(int((low + (node + 0.5) * (high - low) / N_NODES) * N_BINS), N_BINS - 1)


@step
def moments(level: np.ndarray, mass: np.ndarray) -> tuple[float, float, float]:
    """Total mass, mean and variance of (C7), from N_NODES levels and their masses."""
    total = mean = variance = 0.0
    for i in range(N_NODES):
        total += mass[i]
        mean += mass[i] * level[i]
    mean /= total
    for i in range(N_NODES):
        variance += mass[i] * (level[i] - mean) ** 2
    return total, mean, variance / total


@step
def interval(low: float, high: float, mass: np.ndarray, probability: float) -> tuple[float, float]:
    """The equal-tailed interval of (C7), from N_NODES masses."""
    tail, width = total_of(mass) * (1 - probability) / 2, (high - low) / N_NODES
    first, left = 0, tail
    while first < N_NODES - 1 and mass[first] < left:
        left -= mass[first]
        first += 1
    last, right = N_NODES - 1, tail
    while last > 0 and mass[last] < right:
        right -= mass[last]
        last -= 1
    return (
        to_level(low + (first + left / mass[first]) * width),
        to_level(low + (last + 1 - right / mass[last]) * width),
    )


@step
def summarise(
    low: float,
    high: float,
    level: np.ndarray,
    mass: np.ndarray,
    probability: float,
    out: np.ndarray,
) -> float:
    """Write the mean, SD and interval of (C7) into ``out``; return the total mass."""
    total, out[LEVEL], variance = moments(level, mass)
    out[STD] = np.sqrt(variance)
    out[LOWER], out[UPPER] = interval(low, high, mass, probability)
    return total


def summarise_each(window: np.ndarray, mass: np.ndarray, probability: float) -> np.ndarray:
    """Sites x SUMMARY of (C7), from each site's range of nodes and its N_NODES masses."""
    out = np.zeros((len(mass), len(SUMMARY)))
    _fill_summaries(window, mass, probability, np.empty(N_NODES), out)
    return out


@loop
def _fill_summaries(
    window: np.ndarray, mass: np.ndarray, probability: float, level: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(mass)):
        place_nodes(window[i, 0], window[i, 1], level)
        summarise(window[i, 0], window[i, 1], level, mass[i], probability, out[i])


def empty_summaries(n_samples: int, n_regions: int) -> np.ndarray:
    """Samples x regions x SUMMARY: room for the summaries of (C7)."""
    return np.full((n_samples, n_regions, len(SUMMARY)), np.nan)


def by_field(summaries: np.ndarray) -> dict[str, np.ndarray]:
    """Summaries of (C7), each samples x regions, by name."""
    return {name: summaries[..., field] for field, name in enumerate(SUMMARY)}
