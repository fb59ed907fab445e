"""From a BAM's inflated bytes, as they come, to batches of whole fragments."""

import struct
from typing import NamedTuple

import numpy as np

from skmeth._kernels.loops import loop
from skmeth.io._alignments.fragments import Filters, Joined, Joiner
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.opening import blaming
from skmeth.io._alignments.records import FAULTS, READ, count_records, parse_records


class Batch(NamedTuple):
    """Some whole fragments. A fragment's reads stand together, and share its number."""

    data: np.ndarray  # bytes
    reads: np.ndarray  # rows of READ, which point into them
    settled: int = 0  # in a sorted file, no later fragment on this place's contig starts before it


class Batcher:
    """Takes a file's bytes in order. What cannot be handed on yet opens the next batch."""

    def __init__(
        self, header: Header, bounds: np.ndarray, filters: Filters, *, join_mates: bool
    ) -> None:
        self.header = header
        self.bounds = bounds
        self.filters = filters
        self.joiner = Joiner(header.path) if join_mates else None
        self.in_header = True
        self.carried = np.empty(0, np.uint8)
        self.fresh: list[bytearray] = []

    def take(self, parts: list[bytearray], *, is_last: bool) -> tuple[Batch, np.ndarray] | None:
        """A batch in the file's order, and the rows of its whole fragments, if there are any."""
        self.fresh += parts
        if not is_last and sum(map(len, self.fresh)) < len(self.carried):
            return None  # or a deep pile of reads that wait would be parsed over and over
        data = np.frombuffer(bytearray().join([self.carried.data, *self.fresh]), np.uint8)
        self.carried, self.fresh = data, []
        if self.in_header and (size := _header_size(data.data)) is not None:
            data, self.in_header = data[size:], False
        reads = np.empty(0 if self.in_header else count_records(data), READ)
        with blaming(self.header.path, is_cram=self.header.is_cram):
            if fault := parse_records(data, self.bounds, reads):
                raise ValueError(f"a read has {FAULTS[fault]}")
            unfinished = data[reads["last_byte"][-1] if len(reads) else 0 :]
            if is_last and len(unfinished):
                raise EOFError("it ends inside a read")

        reads["verdict"] = self.filters.verdicts(reads)
        if self.joiner is None:
            reads["fragment"] = rows = np.arange(len(reads))
            joined = Joined(rows, rows[:0])
        else:
            joined = self.joiner.join(data, reads, is_last=is_last)
        waiting = reads.take(joined.waiting)
        self.carried = np.concatenate([_bytes_of(data, waiting), unfinished])
        if not len(joined.ready):
            return None
        settled = waiting["start"][0] if len(waiting) else reads["start"][-1]
        return Batch(data, reads, int(settled)), joined.ready


def _header_size(opening: memoryview) -> int | None:
    """None if the header goes on past these bytes. htslib has already checked it."""
    try:
        at = 8 + struct.unpack_from("<I", opening, 4)[0]
        (n_contigs,) = struct.unpack_from("<I", opening, at)
        at += 4
        for _ in range(n_contigs):
            at += 8 + struct.unpack_from("<I", opening, at)[0]
    except struct.error:
        return None
    return at if at <= len(opening) else None


def _bytes_of(data: np.ndarray, reads: np.ndarray) -> np.ndarray:
    records = np.empty((reads["last_byte"] - reads["first_byte"]).sum(), np.uint8)
    _copy_records(data, reads, records)
    return records


@loop
def _copy_records(data: np.ndarray, reads: np.ndarray, records: np.ndarray) -> None:
    at = 0
    for read in reads:
        source, target = data[read.first_byte : read.last_byte], records[at:]
        for i in range(len(source)):
            target[i] = source[i]
        at += len(source)
