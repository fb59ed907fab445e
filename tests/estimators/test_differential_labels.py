import numpy as np
import pandas as pd
import pytest

from skmeth import DifferentialMethylation, datasets

LABELS = list("aaaabbbb")
AGES = [31, 42, 53, 64, 35, 68, 31, 47]


@pytest.fixture
def cpgs():
    """Samples 1 to 8, out of order."""
    adata = datasets.simulate_groups(60, (4, 4), differing=0.5)[0]
    adata.obs_names = list("31428657")
    return adata


def results(adata, y, **parameters):
    return DifferentialMethylation(**parameters).fit(adata, y).results_


def groups(table):
    return [name.removeprefix("level_") for name in table.filter(like="level_")]


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(LABELS, list("12345678"))[::-1],
        pd.Series(LABELS, range(1, 9))[::-1],
        pd.Series(LABELS, np.arange(1.0, 9))[::-1],
        pd.Series([*LABELS, "c"], range(1, 10)),
        pd.Series(LABELS, pd.CategoricalIndex(list("12345678")))[::-1],
        dict(zip("87654321", LABELS[::-1], strict=True)),
        pd.Series(LABELS),
        pd.Series(LABELS, range(20, 28)),
        pd.Categorical(LABELS),
    ],
)
def test_labels_are_matched_by_name_wherever_they_have_names(cpgs, y):
    pd.testing.assert_frame_equal(results(cpgs, y), results(cpgs, LABELS))


def test_numbers_match_names_with_leading_zeros(cpgs):
    cpgs.obs_names = "0" + cpgs.obs_names
    y = pd.Series(LABELS, range(1, 9))[::-1]
    pd.testing.assert_frame_equal(results(cpgs, y), results(cpgs, LABELS))


def test_an_index_that_may_count_rows_or_name_samples_is_refused(cpgs):
    with pytest.raises(ValueError, match="may name the samples or count rows"):
        results(cpgs, pd.Series(LABELS, range(2, 10)))
    cpgs.obs_names = list("31420657")
    with pytest.raises(ValueError, match="may name the samples or count rows"):
        results(cpgs, pd.Series(LABELS))
    cpgs.obs_names = list("01234567")
    assert groups(results(cpgs, pd.Series(LABELS))) == ["a", "b"]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([0.0, 0, 0, 1, 1, 1, 2, 2], ["0", "1", "2"]),
        ([1, 1, 1, 2, 2, 2, 2, 3], ["1", "2", "3"]),
        ([1, 1, 1, 2, 2, 2, 3, 4], ["1", "2", "3", "4"]),
        ([10, 10, 10, 30, 30, 30, 20, 20], ["10", "20", "30"]),
        ([0.5] * 4 + [2.5] * 4, ["0.5", "2.5"]),
        (list("1111BBBB"), ["1", "B"]),
        (pd.Categorical(AGES[:4] * 2, AGES[3::-1]), ["64", "53", "42", "31"]),
        (AGES, []),
        ([f"{age}.5" for age in AGES], []),
        (range(8), []),
        ([0.1, 0.1, 0.1, 0.5, 0.5, 0.5, 2.5, 2.5], []),
    ],
)
def test_groups_are_told_from_amounts(cpgs, y, expected):
    assert groups(results(cpgs, y)) == expected


def test_many_numbered_groups_must_be_declared():
    cpgs, y = datasets.simulate_groups(30, (12, 12))[0], np.arange(24) // 2
    with pytest.raises(ValueError, match="Say which with trait="):
        results(cpgs, y)
    assert len(groups(results(cpgs, y, trait="groups"))) == 12
    assert not groups(results(cpgs, y, trait="continuous"))


@pytest.mark.parametrize("assay", ["bisulfite", "shared"])
def test_differences_are_from_the_reference(assay):
    counts, truth = datasets.simulate_groups(300, (3, 3, 3), 200, differing=0.5, assay=assay)
    y = np.repeat(["wt", "het", "ko"], 3)
    unsigned, signed = (results(counts, y, reference=name) for name in (None, "wt"))
    assert groups(signed) == ["wt", "het", "ko"]
    assert (unsigned["difference"] >= 0).all()
    assert np.corrcoef(signed["difference"], truth)[0, 1] > 0.9
    assert ((signed["lower"] <= truth) & (truth <= signed["upper"])).mean() > 0.9

    by_name, by_reference = (results(counts[3:], y[3:], reference=name) for name in (None, "ko"))
    np.testing.assert_allclose(by_reference["difference"], -by_name["difference"], atol=2e-3)
    np.testing.assert_allclose(by_reference["lower"], -by_name["upper"], atol=5e-3)


@pytest.mark.parametrize("patients", [[1, 2, 3, 4], [1.0, 2.0, 3.0, 4.0], [107, 52, 311, 9]])
def test_numbered_covariates_must_be_declared(cpgs, patients):
    cpgs.obs["patient"] = patients * 2
    with pytest.raises(ValueError, match=r"covariates=\{'patient': 'groups'\}"):
        results(cpgs, LABELS, covariates="patient")
    paired = results(cpgs, LABELS, pairs="patient")
    pd.testing.assert_frame_equal(results(cpgs, LABELS, covariates={"patient": "groups"}), paired)
    assert not results(cpgs, LABELS, covariates={"patient": "continuous"}).equals(paired)
    cpgs.obs["patient"] = cpgs.obs["patient"].astype("category")
    pd.testing.assert_frame_equal(results(cpgs, LABELS, covariates="patient"), paired)


def test_amounts_as_text_are_amounts(cpgs):
    cpgs.obs["age"], cpgs.obs["text"] = AGES, [f"{age}.0" for age in AGES]
    expected = results(cpgs, LABELS, covariates="age")
    pd.testing.assert_frame_equal(results(cpgs, LABELS, covariates="text"), expected)


@pytest.mark.parametrize(
    ("y", "column", "parameters", "message"),
    [
        (list("abcdefgh"), 0, {}, "no replicates"),
        (LABELS, LABELS, {"covariates": ["x"]}, "'x' is confounded"),
        (LABELS, LABELS, {"pairs": "x"}, "'x' is confounded"),
        (["a"] * 8, 0, {}, "one value only"),
        ([*LABELS[:7], None], 0, {}, "missing for '7'"),
        ([*LABELS[:7], "n/a"], 0, {}, "missing for '7'.*n/a"),
        ([*LABELS[:7], " "], 0, {}, "missing for '7'"),
        (LABELS, [*"pqrspqr", "NA"], {"pairs": "x"}, "missing for '7'"),
        (None, 0, {}, "y must give"),
        ("group", 0, {}, "y must give"),
        (LABELS[1:], 0, {}, "y must give"),
        (list("aaaabbbB"), 0, {}, r"\['B', 'b'\] in y differ only in case"),
        (LABELS, [*"pqrspqr", "s "], {"pairs": "x"}, "differ only in case or spacing"),
        (LABELS, list("mfmfMfmf"), {"covariates": "x"}, "differ only in case"),
        (pd.Series(LABELS, list("stuvwxyz")), 0, {}, "no entry for sample '3'"),
        (pd.Series(LABELS, list("11345678")), 0, {}, "'1' occurs twice"),
        ([*AGES[:7], "68 y"], 0, {}, "'68 y' where numbers"),
        (LABELS, [*AGES[:7], "68 y"], {"covariates": "x"}, "'68 y' where numbers"),
        ([*AGES[:7], np.inf], 0, {}, "infinite"),
        (LABELS, [*AGES[:7], np.inf], {"covariates": "x"}, "infinite"),
        (LABELS, 0, {"trait": "continuous"}, "'a' where numbers"),
        (LABELS, 0, {"reference": "control"}, r"not one of the groups \['a', 'b'\]"),
        (AGES, 0, {"reference": 31, "trait": "continuous"}, "continuous trait has none"),
        (LABELS, AGES, {"covariates": {"x": "factor"}}, r"covariates\['x'\]='factor'"),
        (LABELS, 0, {"covariates": pd.Series(AGES)}, "names of their columns"),
    ],
)
def test_impossible_studies_are_explained(cpgs, y, column, parameters, message):
    cpgs.obs["x"] = column
    with pytest.raises(ValueError, match=message):
        results(cpgs, y, **parameters)


def test_a_sheet_that_was_sorted_anew_is_refused(cpgs):
    cpgs.obs_names = list("abcdefgh")
    sheet = cpgs.obs.reset_index().sort_values("group", ascending=False)
    with pytest.raises(ValueError, match=r"obs\['group'\] in another order"):
        results(cpgs, sheet["group"])
    by_name = results(cpgs, sheet.set_index("index")["group"])
    pd.testing.assert_frame_equal(by_name, results(cpgs, sheet["group"].sort_index()))
