import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad

from skmeth._layout.annotations import amounts_or_labels, per_sample, sample_column
from skmeth._layout.outputs import add_site_results


def samples(**columns):
    return AnnData(np.zeros((3, 1)), obs=pd.DataFrame(columns, index=["2", "1", "0"]))


@pytest.mark.parametrize("spelling", ["n/a", " NA", "", "#N/A", None])
def test_a_label_spelled_as_missing_is_refused(spelling):
    with pytest.raises(ValueError, match="missing for '1'"):
        sample_column(samples(group=["None", spelling, "-"]), "group", "y")


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        (["1.50", " 2", "n/a"], [1.5, 2, np.nan]),
        (["0,5", "1,200"], [0.5, 1.2]),
        (["1e-04", "-3"], [1e-4, -3]),
    ],
)
def test_numbers_kept_as_text(text, numbers, dtype):
    np.testing.assert_array_equal(amounts_or_labels(pd.Series(text, dtype=dtype), "x"), numbers)


@pytest.mark.parametrize(
    "values",
    [["a", "b", "1"], ["01", "02", "10"], [True, False], pd.Categorical([1, 2]), ["1E3", "2E3"]],
)
def test_labels(values):
    found = amounts_or_labels(pd.Series(values), "x")
    assert found.dtype == "category"
    assert list(found) == list(values)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("odd", ["68 y", "1,200", "1 200", "<5", "1.10"])
def test_an_unclear_number_is_quoted(odd, dtype):
    with pytest.raises(ValueError, match=f"age has '{odd}'"):
        amounts_or_labels(pd.Series(["31", "1.1", odd], dtype=dtype), "age")


def test_numbers_by_sample_are_matched_by_name():
    adata = samples(factor=["1.50", "2", "NA"])
    np.testing.assert_array_equal(per_sample(adata, "factor", "p"), [1.5, 2, np.nan])
    assert per_sample(adata, {0: 5, 1: 6, 2: 7, 3: 8}, "p").tolist() == [7, 6, 5]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (pd.Series([5, 6, 7]), "counts rows"),
        ({0: 5, 1: 6, "1": 9, 2: 7}, "several entries for '1'"),
        ({"0": 5, "1": 6}, "no entry for sample '2'"),
        ({0: 5, 1: "6 x", 2: 7}, "'6 x'"),
        (True, "cannot be a bool"),
    ],
)
def test_numbers_that_would_be_matched_wrongly(setting, message):
    with pytest.raises(ValueError, match=message):
        per_sample(samples(), setting, "p")


def test_results_named_with_slashes_can_be_stored(tmp_path):
    adata = samples()
    results = pd.DataFrame({"level_+/+": [0.5]}, adata.var_names)
    add_site_results(adata, results).write_h5ad(tmp_path / "a.h5ad")
    assert read_h5ad(tmp_path / "a.h5ad").var["level_+_+"].tolist() == [0.5]
    with pytest.raises(ValueError, match="under one name"):
        add_site_results(adata, results.assign(**{"level_+_+": 1}))
