"""Which reads count, and which of them are parts of one fragment."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.loops import loop, step
from skmeth.io._alignments import records, verdicts
from skmeth.io._alignments.records import ABSENT, NAME_AT, byte, uint64

# Mates that start farther apart are fragments of their own, unless they overlap. Short-read
# sequencers hardly amplify an insert of over 1,000 bases.
MAX_INSERT = 2000

_HASH_FACTOR = 0x2545F4914F6CDD1D  # odd, with well-mixed bits
_MAX_PARTS = 1000  # of a fragment: far more than the split alignments of any read

# For each read. The first of a chain speaks for all of it.
_CHAIN = np.dtype(
    [
        ("reach", np.int64),
        ("next", np.int32),
        ("last", np.int32),
        ("length", np.int32),  # 0 at a read that is not the first
        ("waits", np.bool_),
    ],
    align=True,
)


class Filters(NamedTuple):
    min_mapq: int = 0
    keep_duplicates: bool = True
    proper_pairs: bool = False

    def verdicts(self, reads: np.ndarray) -> np.ndarray:
        """The first objection to each read, or ``KEPT``."""
        found = np.empty(len(reads), np.uint8)
        _judge(
            reads, int(self.min_mapq), bool(self.keep_duplicates), bool(self.proper_pairs), found
        )
        return found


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
        names = np.empty(len(reads), np.int64)
        _hash_names(data, reads, names)
        chains = np.empty(len(reads), _CHAIN)
        slots = np.full(2 << len(reads).bit_length(), ABSENT, np.int32)
        longest, is_collated, is_sorted = _link(reads, names, slots, chains)
        if longest > _MAX_PARTS:
            raise ValueError(
                f"{self.path} has {longest} neighbouring reads of one name, so its mates cannot be "
                "found. Give a file whose reads have kept their names."
            )
        self.is_collated &= is_collated
        self.is_sorted &= is_sorted
        if not (self.is_sorted or self.is_collated):
            raise ValueError(
                f"{self.path} is sorted neither by position nor by name, so its mates cannot be "
                "found. Run samtools sort."
            )
        ready = np.empty(len(reads), np.int64)
        n_ready = _number_fragments(reads, names, chains, is_last, self.is_sorted, ready)
        return Joined(ready[:n_ready], np.flatnonzero(chains["waits"]))


@loop
def _judge(
    reads: np.ndarray, min_mapq: int, keep_duplicates: bool, proper_pairs: bool, found: np.ndarray
) -> None:
    for i in range(len(reads)):
        flag = reads[i].flag
        if flag & records.IS_UNMAPPED:
            found[i] = verdicts.UNMAPPED
        elif flag & records.IS_SECONDARY:
            found[i] = verdicts.SECONDARY
        elif flag & records.FAILED:
            found[i] = verdicts.QC_FAIL
        elif flag & records.IS_DUPLICATE and not keep_duplicates:
            found[i] = verdicts.DUPLICATE
        elif proper_pairs and flag & (records.PAIRED | records.PROPER) == records.PAIRED:
            found[i] = verdicts.IMPROPER_PAIR
        else:
            found[i] = verdicts.LOW_MAPQ if reads[i].mapq < min_mapq else verdicts.KEPT


@loop
def _hash_names(data: np.ndarray, reads: np.ndarray, names: np.ndarray) -> None:
    """Of 64 bits, so that no two reads near each other share one by chance."""
    for i in range(len(reads)):
        at = start = reads[i].first_byte + NAME_AT
        end = at + byte(data, reads[i].first_byte + 12)
        value = 0
        while at < end:
            # The last word overlaps the one before it; or, in a short name, is shifted clear of
            # the fields that come first.
            word = uint64(data, min(at, end - 8)) >> 8 * max(8 - (end - start), 0)
            value = (value ^ word) * _HASH_FACTOR
            value ^= value >> 32 & 0xFFFFFFFF
            at += 8
        names[i] = value


@step
def _reach(read: np.record) -> int:
    """Another part of a read's fragment starts before this place; 0 if it has no other."""
    # Unpaired reads are fragments of their own, even where merged runs repeat a name.
    has_parts = read.flag & (records.PAIRED | records.IS_SUPPLEMENTARY) or read.is_split
    if read.verdict != verdicts.KEPT or not has_parts:
        return 0
    is_near = read.mate_start <= read.start + MAX_INSERT
    return max(read.end, read.mate_start + 1) if is_near else read.end


@loop
def _link(
    reads: np.ndarray, names: np.ndarray, slots: np.ndarray, chains: np.ndarray
) -> tuple[int, bool, bool]:
    """Chain the reads of one name that reach each other. ``slots`` is a hash table of first reads.

    Returns the most reads in a chain, whether no read of another name stands inside one, and
    whether each contig's reads ascend.
    """
    longest, is_collated, is_sorted, name_began = 1, True, True, 0
    for i in range(len(reads)):
        before = reads[max(i - 1, 0)]
        is_sorted &= (reads[i].contig != before.contig) | (reads[i].start >= before.start)
        if names[i] != names[name_began]:
            name_began = i
        own = chains[i]
        own.reach, own.next, own.last, own.length = _reach(reads[i]), ABSENT, i, 1
        if own.reach == 0:
            continue
        slot = names[i] & len(slots) - 1
        while slots[slot] != ABSENT and names[slots[slot]] != names[i]:
            slot = slot + 1 & len(slots) - 1
        first = slots[slot]
        chain = chains[first]
        if first != ABSENT and reads[i].start < chain.reach and reads[first].start < own.reach:
            chains[chain.last].next = i
            chain.last, chain.reach = i, max(chain.reach, own.reach)
            chain.length += 1
            own.length = 0
            longest = max(longest, chain.length)
            is_collated &= first >= name_began
        else:
            slots[slot] = i
    return longest, is_collated, is_sorted


@loop
def _number_fragments(
    reads: np.ndarray,
    names: np.ndarray,
    chains: np.ndarray,
    is_last: bool,
    is_sorted: bool,
    ready: np.ndarray,
) -> int:
    """List the reads of the chains that no later read can join, and return how many they are."""
    n_ready = n_fragments = 0
    for first in range(len(reads)):
        if chains[first].length == 0:
            continue
        reach, latest = chains[first].reach, reads[-1]
        is_open = is_sorted and reads[first].contig == latest.contig and reach > latest.start
        waits = not is_last and reach > 0 and (is_open or names[first] == names[-1])
        i = first
        while i != ABSENT:
            reads[i].fragment, chains[i].waits = n_fragments, waits
            ready[n_ready] = i
            n_ready += not waits
            i = chains[i].next
        n_fragments += not waits
    return n_ready
