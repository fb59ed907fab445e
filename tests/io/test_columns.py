"""No column of a table is dropped, or taken for what it is not, unseen."""

import pandas as pd
import pytest

from skmeth import io


@pytest.mark.parametrize(
    ("read", "rows", "message"),
    [
        (io.read_tag_counts, ["site mspi WT GT", "s 9 1 2"], r"\['GT'\] may be samples"),
        (io.read_tag_counts, ["site mspi WT Total", "s 9 1 1"], r"\['Total'\] may be samples"),
        (io.read_tag_counts, ["site mspi WT GC_content", "s 9 1 40"], "GC_content"),
        (io.read_tag_counts, ["site mspi no a", *(f"s{i} 9 {i} 1" for i in range(1, 20))], r"\['no'\]"),
        (io.read_tag_counts, ["site mspi a.hpaii b", "s 9 1 2"], r"\['b'\] may be samples"),
        (io.read_tag_counts, ["site mspi hpaii b", "s 9 1 2"], r"beside \['b'\]"),
        (io.read_tag_counts, ["site mspi a b", "s 9 1 2", "t 9 1 2", "u 9 1 x"], "'x'. Give a number"),
        (io.read_tag_counts, ["site mspi a  b", "s 9 1 2 3"], "no heading on column 4"),
        (io.read_genotypes, ["site a b", "s 0/1 het"], "unknown genotype 'het'"),
        (io.read_genotypes, ["site WT GT", "s 0/1 0/0"], r"beside \['WT'\]"),
        (io.read_bisulfite_table, ["site a.meth a.total b.methh b.total", "s 1 2 1 2"], "for sample 'b'"),
        (io.read_bisulfite_table, ["site a.meth a.mc a.total", "s 1 2 2"], "both 'a.meth' and 'a.mc'"),
        (io.read_bisulfite_table, ["site meth total a.meth a.total", "s 1 2 1 2"], "beside"),
        (io.read_bisulfite_table, ["chr start end meth total", "1 9 10 1 2"], "may be 0-based"),
        (io.read_bisulfite_table, ["chr pos Pos meth total", "1 9 10 1 2"], "has both"),
        (io.read_bisulfite_table, ["chr pos meth total", "1 0 1 2"], "1-based positions"),
        (io.read_bisulfite_table, ["ID chr pos meth total", "p 1 9 1 2", "q 1 9 1 2"], "call it 'sample'"),
    ],
)  # fmt: skip
def test_doubt_is_refused(save, read, rows, message):
    with pytest.raises(ValueError, match=message):
        read(save("table.tsv", *rows))


def test_other_columns_are_kept_in_var(save):
    path = save("tags.tsv", "site gene start Length mspi WT GT", "s Xist 4 1500 9 1 2")
    tags = io.read_tag_counts(path, samples=["GT", "WT"])
    assert tags.to_df()["s"].to_dict() == {"GT": 2, "WT": 1}
    assert tags.var.iloc[0].to_dict() == {
        "gene": "Xist",
        "table_start": 4,
        "Length": 1500,
        "mspi": 9,
    }
    genotypes = io.read_genotypes(
        save("snps.tsv", "site gene WT GT", "s Xist 0/1 0/0"), samples=["WT", "GT"]
    )
    assert genotypes.layers["genotype"].tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": ["WT", "KO"]}, "for sample 'KO'"),
        ({"samples": ["WT", "WT"]}, "twice"),
        ({"columns": {"mspi": "control"}}, "no column 'control'"),
        ({"columns": {"control": "mspi"}}, "'control' is none of"),
    ],
)
def test_a_name_that_was_given_must_exist(save, options, message):
    with pytest.raises(ValueError, match=message):
        io.read_tag_counts(save("tags.tsv", "site mspi WT", "s 9 1"), **options)


def test_a_start_is_a_position_only_if_it_is_the_end_too():
    table = pd.DataFrame({"chr": ["1"], "start": 9, "end": 9, "meth": 1, "unmeth": 2})
    assert io.read_bisulfite_table(table, columns={"pos": "start"}).to_df().to_dict("list") == {
        "1:9": [3]
    }
    with pytest.raises(ValueError, match="may be 0-based"):
        io.read_bisulfite_table(table.assign(end=10), columns={"pos": "start"})


def test_strands_contexts_and_contig_spellings(save):
    rows = [
        "a chr1 10 + CG 3 5",
        "a chr1 10 - CG 3 5",
        "b 1 10 + CG 1 2",
        "b 1 20 - CpG 0 1",
        "b 1 30 + CHH 0 9",
    ]
    path = save("t.tsv", "sample chrom pos strand context meth total", *rows)
    cpgs = io.read_bisulfite_table(path)
    assert cpgs.X.tolist() == [[10, 0], [2, 1]]
    assert cpgs.var["strand"].to_dict() == {"chr1:10": ".", "chr1:20": "-"}
    assert io.read_bisulfite_table(path, context=None).var["context"].tolist() == [
        "CG",
        "CG",
        "CHH",
    ]


def test_a_column_of_people(save, write_vcf):
    by_person = save("a.tsv", "Patient chr pos meth total", "p 1 5 1 2", "q 1 9 1 3")
    assert io.read_bisulfite_table(by_person).X.tolist() == [[2, 0], [0, 3]]
    counts = save("b.tsv", "sample donor chr pos ref_count alt_count", "p q 1 5 1 1")
    vcf = write_vcf("pq", "5 A G . GT 0/0 0/1")
    snps = io.read_allele_counts(counts, genotypes=vcf)
    assert (snps.obs["person"].item(), snps.layers["genotype"].item()) == ("q", 1)
    for people, message in [({"x": "p"}, "'x', which is none"), ({"p": "q_2"}, "is of 'q_2'")]:
        with pytest.raises(ValueError, match=message):
            io.read_allele_counts(counts, genotypes=vcf, people=people)


@pytest.fixture
def people(write_vcf):
    return io.read_genotypes(write_vcf("pq", "10 A G . GT 0/1 0/1"))


@pytest.mark.parametrize("heading", ["ID", "Individual", "Sample_ID", "who"])
def test_whose_cnv(save, people, heading):
    path = save("cnvs.tsv", f"{heading} chrom start end type", "q chr1 0 50 DEL")
    assert io.mask_cnvs(people, path).layers["genotype"].tolist() == [[1], [-1]]


def test_a_cnv_of_no_one(save, people):
    path = save("cnvs.bed", "chr1 0 50 q", "chr1 0 50 pp")
    with pytest.raises(ValueError, match=r"\['pp'\], none of which"):
        io.mask_cnvs(people, path)
    assert io.mask_cnvs(people, path, ignore_others=True).obs["in_cnv"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="hold some of 'q'"):
        io.mask_cnvs(people, {"p": path})
    everyone = save("all.tsv", "chrom start end type", "chr1 0 50 DEL")
    assert io.mask_cnvs(people, everyone).obs["in_cnv"].tolist() == [1, 1]


def test_a_replicate_that_does_not_match(people):
    replicate = pd.DataFrame({"chrom": ["1"], "pos": 10, "ref": "A", "alt": "G", "p": 1, "q": 1})
    with pytest.raises(ValueError, match=r"\['Q'\], none of which"):
        io.drop_discordant(people, replicate.rename(columns={"q": "Q"}))
    with pytest.raises(ValueError, match="another REF allele"):
        io.drop_discordant(people, replicate.assign(ref="G", alt="A"))
