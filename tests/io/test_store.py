import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import skmeth
from skmeth import datasets, io


@pytest.fixture
def cpgs(monkeypatch):
    monkeypatch.setattr("skmeth.io._writers.zarr._ROWS_PER_CHUNK", 128)
    monkeypatch.setattr("skmeth.io._store._NAMES_AT_ONCE", 100)
    cpgs, _ = datasets.simulate_rrbs(500, 3)
    cpgs.var["gene"] = pd.Categorical(["Péché", None, "H19", "Igf2", "H19"] * 100)
    cpgs.var["note"] = [f"n{i}" for i in range(500)]
    cpgs.var["rank"] = pd.array([*range(499), None], "Int64")
    cpgs.layers["thin"] = sparse.csc_matrix(cpgs.X)
    cpgs.obsm["place"], cpgs.uns["build"] = np.eye(3), "hg38"
    cpgs.varm["table"] = pd.DataFrame({"x": np.arange(500)}, cpgs.var_names)
    cpgs.raw = cpgs[:, :200].copy()
    return cpgs


def assert_whole(found, cpgs):
    found = found.to_memory()
    assert list(found.var_names) == list(cpgs.var_names)
    assert list(found.raw.var_names) == list(cpgs.raw.var_names)
    assert found.var.astype(str).to_dict("list") == cpgs.var.astype(str).to_dict("list")
    np.testing.assert_array_equal(found.X, cpgs.X)
    np.testing.assert_array_equal(found.raw.X, cpgs.raw.X)
    np.testing.assert_array_equal(found.layers["thin"].toarray(), cpgs.X)
    np.testing.assert_array_equal(found.obsm["place"], np.eye(3))
    assert found.varm["table"]["x"].to_dict() == cpgs.varm["table"]["x"].to_dict()
    assert found.uns["build"] == "hg38"


@pytest.mark.parametrize("write", [io.write_zarr, anndata.AnnData.write_zarr])
def test_a_store_opens_whole_and_is_written_again_for_anndata(cpgs, write, tmp_path):
    write(cpgs.copy(), tmp_path / "one.zarr")
    opened = io.open_zarr(tmp_path / "one.zarr")
    assert hasattr(opened.X, "dask")
    assert opened.var_names.memory_usage(deep=True) < 25 * opened.n_vars
    assert_whole(opened, cpgs)
    io.write_zarr(opened, tmp_path / "two.zarr")
    assert_whole(anndata.read_zarr(tmp_path / "two.zarr"), cpgs)


def test_packed_names_are_the_same_sites_as_plain_ones(cpgs, tmp_path):
    io.write_zarr(cpgs, tmp_path / "counts.zarr")
    opened = io.open_zarr(tmp_path / "counts.zarr")
    expected = skmeth.RRBSQuantifier().fit_transform(cpgs)
    for fitted_on, given in ((opened, cpgs), (cpgs, opened)):
        found = skmeth.annotate(skmeth.RRBSQuantifier().fit(fitted_on), given)
        np.testing.assert_allclose(found.X, expected, atol=1e-6)
    with pytest.raises(ValueError, match="sites differ"):
        skmeth.RRBSQuantifier().fit(opened).transform(opened[:, ::-1])
    with pytest.raises(ValueError, match="would be lost"):
        io.write_zarr(opened, tmp_path / "counts.zarr")


def test_text_that_comes_of_packed_names_is_stored(tmp_path):
    io.write_zarr(datasets.simulate_groups(100)[0], tmp_path / "counts.zarr")
    opened = io.open_zarr(tmp_path / "counts.zarr")
    opened.var["id"] = opened.var_names
    regions = opened.var.assign(start=opened.var["pos"] - 1, end=opened.var["pos"] + 1)[::2]
    fitted = skmeth.DifferentialMethylation(regions=regions).fit(opened, opened.obs["group"])
    result = skmeth.annotate(fitted, opened)
    io.write_zarr(result, tmp_path / "result.zarr")
    found = anndata.read_zarr(tmp_path / "result.zarr").var
    assert list(found["id"]) == list(opened.var_names)
    assert list(found["tested_region"].dropna()) == list(result.var["tested_region"].dropna())


def test_what_is_not_a_store_is_explained(cpgs, tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        io.open_zarr(tmp_path / "absent.zarr")
    datasets.simulate_rrbs(10)[0].write_h5ad(tmp_path / "counts.h5ad")
    for path in (tmp_path, tmp_path / "counts.h5ad"):
        with pytest.raises(ValueError, match="not a zarr store of an AnnData"):
            io.open_zarr(path)
