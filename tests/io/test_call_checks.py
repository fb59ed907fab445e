"""Files of calls that look like others, or that disagree with a reference or with each other."""

import re

import numpy as np
import pandas as pd
import pysam
import pytest

from skmeth import io

MODKIT = "chr1 {0} {1} {2} 10 + {0} {1} 255,0,0 10 {3}0.00 {3} {4} 0 0 0 0 0"


def modkit(pos, code, modified=8):
    return MODKIT.format(pos - 1, pos, code, modified, 10 - modified)


def cells(cpgs):
    counts = zip(cpgs.var["pos"], cpgs.layers["mc"][0], cpgs.X[0], strict=True)
    return {pos: (mc, total) for pos, mc, total in counts}


def cpgs_of(sequence):
    return [hit.start() + 1 for hit in re.finditer("CG", sequence)]


def coverage(positions, contig="chr1", reads=5):
    return [f"{contig} {p} {p} 100 {reads} 0" for p in positions]


def report(positions):
    return [f"chr1 {p + i} {s} 5 0 CG CGA" for p in positions for i, s in enumerate("+-")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["chr1 10 10 80 8 10"], "If a column is the total"),
        (["chr1 10 10 80 2 8"], "a level that its counts do not give"),
        (["chrom start end beta meth total", "chr1 9 10 0 0 10"], "calls column 6 'total'"),
        (["chr start N X", "chr1 9 10 8"], "has 'start' where"),
        (["chr1 9 11 1 3", "chr1 19 21 0 10"], "format='wgbs_tools' or format='biscuit'"),
        (["chr1 10 10 0.5 4"], "is 1-based"),
        (["chr1 0 1000 50 5 5"], "Give calls of single cytosines"),
        (["chr pos N X", "chr1 9 10 8", "Total 9 10 8"], "row of totals"),
        (["chr1.9 chr1 9 F 10 NA NA"], "reads but no level"),
        (["chr1 0 + 1 1 CG CGA"], "no 1-based position"),
        ([modkit(10, "m,-,C")], "pileup-hemi"),
        ([modkit(10, "h")], r"first rows have \['h'\]"),
        (["chr1 9 10 5hmC 1000 + 9 10 0,0,0 10 80.00"], r"first rows have \['h'\]"),
        (["chr1 9 10 8.0 hap1 10 8 2 80.0", "chr1 9 10 8.0 hap2 10 8 2 80.0"], "haplotype="),
        (["chr1 1.23E+08 1.23E+08 50 1 1"], "spreadsheet has rounded"),
        (["@HD VN:1.6", "@SQ SN:1 LN:9"], "long reads with count_methylation"),
        (["##fileformat=VCFv4.2"], "Give it to read_genotypes"),
        ([f"chr1 {p}0 + AACGT 1.000 2 2 0.3 1.0" for p in range(1, 1001)], "unless run with -z"),
    ],
)
def test_look_alikes_are_refused(save, rows, message):
    with pytest.raises(ValueError, match=message):
        io.read_bisulfite(save("a.txt", *rows))


def test_a_named_format_is_trusted(save):
    assert cells(io.read_bisulfite(save("a", "chr1 10 10 0 8 2"), format="bismark")) == {
        10: (8, 10)
    }
    path = save("b", "chr1 9 11 1 3")
    assert cells(io.read_bisulfite(path, format="wgbs_tools")) == {10: (1, 3)}
    assert cells(io.read_bisulfite(path, format="biscuit")) == {10: (3, 3)}


def test_fractions_in_a_percent_column(save):
    row = "chr1 {0} {1} . 9 + {0} {1} 0,255,0 {2} {3}"
    fractions = save("a.bed", row.format(0, 1, 8, 0.75), row.format(4, 5, 100, 1))
    assert cells(io.read_bisulfite(fractions)) == {1: (6, 8), 5: (100, 100)}
    assert cells(io.read_bisulfite(save("b.bed", row.format(4, 5, 100, 1)))) == {5: (1, 100)}


def test_stated_contexts_and_codes(save):
    path = save(
        "a.bed",
        modkit(3, "m,CG,0"),
        modkit(3, "m,CGCG,2"),
        modkit(9, "m,CWG,0"),
        modkit(20, "m,GCHH,1"),
    )
    assert cells(io.read_bisulfite(path)) == {3: (8, 10)}
    assert io.read_bisulfite(path, context=None).var["context"].tolist() == ["CG", "CHG", "CHH"]
    titled = save("b.bedGraph", "chr1 9 10 50 1 1")
    titled.write_text(
        'track type="bedGraph" description="b CHH methylation levels"\n' + titled.read_text()
    )
    assert cells(io.read_bisulfite(titled, context="CHH")) == {10: (1, 2)}
    with pytest.raises(ValueError, match="holds no CpG reads"):
        io.read_bisulfite(titled)
    with pytest.raises(ValueError, match="has no codes"):
        io.read_bisulfite(titled, modification="h")


def test_all_modifications_together_are_not_5mc(save):
    both = save("both.bed", modkit(3, "C", 9), modkit(3, "m", 8))
    alone, methyl = save("alone.bed", modkit(3, "C")), save("methyl.bed", modkit(3, "m"))
    assert cells(io.read_bisulfite(both)) == {3: (8, 10)}
    assert io.read_bisulfite(alone).obs["modification"].item() == "C"
    with pytest.raises(ValueError, match=r"alone\.bed has \['C'\] and .*methyl\.bed has \['m'\]"):
        io.read_bisulfite([alone, methyl])
    with pytest.raises(ValueError, match="already holds"):
        io.read_bisulfite(both, modification=("m", "C"))
    with pytest.raises(ValueError, match="holds no"):
        io.read_bisulfite(alone, modification="m")
    assert io.read_bisulfite([alone, methyl], modification=("m", "C")).X.tolist() == [[10], [10]]


def test_a_haplotype_and_nanopolish_groups(save):
    phased = save("a.bed", "chr1 9 10 8.0 Total 10 8 2 80.0", "chr1 9 10 8.0 hap2 4 1 3 25.0")
    assert cells(io.read_bisulfite(phased, haplotype=2)) == {10: (1, 4)}
    header = "chromosome start end num_motifs_in_group called_sites called_sites_methylated methylated_frequency group_sequence"
    groups = save(
        "b.tsv",
        header,
        "chr1 9 14 2 20 16 0.800 AAAAACGTTTCGAAAA",
        "chr1 9 9 1 1 0 0.000 AAAAACGTTT",
    )
    assert cells(io.read_bisulfite(groups)) == {10: (8, 11), 15: (8, 10)}
    with pytest.raises(ValueError, match="no rows by haplotype"):
        io.read_bisulfite(groups, haplotype=1)


def test_a_reference_that_contradicts_the_calls(save, genome):
    sequence, fasta = genome
    cpgs = cpgs_of(sequence)
    both_strands = sorted([*cpgs, *(p + 1 for p in cpgs)])
    for rows, message in [
        (coverage(p + 1000 for p in cpgs[:500]), "not at a cytosine"),
        (coverage(p - 1 for p in both_strands), "not at a cytosine"),
        (report(p - 1 for p in cpgs), "--zero_based"),
        (coverage([*cpgs, 20_010]), "ends at 20000"),
        (coverage(cpgs) + coverage([5], "chr2"), "lacks the contig 'chr2'"),
        (coverage(cpgs) + coverage([2_000_000], "NC_2"), "lacks the contig 'NC_2'"),
        (coverage([5], "NC_1"), "none of the contigs"),
    ]:
        with pytest.raises(ValueError, match=message):
            io.read_bisulfite(save("a.txt", *rows), fasta=fasta)


def test_spike_ins_are_kept_and_strands_and_contexts_recorded(save, genome):
    sequence, fasta = genome
    p, variant = cpgs_of(sequence)[0], sequence.index("A") + 1
    path = save(
        "a.cov", *coverage([4], "lambda"), *coverage([p, p + 1]), *coverage([variant], reads=2)
    )
    var = io.read_bisulfite(path, fasta=fasta).var
    assert var["strand"].dropna().to_dict() == {f"chr1:{p}": "+", f"chr1:{p + 1}": "-"}
    assert var["context"].isna().tolist() == [True, False, False]
    merged = io.read_bisulfite(path, fasta=fasta, merge_strands=True)
    assert (merged.X.tolist(), merged.var["strand"].iloc[1]) == ([[5, 10]], ".")


@pytest.fixture(scope="module")
def builds():
    """The CpGs of two unrelated genomes."""
    rng = np.random.default_rng(0)
    return [
        cpgs_of("".join(rng.choice(list("ACGT"), 100_000, p=[0.35, 0.15, 0.15, 0.35])))
        for _ in "ab"
    ]


def test_files_that_disagree_are_named(save, builds):
    one, other = builds
    deep, shallow = save("deep.cov", *coverage(one)), save("shallow.cov", *coverage(one, reads=1))
    stranded = save("stranded.txt", *report(one))
    for first, rows, message in [
        (deep, coverage(other), "different genome builds"),
        (shallow, coverage(other, reads=1), "different genome builds"),
        (deep, coverage(p - 1 for p in one), "one base apart"),
        (stranded, report(p - 1 for p in one[:50]), "opposite strands"),
        (stranded, report(p - 1 for p in one), "one base apart"),
        (deep, coverage(one, "NC_000001.11") + coverage([4], "chrM"), "names its contigs"),
        (stranded, [f"chr1 {p - 1} {p + 1} 50 1 1" for p in one], "merge_strands=True"),
        (stranded, ["chr pos N X", *(f"chr1 {p} 9 1" for p in one)], "merge_strands=True"),
    ]:
        odd = save("odd.txt", *rows)
        with pytest.raises(ValueError, match=rf"odd\.txt.*{message}"):
            io.read_bisulfite([first, odd])
        assert io.read_bisulfite([first, odd], check_agreement=False).n_obs == 2
    with pytest.raises(ValueError, match="different genome builds"):
        io.read_bisulfite(deep, sites=[f"chr1:{p}" for p in other])


def test_merged_and_unmerged_files_are_reconciled(save):
    paths = save("a.txt", *report([3])), save("b.merged_CpG_evidence.cov", "chr1 3 4 50 5 5")
    assert io.read_bisulfite(paths, merge_strands=True).X.tolist() == [[10], [10]]


def test_sparse_cells_agree(save, builds):
    rng, cpgs, paths = np.random.default_rng(0), np.array(builds[0]), []
    for cell, n_reads in enumerate([3, 10, 30, 100, 300, 1000] * 3):
        starts, strands = rng.integers(100_000, size=n_reads), rng.integers(2, size=n_reads)
        seen = {
            p + s
            for a, s in zip(starts, strands, strict=True)
            for p in cpgs[(a < cpgs) & (cpgs < a + 100)]
        }
        paths.append(save(f"{cell}.cov", *coverage(sorted(seen), reads=1)))
    paths.append(save("elsewhere.cov", *coverage([7], "chr2", 1)))
    assert io.read_bisulfite(paths).n_obs == len(paths)


def test_a_cell_without_reads_in_the_regions_or_sites(save, tmp_path):
    paths = save("a.cov", *coverage([900])), save("b.cov", *coverage([5]))
    bed = save("regions.bed", "1 0 50")
    for options in (
        {"regions": bed},
        {"regions": bed, "store": tmp_path / "a.zarr"},
        {"sites": ["chr1:5"]},
    ):
        assert np.asarray(io.read_bisulfite(paths, **options).X).tolist() == [[0], [5]]
    with pytest.raises(ValueError, match="is in regions="):
        io.read_bisulfite(paths, regions=pd.DataFrame({"chrom": ["2"], "start": 0, "end": 9}))


def test_a_bgzip_file_cut_between_blocks(save, genome, write_vcf, tmp_path):
    def cut(path):
        pysam.tabix_compress(str(path), f"{path}.gz")
        packed = path.with_name(f"{path.name}.gz")
        packed.write_bytes(packed.read_bytes()[:-28])
        return packed

    calls = save("a.cov", *coverage([5]))
    for read in (
        lambda: io.read_bisulfite(cut(calls)),
        lambda: io.read_bisulfite(calls, fasta=cut(genome[1])),
        lambda: io.read_genotypes(cut(write_vcf("x", "5 A G . GT 0/1"))),
        lambda: io.read_tag_counts(cut(save("tags.tsv", "site mspi a", "s 1 1"))),
    ):
        with pytest.raises(ValueError, match=r"\.gz is truncated"):
            read()


def test_a_bam_is_told_where_to_go(write_bam):
    bam = write_bam("x.bam", [("r", 0, 1, 60, "1M", "A", "I")])
    for read in (io.read_bisulfite, io.read_tag_counts, io.read_allele_counts, io.read_genotypes):
        with pytest.raises(ValueError, match=r"holds alignments.*count_alleles"):
            read(bam)
