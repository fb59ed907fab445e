"""A library's cells as the empirical mixture sees them, and a few that stand for all."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

# For learning, a count is cut to this many times the 99th percentile of its library.
_PILE_UP = 4


class Cells(NamedTuple):
    """Arrays of one shape, with rows along the last axis."""

    reads: np.ndarray
    scale: np.ndarray  # the factor on the mean, from exposure and control
    spread: np.ndarray  # that factor's squared coefficient of variation
    frequency: np.ndarray  # the number of cells that the row stands for

    @classmethod
    def plain(cls, reads: np.ndarray, frequency: np.ndarray) -> Self:
        """Cells without an exposure or a control."""
        return cls(reads, np.ones(reads.shape), np.zeros(reads.shape), frequency)

    @classmethod
    def stack(cls, libraries: Sequence["Cells"]) -> Self:
        """Libraries x rows, padded with rows that stand for no cells."""
        shape = len(libraries), max(len(library.reads) for library in libraries)
        out = cls.plain(np.zeros(shape), np.zeros(shape))
        for j, library in enumerate(libraries):
            for padded, values in zip(out, library, strict=True):
                padded[j, : len(values)] = values
        return out

    def take(self, index: np.ndarray | int) -> Self:
        """Index the first axis."""
        return type(self)(*(part[index] for part in self))


class Control(NamedTuple):
    """The gamma distribution of a control's rates, for a unit of exposure."""

    mean: np.ndarray | float
    dispersion: np.ndarray | float  # the squared coefficient of variation


def learn_control(control: np.ndarray, exposure: np.ndarray) -> Control:
    """The moments (M5) of one library's control. Both arrays have a value for each cell."""
    if not control.any():
        return Control(0.0, 0.0)
    control = _cut_pile_ups(control, exposure, np.ones(len(control)))
    mean = control.sum() / exposure.sum()
    expected = mean * exposure
    excess = ((control - expected) ** 2 - expected).sum()
    return Control(mean, max(excess / (expected**2).sum(), 0.0))


def controlled_scale(
    control: np.ndarray, exposure: np.ndarray, prior: Control
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's ``scale`` and ``spread`` (M4), in the shape that the arguments broadcast to."""
    seen = 1 + prior.dispersion * control
    expected = 1 + prior.dispersion * prior.mean * exposure
    return exposure * seen / expected, prior.dispersion / seen


def for_learning(cells: Cells) -> Cells:
    """One library's rows with pile-ups cut, in the order that :func:`condense` needs (M9)."""
    reads = _cut_pile_ups(cells.reads, cells.scale, cells.frequency)
    half_octave = np.floor(2 * np.log2(1 + reads))
    ratio = (1 + reads) / cells.scale
    order = np.argsort(half_octave + ratio / (2 * ratio.max(initial=1)))
    return cells._replace(reads=reads).take(order)


def condense(cells: Cells, n_rows: int) -> Cells:
    """At most ``n_rows`` of one library's ordered rows, each standing for a stratum (M9)."""
    if len(cells.reads) <= n_rows:
        return cells
    below = np.cumsum(cells.frequency)
    # Strata are thin in the tails, where a rare component lies.
    edges = below[-1] * np.sin(np.linspace(0, np.pi / 2, n_rows + 1)) ** 2
    middles = np.searchsorted(below, (edges[1:] + edges[:-1]) / 2)
    return cells.take(middles)._replace(frequency=np.diff(edges))


def _cut_pile_ups(reads: np.ndarray, scale: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Collapsed repeats hold so many reads that they would claim a component of their own."""
    rate = reads / scale
    # Only cells with reads are ranked, or a shallow library's percentile would be zero.
    ranked = np.flatnonzero(reads)
    if not len(ranked):
        return reads
    ranked = ranked[np.argsort(rate[ranked])]
    below = np.cumsum(frequency[ranked])
    high = rate[ranked[np.searchsorted(below, 0.99 * below[-1])]]
    return np.minimum(reads, np.ceil(_PILE_UP * high * scale))
