"""Some reads from all over a file, from which to learn how the whole is to be read."""

from contextlib import closing
from functools import partial

import numpy as np

from skmeth._blocks.threads import in_threads
from skmeth._genome.spans import Spans
from skmeth.io._alignments import streams
from skmeth.io._alignments.axis import Axis
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.opening import blaming
from skmeth.io._alignments.records import READ, count_records, next_candidate, parse_records
from skmeth.io._alignments.verdicts import KEPT
from skmeth.io._alignments.walk import walk

# In bytes of BAM. The least is about 100,000 short reads, or a few hundred calls for each cycle.
_SHARE, _LEAST, _MOST = 1 / 16, 2**23, 2**26
_STRETCH = 2**19  # holds several reads even of 100,000 bases
_INFLATION = 4  # about how many bytes of records a byte of BAM holds
_ENOUGH = 1 / 8  # of what was wanted; with less, most of the file is of no use


def sample_reads(header: Header, axis: Axis, filters: Filters, n_jobs: int | None) -> list[Batch]:
    """The reads that pass the filters, each a fragment of its own. A small file gives all."""
    n_bytes = int(np.clip(_SHARE * header.size, _LEAST, _MOST))
    batches = []
    if header.size > n_bytes and header.is_bam:
        offsets = np.linspace(0, header.size, n_bytes // _STRETCH, endpoint=False, dtype=np.int64)
        read = partial(_stretch, header, axis.bounds(header), filters)
        batches = list(in_threads(read, (offsets + (offsets[1] - _STRETCH) // 2).tolist(), n_jobs))
    elif header.size > n_bytes and header.has_index:
        starts = np.linspace(0, axis.size, n_bytes // _STRETCH, endpoint=False, dtype=np.int64)
        windows = Spans.joining(starts, starts + starts[1] * n_bytes // header.size)
        batches = first_reads(header, axis, filters, windows, n_bytes)
    if sum(map(_size, batches)) < _ENOUGH * _INFLATION * n_bytes:
        return first_reads(header, axis, filters, None, n_bytes)
    return batches


def first_reads(
    header: Header, axis: Axis, filters: Filters, within: Spans | None, n_bytes: int = _LEAST
) -> list[Batch]:
    """The first reads that pass the filters, and that start within the spans if there are any."""
    batches, size = [], 0
    passing = partial(_passing, within=within)
    with closing(walk(header, axis, passing, filters, within=within, join_mates=False)) as walked:
        for batch in walked:
            if len(batch.reads):
                batches.append(batch)
                size += _size(batch)
            # Memory is bounded too, as a batch holds the bytes of the reads that failed.
            if size > _INFLATION * n_bytes or len(batches) * streams.PIECE_BYTES > 2 * _MOST:
                break
    return batches


def _stretch(header: Header, bounds: np.ndarray, filters: Filters, offset: int) -> Batch:
    """The reads near a byte of a BAM. They start where all that follows parses as reads."""
    with blaming(header.path, is_cram=False):
        data = streams.read_from(header, offset, _STRETCH)
    while True:
        data = data[next_candidate(data, len(bounds)) :]
        reads = np.empty(count_records(data), READ)
        if not parse_records(data, bounds, reads):
            break
        data = data[1:]
    reads["verdict"] = filters.verdicts(reads)
    reads["fragment"] = np.arange(len(reads))
    return _passing(Batch(data, reads))


def _passing(batch: Batch, within: Spans | None = None) -> Batch:
    keep = batch.reads["verdict"] == KEPT
    if within is not None:
        keep &= within.hold(batch.reads["start"])
    return batch._replace(reads=batch.reads.compress(keep))


def _size(batch: Batch) -> int:
    return int((batch.reads["last_byte"] - batch.reads["first_byte"]).sum())
