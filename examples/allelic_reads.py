"""ASM from reads: python allelic_reads.py [genome.fa genotypes.vcf.gz a.bam b.bam ...].

Without files, nanopore reads of eight people are simulated. Prints the called regions, and draws
the strongest in allelic.png. Needs the 'bam' and 'plot' extras.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from make_files import write_nanopore

import skmeth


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
            fasta, genotypes, bams = write_nanopore(Path(scratch))
        report(fasta, genotypes, bams)
