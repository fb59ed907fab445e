"""The time and memory of counting by allele, and of testing a genome's loci."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import libraries
import numpy as np
import pandas as pd
import pysam
from measure import isolated, measure
from reads import cpu_seconds

import skmeth
from skmeth import datasets, io

SNP_SPACING = 1000  # a person has a heterozygous SNP in about 1,500 bases
LOCI, PIECE = 1_000_000, 5000


def heterozygous_snps(reference, rng):
    """A table of them, and the second haplotype."""
    at = np.arange(SNP_SPACING, len(reference.bases), SNP_SPACING)
    ref = reference.bases[at]
    alt = libraries.LETTERS[
        (np.searchsorted(libraries.LETTERS, ref) + rng.integers(1, 4, len(at))) % 4
    ]
    other = reference.bases.copy()
    other[at] = alt
    alleles = {"ref": ref.view("S1").astype(str), "alt": alt.view("S1").astype(str)}
    return pd.DataFrame({"chrom": "chr1", "pos": at + 1, **alleles, "x": "0/1"}), other


def tagged(bam, rng):
    """The reads with HP tags, in phase blocks of a megabase."""
    out = bam.with_name("tagged.bam")
    with pysam.AlignmentFile(bam) as reads, pysam.AlignmentFile(out, "wb", template=reads) as copy:
        for read in reads:
            read.set_tag("HP", int(rng.integers(1, 3)))
            read.set_tag("PS", read.reference_start // 10**6)
            copy.write(read)
    return out.replace(bam)


def allelic_counting():
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as name:
        folder = Path(name)
        reference = libraries.genome(folder, 3_000_000, rng)
        snps, other = heterozygous_snps(reference, rng)
        fragments = libraries.sheared(reference, 450_000, rng)
        short = libraries.bisulfite(folder / "x.bam", reference, fragments, rng, other=other)
        (folder / "long").mkdir()
        long = libraries.long_reads(folder / "long/x.bam", reference, 9000, rng, indel_every=60)
        tagged(long, rng)
        pysam.index(str(long))
        options = {"fasta": reference.fasta, "n_jobs": 1}
        for reads, bam, variants in (
            ("bisulfite", short, snps),
            ("nanopore", long, snps),
            ("nanopore", long, None),
        ):
            plain = cpu_seconds(io.count_methylation, bam, **options)
            by_allele = cpu_seconds(io.count_allelic_methylation, bam, variants, **options)
            loci = io.count_allelic_methylation(bam, variants, **options)
            matrices = [loci.X, *(m for key, m in loci.layers.items() if key)]
            yield {
                "reads": reads,
                "loci": "tiles" if variants is None else "SNPs",
                "CPU seconds": by_allele,
                "over count_methylation's": by_allele / plain,
                "bytes a locus": sum(m.nbytes for m in matrices) // loci.n_vars,
            }


def _fit_a_genome(kind):
    piece, _ = datasets.simulate_allelic_methylation(PIECE, 10, 15, loci=kind)
    skmeth.AllelicMethylation().fit(piece)  # which loads the compiled code
    n = LOCI // PIECE
    var = pd.concat([piece.var] * n, ignore_index=True).rename(index=str)
    var["chrom"] = pd.Categorical(np.repeat(np.arange(n), PIECE))
    layers = {key: np.tile(matrix, n) for key, matrix in piece.layers.items() if key}
    loci = anndata.AnnData(np.tile(piece.X, n), piece.obs, var, layers=layers)
    before = time.process_time()
    found = measure(skmeth.AllelicMethylation().fit, loci)
    return found.seconds, time.process_time() - before, found.peak_mb


def allelic_testing():
    for kind in ("snps", "tiles"):
        seconds, cpu, peak = isolated(_fit_a_genome, kind)
        yield {
            f"{LOCI:,} x 10 people": kind,
            "seconds": seconds,
            "CPU seconds": cpu,
            "peak MB, with the counts": peak,
        }


TABLES = [allelic_counting, allelic_testing]
