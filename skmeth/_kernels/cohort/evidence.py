"""What the cohort model needs of a sample, whatever its assay: (K15)."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from skmeth._kernels.posterior import BIN_WIDTHS, N_NODES


class Scale(Enum):
    """How the variance of a read depends on the level."""

    BINOMIAL = auto()  # bisulfite reads
    POISSON = auto()  # tags, which methylation takes away

    def unit(self, level: np.ndarray) -> np.ndarray:
        """The variance of one read."""
        return (1 - level) * (level if self is Scale.BINOMIAL else 1)

    def angle(self, level: np.ndarray) -> np.ndarray:
        """(K15), on which n reads have a variance of 1 / (4 n) at any level."""
        if self is Scale.BINOMIAL:
            return np.arcsin(np.sqrt(np.clip(level, 0, 1)))
        return 1 - np.sqrt(np.maximum(1 - level, 0))


class Readings(NamedTuple):
    """Levels without a prior, and the reads that they are worth; both 0 where there are none."""

    level: np.ndarray
    reads: np.ndarray

    def at(self, index: Any) -> "Readings":
        return Readings(*(part[index] for part in self))

    def stored(self) -> "Readings":
        """At four bytes a cell. The rounding is far below the sampling error."""
        limit = np.finfo(np.float16).max
        return Readings(*(np.clip(part, -limit, limit).astype(np.float16) for part in self))

    def in_use(self) -> "Readings":
        return Readings(*(np.ascontiguousarray(part, np.float32) for part in self))


class Evidence(NamedTuple):
    """One sample's sites under the empirical model. Masses are float32, and sum to 1."""

    readings: Readings
    common_error: np.ndarray  # the variance of a log depth that all samples share; else 0
    hidden_cut: np.ndarray  # the 1 - level below which a detection limit hides tags; else 0
    window: np.ndarray  # sites x 2: the range of the nodes (C6) of the posterior
    posterior: np.ndarray  # sites x N_NODES
    prior: np.ndarray  # the same, on the nodes of the whole range

    def at(self, index: np.ndarray | slice) -> "Evidence":
        return Evidence(self.readings.at(index), *(part[index] for part in self[1:]))


def node_levels(window: np.ndarray) -> np.ndarray:
    """Sites x N_NODES levels of (C6)."""
    low, high = window.astype(np.float32).T[..., None]
    s = low + (high - low) * ((np.arange(N_NODES, dtype=np.float32) + 0.5) / N_NODES)
    return s * s * (3 - 2 * s)


WHOLE_RANGE = node_levels(np.array([[0, 1]]))[0]


def prior_masses(densities: np.ndarray) -> np.ndarray:
    """The masses of priors (C8) about the N_NODES nodes of the whole range, along a last axis."""
    masses = (densities * BIN_WIDTHS).reshape(*densities.shape[:-1], N_NODES, -1).sum(-1)
    return masses.astype(np.float32)
