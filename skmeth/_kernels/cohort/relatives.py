"""Which samples of the cohort resemble a sample, and how much: (K16) and (K17)."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.cohort.evidence import Readings
from skmeth._kernels.components.cells import worth
from skmeth._kernels.loops import loop

_SHARED_READS = 0.75  # a pair whose squared differences are under this share of chance's
_LEAST_DISTANCE = 0.002  # in levels
_SHARPNESS = 1.5
_LEAST_WEIGHT = 0.01
_ENOUGH_READS = 200.0  # at a usual site, from all relatives together
_MAX_RELATIVES = 256


class Panel(NamedTuple):
    """Samples at the sites that are chosen for learning."""

    level: np.ndarray
    weight: np.ndarray
    noise: np.ndarray  # the sampling variance of each level

    @classmethod
    def of(cls, readings: Readings, unit: np.ndarray) -> "Panel":
        """``unit`` is the variance of a read in each cell."""
        level, reads = readings
        noise = np.divide(unit, reads, np.zeros_like(reads), where=reads > 0)
        return cls(level, worth(reads).astype(np.float32), noise)


class Relatives(NamedTuple):
    """The nearest first."""

    rows: np.ndarray  # of the cohort
    weight: np.ndarray  # 1 for the nearest
    distance: np.ndarray


def find_relatives(own: Panel, cohort: Panel) -> Relatives:
    """Those of one sample (K17). The sample itself, or any that shares its reads, is not one."""
    sums = np.empty((len(cohort.level), 4))
    _compare(*own, *cohort, sums)
    others = np.flatnonzero(sums[:, 1] > _SHARED_READS * sums[:, 2])
    total, squares, noise, scatter = sums[others].T
    # (K16). A distance that few sites measure is taken to be at the far end of its error.
    distance = (np.maximum(squares - noise, 0) + np.sqrt(scatter)) / total + _LEAST_DISTANCE**2
    order = np.argsort(distance, kind="stable")[:_MAX_RELATIVES]
    others, distance = others[order], distance[order]
    weight = (distance[:1] / distance) ** _SHARPNESS
    reads = weight * np.array([cohort.weight[other].mean() for other in others])
    kept = (weight >= _LEAST_WEIGHT) & (np.cumsum(reads) - reads < _ENOUGH_READS)
    return Relatives(others[kept], weight[kept], distance[kept])


@loop
def _compare(
    level: np.ndarray,
    weight: np.ndarray,
    noise: np.ndarray,
    levels: np.ndarray,
    weights: np.ndarray,
    noises: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each other sample, the four sums of (K16)."""
    for other in range(len(levels)):
        total = found = expected = scatter = 0.0
        for i in range(len(level)):
            both = weight[i] * weights[other, i]
            square = both * (level[i] - levels[other, i]) ** 2
            chance = both * (noise[i] + noises[other, i])
            total += both
            found += square
            expected += chance
            scatter += (square - chance) ** 2
        sums[other, 0], sums[other, 1] = total, found
        sums[other, 2], sums[other, 3] = expected, scatter
