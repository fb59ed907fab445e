"""Where each base of a FASTA is in its text, as in the .fai of samtools faidx."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skmeth.io._fasta.text import PlainText, Text, read_ranges

SPACE = ord(" ")  # no byte up to this one is a base

_BLANKS = bytes(range(SPACE + 1))
_CONTIGS_CHECKED = 50  # were any to change in length, all that follow it would move
_LONGEST_HEADER = 2**16
_BYTES_AT_ONCE = 2**20


class Index(NamedTuple):
    """By contig. All its lines but the last are alike."""

    names: list[str]
    sizes: np.ndarray
    offsets: np.ndarray  # of the first base
    line_bases: np.ndarray
    line_bytes: np.ndarray

    @classmethod
    def of(cls, rows: list[tuple[str, int, int, int, int]]) -> "Index":
        names, *numbers = zip(*rows, strict=True)
        return cls(list(names), *np.array(numbers, np.int64))

    def byte_of(self, contig: np.ndarray, base: np.ndarray) -> np.ndarray:
        line, column = np.divmod(base, np.maximum(self.line_bases[contig], 1))
        return self.offsets[contig] + line * self.line_bytes[contig] + column


def saved_index(path: str, text: Text) -> Index:
    """The .fai beside a file. It is often stale, as when a spike-in was added: a ValueError."""
    rows = (line.split("\t") for line in Path(f"{path}.fai").read_text().splitlines())
    index = Index.of([(name, int(a), int(b), int(c), int(d)) for name, a, b, c, d in rows])
    n = len(index.names)
    ends = index.byte_of(np.arange(n), np.maximum(index.sizes - 1, 0)) + (index.sizes > 0)
    # Between the bases of two contigs is the header of the second, and after the last is nothing.
    first, last = np.append(0, ends), np.append(index.offsets, text.size)
    if not ((first <= last) & (last - first <= _LONGEST_HEADER)).all():
        raise ValueError("its .fai is of another file")
    for i in {*np.linspace(0, n - 1, _CONTIGS_CHECKED, dtype=int), n}:
        between = read_ranges(text, first[[i]], last[[i]]).tobytes() if first[i] < last[i] else b""
        expected = [f">{name}".encode() for name in index.names[i : i + 1]]
        if between.split()[:1] != expected or (expected and not between.endswith(b"\n")):
            raise ValueError("its .fai is of another file")
    return index


def make_index(text: PlainText) -> Index | None:
    """None if the lines of a contig differ in length, or have blanks in them."""
    rows = []
    at = text.mapped().find(b">")
    while at < text.size:
        data = text.mapped()
        start = min(_find(data, b"\n", at, text.size) + 1, text.size)
        name = b"".join(data[at + 1 : start].split()[:1]).decode()
        at = end = _find(data, b">", start, text.size)
        while end > start and data[end - 1] <= SPACE:
            end -= 1
        line_bytes = _find(data, b"\n", start, end) + 1 - start
        line_bases = line_bytes - 1 - (data[start + line_bytes - 2] == ord("\r"))
        n_lines, rest = divmod(end - start, line_bytes)
        body = np.frombuffer(data, np.uint8)[start:end]
        if rest > line_bases or not _has_even_lines(body, line_bases, line_bytes):
            return None
        rows.append((name, n_lines * line_bases + rest, start, line_bases, line_bytes))
    return Index.of(rows)


def unwrapped(text: PlainText) -> Iterator[bytes]:
    """The same contigs, each on one line."""
    data = text.mapped()
    at = data.find(b">")
    while at < text.size:
        start = _find(data, b"\n", at, text.size)
        yield b"\n" + data[at:start].strip() + b"\n"
        at = _find(data, b">", start, text.size)
        for first in range(start, at, _BYTES_AT_ONCE):
            yield data[first : min(first + _BYTES_AT_ONCE, at)].translate(None, _BLANKS)


def _find(data: mmap.mmap, byte: bytes, start: int, end: int) -> int:
    """``end`` if it is not there."""
    found = data.find(byte, start, end)
    return end if found < 0 else found


def _has_even_lines(body: np.ndarray, line_bases: int, line_bytes: int) -> bool:
    pieces = (body[i : i + _BYTES_AT_ONCE] for i in range(0, len(body), _BYTES_AT_ONCE))
    n_blanks = sum(np.count_nonzero(piece <= SPACE) for piece in pieces)
    lines = body[: len(body) - len(body) % line_bytes].reshape(-1, line_bytes)
    breaks = lines[:, line_bases:]
    return n_blanks == breaks.size and breaks.max(initial=0) <= SPACE
