import re

import numpy as np
import pandas as pd
import pysam
import pytest

from skmeth import SiteFilter, io


def read(name, bases, flag=0, start=99, mapq=60, cigar="3M", qualities="III"):
    return name, flag, start, mapq, cigar, bases, qualities


def test_every_read_is_counted_once_or_accounted_for(write_bam, write_vcf):
    reads = [
        *(read(f"deep{i}", "TAT") for i in range(9000)),
        read("no qualities".replace(" ", "_"), "TGT", qualities="*"),
        read("clipped", "CCG", start=100, cigar="2S1M"),
        read("inserted", "TCG", cigar="1M1I1M"),
        read("spliced_onto", "TTG", start=50, cigar="2M48N1M"),
        read("mates", "TGT", flag=99), read("mates", "TGT", flag=147),
        read("dispute", "TGT", flag=99), read("dispute", "TAT", flag=147, qualities="I5I"),
        read("spliced_over", "TTG", start=50, cigar="2M90N1M"),
        read("deleted", "TTG", cigar="1M1D2M"),
        read("other", "TCT"), read("faint", "TGT", qualities="I#I"), read("lost", "TGT", mapq=3),
        read("a", "TGT", flag=1024), read("b", "TGT", flag=512), read("c", "TGT", flag=256), read("d", "TGT", flag=65),
    ]  # fmt: skip
    bam = write_bam("x.bam", reads, contig="1")
    vcf = write_vcf("x", "100 A G . GT 0/1", "5000 C T . GT 1/1", "6000 C CT . GT 0/1")
    snps = io.count_alleles(bam, vcf)
    assert (snps.X.tolist(), snps.layers["alt"].tolist()) == ([[9006, 0]], [[6, 0]])
    assert snps.layers["genotype"].tolist() == [[1, 2]]
    left_out = snps.obs.filter(like="left_out").iloc[0]
    assert left_out.sum() + snps.X.sum() == len(reads)
    assert (left_out["left_out_no_base"], left_out["left_out_same_fragment"]) == (2, 2)
    assert snps.uns["variants_left_out"] == {"not_a_snp": 1}
    lenient = io.count_alleles(
        bam, vcf, min_mapq=0, min_baseq=0, keep_duplicates=True, proper_pairs=False
    )
    assert lenient.layers["alt"][0, 0] == 10


def test_samples_are_matched_by_name_never_by_order(write_bam, write_vcf):
    reads = [read("r", "TAT")]
    bams = [
        write_bam("lane1.bam", reads, sample="p10"),
        write_bam("p10_rep2.bam", reads),
        write_bam("z.bam", reads),
    ]
    vcf = write_vcf(["p1", "p10"], "100 A G . GT 0/0 0/1")
    snps = io.count_alleles(bams, vcf, people={"z": "p1"}, n_jobs=2)
    assert snps.obs["person"].to_dict() == {"lane1": "p10", "p10_rep2": "p10", "z": "p1"}
    assert snps.layers["genotype"].ravel().tolist() == [1, 1, 0]
    with pytest.raises(ValueError, match=r"z\.bam is of sample 'z'.*people="):
        io.count_alleles(bams, vcf)


def test_the_fasta_checks_ref_and_flags_cpgs(write_bam, write_vcf, tmp_path):
    (tmp_path / "g.fa").write_text(">1\nCGATGCAA\n")
    bam = write_bam("x.bam", [read("r", "CGA", start=1)])
    records = [
        "1 C T . GT 0/1",
        "3 A T . GT 0/1",
        "4 T C . GT 0/1",
        "7 A G . GT 0/1",
        "8 A C . GT 0/1",
    ]
    snps = io.count_alleles(bam, write_vcf("x", *records), fasta=tmp_path / "g.fa")
    assert snps.var["cpg"].tolist() == [True, False, True, True, False]
    with pytest.raises(ValueError, match=r"g\.fa contradicts the REF allele .* chr1:3"):
        io.count_alleles(bam, write_vcf("x", "3 G T . GT 0/1"), fasta=tmp_path / "g.fa")


def test_bad_files_are_named(write_bam, write_vcf, tmp_path):
    bam = write_bam("x.bam", [read(f"r{i}", "TAT") for i in range(3000)])
    for records, message in [
        (("x", "9000 A G . GT 0/1"), r"No read in .*x\.bam"),
        (("", "100 A G ."), r"variants\.vcf has no genotypes"),
        (("x", "100 A GT . GT 0/1"), r"variants\.vcf has no biallelic SNP"),
    ]:
        with pytest.raises(ValueError, match=message):
            io.count_alleles(bam, write_vcf(*records))
    assert io.count_alleles(bam, write_vcf("", "100 A G ."), heterozygous=True).X.sum() == 3000
    with pytest.raises(ValueError, match=r"x\.bam has none of the SNPs' contigs"):
        io.count_alleles(bam, write_vcf("x", "100 A G . GT 0/1", contig="scaffold"))
    vcf, whole = write_vcf("x", "100 A G . GT 0/1"), bam.read_bytes()
    for content in (b"", whole[:-100], b"just text\n"):
        bam.write_bytes(content)
        with pytest.raises(ValueError, match=r"x\.bam (cannot be read as alignments|is truncated)"):
            io.count_alleles(bam, vcf)
    bam.write_bytes(whole)
    (tmp_path / "x.bam.bai").unlink()
    with pytest.raises(ValueError, match=r"x\.bam has no index"):
        io.count_alleles(bam, vcf)


def test_replicate_arrays_and_cnvs(write_vcf, tmp_path):
    first = io.read_genotypes(write_vcf("ab", *(f"{p} A G . GT 0/1 0/0" for p in (10, 20, 30))))
    second = pd.DataFrame({"chr": 1, "pos": [30, 20, 10], "b": ["0", "NC", "0"], "a": [2, 1, 1]})
    agreed = io.drop_discordant(first, second)
    assert agreed.layers["genotype"].tolist() == [[1, 1, -1], [0, 0, 0]]

    (tmp_path / "calls.rawcnv").write_text(
        "chr1:10-20   numsnp=2  length=11  state2,cn=1 my runs/b.txt startsnp=x endsnp=y\n"
    )
    (tmp_path / "calls.bed").write_text("1\t9\t20\tb\n")
    for cnvs in (
        tmp_path / "calls.rawcnv",
        tmp_path / "calls.bed",
        {"b": pd.DataFrame({"chrom": [1], "start": 9, "end": 29})},
    ):
        assert io.mask_cnvs(agreed, cnvs).layers["genotype"].tolist() == [[1, 1, -1], [-1, -1, 0]]
    assert first.layers["genotype"].min() == 0
    with pytest.raises(ValueError, match="none of which is among"):
        io.mask_cnvs(agreed, {"c": tmp_path / "calls.bed"})


def test_a_simulated_read_counts_only_over_its_own_snp(write_bam, write_vcf):
    snps = io.read_genotypes(write_vcf("x", "100 A G . GT 0/1", "103 A G . GT 0/1"))
    placed = [
        ("1:100:ref:0:+", 0, 99, 60, "6M"),
        ("chr1:100:alt:0:-", 16, 95, 60, "6M"),
        ("chr1:103:alt:0:+", 0, 99, 60, "6M"),
        ("chr1:100:ref:1:+", 0, 101, 60, "6M"),
        ("chr1:100:ref:2:+", 0, 97, 60, "3M1D3M"),
        ("chr1:100:ref:3:+", 0, 99, 19, "6M"),
        ("chr1:100:ref:4:+", 2048, 99, 60, "6M"),
        ("chr1:101:ref:0:+", 0, 99, 60, "6M"),
        ("another", 0, 99, 60, "6M"),
    ]
    reads = [(*each, "AAAAAA", "*") for each in placed]
    flagged = io.flag_mapping_bias(snps, write_bam("a.bam", reads)).var
    assert flagged[["mapped_ref", "mapped_alt"]].to_numpy().tolist() == [[1, 1], [0, 1]]
    with pytest.raises(ValueError, match="no read of these SNPs"):
        io.flag_mapping_bias(snps, write_bam("b.bam", reads[-2:]))


def test_mapping_bias_with_a_real_aligner(genome, write_vcf, align, tmp_path):
    sequence, fasta = genome
    alt = {p: "ACGT"["ACGT".index(sequence[p - 1]) - 1] for p in (10, 3000, 6000)}
    # A second copy of the last SNP's surroundings carries its ALT allele, and draws those reads away.
    fasta.write_text(
        f">chr1\n{sequence}\n>copy\n{sequence[5900:5999]}{alt[6000]}{sequence[6000:6100]}\n"
    )
    vcf = write_vcf("x", *(f"{p} {sequence[p - 1]} {base} . GT 0/1" for p, base in alt.items()))
    io.write_masked_reference(fasta, vcf, tmp_path / "masked.fa")
    masked = "".join((tmp_path / "masked.fa").read_text().split(">")[1].split()[1:])
    assert [
        i + 1 for i, pair in enumerate(zip(masked, sequence, strict=True)) if len(set(pair)) > 1
    ] == list(alt)
    assert all(masked[p - 1] != base for p, base in alt.items())

    io.write_allele_reads(fasta, vcf, tmp_path / "reads.fq.gz", 50)
    snps = io.flag_mapping_bias(
        io.read_genotypes(vcf),
        align(tmp_path / "masked.fa", "a.sam", "-U", tmp_path / "reads.fq.gz"),
    )
    assert snps.var["mapped_ref"].iloc[1] > 90
    assert snps.var["biased"].tolist() == [False, False, True]
    snps.X = np.ones(snps.shape, int)
    assert SiteFilter(exclude="biased").fit_transform(snps).n_vars == 2


def test_counts_equal_baalchips(data):
    folder = data / "baalchip-chip"
    theirs = pd.read_csv(folder / "baalchip_own_counts.tsv.gz", sep="\t")
    assert len(theirs) == 959
    for line, rows in theirs.groupby("cell_line"):
        snps = io.count_alleles(
            sorted(folder.glob(f"{line}*.bam")),
            folder / f"{line}_hetSNP.txt",
            heterozygous=True,
            min_mapq=15,
            min_baseq=10,
        )
        j = snps.obs_names.str.replace("Rep", "").get_indexer(rows["sample"])
        i = snps.var_names.get_indexer(rows["chrom"] + ":" + rows["pos"].astype(str))
        np.testing.assert_array_equal(
            [snps.X[j, i], snps.layers["alt"][j, i]], rows[["Total.counts", "ALT.counts"]].T
        )


@pytest.mark.parametrize("kind", ["bam", "cram"])
def test_counts_equal_samtools_mpileup(data, kind):
    folder = data / "mpileup-1000g"
    files, fasta = sorted(map(str, folder.glob(f"*.{kind}"))), str(folder / "mpileup.ref.fa")
    rows = []
    for line in pysam.mpileup(
        "-B",
        "-q20",
        "-Q13",
        "-d0",
        "--no-output-ins",
        "--no-output-ins",
        "--no-output-del",
        "--no-output-del",
        "--no-output-ends",
        "-f",
        fasta,
        *files,
    ).splitlines():
        chrom, pos, ref, *fields = line.split("\t")
        piles = [re.sub("[.,]", ref, pile).upper() for pile in fields[1::3]]
        alt = max(sorted(set("ACGT") - {ref}), key="".join(piles).count)
        rows.append(
            (
                chrom,
                int(pos),
                ref,
                alt,
                *(pile.count(base) for base in (ref, alt) for pile in piles),
            )
        )
    theirs = pd.DataFrame(rows).rename(columns=dict(enumerate(["chrom", "pos", "ref", "alt"])))
    snps = io.count_alleles(files, theirs.iloc[:, :4], heterozygous=True, fasta=fasta)
    assert snps.n_vars > 4000
    np.testing.assert_array_equal(
        np.vstack([snps.X - snps.layers["alt"], snps.layers["alt"]]), theirs.iloc[:, 4:].T
    )


def test_real_cnv_calls_and_unusable_files(data):
    snps = io.read_genotypes(
        pd.DataFrame({"chrom": "chr27", "pos": [23072164, 23072165], "201094560082_R03C01": 1})
    )
    assert io.mask_cnvs(
        snps, data / "penncnv/ARS_PennCNV_WGC.goodcnv.gz", ignore_others=True
    ).layers["genotype"].tolist() == [[1, -1]]
    bam, vcf = data / "epialleler/capture.bam", data / "epialleler/capture.vcf.gz"
    with pytest.raises(ValueError, match="has no genotypes"):
        io.count_alleles(bam, vcf)
    with pytest.raises(ValueError, match="samtools sort"):
        io.count_alleles(bam, vcf, heterozygous=True)
    with pytest.raises(ValueError, match="takes heterozygous=True"):
        io.count_alleles(bam, data / "baalchip-chip/MCF7_hetSNP.txt")
