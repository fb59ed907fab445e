import numpy as np
import pytest
from scipy import optimize, special, stats

from skmeth._kernels.mixture import cells as rows
from skmeth._kernels.mixture import fit_mixture, flat, learning, libraries
from skmeth._kernels.mixture.cells import Cells, Control
from skmeth._kernels.mixture.empirical import Noise, cell_sizes, log_density


def test_a_mixture_sees_through_a_floor():
    counts = np.random.default_rng(0).negative_binomial(3, 3 / (3 + 8), 50_000)
    values, frequencies = np.unique(counts[counts >= 6], return_counts=True)
    fit = fit_mixture(values, frequencies, 1, overdispersed=True, floor=6)
    np.testing.assert_allclose([fit.mixture.means[0], fit.mixture.sizes[0]], [8, 3], rtol=0.06)


def drawn(size_factor, seed, n=120):
    rng = np.random.default_rng(seed)
    scale, spread = rng.lognormal(0, 0.4, n), rng.uniform(0, 0.1, n)
    mean = size_factor * scale * rng.choice([0, 4, 40], n, p=[0.15, 0.55, 0.3])
    return Cells(rng.negative_binomial(4, 4 / (4 + mean)), scale, spread, np.ones(n))


def by_the_equations(cells, theta, size, dropout):
    """(M3) and (M6), from SciPy's distribution."""
    r = 1 / ((1 + 1 / size) * (1 + cells.spread) - 1)
    low, high = stats.nbinom.pmf(cells.reads, r, r / (r + np.outer(np.exp(theta[:2]), cells.scale)))
    background = (1 - dropout) * low + dropout * (cells.reads == 0)
    return np.log(special.softmax(theta[2:]) @ [background, high])


def log_prior(theta, centre):
    """(M8)."""
    means = stats.multivariate_normal.logpdf(theta[:2], centre[:2], 9 + 0.04 * np.eye(2))
    logits = stats.norm.logpdf(theta[2:], centre[2:]).sum()
    barrier = -0.5 * (max(np.log(2) - theta[1] + theta[0], 0) / 0.02) ** 2
    return means + logits + barrier + special.log_softmax(theta[2:]) @ [2.5, 0.5] + 0.01 * theta[0]


def test_the_density_equals_its_equation():
    cells, theta, noise = drawn(1, 0), np.array([1.0, 3.5, 0.4, -0.3]), Noise(3.0, 0.2)
    stacked = Cells.stack([cells])
    found = log_density(stacked, libraries.expect(stacked, theta[None], noise), noise)
    np.testing.assert_allclose(found[0], by_the_equations(cells, theta, *noise))


@pytest.mark.parametrize("log_fold", [2.0, 0.1])
def test_each_library_reaches_the_top(log_fold):
    typical = libraries.Typical(np.array([1.0, 1 + log_fold, 0.4, -0.3]), Noise(3.0, 0.2))
    each = [drawn(0.3, 1), drawn(20, 2, n=60), drawn(0.01, 3)]
    found, converged = libraries.fit_libraries(Cells.stack(each), typical)
    assert converged.all()

    def loss(theta, cells):
        return -by_the_equations(cells, theta, *typical.noise).sum() - log_prior(
            theta, typical.theta
        )

    for theta, cells in zip(found, each, strict=True):
        np.testing.assert_allclose(
            optimize.minimize(loss, theta + 0.1, (cells,)).x, theta, atol=1e-3
        )


def test_newtons_method_has_the_true_curvature(monkeypatch):
    monkeypatch.setattr(libraries, "_MAX_STEPS", 7)
    typical = libraries.Typical(np.array([1.0, 3.0, 0.4, -0.3]), Noise(3.0, 0.2))
    each = [drawn(size, seed) for seed, size in enumerate([0.3, 1, 20])]
    assert libraries.fit_libraries(Cells.stack(each), typical)[1].all()


def test_the_typical_library_is_at_the_joint_top():
    each = [drawn(0.5, 1), drawn(3, 2)]
    fit = learning.learn_typical(each, 2, tol=1e-5, max_iter=500)

    def loss(x):
        thetas, size, dropout = x[:8].reshape(2, 4), np.exp(x[8]), special.expit(x[9])
        value = 0.02 * 240 * np.log1p(-dropout)
        for theta, cells in zip(thetas, each, strict=True):
            value += by_the_equations(cells, theta, size, dropout).sum()
            value += log_prior(theta, thetas.mean(0))
        return -value

    best = optimize.minimize(loss, [0.7, 3, 0, -1, 2.5, 4.8, 0, -1, 1.4, -1.5]).x
    theta = best[:8].reshape(2, 4).mean(0)
    for found, expected in zip(*map(libraries.unpack, (fit.typical.theta, theta)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-3)
    expected = np.exp(best[8]), special.expit(best[9])
    np.testing.assert_allclose(fit.typical.noise, expected, rtol=2e-3)


def test_one_population_reaches_the_top():
    rng, cells = np.random.default_rng(0), drawn(1, 0, 3000)
    reads = rng.negative_binomial(3, 3 / (3 + 8 * cells.scale)) * (rng.random(3000) > 0.2)
    cells = cells._replace(reads=reads)
    found = flat._fit_one_population(cells, Noise(20.0, 0.01), own_dropout=True)

    def loss(x):
        theta = np.array([x[0], 0, 0, -np.inf])
        return -by_the_equations(cells, theta, np.exp(x[1]), x[2]).sum()

    best = optimize.minimize(loss, [2, 1, 0.1], bounds=[(0, 4), (0, 3), (0.01, 0.5)])
    np.testing.assert_allclose(found.x, best.x, atol=0.01)
    assert found.value == pytest.approx(-best.fun, abs=0.02)


def test_a_control_gives_the_moments_of_the_reads():
    rng, n = np.random.default_rng(0), 400_000
    exposure = rng.choice([0.5, 1.5], n)
    rate = exposure * rng.gamma(4, 1 / 4, n)
    control, reads = rng.poisson(3 * rate), rng.poisson(50 * rate * rng.gamma(6, 1 / 6, n))
    np.testing.assert_allclose(rows.learn_control(control, exposure), [3, 1 / 4], rtol=0.02)
    scale, spread = rows.controlled_scale(np.array(2), np.array(1.5), Control(3, 1 / 4))
    alike = reads[(control == 2) & (exposure == 1.5)]
    assert alike.mean() == pytest.approx(50 * scale, rel=0.02)
    variance = 50 * scale + (50 * scale) ** 2 / cell_sizes(spread, 6)
    assert alike.var() == pytest.approx(variance, rel=0.04)


@pytest.mark.parametrize("depth", [0.05, 100])
def test_condensed_rows_stand_for_all(depth):
    cells = drawn(depth, 0, 50_000)
    few = rows.condense(rows.for_learning(cells), 1024)
    assert len(few.reads) == 1024
    for summary in (np.ones_like, np.sqrt, np.log1p):
        found = few.frequency @ summary(few.reads / few.scale)
        assert found == pytest.approx(summary(cells.reads / cells.scale).sum(), rel=0.01)


def test_only_pile_ups_are_cut():
    cells = Cells.plain(np.array([0, 5, 10, 40, 9000]), np.array([1e6, 500, 496, 2, 2]))
    assert rows.for_learning(cells).reads.tolist() == [0, 5, 10, 40, 40]
