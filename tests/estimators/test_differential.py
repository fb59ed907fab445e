import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sweeps import differential as sweep

from skmeth import DifferentialMethylation, RRBSQuantifier, datasets, io, metrics
from skmeth._assays import trials
from skmeth._kernels.differential import comparison


def results(adata, y="group", **parameters):
    labels = adata.obs[y] if isinstance(y, str) else y
    return DifferentialMethylation(**parameters).fit(adata, labels).results_


def any_difference(adata, y="group", **parameters):
    """For null rates, where the default's threshold would hide a liberal test."""
    return results(adata, y, min_difference=0, **parameters)


def assert_not_liberal(pvalue):
    for level in (0.05, 0.005):
        assert stats.binom.sf((pvalue < level).sum() - 1, pvalue.count(), 1.1 * level) > 0.001


def at_the_ends(rng, shape):
    return np.abs(rng.integers(2, size=shape) - rng.beta(1, 60, shape))


@pytest.mark.parametrize("n", [2, 6, 50])
@pytest.mark.parametrize(
    "case", [{}, {"levels": at_the_ends}, {"assay": "shared"}, {"assay": "per_sample"}]
)
def test_depth_does_not_invent_differences(n, case):
    adata, _ = datasets.simulate_groups(3000, (n, n), (10, 30), differing=0, **case)
    found = any_difference(adata)
    assert_not_liberal(found["pvalue"])
    assert found["differs"].sum() <= 2


@pytest.mark.parametrize("assay", ["bisulfite", "shared", "per_sample"])
@pytest.mark.parametrize("n", [2, 3])
def test_few_samples_that_vary_widely_keep_their_null_rate(assay, n):
    middling = np.random.default_rng(0).uniform(0.1, 0.9, 10_000)
    adata, _ = datasets.simulate_groups(
        10_000, (n, n), 30, differing=0, dispersion=0.25, levels=middling, assay=assay
    )
    pvalue = any_difference(adata)["pvalue"]
    assert_not_liberal(pvalue)
    assert (pvalue < 0.05).mean() > 0.025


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
    assert_not_liberal(any_difference(tags, [0] * 6 + [1] * 6)["pvalue"])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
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
    found = any_difference(adata)
    assert_not_liberal(found["pvalue"][truth == 0])
    assert (found["lower"][truth == 0] < 0).mean() > 0.92
    assert found["difference"][truth != 0].mean() == pytest.approx(0.37, abs=0.04)

    age, slope = np.arange(20, 68, 4), np.repeat([0, 0.01], 1000)
    cpgs, _ = datasets.simulate_rrbs(2000, 12, 30, levels=0.5 + slope * (age[:, None] - 42))
    found = any_difference(cpgs, age)
    assert_not_liberal(found["pvalue"][:1000])
    assert found["difference"][1000:].mean() == pytest.approx(0.01, rel=0.1)


def test_a_small_variable_group_is_judged_by_its_own_variation():
    rng = np.random.default_rng(0)
    mean, precision = rng.uniform(0.1, 0.9, 3000), np.repeat([3, 50], [3, 20])[:, None]
    cpgs, _ = datasets.simulate_rrbs(
        3000, 23, 30, levels=rng.beta(mean * precision, (1 - mean) * precision)
    )
    # One dispersion for both would give hundreds.
    assert any_difference(cpgs, [0] * 3 + [1] * 20)["differs"].sum() <= 5


def test_a_small_group_that_varies_at_some_sites_only_is_no_discovery():
    rng = np.random.default_rng(0)
    mean = rng.uniform(0.05, 0.95, 5000)
    precision = np.full((24, 5000), 50)
    precision[:4, :1000] = 1
    levels = rng.beta(mean * precision, (1 - mean) * precision)
    cpgs, _ = datasets.simulate_rrbs(5000, 24, 30, levels=levels)
    assert results(cpgs, [0] * 4 + [1] * 20)["differs"].sum() <= 4

    adata, truth = datasets.simulate_groups(2000, (4, 20), 30)
    assert results(adata)["differs"][truth != 0].mean() > 0.8


def test_covariates_and_pairs_are_adjusted_for():
    adata, _ = datasets.simulate_groups(2000, (8, 8), 30, differing=0.5)
    unbalanced = [0] * 6 + [1] * 2 + [0] * 2 + [1] * 6
    assert (any_difference(adata, unbalanced)["pvalue"] < 0.05).mean() > 0.07
    assert_not_liberal(any_difference(adata, unbalanced, covariates="group")["pvalue"])

    own, shift = np.random.default_rng(0).uniform(0.1, 0.7, (6, 2000)), np.repeat([0, 0.2], 1000)
    cpgs, _ = datasets.simulate_rrbs(2000, 12, 40, levels=np.vstack([own, own + shift]))
    cpgs.obs["donor"], cpgs.obs["group"] = list(range(6)) * 2, ["before"] * 6 + ["later"] * 6
    paired = any_difference(cpgs, pairs="donor")
    assert_not_liberal(paired["pvalue"][:1000])
    assert paired["differs"][1000:].mean() > 0.7 > 5 * results(cpgs)["differs"].mean()


def test_thin_sites_are_nan_and_do_not_count():
    adata, _ = datasets.simulate_groups(600, (3, 3), 30)
    adata.X[:2, :300] = adata.layers["mc"][:2, :300] = 0
    found = results(adata)
    assert found["pvalue"][:300].isna().all()
    assert not found["differs"][:300].any()
    assert found["n_samples"][:300].max() == 4
    np.testing.assert_allclose(found["qvalue"][300:], results(adata[:, 300:])["qvalue"])


def test_selects_features_inside_a_pipeline():
    adata, _ = datasets.simulate_groups(500, (6, 6))
    classifier = make_pipeline(
        DifferentialMethylation(), RRBSQuantifier(impute=True), LogisticRegression()
    )
    assert (
        cross_val_score(classifier, adata, adata.obs["group"], cv=3, error_score="raise").mean()
        == 1
    )


def low_levels(loss, conversion, n_windows=1000):
    """Windows of CHH, a tenth of which lose their methylation in the second group."""
    rng = np.random.default_rng(1)
    truth = (rng.random(n_windows) < 0.1) & (loss > 0)
    levels = np.repeat([loss, 0], 3)[:, None] * truth * rng.lognormal(0, 0.2, (6, n_windows))
    rates = np.repeat(conversion, 3)
    apparent = np.repeat(levels + (1 - levels) * rates[:, None], 20, axis=1)
    counts, _ = datasets.simulate_rrbs(20 * n_windows, 6, 15, levels=apparent)
    counts.var["window"] = np.arange(counts.n_vars) // 20
    counts.obs["group"], counts.obs["unconverted"] = list("aaabbb"), rates
    return counts, truth


@pytest.mark.parametrize("conversion", [(0.003, 0.003), (0.003, 0.02), (0.02, 0.003)])
def test_low_levels_are_found_and_conversion_is_not(conversion):
    counts, truth = low_levels(0.08, conversion)
    fitted = DifferentialMethylation(regions="window").fit(counts, counts.obs["group"])
    called = fitted.results_["differs"]
    assert called[truth].mean() > 0.8
    assert called[~truth].sum() <= 0.1 * called.sum()
    floors = fitted.extremes_["least_methylated"]
    np.testing.assert_allclose(floors, counts.obs["unconverted"], atol=0.003)


def test_loci_that_resist_conversion_are_no_discovery():
    resistance = np.random.default_rng(0).lognormal(0, 0.4, 2000)
    levels = np.outer(np.repeat([0.003, 0.012], 3), resistance)
    cpgs, _ = datasets.simulate_rrbs(2000, 6, 1500, levels=levels)
    assert results(cpgs, list("aaabbb"))["differs"].sum() <= 2


@pytest.mark.parametrize("end", [0, 1])
def test_a_shift_at_either_end_of_the_scale_is_no_discovery(end):
    levels = np.abs(end - np.repeat([[0.002], [0.03]], 10, axis=0))
    cpgs, _ = datasets.simulate_rrbs(500, 20, 500, levels=levels)
    labels = [0] * 10 + [1] * 10
    assert any_difference(cpgs, labels)["differs"].mean() > 0.8
    assert not results(cpgs, labels)["differs"].any()


@pytest.mark.parametrize("n_sites", [1, 12, 100])
@pytest.mark.parametrize("level", [0.02, 0.3])
def test_an_amplicon_s_difference_is_not_taken_for_a_gap_in_conversion(n_sites, level):
    labels = np.repeat([0, 1], 10)
    scatter = np.random.default_rng(0).normal(0, 0.004, (20, n_sites))

    def called(gap, **parameters):
        levels = level + gap * labels[:, None] + scatter
        cpgs, _ = datasets.simulate_rrbs(n_sites, 20, 5000, levels=levels)
        return results(cpgs, labels, **parameters)["differs"].mean()

    assert called(0.04) > 0.8
    assert called(0.012) == 0
    if level == 0.02:  # higher up, these reads are too few for so small a gap
        assert called(0.018, non_conversion=0.005) > 0.5


def test_a_small_difference_is_found_once_the_evidence_is_strong():
    levels = np.tile(np.repeat([0.002, 0.002, 0.95], 200), (12, 1))
    levels[6:, :50] += 0.02
    cpgs, _ = datasets.simulate_rrbs(600, 12, 2000, levels=levels)
    called = results(cpgs, [0] * 6 + [1] * 6)["differs"]
    assert called[:50].all()
    assert not called[50:].any()
    assert not results(cpgs, [0] * 6 + [1] * 6, min_difference=0.03)["differs"].any()


def test_given_conversion_corrects_levels_and_tests():
    counts, truth = low_levels(0.2, (0.1, 0.01))
    with pytest.warns(UserWarning, match=r"least methylated sites differ by 0\.(09|10).*non_conv"):
        results(counts, regions="window")
    found = any_difference(counts, regions="window", non_conversion="unconverted")
    assert_not_liberal(found["pvalue"][~truth])
    assert found["level_a"][truth].mean() == pytest.approx(0.204, abs=0.01)
    assert found["level_b"].mean() < 0.002
    assert found["difference"][truth].mean() == pytest.approx(-0.204, abs=0.01)


def test_given_conversion_shows_a_loss_throughout_the_genome():
    cpgs, _ = datasets.simulate_rrbs(500, 6, 1000, levels=np.repeat([[0.03], [0.005]], 3, axis=0))
    assert not results(cpgs, list("aaabbb"))["differs"].any()
    assert results(cpgs, list("aaabbb"), non_conversion=0.005)["differs"].mean() > 0.9


def test_slightly_wrong_size_factors_are_no_discovery():
    levels = datasets.simulate_methylseq(1000, 1)[1].to_numpy()
    tags, _ = datasets.simulate_methylseq(1000, 20, 2000, levels=levels)
    tags.obs["size_factor"] = np.repeat([1, 1.04], 10)
    labels = [0] * 10 + [1] * 10
    assert any_difference(tags, labels)["differs"].mean() > 0.2
    assert results(tags, labels)["differs"].sum() <= 2


def test_a_difference_between_tags_is_only_as_sure_as_the_size_factors(monkeypatch):
    tags, _ = datasets.simulate_groups(600, (4, 4), 300, differing=0, assay="shared")
    tags.obs["size_factor"] = np.repeat([1, 1.25], 4)
    sure = results(tags)
    assert sure["differs"].mean() > 0.1
    measure = trials.measure_libraries

    def unsure_by(log_sd):
        def measure_unsurely(*arguments, **keywords):
            return measure(*arguments, **keywords)._replace(log_sd=np.full(8, log_sd))

        monkeypatch.setattr(trials, "measure_libraries", measure_unsurely)
        return results(tags)

    unsure = unsure_by(0.12)
    assert not unsure["differs"].any()
    assert ((unsure["lower"] <= 0) & (unsure["upper"] >= 0)).mean() > 0.9
    with pytest.warns(UserWarning, match="size factors only within 50%.*anchors="):
        unsure_by(0.5)


def test_a_shared_control_s_noise_widens_an_interval(counts):
    hpaii = np.repeat([[1000, 1000], [500, 500]], 3, axis=0)
    tags = counts(hpaii, {"mspi": [10, 10]})
    few = results(tags, list("aaabbb"), size_factor=200)
    tags.var["mspi"] *= 1000
    many = results(tags, list("aaabbb"), size_factor=0.2)
    np.testing.assert_allclose(few["difference"], many["difference"], atol=1e-3)
    half_few, half_many = ((each["upper"] - each["lower"]) / 2 for each in (few, many))
    np.testing.assert_allclose(half_few**2 - half_many**2, (1.96 * 0.25) ** 2 / 10, rtol=0.02)


@pytest.mark.parametrize("own_controls", [False, True])
def test_a_control_that_understates_a_site_hides_no_difference(counts, own_controls):
    tags = counts(np.repeat([[1000, 1000], [500, 1000]], 4, axis=0), {"mspi": [200, 200]})
    if own_controls:
        tags.layers["mspi"] = np.tile(tags.var.pop("mspi"), (8, 1))
    found = results(tags, list("aaaabbbb"), size_factor=1)
    np.testing.assert_allclose(found[["level_a", "level_b"]], [[0, 0.5], [0, 0]], atol=0.01)
    assert found["differs"].tolist() == [True, False]
    assert 0.1 < found["lower"].iloc[0] < 0.5 < found["upper"].iloc[0] < 0.9


def test_a_shallow_shared_control_keeps_differences_and_null_rates():
    levels = np.tile(np.resize([0.03, 0.9], 2000), (8, 1))
    levels[:, :200] = np.repeat([[0.03], [0.53]], 4, axis=0)
    tags, truth = datasets.simulate_methylseq(
        2000, 8, 5, levels=levels, sites_per_region=1, size_factors=10, discordance=0.1
    )
    found = results(tags, list("aaaabbbb"))
    real = found.index.isin(truth.columns[:200])
    assert (found["difference"][real] > 0).mean() > 0.98
    assert found["differs"][real].mean() > 0.85
    assert_not_liberal(any_difference(tags, list("aaaabbbb"))["pvalue"][~real])


def test_a_failed_library_is_left_out():
    adata, _ = datasets.simulate_groups(600, (2, 3), 30)
    adata.X[0] = adata.layers["mc"][0] = 0
    with pytest.warns(UserWarning, match="'sample0': no reads"):
        found = results(adata)
    pd.testing.assert_frame_equal(found, results(adata[1:]), atol=1e-4)
    adata.X[1] = adata.layers["mc"][1] = 0
    with pytest.warns(UserWarning, match="no reads"), pytest.raises(ValueError, match="'group0'"):
        results(adata)


@pytest.mark.parametrize("assay", ["bisulfite", "shared", "per_sample"])
def test_the_order_of_the_samples_moves_nothing(assay):
    adata, _ = datasets.simulate_groups(1500, (3, 4), (4, 12), assay=assay)
    adata.obs["age"] = [31, 58, 40, 45, 62, 33, 50]
    chosen = {"covariates": "age", "regions": 200 if assay == "bisulfite" else None}
    pd.testing.assert_frame_equal(
        results(adata, **chosen), results(adata[::-1], **chosen), atol=1e-4
    )


@settings(max_examples=150)
@given(
    seed=strategies.integers(0, 10**6),
    n_sites=strategies.integers(1, 12),
    assay=strategies.sampled_from(["bisulfite", "shared", "per_sample"]),
    depth=strategies.sampled_from([0.4, 3, 1e5]),
    y=strategies.sampled_from(["abbb", "aabbcc", "abababab", (0.1, 0.1, 0.5, 2.0, 3.5)]),
    regions=strategies.sampled_from(["site", "three"]),
)
def test_any_counts_give_sound_results_or_a_clear_error(
    counts, seed, n_sites, assay, depth, y, regions
):
    rng, shape = np.random.default_rng(seed), (len(y), n_sites)
    total = rng.poisson(depth * (rng.random(shape) < 0.8))
    share = rng.choice([0, 0.3, 1], shape if seed % 2 else n_sites)
    adata = counts(total, {"three": np.arange(n_sites) // 3}, mc=rng.binomial(total, share))
    if assay != "bisulfite":
        adata.X = adata.layers.pop("mc")
        adata.obs["size_factor"] = rng.uniform(0.3, 3, len(y))
        if assay == "shared":
            adata.var["mspi"] = total[0]
        else:
            adata.layers["mspi"] = total
    refusal = ""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(left out as failed|largest dispersion)")
        try:
            found = results(adata, list(y), regions=regions, detection_limit=None)
        except ValueError as error:
            refusal = str(error)
    if refusal:
        assert re.search("No sites are left|zero in every cell|No library|No region", refusal)
        return
    found = found[found["pvalue"].notna()]
    assert np.isfinite(found.to_numpy(float)).all()
    assert found["pvalue"].between(0, 1).all()
    assert found["difference"].between(found["lower"], found["upper"]).all()


def test_a_fit_that_stops_early_says_so(monkeypatch):
    adata, _ = datasets.simulate_groups(200)
    assert DifferentialMethylation().fit(adata, adata.obs["group"]).converged_
    estimate = comparison.estimate

    def stop_at_the_first(*arguments):
        found = estimate(*arguments)
        found.converged[0] = False
        return found

    monkeypatch.setattr(comparison, "estimate", stop_at_the_first)
    with pytest.warns(ConvergenceWarning, match="1 sites or regions stopped early"):
        fitted = DifferentialMethylation().fit(adata, adata.obs["group"])
    assert not fitted.converged_
    assert np.isnan(fitted.results_["pvalue"].iloc[0])


def test_dispersions_past_their_bound_are_reported():
    tags, _ = datasets.simulate_groups(600, (6, 6), 10_000, assay="shared")
    tags.X *= np.random.default_rng(0).random(tags.shape) < 0.2
    with pytest.warns(ConvergenceWarning, match="largest dispersion"):
        fitted = DifferentialMethylation(detection_limit=None).fit(tags, tags.obs["group"])
    assert not fitted.converged_


@pytest.mark.parametrize(
    ("sizes", "genome", "assay", "depths"),
    [
        ((4, 4), "bimodal", "bisulfite", (3, 30, 10_000)),
        ((4, 4), "hardly methylated", "shared", (3, 30, 10_000)),
        ((2, 3), "mostly methylated", "per_sample", (10, 300)),
        ((60, 60), "mostly methylated", "bisulfite", (0.5, 10)),
    ],
)
def test_beside_the_simplest_rivals(sizes, genome, assay, depths):
    draws = (sweep.by_site(np.random.default_rng(0), sizes, d, genome, assay, 2000) for d in depths)
    table = pd.DataFrame([sweep.judge(*draw) for draw in draws])
    assert (table["skmeth: found"] > table["t-test: found"] - 0.15).all()
    best_rival = table[["t-test: at a true 5%", "pooled test: at a true 5%"]].max(axis=1)
    assert (table["skmeth: at a true 5%"] > best_rival - 0.1).all()
    assert table["skmeth: found"].is_monotonic_increasing
    assert table["skmeth: FDR"].iloc[-1] < 0.075


def test_permuted_real_labels_give_no_discoveries(data):
    cpgs = io.read_bisulfite_table(
        data / "rrbs-dss16/counts.tsv.gz", obs=data / "rrbs-dss16/samples.tsv"
    )
    rng, cases = (
        np.random.default_rng(0),
        cpgs.obs["case"].astype(str).groupby(cpgs.obs["cell"], observed=True),
    )
    clean = [
        not any_difference(cpgs, cases.transform(rng.permutation), covariates="cell")[
            "differs"
        ].any()
        for _ in range(20)
    ]
    assert sum(clean) >= 18
    assert any_difference(cpgs, "cell", covariates="case")["differs"].any()
