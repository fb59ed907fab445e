from itertools import pairwise

import anndata
import numpy as np
import pandas as pd
import pytest
from accuracy import mixtures as real
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from sweeps import mixtures as sweep

from skmeth import ASMScreener, NBMixture, PoissonMixture, datasets
from skmeth._blocks import tasks

EXCEPTIONS = {
    "check_estimator_sparse_array": "predict gives a label for each cell, not for each row",
    "check_estimator_sparse_matrix": "predict gives a label for each cell, not for each row",
}
FAMILIES = pytest.mark.parametrize("family", [PoissonMixture, NBMixture])
MODELS = pytest.mark.parametrize("model", ["empirical", "published"])
OPTIONS = pytest.mark.parametrize(
    "options",
    [{}, {"exposure": "cpg"}, {"control": "input"}, {"exposure": "cpg", "control": "shared"}],
    ids=str,
)


def windows(sizes=(0.5, 1, 2), n_sites=3000, exposure_sd=0.0, copies_sd=0.0, control_depth=20):
    """Background 3 and methylated 30, with size 8, in 30% of the windows."""
    rng = np.random.default_rng(0)
    shape = len(sizes), n_sites
    truth = rng.random(n_sites) < 0.3
    cpg = rng.lognormal(-(exposure_sd**2) / 2, exposure_sd, n_sites)
    copies = rng.gamma(copies_sd**-2, copies_sd**2, n_sites) if copies_sd else 1
    mean = np.outer(sizes, cpg * copies * np.where(truth, 30, 3))
    control = rng.poisson(control_depth * cpg * copies, shape)
    adata = anndata.AnnData(rng.negative_binomial(8, 8 / (8 + mean)), layers={"input": control})
    adata.var["cpg"], adata.var["shared"] = 40 * cpg, control[0]
    return adata, truth


def methylated(fitted, adata):
    return fitted.transform(adata).layers["p_methylated"]


def error(estimator, adata, truth):
    return (estimator.fit(adata).predict(adata) != truth).mean()


@pytest.mark.filterwarnings("ignore:.*separate components")  # the checks' data are uniform
@parametrize_with_checks(
    [PoissonMixture(), NBMixture(), NBMixture(model="published")],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("case", ["apart", "close", "three", "overdispersed"])
def test_the_published_model_agrees_with_flexmix(reference, case):
    table, theirs = (
        reference(name).query("case == @case", local_dict={"case": case})
        for name in ("mixture_counts.csv", "flexmix.csv")
    )
    counts = np.repeat(table["count"], table["frequency"]).to_numpy()[None]
    family = NBMixture if case == "overdispersed" else PoissonMixture
    ours = family(len(theirs), model="published").fit(counts)
    np.testing.assert_allclose(
        ours.score(counts) * counts.size, theirs["log_likelihood"], atol=1e-4
    )
    np.testing.assert_allclose(
        [ours.weights_, ours.means_, ours.sizes_], theirs[["weight", "mean", "size"]].T, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("estimator", "n_parameters"),
    [(NBMixture(model="published"), 5), (NBMixture(), 5), (PoissonMixture(), 4)],
    ids=str,
)
def test_every_method_follows_from_the_density(estimator, n_parameters):
    counts = windows([3, 3], 1000)[0].X
    counts[:, :200] = 0
    fitted = estimator.fit(sparse.csr_matrix(counts))
    size = np.minimum(fitted.sizes_, 1e10)
    joint = stats.nbinom.pmf(counts[..., None], size, size / (size + fitted.means_))
    joint[..., 0] += fitted.dropout_ * ((counts == 0) - joint[..., 0])
    joint *= fitted.weights_
    log_density = np.log(joint.sum(-1))
    shares = joint / joint.sum(-1, keepdims=True)
    np.testing.assert_allclose(fitted.predict_proba(counts), shares, atol=1e-5)
    np.testing.assert_allclose(fitted.transform(counts), shares[..., 1], atol=1e-5)
    np.testing.assert_array_equal(fitted.predict(counts), joint.argmax(-1))
    np.testing.assert_allclose(fitted.score_samples(counts), log_density.mean(1), rtol=1e-5)
    assert fitted.aic(counts) + 2 * log_density.sum() == pytest.approx(2 * n_parameters, abs=0.1)
    penalty = fitted.bic(counts) + 2 * log_density.sum()
    assert penalty == pytest.approx(n_parameters * np.log(counts.size), abs=0.1)


def test_each_library_counts_towards_the_criteria():
    adata, _ = windows()
    fitted = NBMixture().fit(adata)
    assert fitted.aic(adata) + 2 * fitted.score(adata) * adata.X.size == pytest.approx(2 * 11)
    assert fitted.bic(adata) < NBMixture(model="published").fit(adata).bic(adata)
    assert fitted.score(adata) > PoissonMixture().fit(adata).score(adata)


def test_the_truth_is_recovered():
    adata, _ = windows((0.1, 1, 10), 20_000, exposure_sd=0.7)
    fitted = NBMixture(exposure="cpg").fit(adata)
    np.testing.assert_allclose(fitted.means_, [3, 30], rtol=0.05)
    np.testing.assert_allclose(fitted.sizes_, 8, rtol=0.2)
    expected = [[0.1, 10, 0.3], [1, 10, 0.3], [10, 10, 0.3]]
    np.testing.assert_allclose(fitted.libraries_, expected, rtol=0.1)


@OPTIONS
def test_probabilities_are_calibrated(options):
    sd = 0.7 * ("exposure" in options), 0.7 * ("control" in options)
    adata, truth = windows((0.1, 0.2), 20_000, *sd, control_depth=3)
    found = methylated(NBMixture(**options).fit(adata), adata)
    for low, high in pairwise([0, 0.1, 0.5, 0.9, 1]):
        within = (found > low) & (found <= high)
        rate = np.broadcast_to(truth, found.shape)[within].mean()
        assert rate == pytest.approx(found[within].mean(), abs=0.05)


def test_three_components():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.choice([1, 20, 40], (3, 4000)) * [[0.5], [1], [2]])
    fitted = PoissonMixture(3).fit(anndata.AnnData(counts))
    np.testing.assert_allclose(fitted.means_, [1, 20, 40], rtol=0.1)


def test_exposure_and_control_sharpen_the_calls():
    adata, truth = windows(exposure_sd=0.7, copies_sd=0.7)
    plain, by_cpg = error(NBMixture(), adata, truth), error(NBMixture(exposure="cpg"), adata, truth)
    assert by_cpg < 0.8 * plain
    for options in ({"control": "input"}, {"control": "shared", "exposure": "cpg"}):
        assert error(NBMixture(**options), adata, truth) < 0.6 * by_cpg


def test_a_shallow_control_does_no_harm():
    adata, truth = windows(copies_sd=0.2, control_depth=0.5)
    assert error(NBMixture(control="input"), adata, truth) < 1.2 * error(NBMixture(), adata, truth)


@OPTIONS
def test_neither_batch_nor_order_nor_blocks_matter(options, monkeypatch):
    adata, _ = windows(np.geomspace(0.2, 5, 10), 2500, exposure_sd=0.3)
    fitted = NBMixture(**options).fit(adata)
    expected = methylated(fitted, adata)
    np.testing.assert_allclose(methylated(fitted, adata[[7, 2]]), expected[[7, 2]], atol=1e-9)
    monkeypatch.setattr(tasks, "BLOCK_CELLS", 1)
    monkeypatch.setattr(tasks, "MIN_BLOCK_SITES", 700)
    np.testing.assert_allclose(
        methylated(clone(fitted).fit(adata[np.roll(np.arange(10), 3)]), adata), expected, atol=1e-9
    )


def test_a_new_library_gets_its_own_size():
    adata, truth = windows((1, 1, 30))
    assert (NBMixture().fit(adata[:2]).predict(adata[2]) != truth).mean() < 0.01


@FAMILIES
@MODELS
def test_a_screener_gets_the_published_fit(family, model):
    snps, _ = datasets.simulate_asm(500)
    paper, fitted = family(model="published").fit(snps), family(model=model).fit(snps)
    expected = paper.weights_, paper.means_, paper.sizes_
    stored = fitted.transform(snps).uns["mixture"]
    assert stored.pop("overdispersed") == (family is NBMixture)
    assert list(stored) == ["weights", "means", "sizes"]
    inner = ASMScreener("published", family(model=model)).fit(snps).mixture_
    for found in (list(stored.values()), fitted._mixture, list(inner.values())):
        np.testing.assert_array_equal(found, expected)


@MODELS
def test_samples_refit_to_the_same_mixture(model):
    adata, _ = windows([3])
    adata.X[:, :600] = 0
    fitted = NBMixture(model=model).fit(adata)
    drawn, labels = fitted.sample(20)
    again = clone(fitted).fit(drawn)
    np.testing.assert_allclose(again.means_, fitted.means_, rtol=0.05, atol=0.01)
    assert again.dropout_ == pytest.approx(fitted.dropout_, abs=0.02)
    assert drawn[labels == 1].mean() == pytest.approx(fitted.means_[1], rel=0.05)


def test_samples_follow_the_exposure():
    adata, _ = windows(exposure_sd=0.7)
    drawn, _ = NBMixture(exposure="cpg").fit(adata).sample(200)
    assert np.corrcoef(drawn.mean(0), adata.var["cpg"])[0, 1] > 0.95


@MODELS
def test_underdispersion_is_the_poisson_limit(model):
    fitted = NBMixture(model=model).fit(np.tile([0, 1, 1, 19, 20, 21], (50, 1)))
    assert fitted.converged_
    assert np.isinf(fitted.sizes_).all()


@MODELS
def test_uncounted_cells_and_failed_libraries_are_left_out(model):
    snps, _ = datasets.simulate_hu2013(500)
    expected = PoissonMixture(model=model).fit(snps[2:])
    snps.X[0], snps.X[1], snps.layers["genotype"][1] = 0, 1000, -1
    with pytest.warns(UserWarning, match="'sample0': no reads"):
        fitted = PoissonMixture(model=model).fit(snps)
    np.testing.assert_allclose(fitted.means_, expected.means_)
    for batch in (snps, snps[:2]):
        assert np.isnan(methylated(fitted, batch)[:2]).all()
        assert np.isnan(fitted.predict_proba(batch)[:2]).all()
        assert np.isnan(fitted.score_samples(batch)[:2]).all()
        assert (fitted.predict(batch)[:2] == -1).all()
    assert fitted.score(snps) == pytest.approx(expected.score(snps[2:]))
    assert fitted.bic(snps) == pytest.approx(expected.bic(snps[2:]))


def test_a_few_zeros_are_no_failure(counts):
    adata = counts([[0, 1, 9], [1, 0, 7], [0, 0, 0]])
    with pytest.warns(UserWarning, match="no enrichment"):  # three sites cannot show any
        fitted = NBMixture().fit(adata)
    assert fitted.predict(adata)[2].tolist() == [0, 0, 0]


def test_no_control_and_no_exposure_give_nan():
    adata, _ = windows()
    adata.layers["input"][1] = 0
    adata.var.loc["5", "cpg"] = 0
    with pytest.warns(UserWarning, match="'1': no control reads"):
        fitted = NBMixture(exposure="cpg", control="input").fit(adata)
    left_out = np.zeros(adata.shape, bool)
    left_out[1] = left_out[:, 5] = True
    np.testing.assert_array_equal(np.isnan(methylated(fitted, adata)), left_out)
    assert fitted.libraries_["size_factor"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": "length"}, "exposure='length' is not one of the var columns"),
        ({"exposure": np.ones(50)}, "exposure=<ndarray> is not one of"),
        ({"exposure": "log"}, r"var\['log'\] is -1.0 at site '0'"),
        ({"exposure": "unknown"}, r"var\['unknown'\] is nan at site '0'"),
        ({"exposure": "text"}, "Give numbers"),
        ({"exposure": "none"}, "0 at every site"),
        ({"control": "unbound"}, r"layers\['unbound'\] is missing"),
        ({"control": np.ones(50)}, "control cannot be a ndarray"),
        ({"control": "none"}, r"var\['none'\] is zero in every cell"),
        ({"control": "log"}, "Negative values"),
        ({"control": "input", "model": "published"}, "published model has no exposure or control"),
    ],
)
def test_bad_options_are_explained(options, message):
    adata, _ = windows(n_sites=50)
    adata.var = adata.var.assign(log=-1.0, unknown=np.nan, text="1 kb", none=0)
    with pytest.raises(ValueError, match=message):
        NBMixture(**options).fit(adata)


def test_an_array_has_no_control():
    with pytest.raises(TypeError, match="Give an AnnData"):
        NBMixture(control="input").fit([[1, 20]])


@MODELS
def test_one_count_and_too_few_steps(model):
    np.testing.assert_allclose(NBMixture(1, model=model).fit([[7]]).means_, [7], rtol=0.01)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not NBMixture(model=model, max_iter=1).fit(windows()[0]).converged_


@FAMILIES
@pytest.mark.parametrize("depth", [20, 5000])
def test_counts_without_enrichment_are_background_with_a_warning(family, depth):
    adata, _ = sweep.simulate(sweep.Regime(depth, methylated=0), np.random.default_rng(0))
    with pytest.warns(ConvergenceWarning, match="do not show 2 separate components"):
        fitted = family().fit(adata)
    assert not fitted.converged_
    assert fitted.predict(adata).mean() < 0.01


@pytest.mark.parametrize("seed", range(98, 104))
def test_a_knockout_among_other_libraries_is_background(seed):
    regime = sweep.Regime(methylated=(0, 0.3, 0.3, 0.3))
    adata, _ = sweep.simulate(regime, np.random.default_rng(seed))
    with pytest.warns(UserWarning, match="^'0': the counts show no enrichment"):
        fitted = NBMixture().fit(adata)
    assert not fitted.predict(adata)[0].any()


def with_a_flat_library(mean, size, options, gaps=0.0):
    """Three enriched libraries, and a last one that follows only the exposure and control."""
    rng = np.random.default_rng(1)
    adata, truth = windows((0.5, 1, 2, 1), 10_000, exposure_sd=0.5 * bool(options))
    expected = mean * adata.var["cpg"].to_numpy() / 40
    adata.X[3] = rng.negative_binomial(size, size / (size + expected))
    adata.X[3, rng.random(adata.n_vars) < gaps] = 0
    return adata, truth


@FAMILIES
@OPTIONS
@pytest.mark.parametrize(("mean", "size"), [(2, 2), (10, 3), (10, 1), (1000, 1.5)])
def test_a_noisy_flat_library_is_background_and_moves_no_other(family, options, mean, size):
    adata, _ = with_a_flat_library(mean, size, options)
    with pytest.warns(UserWarning, match="^'3': the counts show no enrichment"):
        fitted = family(**options).fit(adata)
    found = methylated(fitted, adata)
    assert fitted.converged_
    assert found[3].max() < 0.001
    assert fitted.libraries_.loc["3", "enrichment"] == 1
    without = family(**options).fit(adata[:3])
    np.testing.assert_allclose(found[:3], methylated(without, adata[:3]), atol=1e-9)
    with pytest.warns(UserWarning, match="^'3': the counts show no enrichment"):
        np.testing.assert_allclose(methylated(without, adata[3]), found[3:], atol=1e-9)


def test_the_gaps_of_a_flat_library_are_not_its_background():
    adata, _ = with_a_flat_library(10, 4, {}, gaps=0.25)
    with pytest.warns(UserWarning, match="^'3': the counts show no enrichment"):
        assert not NBMixture().fit(adata).predict(adata)[3].any()


@FAMILIES
@pytest.mark.parametrize("container", [np.asarray, anndata.AnnData])
@pytest.mark.parametrize(("mean", "size"), [(5, 1.5), (10, 3)])
def test_a_flat_library_alone_is_background(family, container, mean, size):
    flat = container(with_a_flat_library(mean, size, {})[0].X[3:])
    with pytest.warns(ConvergenceWarning, match="do not show 2 separate components"):
        fitted = family().fit(flat)
    assert not fitted.converged_
    assert not fitted.predict(flat).any()
    assert fitted.weights_ @ fitted.means_ == pytest.approx(mean, rel=0.05)
    assert fitted.weights_[0] > 0.999


def test_a_shallow_background_is_not_taken_for_gaps():
    found = sweep.errors(sweep.Regime(2, methylated=0.6), 0)
    assert found["NBMixture"] < found["best threshold"] + 0.03


def test_a_weakly_enriched_library_is_still_split():
    adata, truth = windows((1, 1, 1, 1), 10_000)
    adata.X[3] = np.random.default_rng(1).negative_binomial(8, 8 / (8 + np.where(truth, 12, 4)))
    assert (NBMixture().fit(adata).predict(adata)[3] != truth).mean() < 0.2


def test_a_refit_leaves_no_libraries():
    adata, _ = windows()
    assert not hasattr(
        NBMixture().fit(adata).set_params(model="published").fit(adata), "libraries_"
    )


def test_more_reads_are_never_worse():
    found = pd.DataFrame(sweep.errors(regime, 0, 4000) for regime in sweep.DEPTHS)
    assert (found.diff()[1:] < 0.002).all(axis=None)
    assert (found["NBMixture"] < 1.25 * found["best threshold"] + 0.01).all()


def has_two_populations(regime):
    """At 95% methylated, only deep counts set the background apart from the rest's lower tail."""
    return regime.methylated != 0 and regime.depth > (20 if regime.methylated == 0.95 else 2)


@pytest.mark.filterwarnings("ignore:'0'. the counts show no enrichment")  # the knockout
@pytest.mark.parametrize("regime", list(filter(has_two_populations, sweep.OTHERS)), ids=str)
def test_never_far_behind_a_threshold(regime):
    found = sweep.errors(regime, 0, 1000 if regime.n_samples > 4 else 4000)
    assert found["NBMixture"] < 2 * found["best threshold"] + 0.01
    for name in ("NBMixture", "PoissonMixture"):
        assert found[name] < found["above the mean"] + 0.03


@pytest.mark.usefixtures("data")
def test_real_windows_against_bisulfite():
    adata, truth = real.coral("windows_1kb")
    reads, truth = adata.X, truth[0]
    plain = methylated(NBMixture().fit(adata), adata)
    assert (np.diff(np.take_along_axis(plain, reads.argsort(1), 1)) > -1e-12).all()
    assert ((plain > 0.5) != truth).mean() < (sweep.plain_threshold(reads) != truth).mean()
    controlled = methylated(NBMixture(control="unbound").fit(adata), adata)
    assert roc_auc_score(truth, controlled[0]) > roc_auc_score(truth, plain[0]) + 0.01


@pytest.mark.parametrize("width", [300, 1000, 5000])
@pytest.mark.usefixtures("data")
def test_real_windows_without_reads_are_background(width):
    adata = real.prostate(width)
    found = methylated(NBMixture().fit(adata), adata)
    assert found[adata.X == 0].max() < 0.1
    assert 0.05 < (found > 0.5).mean() < 0.35


@pytest.mark.filterwarnings("ignore:'[23]'.* the counts show no enrichment")
@pytest.mark.parametrize("width", [300, 1000, 5000])
@pytest.mark.usefixtures("data")
def test_real_inputs_are_background_beside_their_captures(width):
    captured = real.prostate(width)
    adata = anndata.AnnData(np.vstack([captured.X, captured.layers["input"]]))
    called = NBMixture().fit(adata).predict(adata).mean(1)
    assert (called[:2] > 0.1).all()
    assert (called[2:] < 0.01).all()
    assert (NBMixture(control="input").fit(captured).predict(captured).mean(1) > 0.1).all()
