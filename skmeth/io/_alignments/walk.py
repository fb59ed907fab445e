"""The one walk over a file's reads. It hands batches of whole fragments to a tally."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np
from joblib import effective_n_jobs

from skmeth._blocks.threads import as_they_come
from skmeth._genome.spans import Spans
from skmeth.io._alignments import streams
from skmeth.io._alignments.axis import Axis
from skmeth.io._alignments.batches import Batch, Batcher
from skmeth.io._alignments.fragments import MAX_INSERT, Filters
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.opening import blaming, check_index
from skmeth.io._bgzf import inflate

T = TypeVar("T")

_INDEX_WINDOW = 2**14  # bases; an index leads to the start of one, and no nearer
# samtools takes about four times as long over a byte as we do, and as long to start as we take
# over 16 MB. So it picks out a BAM's reads only where that spares more.
_SAMTOOLS_COST, _SAMTOOLS_START_BYTES = 4, 2**24
# glibc hands freed memory back to the system, beyond twice the largest block that it has seen
# freed. To fetch it again for each piece took a third of the time, so it is shown one this large.
_WORKING_BYTES = 2**24


class _Job(NamedTuple):
    piece: streams.Piece | None  # None follows the last
    turn: Event
    next_turn: Event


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
    np.empty(_WORKING_BYTES, np.uint8)  # never touched, and freed at once
    n_threads = effective_n_jobs(n_jobs)
    bounds = axis.bounds(header)
    batcher = Batcher(header, bounds, filters, join_mates=join_mates)

    # One thread sees a piece through, so its bytes stay in one core's cache. Only the batcher's
    # part must wait for that of the piece before.
    def work(job: _Job) -> list[T]:
        try:
            with blaming(header.path, is_cram=header.is_cram):
                parts = inflate(job.piece or [])
            job.turn.wait()
            taken = batcher.take(parts, is_last=job.piece is None)
        finally:
            job.turn.wait()
            job.next_turn.set()
        if taken is None:
            return []
        batch, rows = taken
        return [tally(batch._replace(reads=batch.reads.take(rows)))]

    with closing(_pieces(header, bounds, within, n_threads)) as pieces:
        for results in as_they_come(work, _in_turns(pieces), n_threads):
            yield from results


def _in_turns(pieces: Iterable[streams.Piece]) -> Iterator[_Job]:
    turn = Event()
    turn.set()
    for piece in chain(pieces, [None]):
        job = _Job(piece, turn, Event())
        yield job
        turn = job.next_turn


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
            yield from streams.read_bam(header)
        elif bed != "":
            yield from streams.read_through_samtools(header, bed, n_threads)


def _as_bed(spans: Spans, header: Header, bounds: np.ndarray) -> str:
    """The parts of the spans that are on a file's contigs."""
    contig, start, end = spans.inside(*bounds.T)
    origin = bounds[contig, 0]
    lines = zip(contig.tolist(), (start - origin).tolist(), (end - origin).tolist(), strict=True)
    return "".join(f"{header.references[i][0]}\t{a}\t{b}\n" for i, a, b in lines)
