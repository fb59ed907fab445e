"""Stretches of a line on which contigs lie end to end, so that a place is one integer."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skmeth._genome.intervals import expand_ranges


class Overlaps(NamedTuple):
    """What some spans have within each of some bounds."""

    row: np.ndarray  # of the bounds
    start: np.ndarray
    end: np.ndarray


class Spans(NamedTuple):
    """Half-open stretches, ascending and apart."""

    start: np.ndarray
    end: np.ndarray

    @classmethod
    def joining(cls, start: np.ndarray, end: np.ndarray) -> "Spans":
        """From stretches in any order, which may overlap."""
        start, end = np.sort(start, kind="stable"), np.sort(end, kind="stable")
        opens = np.r_[True, start[1:] > end[:-1]][: len(start)]
        return cls(start[opens], end[np.roll(opens, -1)])

    @property
    def offsets(self) -> np.ndarray:
        """Where each starts, and the last ends, were there no gaps between them."""
        return np.r_[0, np.cumsum(self.end - self.start)]

    def widened(self, bases: int) -> "Spans":
        return Spans.joining(self.start - bases, self.end + bases)

    def hold(self, at: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.start, at, "right") > np.searchsorted(self.end, at, "right")

    def between(self, start: int, end: int) -> "Spans":
        rows = slice(np.searchsorted(self.end, start, "right"), np.searchsorted(self.start, end))
        return Spans(np.maximum(self.start[rows], start), np.minimum(self.end[rows], end))

    def inside(self, start: np.ndarray, end: np.ndarray) -> Overlaps:
        """Their parts within each of some bounds, which may be in any order."""
        first, last = np.searchsorted(self.end, start, "right"), np.searchsorted(self.start, end)
        own, offsets = expand_ranges(first, last)
        row = np.repeat(np.arange(len(start)), np.diff(offsets))
        return Overlaps(
            row, np.maximum(self.start[own], start[row]), np.minimum(self.end[own], end[row])
        )

    def pieces(self, bases: int) -> list["Spans"]:
        """Cut into parts that have at most so many bases."""
        offsets = self.offsets
        cuts = np.arange(0, offsets[-1], bases)
        row = np.searchsorted(offsets, cuts, "right") - 1
        edges = [*(self.start[row] + cuts - offsets[row]), *self.end[-1:]]
        return [self.between(start, end) for start, end in pairwise(edges)]
