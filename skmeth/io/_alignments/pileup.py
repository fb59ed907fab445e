"""Count reads in one alignment file. Worker processes run this, so it imports little."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from skmeth._extras import require

_FLAGGED = {0x4: "unmapped", 0x100: "secondary", 0x200: "qc_fail", 0x400: "duplicate"}
_PAIRED, _PROPER, _REVERSE, _DUPLICATE, _SUPPLEMENTARY = 0x1, 0x2, 0x10, 0x400, 0x800
_ALIGNED, _QUERY_ONLY, _REFERENCE_ONLY, _SOFT_CLIP = (0, 7, 8), (1, 4), (2, 3), 4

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
        if flag & 0x704:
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


@contextmanager
def alignments(path: str, fasta: str | None) -> Iterator[Any]:
    """Open a BAM or CRAM, and name it in any error, also one that comes while reading."""
    pysam = require("pysam")
    with Path(path).open("rb") as file:
        if file.read(4) == b"CRAM" and fasta is None:  # else htslib would look for it online
            raise ValueError(f"{path} is a CRAM. Give the reference it was aligned to as fasta=.")
    try:
        with pysam.AlignmentFile(path, reference_filename=fasta) as reads:
            yield reads
    except (OSError, ValueError, pysam.SamtoolsError) as error:
        raise ValueError(
            f"{path} cannot be read as alignments ({str(error).strip()}). If it is empty or "
            "truncated, copy it again; else give a BAM or CRAM, and for CRAM its own FASTA."
        ) from error


def pile_up(
    path: str, fasta: str | None, snps: dict[str, Snps], filters: Filters
) -> tuple[list[int], list[int], Counter[str]]:
    """REF and ALT fragments by SNP, and why each other read over a SNP did not count."""
    ref: list[int] = []
    alt: list[int] = []
    left_out: Counter[str] = Counter()
    with TemporaryDirectory() as folder, alignments(path, fasta):
        # samtools picks out the reads over SNPs, so that Python never sees the rest.
        bed, picked = Path(folder, "snps.bed"), str(Path(folder, "reads.bam"))
        bed.write_text("".join(f"{c}\t{p}\t{p + 1}\n" for c in snps for p in snps[c].positions))
        options = ["-u", "-M", "-L", str(bed), "-o", picked, *(["-T", fasta] if fasta else [])]
        pysam = require("pysam")
        pysam.view(*options, path, catch_stdout=False)
        pysam.index(picked)
        with pysam.AlignmentFile(picked) as reads:
            for contig, sites in snps.items():
                for i, fragments in enumerate(
                    _fragments(reads.fetch(contig), sites, filters, left_out)
                ):
                    bases = [b for b, quality in fragments.values() if quality >= filters.min_baseq]
                    ref.append(bases.count(sites.ref[i]) + bases.count("="))
                    alt.append(bases.count(sites.alt[i]))
                    left_out["low_baseq"] += len(fragments) - len(bases)
                    left_out["other_allele"] += len(bases) - ref[-1] - alt[-1]
    return ref, alt, left_out


def _fragments(
    reads: Iterator[Any], snps: Snps, filters: Filters, left_out: Counter[str]
) -> Iterator[dict[Any, tuple[str, int]]]:
    """For each SNP in turn, every fragment's base and its quality."""
    positions, done = snps.positions, 0
    waiting: dict[int, dict[Any, tuple[str, int]]] = {}
    for serial, read in enumerate(reads):
        start, flag = read.reference_start, read.flag
        while done < len(positions) and positions[done] < start:
            yield waiting.pop(done, {})
            done += 1
        last = bisect_left(positions, read.reference_end or start + 1, done)
        if reason := filters.objection(flag, read.mapping_quality):
            left_out[reason] += last - done
            continue
        sequence, qualities, cigar = read.query_sequence, read.query_qualities, read.cigartuples
        # Unpaired reads are fragments of their own, even where merged runs repeat a name.
        fragment = (
            read.query_name if flag & (_PAIRED | _SUPPLEMENTARY) or read.has_tag("SA") else serial
        )
        for i in range(done, last):
            at = _query_offset(cigar, positions[i] - start) if sequence and cigar else None
            if at is None:
                left_out["no_base"] += 1
                continue
            call = sequence[at], qualities[at] if qualities else 255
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


def _reconcile(one: tuple[str, int], other: tuple[str, int]) -> tuple[str, int]:
    """Overlapping mates, by htslib's rule; but a tie counts for neither allele."""
    if one[0] == other[0]:
        return one[0], min(one[1] + other[1], 200)
    if one[1] == other[1]:
        return "N", one[1]
    base, quality = max(one, other, key=lambda call: call[1])
    return base, int(0.8 * quality)


def five_prime_ends(
    path: str, fasta: str, filters: Filters
) -> tuple[dict[str, Counter[tuple[bool, int, int]]], Counter[str]]:
    """By contig, the reads at each (is reverse, 5' boundary, bases clipped there)."""
    left_out: Counter[str] = Counter()
    with alignments(path, fasta) as reads:
        ends: list[Counter[tuple[bool, int, int]]] = [Counter() for _ in reads.references]
        for read in reads.fetch(until_eof=True):
            flag = read.flag
            reason = filters.objection(flag, read.mapping_quality)
            if reason or flag & _SUPPLEMENTARY:
                left_out[reason or "supplementary"] += 1
                continue
            reverse = bool(flag & _REVERSE)
            operation, length = read.cigartuples[-reverse]
            end = read.reference_end if reverse else read.reference_start
            ends[read.reference_id][reverse, end, length * (operation == _SOFT_CLIP)] += 1
        return {
            name: each for name, each in zip(reads.references, ends, strict=True) if each
        }, left_out
