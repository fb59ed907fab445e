"""BGZF: gzip in small blocks, which tabix and faidx can index (SAM specification, section 4.1)."""

import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from skmeth._extras import require

_HEADER = b"\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff\x06\x00BC\x02\x00"
END_BLOCK = _HEADER + b"\x1b\x00\x03\x00" + bytes(8)
_BLOCK_BYTES = 0xFF00  # htslib's choice, at which a block that does not compress still fits
MAX_BLOCK_BYTES = 2**16
_LEVEL = 4  # on BED, over twice as fast as zlib's default, for 4% more bytes
# Writers differ in the six bytes for the time and the system. The block's size, less 1, follows.
_BLOCK_START = re.compile(
    re.escape(_HEADER[:4]) + b".{6}" + re.escape(_HEADER[10:]) + b"(..)", re.DOTALL
)
_OPENING_BYTES = len(_HEADER) + 2


def is_bgzf(path: str) -> bool:
    with Path(path).open("rb") as file:
        return bool(_BLOCK_START.match(file.read(_OPENING_BYTES)))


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
    blocks: list[memoryview] = []
    view, at = memoryview(data), 0
    while opening := _BLOCK_START.match(data, at):
        end = at + 1 + int.from_bytes(opening[1], "little")
        if end > len(data):
            return blocks, data[at:]
        blocks.append(view[at:end])
        at = end
    if len(data) - at >= _OPENING_BYTES:
        raise ValueError("a block does not start where the last one ends")
    return blocks, data[at:]


def inflate(blocks: Iterable[memoryview]) -> list[bytearray]:
    """Each block's bytes. libdeflate checks their number and their checksum."""
    deflate = require("deflate")
    try:
        return [deflate.gzip_decompress(block, MAX_BLOCK_BYTES) for block in blocks]
    except deflate.DeflateError as error:
        raise ValueError("a block fails its checksum") from error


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
    body = zlib.compress(data, _LEVEL, wbits=-zlib.MAX_WBITS)
    footer = struct.pack("<II", zlib.crc32(data), len(data))
    size = _OPENING_BYTES + len(body) + len(footer)
    return _HEADER + struct.pack("<H", size - 1) + body + footer
