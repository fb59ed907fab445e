"""Which reads count, and which of them are parts of one fragment."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.numerics import compiled
from skmeth.io._alignments import records, verdicts
from skmeth.io._alignments.records import ABSENT, NAME_AT, byte, uint32

# Mates that start farther apart are fragments of their own, unless they overlap. Short-read
# sequencers hardly amplify an insert of over 1,000 bases.
MAX_INSERT = 2000

_HASH_FACTOR = 0x2545F4914F6CDD1D  # odd, with well-mixed bits


class Filters(NamedTuple):
    min_mapq: int = 0
    keep_duplicates: bool = True
    proper_pairs: bool = False

    def verdicts(self, reads: np.ndarray) -> np.ndarray:
        flag = np.ascontiguousarray(reads["flag"])
        pairing = flag & (records.PAIRED | records.PROPER)
        objections = {
            verdicts.UNMAPPED: flag & records.IS_UNMAPPED > 0,
            verdicts.SECONDARY: flag & records.IS_SECONDARY > 0,
            verdicts.QC_FAIL: flag & records.FAILED > 0,
            verdicts.DUPLICATE: (flag & records.IS_DUPLICATE > 0) & (not self.keep_duplicates),
            verdicts.IMPROPER_PAIR: (pairing == records.PAIRED) & self.proper_pairs,
            verdicts.LOW_MAPQ: reads["mapq"] < min(self.min_mapq, 255),
        }
        return np.select(list(objections.values()), list(objections), verdicts.KEPT)


class Joined(NamedTuple):
    ready: np.ndarray  # rows of the reads whose fragment is whole, a fragment at a time
    waiting: np.ndarray  # rows of the others, in the file's order


class Joiner:
    """Joins a file's reads into fragments, a batch at a time.

    A read's mate is near it in a file that is sorted, and next to it in one that is as the aligner
    wrote it. Headers often misstate the order, so it is seen from the reads.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.is_sorted = True
        self.is_collated = True

    def join(self, data: np.ndarray, reads: np.ndarray, *, is_last: bool) -> Joined:
        """Set each read's ``fragment``. Reads that wait must open the next batch."""
        names = _hash_names(data, reads)
        following, reach, is_collated = _link(reads, names)
        self.is_collated &= is_collated
        self.is_sorted &= _is_sorted(reads)
        if not (self.is_sorted or self.is_collated):
            raise ValueError(
                f"{self.path} is sorted neither by position nor by name, so its mates cannot be "
                "found. Run samtools sort."
            )
        waits = np.zeros(len(reads), bool)
        if len(reads) and not is_last:
            waits = (reach > 0) & (names == names[-1])
            if self.is_sorted:
                waits |= (reads["contig"] == reads["contig"][-1]) & (reach > reads["start"][-1])
        ready = _number_fragments(reads, following, waits)
        return Joined(ready, np.flatnonzero(reads["fragment"] == ABSENT))


@compiled
def _hash_names(data: np.ndarray, reads: np.ndarray) -> np.ndarray:
    """Of 64 bits, so that no two reads near each other share one by chance."""
    names = np.empty(len(reads), np.int64)
    for i in range(len(reads)):
        at = reads[i].first_byte + NAME_AT
        end = at + byte(data, reads[i].first_byte + 12)
        value = 0
        while at < end:
            whole = at + 4 <= end
            value = (value ^ (uint32(data, at) if whole else byte(data, at))) * _HASH_FACTOR
            value ^= value >> 32 & 0xFFFFFFFF
            at += 4 if whole else 1
        names[i] = value
    return names


@compiled
def _is_sorted(reads: np.ndarray) -> bool:
    for i in range(1, len(reads)):
        if reads[i].contig == reads[i - 1].contig and reads[i].start < reads[i - 1].start:
            return False
    return True


@compiled
def _reach(read: np.record) -> int:
    """Another part of a read's fragment starts before this place; 0 if it has no other."""
    # Unpaired reads are fragments of their own, even where merged runs repeat a name.
    has_parts = read.flag & (records.PAIRED | records.IS_SUPPLEMENTARY) or read.is_split
    if read.verdict != verdicts.KEPT or not has_parts:
        return 0
    is_near = read.mate_start <= read.start + MAX_INSERT
    return max(read.end, read.mate_start + 1) if is_near else read.end


@compiled
def _link(reads: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Chain the reads of one name that reach each other.

    Returns each read's follower; at the first read of a chain, the reach of all; and whether no
    read of another name stands inside a chain.
    """
    following = np.full(len(reads), ABSENT)
    last = np.arange(len(reads))
    reach = np.zeros(len(reads), np.int64)
    n_slots = 2
    while n_slots < 2 * len(reads):
        n_slots *= 2
    firsts = np.full(n_slots, ABSENT)
    is_collated, name_began = True, 0
    for i in range(len(reads)):
        if names[i] != names[name_began]:
            name_began = i
        own_reach = _reach(reads[i])
        if own_reach == 0:
            continue
        slot = names[i] & n_slots - 1
        while firsts[slot] != ABSENT and names[firsts[slot]] != names[i]:
            slot = slot + 1 & n_slots - 1
        first = firsts[slot]
        if first != ABSENT and reads[i].start < reach[first] and reads[first].start < own_reach:
            is_collated &= first >= name_began
            following[last[first]] = i
            last[first] = i
            reach[first] = max(reach[first], own_reach)
        else:
            firsts[slot] = i
            reach[i] = own_reach
    return following, reach, is_collated


@compiled
def _number_fragments(reads: np.ndarray, following: np.ndarray, waits: np.ndarray) -> np.ndarray:
    """The rows of the chains that do not wait. The reads of the others get no number."""
    ready = np.empty(len(reads), np.int64)
    seen = np.zeros(len(reads), np.bool_)
    n_ready = n_fragments = 0
    for first in range(len(reads)):
        if seen[first]:
            continue
        i = first
        while i != ABSENT:
            seen[i] = True
            reads[i].fragment = ABSENT if waits[first] else n_fragments
            ready[n_ready] = i
            n_ready += not waits[first]
            i = following[i]
        n_fragments += not waits[first]
    return ready[:n_ready]
