"""The kernels against docs/methods/differential.md, computed slowly, and against Student."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from skmeth._kernels.differential import (
    allowance,
    comparison,
    dispersion,
    likelihood,
    minority,
    pooling,
    sites,
)
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.dispersion import LOG_DISPERSIONS
from skmeth._kernels.differential.question import Question, Scale
from skmeth._kernels.differential.sites import Sites
from skmeth._kernels.differential.trials import Trials

PHI = np.exp(LOG_DISPERSIONS)
FAMILIES = ["bisulfite", "own controls", "shared control"]


def regression(sides, family, covariate=None, spread=1.0, stratum=None):
    scenarios = np.eye(max(sides) + 1)[:, 1:].copy()
    columns = [*([] if covariate is None else [covariate]), scenarios[sides]]
    return Regression(
        stratum=np.zeros(len(sides), int) if stratum is None else np.array(stratum),
        matrix=np.column_stack(columns),
        scenarios=scenarios,
        members=np.ones((len(scenarios), len(sides)), bool),
        spread=np.broadcast_to(spread, len(sides)).astype(float),
        binomial=family != "shared control",
        proportion=family == "bisulfite",
    )


def run(data, model, sides, prior, min_difference=0.0, log_sd=0.0, ends=None):
    k = len(model.scenarios)
    ends = ends or ((0.0, 1.0) if model.proportion else (1.0, 0.0))
    scale = Scale(*ends, np.zeros(len(sides)), floor_is_known=False)
    question = Question(model, scale, True, sides, np.ones(k), True, min_difference)
    bias = allowance.Bias(np.zeros(k), np.zeros(k), np.full(k, log_sd), 0.01, 0.05, 0.03, 0.04)
    weights = dispersion.DispersionPrior(np.array([]), prior[None] / prior.sum(), True)
    background = comparison.Background(model.spread, weights, None, bias)
    return comparison.compare(data, question, background)


def draw(family, sides, n_sites, seed=0):
    rng, shape = np.random.default_rng(seed), (len(sides), n_sites)
    rate = rng.uniform(0.15, 0.4, n_sites) + np.outer(sides == 1, rng.uniform(0, 0.3, n_sites))
    rate = rng.beta(20 * rate, 20 * (1 - rate))
    factors = np.ones(len(sides)) if family == "bisulfite" else rng.uniform(0.5, 2, len(sides))
    offset = np.broadcast_to(np.log(factors)[:, None], shape)
    if family == "shared control":
        data = Trials.of(rng.poisson(80 * rate * factors[:, None]), np.ones(shape), offset)
        return data._replace(offset=data.offset + np.log(80), control=np.full(n_sites, 80.0))
    trials = rng.integers(5, 150, shape)
    trials[0, ::2] = 0
    share = rate if family == "bisulfite" else special.expit(np.log(rate) + offset)
    return Trials.of(rng.binomial(trials, share), trials, offset)


def written_out(model, seen):
    """Some samples' model matrix, with a column for each stratum."""
    stratum = model.stratum[seen]
    return np.column_stack([stratum[:, None] == np.unique(stratum), model.matrix[seen]])


def pool(events, trials, factors, bounds, sides):
    """Where every sample has reads in every region: the pooled counts, as regions x samples."""
    data = Trials.of(events, trials, np.zeros(trials.shape))
    pooled = pooling.pool_sites(data, factors, np.array(bounds), sides)
    by_cell = (each.reshape(-1, len(sides)) for each in pooled[1:4])
    return Trials(pooled.cover, *by_cell, *pooled[4:])


class Site:
    """One site's covered cells."""

    def __init__(self, data, i, model):
        own = slice(*data.cover.starts[i : i + 2])
        seen = data.cover.sample[own]
        self.y, self.n, self.offset = data.events[own], data.trials[own], data.offset[own]
        self.X, self.spread, self.model = written_out(model, seen), model.spread[seen], model

    def fit(self, phi, n_columns=None, padding=0.0):
        """Q of (D3) at its maximum, the coefficients and the means."""
        X, phi = self.X[:, :n_columns], phi * self.spread
        extra = padding * len(self.model.scenarios) / len(self.y)
        worth = (1 + phi) / (1 + self.n * phi)

        def means(beta):
            return (special.expit if self.model.binomial else np.exp)(X @ beta + self.offset)

        def loss(beta):
            mu = means(beta)
            if self.model.binomial:
                yes, no = worth * self.y + extra / 2, worth * (self.n - self.y) + extra / 2
                return -(yes @ np.log(mu) + no @ np.log1p(-mu))
            y = self.y + extra / 2
            return -(y @ np.log(mu) - (y + 1 / phi) @ np.log1p(phi * mu))

        best = optimize.minimize(loss, np.zeros(X.shape[1]))
        return -best.fun, best.x, means(best.x)

    def information(self, mu, phi, extra=0.0):
        phi = phi * self.spread
        if self.model.binomial:
            weight = (self.n * (1 + phi) / (1 + self.n * phi) + extra) * mu * (1 - mu)
        else:
            weight = mu / (1 + phi * mu)
        return self.X.T * weight @ self.X

    def log_likelihood(self, mu, phi):
        size = 1 / (phi * self.spread)
        if self.model.binomial:
            cells = stats.betabinom.logpmf(self.y, self.n, mu * size, (1 - mu) * size)
        else:
            cells = stats.nbinom.logpmf(self.y, size, size / (size + mu))
        return cells.sum() - np.linalg.slogdet(self.information(mu, phi))[1] / 2

    def rates(self, beta):
        k = self.model.n_tested
        eta = (self.X[:, :-k] @ beta[:-k])[:, None] + self.model.scenarios @ beta[-k:]
        return (special.expit if self.model.proportion else np.exp)(eta).mean(0)


def oracle(site, prior, min_difference, control, log_sd):
    model, (m, p), k = site.model, site.X.shape, site.model.n_tested
    mu = site.fit(0.05)[2]
    posterior = special.softmax([site.log_likelihood(mu, phi) for phi in PHI] + np.log(prior))
    if not model.binomial:
        mu = np.exp(site.offset) * site.y.sum() / np.exp(site.offset).sum()
    covariances = [np.linalg.inv(site.information(mu, phi))[-k:, -k:] for phi in PHI]
    information = np.linalg.det(covariances) ** (-1 / k)
    node = np.abs(information - posterior @ information).argmin()
    scale, phi = information / information[node], PHI[node]
    top, beta, _ = site.fit(phi)
    deviance = 2 * (top - site.fit(phi, p - k)[0])
    trials = site.n @ ((1 + phi * site.spread) / (1 + site.n * phi * site.spread))
    if model.binomial:
        deviance *= 1 - (p - k) / trials
    if model.proportion:
        correlation = np.average(PHI / (1 + PHI), weights=prior)
        scale /= 1 + 2 * correlation * p / (m - p)
        deviance = 1 / (1 / deviance + correlation / trials)
    rates = site.rates(beta)
    far = np.abs(rates - rates[0]).argmax()
    size = abs(rates[far] - rates[0])
    min_difference += 1.96 * log_sd * np.hypot(rates[0], rates[far])
    error = size / np.sqrt(deviance * scale)
    if k == 1:
        tails = stats.foldnorm.sf(size, min_difference / error, scale=error)
    else:
        tails = stats.chi2.sf((max(size - min_difference, 0) / error) ** 2, k)

    def difference(beta):
        return site.rates(beta)[far] - site.rates(beta)[0]

    _, padded, mu = site.fit(phi, padding=2)
    gradient = optimize.approx_fprime(padded, difference)
    variance = gradient @ np.linalg.solve(site.information(mu, phi, 2 * (k + 1) / m), gradient)
    mean = posterior @ scale
    quantile = stats.t.ppf(0.975, 2 * mean**2 / (posterior @ (scale - mean) ** 2))
    quantile *= {1: 1, 2: 3.314 / 2.772}[k]  # from a table of the studentised range
    variances = difference(padded) ** 2 / control + log_sd**2 * (rates[0] ** 2 + rates[far] ** 2)
    margin = np.sqrt(quantile**2 * variance / mean + 1.96**2 * variances)
    sign = 1 if model.proportion else -1
    return {
        "pvalue": posterior @ tails,
        "difference": sign * difference(beta),
        "lower": sign * difference(padded) - margin,
        "upper": sign * difference(padded) + margin,
        "dispersion": np.exp(posterior @ LOG_DISPERSIONS),
    }


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("sides", "covariate", "stratum", "min_difference"),
    [
        ([0, 0, 0, 1, 1], None, None, 0.0),
        ([0, 0, 0, 0, 1, 1, 1], [0.3, -1, 0.5, 1.2, -0.4, 0.9, -1.5], None, 0.05),
        ([0, 0, 0, 1, 1, 2, 2], None, None, 0.05),
        ([0, 0, 0, 0, 1, 1, 1, 1], None, [2, 0, 1, 3, 0, 1, 2, 3], 0.0),
        ([0, 1, 2] * 4, [0.3, -1, 0.5, 2.0] * 3, [1] * 6 + [0] * 3 + [2] * 3, 0.05),
        ([0, 1] * 6, [0, 0, 1] * 4, [0] * 6 + [1] * 6, 0.0),
    ],
)
def test_a_site_agrees_with_a_plain_fit(family, sides, covariate, stratum, min_difference):
    sides = np.array(sides)
    model = regression(sides, family, covariate, np.where(sides, 1, 0.4), stratum)
    data, prior = draw(family, sides, 6), stats.norm.pdf(LOG_DISPERSIONS, np.log(0.06), 1)
    log_sd = 0.0 if model.proportion else 0.1
    found = run(data, model, sides, prior, min_difference, log_sd)
    for i in range(6):
        right = oracle(Site(data, i, model), prior, min_difference, data.control[i], log_sd)
        assert np.log(found.pvalue[i]) == pytest.approx(np.log(right["pvalue"]), rel=0.02, abs=0.02)
        assert found.dispersion[i] == pytest.approx(right["dispersion"], rel=0.02)
        for name in ("difference", "lower", "upper"):
            assert getattr(found, name)[i] == pytest.approx(right[name], abs=0.003), name


@pytest.mark.parametrize("threshold", [0, 0.03])
def test_deep_counts_without_a_prior_give_students_test(threshold):
    rng, sides = np.random.default_rng(0), np.repeat([0, 1], 3)
    scatter = stats.zscore(rng.normal(size=(2, 3, 20)), axis=1).reshape(6, 20)
    rate = 0.5 * (1 + 0.08 * scatter) * (1 + np.outer(sides - 0.5, np.linspace(0.02, 0.3, 20)))
    data = Trials.of(np.rint(1e6 * rate), np.ones(rate.shape), np.full(rate.shape, np.log(1e6)))
    found = run(data, regression(sides, "shared control"), sides, np.ones(37), threshold)
    student = stats.ttest_ind(rate[:3], rate[3:])
    shift = threshold * student.statistic / (rate[:3] - rate[3:]).mean(0)
    size = np.abs(student.statistic)
    pvalue = stats.t.sf(size - shift, 4) + stats.t.sf(size + shift, 4)
    # At this depth the spline through the likelihood moves a dispersion by up to a tenth.
    np.testing.assert_allclose(found.pvalue, pvalue, rtol=0.2)
    np.testing.assert_allclose(found.lower, student.confidence_interval().low, atol=0.01)
    np.testing.assert_allclose(found.upper, student.confidence_interval().high, atol=0.01)


@pytest.mark.parametrize("family", ["bisulfite", "shared control"])
def test_the_likelihood_holds_for_fractional_and_huge_counts(family):
    model = regression(np.array([0, 0, 1, 1, 1]), family)
    events, trials = np.array([0, 2.5, 59, 61, 4e5]), np.array([3, 7.2, 60, 200, 1e6])
    mean = np.array([0.01, 0.3, 0.9, 0.4, 0.45]) * (1 if model.binomial else trials)
    size = 1 / PHI[:, None]
    if model.binomial:
        a, b = mean * size, (1 - mean) * size
        right = special.betaln(events + a, trials - events + b) - special.betaln(a, b)
    else:
        trials = np.ones(5)
        right = special.gammaln(events + size) - special.gammaln(size) + size * np.log(size)
        right -= (events + size) * np.log(size + mean)
    data = Trials.of(events[:, None], trials[:, None], np.zeros((5, 1)))
    found = likelihood.log_likelihood(data, model, mean, PHI)[0]
    assert np.ptp(found - right.sum(1)) < 1e-6


def test_matched_pairs_of_single_reads_give_mcnemar_s_test():
    """A level fitted to each pair doubles the deviance, and (D9) halves it again."""
    sides, pairs = np.repeat([0, 1], 60), np.tile(np.arange(60), 2)
    model = regression(sides, "own controls", stratum=pairs)
    events = np.repeat([0, 1, 1, 0], [38, 22, 38, 22])[:, None]
    data = Trials.of(events, np.ones((120, 1)), np.full((120, 1), 2.0))
    found = run(data, model, sides, np.ones(37))
    assert stats.chi2.isf(found.pvalue[0], 1) == pytest.approx((38 - 22) ** 2 / 60, rel=0.1)


def test_rates_beyond_the_scale_are_no_difference_and_a_threshold_is_in_levels():
    sides, prior = np.repeat([0, 1], 3), stats.norm.pdf(LOG_DISPERSIONS, -6, 0.5)
    events = 10 * np.repeat([[20, 60], [40, 70]], 3, axis=0)
    data = Trials.of(events, np.full((6, 2), 1000), np.zeros((6, 2)))
    found = run(data, regression(sides, "bisulfite"), sides, prior, 0.2, ends=(0.5, 1.0))
    np.testing.assert_allclose(found.levels, [[0, 0], [0.2, 0.4]], atol=1e-3)
    np.testing.assert_allclose(found.pvalue, [1, 0.5], atol=0.02)


@pytest.mark.parametrize("stratum", [None, [0, 1, 2, 2, 1, 0]])
def test_spare_samples_are_the_residual_degrees_of_freedom(stratum):
    sides, batch = np.array([0, 0, 0, 1, 1, 1]), [0, 0, 1, 0, 1, 1]
    model = regression(sides, "bisulfite", batch, stratum=stratum)
    covered = np.arange(64) >> np.arange(6)[:, None] & 1
    found = sites.spare_samples(Sites.of(Trials.of(0 * covered, covered, 0 * covered), model))
    assert found[0] == 0
    for seen, spare in zip(covered.T[1:] > 0, found[1:], strict=True):
        matrix = written_out(model, seen)
        rank, without = np.linalg.matrix_rank(matrix), np.linalg.matrix_rank(matrix[:, :-1])
        assert spare == (seen.sum() - rank if rank > without else 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_leverages_are_the_hat_matrix_s_though_like_cells_are_fitted_as_one(family):
    sides = np.tile([0, 1], 6)
    model = regression(sides, family, [0, 0, 1] * 4, stratum=[1] * 6 + [0] * 6)
    data = draw(family, sides, 2)
    fitted = Sites.of(data, model)
    assert (len(fitted.n_cells) < len(data.events)) == model.proportion
    site = Site(data, 0, model)
    mean, leverage = (each[: len(site.y)] for each in sites.unweighted_fit(fitted))
    weight = site.n * mean * (1 - mean * model.binomial)
    basis = np.linalg.qr(site.X * np.sqrt(weight)[:, None])[0]
    np.testing.assert_allclose(leverage, (basis**2).sum(1), atol=1e-3)


@pytest.mark.parametrize("covered", [0.01, 0.7])
def test_merged_cells_are_sums_over_runs_of_sites_and_kinds_of_sample(covered):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 9, (300, 40)) * (rng.random((300, 40)) < covered)
    data, bounds, kinds = (
        Trials.of(counts, counts, counts),
        [0, 1, 3, 4, 40],
        rng.permutation(300) // 2,
    )
    merged, into = data.cover.merge(np.array(bounds), kinds)
    right = np.add.reduceat(counts.T, bounds[:-1]) @ np.eye(150)[kinds]
    np.testing.assert_array_equal(merged.matrix(np.bincount(into, data.events)).toarray(), right)
    np.testing.assert_array_equal(merged.sample, np.nonzero(right)[1])


def beta_binomial(rng, mean, phi, trials):
    levels = rng.beta(mean / phi, (1 - mean) / phi, trials.shape)
    return Trials.of(rng.binomial(trials, levels), trials, np.zeros(trials.shape))


def test_the_prior_recovers_each_level_s_dispersion():
    rng, sides = np.random.default_rng(0), np.repeat([0, 1], 10)
    mean, phi = np.repeat([0.2, 0.7], 400), np.repeat([0.02, 0.2], 400)
    data = beta_binomial(rng, mean, phi, rng.poisson(60, (20, 800)))
    prior = dispersion.learn_prior(data, regression(sides, "bisulfite"))
    assert prior.converged
    # A truth without spread goes to the nearest bump, and they are 0.57 apart.
    np.testing.assert_allclose(prior.weights @ LOG_DISPERSIONS, np.log([0.02, 0.2]), atol=0.3)
    np.testing.assert_allclose(prior.weights.sum(1), 1)

    padded = Trials.join([data, data._replace(events=0 * data.events)])
    without_events = dispersion.learn_prior(padded, regression(sides, "bisulfite"))
    np.testing.assert_array_equal(without_events.weights, prior.weights)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_spread_recovers_a_ratio_of_dispersions_whatever_the_depths(family):
    rng, sides = np.random.default_rng(0), np.array([0, 0, 0, 1, 1, 1, 1, 2])
    phi, shape = np.where(sides == 1, 0.025, 0.1)[:, None], (8, 3000)
    depth = np.array([20, 40, 30, 10, 15, 10, 20, 30])[:, None]
    offset = np.broadcast_to(rng.normal(0, 0.5, (8, 1)) * (family != "bisulfite"), shape)
    if family == "shared control":
        events = rng.poisson(depth * rng.gamma(1 / phi, phi, shape))
        data = Trials.of(events, np.ones(shape), np.broadcast_to(np.log(depth), shape))
    else:
        data = beta_binomial(rng, special.expit(offset), phi, rng.poisson(depth, shape))
        data = data._replace(offset=offset[data.cover.sample, 0])
    spread = dispersion.learn_spread(data, regression(sides, family), sides)
    np.testing.assert_allclose(spread, np.where(sides == 1, 0.03 / 0.105, 1), atol=0.07)


def test_a_minority_s_precision_is_that_of_a_plain_fit_at_its_own_dispersion():
    rng, sides = np.random.default_rng(0), np.repeat([0, 1], [12, 6])
    model = regression(sides, "bisulfite", spread=np.where(sides, 1, 0.4))
    data = beta_binomial(rng, 0.5, np.where(sides, 0.2, 0.01)[:, None], rng.poisson(40, (18, 300)))
    small = minority.learn_minority(data, Question(model, None, True, sides, None, True, None))
    own = minority.own_precision(data, model, small, np.full(300, 0.05))
    assert np.exp((own.posterior @ LOG_DISPERSIONS).mean()) == pytest.approx(0.2, rel=0.3)

    def variance(phi):
        return np.linalg.inv(Site(data, 0, model).information(0.5, phi))[1, 1]

    right = [variance(0.05) / variance(np.where(sides, phi, 0.05)) for phi in PHI]
    np.testing.assert_allclose(own.relative[0], right)


def test_pooled_counts_give_mantel_and_haenszel_s_difference():
    rng, sides = np.random.default_rng(0), np.array([0, 1])
    trials = rng.poisson(rng.exponential(8, (2, 12)))
    events = rng.binomial(trials, rng.random((2, 12)))
    pooled = pool(events, trials, np.ones(2), [0, 12], sides)
    events, trials = (each[:, trials.all(0)] for each in (events, trials))
    weight = 1 / (0.95 / trials + 0.05).sum(0)
    weight /= weight.sum()
    np.testing.assert_allclose(pooled.events[0] / pooled.trials[0], events / trials @ weight)
    np.testing.assert_allclose(1 / pooled.trials[0], 1 / trials @ weight**2)
    np.testing.assert_allclose(pooled.offset, 0, atol=1e-6)


@pytest.mark.parametrize("factors", [np.ones(6), np.array([0.3, 0.5, 1, 1, 2, 4])])
def test_offsets_undo_coverage_exactly_when_samples_are_alike(factors):
    rng, sides = np.random.default_rng(0), np.array([0, 0, 1, 1, 2, 2])
    trials = rng.poisson(rng.exponential(8, (6, 30)))
    share = special.expit(np.log(factors)[:, None] + rng.normal(0, 1.5, 30))
    pooled = pool(trials * share, trials, factors, [0, 10, 30], sides)
    logits = special.logit(pooled.events / pooled.trials)
    assert np.ptp(logits - np.log(factors), axis=1).min() > 0.1
    assert np.ptp(logits - pooled.offset, axis=1).max() < 1e-3


def test_a_sample_keeps_its_own_departure_when_few_share_each_site():
    rng, sides = np.random.default_rng(0), np.repeat([0, 1], 3)
    trials = 5 * np.vstack([np.eye(3)[:, rng.integers(3, size=300)] for _ in range(2)])
    own = np.array([0.4, 0.5, 0.6, 0.45, 0.5, 0.55])
    pooled = pool(trials * own[:, None], trials, np.ones(6), [0, 300], sides)
    np.testing.assert_allclose(pooled.offset[0], 0, atol=0.02)


def test_fitted_offsets_absorb_their_share_of_the_variance():
    """Fifty matched pairs of single reads: their levels take up a half, less the overall mean."""
    trials = np.tile(np.eye(50), (2, 1))
    events = trials * (np.arange(100) % 3 == 0)[:, None]
    sides = np.repeat([0, 1], 50)
    pooled = pool(events, trials, np.ones(100), [0, 50], sides)
    assert pooled.absorbed[0] == pytest.approx(1 / 2 - 1 / 100)

    model, prior = regression(sides, "bisulfite"), stats.norm.pdf(LOG_DISPERSIONS, -7, 0.3)
    data = draw("bisulfite", sides, 5)._replace(absorbed=np.full(5, 0.5))
    halved, whole = (run(each, model, sides, prior) for each in (data, draw("bisulfite", sides, 5)))
    assert (halved.pvalue > whole.pvalue).all()


def test_ends_are_unbiased_at_low_depth_and_ignore_sites_that_differ():
    rng, sides = np.random.default_rng(0), np.repeat([0, 1], [3, 6])
    levels = np.tile(np.repeat([0, 0.5, 1], [8000, 4000, 8000]), (9, 1))
    levels[:3, :2000] = 0.6
    floors, ceilings = np.linspace(0.005, 0.03, 9), np.linspace(0.99, 0.96, 9)
    trials = rng.poisson(8, levels.shape)
    events = rng.binomial(trials, floors[:, None] + levels * (ceilings - floors)[:, None])
    data = Trials.of(events, trials, np.zeros(levels.shape))
    ends = allowance.measure_ends(data, regression(sides, "bisulfite"), sides)
    np.testing.assert_allclose(ends.floor, floors, atol=0.004)
    np.testing.assert_allclose(ends.ceiling, ceilings, atol=0.004)


def test_one_deep_site_does_not_set_a_floor():
    sides, trials = np.repeat([0, 1], 2), np.full((4, 2000), 100)
    events = np.tile(np.repeat([0, 50], 1000), (4, 1))
    trials[:, 0], events[0, 0] = 10**6, 10**5
    data = Trials.of(events, trials, np.zeros(trials.shape))
    assert allowance.measure_ends(data, regression(sides, "bisulfite"), sides).floor[0] < 0.001


def test_a_gap_that_a_covariate_explains_is_no_bias():
    sides, batch = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 0, 1, 1])
    ends = allowance.Ends(floor=0.2 + 0.03 * (batch - 0.5), ceiling=0.5 + 0.01 * (sides - 0.5))
    log_sd = np.array([0.1, 0.3, np.nan, 0, 0, 0.3])
    bias = allowance.learn_bias(ends, regression(sides, "bisulfite", batch), log_sd, sides, 550)
    np.testing.assert_allclose(bias.at_floor, 0, atol=1e-12)
    np.testing.assert_allclose(bias.at_ceiling, [0, 0.02])
    np.testing.assert_allclose(bias.log_sd, [0.2, 0.1])
    assert bias.floor_limit == pytest.approx(0.035)
    assert bias.small == pytest.approx(0.04 * 0.3)


@pytest.mark.parametrize(
    ("rates", "deviance", "floor", "ceiling", "log_sd", "right"),
    [
        ((0.0, 0.2), 1e12, 0.01, 0, 0, 0.9 * 0.02),
        ((0.02, 0.18), 1e12, 0.005, 0, 0, 0.9 * 0.02),
        ((0.08, 0.12), 1e12, 0.005, 0, 0, 0.9 * 0.03),
        ((0.2, 0.0), 1e12, 0.01, 0, 0, 0),
        ((0.0, 0.2), 1e12, 0.2, 0, 0, 0.9 * 0.05),
        ((1.0, 0.8), 1e12, 0, -0.2, 0, 0.9 * 0.03),
        ((0.3, 0.4), 1e12, 0.01, 0.01, 0.1, 1.96 * 0.05),
        ((0.3, 0.4), 4, 0.001, 0.01, 0, 0.04),
        ((0.3, 0.4), 100, 0, 0, 0, 0.02),
    ],
)
def test_the_allowance_by_hand(rates, deviance, floor, ceiling, log_sd, right):
    pair = allowance.Contrast(np.array([[-1.0, 1.0]]), np.array([rates]))
    shifts = np.array([0, floor]), np.array([0, ceiling])
    bias = allowance.Bias(
        *shifts,
        np.full(2, log_sd),
        best_floor=0.01,
        floor_limit=0.05,
        ceiling_limit=0.03,
        small=0.04,
    )
    assert allowance.allowance(pair, np.array([deviance]), bias) == pytest.approx(right, abs=1e-5)
