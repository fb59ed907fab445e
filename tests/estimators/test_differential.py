import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import skmeth
from skmeth import DifferentialMethylation, RRBSQuantifier, datasets, io, metrics


def results(adata, y="group", **parameters):
    parameters.setdefault("min_difference", 0)  # the default would hide a liberal test
    return (
        DifferentialMethylation(**parameters)
        .fit(adata, adata.obs[y] if isinstance(y, str) else y)
        .results_
    )


def assert_not_liberal(pvalue):
    for level in (0.05, 0.005):
        assert stats.binom.sf((pvalue < level).sum() - 1, pvalue.count(), 1.1 * level) > 0.001


def at_the_ends(rng, shape):
    return np.abs(rng.integers(2, size=shape) - rng.beta(1, 60, shape))


@pytest.mark.parametrize("n", [2, 6, 50])
@pytest.mark.parametrize(
    "settings", [{}, {"levels": at_the_ends}, {"assay": "shared"}, {"assay": "per_sample"}]
)
def test_depth_does_not_invent_differences(n, settings):
    adata, _ = datasets.simulate_groups(3000, (n, n), (10, 30), differing=0, **settings)
    found = results(adata)
    assert_not_liberal(found["pvalue"])
    assert found["differs"].sum() <= 1


@pytest.mark.parametrize("assay", ["shared", "per_sample"])
@pytest.mark.parametrize("n_sites", [1, 5])
def test_a_detection_limit_does_not_invent_differences(assay, n_sites):
    levels = datasets.simulate_methylseq(3000, 1)[1].to_numpy()
    tags, _ = datasets.simulate_methylseq(
        3000,
        12,
        80,
        levels=levels,
        sites_per_region=n_sites,
        depth_sd=0.7,
        size_factors=[0.4] * 6 + [1.2] * 6,
        control=assay,
        detection_limit=10,
    )
    assert_not_liberal(results(tags, [0] * 6 + [1] * 6)["pvalue"])
    assert results(tags, [0] * 6 + [1] * 6, detection_limit=None)["differs"].sum() > 20


@pytest.mark.parametrize("assay", ["bisulfite", "shared", "per_sample"])
def test_finds_and_measures_differences(assay):
    adata, truth = datasets.simulate_groups(4000, (6, 6), 40, assay=assay)
    found = results(adata)
    rates = metrics.call_rates(truth != 0, found["differs"])
    assert rates["fdr"] < 0.075
    assert rates["sensitivity"] > 0.5
    real = found[truth != 0].assign(truth=truth)
    assert ((real["lower"] <= real["truth"]) & (real["truth"] <= real["upper"])).mean() > 0.9
    assert (real["difference"] / real["truth"]).mean() == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(found["difference"], found["level_group1"] - found["level_group0"])


def test_several_groups_and_a_trait():
    adata, truth = datasets.simulate_groups(2000, (4, 4, 4), 30)
    found = results(adata)
    assert_not_liberal(found["pvalue"][truth == 0])
    assert (found["lower"][truth == 0] < 0).mean() > 0.92
    assert found["difference"][truth != 0].mean() == pytest.approx(0.37, abs=0.04)

    age, slope = np.arange(20, 68, 4), np.repeat([0, 0.01], 1000)
    cpgs, _ = datasets.simulate_rrbs(2000, 12, 30, levels=0.5 + slope * (age[:, None] - 42))
    found = results(cpgs, age)
    assert_not_liberal(found["pvalue"][:1000])
    assert found["difference"][1000:].mean() == pytest.approx(0.01, rel=0.1)


def test_a_small_variable_group_is_judged_by_its_own_variation():
    rng = np.random.default_rng(0)
    mean, precision = rng.uniform(0.1, 0.9, 3000), np.repeat([3, 50], [3, 20])[:, None]
    cpgs, _ = datasets.simulate_rrbs(
        3000, 23, 30, levels=rng.beta(mean * precision, (1 - mean) * precision)
    )
    assert results(cpgs, [0] * 3 + [1] * 20)["differs"].sum() <= 5  # one dispersion: hundreds


def test_covariates_and_pairs_are_adjusted_for():
    adata, _ = datasets.simulate_groups(2000, (8, 8), 30, differing=0.5)
    unbalanced = [0] * 6 + [1] * 2 + [0] * 2 + [1] * 6
    assert (results(adata, unbalanced)["pvalue"] < 0.05).mean() > 0.07
    assert_not_liberal(results(adata, unbalanced, covariates="group")["pvalue"])

    own, shift = np.random.default_rng(0).uniform(0.1, 0.7, (6, 2000)), np.repeat([0, 0.2], 1000)
    cpgs, _ = datasets.simulate_rrbs(2000, 12, 40, levels=np.vstack([own, own + shift]))
    cpgs.obs["donor"], cpgs.obs["group"] = list(range(6)) * 2, ["before"] * 6 + ["later"] * 6
    paired = results(cpgs, pairs="donor")
    assert_not_liberal(paired["pvalue"][:1000])
    assert paired["differs"][1000:].mean() > 0.7 > 5 * results(cpgs)["differs"].mean()


def test_thin_sites_are_nan_and_do_not_count():
    adata, _ = datasets.simulate_groups(600, (3, 3), 30)
    adata.X[:2, :300] = adata.layers["mc"][:2, :300] = 0
    found = results(adata)
    assert found["pvalue"][:300].isna().all()
    assert not found["differs"][:300].any()
    np.testing.assert_allclose(found["qvalue"][300:], results(adata[:, 300:])["qvalue"])


def test_regions_select_and_annotate_their_sites():
    adata, _ = datasets.simulate_groups(600, (4, 4), 30, differing=0.3)
    adata.var["pair"] = np.arange(600) // 2
    fitted = DifferentialMethylation(regions="pair").fit(adata, adata.obs["group"])
    expected = np.repeat(fitted.results_["differs"].to_numpy(), 2)
    assert expected.any()
    np.testing.assert_array_equal(fitted.get_support(), expected)
    np.testing.assert_array_equal(skmeth.annotate(fitted, adata).var["differs"], expected)


def test_selects_features_inside_a_pipeline():
    adata, _ = datasets.simulate_groups(500, (6, 6))
    classifier = make_pipeline(
        DifferentialMethylation(), RRBSQuantifier(impute=True), LogisticRegression()
    )
    assert (
        cross_val_score(classifier, adata, adata.obs["group"], cv=3, error_score="raise").mean()
        == 1
    )


def test_by_default_a_difference_in_conversion_is_no_discovery():
    cpgs, _ = datasets.simulate_rrbs(500, 20, 200, levels=np.repeat([[0.002], [0.02]], 10, axis=0))
    labels = [0] * 10 + [1] * 10
    assert results(cpgs, labels)["differs"].mean() > 0.8
    assert not DifferentialMethylation().fit(cpgs, labels).results_["differs"].any()


def test_labels_are_matched_by_name():
    adata, _ = datasets.simulate_groups(200)
    pd.testing.assert_frame_equal(results(adata, adata.obs["group"][::-1]), results(adata))


@pytest.mark.parametrize(
    ("y", "parameters", "message"),
    [
        (list("abcd"), {}, "no replicates"),
        (list("aabb"), {"covariates": ["group"]}, "'group' is confounded"),
        (list("aabb"), {"pairs": "group"}, "'group' is confounded"),
        (list("aaaa"), {}, "one value only"),
        (["a", "a", "b", None], {}, "missing for 'sample3'"),
        (None, {}, "y must give"),
        (list("aabB"), {}, "differ only in case"),
        (pd.Series(list("aabb"), list("wxyz")), {}, "no entry for sample 'sample0'"),
    ],
)
def test_impossible_designs_are_explained(y, parameters, message):
    with pytest.raises(ValueError, match=message):
        results(datasets.simulate_groups(50, (2, 2))[0], y, **parameters)


def test_permuted_real_labels_give_no_discoveries(data):
    cpgs = io.read_bisulfite_table(
        data / "rrbs-dss16/counts.tsv.gz", obs=data / "rrbs-dss16/samples.tsv"
    )
    rng, cases = (
        np.random.default_rng(0),
        cpgs.obs["case"].astype(str).groupby(cpgs.obs["cell"], observed=True),
    )
    clean = [
        not results(cpgs, cases.transform(rng.permutation), covariates="cell")["differs"].any()
        for _ in range(20)
    ]
    assert sum(clean) >= 18
    assert results(cpgs, "cell", covariates="case")["differs"].any()
