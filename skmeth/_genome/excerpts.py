"""The letters of a reference over some spans, so that the rest need never be held."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from skmeth._genome.spans import Spans

# From contig numbers, starts and ends to the upper-case letters of those stretches, end to end.
ReadLetters: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

SCAN_BASES = 2**20  # at a time, which keeps a scan in the cache


class Excerpt:
    """``letters`` has those of the spans, end to end, with 0 where the reference has none."""

    def __init__(self, spans: Spans) -> None:
        self.spans = spans
        self._offsets = spans.offsets
        self._shifts = spans.start - self._offsets[:-1]
        self.letters = np.zeros(self._offsets[-1], np.uint8)

    def index(self, at: np.ndarray) -> np.ndarray:
        """Where places of the spans are among the letters."""
        return at - self._shifts[np.searchsorted(self.spans.start, at, "right") - 1]

    def place(self, index: np.ndarray) -> np.ndarray:
        """The reverse, for ascending indices."""
        return index + np.repeat(self._shifts, np.diff(np.searchsorted(index, self._offsets)))

    def windows(self, first: np.ndarray, width: int) -> np.ndarray:
        """Indices x one-byte letters, from each index on."""
        if not len(first):
            return np.empty((0, width), "S1")
        every = np.ndarray(len(self.letters) - width + 1, f"V{width}", self.letters, strides=1)
        return every[first].view("S1").reshape(-1, width)


class Layout:
    """A reference's contigs, each laid on a line from its origin. One of size 0 is left out."""

    def __init__(self, read: ReadLetters, origins: np.ndarray, sizes: np.ndarray) -> None:
        self._read = read
        numbers = np.flatnonzero(sizes)
        self._numbers = numbers[np.argsort(origins[numbers])]
        self.known = Spans(origins[self._numbers], (origins + sizes)[self._numbers])

    def excerpt(self, spans: Spans) -> Excerpt:
        excerpt = Excerpt(spans)
        _, start, end = self.known.inside(*spans)
        row = np.searchsorted(self.known.start, start, "right") - 1
        origin = self.known.start[row]
        letters = self._read(self._numbers[row], start - origin, end - origin)
        if len(letters) == len(excerpt.letters):
            excerpt.letters = letters
        else:
            first = excerpt.index(start)
            edges = np.column_stack([first, first + end - start]).ravel()
            runs = np.diff(edges, prepend=0, append=len(excerpt.letters))
            excerpt.letters[np.repeat(np.arange(len(runs)) % 2 == 1, runs)] = letters
        return excerpt

    def around(self, at: np.ndarray, before: int, after: int) -> np.ndarray:
        """Places x one-byte letters, which are empty off the reference."""
        excerpt = self.excerpt(Spans.joining(at - before, at + after + 1))
        return excerpt.windows(excerpt.index(at - before), before + 1 + after)
