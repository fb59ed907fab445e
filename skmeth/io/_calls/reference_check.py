"""Hold a file of calls against the reference genome."""

import numpy as np

from skmeth._genome.coordinates import Coordinates
from skmeth._genome.cytosines import (
    BOTH,
    PLUS,
    UNSTATED,
    Cytosines,
    from_reference,
)
from skmeth._genome.reference import SAME_REFERENCE, UNKNOWN_BASE, Reference, check_holds

# Variants and miscalls put a few percent of reads off the reference's cytosines. A shift by one
# base puts a quarter or more there, and another build over half.
_MAX_OFF_CYTOSINE = 0.1
# Of a contig's length: where a reference was cut out of a genome, the last reads run off its end.
_OVERHANG = 2e-4
_STRAY_SITES = 3  # fewer than this may be variants, unless they are most of the file


class ReferenceCheck:
    """Supplies strands and contexts, and tallies the calls that the reference contradicts."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self.last_positions: dict[str, int] = {}
        self.reads = 0
        self.wrong_reads = 0
        self.wrong_sites = 0
        self.example = ""

    def complete(self, stated: Cytosines, places: Coordinates, reads: np.ndarray) -> Cytosines:
        for contig, last in places.last_positions().items():
            self.last_positions[contig] = max(last, self.last_positions.get(contig, 0))
        window = self.reference.around(places, 2)
        actual = from_reference(window)
        expected = np.where(stated.strand == BOTH, PLUS, stated.strand)
        agrees = np.where(expected == UNSTATED, actual.strand >= 0, actual.strand == expected)
        judged = (window[:, 2] != UNKNOWN_BASE) & (reads > 0)
        wrong = judged & ~agrees
        self.reads += int(reads[judged].sum())
        self.wrong_reads += int(reads[wrong].sum())
        self.wrong_sites += int(wrong.sum())
        if wrong.any() and not self.example:
            first = int(wrong.argmax())
            self.example = f"{places.name(first)}, where it has {window[first, 2].decode()}"
        known = self.reference.has(places)  # what it lacks, such as a spike-in, is kept whole
        return Cytosines(
            np.where(known & (stated.strand == UNSTATED), actual.strand, stated.strand),
            np.where(known & (stated.context == UNSTATED), actual.context, stated.context),
        )

    def judge(self, path: str) -> None:
        lengths = self.reference.lengths
        check_holds(self.reference.name, lengths, self.last_positions, path, overhang=_OVERHANG)
        share = self.wrong_reads / max(self.reads, 1)
        if share > _MAX_OFF_CYTOSINE and (self.wrong_sites >= _STRAY_SITES or share >= 0.5):
            raise ValueError(
                f"{self.reference.name} contradicts {path}: {share:.0%} of the calls are not at a "
                f"cytosine of their strand, such as {self.example}. {SAME_REFERENCE}; if the file "
                "was made with --zero_based, make it again without."
            )
