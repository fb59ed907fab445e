"""Group sites into regions: the one implementation behind every ``regions=`` parameter."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from .._parameters import check_whole
from . import keys
from .annotations import column, frame
from .blocks import Block, Counts, Task
from .sites import CONTIG_SPAN, Coordinates, find_coordinates, join_names, require_coordinates

SITE = "site"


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
        at, offsets = _expand(self.offsets[chosen], self.offsets[chosen + 1])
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

    def tasks(self, counts: Counts) -> list[Task]:
        """Blocks of whole regions. A task's one argument is the offsets of its regions."""
        members, offsets = self.members, self.offsets
        if members is None or offsets is None:
            each = np.arange(counts.block_width + 1)
            return [task._replace(args=(each[: task.width + 1],)) for task in counts.tasks()]
        edges = np.searchsorted(offsets, np.arange(0, offsets[-1], counts.block_width))
        tasks = []
        for a, b in pairwise(np.unique([*edges, len(self)])):
            sites = members[offsets[a] : offsets[b]]
            in_a_row = (np.diff(sites) == 1).all()
            columns = slice(sites[0], sites[-1] + 1) if in_a_row else sites
            tasks.append(Task(columns, int(b - a), (offsets[a : b + 1] - offsets[a],)))
        return tasks

    def pool(self, counts: Counts) -> Counts:
        """Per-sample counts with one column for each region, lazy if the input is."""
        if self.members is None:
            return counts
        dtypes = dict.fromkeys(counts.matrices, np.int64)
        pooled = counts.fill(_sum_block, dtypes, self.tasks(counts), keep_lazy=True)
        return replace(counts, matrices=pooled, sites=self.names)

    def describe(self, adata: AnnData, chrom_key: str, pos_key: str) -> pd.DataFrame:
        """The ``var`` of a samples x regions result."""
        if self.offsets is None or self.members is None:
            return frame(adata.var, copy=True)
        if self.intervals is not None:
            table = self.intervals.set_axis(self.names).copy()
        elif len(self.members) == len(self) and adata.var_names[self.members].equals(self.names):
            return frame(adata.var).iloc[self.members].copy()
        elif coordinates := find_coordinates(adata, chrom_key, pos_key):
            table = self.extent(coordinates)
        else:
            table = pd.DataFrame(index=self.names)
        return table.assign(n_sites=np.diff(self.offsets))

    def extent(self, coordinates: Coordinates) -> pd.DataFrame:
        """The interval from each region's first site to its last; none if it spans contigs."""
        first, last = (Coordinates(coordinates.contigs, end) for end in self._ends(coordinates))
        table = {keys.CHROM: first.chrom, keys.START: first.pos - 1, keys.END: last.pos}
        whole = pd.Series(first.chrom == last.chrom, self.names)
        return pd.DataFrame(table, self.names).where(whole, axis=0)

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
        members, offsets = self.explicit()
        loci = coordinates.loci[members]
        return [end.reduceat(loci, offsets[:-1]) for end in (np.minimum, np.maximum)]


def sum_regions(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if len(offsets) - 1 == values.shape[-1]:  # each site alone
        return values
    return np.add.reduceat(values, offsets[:-1], axis=-1)


def _sum_block(block: Block, offsets: np.ndarray) -> Block:
    return {role: sum_regions(values, offsets) for role, values in block.items()}


def find_regions(
    adata: AnnData,
    regions: str | pd.DataFrame | None,
    chrom_key: str,
    pos_key: str,
    max_gap: int | None = None,
) -> Regions:
    """Resolve a ``regions=`` parameter. ``max_gap`` turns on the default of tag counts."""
    if max_gap is not None:
        check_whole("max_gap", max_gap, 0)
    if isinstance(regions, pd.DataFrame):
        coordinates = find_coordinates(adata, chrom_key, pos_key)
        return _from_intervals(regions, require_coordinates(coordinates, "A table of regions"))
    if regions is None and max_gap is not None:
        if keys.REGION in adata.var.columns:
            regions = keys.REGION
        elif coordinates := find_coordinates(adata, chrom_key, pos_key):
            return _from_gaps(coordinates, max_gap)
    if regions is None or (isinstance(regions, str) and regions == SITE):
        return Regions(adata.var_names)
    if not isinstance(regions, str) or regions not in adata.var.columns:
        raise ValueError(
            f"regions={regions!r} is not one of the var columns {list(adata.var.columns)}. "
            "Give a column, a DataFrame with chrom, start and end, or 'site'."
        )
    codes, labels = pd.factorize(column(adata.var, regions))
    if not len(labels):
        raise ValueError(f"var['{regions}'] is empty. Label the sites, or use regions='site'.")
    return _from_codes(codes, pd.Index(np.asarray(labels)).astype(str))


def _from_codes(codes: np.ndarray, names: pd.Index) -> Regions:
    """Sites with a negative code belong to no region."""
    members = np.argsort(codes, kind="stable")[(codes < 0).sum() :]
    return Regions(names, members, np.r_[0, np.cumsum(np.bincount(codes[members]))])


def _from_gaps(coordinates: Coordinates, max_gap: int) -> Regions:
    order = np.argsort(coordinates.loci, kind="stable")
    cluster = np.empty(len(order), int)
    cluster[order] = np.r_[0, np.cumsum(np.diff(coordinates.loci[order]) > max_gap)]
    codes, seen = pd.factorize(cluster)
    regions = _from_codes(codes, pd.RangeIndex(len(seen)))
    return Regions(_interval_names(regions.extent(coordinates)), regions.members, regions.offsets)


def _from_intervals(intervals: pd.DataFrame, coordinates: Coordinates) -> Regions:
    order, first, last = coordinates.within(intervals)
    used = last > first
    if not used.any():
        raise ValueError("No interval holds a site. Use the same genome build for both.")
    intervals = intervals[used]
    if "name" in intervals:
        names = pd.Index(intervals["name"].astype(str).array)
    elif pd.api.types.is_string_dtype(intervals.index):
        names = intervals.index
    else:
        names = _interval_names(intervals)
    if names.has_duplicates:
        raise ValueError(
            f"Region '{names[names.duplicated()][0]}' occurs twice. Give each interval a name of "
            "its own, or drop the names and any repeated rows."
        )
    at, offsets = _expand(first[used], last[used])
    return Regions(names, order[at], offsets, intervals)


def _interval_names(table: pd.DataFrame) -> pd.Index:
    start, end = (table[key].to_numpy(np.int64) for key in (keys.START, keys.END))
    return join_names(table[keys.CHROM].astype(str), ":", start, "-", end)


def _expand(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges ``first[i]:last[i]`` end to end, and their offsets."""
    offsets = np.r_[0, np.cumsum(last - first)]
    return np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], last - first), offsets
