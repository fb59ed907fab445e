"""BGZF: gzip in small blocks, which tabix and faidx can index (SAM specification, section 4.1)."""

import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from skmeth._extras import require

_HEADER = b"\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff\x06\x00BC\x02\x00"
END_BLOCK = _HEADER + b"\x1b\x00\x03\x00" + bytes(8)
_BLOCK_BYTES = 0xFF00  # htslib's choice, at which a block that does not compress still fits
_MAX_BLOCK_BYTES = 2**16
# Writers differ in the six bytes for the time and the system. The block's size, less 1, follows.
_BLOCK_START = re.compile(re.escape(_HEADER[:4]) + b".{6}" + re.escape(_HEADER[10:]), re.DOTALL)


def is_bgzf(path: str) -> bool:
    with Path(path).open("rb") as file:
        return bool(_BLOCK_START.match(file.read(len(_HEADER))))


def is_gzip(path: str) -> bool:
    """Whether a file is gzip of any kind, whatever its name."""
    with Path(path).open("rb") as file:
        return file.read(2) == _HEADER[:2]


def check_whole_bgzf(path: str) -> None:
    """A file that was cut between blocks is valid gzip, and only its missing end block shows it."""
    if not is_bgzf(path):
        return
    with Path(path).open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - len(END_BLOCK), 0))
        if file.read() != END_BLOCK:
            raise ValueError(
                f"{path} is truncated: it lacks the block that ends every bgzip file. Copy it "
                "again, or rerun the step that wrote it."
            )


def first_block(data: bytes) -> int:
    """Where a block starts, in bytes from the middle of a file; or their length."""
    found = _BLOCK_START.search(data)
    return found.start() if found else len(data)


def whole_blocks(data: bytes) -> tuple[list[memoryview], bytes]:
    """The blocks with which the bytes begin, and what is left of the next."""
    blocks, view, at = [], memoryview(data), 0
    while at + len(_HEADER) + 2 <= len(data):
        if not _BLOCK_START.match(data, at):
            raise ValueError("a block does not start where the last one ends")
        end = at + 1 + struct.unpack_from("<H", data, at + len(_HEADER))[0]
        if end > len(data):
            break
        blocks.append(view[at:end])
        at = end
    return blocks, data[at:]


def inflate(blocks: Iterable[memoryview]) -> np.ndarray:
    """The blocks' bytes, end to end. libdeflate checks each one's size and checksum."""
    deflate = require("deflate")
    try:
        parts = [deflate.gzip_decompress(block, _MAX_BLOCK_BYTES) for block in blocks]
    except deflate.DeflateError as error:
        raise ValueError("a block fails its checksum") from error
    return np.frombuffer(bytearray().join(parts), np.uint8)


def bgzf_blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Compress the pieces, taken end to end."""
    waiting = b""
    for piece in pieces:
        waiting += piece
        full = len(waiting) - len(waiting) % _BLOCK_BYTES
        for start in range(0, full, _BLOCK_BYTES):
            yield _block(waiting[start : start + _BLOCK_BYTES])
        waiting = waiting[full:]
    if waiting:
        yield _block(waiting)
    yield END_BLOCK


def _block(data: bytes) -> bytes:
    body = zlib.compress(data, wbits=-zlib.MAX_WBITS)
    footer = struct.pack("<II", zlib.crc32(data), len(data))
    size = len(_HEADER) + 2 + len(body) + len(footer)
    return _HEADER + struct.pack("<H", size - 1) + body + footer
