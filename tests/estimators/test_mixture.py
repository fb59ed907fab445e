import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from skmeth import NBMixture, PoissonMixture, datasets

EXCEPTIONS = {
    "check_estimator_sparse_array": "predict gives a label for each cell, not for each row",
    "check_estimator_sparse_matrix": "predict gives a label for each cell, not for each row",
}


@parametrize_with_checks(
    [PoissonMixture(), NBMixture()], expected_failed_checks=lambda _: EXCEPTIONS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("case", ["apart", "close", "three", "overdispersed"])
def test_agrees_with_flexmix(reference, case):
    table, theirs = (
        reference(name).query("case == @case", local_dict={"case": case})
        for name in ("mixture_counts.csv", "flexmix.csv")
    )
    counts = np.repeat(table["count"], table["frequency"]).to_numpy()[None]
    ours = (NBMixture if case == "overdispersed" else PoissonMixture)(len(theirs), model="published").fit(counts)
    np.testing.assert_allclose(
        ours.score(counts) * counts.size, theirs["log_likelihood"], atol=1e-4
    )
    np.testing.assert_allclose(
        [ours.weights_, ours.means_, ours.sizes_], theirs[["weight", "mean", "size"]].T, rtol=1e-3
    )


def test_every_method_follows_from_the_density():
    counts = datasets.simulate_hu2013(500, overdispersed=True)[0].X
    fitted = NBMixture().fit(sparse.csr_matrix(counts))
    size = np.minimum(fitted.sizes_, 1e9)
    joint = fitted.weights_ * stats.nbinom.pmf(
        counts[..., None], size, size / (size + fitted.means_)
    )
    log_density = np.log(joint.sum(-1))
    np.testing.assert_allclose(
        fitted.predict_proba(counts), joint / joint.sum(-1, keepdims=True), atol=1e-6
    )
    np.testing.assert_allclose(
        fitted.transform(counts), fitted.predict_proba(counts)[..., 1], atol=1e-12
    )
    np.testing.assert_array_equal(fitted.predict(counts), joint.argmax(-1))
    np.testing.assert_allclose(fitted.score_samples(counts), log_density.mean(1), rtol=1e-6)
    assert fitted.aic(counts) == pytest.approx(10 - 2 * log_density.sum())
    assert fitted.bic(counts) == pytest.approx(5 * np.log(counts.size) - 2 * log_density.sum())


def test_samples_refit_to_the_same_mixture():
    fitted = NBMixture().fit(datasets.simulate_hu2013(1000, depth=12, overdispersed=True)[0])
    drawn, labels = fitted.sample(50)
    np.testing.assert_allclose(NBMixture().fit(drawn).means_, fitted.means_, rtol=0.05)
    assert drawn[labels == 1].mean() == pytest.approx(fitted.means_[1], rel=0.05)


def test_underdispersion_is_the_poisson_limit():
    fitted = NBMixture().fit(np.tile([0, 1, 1, 19, 20, 21], (50, 1)))
    assert fitted.converged_
    assert np.isinf(fitted.sizes_).all()


def test_uncounted_cells_and_failed_libraries_are_left_out():
    snps, _ = datasets.simulate_hu2013(500)
    expected = PoissonMixture().fit(snps.X[2:]).means_
    snps.X[0], snps.X[1], snps.layers["genotype"][1] = 0, 1000, -1
    fitted = PoissonMixture().fit(snps)
    np.testing.assert_allclose(fitted.means_, expected)
    assert np.isnan(fitted.transform(snps).layers["p_methylated"][1]).all()
    assert (fitted.predict(snps)[1] == -1).all()


def test_one_count_and_too_few_steps():
    np.testing.assert_allclose(NBMixture(1).fit([[7]]).means_, [7], rtol=1e-3)
    with pytest.warns(ConvergenceWarning):
        assert not NBMixture(max_iter=1).fit(datasets.simulate_asm(500)[0]).converged_
