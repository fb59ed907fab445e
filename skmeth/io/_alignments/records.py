"""From the bytes of BAM records to a table of reads (SAM specification, section 4.2).

Compiled code does not check its indices. So every length is checked here, once, against the record
that states it, and other modules read only the stretches that a row of ``READ`` points to.
"""

from typing import cast

import numpy as np
import pyarrow as pa

from skmeth._genome.cytosines import MINUS, PLUS, UNSTATED
from skmeth._kernels.loops import loop, step
from skmeth.io._ranges import byte_ranges

ABSENT = -1
# For a variable that is passed to a step, which a plain 0 would have compiled a second time.
START = cast(int, np.int64(0))

READ = np.dtype(
    [
        ("start", np.int64),  # on the axis; ABSENT if the read has no place
        ("end", np.int64),  # past its start, and not past its contig
        ("mate_start", np.int64),  # ABSENT unless that is on the same contig
        ("first_byte", np.int64),
        ("last_byte", np.int64),  # exclusive
        ("cigar_at", np.int64),
        ("bases_at", np.int64),  # two to a byte; their qualities follow
        ("mm_at", np.int64),  # text that ends in NUL, or ABSENT
        ("ml_at", np.int64),  # or ABSENT
        ("phase_set", np.int64),  # PS, or ABSENT
        ("contig", np.int32),  # its number in the file, or ABSENT
        ("length", np.int32),  # of SEQ
        ("n_operations", np.int32),
        ("first_operation", np.uint32),  # 16 x length + kind; 0 without a CIGAR
        ("last_operation", np.uint32),
        ("ml_length", np.int32),
        ("mm_bases", np.int32),  # MN, or ABSENT
        ("haplotype", np.int32),  # HP, or 0
        ("fragment", np.int32),  # the walker sets this, and the verdict
        ("flag", np.uint16),
        ("mapq", np.uint8),
        ("verdict", np.uint8),
        ("strand", np.int8),  # that was converted: PLUS, MINUS or UNSTATED
        ("is_split", np.bool_),  # it has an SA tag
        ("in_duplex", np.bool_),  # a nanopore read that is half of a duplex read
    ],
    align=True,
)

PAIRED, PROPER, IS_UNMAPPED, REVERSE = 0x1, 0x2, 0x4, 0x10
SECOND, IS_SECONDARY, FAILED, IS_DUPLICATE, IS_SUPPLEMENTARY = 0x80, 0x100, 0x200, 0x400, 0x800

SAME, A, C, G, T, N = 0, 1, 2, 4, 8, 15  # SAME is "=", the reference's base
BASE_CODES = np.zeros(256, np.uint8)  # by letter; 0 for any other
BASE_CODES[list(b"ACGT")] = A, C, G, T
COMPLEMENTS = np.array([int(f"{code:04b}"[::-1], 2) for code in range(16)])  # by code

SOFT_CLIP, HARD_CLIP, _LAST_OPERATION = 4, 5, 8
ON_READ, ON_REFERENCE = 0b110010011, 0b110001101  # a bit for each of MIDNSHP=X, from the right

NAME_AT = 36  # the fields before it have a fixed size
FAULTS = ("", "impossible lengths", "an impossible place", "a broken tag", "a CIGAR that misfits")
_SOUND, _BAD_LENGTHS, _BAD_PLACE, _BAD_TAG, _BAD_CIGAR = range(5)

_VALUE_BYTES = np.zeros(256, np.int64)  # by a tag's type; 0 where that does not tell
_VALUE_BYTES[list(b"AcCsSiIfd")] = 1, 1, 1, 2, 2, 4, 4, 4, 8
_CHARACTER, _TEXT, _HEX, _ARRAY, _UINT8, _UINT32 = b"AZHBCI"
_INTEGER = np.zeros(256, np.int8)  # -1 if signed
_INTEGER[list(b"CSIcsi")] = 1, 1, 1, -1, -1, -1
_MEANINGS = np.zeros(2**16, np.uint8)  # by a tag's two letters; 0 if no tally uses it
_STRAND, _XR, _MM, _ML, _MN, _HP, _PS, _SA, _CG, _DX = range(1, 11)
_MEANINGS[np.frombuffer(b"XGYDZSXRMMMmMLMl", "<u2")] = *[_STRAND] * 3, _XR, _MM, _MM, _ML, _ML
_MEANINGS[np.frombuffer(b"MNHPPSSACGdx", "<u2")] = _MN, _HP, _PS, _SA, _CG, _DX
# By first letter. Bismark and DRAGEN write XG:CT or GA; bwa-meth and BISCUIT, YD:f or r; and BSMAP,
# ZS:+ or -.
_STRANDS = np.full(256, UNSTATED, np.int8)
_STRANDS[list(b"Cf+Gr-")] = PLUS, PLUS, PLUS, MINUS, MINUS, MINUS


def five_prime_ends(reads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boundary at which each read begins to align; and would, were it not soft-clipped."""
    reverse = reads["flag"] & REVERSE > 0
    aligned = np.where(reverse, reads["end"], reads["start"])
    operation = np.where(reverse, reads["last_operation"], reads["first_operation"])
    clipped = (operation >> 4).astype(np.int64) * (operation & 15 == SOFT_CLIP)
    return aligned, aligned + np.where(reverse, clipped, -clipped)


def read_names(data: np.ndarray, reads: np.ndarray) -> pa.Array:
    """Of reads that are in the order of their bytes."""
    start = reads["first_byte"] + NAME_AT
    return byte_ranges(data, start, start + data[reads["first_byte"] + 12] - 1).cast(pa.string())


@step
def byte(data: np.ndarray, at: int) -> int:
    """With an unsigned index, the compiler joins neighbouring loads into one."""
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@step
def uint16(data: np.ndarray, at: int) -> int:
    return byte(data, at) | byte(data, at + 1) << 8


@step
def uint32(data: np.ndarray, at: int) -> int:
    return uint16(data, at) | uint16(data, at + 2) << 16


@step
def uint64(data: np.ndarray, at: int) -> int:
    """As the signed number that has the same bits."""
    return uint32(data, at) | uint32(data, at + 4) << 32


@step
def _int32(data: np.ndarray, at: int) -> int:
    return (uint32(data, at) ^ 2**31) - 2**31


@step
def base_at(data: np.ndarray, bases_at: int, offset: int) -> int:
    return byte(data, bases_at + (offset >> 1)) >> (4 - 4 * (offset & 1)) & 15


@step
def quality_at(data: np.ndarray, read: np.record, offset: int) -> int:
    return byte(data, read.bases_at + (read.length + 1 >> 1) + offset)


@step
def from_ends(read: np.record, offset: int) -> tuple[int, int]:
    """How many bases were sequenced before one, and after it."""
    left, right = offset, read.length - 1 - offset
    if read.first_operation & 15 == HARD_CLIP:
        left += read.first_operation >> 4
    if read.last_operation & 15 == HARD_CLIP:
        right += read.last_operation >> 4
    return (right, left) if read.flag & REVERSE else (left, right)


@step
def is_trimmed(read: np.record, offset: int, trim: np.ndarray) -> bool:
    """Whether a base is among those to leave out, given as mates x (5', 3')."""
    before, after = from_ends(read, offset)
    mate = 1 if read.flag & SECOND else 0
    return before < trim[mate, 0] or after < trim[mate, 1]


@loop
def count_records(data: np.ndarray) -> int:
    """How many records the bytes hold whole; one that is too short to be any ends the count."""
    at = count = START
    while at + 4 <= len(data):
        size = 4 + uint32(data, at)
        if at + size > len(data):
            break
        at, count = at + size, count + 1
        if size < NAME_AT:
            break
    return count


@loop
def parse_records(data: np.ndarray, bounds: np.ndarray, reads: np.ndarray) -> int:
    """Fill a row for each record that was counted, and return the first fault among ``FAULTS``."""
    at = START
    for i in range(len(reads)):
        read = reads[i]
        read.first_byte = at
        read.last_byte = at + 4 + uint32(data, at)
        fault = _parse(data, bounds, read)
        if fault:
            return fault
        at = read.last_byte
    return _SOUND


@step
def _parse(data: np.ndarray, bounds: np.ndarray, read: np.record) -> int:
    at = read.first_byte
    if read.last_byte - at < NAME_AT:
        return _BAD_LENGTHS
    contig, position = _int32(data, at + 4), _int32(data, at + 8)
    name_bytes, length = byte(data, at + 12), _int32(data, at + 20)
    mate_contig, mate_position = _int32(data, at + 24), _int32(data, at + 28)
    read.mapq = byte(data, at + 13)
    read.n_operations = uint16(data, at + 16)
    read.flag = uint16(data, at + 18)
    read.length = length
    read.cigar_at = at + NAME_AT + name_bytes
    read.bases_at = read.cigar_at + 4 * read.n_operations
    tags_at = read.bases_at + (length + 1 >> 1) + length
    if name_bytes == 0 or length < 0 or tags_at > read.last_byte:
        return _BAD_LENGTHS
    lowest, highest = min(contig, mate_contig), max(contig, mate_contig)
    if min(lowest, position) < ABSENT or highest >= len(bounds):
        return _BAD_PLACE
    if not _parse_tags(data, tags_at, read):
        return _BAD_TAG
    span = _parse_cigar(data, read)
    if span < 0:
        return _BAD_CIGAR

    read.contig = read.start = read.end = read.mate_start = ABSENT
    if contig == ABSENT or position == ABSENT:
        read.flag |= IS_UNMAPPED
        return _SOUND
    origin, limit = bounds[contig, 0], bounds[contig, 1]
    if origin + position >= limit:
        return _SOUND if read.flag & IS_UNMAPPED else _BAD_PLACE
    read.contig = contig
    read.start = origin + position
    read.end = min(read.start + max(span, 1), limit)
    if mate_contig == contig:
        read.mate_start = origin + mate_position
    return _SOUND


@step
def _parse_cigar(data: np.ndarray, read: np.record) -> int:
    """The reference bases that a read spans, or -1. An unmapped read's CIGAR means nothing."""
    if read.flag & IS_UNMAPPED:
        read.n_operations = 0
    read.first_operation = read.last_operation = 0
    if read.n_operations == 0:
        return 0
    on_read = on_reference = highest = 0
    for i in range(read.n_operations):
        operation = uint32(data, read.cigar_at + 4 * i)
        kind, length = operation & 15, operation >> 4
        on_read += length * (ON_READ >> kind & 1)
        on_reference += length * (ON_REFERENCE >> kind & 1)
        highest = max(highest, kind)
    read.first_operation = uint32(data, read.cigar_at)
    read.last_operation = uint32(data, read.cigar_at + 4 * read.n_operations - 4)
    fits = highest <= _LAST_OPERATION and (read.length == 0 or read.length == on_read)
    return on_reference if fits else -1


@step
def _parse_tags(data: np.ndarray, at: int, read: np.record) -> bool:
    """Note the tags that tallies use. False if any tag passes the end of the record."""
    read.mm_at = read.ml_at = read.mm_bases = read.phase_set = ABSENT
    read.ml_length = read.haplotype = 0
    read.strand = UNSTATED
    read.is_split = read.in_duplex = False
    end, read_conversion = read.last_byte, UNSTATED
    while at < end:
        if at + 4 > end:
            return False
        tag, kind, value = _MEANINGS[uint16(data, at)], byte(data, at + 2), at + 3
        at = _value_end(data, kind, value, end)
        if at > end:
            return False
        if not tag:
            continue
        if _INTEGER[kind]:
            _note_number(read, tag, _integer(data, kind, value))
        elif kind == _ARRAY:
            _note_array(data, read, tag, value)
        elif (kind == _TEXT) | (kind == _CHARACTER):
            if tag == _STRAND and read.strand == UNSTATED:
                read.strand = _STRANDS[byte(data, value)]
            elif tag == _XR:
                read_conversion = _STRANDS[byte(data, value)]
            elif tag == _MM and kind == _TEXT:
                read.mm_at = value
            elif tag == _SA:
                read.is_split = True
    if read_conversion != UNSTATED and read.strand != UNSTATED:
        # A read runs backwards if it shows the other conversion than its strand, whatever its flag.
        read.flag = read.flag & ~REVERSE | REVERSE * (read_conversion != read.strand)
    return True


@step
def _value_end(data: np.ndarray, kind: int, at: int, end: int) -> int:
    """Where a tag's value ends; past ``end`` if it does not, or is of no known type."""
    size = _VALUE_BYTES[kind]
    if size:
        return at + size
    if (kind == _TEXT) | (kind == _HEX):
        while at + 8 <= end and not _has_nul(uint64(data, at)):
            at += 8
        while at < end and byte(data, at):
            at += 1
        return at + 1
    if kind == _ARRAY and at + 5 <= end and _VALUE_BYTES[byte(data, at)]:
        return at + 5 + _VALUE_BYTES[byte(data, at)] * uint32(data, at + 1)
    return end + 1


@step
def _has_nul(word: int) -> bool:
    """Adding 127 to a byte's low bits sets its high bit, unless they are all 0."""
    low_bits = 0x7F7F7F7F7F7F7F7F
    return (word & low_bits) + low_bits | word | low_bits != -1


@step
def _integer(data: np.ndarray, kind: int, at: int) -> int:
    size = _VALUE_BYTES[kind]
    number = byte(data, at) if size == 1 else uint16(data, at) if size == 2 else uint32(data, at)
    sign = (_INTEGER[kind] < 0) << 8 * size - 1
    return (number ^ sign) - sign


@step
def _note_number(read: np.record, tag: int, number: int) -> None:
    if tag == _MN:
        read.mm_bases = number
    elif tag == _HP:
        read.haplotype = number
    elif tag == _PS:
        read.phase_set = number
    elif tag == _DX:
        read.in_duplex = number == -1


@step
def _note_array(data: np.ndarray, read: np.record, tag: int, at: int) -> None:
    kind, count = byte(data, at), uint32(data, at + 1)
    if tag == _ML and kind == _UINT8:
        read.ml_at, read.ml_length = at + 5, count
    # A CIGAR of over 65,535 operations is in a tag, and one that clips all is in its place.
    is_cigar = tag == _CG and kind == _UINT32 and read.n_operations > 0
    if is_cigar and uint32(data, read.cigar_at) == 16 * read.length + SOFT_CLIP:
        read.cigar_at, read.n_operations = at + 5, count


@loop
def next_candidate(data: np.ndarray, n_contigs: int) -> int:
    """The first offset at which a whole record might start, or the length."""
    for start in range(len(data) - NAME_AT):
        name_end = start + NAME_AT + byte(data, start + 12)
        contig, mate_contig = _int32(data, start + 4), _int32(data, start + 24)
        fits = name_end <= start + 4 + uint32(data, start) <= len(data)
        is_placed = (min(contig, mate_contig) >= ABSENT) & (max(contig, mate_contig) < n_contigs)
        if fits and is_placed and byte(data, name_end - 1) == 0 and byte(data, name_end - 2) > 0:
            return start
    return len(data)
