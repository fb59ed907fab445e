"""Open a FASTA file as a reference. Nothing is written beside it."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pyarrow as pa

from skmeth._genome.reference import Reference
from skmeth.io._bgzf import check_whole_bgzf, is_gzip
from skmeth.io._fasta.index import SPACE, Index, make_index, saved_index, unwrapped
from skmeth.io._fasta.text import BlockText, Text, plain_text, read_ranges, unpack, written
from skmeth.io._files import PathLike, existing

_OPENING_BYTES = 2**12
_CASE = np.uint8(ord("a") - ord("A"))


def open_reference(fasta: PathLike) -> Reference:
    """With the index of samtools faidx, this reads next to nothing; without, it reads all once."""
    path = existing(fasta)
    check_whole_bgzf(path)
    with _blaming(path):
        text, index = _indexed(path)
    return Reference(str(fasta), index.names, index.sizes, partial(_letters, path, text, index))


def _indexed(path: str) -> tuple[Text, Index]:
    is_packed = is_gzip(path)
    with pa.input_stream(path, "gzip" if is_packed else None) as stream:
        if not stream.read(_OPENING_BYTES).removeprefix(BOM_UTF8).lstrip().startswith(b">"):
            raise ValueError("it has no sequence, or does not start with the '>' of one")
    with suppress(FileNotFoundError, ValueError):  # no index, or a stale one
        text = BlockText(path) if is_packed else plain_text(path)
        return text, saved_index(path, text)
    plain = unpack(path) if is_packed else plain_text(path)
    if (index := make_index(plain)) is None:
        plain = written(unwrapped(plain))
        index = make_index(plain)
        assert index is not None
    return plain, index


def _letters(
    path: str, text: Text, index: Index, contig: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    with _blaming(path):
        data = read_ranges(text, index.byte_of(contig, start), index.byte_of(contig, end - 1) + 1)
        letters = data[data > SPACE]
        if len(letters) != (end - start).sum():
            raise ValueError("its lines are not where its .fai has them: run samtools faidx again")
    letters -= _CASE * (letters >= ord("a"))
    return letters


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
            raise
        raise ValueError(f"{path} cannot be read as FASTA ({error}). Give a whole one.") from error
