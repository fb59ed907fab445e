"""Simulators, metrics, the planner and plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import skmeth
from skmeth import datasets, design, metrics, plotting
from skmeth.model_selection import AllSamples


@pytest.mark.parametrize("name", datasets.__all__)
def test_simulators_are_seeded(name):
    one, same, other = (getattr(datasets, name)(200, random_state=seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(one.X, same.X)
    assert not np.array_equal(one.X, other.X)


def test_hus_simulation_has_the_papers_rates():
    snps, truth = datasets.simulate_hu2013(20_000, depth=6, prevalence=1)
    genotype, alt = snps.layers["genotype"], snps.layers["alt"]
    assert truth.all()
    assert snps.X[genotype == 1].mean() == pytest.approx(6, rel=0.02)
    assert snps.X[genotype == 0].mean() == pytest.approx((6 + 0.5) / 2, rel=0.03)
    assert alt[genotype == 2].sum() / snps.X[genotype == 2].sum() == pytest.approx(0.9, abs=0.01)


def test_metrics_match_by_name():
    truth = pd.DataFrame({"a": [0.0, 0.7], "b": [0.5, 1.0]}, ["x", "y"])
    levels = pd.DataFrame({"b": [0.9, 0.6], "a": [0.4, np.nan], "c": 1.0}, ["y", "x"])
    assert metrics.level_error(truth, levels) == pytest.approx((0.01 + 0.01 + 0.09) / 3)
    assert metrics.level_auc(truth, levels) == 0.5
    assert metrics.level_correlation(truth, 0.5 * truth) == pytest.approx(1)
    rates = metrics.call_rates(
        pd.Series([True, True, False, False], list("abcd")), pd.Series([True, True], list("ca"))
    )
    assert rates.tolist() == [0.5] * 5


def test_scorers_tune_what_a_likelihood_cannot():
    snps, truth = datasets.simulate_hu2013(1000)
    search = GridSearchCV(
        skmeth.ASMScreener(),
        {"fdr": [1e-6, 0.05, 0.8]},
        scoring=metrics.asm_scorer(truth),
        cv=AllSamples(),
    )
    assert search.fit(snps).best_params_ == {"fdr": 0.05}
    tags, levels = datasets.simulate_methylseq(300)
    assert metrics.level_scorer(levels, "auc")(skmeth.BinaryQuantifier().fit(tags), tags) > 0.98


def test_the_required_depth_reaches_its_target():
    only = {"quantifiers": {"TPE": skmeth.TPEQuantifier()}, "n_regions": 3000}
    depth = design.required_depth(consistency=0.97, **only)["depth"]
    assert design.level_precision(depth, random_state=5, **only)["consistency"][0] == pytest.approx(
        0.97, abs=0.004
    )


def test_a_pilot_predicts_its_own_kind_of_data():
    tags, truth = datasets.simulate_methylseq(
        3000, 2, 30, depth_sd=0.6, discordance=0.3, sites_per_region=2
    )
    pilot, only = skmeth.BayesMethylSeq().fit(tags), {"": skmeth.BayesMethylSeq()}
    planned = design.level_precision([30], pilot=pilot, quantifiers=only, n_regions=3000)["error"][
        0
    ]
    assert planned == pytest.approx(
        metrics.level_error(truth, pilot.transform(tags)) ** 0.5, rel=0.1
    )
    assert (
        design.required_depth(error=0.02, pilot=pilot, quantifiers=only, n_regions=500)["depth"]
        .isna()
        .all()
    )

    snps, truth = datasets.simulate_asm(prevalence=0.1, library_sd=0)
    pilot = skmeth.ASMScreener().fit(snps)
    power = design.asm_power([10], [4, 8], pilot=pilot)["sensitivity"]
    assert power[0] == pytest.approx(pilot.results_["asm"][truth].mean(), abs=0.06)
    assert power[1] > power[0] + 0.1


@pytest.fixture
def ax():
    figure, axes = plt.subplots()
    yield axes
    figure.canvas.draw()
    plt.close("all")


def test_plots_of_the_screen(ax):
    snps, _ = datasets.simulate_asm(3000, prevalence=0.1)
    snps.var["chrom"] = np.repeat(["chr10", "chr2", "chrX"], 1000)
    screener = skmeth.ASMScreener().fit(snps)
    n_calls = screener.results_["asm"].sum()
    assert plotting.asm_along_genome(skmeth.annotate(screener, snps), ax=ax) is ax
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "10", "X"]
    assert plotting.fdr_curve(screener).lines[1].get_xdata() == n_calls
    with_share = screener.results_.dropna()["asm"].sum()
    assert plotting.allele_share(screener).lines[-1].get_label() == f"ASM ({with_share})"
    assert (
        sum(bar.get_height() for bar in plotting.snp_reads(snps, snps.var_names[3]).patches)
        == snps.X[:, 3].sum()
    )
    assert plotting.mixture(skmeth.NBMixture().fit(snps), snps).lines[
        -1
    ].get_ydata().sum() == pytest.approx(1, abs=0.01)


def test_plots_of_levels(ax):
    tags, truth = datasets.simulate_methylseq(1000, 2, size_factors=[0.5, 1])
    fitted = skmeth.BayesMethylSeq().fit(tags)
    levels = skmeth.annotate(fitted, tags)
    assert plotting.along_locus(levels, "1", 0, 5000, ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), levels.X[1, :4])
    assert [s[0, 0] for s in plotting.size_factors(fitted, tags).collections[0].get_segments()] == [
        0.5,
        1,
    ]
    assert plotting.prior(fitted).lines[0].get_ydata().mean() == pytest.approx(1)
    assert plotting.against_reference(truth, truth).lines[-1].get_label() == "r = 1.000"
    assert plotting.roc(truth, truth).lines[0].get_label() == "AUC 1.000"


def test_a_million_points_are_thinned_but_no_outlier_is_lost(ax):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"difference": rng.normal(0, 0.1, 10**6), "pvalue": rng.random(10**6), "differs": False}
    )
    table.loc[999, "pvalue"] = 1e-12
    drawn = plotting.volcano(table, ax=ax).lines[0].get_ydata()
    assert len(drawn) < 100_000
    assert drawn.max() == 12
