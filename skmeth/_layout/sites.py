"""Names and coordinates of sites."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from . import keys
from .annotations import column

# A locus is contig number x CONTIG_SPAN + position: one sortable integer for a place in the genome.
CONTIG_SPAN = 2**40


def plain_contig(name: object) -> str:
    """The spelling that ``chr1`` and ``1``, or ``chrM`` and ``MT``, have in common."""
    text = str(name)
    text = text[3:] if text[:3].lower() == "chr" else text
    return "MT" if text == "M" else text


class Coordinates(NamedTuple):
    """Places in a genome, as loci on numbered contigs."""

    contigs: pd.Index
    loci: np.ndarray

    @classmethod
    def of(cls, chrom: pd.Series, pos: pd.Series | np.ndarray) -> "Coordinates":
        """Number the contigs by name, so that loci do not depend on the order of the sites."""
        named = pd.Categorical(chrom)
        contigs = named.categories.astype(str).sort_values()
        number = contigs.get_indexer(named.categories.astype(str))
        loci = (number * CONTIG_SPAN)[named.codes]
        loci += np.asarray(pos, np.int64)
        return cls(contigs, loci)

    @property
    def chrom(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.loci // CONTIG_SPAN, self.contigs)

    @property
    def pos(self) -> np.ndarray:
        return self.loci % CONTIG_SPAN

    def locate(self, chrom: pd.Series, pos: pd.Series | np.ndarray) -> np.ndarray:
        """The loci here of places from elsewhere; negative on a contig that is not here."""
        named = pd.Categorical(chrom)
        number = {plain_contig(name): i for i, name in enumerate(self.contigs)}
        found = np.array([number.get(plain_contig(name), -1) for name in named.categories], int)
        return found[named.codes] * CONTIG_SPAN + np.asarray(pos, np.int64)

    def within(
        self, intervals: pd.DataFrame, strict: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``order, first, last``, such that interval i holds ``order[first[i]:last[i]]``.

        If ``strict``, it is an error for the intervals to be on other contigs altogether.
        """
        absent = [key for key in (keys.CHROM, keys.START, keys.END) if key not in intervals]
        if absent:
            raise ValueError(
                f"The table of intervals lacks {absent}. It needs chrom, start and end "
                "(0-based and half-open, as in BED)."
            )
        bad = ~((intervals[keys.START] >= 0) & (intervals[keys.START] <= intervals[keys.END]))
        if bad.any():
            raise ValueError(f"Interval {bad.idxmax()!r} does not have 0 <= start <= end.")
        order = np.argsort(self.loci, kind="stable")
        bounds = [self.locate(intervals[keys.CHROM], intervals[k]) for k in (keys.START, keys.END)]
        if strict and len(intervals) and (bounds[0] < 0).all():
            raise ValueError(
                f"No interval is on a contig of the sites ({intervals[keys.CHROM].iloc[0]!r} "
                f"against {list(self.contigs[:3])}). Use the same genome build for both."
            )
        first, last = np.searchsorted(self.loci[order], bounds, "right")
        return order, first, last

    def covered_by(self, intervals: pd.DataFrame, strict: bool = True) -> np.ndarray:
        order, first, last = self.within(intervals, strict)
        n = len(order)
        open_intervals = np.bincount(first, minlength=n + 1) - np.bincount(last, minlength=n + 1)
        covered = np.empty(n, bool)
        covered[order] = np.cumsum(open_intervals[:n]) > 0
        return covered


class ContigNumbers:
    """Numbers contigs as they are met. ``chr1`` and ``1`` are one, spelled as it was first."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, str]] = {}

    @property
    def names(self) -> pd.Index:
        return pd.Index([name for _, name in self._seen.values()])

    def number(self, chrom: pd.Categorical, pos: np.ndarray) -> Coordinates:
        numbers = [
            self._seen.setdefault(plain_contig(name), (len(self._seen), str(name)))[0]
            for name in chrom.categories
        ]
        return Coordinates(
            self.names, (np.array(numbers) * CONTIG_SPAN)[chrom.codes] + np.asarray(pos)
        )


def genome_order(loci: np.ndarray) -> np.ndarray | None:
    """The permutation that sorts loci, or None if each contig is one ascending run already."""
    contig = np.floor_divide(loci, CONTIG_SPAN, out=np.empty(len(loci), np.int32), casting="unsafe")
    boundary = contig[1:] != contig[:-1]
    runs = contig[np.r_[True, boundary]]
    if ((loci[1:] >= loci[:-1]) | boundary).all() and len(runs) == len(np.unique(runs)):
        return None
    return np.argsort(loci, kind="stable")


def find_coordinates(
    adata: AnnData, chrom_key: str = keys.CHROM, pos_key: str = keys.POS
) -> Coordinates | None:
    if chrom_key not in adata.var.columns or pos_key not in adata.var.columns:
        return None
    chrom, pos = column(adata.var, chrom_key), column(adata.var, pos_key)
    if not pd.api.types.is_numeric_dtype(pos):
        raise ValueError(f"var['{pos_key}'] holds {pos.dtype} values. Give 1-based integers.")
    bad = chrom.isna() | pos.isna() | (pos < 0) | (pos >= CONTIG_SPAN)
    if bad.any():
        raise ValueError(
            f"Site '{adata.var_names[bad.idxmax()]}' has no valid var['{chrom_key}'] and "
            f"var['{pos_key}']. Give every site a contig and a 1-based position, or drop it."
        )
    return Coordinates.of(chrom, pos)


def require_coordinates(found: Coordinates | None, purpose: str) -> Coordinates:
    if found is None:
        raise ValueError(f"{purpose} needs coordinates: add var['chrom'] and var['pos'] (1-based).")
    return found


def join_names(*parts: object) -> pd.Index:
    """Names such as ``chr1:100``, from columns and the separators between them."""
    columns = [part if isinstance(part, str) else pa.array(part) for part in parts]
    n = max(len(column) for column in columns if not isinstance(column, str))

    def piece(start: int) -> pd.Series:
        texts = [
            c if isinstance(c, str) else c.slice(start, 2**17).cast(pa.string()) for c in columns
        ]
        return pc.binary_join_element_wise(*texts, "").to_pandas(deduplicate_objects=False)

    # In pieces, so that a genome's names are not held as text several times over.
    return pd.Index(pd.concat(map(piece, range(0, max(n, 1), 2**17)), ignore_index=True))


def check_same_sites(fitted: pd.Index, given: pd.Index) -> None:
    if fitted.equals(given):
        return
    shared = min(len(fitted), len(given))
    differing = np.flatnonzero(np.asarray(fitted[:shared]) != np.asarray(given[:shared]))
    detail = f"{len(given)} sites were given and {len(fitted)} fitted"
    if len(differing):
        at = differing[0]
        detail += f"; column {at} is '{given[at]}' where it was '{fitted[at]}'"
    raise ValueError(
        f"The sites differ from those at fit: {detail}. Select them with adata[:, fitted.sites_], "
        "or read new files with sites=fitted.sites_."
    )
