"""The loci that are counted, each as a run of the reference's CpGs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._genome.coordinates import Coordinates
from skmeth._genome.intervals import expand_ranges
from skmeth._genome.reference import letters
from skmeth._genome.spans import Spans
from skmeth._layout import keys
from skmeth._layout.sites import interval_names, site_places, table_intervals
from skmeth.io._alignments.axis import OFF_AXIS, Axis
from skmeth.io._alignments.hits import Places
from skmeth.io._alignments.records import BASE_CODES

_WIDEST_GAP = 2000  # bases between two CpGs of a tile; methylation is hardly shared over more


class Alleles(NamedTuple):
    places: Places
    ref: np.ndarray  # the bases' codes
    alt: np.ndarray


class Stretches(NamedTuple):
    """Loci before their CpGs are known. Each has those whose C is in ``start:end`` of the axis."""

    start: np.ndarray
    end: np.ndarray
    row: np.ndarray
    alleles: Alleles | None = None


class Loci(NamedTuple):
    """By ascending ``first``. Locus i has the CpGs ``first[i]:last[i]``."""

    first: np.ndarray
    last: np.ndarray
    start: np.ndarray  # on the axis: all that bears on a locus is in reads that touch start:end
    end: np.ndarray
    row: np.ndarray  # in the table of SNPs or regions that they came from
    alleles: Alleles | None = None  # without them, reads go by haplotype

    @property
    def spans(self) -> Spans:
        return Spans.joining(self.start, self.end)


def tiles(cpgs: np.ndarray, axis: Axis, size: int) -> Loci:
    """Runs of ``size`` CpGs that overlap by half, as ASM seldom begins where a tile does."""
    opens = np.diff(cpgs, prepend=-np.inf) > _WIDEST_GAP
    first_of_contig = np.searchsorted(cpgs, axis.origins)
    opens[first_of_contig[first_of_contig < len(cpgs)]] = True
    begins = np.flatnonzero(opens)
    ends = np.r_[begins[1:], len(cpgs)]
    stride = (size + 1) // 2
    n_tiles = 1 + np.maximum(-((size - (ends - begins)) // stride), 0)
    number, _ = expand_ranges(np.zeros_like(n_tiles), n_tiles)
    first = np.repeat(begins, n_tiles) + stride * number
    last = np.minimum(first + size, np.repeat(ends, n_tiles))
    return Loci(first, last, cpgs[first], cpgs[last - 1] + 2, np.arange(len(first)))


def tile_table(loci: Loci, chosen: np.ndarray, axis: Axis) -> pd.DataFrame:
    places = axis.coordinates(loci.start[chosen])
    start = places.pos - 1
    table = pd.DataFrame(
        {
            keys.CHROM: places.chrom.remove_unused_categories(),
            keys.START: start,
            keys.END: start + (loci.end - loci.start)[chosen],
        }
    )
    return table.set_axis(interval_names(table))


def in_regions(axis: Axis, regions: pd.DataFrame) -> Stretches:
    """The regions that begin on the axis."""
    chrom, start, end = table_intervals(regions)
    at = axis.locate(Coordinates.of(chrom, start + 1))
    row = _on_axis(at)
    _, limit = contig_bounds(axis, at[row])
    start, end = at[row], np.minimum(at[row] + (end - start)[row], limit)
    return Stretches(start, end, row)


def around_snps(axis: Axis, var: pd.DataFrame, wanted: np.ndarray, flank: int) -> Stretches:
    """The wanted SNPs, with ``flank`` bases on either side."""
    at = np.where(wanted, axis.locate(site_places(var)), OFF_AXIS)
    row = _on_axis(at)
    at = at[row]
    origin, limit = contig_bounds(axis, at)
    start, end = np.maximum(at - flank, origin), np.minimum(at + flank + 1, limit)
    ref, alt = (BASE_CODES[letters(var[key]).view(np.uint8)[row]] for key in (keys.REF, keys.ALT))
    return Stretches(start, end, row, Alleles(Places.of(at), ref, alt))


def _on_axis(at: np.ndarray) -> np.ndarray:
    """The rows of the places that are on the axis, in its order."""
    rows = np.flatnonzero(at != OFF_AXIS)
    return rows[np.argsort(at[rows], kind="stable")]


def contig_bounds(axis: Axis, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each place's contig starts and ends."""
    number = np.searchsorted(axis.origins, at, "right") - 1
    return axis.origins[number], axis.origins[number] + axis.lengths[number]
