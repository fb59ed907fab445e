"""Inputs that could be taken for something else: each is read right, or refused."""

import anndata
import numpy as np
import pandas as pd
import pytest

import skmeth
from skmeth import DifferentialMethylation, datasets, io


@pytest.fixture
def write(tmp_path):
    def save(name, *rows):
        (tmp_path / name).write_text("".join(row.replace(" ", "\t") + "\n" for row in rows))
        return tmp_path / name

    return save


def test_batches_are_held_to_the_checks_of_files(write):
    starts = np.cumsum(np.random.default_rng(0).integers(2, 15, 2000))
    apart = write("a.cov", *(f"chr1 {p + s} {p + s} 50 5 5" for p in starts for s in (0, 1)))
    merged = write("b.merged_CpG_evidence.cov", *(f"chr1 {p} {p + 1} 50 5 5" for p in starts))
    moved = write("c.cov", *(f"chr1 {p + s} {p + s} 50 5 5" for p in starts + 303 for s in (0, 1)))
    row = "chr1 9 10 {} 10 + 9 10 255,0,0 10 40.00 4 2 4 0 0 0 0"
    both = write("d.bed", row.format("m"), row.format("h"))
    read = io.read_bisulfite
    for parts, cause in (
        ([read(apart), read(merged)], "merged"),
        ([read(apart), read(moved)], "different genome builds"),
        ([read({"m": both}), read({"h": both}, modification="h")], "different modification"),
    ):
        with pytest.raises(ValueError, match=cause):
            io.concat(parts)
        assert io.concat(parts, check_agreement=False).n_obs == 2
    assert io.concat([read(apart), read({"again": apart})]).shape == (2, 4000)


def test_batches_whose_sheets_hold_numbers_and_words_can_be_saved(write, tmp_path):
    calls = write("a.cov", "chr1 5 5 50 1 1")
    sheet = "sample,mouse", "x,7", "y,7b"
    parts = [io.read_bisulfite({name: calls}, obs=write("s.csv", *sheet)) for name in "xy"]
    joined = io.concat(parts)
    joined.write_h5ad(tmp_path / "joined.h5ad")
    assert joined.obs["mouse"].tolist() == ["7", "7b"]


def test_methylkit_tiles_are_not_calls(write):
    tiles = write(
        "tiles.txt", "chr start end strand coverage numCs numTs", "chr21 1 1000 * 96 18 78"
    )
    with pytest.raises(ValueError, match="single cytosines"):
        io.read_bisulfite(tiles)


@pytest.mark.parametrize("header", [",group", '"","group"'])
def test_a_sheet_of_one_column_under_row_names(write, header):
    calls = write("B.cov", "chr1 5 5 50 1 1")
    found = io.read_bisulfite(calls, obs=write("s.csv", header, "A,t", "B,c"))
    assert found.obs["group"].tolist() == ["c"]


def test_samples_are_never_lost_unseen(write):
    long = write("long.csv", "chr,pos,mouse,meth,total", "chr1,9,a,3,4", "chr1,9,b,3,4")
    with pytest.raises(ValueError, match="differ in 'mouse'"):
        io.read_bisulfite_table(long)
    twins = write("wide.csv", "chr,pos,WT.meth,WT.total,WT.meth.1,WT.total.1", "chr1,9,1,2,3,4")
    with pytest.raises(ValueError, match="two samples had one name"):
        io.read_bisulfite_table(twins)


@pytest.mark.parametrize(("column", "names"), [("person", ["x", "y"]), ("donor", ["B", "A"])])
def test_people_who_match_no_genotypes_are_refused(column, names):
    counts = pd.DataFrame({"sample": list("ab"), "site": "rs1", "ref_count": 3, "alt_count": 3})
    genotypes = pd.DataFrame({"site": ["rs1"], "a": ["0/1"], "b": ["0/1"]})
    sheet = pd.DataFrame({"sample": list("ab"), column: names})
    with pytest.raises(ValueError, match=f"is of '{names[0]}'"):
        io.read_allele_counts(counts, genotypes=genotypes, obs=sheet)


def test_a_region_within_another_is_written_too(tmp_path):
    cpgs, _ = datasets.simulate_groups(300, differing=1, levels=0.3)
    cpgs.var["pos"] = 10 * np.arange(1, 301)
    genes = pd.DataFrame({"chrom": "chr1", "start": [0, 100, 2000], "end": [1500, 110, 3000]})
    fitted = DifferentialMethylation(regions=genes).fit(cpgs, cpgs.obs["group"])
    skmeth.annotate(fitted, cpgs).write_h5ad(tmp_path / "result.h5ad")
    result = anndata.read_h5ad(tmp_path / "result.h5ad")
    for part, starts in ((result, [0, 100, 2000]), (result[:, :100], [0, 100])):
        io.write_bed(part, tmp_path / "out.bed")
        assert pd.read_table(tmp_path / "out.bed", header=None)[1].tolist() == starts


def test_numbers_that_may_be_groups_or_amounts_are_asked_about():
    cpgs, _ = datasets.simulate_groups(100, (3, 3))
    with pytest.raises(ValueError, match="trait='groups' or"):
        DifferentialMethylation().fit(cpgs, [1, 1, 2, 2, 4, 5])
    with pytest.raises(ValueError, match="a continuous trait has none"):
        DifferentialMethylation(reference=1.5).fit(cpgs, [1.5, 2.5, 3, 4, 5, 6])
