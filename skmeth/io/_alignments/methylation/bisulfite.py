"""Calls from reads in which unmethylated cytosines were converted: bisulfite and EM-seq."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skmeth._genome.cytosines import MINUS, PLUS, UNSTATED
from skmeth._genome.excerpts import Layout
from skmeth._kernels.loops import loop
from skmeth.io._alignments import verdicts
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.hits import find_hits, reconcile
from skmeth.io._alignments.methylation.comparison import compare, mend_strands
from skmeth.io._alignments.methylation.genome import Targets
from skmeth.io._alignments.methylation.snps import breaks_cpg
from skmeth.io._alignments.records import (
    IS_SUPPLEMENTARY,
    REVERSE,
    SAME,
    SECOND,
    A,
    C,
    G,
    T,
    is_trimmed,
)
from skmeth.io._alignments.verdicts import KEPT

# End repair fills in the CG of a cut site with unmethylated bases, after which a read may have the
# A of its adapter.
_FILLED_IN = 3
_WITNESS_QUALITY = 20  # a base that is to show a SNP must be wrong less than once in 100


def _by_base(cytosine: int, thymine: int, other: int) -> np.ndarray:
    """A site's strand x a read's base: the verdict, by what that base is on that strand."""
    table = np.full((2, 16), other, np.uint8)
    table[PLUS, [SAME, C]] = table[MINUS, [SAME, G]] = cytosine
    table[PLUS, T] = table[MINUS, A] = thymine
    return table


_CALLS = _by_base(verdicts.METHYLATED, verdicts.UNMETHYLATED, verdicts.OTHER_BASE)
_EVIDENCE = _by_base(verdicts.INTACT, verdicts.MUTATED, verdicts.OTHER_STRAND)


@dataclass(frozen=True)
class BisulfiteCaller:
    filters: Filters
    min_baseq: int
    trim: np.ndarray  # mates x (5', 3')
    mates: str  # as for count_methylation
    mask_snps: bool
    drop_filled_in: bool
    check_strands: bool  # against the bases, which doubles the time
    bases: Layout  # of the reference, along the axis
    is_bisulfite: ClassVar[bool] = True

    def calls(self, batch: Batch, targets: Targets) -> np.ndarray:
        """Rows of ``HIT``, each with its last verdict. Reads that cannot be used get theirs."""
        reads = batch.reads
        if self.check_strands:
            mend_strands(reads, compare(batch, self.bases))
        _judge_reads(reads)
        hits = find_hits(batch, targets.places)
        at, strand, context = targets.places.at, targets.strand, targets.context
        if self.mates != "better":
            _drop_second_mates(reads, hits, at, self.mates == "bismark")
        if self.drop_filled_in:
            _drop_filled_in(reads, hits, at, strand, targets.in_cut_site)
        _screen(batch.data, reads, hits, strand, context, self.trim, bool(self.mask_snps))
        reconcile(reads, hits)
        _call(reads, hits, strand, int(self.min_baseq))
        return hits


@loop
def _judge_reads(reads: np.ndarray) -> None:
    for read in reads:
        if read.verdict == KEPT and read.flag & IS_SUPPLEMENTARY:
            read.verdict = verdicts.SUPPLEMENTARY
        elif read.verdict == KEPT and read.strand == UNSTATED:
            read.verdict = verdicts.NO_TAGS


@loop
def _screen(
    data: np.ndarray,
    reads: np.ndarray,
    hits: np.ndarray,
    strand: np.ndarray,
    context: np.ndarray,
    trim: np.ndarray,
    mask_snps: bool,
) -> None:
    """Leave out the calls that a read cannot make, so that its mate's count in their place."""
    for hit in hits:
        read = reads[hit.read]
        if hit.verdict != KEPT or read.strand != strand[hit.place]:
            continue
        if is_trimmed(read, hit.offset, trim):
            hit.verdict = verdicts.READ_END
        elif mask_snps and breaks_cpg(data, read, hit.offset, read.strand, context[hit.place]):
            hit.verdict = verdicts.SNP


@loop
def _call(reads: np.ndarray, hits: np.ndarray, strand: np.ndarray, min_baseq: int) -> None:
    """Tables stand for branches on the base, which no processor could predict."""
    for hit in hits:
        side, verdict, quality = strand[hit.place], hit.verdict, hit.quality
        call = _CALLS[side, hit.base] if quality >= min_baseq else verdicts.LOW_BASEQ
        is_witness = (verdict == KEPT) & (quality >= _WITNESS_QUALITY)
        evidence = _EVIDENCE[side, hit.base] if is_witness else verdicts.OTHER_STRAND
        # A read of no known strand is left out once for each CpG, as any other is.
        is_own = max(reads[hit.read].strand, PLUS) == side
        hit.verdict = (call if verdict == KEPT else verdict) if is_own else evidence


@loop
def _drop_filled_in(
    reads: np.ndarray, hits: np.ndarray, at: np.ndarray, strand: np.ndarray, in_cut_site: np.ndarray
) -> None:
    """Leave out the cytosine of a cut site at which the converted strand ends."""
    for hit in hits:
        read, place = reads[hit.read], at[hit.place]
        if hit.verdict != KEPT or read.strand != strand[hit.place]:
            continue
        to_end = read.end - 1 - place if read.strand == PLUS else place - read.start
        if to_end < _FILLED_IN and in_cut_site[hit.place]:
            hit.verdict = verdicts.READ_END


@loop
def _drop_second_mates(
    reads: np.ndarray, hits: np.ndarray, at: np.ndarray, and_before: bool
) -> None:
    """Leave out what read 2 has within read 1, and perhaps before it, whatever read 1 has there."""
    for hit in hits:
        read = reads[hit.read]
        if hit.verdict != KEPT or not read.flag & SECOND:
            continue
        for other in reads[max(hit.read - 1, 0) : hit.read + 2]:
            if other.fragment != read.fragment or other.flag & SECOND:
                continue
            past_start, short_of_end = other.start <= at[hit.place], at[hit.place] < other.end
            is_reached = past_start if other.flag & REVERSE else short_of_end
            if (past_start and short_of_end) or (and_before and is_reached):
                hit.verdict = verdicts.SAME_FRAGMENT
