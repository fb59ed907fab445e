from itertools import product

import numpy as np
import pytest
from scipy import optimize, special, stats

from skmeth._kernels.loops import loop
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.posterior import BIN_LEVELS, normalised
from skmeth._kernels.tags import binary, genomes
from skmeth._kernels.tags.anchors import anchored_size_factor
from skmeth._kernels.tags.cuts import Tabulator, share_out
from skmeth._kernels.tags.depths import Sites, infer_depths, learn_depths
from skmeth._kernels.tags.detection import find_detection_limit, hidden_tags, leaves_level_open
from skmeth._kernels.tags.empirical import empirical_posterior
from skmeth._kernels.tags.learning import learn_noise
from skmeth._kernels.tags.lognormal import add_log_below, add_log_pmf
from skmeth._kernels.tags.size_factors import (
    _LOG_FACTORS,
    _plausible_steps,
    _summarise,
    estimate_size_factor,
    widen,
)
from skmeth._kernels.tags.weights import fit_weights

Z = np.linspace(-8, 8, 1601)
Z_WEIGHTS = stats.norm.pdf(Z) * (Z[1] - Z[0])
SITES = Sites(
    hpaii=np.array([4, 11, 0, 25, 7]),
    depth=np.array([20.0, 31.0, 18.0, 40.0, 0.0]),
    uncertainty=np.array([0.05, 0.03, 0.06, 0.02, 0.1]),
    offsets=np.array([0, 2, 5]),
    limit=1,
)


compiled_log_pmf = loop(add_log_pmf.py_func)


def region_likelihood(sites, region, discordance, cuts):
    """By quadrature over each site's noise."""
    likelihood = np.ones(len(cuts))
    for i in range(*sites.offsets[region : region + 2]):
        if sites.depth[i]:
            variance = sites.uncertainty[i] + discordance**2
            rates = np.outer(cuts, sites.depth[i] * np.exp(Z * variance**0.5 - variance / 2))
            if sites.hpaii[i]:
                likelihood *= stats.poisson.pmf(sites.hpaii[i], rates) @ Z_WEIGHTS
            else:
                likelihood *= stats.poisson.cdf(sites.limit - 1, rates) @ Z_WEIGHTS
    return likelihood


@pytest.mark.parametrize(("count", "variance"), list(product([0, 1, 10, 3000], [0.001, 0.1, 1])))
def test_the_poisson_lognormal_against_quadrature(count, variance):
    log_rate = np.log(count + 0.5) + np.array([-2, 0, 2]) * (variance + 1 / (count + 1)) ** 0.5
    rates = np.exp(log_rate[:, None] + Z * variance**0.5)
    found = np.zeros(3)
    compiled_log_pmf(count, 0.0, variance, log_rate, np.empty((2, 3)), found)
    exact = stats.poisson.pmf(count, rates) @ Z_WEIGHTS
    np.testing.assert_allclose(np.exp(found), exact, rtol=0.002)


@pytest.mark.parametrize(("count", "variance"), [(0, 1e-4), (7, 0.1), (10**6, 2.0)])
def test_laplaces_peak_is_found(count, variance):
    mean = np.linspace(-80, 25, 400)
    omega = special.wrightomega(mean + count * variance + np.log(variance))
    peak = np.log(omega / variance)
    exact = stats.poisson.logpmf(count, np.exp(peak)) - (peak - mean) ** 2 / (2 * variance)
    exact += variance * omega * (2 * omega - 3) / (24 * (1 + omega) ** 3) - np.log1p(omega) / 2
    found = np.zeros(400)
    compiled_log_pmf(count, 0.0, variance, mean, np.empty((2, 400)), found)
    np.testing.assert_allclose(found, exact, rtol=1e-8, atol=2e-5)


@pytest.mark.parametrize(("limit", "variance"), list(product([5, 10, 100], [0.001, 0.1, 1])))
def test_counts_under_a_limit_against_quadrature(limit, variance):
    log_rate = np.log(limit) + np.linspace(-3, 3, 61)
    found = np.zeros(61)
    add_log_below.py_func(limit, 0.0, variance, log_rate, found)
    exact = stats.poisson.cdf(limit - 1, np.exp(log_rate[:, None] + Z * variance**0.5)) @ Z_WEIGHTS
    np.testing.assert_allclose(np.exp(found), exact, atol=0.005)


@pytest.mark.parametrize("limit", [1, 4])
def test_the_empirical_posterior_against_quadrature(limit):
    sites = SITES._replace(limit=limit)
    level = (np.arange(500) + 0.5) / 500
    prior = normalised(stats.beta.pdf(BIN_LEVELS, 2, 3))
    for region, found in enumerate(empirical_posterior(sites, 0.8, 0.3, prior, 0.9)):
        mass = region_likelihood(sites, region, 0.3, 0.8 * (1 - level))
        mass *= stats.beta.pdf(level, 2, 3) / 500
        mean = np.average(level, weights=mass)
        sd = np.average((level - mean) ** 2, weights=mass) ** 0.5
        ends = np.interp([0.05, 0.95], np.cumsum(mass) / mass.sum(), level + 0.001)
        np.testing.assert_allclose(found[:4], [mean, sd, *ends], atol=0.004)
        assert found[4] == pytest.approx(np.log(mass.sum()), abs=0.03)


def test_the_table_of_cuts_against_quadrature():
    cuts, masses = np.array([0.1, 0.3, 0.6, 1.0]), np.array([0.1, 0.2, 0.3, 0.4])
    table = Tabulator(SITES, cuts, 1.0)(0.3)
    exact = sum(np.log(region_likelihood(SITES, r, 0.3, cuts) @ masses) for r in range(2))
    assert table.log_likelihood(masses) == pytest.approx(exact, abs=0.002)


def test_classes_keep_what_regions_say_about_a_prior():
    rng = np.random.default_rng(0)
    depth = rng.gamma(3, 10, 3000)
    hpaii = rng.poisson(depth * rng.random(3000))
    sites = Sites(hpaii, depth, np.full(3000, 0.01), np.arange(3001), 1)
    cuts = np.linspace(0.01, 1, 60) ** 2
    table = Tabulator(sites, cuts, 1.0)(0.1)
    one, other = (mass / mass.sum() for mass in (cuts**0.5, cuts**0.8))
    exact = table.log_likelihood(one) - table.log_likelihood(other)
    rough = table.class_log_likelihood(one) - table.class_log_likelihood(other)
    assert rough == pytest.approx(exact, rel=0.02)
    assert len(table.sizes) < 500


def test_kinds_keep_their_mass_and_their_mean_on_a_grid():
    cuts = np.linspace(0, 1.5, 61) ** 2
    np.testing.assert_allclose(share_out(np.array([0.3]), cuts) @ cuts**0.5, 0.3**0.5)
    for genome in genomes.GENOMES:
        np.testing.assert_allclose(genome.on_cuts(cuts).sum(0), 1)
    unmethylated, *_, outliers = genomes.MODE.on_cuts(cuts).T
    assert unmethylated @ cuts == pytest.approx(0.96, abs=0.001)
    assert outliers[cuts > 2].sum() == pytest.approx(0.5, abs=0.02)


def test_depths_against_quadrature():
    prior = Mixture(np.array([0.3, 0.7]), np.array([4.0, 30.0]), np.array([1.5, 5.0]))
    mspi = np.array([0, 9, 60])
    sites = infer_depths(mspi, mspi, np.arange(4), prior, 1)
    depth = np.linspace(0.001, 200, 100_000)
    density = stats.gamma.pdf(depth[:, None], prior.sizes, scale=prior.means / prior.sizes)
    mass = stats.poisson.pmf(mspi[:, None], depth) * (density @ prior.weights)
    mean, square = (mass @ depth**power / mass.sum(1) for power in (1, 2))
    np.testing.assert_allclose(sites.depth, mean, rtol=0.001)
    np.testing.assert_allclose(sites.uncertainty, np.log(square / mean**2), rtol=0.002)
    assert infer_depths(mspi, mspi, np.arange(4), prior, 5).depth[0] == 0


def test_a_filter_on_the_control_does_not_bias_depths():
    mspi = np.random.default_rng(0).negative_binomial(4, 0.4, 20_000)
    prior = learn_depths(mspi[mspi >= 4], 1).prior
    depth = infer_depths(np.zeros(1), np.array([4]), np.arange(2), prior, 1).depth[0]
    assert depth == pytest.approx((4 + 4) * 0.6, rel=0.05)


def test_weights_and_evidence_against_brute_force():
    rng = np.random.default_rng(0)
    likelihood = rng.random((2, 12, 2)) ** 3
    sizes, pseudo = rng.integers(5, 30, 12), np.array([[3.0, 6.0], [20.0, 10.0]])
    likelihood[1] = likelihood[0]
    fit = fit_weights(likelihood, sizes, pseudo)
    share = (np.arange(4000) + 0.5) / 4000
    log_likelihood = sizes @ np.log(likelihood[0] @ [share, 1 - share])
    for weights, evidence, (a, b) in zip(fit.weights, fit.log_evidence, pseudo, strict=True):
        best = share[np.argmax(log_likelihood + stats.beta.logpdf(share, a + 1, b + 1))]
        exact = special.logsumexp(log_likelihood + stats.beta.logpdf(share, a, b), b=1 / 4000)
        assert weights[0] == pytest.approx(best, abs=0.001)
        assert evidence == pytest.approx(exact, abs=0.05)


def test_overlapping_weights_reach_the_top():
    likelihood = stats.norm.pdf(np.linspace(0, 1, 40)[:, None], np.linspace(0, 1, 8), 0.2)
    sizes = np.round(2000 * likelihood[:, [1, 6]].sum(1))

    def loss(logits):
        weights = special.softmax(logits)
        return -sizes @ np.log(likelihood @ weights) - 0.1 * np.log(weights).sum()

    fit = fit_weights(likelihood[None], sizes, np.full(8, 0.1))
    assert fit.converged
    assert loss(np.log(fit.weights[0])) < optimize.minimize(loss, np.zeros(8)).fun + 0.1


def simulated_sites(levels, depth, discordance, n_sites=1):
    """A library with a size factor of 1, whose depths are all but known."""
    rng = np.random.default_rng(0)
    rate = depth * np.repeat(1 - levels, n_sites)
    hpaii = rng.poisson(rate * rng.lognormal(-(discordance**2) / 2, discordance, len(rate)))
    offsets = n_sites * np.arange(len(levels) + 1)
    return Sites(hpaii, np.full(len(rate), depth), np.full(len(rate), 1e-3), offsets, 1)


@pytest.mark.parametrize("n_sites", [1, 3])
def test_the_size_factor_against_draws_from_its_prior(n_sites):
    rng = np.random.default_rng(1)
    sites = simulated_sites(np.r_[rng.beta(1.5, 36, 30), rng.beta(30, 2, 20)], 40.0, 0.3, n_sites)
    cuts, log_factors = np.linspace(0.01, 2.5, 120) ** 2, np.linspace(-0.6, 1.5, 43)
    steps = np.linspace(0.1, 2.3, 8)
    posterior = np.zeros((3, len(log_factors)))
    tables = []
    for step in steps:
        variance = 1e-3 + (0.2 * np.sinh(step)) ** 2
        rates = np.outer(cuts, 40 * np.exp(Z[::16] * variance**0.5 - variance / 2))
        by_site = stats.poisson.pmf(sites.hpaii[:, None, None], rates) @ (16 * Z_WEIGHTS[::16])
        tables.append(by_site.reshape(50, n_sites, -1).prod(1))
    tables = np.array(tables)
    tables /= tables.max((0, 2), keepdims=True)
    for row, genome in zip(posterior, genomes.GENOMES, strict=True):
        draws = rng.dirichlet(genome.pseudo_regions, 1000).T
        prior = stats.norm.pdf(steps, np.arcsinh(1), 0.6) * np.exp(genome.log_odds)
        for i, factor in enumerate(np.exp(log_factors)):
            row[i] = prior @ (tables @ genome.on_cuts(cuts / factor) @ draws).prod(1).mean(1)
    posterior /= posterior.sum()
    low, median, high = np.interp([0.05, 0.5, 0.95], posterior.sum(0).cumsum(), log_factors + 0.025)
    unknowable = posterior.sum(1) @ [genome.log_sd**2 for genome in genomes.GENOMES]
    log_sd = (((high - low) / 3.29) ** 2 + unknowable) ** 0.5
    found = estimate_size_factor(sites)
    assert np.log(found.value) == pytest.approx(median, abs=log_sd / 2)
    # Laplace's method is rough for so few regions and kinds with a tenth of a pseudo-region.
    assert 1 / 1.5 < found.log_sd / log_sd < 1.5


def test_single_sites_leave_the_discordance_open():
    """Their noise might as well be a spread of levels, which several sites rule out."""
    levels = np.random.default_rng(1).random(1000)
    cuts = np.linspace(0.01, 1.5, 92) ** 2
    single, several = (
        _plausible_steps(Tabulator(simulated_sites(levels, 100.0, 0.3, n_sites), cuts, 1.0))
        for n_sites in (1, 4)
    )
    assert len(single) >= 4
    assert len(several) == 1


def test_a_plateau_ends_at_the_size_factor():
    levels = np.random.default_rng(1).random(3000)
    found = estimate_size_factor(simulated_sites(levels, 15.0, 0.2, 2))
    assert found.value == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("discordance", [0.1, 1.2])
def test_discordance_is_recovered(discordance):
    levels = np.random.default_rng(1).random(1000)
    found = learn_noise(simulated_sites(levels, 200.0, discordance, 3), 1.0)
    assert found.discordance == pytest.approx(discordance, rel=0.15)


def test_a_size_factor_beyond_the_grid_is_not_trusted():
    levels = np.r_[np.full(40, 0.04), np.full(2460, 1.0)]
    assert estimate_size_factor(simulated_sites(levels, 300.0, 0.0, 2)).log_sd > 0.25
    for slope in (-10, 10):  # a mode, and no tail, that lies against either end
        log_posterior = slope * np.arange(len(_LOG_FACTORS)) + np.array([[0], [-50], [-50]])
        assert _summarise(log_posterior)[1] > 0.25


@pytest.mark.parametrize("discordance", [0, 0.4])
def test_the_error_of_anchors_against_simulation(discordance):
    rng = np.random.default_rng(0)
    noise = rng.lognormal(-(discordance**2) / 2, discordance, (1000, 40))
    fits = map(anchored_size_factor, rng.poisson(15 * noise), rng.poisson(30, noise.shape))
    value, log_sd, _ = np.transpose(list(fits))
    assert value.mean() == pytest.approx(0.5, rel=0.01)
    assert log_sd.mean() == pytest.approx(np.log(value).std(), rel=0.1)
    lone = anchored_size_factor(np.array([4]), np.array([12]))
    assert lone.log_sd == pytest.approx(np.sqrt(1 / 4 + 1 / 12 + 0.33**2))


@pytest.mark.parametrize("depths", [[1e4], [1e4] * 2, [1e4] * 5, [1e4] + [20] * 20])
def test_a_few_deep_anchors_do_not_overstate_their_precision(depths):
    rng = np.random.default_rng(0)
    noise = rng.lognormal(-(0.3**2) / 2, 0.3, (500, len(depths)))
    hpaii, mspi = rng.poisson(noise * depths), rng.poisson(depths, noise.shape)
    value, log_sd, _ = np.transpose(list(map(anchored_size_factor, hpaii, mspi)))
    assert 0.92 < (np.abs(np.log(value)) < 1.96 * log_sd).mean() < 0.99


@pytest.mark.parametrize("factor", [0.15, 0.3, 1])
def test_anchors_count_the_tags_under_a_limit(factor):
    rng = np.random.default_rng(0)
    depth = rng.lognormal(np.log(30), 0.5, (50, 200))
    hpaii, mspi = (each * (each >= 10) for each in rng.poisson([factor * depth, depth]))
    fits = [anchored_size_factor(*library, 10) for library in zip(hpaii, mspi, strict=True)]
    value, log_sd, _ = np.transpose(fits)
    assert value.mean() == pytest.approx(factor, rel=0.05)
    assert (np.abs(np.log(value / factor)) < 1.96 * log_sd).mean() > 0.9


def test_widening_against_simulation():
    def summary(level):
        return [level.mean(), level.std(), *np.quantile(level, [0.1, 0.9])]

    rng = np.random.default_rng(0)
    uncut = rng.lognormal(-1, 0.15, 200_000)
    found = np.array([summary(1 - uncut), [0.02, 0.01, 0.01, 0.03]])
    widen(found, 0.2, 0.8)
    noise = rng.lognormal(0, 0.2, 200_000)
    np.testing.assert_allclose(found[0, 1:], summary(1 - uncut * noise)[1:], atol=0.003)
    assert found[1, 2] == 0


def test_detection_limits():
    counts = np.random.default_rng(0).negative_binomial(2, 0.1, 5000)
    assert find_detection_limit(counts) == 1
    assert find_detection_limit(counts * (counts >= 7)) == 7
    assert hidden_tags(np.array([0, 8]), 7).tolist() == [6, 0]
    assert leaves_level_open(np.array([4, 6]), np.array(100), np.array(0.5)).tolist() == [0, 1]


def test_typical_depth_follows_thinning_and_ignores_uncut_sites_and_repeats():
    rng = np.random.default_rng(0)
    tags = rng.poisson(rng.gamma(4, 10, 20_000))
    for kept in (1, 0.03):
        thinned = np.r_[rng.binomial(tags, kept), np.zeros(50_000), 10**6]
        assert binary.typical_depth(thinned) == pytest.approx(50 * kept, rel=0.04)


def test_the_common_depth_is_that_of_the_shallowest_usual_library():
    assert binary.common_depth(np.array([0.01, 2, 3, 9])) == 2
    assert binary.common_depth(np.array([30, 90])) == 5


@pytest.mark.parametrize("n_sites", [1, 2, 7])
def test_the_scaled_call_is_the_likelier_one_after_thinning(n_sites):
    tags = np.arange(400)
    for kept in (1, 0.3, 0.05):
        chance = stats.binom.cdf(n_sites, tags, kept)
        clear = np.abs(chance - 0.5) > 0.06
        methylated = kept * tags <= binary.allowed_tags(1, np.array(n_sites))
        np.testing.assert_array_equal(methylated[clear], chance[clear] > 0.5)
