"""Alignments whose index, reference or surroundings are at fault, and records that mislead."""

import gzip
import os
import shutil

import pandas as pd
import pysam
import pytest

from skmeth import io


def reads_at(*starts, n=1):
    return [(f"r{p}_{i}", 0, p, 60, "3M", "AAA", "III") for p in starts for i in range(n)]


def count(bam, *positions, **options):
    snps = pd.DataFrame({"chrom": "chr1", "pos": positions, "ref": "A", "alt": "G"})
    return io.count_alleles(bam, snps, heterozygous=True, n_jobs=1, **options).X[0].tolist()


UNPLACED = [("u", 4, 0, 0, "*", "AAA", "III")]


@pytest.mark.parametrize(
    ("indexed", "actual"),
    [
        (reads_at(5, n=3000), reads_at(5, 17_000, n=3000)),
        (reads_at(5, 17_000, n=3000), reads_at(5, n=3000)),
        (reads_at(5), reads_at(5, 17_000)),
        (reads_at(5, 17_000), reads_at(5)),
        (reads_at(17_005), reads_at(11_005)),
        (reads_at(5) + UNPLACED, reads_at(5, 17_000) + UNPLACED),
        ([], reads_at(5)),
    ],
)
def test_an_index_of_another_file(write_bam, indexed, actual):
    bam = write_bam("x.bam", actual)
    shutil.copy(f"{write_bam('old.bam', indexed)}.bai", f"{bam}.bai")
    with pytest.raises(ValueError, match=r"index of .*x\.bam does not belong"):
        count(bam, 5, 17_000)


@pytest.mark.parametrize("extra", [[], UNPLACED])
def test_an_index_that_is_only_older(write_bam, extra):
    bam, empty = (
        write_bam("x.bam", reads_at(5, 17_000, n=3000) + extra),
        write_bam("empty.bam", extra),
    )
    os.utime(f"{bam}.bai", (0, 0))
    assert count([bam, empty], 5, 17_000) == [3000, 3000]


def test_a_contig_over_512_mb(save, tmp_path):
    sam = save("x.sam", "@SQ SN:chr1 LN:900000000", "r 0 chr1 800000000 60 3M * 0 0 AAA III")
    pysam.sort("--write-index", "-o", str(tmp_path / "x.bam"), str(sam))
    assert count(tmp_path / "x.bam", 7, 800_000_001) == [0, 1]


@pytest.fixture
def write_cram(save, tmp_path, monkeypatch):
    (tmp_path / "nowhere").mkdir()
    for name in ("REF_PATH", "REF_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "nowhere"))
    fasta = save("whole.fa", ">chr1", "A" * 50, ">decoy", "C" * 50)

    def write(name, n_reads):
        reads = (f"r{i} 0 chr1 5 60 3M * 0 0 AAA III" for i in range(n_reads))
        sam = save("x.sam", "@SQ SN:chr1 LN:50", "@SQ SN:decoy LN:50", *reads)
        pysam.sort("--write-index", "--reference", str(fasta), "-o", str(tmp_path / name), str(sam))
        return tmp_path / name

    return write


def test_a_cram_needs_its_own_contigs_and_index(write_cram, save):
    cram, fasta = write_cram("x.cram", 2), save("no_decoy.fa", ">chr1", "A" * 50)
    assert count(cram, 5, fasta=fasta) == [2]
    for name, rows, message in [
        ("a.fa", (">1", "A" * 50), "lacks it"),
        ("b.fa", (">chr1", "A" * 40), "has 40"),
    ]:
        with pytest.raises(ValueError, match=f"contig 'chr1' of 50 bases.*{message}"):
            count(cram, 5, fasta=save(name, *rows))
    larger = write_cram("y.cram", 25_000)
    assert count(larger, 5, fasta=fasta) == [25_000]
    shutil.copy(f"{cram}.crai", f"{larger}.crai")
    with pytest.raises(ValueError, match="does not belong"):
        count(larger, 5, fasta=fasta)


def test_another_build(write_bam, save, genome):
    bam = write_bam("x.bam", reads_at(5, 90))
    with pytest.raises(ValueError, match=r"20000 bases in .* and 20001 in"):
        count(bam, 5, fasta=save("long.fa", ">chr1", "A" * 20_001))
    short = save("short.fa", ">chr1", "AAAAAAAACCGG")
    with pytest.raises(ValueError, match="FASTA is truncated"):
        count(bam, 5, 90, fasta=short)
    with pytest.raises(ValueError, match="FASTA is truncated"):
        io.count_tags(bam, None, short)
    with pytest.raises(ValueError, match="lies beyond the 20000 bases"):
        count(bam, 5, 20_001)
    with pytest.raises(ValueError, match="Hardly any read"):
        io.count_tags(write_bam("y.bam", reads_at(*range(1, 5000))), None, genome[1])
    with pytest.raises(ValueError, match="Align both to one genome build"):
        io.count_tags(bam, save("z.sam", "@SQ SN:1 LN:19000"), genome[1])


def test_people_named_by_their_files_or_in_the_sheet(write_bam, write_vcf):
    bams = [write_bam(name, reads_at(5)) for name in ("x.bam", "y_rep2.bam")]
    vcf = write_vcf(["run/y.sorted.bam", "x.bam"], "5 A G . GT 0/1 0/0")
    assert io.count_alleles(bams, vcf, n_jobs=1).layers["genotype"].tolist() == [[0], [1]]
    sheet = pd.DataFrame({"sample": ["x", "y_rep2"], "person": ["y", "y"]})
    assert io.count_alleles(bams, vcf, obs=sheet, n_jobs=1).layers["genotype"].tolist() == [
        [1],
        [1],
    ]
    with pytest.raises(ValueError, match="is of 'z'"):
        io.count_alleles(bams, vcf, obs=sheet.assign(person=["y", "z"]))


def test_split_records_and_filters(write_vcf):
    vcf = write_vcf(
        "ab",
        "10 A G . GT 1/0 0/1", "10 A AT . GT 0/1 0/0",
        "20 A * . GT 0/1 0/0", "20 A G . GT 1/0 0/1",
        "30 A T low GT 0/1 0/0", "30 A G . GT 1/0 0/1",
        "40 A G . GT:FT 0/1:low 0/1:PASS",
        "50 A G . GT 0/1 0/1", "50 A G . GT 1/1 0/1",
        "60 A G PASS;GENOTYPED GT:FT ./. 0/1",
        "70 A G PASS;low GT 0/1 0/1",
    )  # fmt: skip
    found = io.read_genotypes(vcf)
    assert found.var["pos"].tolist() == [10, 20, 30, 40, 50, 60]
    assert found.layers["genotype"].tolist() == [[-1] * 6, [1] * 6]


def test_a_masked_reference_suits_faidx_and_spares_its_source(save, write_vcf, tmp_path):
    fasta, vcf = save("g.fa", ">chr1", "TAT"), write_vcf("x", "2 A G . GT 0/1")
    io.write_masked_reference(fasta, vcf, tmp_path / "masked.fa.gz")
    with pysam.FastaFile(str(tmp_path / "masked.fa.gz")) as masked:
        assert masked.fetch("chr1") == "TCT"
    with pytest.raises(ValueError, match="being read"):
        io.write_masked_reference(fasta, vcf, fasta)


def test_a_vcf_in_plain_gzip(write_vcf, tmp_path):
    (tmp_path / "a.vcf.gz").write_bytes(
        gzip.compress(write_vcf("x", "2 A G . GT 0/1").read_bytes())
    )
    assert io.read_genotypes(tmp_path / "a.vcf.gz").layers["genotype"].tolist() == [[1]]
