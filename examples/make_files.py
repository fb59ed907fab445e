"""Write simulated input files to try the readers on: python make_files.py [folder].

Needs the 'bam' extra. The folder is "demo" by default.
"""

import re
import sys
from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
from anndata import AnnData

from skmeth import datasets

LENGTH, READ = 600_000, 30

# The long reads have a small genome of their own.
STRETCH, LONG_READ, DEPTH, PEOPLE = 40_000, 4000, 24, 8
SNPS = np.arange(2000, STRETCH - 2000, 2000)
IMPRINTED, FOLLOWS_ALLELE = 10_000, 26_000  # the SNPs at the middle of each kind of ASM


def write_bam(path: Path, reads: Iterable[tuple[int, str]], tags: str = "") -> None:
    """From each read's 0-based start and bases, in order."""
    with pysam.AlignmentFile(
        str(path), "wb", reference_names=["chr1"], reference_lengths=[LENGTH]
    ) as bam:
        for i, (start, bases) in enumerate(reads):
            line = f"read{i}\t0\tchr1\t{start + 1}\t60\t{READ}M\t*\t0\t0\t{bases}\t{'I' * READ}"
            bam.write(pysam.AlignedSegment.fromstring(line + tags, bam.header))
    pysam.index(str(path))


def write_vcf(
    path: Path, samples: Iterable[str], snps: Iterable[tuple[int, str, str, Iterable[int]]]
) -> None:
    """From each SNP's position, REF, ALT and the samples' copies of ALT."""
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=chr1>"]
    lines.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">')
    lines.append("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]))
    for pos, ref, alt, copies in snps:
        calls = "\t".join(("0/0", "0/1", "1/1")[n] for n in copies)
        lines.append(f"chr1\t{pos}\t.\t{ref}\t{alt}\t.\tPASS\t.\tGT\t{calls}")
    path.write_text("\n".join(lines) + "\n")


def write_enrichment(folder: Path, genome: str) -> None:
    snps, _ = datasets.simulate_asm(n_snps=2000, depth=15)
    starts = 100 + 250 * np.arange(snps.n_vars)
    alts = ["G" if genome[start] == "A" else "A" for start in starts]
    refs = [genome[start] for start in starts]
    records = zip(starts + 1, refs, alts, snps.layers["genotype"].T, strict=True)
    write_vcf(folder / "genotypes.vcf", snps.obs_names, records)
    for name, totals, on_alt in zip(snps.obs_names, snps.X, snps.layers["alt"], strict=True):
        reads = (
            (start, base + genome[start + 1 : start + READ])
            for start, alt, total, n_alt in zip(starts, alts, totals, on_alt, strict=True)
            for base in alt * n_alt + genome[start] * (total - n_alt)
        )
        write_bam(folder / f"{name}.bam", reads)
    (folder / "cnvs.bed").write_text("chr1\t0\t20000\tsample1\n")


def write_digest(folder: Path, genome: str) -> None:
    cuts = [hit.start() + 1 for hit in re.finditer("CCGG", genome[:-READ])]
    tags, _ = datasets.simulate_methylseq(len(cuts), 1, 20, sites_per_region=1)
    for name, counts in (("liver_HpaII", tags.X[0]), ("control_MspI", tags.var["mspi"])):
        write_bam(
            folder / f"{name}.bam",
            ((cut, genome[cut : cut + READ]) for cut in np.repeat(cuts, counts)),
        )


def write_calls(folder: Path, cpgs: AnnData) -> None:
    for name, total, mc in zip(cpgs.obs_names, cpgs.X, cpgs.layers["mc"], strict=True):
        rows = cpgs.var[["chrom", "pos"]].assign(
            end=cpgs.var["pos"], percent=100 * mc / np.maximum(total, 1), mc=mc, rest=total - mc
        )
        path = folder / f"{name}.bismark.cov.gz"
        rows[total > 0].to_csv(path, sep="\t", header=False, index=False)
    pd.DataFrame(cpgs.obs).to_csv(folder / "samples.csv", index_label="sample")


def write_bisulfite(folder: Path) -> None:
    """Calls, and a VCF in which the first sample has lost one CpG in a hundred."""
    cpgs, _ = datasets.simulate_regions(n_sites=2000, n_samples=(3, 3), depth=30)
    write_calls(folder, cpgs)
    snps = [(pos, "C", "T", [1, 0, 0, 0, 0, 0]) for pos in cpgs.var["pos"][::100]]
    write_vcf(folder / "bisulfite.vcf", cpgs.obs_names, snps)


def write_study(folder: Path) -> list[Path]:
    """The sheet and the calls of two groups that differ over some regions. One label is wrong."""
    cpgs, _ = datasets.simulate_regions(10_000, n_samples=(5, 5))
    cpgs.obs.loc["sample0", "group"] = "group1"
    folder.mkdir(exist_ok=True)
    write_calls(folder, cpgs)
    return [folder / "samples.csv", *sorted(folder.glob("*.cov.gz"))]


def write_converted_reads(folder: Path, genome: str) -> None:
    """Reads of the top strand, 70% methylated at CpGs, but for an artefact in their first bases."""
    rng, reads = np.random.default_rng(0), []
    for start in np.sort(rng.integers(5000, size=3000)):
        kept = (rng.random(READ) < 0.7) & (np.arange(READ) >= 3)
        bases = (
            "T" if base == "C" and not (kept[i] and genome[start + i + 1] == "G") else base
            for i, base in enumerate(genome[start : start + READ])
        )
        reads.append((start, "".join(bases)))
    write_bam(folder / "colon.bam", reads, "\tXG:Z:CT")


def write_long_reads(path: Path, genome: np.ndarray, alleles: np.ndarray, seed: int) -> None:
    """One person's, tagged by haplotype. ``alleles`` is haplotypes x SNPs, and True for ALT."""
    rng = np.random.default_rng(seed)
    cpgs = np.flatnonzero((genome[:-1] == "C") & (genome[1:] == "G"))
    levels = np.full((2, len(cpgs)), 0.85)
    levels[rng.integers(2), abs(cpgs - IMPRINTED) < 700] = 0.05
    levels[
        np.ix_(alleles[:, SNPS.searchsorted(FOLLOWS_ALLELE)], abs(cpgs - FOLLOWS_ALLELE) < 500)
    ] = 0.3
    haplotypes = np.array([genome, genome])
    haplotypes[:, SNPS] = np.where(alleles, "T", "A")

    starts = np.sort(rng.integers(STRETCH - LONG_READ, size=DEPTH * STRETCH // LONG_READ))
    with pysam.AlignmentFile(
        path, "wb", reference_names=["chr1"], reference_lengths=[STRETCH]
    ) as bam:
        for number, start in enumerate(starts):
            side = int(rng.integers(2))
            bases = haplotypes[side, start : start + LONG_READ]
            own = (cpgs >= start) & (cpgs < start + LONG_READ)
            methylated = rng.random(own.sum()) < levels[side, own] + rng.normal(0, 0.1)
            skips = np.diff(np.cumsum(bases == "C")[cpgs[own] - start], prepend=0) - 1
            line = f"read{number} 0 chr1 {start + 1} 60 {LONG_READ}M * 0 0 {''.join(bases)} *"
            read = pysam.AlignedSegment.fromstring(line.replace(" ", "\t"), bam.header)
            read.set_tag("MM", f"C+m?,{','.join(map(str, skips))};")
            read.set_tag("ML", array("B", np.where(methylated, 250, 5)))
            read.set_tag("HP", side + 1)
            bam.write(read)
    pysam.index(str(path))


def write_nanopore(folder: Path) -> tuple[Path, Path, list[Path]]:
    """The paths of a genome, of a VCF, and of each person's long reads."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    genome = rng.choice(list("ACGT"), STRETCH, p=[0.34, 0.16, 0.16, 0.34])
    genome[SNPS] = "A"
    fasta, vcf = folder / "genome.fa", folder / "snps.vcf"
    fasta.write_text(f">chr1\n{''.join(genome)}\n")
    bams = [folder / f"person{number}.bam" for number in range(PEOPLE)]
    alleles = rng.random((PEOPLE, 2, len(SNPS))) < 0.5
    for number, bam in enumerate(bams):
        write_long_reads(bam, genome, alleles[number], number)
    records = (
        (at + 1, "A", "T", copies) for at, copies in zip(SNPS, alleles.sum(1).T, strict=True)
    )
    write_vcf(vcf, [bam.stem for bam in bams], records)
    return fasta, vcf, bams


def write_genome(folder: Path) -> str:
    genome = "".join(np.random.default_rng(0).choice(list("ACGT"), LENGTH))
    (folder / "genome.fa").write_text(f">chr1\n{genome}\n")
    pysam.faidx(str(folder / "genome.fa"))
    return genome


def make_files(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    genome = write_genome(folder)
    write_enrichment(folder, genome)
    write_digest(folder, genome)
    write_bisulfite(folder)
    write_converted_reads(folder, genome)
    write_nanopore(folder / "nanopore")


if __name__ == "__main__":
    target = Path(sys.argv[1] if sys.argv[1:] else "demo")
    make_files(target)
    print(*sorted(target.iterdir()), sep="\n")
