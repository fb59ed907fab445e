"""Blocks along the genome that also read their neighbours, for models that borrow from those."""

from typing import NamedTuple, Self

import numpy as np

from skmeth._blocks.tasks import Task, spans
from skmeth._genome.coordinates import genome_order

_MAX_GAP = np.iinfo(np.uint16).max


class Overlap(NamedTuple):
    """Of a block with margins: the bases before each of its sites, and the sites it answers for."""

    gaps: np.ndarray
    core: slice

    @property
    def loci(self) -> np.ndarray:
        return np.cumsum(self.gaps, dtype=np.int64)


class Margin(NamedTuple):
    """How far a block reads beyond each of its ends: at least so many sites, and so many bases."""

    sites: int
    bases: int

    def reach(self, gaps: np.ndarray) -> int:
        """The number of sites, given the gaps that lead away from the end."""
        near = np.count_nonzero(np.cumsum(gaps[: self.bases]) <= self.bases)
        return min(max(int(near), self.sites), len(gaps))


class Track(NamedTuple):
    """Sites along the genome, at two bytes each."""

    order: np.ndarray | None  # the columns in that order, or None if they are in it already
    gaps: np.ndarray  # the bases before each, capped

    @classmethod
    def of(cls, loci: np.ndarray, far: int) -> Self:
        """Gaps are capped at ``far``, which also stands for a change of contig."""
        assert far <= _MAX_GAP
        order = genome_order(loci)
        gaps = np.ediff1d(loci if order is None else loci[order], to_begin=0)
        np.abs(gaps, out=gaps)
        np.minimum(gaps, far, out=gaps)
        return cls(order, gaps.astype(np.uint16))

    def tasks(self, width: int, margin: Margin) -> list[Task[Overlap]]:
        """Blocks whose cores hold every site once, in the order of the genome."""
        tasks = []
        for core in spans(len(self.gaps), width):
            before = margin.reach(self.gaps[core.start : 0 : -1])
            after = margin.reach(self.gaps[core.stop :])
            read = slice(core.start - before, core.stop + after)
            n_sites = core.stop - core.start
            overlap = Overlap(self.gaps[read], slice(before, before + n_sites))
            tasks.append(Task(read if self.order is None else self.order[read], n_sites, overlap))
        return tasks
