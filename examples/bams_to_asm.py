"""From alignments to ASM calls: python bams_to_asm.py [genotypes.vcf.gz a.bam b.bam ...].

Without files, some are simulated. Prints the calls as a table. Needs the 'bam' extra.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pysam

import skmeth


def simulate_files(folder: Path) -> list[Path]:
    snps, _ = skmeth.datasets.simulate_asm(n_snps=2000, depth=15)
    genotype, alt, positions = snps.layers["genotype"], snps.layers["alt"], snps.var["pos"]
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=chr1>"]
    lines.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">')
    lines.append("#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + " ".join(snps.obs_names))
    lines[-1] = lines[-1].replace(" ", "\t")
    for pos, copies in zip(positions, genotype.T, strict=True):
        calls = "\t".join(("0/0", "0/1", "1/1")[n] for n in copies)
        lines.append(f"chr1\t{pos}\t.\tA\tG\t.\tPASS\t.\tGT\t{calls}")
    (folder / "genotypes.vcf").write_text("\n".join(lines) + "\n")

    bams = [folder / f"{name}.bam" for name in snps.obs_names]
    for path, totals, alts in zip(bams, snps.X, alt, strict=True):
        with pysam.AlignmentFile(
            str(path), "wb", reference_names=["chr1"], reference_lengths=[10**8]
        ) as bam:
            for pos, total, n_alt in zip(positions, totals, alts, strict=True):
                for i, base in enumerate("G" * n_alt + "A" * (total - n_alt)):
                    line = f"r{pos}.{i}\t0\tchr1\t{pos - 2}\t60\t5M\t*\t0\t0\tTT{base}TT\tIIIII"
                    bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
        pysam.index(str(path))
    return [folder / "genotypes.vcf", *bams]


with TemporaryDirectory() as scratch:
    vcf, *bams = sys.argv[1:] or simulate_files(Path(scratch))
    snps = skmeth.io.count_alleles(bams, vcf)

table = skmeth.annotate(skmeth.ASMScreener().fit(snps), snps).var
columns = ["chrom", "pos", "ref", "alt", "allele", "p_asm", "qvalue", "alt_share", "evidence"]
table.loc[table["asm"], columns].to_csv(sys.stdout, sep="\t", index=False, float_format="%.3g")
