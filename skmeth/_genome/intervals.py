"""Intervals, 0-based and half-open, and the places that they hold."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._genome.coordinates import Coordinates


class Intervals(NamedTuple):
    chrom: pd.Categorical
    start: np.ndarray
    end: np.ndarray


class Contents(NamedTuple):
    """Interval i holds the places ``order[first[i]:last[i]]``."""

    order: np.ndarray
    first: np.ndarray
    last: np.ndarray


def contents(intervals: Intervals, places: Coordinates) -> Contents:
    order = np.argsort(places.loci, kind="stable")
    bounds = [places.locate(intervals.chrom, edge) for edge in (intervals.start, intervals.end)]
    first, last = np.searchsorted(places.loci[order], bounds, "right")
    return Contents(order, first, last)


def covers(intervals: Intervals, places: Coordinates) -> np.ndarray:
    """Whether each place lies in any interval."""
    order, first, last = contents(intervals, places)
    n = len(order)
    opened = np.bincount(first, minlength=n + 1) - np.bincount(last, minlength=n + 1)
    covered = np.empty(n, bool)
    covered[order] = np.cumsum(opened[:n]) > 0
    return covered


def require_common_contig(intervals: Intervals, places: Coordinates) -> None:
    if len(intervals.start) and (places.locate(intervals.chrom, intervals.start) < 0).all():
        raise ValueError(
            f"No interval is on a contig of the sites ({intervals.chrom[0]!r} "
            f"against {list(places.contigs[:3])}). Use the same genome build for both."
        )


def expand_ranges(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges ``first[i]:last[i]`` end to end, and their offsets."""
    offsets = np.r_[0, np.cumsum(last - first)]
    return np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], last - first), offsets
