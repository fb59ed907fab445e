"""Places in a genome, each as one sortable integer."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._genome.contigs import plain_contig

# A locus is contig number x CONTIG_SPAN + position: one sortable integer for a place in the genome.
CONTIG_SPAN = 2**40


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
