"""The one walk over a file's reads. It hands batches of whole fragments to a tally."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from joblib import effective_n_jobs

from skmeth._blocks.threads import as_they_come
from skmeth._genome.intervals import expand_ranges
from skmeth.io._alignments import streams
from skmeth.io._alignments.axis import Axis, Spans
from skmeth.io._alignments.fragments import MAX_INSERT, Filters, Joined, Joiner
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.loops import loop
from skmeth.io._alignments.opening import blaming, check_index
from skmeth.io._alignments.records import FAULTS, READ, count_records, parse_records

T = TypeVar("T")

_INDEX_WINDOW = 2**14  # bases; an index leads to the start of one, and no nearer
# samtools takes about four times as long over a byte as we do, and as long to start as we take
# over 16 MB. So it picks out a BAM's reads only where that spares more.
_SAMTOOLS_COST, _SAMTOOLS_START_BYTES = 4, 2**24


class Batch(NamedTuple):
    """Some whole fragments. A fragment's reads stand together, and share its number."""

    data: np.ndarray  # bytes
    reads: np.ndarray  # rows of READ, which point into them
    settled: int = 0  # in a sorted file, no later fragment on this place's contig starts before it


def walk(
    header: Header,
    axis: Axis,
    tally: Callable[[Batch], T],
    filters: Filters,
    *,
    within: Spans | None = None,
    join_mates: bool = True,
    n_jobs: int | None = 1,
) -> Generator[T, None, None]:
    """Yield ``tally(batch)``, in order, for batches that hold each of a file's reads once.

    Reads that the filters object to are there too, with that as their ``verdict``. Tallies run on
    threads. ``within`` lets the walk skip the fragments that lie outside it; it may not.
    """
    n_threads = effective_n_jobs(n_jobs)
    bounds = axis.bounds(header)
    joiner = Joiner(header.path) if join_mates else None

    def take_and_tally(unit: tuple[Batch, np.ndarray]) -> T:
        batch, rows = unit
        return tally(batch._replace(reads=batch.reads.take(rows)))

    with closing(_pieces(header, bounds, within, n_threads)) as pieces:
        units = _batches(header, pieces, bounds, filters, joiner)
        yield from as_they_come(take_and_tally, units, n_threads)


def _pieces(
    header: Header, bounds: np.ndarray, within: Spans | None, n_threads: int
) -> Generator[streams.Piece, None, None]:
    bed = None
    if within is not None and header.has_index:
        windows = within.widened(_INDEX_WINDOW // 2)
        share = (windows.end - windows.start).sum() / np.diff(bounds).sum()
        spared = header.size * (1 - _SAMTOOLS_COST * share)
        if not header.is_bam or spared > _SAMTOOLS_START_BYTES:
            check_index(header.path, header.fasta)
            bed = _as_bed(within.widened(MAX_INSERT), header, bounds)
    with blaming(header.path, is_cram=header.is_cram):
        if header.is_bam and bed is None:
            yield from streams.read_bam(header, n_threads)
        elif bed != "":
            yield from streams.read_through_samtools(header, bed, n_threads)


def _as_bed(spans: Spans, header: Header, bounds: np.ndarray) -> str:
    """The parts of the spans that are on a file's contigs."""
    first = np.searchsorted(spans.end, bounds[:, 0], "right")
    last = np.searchsorted(spans.start, bounds[:, 1])
    rows, offsets = expand_ranges(first, last)
    contig = np.repeat(np.arange(len(bounds)), np.diff(offsets))
    origin, limit = bounds[contig].T
    start = np.maximum(spans.start[rows], origin) - origin
    end = np.minimum(spans.end[rows], limit) - origin
    lines = zip(contig.tolist(), start.tolist(), end.tolist(), strict=True)
    return "".join(f"{header.references[i][0]}\t{a}\t{b}\n" for i, a, b in lines)


def _batches(
    header: Header,
    pieces: Iterable[streams.Piece],
    bounds: np.ndarray,
    filters: Filters,
    joiner: Joiner | None,
) -> Iterator[tuple[Batch, np.ndarray]]:
    """Batches, each with the rows of its whole fragments. The other reads open the next."""
    carried = np.empty(0, np.uint8)
    fresh: streams.Piece = []
    for piece in chain(pieces, [None]):
        if piece is not None:
            fresh += piece
            if sum(map(len, fresh)) < len(carried):  # or a deep pile would be parsed many times
                continue
        data, fresh = np.frombuffer(bytearray().join([carried.data, *fresh]), np.uint8), []
        reads = _parsed(header, data, bounds)
        unfinished = data[reads["last_byte"][-1] if len(reads) else 0 :]
        if piece is None and len(unfinished):
            with blaming(header.path, is_cram=header.is_cram):
                raise EOFError("it ends inside a read")
        reads["verdict"] = filters.verdicts(reads)
        if joiner is None:
            reads["fragment"] = rows = np.arange(len(reads))
            joined = Joined(rows, rows[:0])
        else:
            joined = joiner.join(data, reads, is_last=piece is None)
        waiting = reads.take(joined.waiting)
        carried = np.concatenate([_bytes_of(data, waiting), unfinished])
        if len(joined.ready):
            settled = waiting["start"][0] if len(waiting) else reads["start"][-1]
            yield Batch(data, reads, int(settled)), joined.ready


def _parsed(header: Header, data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    reads = np.empty(count_records(data), READ)
    if fault := parse_records(data, bounds, reads):
        with blaming(header.path, is_cram=header.is_cram):
            raise ValueError(f"a read has {FAULTS[fault]}")
    return reads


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
