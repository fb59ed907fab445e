"""ASM from reads: python allelic_reads.py [genome.fa genotypes.vcf.gz a.bam b.bam ...].

Without files, nanopore reads of eight people are simulated. Prints the called regions, and draws
the strongest in allelic.png. Needs the 'bam' and 'plot' extras.
"""

import sys
from array import array
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pysam

import skmeth

LENGTH, READ, DEPTH, PEOPLE = 40_000, 4000, 24, 8
SNPS = np.arange(2000, LENGTH - 2000, 2000)
IMPRINTED, FOLLOWS_ALLELE = 10_000, 26_000  # the SNPs at the middle of each kind of ASM


def write_reads(path: Path, genome: np.ndarray, alleles: np.ndarray, seed: int) -> None:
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

    starts = np.sort(rng.integers(LENGTH - READ, size=DEPTH * LENGTH // READ))
    with pysam.AlignmentFile(
        path, "wb", reference_names=["chr1"], reference_lengths=[LENGTH]
    ) as bam:
        for number, start in enumerate(starts):
            side = int(rng.integers(2))
            bases = haplotypes[side, start : start + READ]
            own = (cpgs >= start) & (cpgs < start + READ)
            methylated = rng.random(own.sum()) < levels[side, own] + rng.normal(0, 0.1)
            skips = np.diff(np.cumsum(bases == "C")[cpgs[own] - start], prepend=0) - 1
            line = f"read{number} 0 chr1 {start + 1} 60 {READ}M * 0 0 {''.join(bases)} *"
            read = pysam.AlignedSegment.fromstring(line.replace(" ", "\t"), bam.header)
            read.set_tag("MM", f"C+m?,{','.join(map(str, skips))};")
            read.set_tag("ML", array("B", np.where(methylated, 250, 5)))
            read.set_tag("HP", side + 1)
            bam.write(read)
    pysam.index(str(path))


def write_files(folder: Path) -> tuple[Path, Path, list[Path]]:
    """The paths of a genome, of a table of genotypes, and of each person's reads."""
    rng = np.random.default_rng(0)
    genome = rng.choice(list("ACGT"), LENGTH, p=[0.34, 0.16, 0.16, 0.34])
    genome[SNPS] = "A"
    fasta, genotypes = folder / "genome.fa", folder / "genotypes.csv"
    fasta.write_text(f">chr1\n{''.join(genome)}\n")
    table = pd.DataFrame({"chrom": "chr1", "pos": SNPS + 1, "ref": "A", "alt": "T"})
    bams = [folder / f"person{number}.bam" for number in range(PEOPLE)]
    for number, bam in enumerate(bams):
        alleles = rng.random((2, len(SNPS))) < 0.5
        table[bam.stem] = np.array(["0/0", "0/1", "1/1"])[alleles.sum(0)]
        write_reads(bam, genome, alleles, number)
    table.to_csv(genotypes, index=False)
    return fasta, genotypes, bams


def report(fasta: Path, genotypes: Path, bams: list[Path]) -> None:
    loci = skmeth.io.count_allelic_methylation(bams, genotypes, fasta=fasta)
    fitted = skmeth.AllelicMethylation().fit(loci)
    columns = ["chrom", "start", "end", "ref_level", "alt_level", "kind", "p_allele", "qvalue"]
    fitted.regions_[columns].to_csv(sys.stdout, sep="\t", index=False, float_format="%.3g")

    snp = fitted.results_["log_odds"].idxmax()
    differences = skmeth.annotate(fitted, loci).to_df("difference")[snp]
    bam = bams[differences.abs().argmax()]
    calls = skmeth.io.read_allelic_calls(bam, snp, genotypes, fasta=fasta, flank=1500)
    skmeth.plotting.reads_by_allele(calls).figure.set_size_inches(9, 4.8)
    plt.savefig("allelic.png", dpi=80)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            fasta, genotypes, *bams = map(Path, sys.argv[1:])
        else:
            fasta, genotypes, bams = write_files(Path(scratch))
        report(fasta, genotypes, bams)
