"""The contigs of some alignment files, laid end to end, so that a place is one small integer."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skmeth._genome.contigs import plain_contig
from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates
from skmeth._genome.intervals import Intervals
from skmeth._genome.spans import Spans
from skmeth._kernels.loops import loop
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.verdicts import KEPT

_GAP = 8  # bases around each contig, so that no context or cut site reaches into the next
OFF_AXIS = -1


class Axis:
    """A place ``at`` is its contig's origin plus its 0-based position."""

    def __init__(self, headers: Sequence[Header]) -> None:
        contigs: dict[str, tuple[str, int]] = {}
        for header in headers:
            for name, length in header.references:
                contigs.setdefault(plain_contig(name), (name, length))
        self.numbers = {plain: number for number, plain in enumerate(contigs)}
        self.names = pd.Index([name for name, _ in contigs.values()])
        self.lengths = np.array([length for _, length in contigs.values()], np.int64)
        self.origins = np.cumsum(self.lengths + _GAP) - self.lengths
        self.size = int((self.lengths + _GAP).sum()) + _GAP

    def bounds(self, header: Header) -> np.ndarray:
        """Contigs x 2: where each contig of a file starts and ends, in the file's order."""
        numbers = self._numbers_of([name for name, _ in header.references])
        return np.c_[self.origins[numbers], (self.origins + self.lengths)[numbers]]

    def locate(self, places: Coordinates) -> np.ndarray:
        """Where 1-based places are, or ``OFF_AXIS``."""
        number = self._numbers_of(places.contigs)[places.loci // CONTIG_SPAN]
        pos = places.pos
        inside = (number >= 0) & (pos >= 1) & (pos <= self.lengths[number])
        return np.where(inside, self.origins[number] + pos - 1, OFF_AXIS)

    def coordinates(self, at: np.ndarray) -> Coordinates:
        """The reverse of ``locate``."""
        number = np.searchsorted(self.origins, at, "right") - 1
        return Coordinates(self.names, number * CONTIG_SPAN + at - self.origins[number] + 1)

    def spans(self, intervals: Intervals) -> Spans:
        """What lies on the axis of some intervals."""
        number = self._numbers_of(intervals.chrom.categories)[intervals.chrom.codes]
        end = np.minimum(intervals.end, self.lengths[number])
        inside = (number >= 0) & (intervals.start < end)
        origin = self.origins[number]
        return Spans.joining((origin + intervals.start)[inside], (origin + end)[inside])

    def _numbers_of(self, names: Sequence[str] | pd.Index) -> np.ndarray:
        return np.array([self.numbers.get(plain_contig(name), -1) for name in names], np.int64)


class Extent:
    """How far a file's reads reach on each contig, to hold against a reference."""

    def __init__(self, axis: Axis, header: Header) -> None:
        self.axis = axis
        self.ends = np.zeros(len(header.references), np.int64)

    def add(self, reads: np.ndarray) -> None:
        """Take in the rows of ``READ`` that are kept."""
        _extend(self.ends, reads)

    def last_positions(self) -> dict[str, int]:
        return self.axis.coordinates(self.ends[self.ends > 0] - 1).last_positions()


@loop
def _extend(ends: np.ndarray, reads: np.ndarray) -> None:
    for read in reads:
        if read.verdict == KEPT:
            ends[read.contig] = max(ends[read.contig], read.end)
