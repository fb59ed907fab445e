"""The one implementation behind every ``regions=`` parameter."""

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.coordinates import Coordinates
from skmeth._genome.intervals import contents, expand_ranges, require_common_contig
from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth._layout.regions import Regions
from skmeth._layout.sites import find_coordinates, join_names, require_coordinates, table_intervals
from skmeth._parameters import check_whole

SITE = "site"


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
    bounds = table_intervals(intervals)
    require_common_contig(bounds, coordinates)
    order, first, last = contents(bounds, coordinates)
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
    at, offsets = expand_ranges(first[used], last[used])
    return Regions(names, order[at], offsets, intervals)


def _interval_names(table: pd.DataFrame) -> pd.Index:
    start, end = (table[key].to_numpy(np.int64) for key in (keys.START, keys.END))
    return join_names(table[keys.CHROM].astype(str), ":", start, "-", end)
