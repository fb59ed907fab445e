from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.pipeline import make_pipeline

from skmeth import ASMScreener, NBMixture, SiteFilter, datasets, io


def missing_genotypes(snps, rng):
    snps.layers["genotype"][rng.random(snps.shape) < 0.3] = -1
    return snps


def heterozygotes_only(snps, rng):
    snps.layers["genotype"][snps.layers["genotype"] != 1] = -1
    return snps


def unenriched_library(snps, rng):
    snps.X[0] = rng.poisson(2, snps.n_vars)
    snps.layers["alt"][0] = rng.binomial(snps.X[0], snps.layers["genotype"][0] / 2)
    return snps


def split_into_replicates(snps, rng):
    one, other = snps.copy(), snps.copy()
    one.layers["alt"] = rng.binomial(snps.layers["alt"], 0.5)
    one.X = one.layers["alt"] + rng.binomial(snps.X - snps.layers["alt"], 0.5)
    other.X, other.layers["alt"] = snps.X - one.X, snps.layers["alt"] - one.layers["alt"]
    return anndata.concat([one, other], index_unique="-", merge="same")


def filtered(snps, rng, **limits):
    return SiteFilter(**limits).fit_transform(snps)


SCENARIOS = {  # simulation, what befalls it, and the least sensitivity
    "one sample": ({"n_samples": 1, "depth": 60}, None, 0.7),
    "200 samples": ({"n_snps": 1500, "n_samples": 200, "depth": 1, "background": 0.15}, None, 0.9),
    "mean depth 0.5": ({"n_snps": 4000, "n_samples": 40, "depth": 1, "background": 0.1}, None, 0.3),
    "depth 500": ({"n_snps": 3000, "depth": 500, "background": 5}, None, 0.9),
    "a third ASM": ({"prevalence": 0.33}, None, 0.8),
    "people differ": ({"n_samples": 6, "personal": 0.1}, None, 0.5),
    "wrong genotypes": ({"n_samples": 6, "genotype_error": 0.02}, None, 0.6),
    "missing genotypes": ({}, missing_genotypes, 0.4),
    "heterozygotes only": ({}, heterozygotes_only, 0.4),
    "an unenriched library": ({}, unenriched_library, 0.4),
    "replicates": (
        {"depth": 30, "genotype_error": 0.01, "personal": 0.05},
        split_into_replicates,
        0.6,
    ),
    "filtered on the total": ({}, partial(filtered, min_total=20), 0.6),
    "filtered on samples": ({}, partial(filtered, min_count=5, min_samples=2), 0.6),
}


def assert_fdr_holds(calls, truth):
    """Fails if 5% is implausibly low for the false calls that were made."""
    assert stats.binom.sf((calls & ~truth).sum() - 1, calls.sum(), 0.05) > 0.005


@pytest.mark.parametrize(("settings", "befall", "least"), SCENARIOS.values(), ids=SCENARIOS)
def test_fdr_holds(settings, befall, least):
    snps, truth = datasets.simulate_asm(
        **{"depth": 15, "prevalence": 0.05} | settings, random_state=1
    )
    calls = ASMScreener().fit_predict(befall(snps, np.random.default_rng(1)) if befall else snps)
    assert_fdr_holds(calls, truth[calls.index])
    assert calls[truth].mean() > least


def test_fdr_holds_on_fifty_snps():
    runs = [
        datasets.simulate_asm(50, depth=20, prevalence=0.06, random_state=seed)
        for seed in range(40)
    ]
    calls = pd.concat([ASMScreener().fit_predict(snps) for snps, _ in runs], ignore_index=True)
    assert calls.sum() > 30
    assert_fdr_holds(calls, pd.concat([truth for _, truth in runs], ignore_index=True))


@pytest.mark.parametrize("settings", [{}, {"n_samples": 1, "depth": 30}, {"depth": 100}])
def test_no_asm_gives_at_most_one_call(settings):
    assert ASMScreener().fit_predict(datasets.simulate_asm(prevalence=0, **settings)[0]).sum() <= 1


def test_learns_the_truth_and_is_calibrated():
    truth = {"reference_share": 0.55, "allele_dose": 0.6, "homozygote_error": 0.01}
    snps, is_asm = datasets.simulate_asm(100_000, prevalence=0.05, personal=0.03, **truth)
    fitted = ASMScreener().fit(snps)
    truth |= {"allelic_overdispersion": 0.015, "log_enrichment_sd": 0.6, "switched_on": 0.03}
    np.testing.assert_allclose(fitted.parameters_[list(truth)], list(truth.values()), rtol=0.15)
    assert fitted.allele_fraction_ == pytest.approx(0.92, abs=0.01)
    assert fitted.prevalence_[1, 1, 0] + fitted.prevalence_[0, 2, 1] == pytest.approx(0.05, rel=0.1)
    results = fitted.results_
    for middle in (0.2, 0.5, 0.8):
        near = results["p_asm"].between(middle - 0.1, middle + 0.1)
        assert is_asm[near].mean() == pytest.approx(results["p_asm"][near].mean(), abs=0.05)
    null = results[~is_asm & (results["reads_het_ref"] + results["reads_het_alt"] > 20)]
    assert (
        0.93 < ((null["alt_share_lower"] < 0.45) & (null["alt_share_upper"] > 0.45)).mean() < 0.97
    )


def test_a_filter_does_not_distort_the_background():
    snps, _ = datasets.simulate_asm(20_000, library_sd=0)
    fitted = ASMScreener().fit(SiteFilter(min_total=15).fit_transform(snps))
    assert fitted.libraries_["background"].mean() == pytest.approx(0.5, rel=0.3)


@pytest.mark.parametrize("model", ["empirical", "published"])
def test_an_empty_library_is_named_and_left_out(model):
    snps, _ = datasets.simulate_asm(1000)
    snps.X[0] = snps.layers["alt"][0] = 0
    with pytest.warns(UserWarning, match="'sample0': no reads"):
        results = ASMScreener(model).fit(snps).results_
    pd.testing.assert_frame_equal(results, ASMScreener(model).fit(snps[1:]).results_)


def test_a_whole_block_without_genotypes():
    snps, _ = datasets.simulate_asm(4200, 70)
    snps.layers["genotype"][:, 100:] = -1
    assert ASMScreener().fit(snps).results_["p_asm"].count() == 100


def test_replicates_are_found_or_can_be_named():
    snps, _ = datasets.simulate_asm(1000, depth=20)
    libraries = split_into_replicates(snps, np.random.default_rng(0))
    libraries.obs["donor"] = list("abcd") * 2
    assert ASMScreener().fit(libraries).libraries_["person"].tolist() == [0, 1, 2, 3] * 2
    mixture = pytest.importorskip("sklearn.frozen").FrozenEstimator(NBMixture().fit(snps))
    pooled = ASMScreener("published", mixture, person="donor").fit(libraries).results_
    pd.testing.assert_frame_equal(pooled, ASMScreener("published", mixture).fit(snps).results_)


def test_new_samples_get_their_own_library_sizes():
    snps, truth = datasets.simulate_asm(6000, 8, 15, prevalence=0.1, library_sd=0.7)
    fitted = ASMScreener().fit(snps[:4])
    pd.testing.assert_series_equal(fitted.predict_proba(snps[:4]), fitted.results_["p_asm"])
    calls = fitted.predict(snps[4:])
    assert calls[truth].mean() > 0.6
    assert_fdr_holds(calls, truth)


@pytest.mark.parametrize("steps", [(), (NBMixture(), SiteFilter())], ids=["alone", "pipeline"])
def test_leaving_samples_out_finds_the_allele_fraction(steps):
    snps, _ = datasets.simulate_asm(2000, depth=20, prevalence=0.2, allele_fraction=0.9)
    estimator, key = (
        (make_pipeline(*steps, ASMScreener()), "asmscreener__") if steps else (ASMScreener(), "")
    )
    search = GridSearchCV(
        estimator,
        {f"{key}allele_fraction": [0.7, 0.9, 0.99]},
        cv=LeaveOneOut(),
        error_score="raise",
    )
    assert search.fit(snps).best_index_ == 1


def test_real_reads_with_their_genotypes_shuffled_hold_no_asm(data):
    snps = io.read_allele_counts(data / "wasp-h3k27ac/allele_counts.tsv.gz")
    rng = np.random.default_rng(0)
    snps.layers["genotype"] = rng.permuted(snps.layers["genotype"], axis=0)
    snps.layers["alt"] = rng.binomial(snps.X, snps.layers["genotype"] / 2)
    assert ASMScreener().fit_predict(snps).sum() <= 1
