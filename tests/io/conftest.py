from functools import cache
from subprocess import run

import numpy as np
import pysam
import pytest


@pytest.fixture
def genome(tmp_path):
    """A random contig named chr1, and the path of its FASTA."""
    sequence = "".join(np.random.default_rng(0).choice(list("ACGT"), 20_000))
    (tmp_path / "genome.fa").write_text(f">chr1 random\n{sequence}\n")
    return sequence, tmp_path / "genome.fa"


@pytest.fixture
def save(tmp_path):
    """From rows whose fields are parted by spaces to a file with tabs."""

    def write(name, *rows):
        (tmp_path / name).write_text("".join(row.replace(" ", "\t") + "\n" for row in rows))
        return tmp_path / name

    return write


@pytest.fixture
def real_reads(data, tmp_path):
    """A real BAM and its FASTA, cut off where the reads end: the rest is N, and slow to read."""

    def files(name):
        bam, fasta = data / "reads" / name, tmp_path / "cut.fa"
        with pysam.AlignmentFile(str(bam)) as reads:
            end, contig = max((read.reference_end or 0, read.reference_name) for read in reads)
        with pysam.FastaFile(str(bam.with_name("ref.from_md.fa.gz"))) as whole:
            fasta.write_text(f">{contig}\n{whole.fetch(contig, 0, end + 1000)}\n")
        return bam, fasta

    return files


@pytest.fixture
def write_bam(tmp_path):
    """From (name, flag, 1-based start, MAPQ, CIGAR, bases, qualities) to a sorted, indexed BAM."""

    def write(name, reads, sample=None, contig="chr1"):
        lines = [f"@SQ\tSN:{contig}\tLN:20000", *([f"@RG\tID:1\tSM:{sample}"] if sample else [])]
        lines += [
            f"{n}\t{f}\t{contig}\t{p}\t{q}\t{c}\t*\t0\t0\t{s}\t{b}" for n, f, p, q, c, s, b in reads
        ]
        (tmp_path / "reads.sam").write_text("\n".join(lines) + "\n")
        pysam.sort("-o", str(tmp_path / name), str(tmp_path / "reads.sam"))
        pysam.index(str(tmp_path / name))
        return tmp_path / name

    return write


@pytest.fixture
def write_vcf(tmp_path):
    """From records whose fields are parted by spaces, less ID, QUAL and INFO."""

    def write(samples, *records, contig="chr1"):
        lines = [
            "##fileformat=VCFv4.2",
            f"##contig=<ID={contig}>",
            '##FILTER=<ID=low,Description="">',
            '##INFO=<ID=END,Number=1,Type=Integer,Description="">',
        ]
        lines += [
            f'##FORMAT=<ID={t},Description="">'
            for t in (
                "GT,Number=1,Type=String",
                "AD,Number=R,Type=Integer",
                "FT,Number=1,Type=String",
            )
        ]
        lines.append(
            "\t".join(
                [
                    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO",
                    *(["FORMAT", *samples] if samples else []),
                ]
            )
        )
        for pos, ref, alt, status, *calls in map(str.split, records):
            lines.append("\t".join([contig, pos, ".", ref, alt, ".", status, ".", *calls]))
        (tmp_path / "variants.vcf").write_text("\n".join(lines) + "\n")
        return tmp_path / "variants.vcf"

    return write


@pytest.fixture
def align(tmp_path, program):
    @cache
    def index(fasta):
        run([program("bowtie2-build"), fasta, f"{fasta}.index"], check=True, capture_output=True)
        return f"{fasta}.index"

    def bowtie2(fasta, name, *reads):
        run(
            [program("bowtie2"), "-x", index(fasta), *reads, "-S", tmp_path / name],
            check=True,
            capture_output=True,
        )
        return tmp_path / name

    return bowtie2
