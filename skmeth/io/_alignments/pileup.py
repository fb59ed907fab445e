"""Count reads in one alignment file. Worker processes run this, so it imports little."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from skmeth._extras import require
from skmeth.io._alignments.opening import alignments

if TYPE_CHECKING:
    from pysam import AlignedSegment

Call: TypeAlias = tuple[str, int]  # a base, and its quality
Fragments: TypeAlias = dict[str | int | None, Call]  # by name, or by number if unpaired

_WRITE_FAILURE = re.compile("no space|quota|too large|writ(e|ing)|closing", re.IGNORECASE)
_NO_QUALITY = 255
_MAX_SUMMED_QUALITY = 200  # htslib's, for mates that agree
_DISPUTED_SHARE = 0.8  # htslib's: what the better of two mates that disagree keeps of its quality
_FLAGGED = {0x4: "unmapped", 0x100: "secondary", 0x200: "qc_fail", 0x400: "duplicate"}
_ANY_FLAGGED = sum(_FLAGGED)
_PAIRED = 0x1
_PROPER = 0x2
_REVERSE = 0x10
_DUPLICATE = 0x400
_SUPPLEMENTARY = 0x800

# CIGAR operations
_ALIGNED = (0, 7, 8)
_QUERY_ONLY = (1, 4)
_REFERENCE_ONLY = (2, 3)
_SOFT_CLIP = 4

READ_REASONS = (*_FLAGGED.values(), "improper_pair", "low_mapq")
ALLELE_REASONS = (*READ_REASONS, "no_base", "same_fragment", "low_baseq", "other_allele")
TAG_REASONS = (*READ_REASONS, "supplementary", "off_site", "weaker_strand")


class Filters(NamedTuple):
    min_mapq: int
    min_baseq: int = 0
    keep_duplicates: bool = True
    proper_pairs: bool = False

    def objection(self, flag: int, mapq: int) -> str | None:
        """Why a read is left out, if it is."""
        if flag & _ANY_FLAGGED:
            for bit, reason in _FLAGGED.items():
                if flag & bit and not (bit == _DUPLICATE and self.keep_duplicates):
                    return reason
        if self.proper_pairs and flag & (_PAIRED | _PROPER) == _PAIRED:
            return "improper_pair"
        return "low_mapq" if mapq < self.min_mapq else None


class Snps(NamedTuple):
    """SNPs of one contig, by ascending 0-based position."""

    positions: list[int]
    ref: str
    alt: str


class Pile(NamedTuple):
    """REF and ALT fragments by SNP, and why each other read over a SNP did not count."""

    ref: list[int]
    alt: list[int]
    left_out: Counter[str]


class Ends(NamedTuple):
    """By contig, the reads at each (is reverse, 5' boundary, bases clipped there)."""

    by_contig: dict[str, Counter[tuple[bool, int, int]]]
    left_out: Counter[str]


def pile_up(path: str, fasta: str | None, snps: dict[str, Snps], filters: Filters) -> Pile:
    """Count the SNPs, contig after contig in the order given."""
    piles = {}
    left_out: Counter[str] = Counter()
    with TemporaryDirectory() as folder:
        picked = _pick_reads(path, fasta, snps, Path(folder))
        with require("pysam").AlignmentFile(picked) as reads:
            for contig, own in groupby(reads, lambda read: read.reference_name):
                piles[contig] = _pile_contig(own, snps[contig], filters, left_out)
    pile = Pile([], [], left_out)
    for contig, sites in snps.items():
        none = [0] * len(sites.positions)
        counted = piles.get(contig, Pile(none, none, left_out))
        pile.ref.extend(counted.ref)
        pile.alt.extend(counted.alt)
    return pile


def _pick_reads(path: str, fasta: str | None, snps: dict[str, Snps], folder: Path) -> str:
    """samtools copies out the reads over SNPs, so that Python never sees the rest."""
    pysam = require("pysam")
    bed, picked = folder / "snps.bed", str(folder / "reads.bam")
    rows = (f"{contig}\t{p}\t{p + 1}\n" for contig in snps for p in snps[contig].positions)
    try:
        bed.write_text("".join(rows))
    except OSError as error:
        raise _no_room(error) from error
    options = ["-u", "-M", "-L", str(bed), "-o", picked, *(["-T", fasta] if fasta else [])]
    with alignments(path, fasta):
        try:
            pysam.view(*options, path, catch_stdout=False)
            return picked
        except pysam.SamtoolsError as error:
            if not _WRITE_FAILURE.search(str(error).replace(path, "")):
                raise
            failure = error
    raise _no_room(failure) from failure


def _no_room(error: Exception) -> OSError:
    return OSError(
        f"Temporary files cannot be written in {gettempdir()} ({str(error).strip()}). If that disk "
        "is full, free some space, or choose another with TMPDIR."
    )


def _pile_contig(
    reads: Iterable["AlignedSegment"], snps: Snps, filters: Filters, left_out: Counter[str]
) -> Pile:
    pile = Pile([], [], left_out)
    for i, fragments in enumerate(_fragments(reads, snps, filters, left_out)):
        bases = [base for base, quality in fragments.values() if quality >= filters.min_baseq]
        pile.ref.append(bases.count(snps.ref[i]) + bases.count("="))
        pile.alt.append(bases.count(snps.alt[i]))
        left_out["low_baseq"] += len(fragments) - len(bases)
        left_out["other_allele"] += len(bases) - pile.ref[-1] - pile.alt[-1]
    return pile


def _fragments(
    reads: Iterable["AlignedSegment"], snps: Snps, filters: Filters, left_out: Counter[str]
) -> Iterator[Fragments]:
    """For each SNP in turn, every fragment's base and its quality."""
    positions = snps.positions
    done = 0
    waiting: dict[int, Fragments] = {}
    for serial, read in enumerate(reads):
        start, flag = read.reference_start, read.flag
        while done < len(positions) and positions[done] < start:
            yield waiting.pop(done, {})
            done += 1
        last = bisect_left(positions, read.reference_end or start + 1, done)
        if reason := filters.objection(flag, read.mapping_quality):
            left_out[reason] += last - done
            continue
        sequence = read.query_sequence
        qualities = read.query_qualities
        cigar = read.cigartuples
        # Unpaired reads are fragments of their own, even where merged runs repeat a name.
        has_parts = flag & (_PAIRED | _SUPPLEMENTARY) or read.has_tag("SA")
        fragment = read.query_name if has_parts else serial
        for i in range(done, last):
            at = _query_offset(cigar, positions[i] - start) if cigar else None
            if at is None or not sequence:
                left_out["no_base"] += 1
                continue
            call = sequence[at], qualities[at] if qualities else _NO_QUALITY
            seen = waiting.setdefault(i, {})
            if fragment in seen:
                left_out["same_fragment"] += 1
                call = _reconcile(seen[fragment], call)
            seen[fragment] = call
    for i in range(done, len(positions)):
        yield waiting.pop(i, {})


def _query_offset(cigar: list[tuple[int, int]], offset: int) -> int | None:
    """Where a read holds the base that is ``offset`` past its start; None in a gap."""
    query = 0
    for operation, length in cigar:
        if operation in _QUERY_ONLY:
            query += length
        elif operation in _ALIGNED or operation in _REFERENCE_ONLY:
            if offset < length:
                return query + offset if operation in _ALIGNED else None
            offset -= length
            query += length * (operation in _ALIGNED)
    return None


def _reconcile(one: Call, other: Call) -> Call:
    """Overlapping mates, by htslib's rule; but a tie counts for neither allele."""
    if one[0] == other[0]:
        return one[0], min(one[1] + other[1], _MAX_SUMMED_QUALITY)
    if one[1] == other[1]:
        return "N", one[1]
    base, quality = max(one, other, key=lambda call: call[1])
    return base, int(_DISPUTED_SHARE * quality)


def five_prime_ends(path: str, fasta: str, filters: Filters) -> Ends:
    left_out: Counter[str] = Counter()
    with alignments(path, fasta) as reads:
        ends: list[Counter[tuple[bool, int, int]]] = [Counter() for _ in reads.references]
        for read in reads.fetch(until_eof=True):
            flag = read.flag
            reason = filters.objection(flag, read.mapping_quality)
            cigar = None if reason else read.cigartuples
            if flag & _SUPPLEMENTARY or not cigar:
                left_out[reason or ("supplementary" if cigar else "unmapped")] += 1
                continue
            reverse = bool(flag & _REVERSE)
            operation, length = cigar[-1] if reverse else cigar[0]
            end = (read.reference_end or 0) if reverse else read.reference_start
            clipped = length if operation == _SOFT_CLIP else 0
            ends[read.reference_id][reverse, end, clipped] += 1
        by_contig = zip(reads.references, ends, strict=True)
        return Ends({name: each for name, each in by_contig if each}, left_out)
