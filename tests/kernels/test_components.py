"""The kernels of the principal components, against dense algebra and enumeration."""

import numpy as np
import pytest
from scipy import linalg, stats

from skmeth._kernels.components.cells import Cells, pool, tag_residuals, worth
from skmeth._kernels.components.loadings import Model, sweep
from skmeth._kernels.components.scores import cross_predict, new_scores, project

N_SAMPLES, N_REGIONS = 7, 40


@pytest.fixture
def table():
    """Each region's unit, and samples x regions values and reads."""
    rng = np.random.default_rng(0)
    reads = rng.poisson(1.5, (N_SAMPLES, N_REGIONS)).astype(np.float32)
    reads[:2] += 1
    value = rng.normal(0, 0.3, reads.shape).astype(np.float32)
    return rng.uniform(0.05, 0.25, N_REGIONS), value, reads


def restricted_likelihood(table, model):
    """Each region's normal density of the contrasts between its samples, weighted by its unit."""
    total = 0.0
    for unit, value, reads in zip(table[0], table[1].T, table[2].T, strict=True):
        has = reads > 0
        scores, noise = model.scores[has], model.sampling[has] / reads[has] + model.scatter
        contrasts = linalg.null_space(np.ones((1, has.sum()))).T
        covariance = unit * contrasts @ (scores @ scores.T + np.diag(noise)) @ contrasts.T
        total += unit * stats.multivariate_normal.logpdf(contrasts @ value[has], cov=covariance)
    return total


def test_the_sweep_gives_the_likelihood_and_its_gradient(table):
    rng = np.random.default_rng(1)
    model, other = (
        Model(rng.normal(0, 0.5, (N_SAMPLES, 2)), rng.uniform(0.5, 2, N_SAMPLES), scatter)
        for scatter in (0.05, 0.2)
    )
    sums, others = (sweep(Cells.of(*table), each)[1] for each in (model, other))
    base = restricted_likelihood(table, model)
    gain = restricted_likelihood(table, other) - base
    assert others.log_likelihood - sums.log_likelihood == pytest.approx(gain, rel=1e-5)

    def slope(**change):
        return (restricted_likelihood(table, model._replace(**change)) - base) / 1e-6

    step = rng.normal(size=model.scores.shape)
    expected = slope(scores=model.scores + 1e-6 * step)
    assert (sums.gradient * step).sum() == pytest.approx(expected, rel=1e-4)
    by_sampling, by_scatter = (sums.squares - sums.freedom).sum(0) / 2
    assert by_sampling == pytest.approx(slope(sampling=model.sampling * (1 + 1e-6)), rel=1e-4)
    assert by_scatter == pytest.approx(slope(scatter=model.scatter * (1 + 1e-6)), rel=1e-4)


def test_projection_is_a_ridge_regression_and_the_score_crosses_halves(table):
    _, value, reads = table
    loadings = np.random.default_rng(2).normal(0, 0.2, (N_REGIONS, 3))
    half, spread = np.arange(N_REGIONS) % 2, np.array([[0.5, 0.1], [0.1, 0.2]])
    sums = project(Cells.of(*table), loadings, half, N_SAMPLES)
    weight, error, slopes = worth(reads.astype(float)), value - loadings[:, 0], loadings[:, 1:]

    def ridge(j, used):
        w = weight[j] * used
        w = w / (w @ error[j] ** 2 / np.count_nonzero(w))
        return linalg.solve(slopes.T * w @ slopes + linalg.inv(spread), slopes.T * w @ error[j])

    expected = [ridge(j, True) for j in range(N_SAMPLES)]
    np.testing.assert_allclose(new_scores(sums, spread), expected, rtol=1e-5)
    densities = []
    for j, has in enumerate(reads > 0):
        fit = np.where(half, slopes @ ridge(j, half == 0), slopes @ ridge(j, half == 1))
        left, w = (error[j] - fit)[has], weight[j, has]
        densities += list(stats.norm.logpdf(left, scale=np.sqrt(np.mean(w * left**2) / w)))
    assert cross_predict(sums, spread) == pytest.approx(np.mean(densities))


def test_pooling_is_a_weighted_mean_with_its_own_variance(table):
    unit, value, reads = table
    unit[3] = np.nan
    pooled = pool(Cells.of(*table), np.array([0, 10, N_REGIONS]), N_SAMPLES)
    weight = (worth(reads.astype(float)) * np.isfinite(unit))[:, :10]
    share = weight / weight.sum(1, keepdims=True)
    first = np.argsort(pooled.sample[:N_SAMPLES])
    np.testing.assert_allclose(pooled.value[first], (share * value[:, :10]).sum(1), rtol=1e-5)
    variance = (share**2 / np.maximum(reads[:, :10], 1)).sum(1)
    np.testing.assert_allclose(1 / pooled.reads[first], variance, rtol=1e-5)


@pytest.mark.parametrize("factor", [0.1, 1, 4])
@pytest.mark.parametrize("n_tags", [1, 3, 40])
def test_a_tag_residual_has_no_bias_at_any_depth(factor, n_tags):
    cut, hpaii = 0.6, np.arange(n_tags + 1)
    chance = stats.binom.pmf(hpaii, n_tags, factor * cut / (1 + factor * cut))
    own = tag_residuals(hpaii, n_tags - hpaii, factor, cut, shared=False)
    hpaii = np.arange(400)
    shared = tag_residuals(hpaii, n_tags, factor, cut, shared=True)
    for p, (residual, reads) in (
        (chance, own),
        (stats.poisson.pmf(hpaii, factor * cut * n_tags), shared),
    ):
        assert p @ residual == pytest.approx(0, abs=1e-9)
        assert p @ (residual**2 * reads) == pytest.approx(cut)
