"""The bases that reads have at given places, such as SNPs or cytosines."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.loops import loop, step
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.records import (
    ABSENT,
    ON_READ,
    ON_REFERENCE,
    START,
    N,
    base_at,
    quality_at,
    uint32,
)
from skmeth.io._alignments.verdicts import KEPT, NO_BASE, SAME_FRAGMENT

# One read over one place. Rows go by read, and a read's by place.
HIT = np.dtype(
    [
        ("read", np.int32),  # its row in the batch
        ("place", np.int32),  # its number among the places
        ("offset", np.int32),  # in SEQ; ABSENT in a deletion
        ("base", np.uint8),
        ("quality", np.uint8),
        ("verdict", np.uint8),
    ],
    align=True,
)

_MAX_SUMMED_QUALITY = 200  # htslib's, for mates that agree
_DISPUTED_SHARE = 0.8  # htslib's: what the better of two mates that disagree keeps of its quality
_PLACES_PER_BIN = 4  # on average, so that the bins take less memory than the places


class Places(NamedTuple):
    """Ascending places on an axis, in bins, which find one in the same time in any order."""

    at: np.ndarray
    firsts: np.ndarray  # the first place at or past the start of each bin
    shift: int  # a bin has 2**shift bases

    @classmethod
    def of(cls, at: np.ndarray) -> "Places":
        if len(at) > np.iinfo(np.int32).max:
            raise MemoryError(f"{len(at)} sites are too many to count at once. Give regions=.")
        size = int(at[-1]) + 1 if len(at) else 1
        shift = (_PLACES_PER_BIN * size // (len(at) + 1)).bit_length()
        edges = np.arange((size >> shift) + 2) << shift
        return cls(np.ascontiguousarray(at, np.int64), np.searchsorted(at, edges), shift)


def find_hits(batch: Batch, places: Places) -> np.ndarray:
    """A row of ``HIT`` for each place that each read spans, with the read's verdict, or no base."""
    ranges = np.zeros((len(batch.reads), 2), np.int64)
    _find_ranges(batch.reads, *places, ranges)
    hits = np.empty((ranges[:, 1] - ranges[:, 0]).sum(), HIT)
    _fill(batch.data, batch.reads, places.at, ranges, hits)
    return hits


def fragment_bases(batch: Batch, places: Places) -> np.ndarray:
    """The same, with one hit ``KEPT`` for each fragment at each place."""
    hits = find_hits(batch, places)
    reconcile(batch.reads, hits)
    return hits


@loop
def _find_ranges(
    reads: np.ndarray, at: np.ndarray, firsts: np.ndarray, shift: int, ranges: np.ndarray
) -> None:
    """For each read, the first place that it spans, and the first past it."""
    for i in range(len(reads)):
        start, end = reads[i].start, reads[i].end
        if start == ABSENT or (start >> shift) + 1 >= len(firsts):
            continue
        low, high = firsts[start >> shift], firsts[(start >> shift) + 1]
        while low < high:
            middle = low + high >> 1
            if at[middle] < start:
                low = middle + 1
            else:
                high = middle
        while high < len(at) and at[high] < end:
            high += 1
        ranges[i, 0], ranges[i, 1] = low, high


@loop
def _fill(
    data: np.ndarray, reads: np.ndarray, at: np.ndarray, ranges: np.ndarray, hits: np.ndarray
) -> None:
    n = 0
    for i in range(len(reads)):
        read = reads[i]
        # The last operation that was read ends at `end` on the axis, and at `offset` in SEQ.
        end, offset, n_done, has_bases = read.start, 0, 0, False
        for place in range(ranges[i, 0], ranges[i, 1]):
            while end <= at[place] and n_done < read.n_operations:
                operation = uint32(data, read.cigar_at + 4 * n_done)
                kind, length = operation & 15, operation >> 4
                has_bases = ON_READ >> kind & 1 == 1
                offset += length * has_bases
                end += length * (ON_REFERENCE >> kind & 1)
                n_done += 1
            hit = hits[n]
            n += 1
            hit.read, hit.place, hit.verdict = i, place, read.verdict
            if has_bases and end > at[place] and read.length > 0:
                hit.offset = offset - (end - at[place])
                hit.base = base_at(data, read.bases_at, hit.offset)
                hit.quality = quality_at(data, read, hit.offset)
            else:
                hit.offset, hit.base, hit.quality = ABSENT, N, 0
                if read.verdict == KEPT:
                    hit.verdict = NO_BASE


@loop
def reconcile(reads: np.ndarray, hits: np.ndarray) -> None:
    """Of a fragment's hits that are ``KEPT`` at one place, keep one."""
    fragment_began = first = START
    while first < len(hits):
        last = _end_of_read(hits, first)
        if reads[hits[first].read].fragment != reads[hits[fragment_began].read].fragment:
            fragment_began = first
        earlier = fragment_began
        while earlier < first:
            # A read's hits are at consecutive places, so two reads' are a fixed distance apart.
            end = _end_of_read(hits, earlier)
            lag = first - earlier - (hits[first].place - hits[earlier].place)
            for i in range(max(first, earlier + lag), min(last, end + lag)):
                if hits[i].verdict == KEPT and hits[i - lag].verdict == KEPT:
                    _settle(hits[i], hits[i - lag])
            earlier = end
        first = last


@step
def _end_of_read(hits: np.ndarray, first: int) -> int:
    last = first + 1
    while last < len(hits) and hits[last].read == hits[first].read:
        last += 1
    return last


@step
def _settle(new: np.record, old: np.record) -> None:
    """Between two mates' bases, by htslib's rule; but a tie counts for neither base."""
    winner, loser = (new, old) if new.base != old.base and new.quality > old.quality else (old, new)
    loser.verdict = SAME_FRAGMENT
    if new.base == old.base:
        winner.quality = min(np.int64(old.quality) + new.quality, _MAX_SUMMED_QUALITY)
    elif new.quality == old.quality:
        winner.base = N
    else:
        winner.quality = _DISPUTED_SHARE * winner.quality  # which its field rounds down
