"""Pieces of the genome that are cut where sites are farthest apart, for work that has no margin.

The cuts follow from the coordinates alone, so neither the samples nor the storage can move them.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from skmeth._blocks.tasks import Task
from skmeth._genome.coordinates import genome_order

# Among this many CpGs of a mammal, the widest gap is of kilobases.
PIECE_SITES = 2**12
_LEAST_TASKS = 32  # so that a small genome is shared evenly among threads


class Genome(NamedTuple):
    """Sites along each contig."""

    order: np.ndarray | None  # the columns in that order, or None if they are in it already
    loci: np.ndarray  # in that order
    pieces: list[slice]

    @classmethod
    def of(cls, loci: np.ndarray) -> Self:
        order = genome_order(loci)
        loci = loci if order is None else loci[order]
        return cls(order, loci, _cut(loci))

    def columns(self, sites: np.ndarray) -> np.ndarray:
        """From positions along the genome to those in the counts."""
        return sites if self.order is None else self.order[sites]

    def tasks(self, width: int) -> list[Task["Run"]]:
        """Every piece once, in order. A task has about ``width`` sites, or one piece."""
        pieces = self.pieces
        n = max(min(width // PIECE_SITES, len(pieces) // _LEAST_TASKS), 1)
        tasks = []
        for own in (pieces[first : first + n] for first in range(0, len(pieces), n)):
            span = slice(own[0].start, own[-1].stop)
            cuts = np.array([*(piece.start for piece in own), span.stop])
            columns = span if self.order is None else self.order[span]
            tasks.append(Task(columns, span.stop - span.start, Run(cuts, self.loci[span])))
        return tasks


def _cut(loci: np.ndarray) -> list[slice]:
    """Every site once, in runs of one to two times PIECE_SITES, but for the last."""
    cuts = [0]
    while len(loci) - cuts[-1] > 2 * PIECE_SITES:
        first = cuts[-1] + PIECE_SITES
        gaps = np.abs(np.diff(loci[first - 1 : first + PIECE_SITES]))
        cuts.append(first + int(gaps.argmax()))
    return [slice(a, b) for a, b in pairwise([*cuts, len(loci)])]


class Run(NamedTuple):
    """The neighbouring pieces of one task."""

    cuts: np.ndarray  # counted along the genome
    loci: np.ndarray
