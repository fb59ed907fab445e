"""What the regression sees of any assay: (D1) in docs/methods/differential.md."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.cover import Cover

TYPICAL_DISPERSION = 0.05  # weighs cells until a site's own is known

_BATCH_CELLS = 2**17  # a fit has some twenty arrays over its cells


class Trials(NamedTuple):
    """Three vectors over the c cells that have trials, and two over the s sites."""

    cover: Cover
    events: np.ndarray
    trials: np.ndarray  # 1 for a cell of a negative binomial
    offset: np.ndarray  # on the link's scale
    control: np.ndarray  # the count that all of a site's offsets rest on; infinite if there is none
    absorbed: np.ndarray  # the share of a site's variance that fitting its offsets took up

    @classmethod
    def of_cells(
        cls, cover: Cover, events: np.ndarray, trials: np.ndarray, offset: np.ndarray
    ) -> "Trials":
        """From cells whose offsets are exact."""
        return cls(cover, events, trials, offset, np.full(len(cover), np.inf), np.zeros(len(cover)))

    @classmethod
    def of(cls, events: np.ndarray, trials: np.ndarray, offset: np.ndarray) -> "Trials":
        """The same from matrices of samples x sites, as in a block."""
        covered = np.ascontiguousarray(trials.T > 0)
        cells = (each.T[covered].astype(float, copy=False) for each in (events, trials, offset))
        return cls.of_cells(Cover.of_mask(covered), *cells)

    @classmethod
    def join(cls, parts: Iterable["Trials"]) -> "Trials":
        covers, *vectors = zip(*parts, strict=True)
        return cls(Cover.join(covers), *map(np.concatenate, vectors))

    @property
    def n_sites(self) -> int:
        return len(self.cover)

    def take(self, sites: np.ndarray | slice) -> "Trials":
        """The sites in a mask, in a span or at some positions."""
        if isinstance(sites, np.ndarray) and sites.dtype == bool and sites.all():
            return self
        cover, cells = self.cover.take(sites)
        by_cell = self.events[cells], self.trials[cells], self.offset[cells]
        return Trials(cover, *by_cell, self.control[sites], self.absorbed[sites])

    def keep(self, cells: np.ndarray) -> "Trials":
        """The same sites, with only the cells in a mask (c,)."""
        if cells.all():
            return self
        by_cell = self.events[cells], self.trials[cells], self.offset[cells]
        return Trials(self.cover.keep(cells), *by_cell, self.control, self.absorbed)

    def batches(self, sites: np.ndarray | None = None) -> Iterator["Trials"]:
        """Every site once, or those in a mask, in order and in at least one part."""
        for span in batch_spans(self.cover.starts):
            yield self.take(span) if sites is None else self.take(span).take(sites[span])


def batch_spans(starts: np.ndarray) -> list[slice]:
    """At least one run of the sites or regions of (D1), whose cells begin at ``starts``."""
    cuts = np.searchsorted(starts, np.arange(_BATCH_CELLS, starts[-1], _BATCH_CELLS))
    return [slice(*ends) for ends in pairwise([0, *np.unique([*cuts, len(starts) - 1])])]
