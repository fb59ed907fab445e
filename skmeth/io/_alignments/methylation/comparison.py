"""Hold reads against the reference: is it theirs, and which of their strands was converted?"""

import numpy as np

from skmeth._genome.cytosines import MINUS, PLUS
from skmeth._genome.excerpts import Layout
from skmeth._genome.spans import Spans
from skmeth._kernels.loops import loop, step
from skmeth._kernels.reads import shows_conversion
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.methylation.genome import CONTEXT_REACH
from skmeth.io._alignments.records import (
    BASE_CODES,
    ON_READ,
    ON_REFERENCE,
    START,
    A,
    C,
    G,
    T,
    base_at,
    byte,
    quality_at,
    uint32,
)
from skmeth.io._alignments.verdicts import KEPT

# Counts of one read's aligned bases. Those in pairs are by strand: PLUS, then MINUS.
COMPARISON = np.dtype(
    [
        ("aligned", np.int32),
        ("differing", np.int32),  # other than as conversion would make them
        ("converted", np.int32, 2),
        ("chh", np.int32, 2),  # cytosines in CHH that are read well, as C or T
        ("chh_converted", np.int32, 2),
    ]
)

_GOOD_QUALITY = 20  # or a T that was misread as C would pass for a failure to convert
_MAX_BASES = 300  # of a read: all of a short one, and enough of a long one
_IS_BASE = 1 << A | 1 << C | 1 << G | 1 << T  # a bit for each code
_CODES = BASE_CODES.astype(np.int64)
_NOT_G, _NOT_C = A | C | T, A | G | T


def compare(batch: Batch, bases: Layout) -> np.ndarray:
    """A row of ``COMPARISON`` for each read, given the reference along the axis."""
    reads = batch.reads
    rows = np.flatnonzero((reads["verdict"] == KEPT) & (reads["length"] > 0))
    start = reads["start"][rows]
    end = np.minimum(reads["end"][rows], start + _MAX_BASES)
    excerpt = bases.excerpt(Spans.joining(start - CONTEXT_REACH, end + CONTEXT_REACH))
    counts = np.zeros(len(reads), COMPARISON)
    _compare(batch.data, reads, rows, excerpt.letters, excerpt.index(start), counts)
    return counts


def mend_strands(reads: np.ndarray, counts: np.ndarray) -> int:
    """Give each read the strand that its bases plainly show, and return how many had another.

    bwa-meth takes every library for directional, and mislabels half the reads of one that is not.
    """
    strand = reads["strand"]
    before = strand.copy()
    plus, minus = counts["converted"].T
    strand[shows_conversion(plus, minus)] = PLUS
    strand[shows_conversion(minus, plus)] = MINUS
    return int(((strand != before) & (before >= 0)).sum())


@loop
def _compare(
    data: np.ndarray,
    reads: np.ndarray,
    rows: np.ndarray,
    genome: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Compare the reads in some rows, given where each starts among the letters."""
    for n in range(len(rows)):
        i, at, offset = rows[n], starts[n], START
        read = reads[i]
        end = at + min(read.end - read.start, _MAX_BASES)
        for k in range(read.n_operations):
            operation = uint32(data, read.cigar_at + 4 * k)
            kind, length = operation & 15, operation >> 4
            if (ON_READ & ON_REFERENCE) >> kind & 1:
                _compare_run(data, read, offset, genome, at, min(length, end - at), counts[i])
            offset += length * (ON_READ >> kind & 1)
            at += length * (ON_REFERENCE >> kind & 1)
            if at >= end:
                break


@step
def _compare_run(
    data: np.ndarray,
    read: np.record,
    offset: int,
    genome: np.ndarray,
    at: int,
    length: int,
    counts: np.record,
) -> None:
    for j in range(length):
        expected, found = _code(genome, at + j), base_at(data, read.bases_at, offset + j)
        if not (expected and _IS_BASE >> found & 1):
            continue
        counts.aligned += 1
        is_converted = (expected == C and found == T) or (expected == G and found == A)
        if found != expected and not is_converted:
            counts.differing += 1
        elif expected & (C | G):
            strand, onward, other = (PLUS, 1, _NOT_G) if expected == C else (MINUS, -1, _NOT_C)
            counts.converted[strand] += is_converted
            in_chh = (
                _code(genome, at + j + onward) & other
                and _code(genome, at + j + 2 * onward) & other
            )
            if in_chh and quality_at(data, read, offset + j) >= _GOOD_QUALITY:
                counts.chh[strand] += 1
                counts.chh_converted[strand] += is_converted


@step
def _code(genome: np.ndarray, at: int) -> int:
    return _CODES[byte(genome, at)]
