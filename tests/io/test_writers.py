import gzip
import sys
from subprocess import run

import anndata
import dask.array as da
import numpy as np
import pytest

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


def test_a_store_can_replace_its_own_source(result, tmp_path):
    io.write_zarr(result, tmp_path / "a.zarr")
    io.write_zarr(anndata.experimental.read_lazy(tmp_path / "a.zarr"), tmp_path / "a.zarr")
    np.testing.assert_array_equal(anndata.read_zarr(tmp_path / "a.zarr").X, result.X)


def test_a_missing_extra_is_named(result, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(ImportError, match="'dask' extra"):
        io.write_zarr(result, tmp_path / "a.zarr")
