import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sweeps import differential as sweep

from skmeth import DifferentialMethylation, annotate, datasets, io


@pytest.mark.parametrize(
    "case",
    [
        {"depth": 10, "uneven": 1.5},
        {"depth": 20, "uneven": 1.5, "tags": True, "width": 4},
        {"depth": (4, 20), "long_reads": True, "width": 10},
        {"depth": 10, "variation": 1.0},
        {"depth": 0.5, "variation": 1.0, "width": 60},
    ],
    ids=["coverage", "coverage of tags", "long reads", "people", "people, thinly covered"],
)
def test_regions_keep_their_null_rate(case):
    rng = np.random.default_rng(0)
    counts, _, second = sweep.by_region(rng, (3, 3), n=2000, differing=0, **case)
    test = DifferentialMethylation(regions="region", min_difference=0).fit(counts, second)
    pvalue = test.results_["pvalue"].dropna()
    assert stats.binom.sf((pvalue < 0.05).sum() - 1, len(pvalue), 0.055) > 0.001
    assert (pvalue < 0.05).mean() > 0.02
    assert test.results_["differs"].sum() <= 2


@pytest.mark.parametrize("y", [[0, 0, 1, 1, 2, 2], [0.1, 0.2, 0.4, 0.5, 0.7, 0.9]])
def test_coverage_is_no_difference_among_three_groups_or_along_a_trait(y):
    rng = np.random.default_rng(0)
    cpgs, _ = datasets.simulate_rrbs(10_000, 6, levels=0)
    cpgs.X = rng.poisson(15 * np.exp(np.outer(stats.zscore(y), rng.normal(size=10_000))))
    cpgs.layers["mc"] = rng.binomial(cpgs.X, rng.beta(0.5, 0.5, 10_000))
    cpgs.var["window"] = np.arange(10_000) // 10
    found = DifferentialMethylation(regions="window", min_difference=0).fit(cpgs, y).results_
    assert (found["pvalue"] < 0.05).mean() < 0.06
    assert not found["differs"].any()


def test_a_difference_keeps_its_size_however_the_groups_cover_a_region():
    rng = np.random.default_rng(0)
    second = np.repeat([0, 1], 4)
    cpgs, _ = datasets.simulate_rrbs(10_000, 8, levels=0)
    cpgs.X = rng.poisson(20 * (rng.random((2, 10_000)) < 0.5)[second])
    cpgs.layers["mc"] = rng.binomial(cpgs.X, rng.uniform(0, 0.7, 10_000) + 0.3 * second[:, None])
    cpgs.var["window"] = np.arange(10_000) // 20
    test = DifferentialMethylation(regions="window", non_conversion=0).fit(cpgs, second)
    found = test.results_.dropna()
    assert found["difference"].mean() == pytest.approx(0.3, abs=0.005)
    assert ((found["lower"] < 0.3) & (found["upper"] > 0.3)).mean() > 0.92


def test_groups_without_a_site_in_common_are_not_compared(counts):
    total = np.array([[9, 0, 9, 9]] * 2 + [[0, 9, 9, 9]] * 2)
    cpgs = counts(total, {"gene": list("aabb")}, mc=total * [1, 0, 1, 0])
    found = DifferentialMethylation(regions="gene").fit(cpgs, [0, 0, 1, 1]).results_
    assert found["pvalue"].isna().tolist() == [True, False]
    assert found.loc["b", "level_0"] == pytest.approx(0.5)


def test_results_and_annotations_have_coordinates():
    cpgs, _ = datasets.simulate_groups(600, differing=0.5)
    cpgs.var["start"], cpgs.var["end"] = cpgs.var["pos"] - 1, cpgs.var["pos"] + 1
    by_site = DifferentialMethylation().fit(cpgs, cpgs.obs["group"])
    assert list(by_site.results_)[:4] == ["chrom", "start", "end", "difference"]
    np.testing.assert_array_equal(by_site.results_["start"] + 1, cpgs.var["pos"])
    np.testing.assert_array_equal(by_site.results_["end"], cpgs.var["pos"])
    by_window = DifferentialMethylation(regions=100).fit(cpgs, cpgs.obs["group"])
    assert (by_window.results_["end"] - by_window.results_["start"] == 100).all()

    for fitted in (by_site, by_window):
        var = annotate(fitted, cpgs).var
        pd.testing.assert_frame_equal(var[cpgs.var.columns], cpgs.var)
    np.testing.assert_array_equal(var["region_start"], (var["pos"] - 1) // 100 * 100)
    np.testing.assert_array_equal(var["region_end"], var["region_start"] + 100)
    called = by_window.results_["differs"][var["tested_region"]]
    assert called.any()
    np.testing.assert_array_equal(var["differs"], called)
    np.testing.assert_array_equal(by_window.get_support(), called)

    cpgs.var = cpgs.var[[]]
    assert "start" not in DifferentialMethylation().fit(cpgs, cpgs.obs["group"]).results_


def test_a_site_in_two_regions_is_reported_with_the_more_significant(counts):
    mc = [[10, 10, 10, 10], [12, 9, 11, 9], [10, 11, 45, 10], [11, 10, 47, 11]]
    cpgs = counts(np.full((4, 4), 50), {"chrom": "chr1", "pos": [1, 2, 3, 4]}, mc=mc)
    table = pd.DataFrame({"chrom": "chr1", "start": [0, 1], "end": [2, 3], "name": ["a", "b"]})
    var = annotate(DifferentialMethylation(regions=table).fit(cpgs, [0, 0, 1, 1]), cpgs).var
    assert var["tested_region"][:3].tolist() == ["a", "b", "b"]
    assert var.iloc[3][["tested_region", "region_start"]].isna().all()


@pytest.mark.parametrize("width", [1000, 5000])
def test_real_coverage_is_no_difference(data, width):
    folder = data / "rrbs-encode-h1-k562"
    cpgs = io.read_bisulfite_table(folder / "counts.tsv.gz", obs=folder / "samples.tsv")
    test = DifferentialMethylation(regions=width)
    assert test.fit(cpgs, cpgs.obs["group"]).results_["differs"].mean() > 0.1
    level = cpgs.layers["mc"].sum(0) / np.maximum(cpgs.X.sum(0), 1)
    cpgs.layers["mc"] = np.random.default_rng(0).binomial(cpgs.X, level)
    assert test.fit(cpgs, cpgs.obs["group"]).results_["differs"].sum() <= 1
