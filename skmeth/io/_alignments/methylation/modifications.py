"""Calls from the probabilities of modified bases in nanopore and HiFi reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from skmeth._genome.cytosines import CG, CHG, CHH, MINUS, PLUS
from skmeth._genome.spans import Spans
from skmeth._kernels.loops import loop
from skmeth.io._alignments import verdicts
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.hits import reconcile
from skmeth.io._alignments.methylation.genome import Genome, Targets
from skmeth.io._alignments.methylation.mm_tags import CERTAIN, decode
from skmeth.io._alignments.methylation.rules import modified_base
from skmeth.io._alignments.methylation.snps import breaks_cpg
from skmeth.io._alignments.records import (
    BASE_CODES,
    COMPLEMENTS,
    REVERSE,
    is_trimmed,
)
from skmeth.io._alignments.verdicts import KEPT

_READS_FOR_CONTEXTS = 10  # of each batch


@dataclass(frozen=True)
class TagCaller:
    filters: Filters
    codes: list[str]  # that count as methylated
    min_probability: float
    trim: np.ndarray  # mates x (5', 3')
    merge_strands: bool
    mask_snps: bool
    only_cpgs: bool  # the basecaller called nothing else, whatever its tags imply
    is_bisulfite: ClassVar[bool] = False

    def calls(self, batch: Batch, targets: Targets) -> np.ndarray:
        """Rows of ``HIT``, each with its last verdict. Reads that cannot be used get theirs."""
        return self.weighed_calls(batch, targets)[0]

    def weighed_calls(self, batch: Batch, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        """The same, and each one's ``confidence`` in 512ths and whether it ``is_listed``."""
        data, reads = batch.data, batch.reads
        base = int(BASE_CODES[ord(modified_base(self.codes))])
        hits, odds = decode(batch, targets, base, self.codes)
        switches = bool(self.mask_snps), bool(self.only_cpgs)
        _screen(
            data, reads, hits, odds, targets.strand, targets.context, base, self.trim, *switches
        )
        reconcile(reads, hits)
        _call(hits, odds, float(self.min_probability * CERTAIN))
        if self.merge_strands:
            _once_for_duplex(reads, hits, targets.strand, targets.context)
        return hits, odds


def calls_only_cpgs(batches: Sequence[Batch], caller: TagCaller, genome: Genome) -> bool:
    """Whether no read lists a cytosine outside its CpGs."""
    for batch in batches:
        if len(batch.reads):
            few = Batch(batch.data, batch.reads[:_READS_FOR_CONTEXTS].copy())
            spans = Spans.joining(few.reads["start"], few.reads["end"])
            others = genome.targets("C", [CHG, CHH], spans)
            hits, odds = replace(caller, mask_snps=True).weighed_calls(few, others)
            if odds["is_listed"][hits["verdict"] <= verdicts.METHYLATED].any():
                return False
    return True


@loop
def _screen(
    data: np.ndarray,
    reads: np.ndarray,
    hits: np.ndarray,
    odds: np.ndarray,
    strand: np.ndarray,
    context: np.ndarray,
    base: int,
    trim: np.ndarray,
    mask_snps: bool,
    only_cpgs: bool,
) -> None:
    """Leave out the hits at which a read makes no call."""
    for k in range(len(hits)):
        hit, read = hits[k], reads[hits[k].read]
        side, kind = strand[hit.place], context[hit.place]
        is_own = side == (MINUS if read.flag & REVERSE else PLUS)
        if not (is_own or odds[k].is_seen):
            hit.verdict = verdicts.OTHER_STRAND
        elif hit.verdict != KEPT:
            continue
        elif is_trimmed(read, hit.offset, trim):
            hit.verdict = verdicts.READ_END
        elif hit.base != (base if side == PLUS else COMPLEMENTS[base]):
            hit.verdict = verdicts.OTHER_BASE
        else:
            is_broken = breaks_cpg(data, read, hit.offset, side, kind)
            is_skipped = only_cpgs & ((kind != CG) | is_broken)
            if mask_snps & is_broken:
                hit.verdict = verdicts.SNP
            elif not (odds[k].is_listed | (odds[k].is_implied & (not is_skipped))):
                hit.verdict = verdicts.NO_CALL


@loop
def _call(hits: np.ndarray, odds: np.ndarray, least: float) -> None:
    """Each call is the likeliest state (R1)."""
    for k in range(len(hits)):
        if hits[k].verdict != KEPT:
            continue
        rival = max(CERTAIN - odds[k].modified, np.int64(odds[k].other))
        odds[k].confidence = max(np.int64(odds[k].wanted), rival)
        if odds[k].confidence < least:
            hits[k].verdict = verdicts.LOW_PROBABILITY
        elif odds[k].wanted > rival:
            hits[k].verdict = verdicts.METHYLATED
        else:
            hits[k].verdict = verdicts.UNMETHYLATED


@loop
def _once_for_duplex(
    reads: np.ndarray, hits: np.ndarray, strand: np.ndarray, context: np.ndarray
) -> None:
    """Of a read's calls on both strands of one CpG, keep that of its own strand."""
    for k in range(1, len(hits)):
        plus, minus = hits[k - 1], hits[k]
        both_call = max(plus.verdict, minus.verdict) <= verdicts.METHYLATED
        opens_cpg = context[plus.place] == CG and strand[plus.place] == PLUS
        if both_call and opens_cpg and plus.read == minus.read:
            second = plus if reads[plus.read].flag & REVERSE else minus
            second.verdict = verdicts.SAME_FRAGMENT
