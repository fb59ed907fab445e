"""Decode MM and ML tags (SAM optional fields specification, section 1.7).

An MM tag has groups such as ``C+mh?,5,0;``: a base and a strand, some codes, what holds for the
bases that are skipped, and how many to skip before each call. ML has the calls' probabilities.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmeth._genome.cytosines import MINUS, PLUS
from skmeth._kernels.loops import loop, step
from skmeth.io._alignments import records, verdicts
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.hits import find_hits
from skmeth.io._alignments.methylation.genome import Targets
from skmeth.io._alignments.methylation.rules import CHEBI, letter_code
from skmeth.io._alignments.records import (
    ABSENT,
    BASE_CODES,
    COMPLEMENTS,
    HARD_CLIP,
    REVERSE,
    N,
    base_at,
    byte,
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
_COMMA, _SEMICOLON, _PLUS, _MINUS, _DOT, _QUESTION, _ZERO, _A, _Z = b",;+-.?0az"
_MAX_CODES = 52  # in a group: the letters
_MAX_NUMBER = 2**40  # beyond any skip or ChEBI number, and far from overflow
_FAILED = -1
_READS_FOR_CODES = 200  # of each batch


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


def decode(
    batch: Batch, targets: Targets, base: int, codes: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of ``HIT`` and of ``_ODDS``, for some codes of a base. Unusable reads get a verdict."""
    data, reads, _ = batch
    _judge_reads(reads)
    hits = find_hits(batch, targets.places)
    odds = np.zeros(len(hits), _ODDS)
    wanted = np.array([number for code in codes for number in _numbers(code)])
    _decode(data, reads, hits, targets.strand, base, wanted, odds, *_Scratch.of(reads))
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


def _numbers(code: str) -> list[int]:
    """A code's spellings: a letter as its byte, and a ChEBI number with a minus."""
    code = letter_code(code)
    if code.isdecimal():
        return [-int(code)]
    return [ord(code), -CHEBI[code]] if code in CHEBI else [ord(code)]


def _judge_reads(reads: np.ndarray) -> None:
    """Tags are made before alignment. Only MN shows that a clipped read still has their bases."""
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
    verdicts.overrule(reads["verdict"], objections)


@loop
def _decode(
    data: np.ndarray,
    reads: np.ndarray,
    hits: np.ndarray,
    strand: np.ndarray,
    base: int,
    wanted: np.ndarray,
    odds: np.ndarray,
    hit_at: np.ndarray,
    offsets: np.ndarray,
    is_wanted: np.ndarray,
) -> None:
    """Fill in the odds of each hit, or mark its read's tags as bad."""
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
            data, reads[i], own, strand, base, wanted, odds[first:last], hit_at, offsets, is_wanted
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
    hit_at: np.ndarray,
    offsets: np.ndarray,
    is_wanted: np.ndarray,
) -> bool:
    """False if the tags break the grammar, pass the end of the read, or differ in length."""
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
        bearer = COMPLEMENTS[counted] if sign == _MINUS else counted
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
                    odds[k].wanted, odds[k].is_listed = max(np.int64(odds[k].wanted), chance), True
                else:
                    odds[k].other = max(np.int64(odds[k].other), chance)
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
        elif number == _FAILED and _A <= byte(data, at) | 32 <= _Z:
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
    stored = COMPLEMENTS[counted] if read.flag & REVERSE else counted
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
