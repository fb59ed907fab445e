import gzip

import numpy as np
import pandas as pd
import pytest

from skmeth import ASMScreener, datasets, io

CLEAN = """sample,chrom,pos,ref,alt,genotype,ref_count,alt_count
007,chr1,100000,A,G,1,9,1
007,chr1,250,C,T,0,7,0
b,chr1,100000,A,G,2,0,70000
"""
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";").replace(";9;", ";9,0;"),
    "spaces": CLEAN.replace(",", "  "),
    "padded": CLEAN.replace(",", ", "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "letter case": CLEAN.replace("ref_count", "Ref Count")
    .replace("chrom", "CHR")
    .replace("A,G", "a,g"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "title": "Allele counts, run 2\n\n" + CLEAN,
    "padded title": "Allele counts,,,,,,,\n,,,,,,,\n" + CLEAN,
    "comments": "# made by a script\n#" + CLEAN,
    "R floats": CLEAN.replace("100000", "1e+05").replace("70000", "7e+04"),
    "R row names": "".join(
        f"{i or ''} {line.replace(',', ' ')}\n" for i, line in enumerate(CLEAN.splitlines())
    ),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "repeated row": CLEAN + CLEAN.splitlines()[1],
    "VCF genotypes": CLEAN.replace("G,1", "G,1|0").replace("T,0", "T,0/0").replace("G,2", "G,1/1"),
    "bases": CLEAN.replace("G,1", "G,GA").replace("T,0", "T,C/C").replace("G,2", "G,gg"),
    "wide": "chr,pos,007.ref,007.alt,007.GT,ref_count_b,alt_count_b,genotype_b\nchr1,100000,9,1,1,0,70000,2\nchr1,250,7,0,0,NA,NA,1\n",
}


def assert_clean(snps):
    assert list(snps.obs_names) == ["007", "b"]
    assert list(snps.var_names) == ["chr1:100000", "chr1:250"]
    assert snps.X.dtype == np.int32
    assert snps.X.tolist() == [[10, 7], [70000, 0]]
    assert snps.layers["alt"].tolist() == [[1, 0], [70000, 0]]
    assert snps.layers["genotype"].tolist() == [[1, 0], [2, -1]]


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("name", ["counts.csv", "counts.txt.gz"])
def test_tables_as_people_save_them(tmp_path, text, name):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    assert_clean(io.read_allele_counts(tmp_path / name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN.splitlines()[0], "has no rows"),
        (CLEAN[:-9], "cannot be read as a table"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.replace("alt_count", "x"), "no column for 'alt_count'"),
        (CLEAN.replace(",9,", ",-9,"), "'ref_count', has -9|'ref_count', has '-9'"),
        (CLEAN.replace(",9,", ",9.5,"), "'9.5'. Give whole numbers"),
        (CLEAN.replace("70000", '"70,000"'), "thousands separators"),
        (CLEAN.replace(",9,", ",many,"), "'many'. Give a number"),
        (CLEAN.replace(",250,", ",,"), "'pos', has an empty cell"),
        (CLEAN.replace("G,1", "G,3"), "unknown genotype '3' for sample '007'"),
        (CLEAN.replace("G,2", "G,CC"), "'CC' for sample 'b'.*strand flip"),
        (CLEAN.replace("G,1", "G,AB"), "Give alleles="),
        (CLEAN.replace("genotype", "note"), "has no genotypes"),
        (
            CLEAN.replace("ref_count", "total"),
            "more reads in 'alt_count' than in 'total' for sample 'b'",
        ),
        (CLEAN + "B,chr1,250,C,T,0,1,0\n", "two letter cases"),
        ("site,ref_count,alt_count\nrs1,1,2\nTotal,1,2\n", "row of totals"),
        (CLEAN + "b,chr1,100000,A,G,2,1,1\n", "rows that disagree for sample 'b'"),
        (CLEAN.replace("b,chr1,100000,A,G", "b,chr1,100000,A,T"), "more than one alt"),
    ],
)
def test_bad_tables_are_explained(tmp_path, content, message):
    (tmp_path / "counts.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    with pytest.raises(ValueError, match=rf"counts\.csv.*({message})"):
        io.read_allele_counts(tmp_path / "counts.csv")


@pytest.fixture
def table(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return pd.read_csv(tmp_path / "clean.csv", dtype={"sample": str})


def test_frames_other_names_and_array_genotypes(table):
    renamed = table.rename(columns={"sample": "who", "ref_count": "a", "alt_count": "b"}).set_index(
        "who"
    )
    assert_clean(
        io.read_allele_counts(
            renamed, columns={"sample": "who", "ref_count": "a", "alt_count": "b"}
        )
    )
    chip = pd.DataFrame(
        {"chr": "1", "pos": [250, 100000], "Allele A": ["C", "G"], "Allele B": ["T", "A"]}
    )
    assert_clean(io.read_allele_counts(table.assign(genotype=["AB", "AA", "AA"]), alleles=chip))


def test_sites_and_sample_sheets(table, tmp_path):
    (tmp_path / "sheet.csv").write_text("ID;age;batch\nb;41,5;01\n007;NA;02\nother;3;02\n")
    snps = io.read_allele_counts(
        table, sites=["1:250", "1:999", "1:100000"], obs=tmp_path / "sheet.csv"
    )
    assert snps.layers["genotype"].tolist() == [[0, -1, 1], [-1, -1, 2]]
    assert snps.var["pos"].tolist() == [250, 999, 100000]
    assert snps.obs.loc["b"].tolist() == [41.5, "01"]
    snps.write_h5ad(tmp_path / "snps.h5ad")
    sheet = pd.DataFrame({"dose": [1.5, 2.0]}, index=["b", "007"])
    assert io.read_allele_counts(table, obs=sheet).obs["dose"].tolist() == [2.0, 1.5]
    with pytest.raises(ValueError, match="no row for sample '007'"):
        io.read_allele_counts(table, obs=sheet[:1])
    with pytest.raises(ValueError, match="No site matches sites="):
        io.read_allele_counts(table, sites=["2:250"])


def test_swapped_samples_are_named():
    snps, _ = datasets.simulate_hu2013(1500)

    def long(genotype):
        cells = {"total": snps.X, "alt_count": snps.layers["alt"], "genotype": genotype}
        index = pd.MultiIndex.from_product(
            [snps.obs_names, snps.var_names], names=["sample", "site"]
        )
        return pd.DataFrame({key: values.ravel() for key, values in cells.items()}, index)

    read = io.read_allele_counts(long(snps.layers["genotype"]))
    assert (
        ASMScreener("published")
        .fit_predict(read)
        .equals(ASMScreener("published").fit_predict(snps))
    )
    with pytest.raises(
        ValueError, match=r"in 'sample1' \(\d+%\), 'sample2' \(\d+%\)\. Look for swapped"
    ):
        io.read_allele_counts(long(snps.layers["genotype"][[0, 2, 1, 3]]))


def test_a_site_that_was_never_counted_is_no_zero(tmp_path, write_vcf):
    header = "contig\tposition\tvariantID\trefAllele\taltAllele\trefCount\taltCount\ttotalCount\n"
    (tmp_path / "x.table").write_text(header + "chr1\t5\t.\tA\tG\t3\t4\t7\n")
    (tmp_path / "y.table").write_text(header + "1\t9\t.\tC\tT\t2\t0\t2\n1\t5\t.\tA\tG\t1\t1\t2\n")
    paths, vcf = (
        [tmp_path / "x.table", tmp_path / "y.table"],
        write_vcf("yx", "5 A G . GT 0/1 0/1", "9 C T . GT 0/1 0/0"),
    )
    snps = io.read_allele_counts(paths, genotypes=vcf)
    assert (list(snps.var_names), snps.X.tolist()) == (["chr1:5", "chr1:9"], [[7, 0], [2, 2]])
    assert snps.layers["genotype"].tolist() == [[1, -1], [1, 1]]
    assert io.read_allele_counts(paths, genotypes=vcf, absent="zero").layers["genotype"][0, 1] == 0
    with pytest.raises(ValueError, match="'chr1:5' has another ALT allele"):
        io.read_allele_counts(paths, genotypes=write_vcf("yx", "5 A T . GT 0/1 0/1"))


def test_one_sample_without_a_name_may_have_many_sites():
    table = pd.DataFrame({"chrom": "1", "pos": np.arange(300, 0, -1), "ref_count": 2**31})
    snps = io.read_allele_counts(table.assign(alt_count=table["pos"]), genotypes="heterozygous")
    assert snps.var_names[:2].tolist() == ["1:300", "1:299"]
    np.testing.assert_array_equal(snps.X[0], 2**31 + table["pos"])


def test_tag_tables_long_wide_and_stranded():
    long = pd.DataFrame(
        {"Sample": list("aabb"), "locus": [7, 8, 7, 8], "HpaII": [1, 2, 3, 4], "MspI": [5, 6, 5, 6]}
    )
    wide = pd.DataFrame({"MspI": [5, 6], "a": [1, 2], "b": [3, 4]}, index=["7", "8"])
    stranded = pd.concat([long.assign(strand="+"), long.assign(strand="-", HpaII=1, MspI=2)])
    numbered = wide.assign(locus=[7, 8], X=[1, 2], width=4).set_axis(
        ["1", "2"]
    )  # as R names its rows
    for tags in map(io.read_tag_counts, (long, wide, stranded, numbered)):
        assert (list(tags.obs_names), list(tags.var_names)) == (["a", "b"], ["7", "8"])
        assert (tags.X.tolist(), tags.var["mspi"].tolist()) == ([[1, 2], [3, 4]], [5, 6])
    paired = pd.DataFrame(
        {"site": ["s"], "b_mspi": [9], "a_hpaii": [1], "b_hpaii": [2], "a_mspi": [8]}
    )
    assert io.read_tag_counts(paired).layers["mspi"].tolist() == [[8], [9]]
    with pytest.raises(ValueError, match="no 'mspi' column for sample 'a'"):
        io.read_tag_counts(paired.drop(columns="a_mspi"))


def test_a_long_table_may_be_in_any_order(tmp_path):
    """It is longer than a batch of the parser, and counts sum past 32 bits in the last alone."""
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([list("abc"), ["chr2", "chr1"], range(1, 15_000)])
    table = cells.to_frame(index=False, name=["sample", "chrom", "pos"]).sample(
        80_000, random_state=0
    )
    table = table.assign(
        meth=rng.integers(9, size=len(table)), unmeth=rng.integers(9, size=len(table))
    )
    table.iloc[-1, -2:] = 2**30 + 1
    table.to_csv(tmp_path / "long.csv", index=False)
    cpgs = io.read_bisulfite_table(tmp_path / "long.csv")
    site = table["chrom"] + ":" + table["pos"].astype(str)
    assert cpgs.var_names.tolist() == site.unique().tolist()
    expected = pd.crosstab(table["sample"], site, table["meth"] + table["unmeth"], aggfunc="sum")
    np.testing.assert_array_equal(cpgs.X, expected.fillna(0).loc[cpgs.obs_names, cpgs.var_names])


def test_real_counts_from_gatk_and_bcftools(data):
    folder = data / "gatk-asereadcounter"
    for path in folder.glob("*.table"):
        theirs = pd.read_csv(path, sep="[,\t]", engine="python")
        genotypes = "heterozygous" if "Improper" in path.name else next(folder.glob("*.vcf"))
        snps = io.read_allele_counts({"NA12878": path}, genotypes=genotypes)
        assert snps.X[0].tolist() == theirs["totalCount"].tolist()
    snps = io.read_allele_counts(data / "mpileup-1000g/mpileup.5.out", genotypes="heterozygous")
    assert snps[:, "17:103"].X.ravel().tolist() == [9, 3, 5]
