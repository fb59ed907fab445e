"""The bytes of a file's text at any offsets: from a plain file, or from indexed BGZF blocks."""

import mmap
import os
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa

from skmeth._genome.spans import Spans
from skmeth.io._bgzf import MAX_BLOCK_BYTES, inflate, whole_blocks
from skmeth.io._ranges import byte_ranges

_WINDOW_BYTES = 2**24  # of the text that is in view at once
_PASSES_TO_UNPACK = 3  # unpacking takes about as long as so many passes over the blocks


class PlainText:
    def __init__(self, file: IO[bytes]) -> None:
        """It closes the file when it is itself dropped."""
        weakref.finalize(self, file.close)
        file.flush()
        self._file = file
        self.size = os.fstat(file.fileno()).st_size

    def mapped(self) -> mmap.mmap:
        """Anew for each use, as the pages that were looked at are held until the map is dropped."""
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    def window(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The bytes from ``first[0]`` on. Those within the ascending ranges are right."""
        return np.frombuffer(self.mapped(), np.uint8)[first[0] :]


class BlockText:
    """Inflates only the blocks that are asked for, until it is quicker to unpack them all."""

    def __init__(self, path: str) -> None:
        self._path = path
        # A .gzi has a count, and where each block but the first starts: packed, then in the text.
        listed = np.fromfile(f"{path}.gzi", "<i8")[1:].reshape(-1, 2)
        starts = np.vstack([[0, 0], listed])
        self._packed = np.append(starts[:, 0], Path(path).stat().st_size)
        if not 0 <= self._packed[-1] - self._packed[-2] <= 2 * MAX_BLOCK_BYTES:
            raise ValueError("its .gzi is of another file")
        self.size = int(starts[-1, 1]) + len(self._inflated(len(listed), len(starts)))
        self._offsets = np.append(starts[:, 1], self.size)
        self._bytes_inflated = 0
        self._unpacked: PlainText | None = None
        self._unpacking = Lock()

    def window(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """As for plain text."""
        with self._unpacking:
            if self._unpacked is None and self._bytes_inflated > _PASSES_TO_UNPACK * self.size:
                self._unpacked = unpack(self._path)
        if self._unpacked is not None:
            return self._unpacked.window(first, last)
        lowest = np.searchsorted(self._offsets, first, "right") - 1
        blocks = Spans.joining(lowest, np.searchsorted(self._offsets, last))
        offsets = self._offsets - self._offsets[lowest[0]]
        window = np.empty(offsets[blocks.end[-1]], np.uint8)
        for start, end in zip(*blocks, strict=True):
            text = self._inflated(start, end)
            if len(text) != offsets[end] - offsets[start]:
                raise ValueError("its .gzi is of another file")
            window[offsets[start] : offsets[end]] = text
            self._bytes_inflated += len(text)
        return window[first[0] - self._offsets[lowest[0]] :]

    def _inflated(self, start: int, end: int) -> np.ndarray:
        with Path(self._path).open("rb") as file:
            file.seek(self._packed[start])
            blocks, _ = whole_blocks(file.read(self._packed[end] - self._packed[start]))
        return np.frombuffer(b"".join(inflate(blocks)), np.uint8)


Text: TypeAlias = PlainText | BlockText


def plain_text(path: str) -> PlainText:
    return PlainText(Path(path).open("rb"))


def unpack(path: str) -> PlainText:
    """A gzip file's text."""
    with pa.input_stream(path, "gzip") as stream:
        return written(iter(partial(stream.read, 2**20), b""))


def written(pieces: Iterable[bytes]) -> PlainText:
    """Some text, in a temporary file that has no name."""
    with ExitStack() as unless_whole:
        file = unless_whole.enter_context(TemporaryFile())
        file.writelines(pieces)
        unless_whole.pop_all()
    return PlainText(file)


def read_ranges(text: Text, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The bytes of some ranges, end to end. It is quickest if they ascend."""
    breaks = (np.diff(first // _WINDOW_BYTES) != 0) | (first[1:] < last[:-1])
    parts = [np.empty(0, np.uint8)]
    for a, b in pairwise(np.unique(np.r_[0, np.flatnonzero(breaks) + 1, len(first)])):
        window = text.window(first[a:b], last[a:b])
        taken = byte_ranges(window, first[a:b] - first[a], last[a:b] - first[a])
        parts.append(np.frombuffer(taken.buffers()[2], np.uint8, (last[a:b] - first[a:b]).sum()))
    return np.concatenate(parts)
