"""The bytes of an alignment file's records, as BAM has them, in pieces."""

import struct
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TypeAlias

import numpy as np

from skmeth._blocks.progress import with_progress
from skmeth._blocks.threads import as_they_come
from skmeth.io._alignments.headers import Header
from skmeth.io._bgzf import first_block, inflate, whole_blocks

Piece: TypeAlias = list[bytearray]  # to be taken end to end

# Compressed. The records of a piece then fit a core's share of the cache, and are so many that
# Python's part of the work is small.
PIECE_BYTES = 2**19

# samtools, as pysam has it, can only write to a file. So it runs beside us, and writes to a pipe.
_SAMTOOLS_VIEW = """
import os, sys, pysam
try:
    pysam.view("-u", "--no-PG", "-o", f"/dev/fd/{os.dup(1)}", *sys.argv[1:], catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(error.value)
"""


def read_bam(header: Header, n_threads: int) -> Iterator[Piece]:
    """All of a BAM, inflated here: libdeflate takes half the time of pysam's zlib, or less."""
    with Path(header.path).open("rb") as file:
        yield from _records(file, n_threads, header.size // PIECE_BYTES + 1)


def read_through_samtools(header: Header, bed: str | None, n_threads: int) -> Iterator[Piece]:
    """Any file that htslib reads; with the text of a BED file, only the reads over its rows."""
    with TemporaryDirectory() as folder:
        options = ["-@", str(n_threads - 1)]
        if header.fasta is not None and header.is_cram:
            options += ["-T", header.fasta]
        if bed is not None:
            Path(folder, "wanted.bed").write_text(bed)
            options += ["-M", "-L", str(Path(folder, "wanted.bed"))]
        with _samtools_view([*options, header.path], Path(folder, "log")) as pipe:
            yield from _records(pipe, 1, None)


def read_from(header: Header, offset: int, n_bytes: int) -> np.ndarray:
    """The whole blocks in a stretch of a BAM. They may start and end inside records."""
    with Path(header.path).open("rb") as file:
        file.seek(offset)
        stretch = file.read(n_bytes)
    blocks, _ = whole_blocks(stretch[first_block(stretch) :])
    return np.frombuffer(bytearray().join(inflate(blocks)), np.uint8)


@contextmanager
def _samtools_view(arguments: list[str], log: Path) -> Iterator[IO[bytes]]:
    command = [sys.executable, "-P", "-c", _SAMTOOLS_VIEW, *arguments]
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout is not None
        try:
            yield process.stdout
        except EOFError:  # if samtools stopped, its own words say why
            if not process.wait():
                raise
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise OSError(" ".join(log.read_text(errors="replace").split()))


def _records(file: IO[bytes], n_threads: int, n_pieces: int | None) -> Iterator[Piece]:
    pieces = with_progress(_compressed_pieces(file), n_pieces, "piece")
    return _past_header(as_they_come(inflate, pieces, n_threads))


def _compressed_pieces(file: IO[bytes]) -> Iterator[list[memoryview]]:
    rest = b""
    while more := file.read(PIECE_BYTES):
        blocks, rest = whole_blocks(rest + more)
        yield blocks
    if rest:
        raise EOFError("it ends inside a block")


def _past_header(pieces: Iterable[Piece]) -> Iterator[Piece]:
    pieces, opening = iter(pieces), bytearray()
    for piece in pieces:
        opening += b"".join(piece)
        size = _header_size(opening)
        if size is not None:
            yield from chain([[opening[size:]]], pieces)
            return
    raise EOFError("it ends inside its header")


def _header_size(opening: bytearray) -> int | None:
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
