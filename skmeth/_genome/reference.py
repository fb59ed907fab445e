"""A reference genome and what it says about places."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from skmeth._genome.contigs import is_chromosome, plain_contig
from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates, as_categorical
from skmeth._genome.excerpts import Layout, ReadLetters

UNKNOWN_BASE = b"N"

# Spike-ins, viruses and plastids are under 200 kb, and few unplaced scaffolds reach a megabase.
_LONGEST_EXTRA_CONTIG = 10**6
SAME_REFERENCE = "Give as fasta= the whole reference that was aligned to, in the same genome build"


class Reference:
    """Looks up the bases around places. It holds none, and asks ``read`` for those it needs."""

    def __init__(
        self, name: str, contigs: Sequence[str], sizes: np.ndarray, read: ReadLetters
    ) -> None:
        self.name = name
        self.contigs = pd.Index(contigs)
        self.sizes = sizes
        self.read = read
        self.numbers = {plain_contig(contig): number for number, contig in enumerate(contigs)}
        self.lengths = {plain: int(sizes[number]) for plain, number in self.numbers.items()}
        self.by_locus = Layout(read, np.arange(len(sizes)) * CONTIG_SPAN + 1, sizes)

    def locate(self, places: Coordinates) -> np.ndarray:
        """Their loci here; negative on a contig that is not here."""
        numbers = np.array([self.numbers.get(plain_contig(name), -1) for name in places.contigs])
        return numbers[places.loci // CONTIG_SPAN] * CONTIG_SPAN + places.pos

    def has(self, places: Coordinates) -> np.ndarray:
        """Whether each place is on the reference."""
        lengths = np.array([self.lengths.get(plain_contig(name), 0) for name in places.contigs])
        return places.pos <= lengths[places.loci // CONTIG_SPAN]

    def around(self, places: Coordinates, reach: int) -> np.ndarray:
        """Places x (2 reach + 1) bases, centred on each place; N off the reference."""
        window = self.by_locus.around(self.locate(places), reach, reach)
        window[window.view(np.uint8) == 0] = UNKNOWN_BASE
        return window

    def around_snps(self, snps: Coordinates, ref: np.ndarray, reach: int) -> np.ndarray:
        """The same, once the SNPs' REF alleles are seen to agree with the reference."""
        check_holds(self.name, self.lengths, snps.last_positions(), "the SNPs")
        window = self.around(snps, reach)
        found = window[:, reach]
        wrong = (found != ref) & np.isin(found, [b"A", b"C", b"G", b"T"])
        if wrong.any():
            first = int(wrong.argmax())
            raise ValueError(
                f"{self.name} contradicts the REF allele of {wrong.sum()} SNPs: it has "
                f"{found[first].decode()} at {snps.name(first)}, not {ref[first].decode()}. "
                "Use one genome build for both, with REF on the forward strand."
            )
        return window

    def changes_cpg(self, snps: Coordinates, ref: np.ndarray, alt: np.ndarray) -> np.ndarray:
        """Whether one allele of each SNP is part of a CpG that the other lacks."""
        window = self.around_snps(snps, ref, 1)
        alleles = np.stack([ref, alt])
        opens = (alleles == b"C") & (window[:, 2] == b"G")
        closes = (alleles == b"G") & (window[:, 0] == b"C")
        return (opens | closes).any(axis=0)


def check_holds(
    fasta: str,
    lengths: Mapping[str, int],
    last_positions: Mapping[str, int],
    what: str,
    *,
    overhang: float = 0,
) -> None:
    """Refuse a reference that ends before the data do. It may lack small extra contigs.

    ``overhang`` is the share of a contig's length by which the data may pass its end.
    """
    if last_positions and not any(plain_contig(name) in lengths for name in last_positions):
        raise ValueError(
            f"{fasta} has none of the contigs of {what}: {list(lengths)[:3]} against "
            f"{list(last_positions)[:3]}. {SAME_REFERENCE}."
        )
    for contig, last in last_positions.items():
        length = lengths.get(plain_contig(contig))
        if length is None and (is_chromosome(contig) or last > _LONGEST_EXTRA_CONTIG):
            raise ValueError(
                f"{fasta} lacks the contig '{contig}' of {what}, so it is truncated or of another "
                f"genome. {SAME_REFERENCE}."
            )
        if length is not None and last > length * (1 + overhang):
            raise ValueError(
                f"'{contig}' ends at {length} in {fasta}, but reaches {last} in {what}, so the "
                f"FASTA is truncated or of another build. {SAME_REFERENCE}."
            )


def letters(alleles: pd.Series) -> np.ndarray:
    """One-base alleles, in the form of the reference's bases."""
    named = as_categorical(alleles)
    return np.array([*named.categories, UNKNOWN_BASE], "S1")[named.codes]
