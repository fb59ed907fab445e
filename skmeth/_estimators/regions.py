"""The one implementation behind every ``regions=`` parameter."""

import os
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates
from skmeth._genome.intervals import (
    Intervals,
    contents,
    covers,
    expand_ranges,
    require_common_contig,
)
from skmeth._layout import keys
from skmeth._layout.annotations import column, frame
from skmeth._layout.outputs import new_anndata
from skmeth._layout.regions import Regions
from skmeth._layout.sites import (
    find_coordinates,
    interval_names,
    require_coordinate_keys,
    require_coordinates,
    table_intervals,
)
from skmeth._layout.spellings import MISSING_SPELLINGS
from skmeth._parameters import check_whole
from skmeth.io._files import PathLike
from skmeth.io._tables.intervals import read_intervals

SITE = "site"

# A var column or "site"; a BED path or a table of intervals; or the width of windows.
RegionsLike: TypeAlias = PathLike | pd.DataFrame | int | None


def find_regions(
    adata: AnnData,
    regions: RegionsLike,
    chrom_key: str,
    pos_key: str,
    max_gap: int | None = None,
) -> Regions:
    """Resolve a ``regions=`` parameter. ``max_gap`` turns on the default of tag counts."""
    if max_gap is not None:
        check_whole("max_gap", max_gap, 0)
    require_coordinate_keys(adata, chrom_key, pos_key)
    if regions is None:
        return _default_regions(adata, chrom_key, pos_key, max_gap)
    if isinstance(regions, str) and regions == SITE:
        return Regions(adata.var_names)
    if isinstance(regions, str) and regions in adata.var.columns:
        return _from_column(adata, regions)
    coordinates = find_coordinates(adata, chrom_key, pos_key)
    if isinstance(regions, Integral):
        check_whole("regions", regions, 1, CONTIG_SPAN)
        return _from_windows(require_coordinates(coordinates, "A window width"), int(regions))
    if not isinstance(regions, int) and names_intervals(adata, regions):
        places = require_coordinates(coordinates, "A table of regions")
        return _from_intervals(read_intervals(regions), places)
    raise ValueError(
        f"regions={regions!r} is not a file, and not one of the var columns "
        f"{list(adata.var.columns)}. Give a column, a BED file, a DataFrame with chrom, start and "
        "end, a whole number of bases for windows, or 'site'."
    )


def find_windows(
    adata: AnnData, regions: RegionsLike, chrom_key: str, pos_key: str
) -> tuple[Regions, pd.DataFrame | None]:
    """The same where the sites may be intervals, each in the regions that hold its middle.

    Also returns each region's ``chrom``, ``start`` and ``end``, if they are known.
    """
    windows = _windows(adata, chrom_key, pos_key)
    if windows is None:
        found = find_regions(adata, regions, chrom_key, pos_key)
        places = find_coordinates(adata, chrom_key, pos_key)
        return found, None if places is None else found.extent(places)
    chrom, start, end = windows
    middles = frame(adata.var).assign(**{pos_key: _middles(windows)})
    found = find_regions(new_anndata(None, frame(adata.obs), middles), regions, chrom_key, pos_key)
    extent = found.extent(Coordinates.of(chrom, start + 1))
    return found, extent.assign(**{keys.END: found.extent(Coordinates.of(chrom, end))[keys.END]})


def _windows(adata: AnnData, chrom_key: str, pos_key: str) -> Intervals | None:
    """The sites' own intervals, if they have those and no position."""
    bounds = {keys.CHROM: chrom_key, keys.START: keys.START, keys.END: keys.END}
    if pos_key in adata.var.columns or not set(bounds.values()) <= set(adata.var.columns):
        return None
    if pos_key != keys.POS:
        require_coordinate_keys(adata, chrom_key, pos_key)
    return table_intervals(
        pd.DataFrame({key: column(adata.var, own) for key, own in bounds.items()})
    )


def _middles(windows: Intervals) -> np.ndarray:
    return (windows.start + windows.end) // 2 + 1


def names_intervals(adata: AnnData, setting: object) -> bool:
    """Whether a parameter is a table or a path. A string is first taken for a ``var`` column."""
    if isinstance(setting, str):
        return setting not in adata.var.columns and Path(setting).is_file()
    return isinstance(setting, pd.DataFrame | os.PathLike)


def sites_within(
    adata: AnnData, intervals: PathLike | pd.DataFrame, chrom_key: str, pos_key: str
) -> np.ndarray:
    """A mask of the sites that lie in any interval of a BED file or a table; a window's middle."""
    if (windows := _windows(adata, chrom_key, pos_key)) is not None:
        places = Coordinates.of(windows.chrom, _middles(windows))
    else:
        found = find_coordinates(adata, chrom_key, pos_key)
        places = require_coordinates(found, "A set of intervals")
    bounds = table_intervals(read_intervals(intervals))
    require_common_contig(bounds, places)
    return covers(bounds, places)


def _default_regions(adata: AnnData, chrom_key: str, pos_key: str, max_gap: int | None) -> Regions:
    if max_gap is None:
        return Regions(adata.var_names)
    if keys.REGION in adata.var.columns:
        return _from_column(adata, keys.REGION)
    coordinates = find_coordinates(adata, chrom_key, pos_key)
    return _from_gaps(coordinates, max_gap) if coordinates else Regions(adata.var_names)


def _from_column(adata: AnnData, key: str) -> Regions:
    """Sites whose label is missing belong to no region."""
    labels = column(adata.var, key)
    if not pd.api.types.is_numeric_dtype(labels):
        labels = labels.mask(labels.isin(MISSING_SPELLINGS))
    codes, names = pd.factorize(labels)
    if not len(names):
        raise ValueError(f"var['{key}'] is empty. Label the sites, or use regions='site'.")
    return _from_codes(codes, pd.Index(np.asarray(names)).astype(str))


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
    return Regions(interval_names(regions.extent(coordinates)), regions.members, regions.offsets)


def _from_windows(coordinates: Coordinates, width: int) -> Regions:
    """The windows that hold a site, of those that tile each contig from its first base."""
    pos = coordinates.pos
    start = np.maximum(pos - 1, 0) // width * width
    codes, starts = pd.factorize(coordinates.loci - pos + start)
    windows = Coordinates(coordinates.contigs, starts)
    intervals = pd.DataFrame(
        {keys.CHROM: windows.chrom, keys.START: windows.pos, keys.END: windows.pos + width}
    )
    regions = _from_codes(codes, interval_names(intervals))
    return Regions(regions.names, regions.members, regions.offsets, intervals)


def _from_intervals(intervals: pd.DataFrame, coordinates: Coordinates) -> Regions:
    if not len(intervals):
        raise ValueError("regions= has no rows. If it is a table of calls, nothing was called.")
    intervals = _with_distinct_names(intervals)
    bounds = table_intervals(intervals)
    require_common_contig(bounds, coordinates)
    order, first, last = contents(bounds, coordinates)
    used = last > first
    if not used.any():
        raise ValueError("No interval holds a site. Use the same genome build for both.")
    at, offsets = expand_ranges(first[used], last[used])
    return Regions(intervals.index[used], order[at], offsets, intervals[used])


def _with_distinct_names(intervals: pd.DataFrame) -> pd.DataFrame:
    """Index intervals by their own names if those tell them apart, and else by their places.

    In that case rows of one place become one region, whose ``name`` lists all of theirs.
    """
    places = interval_names(intervals)
    names: pd.Index
    if keys.NAME in intervals:
        names = pd.Index(intervals[keys.NAME].astype(object).fillna(".").astype(str).array)
    elif pd.api.types.is_string_dtype(intervals.index):
        names = intervals.index.rename(None)
    else:
        return intervals.set_axis(places)[~places.duplicated()]
    fresh = ~pd.MultiIndex.from_arrays([places, names]).duplicated()
    intervals = intervals[fresh]
    places = places[fresh]
    names = names[fresh]
    if names.is_unique and not names.isin(MISSING_SPELLINGS).any():
        return intervals.set_axis(names)
    listed = pd.Series(names + ",", places).groupby(level=0, sort=False).sum().str[:-1]
    return intervals.set_axis(places)[~places.duplicated()].assign(**{keys.NAME: listed})
