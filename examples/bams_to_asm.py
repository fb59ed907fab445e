"""From alignments to ASM calls: python bams_to_asm.py [genotypes.vcf.gz a.bam b.bam ...].

Without files, some are simulated. Prints the calls as a table. Needs the 'bam' extra.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from make_files import write_enrichment, write_genome

import skmeth

with TemporaryDirectory() as scratch:
    if sys.argv[1:]:
        vcf, *bams = map(Path, sys.argv[1:])
    else:
        write_enrichment(Path(scratch), write_genome(Path(scratch)))
        vcf, bams = Path(scratch, "genotypes.vcf"), sorted(Path(scratch).glob("sample*.bam"))
    snps = skmeth.io.count_alleles(bams, vcf)

table = skmeth.annotate(skmeth.ASMScreener().fit(snps), snps).var  # results, and the alleles
columns = ["chrom", "pos", "ref", "alt", "allele", "p_asm", "qvalue", "alt_share", "evidence"]
table.loc[table["asm"], columns].to_csv(sys.stdout, sep="\t", index=False, float_format="%.3g")
