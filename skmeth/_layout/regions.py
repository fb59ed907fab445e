"""Named groups of sites, and blocks of whole ones."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.tasks import Task
from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates, as_categorical
from skmeth._genome.intervals import expand_ranges
from skmeth._layout import keys
from skmeth._layout.annotations import frame
from skmeth._layout.counts import Counts
from skmeth._layout.sites import find_coordinates


@dataclass(frozen=True)
class Regions:
    """Named groups of sites, which may overlap.

    Region i holds the sites ``members[offsets[i]:offsets[i + 1]]``. When every site is its own
    region both are None, which spares a genome two arrays that only count upwards.
    """

    names: pd.Index
    members: np.ndarray | None = None
    offsets: np.ndarray | None = None
    intervals: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.names)

    def select(self, chosen: np.ndarray) -> Self:
        """The regions at the given positions."""
        if self.members is None or self.offsets is None:
            return type(self)(self.names[chosen], chosen, np.arange(len(chosen) + 1))
        at, offsets = expand_ranges(self.offsets[chosen], self.offsets[chosen + 1])
        intervals = None if self.intervals is None else self.intervals.iloc[chosen]
        return type(self)(self.names[chosen], self.members[at], offsets, intervals)

    def explicit(self) -> tuple[np.ndarray, np.ndarray]:
        """``members`` and ``offsets``, written out."""
        if self.members is None or self.offsets is None:
            return np.arange(len(self)), np.arange(len(self) + 1)
        return self.members, self.offsets

    def sites_of(self, chosen: np.ndarray, n_sites: int) -> np.ndarray:
        """From a mask of regions to a mask of the sites in them."""
        members, offsets = self.explicit()
        return np.bincount(members[np.repeat(chosen, np.diff(offsets))], minlength=n_sites) > 0

    def tasks(self, counts: Counts, width: int | None = None) -> list[Task[np.ndarray]]:
        """Blocks of whole regions. A task's detail is the offsets of its regions."""
        members, offsets = self.members, self.offsets
        width = width or counts.block_width
        if members is None or offsets is None:
            each = np.arange(width + 1)
            return [Task(t.columns, t.width, each[: t.width + 1]) for t in counts.tasks(width)]
        edges = np.searchsorted(offsets, np.arange(0, offsets[-1], width))
        tasks = []
        for first, last in pairwise(np.unique([*edges, len(self)])):
            own_offsets = offsets[first : last + 1]
            sites = members[own_offsets[0] : own_offsets[-1]]
            in_a_row = (np.diff(sites) == 1).all()
            columns = slice(sites[0], sites[-1] + 1) if in_a_row else sites
            tasks.append(Task(columns, int(last - first), own_offsets - own_offsets[0]))
        return tasks

    def describe(self, adata: AnnData, chrom_key: str, pos_key: str) -> pd.DataFrame:
        """The ``var`` of a samples x regions result, with each one's interval if that is known."""
        if self.intervals is not None:
            return self.intervals.set_axis(self.names).assign(**self._sizes())
        coordinates = find_coordinates(adata, chrom_key, pos_key)
        if self.members is None:
            sites = frame(adata.var, copy=True)
        elif len(self.members) == len(self) and adata.var_names[self.members].equals(self.names):
            sites = frame(adata.var).iloc[self.members].copy()
        else:
            extent = self.extent(coordinates) if coordinates else pd.DataFrame(index=self.names)
            return extent.assign(**self._sizes())
        if coordinates:
            del coordinates  # a genome's take 200 MB
            _add_site_intervals(sites, chrom_key, pos_key)
        return sites

    def _sizes(self) -> dict[str, np.ndarray]:
        return {keys.N_SITES: np.diff(self.explicit()[1])}

    def extent(self, coordinates: Coordinates) -> pd.DataFrame:
        """Each region's ``chrom``, ``start`` and ``end``, 0-based and half-open.

        These are the intervals or windows that were given, and else run from the first site to
        the last. A region with sites on several contigs has NaN.
        """
        if self.intervals is not None:
            return self.intervals[[keys.CHROM, keys.START, keys.END]].set_axis(self.names)
        first, last = (Coordinates(coordinates.contigs, end) for end in self._ends(coordinates))
        columns = {keys.CHROM: first.chrom, keys.START: first.pos - 1, keys.END: last.pos}
        table = pd.DataFrame(columns, self.names, copy=False)
        on_one_contig = first.loci // CONTIG_SPAN == last.loci // CONTIG_SPAN
        if on_one_contig.all():
            return table
        return table.where(pd.Series(on_one_contig, self.names), axis=0)

    def loci(self, coordinates: Coordinates | None) -> np.ndarray:
        """Each region's middle, for borrowing from neighbours.

        Without coordinates, or where regions overlap and so share reads, there is nothing to
        borrow, and all are put far apart.
        """
        if coordinates and self.members is None:
            return coordinates.loci
        if coordinates and self.members is not None and np.bincount(self.members).max() == 1:
            first, last = self._ends(coordinates)
            if (last // CONTIG_SPAN == first // CONTIG_SPAN).all():
                return (first + last) // 2
        return np.arange(len(self)) * 2**20

    def _ends(self, coordinates: Coordinates) -> list[np.ndarray]:
        if self.members is None or self.offsets is None:
            return [coordinates.loci, coordinates.loci]
        loci = coordinates.loci[self.members]
        return [end.reduceat(loci, self.offsets[:-1]) for end in (np.minimum, np.maximum)]


def _add_site_intervals(sites: pd.DataFrame, chrom_key: str, pos_key: str) -> None:
    """Columns that are there stay. The new ones are as wide as the positions."""
    pos = sites[pos_key].to_numpy(np.int32 if sites[pos_key].dtype == np.int32 else np.int64)
    if keys.CHROM not in sites:
        sites[keys.CHROM] = as_categorical(sites[chrom_key]).rename_categories(str)
    if keys.START not in sites:
        sites[keys.START] = pos - 1
    if keys.END not in sites:
        sites[keys.END] = pos


def sum_regions(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if len(offsets) - 1 == values.shape[-1]:  # each site alone
        return values
    return np.add.reduceat(values, offsets[:-1], axis=-1)
