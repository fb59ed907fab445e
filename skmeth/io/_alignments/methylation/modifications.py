"""Calls from MM and ML tags (SAM optional fields specification, section 1.7).

An MM tag has groups such as ``C+mh?,5,0;``: a base and a strand, some codes, what holds for the
bases that are skipped, and how many to skip before each call. ML has the calls' probabilities.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from skmeth._genome.cytosines import CG, CHG, CHH, MINUS, PLUS
from skmeth._genome.spans import Spans
from skmeth._kernels.loops import loop, step
from skmeth.io._alignments import records, verdicts
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.hits import find_hits, reconcile
from skmeth.io._alignments.methylation.genome import Genome, Targets
from skmeth.io._alignments.methylation.rules import CHEBI, letter_code, modified_base
from skmeth.io._alignments.methylation.snps import breaks_cpg
from skmeth.io._alignments.records import (
    ABSENT,
    BASE_CODES,
    HARD_CLIP,
    REVERSE,
    N,
    base_at,
    byte,
    is_trimmed,
)
from skmeth.io._alignments.verdicts import KEPT

# ML's n stands for probabilities from n / 256 to (n + 1) / 256, whose middle is (2n + 1) / 512.
CERTAIN = 512

# What a read's tags say of one hit. Probabilities are in 512ths.
_ODDS = np.dtype(
    [
        ("modified", np.int32),  # in any way
        ("wanted", np.int32),  # the likeliest of the codes that count as methylated
        ("other", np.int32),  # and of the others
        ("confidence", np.int32),  # of the likeliest state, the unmodified included
        ("is_listed", np.bool_),  # with a wanted code
        ("is_implied", np.bool_),  # unmodified unless it is listed
        ("is_seen", np.bool_),  # the read has calls for its strand
    ],
    align=True,
)

_GROUP = re.compile(rb"[ACGTUN][-+]([A-Za-z]+|\d{1,12})([.?]?)")
_MM_BASES = BASE_CODES.astype(np.int64)
_MM_BASES[list(b"UN")] = records.T, N
_COMPLEMENTS = np.array([int(f"{code:04b}"[::-1], 2) for code in range(16)])
_COMMA, _SEMICOLON, _PLUS, _MINUS, _DOT, _QUESTION, _ZERO = b",;+-.?0"
_MAX_CODES = 52  # in a group: the letters
_MAX_NUMBER = 2**40  # beyond any skip or ChEBI number, and far from overflow
_FAILED = -1
_READS_FOR_CODES, _READS_FOR_CONTEXTS = 200, 10  # of each batch


class _Scratch(NamedTuple):
    """Room for the work on one read."""

    hit_at: np.ndarray  # by offset in SEQ, the number of the read's hit there
    offsets: np.ndarray  # of the bases that a group counts
    is_wanted: np.ndarray  # each of a group's codes

    @classmethod
    def of(cls, reads: np.ndarray) -> "_Scratch":
        longest = int(reads["length"].max(initial=0))
        hit_at = np.full(longest, ABSENT, np.int32)
        return cls(hit_at, np.empty(longest + 1, np.int32), np.empty(_MAX_CODES, bool))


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
        _judge_reads(reads)
        hits = find_hits(batch, targets.places)
        odds = np.zeros(len(hits), _ODDS)
        base = int(BASE_CODES[ord(modified_base(self.codes))])
        wanted = np.array([number for code in self.codes for number in _numbers(code)])
        _decode(data, reads, hits, targets.strand, base, wanted, odds, _Scratch.of(reads))
        switches = bool(self.mask_snps), bool(self.only_cpgs)
        _screen(
            data, reads, hits, odds, targets.strand, targets.context, base, self.trim, *switches
        )
        reconcile(reads, hits)
        _call(hits, odds, float(self.min_probability * CERTAIN))
        if self.merge_strands:
            _once_for_duplex(reads, hits, targets.strand, targets.context)
        return hits, odds


def codes_in(batches: Sequence[Batch]) -> dict[str, set[str]]:
    """The codes in the first reads' MM tags, and their marks for skipped bases: ".", "?" or ""."""
    found = defaultdict(set)
    for data, reads, _ in batches:
        tagged = reads[reads["mm_at"] != ABSENT][:_READS_FOR_CODES]
        for start, end in tagged[["mm_at", "last_byte"]].tolist():
            groups = data[start:end].tobytes().partition(b"\0")[0].split(b";")
            for group in filter(None, map(_GROUP.match, groups)):
                codes = group[1].decode()
                for code in [letter_code(codes)] if codes.isdecimal() else codes:
                    found[code].add(group[2].decode())
    return dict(found)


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


def _numbers(code: str) -> list[int]:
    """A code's spellings: a letter as its byte, and a ChEBI number with a minus."""
    code = letter_code(code)
    if code.isdecimal():
        return [-int(code)]
    return [ord(code), -CHEBI[code]] if code in CHEBI else [ord(code)]


def _judge_reads(reads: np.ndarray) -> None:
    """Tags are made before alignment. Only MN shows that a clipped read still has their bases."""
    verdict = reads["verdict"]
    unchecked = reads["mm_bases"] == ABSENT
    fits = reads["mm_bases"] == reads["length"]
    ends = reads["first_operation"] & 15, reads["last_operation"] & 15
    is_whole = (ends[0] != HARD_CLIP) & (ends[1] != HARD_CLIP)
    objections = {
        verdicts.SUPPLEMENTARY: (reads["flag"] & records.IS_SUPPLEMENTARY > 0) & ~fits,
        verdicts.SAME_FRAGMENT: reads["in_duplex"],
        verdicts.NO_TAGS: reads["mm_at"] == ABSENT,
        verdicts.BAD_TAGS: ~(fits | (unchecked & is_whole)),
    }
    for reason, applies in objections.items():
        verdict[(verdict == KEPT) & applies] = reason


@loop
def _decode(
    data: np.ndarray,
    reads: np.ndarray,
    hits: np.ndarray,
    strand: np.ndarray,
    base: int,
    wanted: np.ndarray,
    odds: np.ndarray,
    scratch: _Scratch,
) -> None:
    """Fill in the odds of each hit, or mark its read's tags as bad."""
    hit_at = scratch.hit_at
    last = 0
    for i in range(len(reads)):
        first = last
        while last < len(hits) and hits[last].read == i:
            last += 1
        if first == last or reads[i].verdict != KEPT:
            continue
        own = hits[first:last]
        for k in range(len(own)):
            if own[k].offset != ABSENT:
                hit_at[own[k].offset] = k
        is_sound = _decode_read(
            data, reads[i], own, strand, base, wanted, odds[first:last], scratch
        )
        for hit in own:
            if hit.offset != ABSENT:
                hit_at[hit.offset] = ABSENT
            if not is_sound:
                hit.verdict = reads[i].verdict = verdicts.BAD_TAGS


@step
def _decode_read(
    data: np.ndarray,
    read: np.record,
    hits: np.ndarray,
    strand: np.ndarray,
    base: int,
    wanted: np.ndarray,
    odds: np.ndarray,
    scratch: _Scratch,
) -> bool:
    """False if the tags break the grammar, pass the end of the read, or differ in length."""
    hit_at, offsets, is_wanted = scratch
    is_reverse = read.flag & REVERSE != 0
    at, n_used = read.mm_at, 0  # no test below passes at the NUL that ends the text
    found_base, n_found = 0, 0
    while byte(data, at):
        counted, sign = _MM_BASES[byte(data, at)], byte(data, at + 1)
        if not counted or (sign != _PLUS and sign != _MINUS):
            return False
        at, n_codes, any_wanted = _read_codes(data, at + 2, wanted, is_wanted)
        if n_codes == 0:
            return False
        implies = byte(data, at) != _QUESTION
        at += not implies or byte(data, at) == _DOT
        on_strand = MINUS if is_reverse != (sign == _MINUS) else PLUS
        bearer = _COMPLEMENTS[counted] if sign == _MINUS else counted
        is_ours = bearer == base or (counted == N and any_wanted)
        if is_ours and counted != found_base:
            found_base, n_found = counted, _find_bases(data, read, counted, offsets)
        if is_ours and any_wanted:
            for k in range(len(hits)):
                odds[k].is_seen |= strand[hits[k].place] == on_strand
                odds[k].is_implied |= implies & (strand[hits[k].place] == on_strand)

        rank = -1
        while byte(data, at) == _COMMA:
            at, skip = _read_number(data, at + 1)
            rank += skip + 1
            n_used += n_codes
            overruns = read.ml_at != ABSENT and n_used > read.ml_length
            if skip == _FAILED or rank >= (n_found if is_ours else read.length) or overruns:
                return False
            if not is_ours:
                continue
            k = hit_at[offsets[n_found - 1 - rank if is_reverse else rank]]
            if k == ABSENT or strand[hits[k].place] != on_strand:
                continue
            for code in range(n_codes):
                chance = CERTAIN - 1  # ML is optional
                if read.ml_at != ABSENT:
                    chance = 2 * byte(data, read.ml_at + n_used - n_codes + code) + 1
                odds[k].modified += chance
                if is_wanted[code]:
                    odds[k].wanted, odds[k].is_listed = max(odds[k].wanted, chance), True
                else:
                    odds[k].other = max(odds[k].other, chance)
        if byte(data, at) != _SEMICOLON:
            return False
        at += 1
    return read.ml_at == ABSENT or n_used == read.ml_length


@step
def _read_codes(
    data: np.ndarray, at: int, wanted: np.ndarray, is_wanted: np.ndarray
) -> tuple[int, int, bool]:
    """Where a group's codes end, how many it has, and whether any is wanted."""
    end, number = _read_number(data, at)
    n_codes, any_wanted = 0, False
    while n_codes < _MAX_CODES:
        if number != _FAILED and n_codes == 0:
            code, at = -number, end
        elif number == _FAILED and ord("a") <= byte(data, at) | 32 <= ord("z"):
            code, at = byte(data, at), at + 1
        else:
            break
        is_wanted[n_codes] = False
        for each in wanted:
            is_wanted[n_codes] |= each == code
        any_wanted |= is_wanted[n_codes]
        n_codes += 1
    return at, n_codes, any_wanted


@step
def _read_number(data: np.ndarray, at: int) -> tuple[int, int]:
    """Where some digits end, and their value."""
    end, number = at, 0
    while 0 <= byte(data, end) - _ZERO <= 9 and number < _MAX_NUMBER:
        number = 10 * number + byte(data, end) - _ZERO
        end += 1
    return end, number if end > at else _FAILED


@step
def _find_bases(data: np.ndarray, read: np.record, counted: int, offsets: np.ndarray) -> int:
    """List the offsets in SEQ of what was a given base as sequenced, and return how many."""
    if counted == N:
        for offset in range(read.length):
            offsets[offset] = offset
        return read.length
    stored = _COMPLEMENTS[counted] if read.flag & REVERSE else counted
    bases_at, length, n = read.bases_at, read.length, 0
    for i in range(length >> 1):  # without a branch, which would be a toss of a coin
        pair = byte(data, bases_at + i)
        offsets[np.uint64(n)] = 2 * i
        n += pair >> 4 == stored
        offsets[np.uint64(n)] = 2 * i + 1
        n += pair & 15 == stored
    if length & 1:
        offsets[n] = length - 1
        n += base_at(data, bases_at, length - 1) == stored
    return n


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
        elif hit.base != (base if side == PLUS else _COMPLEMENTS[base]):
            hit.verdict = verdicts.OTHER_BASE
        elif mask_snps and breaks_cpg(data, read, hit.offset, side, kind):
            hit.verdict = verdicts.SNP
        elif not odds[k].is_listed:
            is_skipped = only_cpgs and (
                kind != CG or breaks_cpg(data, read, hit.offset, side, kind)
            )
            if is_skipped or not odds[k].is_implied:
                hit.verdict = verdicts.NO_CALL


@loop
def _call(hits: np.ndarray, odds: np.ndarray, least: float) -> None:
    """Each call is the likeliest state (R1)."""
    for k in range(len(hits)):
        if hits[k].verdict != KEPT:
            continue
        rival = max(CERTAIN - odds[k].modified, odds[k].other)
        odds[k].confidence = max(odds[k].wanted, rival)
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
