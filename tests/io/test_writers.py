import gzip
import sys
from subprocess import run

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pysam
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

import skmeth
from skmeth import io
from skmeth.io._writers import tracks


@pytest.fixture
def result(counts):
    var = {
        "chrom": ["chr2", "chr10", "chr2"],
        "pos": [300_000_000, 5, 7],
        "p": [0.5, np.nan, 1.0],
        "asm": [True, False, True],
    }
    return counts([[0.25, 1.0, np.nan]], var=var)


def test_tracks_are_sorted_and_zero_based(result, tmp_path):
    result.var_names = ["a b", "c", "d\te"]
    io.write_bed(result, tmp_path / "a.bed", only="asm", score="p")
    assert (
        tmp_path / "a.bed"
    ).read_text() == "chr2\t6\t7\td_e\t1000\t.\nchr2\t299999999\t300000000\ta_b\t500\t.\n"
    io.write_bedgraph(result, tmp_path / "a.bg.gz", sample="sample0")
    assert (
        gzip.decompress((tmp_path / "a.bg.gz").read_bytes())
        == b"chr10\t4\t5\t1\nchr2\t299999999\t300000000\t0.25\n"
    )


def test_the_wrong_thing_is_not_written(result, tmp_path):
    with pytest.raises(ValueError, match="True and False"):
        io.write_bed(result, tmp_path / "a.bed", only="p")
    with pytest.raises(ValueError, match="counts, not levels"):
        io.write_bedgraph(skmeth.datasets.simulate_rrbs(9)[0], tmp_path / "a.bg", sample="sample0")


def test_bedtools_accepts_them(tmp_path, program):
    tags, _ = skmeth.datasets.simulate_methylseq(50)
    levels = skmeth.annotate(skmeth.TPEQuantifier().fit(tags), tags)
    io.write_bed(levels, tmp_path / "a.bed")
    io.write_bedgraph(levels, tmp_path / "a.bg", sample="sample1")
    done = run(
        [program("bedtools"), "map", "-a", "a.bed", "-b", "a.bg", "-c", "4"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    np.testing.assert_allclose(
        [float(line.split()[-1]) for line in done.stdout.splitlines()], levels.X[1], atol=1e-6
    )


def test_a_failed_write_leaves_the_old_file(result, tmp_path, monkeypatch):
    def fail(table, out, options):
        out.write(b"half")
        raise OSError("disk full")

    (tmp_path / "a.bed").write_text("old")
    monkeypatch.setattr(tracks.csv, "write_csv", fail)
    with pytest.raises(OSError, match="disk full"):
        io.write_bed(result, tmp_path / "a.bed")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_interrupted_store_never_passes_for_a_whole_one(result, tmp_path):
    def interrupt(block):
        raise KeyboardInterrupt

    io.write_zarr(result, tmp_path / "old.zarr")
    result.layers["std"] = da.ones(result.shape).map_blocks(interrupt, meta=np.empty((0, 0)))
    for name in ("old.zarr", "new.zarr"):
        with pytest.raises(KeyboardInterrupt):
            io.write_zarr(result, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["old.zarr"]
    np.testing.assert_array_equal(anndata.read_zarr(tmp_path / "old.zarr").X, result.X)
    with pytest.raises(FileExistsError, match="not a zarr store"):
        io.write_zarr(result, tmp_path)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_store_being_read_is_not_replaced(counts, tmp_path, form):
    cpgs, path = counts([[4, 6]], mc=[[1, 3]]), tmp_path / "counts.zarr"
    cpgs.X, cpgs.layers["mc"] = form(cpgs.X), form(cpgs.layers["mc"])
    io.write_zarr(cpgs, path)
    (tmp_path / "link.zarr").symlink_to(path)
    lazy = anndata.experimental.read_lazy(path)
    levels = skmeth.annotate(skmeth.RRBSQuantifier("published").fit(lazy), lazy)
    for adata in (lazy, levels):
        for target in (path, tmp_path / "link.zarr", path / "layers"):
            with pytest.raises(ValueError, match="read from"):
                io.write_zarr(adata, target)
    for _ in range(2):  # another store may be replaced
        io.write_zarr(levels, tmp_path / "levels.zarr")
    assert anndata.read_zarr(tmp_path / "levels.zarr").X.tolist() == [[0.25, 0.5]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_cached_pipeline_sees_a_rewritten_store(counts, tmp_path, form):
    steps = skmeth.RRBSQuantifier("published"), "passthrough"
    for mc in (1, 3):
        cpgs = counts([[4]], mc=[[mc]])
        cpgs.X, cpgs.layers["mc"] = form(cpgs.X), form(cpgs.layers["mc"])
        io.write_zarr(cpgs, tmp_path / "counts.zarr")
        lazy = anndata.experimental.read_lazy(tmp_path / "counts.zarr")
        levels = make_pipeline(*steps, memory=str(tmp_path / "cache")).fit_transform(lazy)
        assert levels.iloc[0, 0] == mc / 4


def test_raw_and_names_with_slashes_are_kept(counts, tmp_path):
    cpgs = counts([[4, 0]], obs={"mg/kg": [5]}, var={"+/+": [1, 2]}, mc=[[1, 0]])
    cpgs.raw = cpgs.copy()
    kept = skmeth.SiteFilter().fit_transform(cpgs)
    io.write_zarr(
        skmeth.annotate(skmeth.RRBSQuantifier("published").fit(kept), kept), tmp_path / "a.zarr"
    )
    io.write_zarr(anndata.experimental.read_lazy(tmp_path / "a.zarr"), tmp_path / "b.zarr")
    stored = anndata.read_zarr(tmp_path / "b.zarr")
    assert (stored.X.tolist(), stored.raw.X.tolist()) == ([[0.25]], [[4, 0]])
    assert (stored.obs["mg_kg"].tolist(), stored.raw.var["+_+"].tolist()) == ([5], [1, 2])


@pytest.mark.parametrize("suffix", [".gz", ".bgz"])
def test_compressed_tracks_suit_tabix(tmp_path, suffix):
    rng = np.random.default_rng(0)
    sites = pd.DataFrame({"chrom": rng.choice(["2", "10"], 9000), "pos": rng.permutation(9000) + 1})
    path = str(tmp_path / f"a.bed{suffix}")
    io.write_bed(sites, path)
    pysam.tabix_index(path, preset="bed")
    with pysam.TabixFile(path) as track:
        found = [int(row.split()[2]) for row in track.fetch("2", 100, 8000)]
    assert found == sorted(sites.query("chrom == '2' and 100 < pos <= 8000")["pos"])


@pytest.mark.parametrize("name", ["a.bw", "a.bigWig", "a.bb", "a.bed.bz2", "a.xlsx", "a.vcf.gz"])
def test_other_formats_are_not_filled_with_text(result, tmp_path, name):
    with pytest.raises(ValueError, match="not the format"):
        io.write_bed(result, tmp_path / name)
    with pytest.raises(ValueError, match="not the format"):
        io.write_bedgraph(result, tmp_path / name, var="p")
    assert not list(tmp_path.iterdir())


def test_tested_regions_are_written_as_regions(counts, tmp_path):
    var = {
        "chrom": "chr1",
        "pos": [5, 9, 40, 70],
        "tested_region": ["a", "a", None, "b"],
        "region_start": [0, 0, np.nan, 60],
        "region_end": [20, 20, np.nan, 80],
        "difference": [-0.5, -0.5, np.nan, np.nan],
        "differs": [True, True, False, False],
    }
    annotated, path = counts([[1, 1, 1, 1]], var=var), tmp_path / "a.bed"
    columns = {"chrom": "chr1", "start": [60, 0], "end": [80, 20], "difference": [np.nan, -0.5]}
    for source in (annotated, pd.DataFrame({**columns, "differs": [False, True]}, ["b", "a"])):
        io.write_bed(source, path, score="difference")
        assert path.read_text() == "chr1\t0\t20\ta\t500\t.\nchr1\t60\t80\tb\t.\t.\n"
        io.write_bed(source, path, only="differs")
        assert path.read_text() == "chr1\t0\t20\ta\t0\t.\n"
        io.write_bedgraph(source, path, var="difference")
        assert path.read_text() == "chr1\t0\t20\t-0.5\n"
    with pytest.raises(ValueError, match="vary within"):
        io.write_bedgraph(annotated, path, var="pos")


def test_a_screens_results_make_the_same_track_as_its_annotated_counts(tmp_path):
    snps, _ = skmeth.datasets.simulate_asm(300)
    screener = skmeth.ASMScreener("published").fit(snps)
    io.write_bed(screener.results_, tmp_path / "a.bed", only="asm", score="p_asm")
    io.write_bed(skmeth.annotate(screener, snps), tmp_path / "b.bed", only="asm", score="p_asm")
    assert (tmp_path / "a.bed").read_text() == (tmp_path / "b.bed").read_text() != ""


def test_no_calls_make_an_empty_track(result, tmp_path):
    result.var["asm"], result.var["p"] = False, np.nan
    io.write_bed(result, tmp_path / "a.bed.gz", only="asm", score="p")
    io.write_bedgraph(result, tmp_path / "a.bg", var="p")
    assert gzip.decompress((tmp_path / "a.bed.gz").read_bytes()) == b""
    assert (tmp_path / "a.bg").read_text() == ""


def test_a_missing_extra_is_named(result, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(ImportError, match="'dask' extra"):
        io.write_zarr(result, tmp_path / "a.zarr")
