"""Places in a genome, each as one sortable integer."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skmeth._genome.contigs import plain_contig

# A locus is contig number x CONTIG_SPAN + position: one sortable integer for a place in the genome.
CONTIG_SPAN = 2**40

Contigs: TypeAlias = "pd.Series | pd.Categorical"
Positions: TypeAlias = "pd.Series | np.ndarray"


def as_categorical(values: Contigs) -> pd.Categorical:
    """A Series is unwrapped first. Asked for an attribute that it lacks, it hashes its index."""
    return pd.Categorical(values.array if isinstance(values, pd.Series) else values)


def _as_integers(pos: Positions) -> np.ndarray:
    values = np.asarray(pos.array if isinstance(pos, pd.Series) else pos)
    return values if values.dtype == np.int32 else values.astype(np.int64, copy=False)


class Coordinates(NamedTuple):
    """Places in a genome, as loci on numbered contigs."""

    contigs: pd.Index
    loci: np.ndarray

    @classmethod
    def of(cls, chrom: Contigs, pos: Positions) -> "Coordinates":
        """Number the contigs by name, so that loci do not depend on the order of the sites."""
        named = as_categorical(chrom)
        contigs = named.categories.astype(str).sort_values()
        number = contigs.get_indexer(named.categories.astype(str))
        loci = (number * CONTIG_SPAN)[named.codes]
        loci += _as_integers(pos)
        return cls(contigs, loci)

    @property
    def chrom(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.loci // CONTIG_SPAN, self.contigs)

    @property
    def pos(self) -> np.ndarray:
        return self.loci % CONTIG_SPAN

    def name(self, index: int) -> str:
        """One place, as ``chr1:100``."""
        contig, pos = divmod(int(self.loci[index]), CONTIG_SPAN)
        return f"{self.contigs[contig]}:{pos}"

    def by_contig(self) -> dict[str, np.ndarray]:
        """The indices of the places on each contig that has any."""
        number = self.loci // CONTIG_SPAN
        order = np.argsort(number, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(number[order])) + 1)
        return {self.contigs[number[rows[0]]]: rows for rows in groups if len(rows)}

    def last_positions(self) -> dict[str, int]:
        pos = self.pos
        return {contig: int(pos[rows].max()) for contig, rows in self.by_contig().items()}

    def locate(self, chrom: Contigs, pos: Positions) -> np.ndarray:
        """The loci here of places from elsewhere; negative on a contig that is not here."""
        named = as_categorical(chrom)
        number = {plain_contig(name): i for i, name in enumerate(self.contigs)}
        found = np.array([number.get(plain_contig(name), -1) for name in named.categories], int)
        return found[named.codes] * CONTIG_SPAN + _as_integers(pos)


class ContigNumbers:
    """Numbers contigs as they are met. ``chr1`` and ``1`` are one, spelled as it was first."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, str]] = {}

    @property
    def names(self) -> pd.Index:
        return pd.Index([name for _, name in self._seen.values()])

    def number(self, chrom: Contigs, pos: Positions) -> Coordinates:
        named = as_categorical(chrom)
        numbers = np.array([self._number_of(name) for name in named.categories], np.int64)
        loci = (numbers * CONTIG_SPAN)[named.codes]
        loci += _as_integers(pos)
        return Coordinates(self.names, loci)

    def _number_of(self, name: object) -> int:
        number, _ = self._seen.setdefault(plain_contig(name), (len(self._seen), str(name)))
        return number


def used_categories(codes: np.ndarray, names: pd.Index) -> pd.Categorical:
    """With only the names that occur. pandas would sort all codes to find those."""
    used = np.zeros(len(names) + 1, bool)  # the last is for -1, which is missing
    used[codes] = True
    renumbered = np.append(np.cumsum(used[:-1]) - 1, -1).astype(np.min_scalar_type(-len(used)))
    return pd.Categorical.from_codes(renumbered[codes], names[used[:-1]], validate=False)


def find_loci(known: np.ndarray, loci: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each locus is among the ascending ``known``, and whether it is there at all."""
    if np.array_equal(known, loci):  # as for a lone file, or for files of one set of sites
        return np.arange(len(loci)), np.ones(len(loci), bool)
    at = np.minimum(np.searchsorted(known, loci), len(known) - 1)
    return at, known[at] == loci


class Distinct(NamedTuple):
    """The distinct ones among some loci, numbered by first appearance."""

    number: np.ndarray  # of each that was given
    first: np.ndarray  # where each number first appears


def distinct_loci(loci: np.ndarray) -> Distinct:
    """By a merge sort. Files list sites in ascending runs, where that is quicker than hashing."""
    if (loci[1:] > loci[:-1]).all():
        return Distinct(np.arange(len(loci)), np.arange(len(loci)))
    order = np.argsort(loci, kind="stable")
    ascending = loci[order]
    opens = np.flatnonzero(np.r_[True, ascending[1:] != ascending[:-1]])
    first = np.sort(order[opens], kind="stable")
    number = ascending  # whose memory is free by now
    number[first] = np.arange(len(first))
    number[order] = np.repeat(number[order[opens]], np.diff(opens, append=len(loci)))
    return Distinct(number, first)


def genome_order(loci: np.ndarray) -> np.ndarray | None:
    """The permutation that sorts loci, or None if each contig is one ascending run already."""
    contig = np.floor_divide(loci, CONTIG_SPAN, out=np.empty(len(loci), np.int32), casting="unsafe")
    boundary = contig[1:] != contig[:-1]
    runs = contig[np.r_[True, boundary]]
    if ((loci[1:] >= loci[:-1]) | boundary).all() and len(runs) == len(np.unique(runs)):
        return None
    return np.argsort(loci, kind="stable")
