"""BGZF: gzip in small blocks, which tabix and faidx can index (SAM specification, section 4.1)."""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

_HEADER = b"\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff\x06\x00BC\x02\x00"
END_BLOCK = _HEADER + b"\x1b\x00\x03\x00" + bytes(8)
_BLOCK_BYTES = 0xFF00  # htslib's choice, at which a block that does not compress still fits


def is_bgzf(path: str) -> bool:
    with Path(path).open("rb") as file:
        opening = file.read(len(_HEADER))
    return opening[:4] == _HEADER[:4] and opening[12:] == _HEADER[12:]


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
