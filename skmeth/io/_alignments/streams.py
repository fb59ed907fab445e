"""An alignment file as the compressed blocks of a BAM, a few at a time."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TypeAlias

import numpy as np

from skmeth._blocks.progress import with_progress
from skmeth.io._alignments.headers import Header
from skmeth.io._bgzf import first_block, inflate, whole_blocks

Piece: TypeAlias = list[memoryview]  # whole blocks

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


def read_bam(header: Header) -> Iterator[Piece]:
    """All of a BAM, as it is: libdeflate inflates it in half the time of pysam's zlib, or less."""
    with Path(header.path).open("rb") as file:
        yield from with_progress(_pieces(file), header.size // PIECE_BYTES + 1, "piece")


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
            yield from with_progress(_pieces(pipe), None, "piece")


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


def _pieces(file: IO[bytes]) -> Iterator[Piece]:
    rest = b""
    while more := file.read(PIECE_BYTES):
        blocks, rest = whole_blocks(rest + more)
        yield blocks
    if rest:
        raise EOFError("it ends inside a block")
