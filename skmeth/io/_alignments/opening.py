"""Open alignment files, and check that a reference and an index belong to them."""

import gzip
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from skmeth._extras import require
from skmeth.io._bgzf import END_BLOCK, check_whole_bgzf

if TYPE_CHECKING:
    from pysam import AlignedSegment, AlignmentFile

_CRAM_END_BYTES = 38  # the container that ends a file of version 3
_CRAM_HEADER_BYTES = 64  # at most, of a container, and 5 more for each of its slices


@contextmanager
def alignments(path: str, fasta: str | None) -> Iterator["AlignmentFile"]:
    """Open a BAM or CRAM, and name it in any error, also one that comes while reading."""
    check_whole_bgzf(path)
    with Path(path).open("rb") as file:
        is_cram = file.read(4) == b"CRAM"
    if is_cram:
        _check_cram_contigs(path, fasta)
    with blaming(path, is_cram=is_cram), _open(path, fasta) as reads:
        yield reads


def _open(path: str, fasta: str | None) -> "AlignmentFile":
    return require("pysam").AlignmentFile(path, reference_filename=fasta)


@contextmanager
def blaming(path: str, *, is_cram: bool) -> Iterator[None]:
    """Name the file in an error that comes of reading it."""
    try:
        yield
    except (OSError, ValueError, EOFError) as error:
        fix = "Give a BAM or CRAM of aligned reads; if it is one, it is damaged: copy it again"
        if is_cram:
            fix = "Give the very FASTA that it was made with; if this is it, copy the CRAM again"
        detail = str(error).strip()
        raise ValueError(f"{path} cannot be read as alignments ({detail}). {fix}.") from error


def _check_cram_contigs(path: str, fasta: str | None) -> None:
    """For a contig that the FASTA lacks, htslib would look for another reference, even online."""
    if fasta is None:
        raise ValueError(f"{path} is a CRAM. Give the reference it was aligned to as fasta=.")
    try:
        with require("pysam").FastaFile(fasta) as reference:
            lengths = dict(zip(reference.references, reference.lengths, strict=True))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{fasta} cannot be indexed ({error}), which a CRAM needs. Give a FASTA that is plain "
            "or bgzipped, and run samtools faidx on it in a folder that you can write to."
        ) from error
    with blaming(path, is_cram=True), _open(path, fasta) as reads:
        contigs = list(zip(reads.references, reads.lengths, strict=True))
    if slices := _cram_slices(path):  # contigs without reads, such as decoys, are never looked up
        _check_cram_index(path, slices)
        used = {fields[0] for fields in slices}
        contigs = [contig for number, contig in enumerate(contigs) if number in used]
    for name, length in contigs:
        if lengths.get(name) != length:
            found = "lacks it" if name not in lengths else f"has {lengths[name]}"
            raise ValueError(
                f"{path} was aligned to a contig '{name}' of {length} bases, and {fasta} {found}. "
                "Give the FASTA that the CRAM was made with, under the same contig names."
            )


def _cram_slices(path: str) -> list[list[int]]:
    """The rows of the index: contig, start, span, container offset, slice offset and size."""
    for index in (Path(f"{path}.crai"), Path(path).with_suffix(".crai")):
        if index.is_file():
            try:
                lines = gzip.decompress(index.read_bytes()).splitlines()
                return [[int(field) for field in line.split()] for line in lines]
            except (OSError, EOFError, ValueError) as error:
                raise _foreign_index(path) from error
    return []


def _check_cram_index(path: str, slices: list[list[int]]) -> None:
    """The last slice in the index must end the last container, and that the file."""
    *_, container, offset, size = max(slices, key=lambda fields: fields[3:5])
    n_slices = len({fields[4] for fields in slices if fields[3] == container})
    with Path(path).open("rb") as file:
        file.seek(container)
        stated_size = file.read(4)
        beyond = file.seek(0, os.SEEK_END) - (container + offset + size)
    ends_file = 0 < beyond <= _CRAM_END_BYTES + _CRAM_HEADER_BYTES + 5 * n_slices
    if not ends_file or stated_size != struct.pack("<i", offset + size):
        raise _foreign_index(path)


def check_index(path: str, fasta: str | None) -> None:
    """Refuse an index that is absent, or of another file. Its age says nothing, as after a copy."""
    with alignments(path, fasta) as reads:
        indexed, is_cram = reads.has_index(), reads.is_cram
        first = None if is_cram else next(reads, None)
    if not indexed:
        raise ValueError(f"{path} has no index. Run samtools sort, then samtools index.")
    if is_cram:  # whose index is checked at every opening
        return
    try:
        with _open(path, fasta) as reads:
            fits = _finds_first_reads(reads, first) and _ends_with_file(reads, path, first)
    except (OSError, ValueError) as error:
        raise _foreign_index(path) from error
    if not fits:
        raise _foreign_index(path)


def _finds_first_reads(reads: "AlignmentFile", first: "AlignedSegment | None") -> bool:
    """Whether the index leads to the file's first read, and to one on each contig that has any."""
    if first is not None and first.reference_name is not None:
        start = first.reference_start
        if next(reads.fetch(first.reference_name, start, start + 1), None) is None:
            return False
    used = [each.contig for each in reads.get_index_statistics() if each.total]
    return all(next(reads.fetch(contig), None) is not None for contig in used)


def _ends_with_file(reads: "AlignmentFile", path: str, first: "AlignedSegment | None") -> bool:
    """Where the index has the placed reads end, the unplaced must begin, or the file end."""
    unplaced = next(reads.fetch("*"), None)
    if unplaced is not None:
        return unplaced.reference_id < 0 and reads.nocoordinate > 0
    bytes_left = Path(path).stat().st_size - (reads.tell() >> 16)
    return first is None or (not reads.nocoordinate and 0 <= bytes_left <= len(END_BLOCK))


def _foreign_index(path: str) -> ValueError:
    return ValueError(
        f"The index of {path} does not belong to it: it was made for another file, or for an "
        "earlier version of this one. Run samtools index again; if that fails, the file is damaged."
    )
