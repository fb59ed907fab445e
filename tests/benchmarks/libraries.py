"""Methylation libraries as sorted and indexed BAM files: simulated, or real ones repeated."""

from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pysam
from pyarrow import csv

A, C, G, T = b"ACGT"
LETTERS = np.array([A, C, G, T], np.uint8)
QUALITIES = np.array([37] * 17 + [25, 25, 11], np.uint8)  # as NovaSeq bins them
PAIRS_AT_ONCE = 5000


class Genome(NamedTuple):
    fasta: Path
    bases: np.ndarray
    level: np.ndarray  # at each base; both cytosines of a CpG have the same

    def levels_at(self, adata):
        return self.level[adata.var["pos"].to_numpy() - 1]


def genome(folder, size, rng, cpg_share=0.01, level=0.7):
    """Random bases, with CpGs as rare as in a mammal. Levels are bimodal, in runs of 500 bases."""
    bases = rng.choice(LETTERS, size, p=[0.29, 0.21, 0.21, 0.29])
    cpgs = np.flatnonzero((bases[:-1] == C) & (bases[1:] == G))
    lost = rng.random(len(cpgs)) > cpg_share / 0.21**2
    bases[cpgs[lost]] = T
    cpgs = cpgs[~lost]
    levels = np.zeros(size, np.float32)
    levels[cpgs] = levels[cpgs + 1] = rng.beta(level, 1 - level, size // 500 + 1)[cpgs // 500]
    (folder / "genome.fa").write_bytes(b">chr1\n" + bases.tobytes() + b"\n")
    return Genome(folder / "genome.fa", bases, levels)


def sheared(reference, n_fragments, rng, length=100):
    """Each fragment's start and end."""
    start = rng.integers(0, len(reference.bases) - 4 * length, n_fragments)
    return start, start + rng.integers(length, 4 * length, n_fragments)


def digested(reference, n_fragments, rng, length=100):
    """The same after MspI, with the ends filled in."""
    cuts = np.flatnonzero(
        (np.lib.stride_tricks.sliding_window_view(reference.bases, 4) == list(b"CCGG")).all(axis=1)
    )
    selected = np.flatnonzero((np.diff(cuts) >= length) & (np.diff(cuts) < 8 * length))
    chosen = rng.choice(selected, n_fragments)
    return cuts[chosen] + 1, cuts[chosen + 1] + 3


def bisulfite(path, reference, fragments, rng, *, flag=0, **chemistry):
    """Directional pairs, as Bismark writes them. ``flag`` marks all but the first at each place."""
    pairs = pd.DataFrame(dict(zip(("start", "end"), fragments, strict=True)))
    pairs["top"] = rng.random(len(pairs)) < 0.5
    pairs["flag"] = flag * pairs.duplicated()
    sam = path.with_suffix(".sam")
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with pa.output_stream(str(sam)) as out:
        out.write(f"@SQ\tSN:chr1\tLN:{len(reference.bases)}\n".encode())
        for first in range(0, len(pairs), PAIRS_AT_ONCE):
            some = pairs[first : first + PAIRS_AT_ONCE]
            csv.write_csv(
                _records(some, *_sequenced(reference, some, rng, **chemistry)), out, options
            )
    pysam.sort("-o", str(path), str(sam))
    pysam.index(str(path))
    return path


def _sequenced(reference, pairs, rng, length=100, repaired=0, conversion=0.995, other=None):
    """The starts, bases and qualities of both mates.

    End repair erases the last ``repaired`` bases of each strand. ``other`` is a second haplotype.
    """
    start, end, top = (pairs[key].to_numpy()[:, None, None] for key in ("start", "end", "top"))
    at = np.concatenate([start, end - length], axis=1) + np.arange(length)
    beside = np.where(top, at + 1, at - 1) % len(reference.bases)
    bases, neighbours = reference.bases[at], reference.bases[beside]
    if other is not None:
        on_other = rng.random(top.shape) < 0.5
        bases = np.where(on_other, other[at], bases)
        neighbours = np.where(on_other, other[beside], neighbours)

    # A number for each fragment and place, so that mates agree.
    draws = rng.random(2**16)[(rng.integers(2**16, size=top.shape) + at) % 2**16]
    methylated = (draws < reference.level[at]) & (neighbours == np.where(top, G, C))
    methylated &= np.where(top, end - 1 - at, at - start) >= repaired
    converted = (bases == np.where(top, C, G)) & ~methylated & (draws > 1 - conversion)
    bases = np.where(converted, np.where(top, T, A).astype(np.uint8), bases)
    quality = rng.choice(QUALITIES, bases.shape)
    wrong = rng.random(bases.shape) < (10 ** (-np.arange(41) / 10))[quality]
    bases[wrong] = rng.choice(LETTERS, wrong.sum())
    return at[:, :, 0], bases, quality


def _records(pairs, starts, bases, quality):
    n, length, top = starts.size, bases.shape[2], pairs["top"].to_numpy()[:, None]

    def text(letters):
        return pa.array(letters.reshape(n, length).view(f"S{length}")[:, 0]).cast(pa.string())

    columns = [
        np.repeat([f"A00123:45:HXXXXDSXY:1:{number}" for number in pairs.index], 2),
        (np.where(top, [99, 147], [163, 83]) + pairs[["flag"]].to_numpy()).ravel(),
        pa.repeat("chr1", n),
        starts.ravel() + 1,
        np.full(n, 42),
        pa.repeat(f"{length}M", n),
        pa.repeat("=", n),
        starts[:, ::-1].ravel() + 1,
        ((np.diff(starts) + length) * [1, -1]).ravel(),
        text(bases),
        text(quality + 33),
        np.where(top, ["XR:Z:CT", "XR:Z:GA"], ["XR:Z:GA", "XR:Z:CT"]).ravel(),
        np.repeat(np.where(top, "XG:Z:CT", "XG:Z:GA"), 2),
    ]
    return pa.table(columns, names=list("abcdefghijklm"))


def long_reads(path, reference, n_reads, rng, *, length=10_000, codes="m", indel_every=400):
    """Reads with a call at each of their CpGs, and a deletion of one base now and then."""
    size = len(reference.bases)
    with pysam.AlignmentFile(
        str(path), "wb", reference_names=["chr1"], reference_lengths=[size]
    ) as out:
        for number, start in enumerate(np.sort(rng.integers(0, size - 2 * length, n_reads))):
            runs = rng.geometric(1 / indel_every, max(length // indel_every, 1))
            at = start + np.arange(runs.sum()) + np.repeat(np.arange(len(runs)), runs)
            bases, reverse = reference.bases[at], number % 2
            cpgs = np.flatnonzero((bases[:-1] == C) & (bases[1:] == G)) + reverse
            cpgs = cpgs[::-1] if reverse else cpgs
            ranks = np.cumsum(bases[::-1] == G)[::-1] if reverse else np.cumsum(bases == C)
            skips = "".join(f",{skip}" for skip in np.diff(ranks[cpgs], prepend=0) - 1)
            doubt = (255 * rng.beta(0.4, 4, len(cpgs))).astype(np.uint8)
            chance = np.where(rng.random(len(cpgs)) < reference.level[at[cpgs]], ~doubt, doubt)
            chances = [chance if code == "m" else np.minimum(doubt, ~chance) // 2 for code in codes]

            read = pysam.AlignedSegment(out.header)
            read.query_name, read.flag, read.mapping_quality = f"read{number}", 16 * reverse, 60
            read.reference_id, read.reference_start = 0, start
            read.query_sequence = bases.tobytes().decode()
            read.query_qualities = array("B", rng.integers(10, 41, len(at), np.uint8).tobytes())
            read.cigarstring = "1D".join(f"{run}M" for run in runs)
            read.set_tag("MM", "".join(f"C+{code}?{skips};" for code in codes))
            read.set_tag("ML", array("B", np.concatenate(chances).tobytes()))
            out.write(read)
    pysam.index(str(path))
    return path


def repeated(path, bam, fasta, megabytes):
    """A small real BAM over and over, each copy on its own contig. Returns it and its FASTA.

    A contig holds only the stretches that reads cover. Without a FASTA, the reads give its bases.
    """
    with pysam.AlignmentFile(str(bam)) as file:
        reads = [read for read in file if not read.is_unmapped]
    start, end = np.array([(read.reference_start, read.reference_end) for read in reads]).T
    covered = np.zeros(end.max(), bool)
    for own in map(slice, start, end):
        covered[own] = True
    if fasta is None:
        bases = np.full(len(covered), A, np.uint8)
        for read in filter(lambda read: read.query_sequence, reads):
            offset, at = np.transpose(read.get_aligned_pairs(matches_only=True))
            bases[at] = np.frombuffer(read.query_sequence.encode(), np.uint8)[offset]
    else:
        with pysam.FastaFile(str(fasta)) as file:
            bases = np.frombuffer(file.fetch(reads[0].reference_name).encode(), np.uint8)
    contig, kept = bases[: len(covered)][covered].tobytes().decode(), np.flatnonzero(covered)
    for read in reads:
        places = kept.searchsorted([read.reference_start, read.next_reference_start])
        read.reference_start, read.next_reference_start = places

    names = [f"copy{i}" for i in range(1 + int(megabytes * 1e6 / bam.stat().st_size))]
    path.with_name("genome.fa").write_text("".join(f">{name}\n{contig}\n" for name in names))
    header = pysam.AlignmentHeader.from_references(names, [len(contig)] * len(names))
    reads = [pysam.AlignedSegment.from_dict(_on_first_copy(read), header) for read in reads]
    with pysam.AlignmentFile(str(path), "wb", header=header) as out:
        for number in range(len(names)):
            for read in reads:
                read.reference_id = read.next_reference_id = number
                out.write(read)
    pysam.index(str(path))
    return path, path.with_name("genome.fa")


def _on_first_copy(read):
    return read.to_dict() | {"ref_name": "copy0", "next_ref_name": "="}
