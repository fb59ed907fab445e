"""What is asked of every site or region. Equations are in docs/methods/differential.md."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.cover import Cover
from skmeth._kernels.differential.design import Regression


class Scale(NamedTuple):
    """How an assay's rates stand for levels: (D1)."""

    unmethylated: float  # the rate at a level of 0
    methylated: float  # and at 1
    log_sd: np.ndarray  # of each sample's size factor; NaN for a library that cannot be used
    floor_is_known: bool  # the libraries' own lowest rates were given, and have been made equal

    @property
    def span(self) -> float:
        return self.methylated - self.unmethylated

    def level(self, rate: np.ndarray) -> np.ndarray:
        return (rate - self.unmethylated) / self.span + 0.0  # never -0

    def clip(self, rate: np.ndarray) -> np.ndarray:
        low, high = sorted((self.unmethylated, self.methylated))
        return np.clip(rate, low, high)


class Question(NamedTuple):
    """The model, and the comparison of its scenarios that is wanted."""

    model: Regression
    scale: Scale
    grouped: bool  # else a continuous trait
    sides: np.ndarray  # each sample's group, or its half of a continuous trait
    least_covered: np.ndarray  # the samples that a site needs on each side
    from_first: bool  # differences are from the first scenario; else the highest less the lowest
    min_difference: float | None  # None: what the libraries alone can make
    contrasts: np.ndarray | None = None  # rows of weights on scenarios; None tests any difference

    @property
    def contrast_rows(self) -> np.ndarray:
        """The contrasts that are all 0 where nothing differs."""
        if self.contrasts is not None:
            return self.contrasts
        return from_the_first(len(self.model.scenarios))

    def is_covered(self, cover: Cover) -> np.ndarray:
        """Whether (s,) each side has enough samples."""
        by_side = cover.count_by_side(self.sides)
        return np.logical_and.reduce(by_side >= self.least_covered[: len(by_side), None])


def from_the_first(n_scenarios: int) -> np.ndarray:
    """The contrasts (k - 1, k) of each scenario less the first, for (D21)."""
    each = np.eye(n_scenarios)
    return each[1:] - each[0]
