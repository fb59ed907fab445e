"""Hold reads against the reference: is it theirs, and were they converted?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmeth._genome.cytosines import CHH, MINUS, PLUS, from_reference
from skmeth._genome.intervals import expand_ranges
from skmeth.io._alignments.axis import Spans
from skmeth.io._alignments.hits import Places, find_hits
from skmeth.io._alignments.methylation.genome import Genome
from skmeth.io._alignments.records import BASE_CODES, SAME, A, C, G, N, T
from skmeth.io._alignments.verdicts import KEPT
from skmeth.io._alignments.walk import Batch

_GOOD_QUALITY = 20  # or a T that was misread as C would pass for a failure to convert


class Comparison(NamedTuple):
    """Counts of bases."""

    aligned: int
    differing: int  # other than as conversion would make them
    converted: int  # cytosines in CHH, on the strand that a read's tag names
    unconverted: int

    @property
    def conversion(self) -> float:
        total = self.converted + self.unconverted
        return self.converted / total if total else np.nan


def compare(batches: Sequence[Batch], genome: Genome, n_bases: int, n_reads: int) -> Comparison:
    """Compare ``n_reads`` from all the batches, each over at most its first ``n_bases``."""
    step = max(sum(len(batch.reads) for batch in batches) // n_reads, 1)
    totals = np.zeros(len(Comparison._fields), np.int64)
    for batch in batches:
        reads = batch.reads[::step].copy()
        reads["end"] = np.minimum(reads["end"], reads["start"] + n_bases)
        totals += _compare(Batch(batch.data, reads), genome)
    return Comparison(*totals.tolist())


def _compare(batch: Batch, genome: Genome) -> Comparison:
    spans = Spans.joining(batch.reads["start"], batch.reads["end"])
    places = Places.of(expand_ranges(*spans)[0])
    hits = find_hits(batch, places)
    expected = BASE_CODES[genome.bases[places.at]][hits["place"]]
    found = np.where(hits["base"] == SAME, expected, hits["base"])
    known = (hits["verdict"] == KEPT) & (expected > 0) & (found != N)
    as_converted = ((expected == C) & (found == T)) | ((expected == G) & (found == A))

    strand = batch.reads["strand"][hits["read"]]
    own = ((expected == C) & (strand == PLUS)) | ((expected == G) & (strand == MINUS))
    judged = np.flatnonzero(known & own & (hits["quality"] >= _GOOD_QUALITY))
    window = genome.around(places.at[hits["place"][judged]], 2, 2)
    is_whole = BASE_CODES[window.view(np.uint8)].all(axis=1)
    judged = judged[is_whole & (from_reference(window).context == CHH)]
    return Comparison(
        aligned=int(known.sum()),
        differing=int((known & (found != expected) & ~as_converted).sum()),
        converted=int(as_converted[judged].sum()),
        unconverted=int((found == expected)[judged].sum()),
    )
