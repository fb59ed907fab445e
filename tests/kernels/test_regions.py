"""The kernels of the search for regions, against slow and direct ways to the same numbers."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import Ridge

from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.regions import edges
from skmeth._kernels.regions.adjustment import adjust_sites
from skmeth._kernels.regions.bulk import READ_LENGTHS, Dependence
from skmeth._kernels.regions.candidates import Candidates, join
from skmeth._kernels.regions.cells import to_cells
from skmeth._kernels.regions.evidence import Effects, weigh
from skmeth._kernels.regions.labellings import Columns, choose_decoys
from skmeth._kernels.regions.regression import Fits, Layout, fit_sites, fit_windows
from skmeth._kernels.regions.scatter import FIRST_GUESS, learn_scatter
from skmeth._kernels.regions.significance import qvalues
from skmeth._kernels.regions.tilts import Totals, learn_tilts
from skmeth._kernels.regions.values import running_sums
from skmeth._kernels.regions.windows import SIZES, Reach, list_windows

REACH = Reach(min_sites=3, max_gap=1000)


def model(binomial=True, proportion=True):
    return Regression(None, None, None, None, None, binomial, proportion)


def bisulfite(rng, level, depth):
    trials = rng.poisson(depth, level.shape)
    return Trials.of(rng.binomial(trials, level), trials, np.zeros(level.shape))


def two_groups(m):
    side = np.arange(m) // (m // 2)
    tested = side.astype(float).reshape(1, 1, m)
    return Layout(
        np.zeros(m, int),
        np.empty((0, m)),
        tested,
        np.zeros(1, bool),
        side,
        np.array([2, 2]),
        np.ones(m),
    )


@pytest.mark.parametrize("assay", ["bisulfite", "own controls", "shared control"])
def test_a_residual_has_the_mean_and_variance_that_it_claims(assay):
    rng, shape = np.random.default_rng(0), (200, 300)
    rate = rng.uniform(0.2, 0.8, shape[1])
    factor = np.broadcast_to(rng.lognormal(0, 0.4, (shape[0], 1)), shape)
    if assay == "bisulfite":
        data, kind = bisulfite(rng, rate * np.ones(shape), 15), model()
    elif assay == "own controls":
        tags = rng.poisson(20 * factor * rate)
        data = Trials.of(tags, tags + rng.poisson(20, shape), np.log(factor))
        kind = model(proportion=False)
    else:
        data = Trials.of(rng.poisson(20 * factor * rate), np.ones(shape), np.log(20 * factor))
        kind = model(binomial=False, proportion=False)
    cells = to_cells(data, kind)
    np.testing.assert_allclose(cells.rate, rate, atol=0.07)
    standard = cells.residual * np.sqrt(cells.exposure / cells.noise[cells.cover.site])
    assert standard.mean() == pytest.approx(0, abs=0.02)
    assert standard.var() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("batch", [[0] * 9, [2, 0, 1, 1, 0, 2, 2, 0, 2]])
def test_each_site_loses_its_ridge_regression(batch):
    rng, batch = np.random.default_rng(0), np.array(batch)
    cells = to_cells(bisulfite(rng, rng.random((9, 5)), 2), model())
    covariates = rng.normal(0, 1 / 3, (2, 9))
    levels = np.eye(batch.max() + 1)[batch]
    columns = 3 * np.column_stack([covariates.T, levels / np.sqrt(levels.sum(0))])
    found = adjust_sites(cells, covariates, batch).residual
    for i in range(5):
        own = cells.cover.site == i
        X, residual = columns[cells.cover.sample[own]], cells.residual[own]
        weight = cells.worth[own] / cells.noise[i]
        fitted = Ridge(1 / 0.2**2).fit(X, residual, weight).predict(X)
        right = residual - fitted + np.average(fitted, weights=weight)
        np.testing.assert_allclose(found[own], right, atol=1e-9)


def test_windows_keep_to_their_gaps_and_reach_every_site():
    gaps = np.random.default_rng(0).choice([20, 1001, 10_001], 3000, p=[0.97, 0.027, 0.003])
    loci = np.cumsum(gaps)
    windows = list_windows(loci, REACH, Dependence(), overlaps=4)
    sizes = windows.last - windows.first
    np.testing.assert_array_equal(sizes, SIZES[windows.scale])
    widest = np.array([gaps[a + 1 : b].max() for a, b in zip(*windows[:2], strict=True)])
    assert set(widest[sizes < 96]) == {20}
    assert set(widest[sizes >= 96]) == {20, 1001}
    triples = [i for i in range(len(loci) - 2) if gaps[i + 1 : i + 3].max() == 20]
    assert list(windows.first[sizes == 3]) == triples


def test_long_reads_repeat_as_their_correlation_sums():
    pos = np.linspace(0, 3000, 200)
    amplitudes = (0.3,) * len(READ_LENGTHS)
    apart = np.abs(pos - pos[:, None])
    correlation = sum(0.3 * np.exp(-apart / length) for length in READ_LENGTHS)
    np.fill_diagonal(correlation, 1)
    found = Dependence(2.0, amplitudes).repeats(np.array([200]), np.array([3000]))
    assert found == pytest.approx(2 * correlation.sum() / 200, rel=0.02)


def least_squares(counts, first, last, layout, labelling, scatter):
    """One window, from its counts, by the normal equations."""
    y, n = (each[first:last] for each in counts)
    discount = 1 / (1 + 0.05 * np.maximum(n - 1, 0))
    events, trials = (discount * y).sum(1, keepdims=True), (discount * n).sum(1, keepdims=True)
    padded = (events + 0.25) / (trials + 0.5)
    noise = padded * (1 - padded)
    w = n / (1 + 0.05 * n) / noise
    has = w.sum(0) > 0
    if (np.bincount(layout.side, has) < layout.least_covered).any():
        return None
    own = scatter * layout.spread[has] * (w * noise).sum() / w.sum()
    share = (w / np.maximum(w.sum(0), 1e-300))[:, has]
    value = (share * (y / np.maximum(n, 1) - events / trials)[:, has]).sum(0)
    variance = (share**2 * noise / np.maximum(n, 1)[:, has]).sum(0) + own

    def fit(*columns):
        design = np.column_stack(columns)[has] / np.sqrt(variance)[:, None]
        beta, _, rank, _ = np.linalg.lstsq(design, value / np.sqrt(variance), rcond=1e-9)
        return beta, rank, ((value / np.sqrt(variance) - design @ beta) ** 2).sum(), design

    adjusted = np.eye(layout.stratum.max() + 1)[layout.stratum], layout.covariates.T
    _, before, total, _ = fit(*adjusted)
    tested = layout.tested[labelling].T.copy()
    if layout.flips[labelling]:
        nuisance, root = fit(*adjusted)[3], np.sqrt(variance)[:, None]
        trait = layout.tested[0].T[has] / root
        trait -= nuisance @ np.linalg.lstsq(nuisance, trait, rcond=1e-9)[0]
        if np.linalg.matrix_rank(trait, tol=1e-6) < trait.shape[1]:
            return None
        basis, triangle = np.linalg.qr(trait)
        tested[has] *= basis * np.diag(triangle) * root
    beta, rank, rest, design = fit(*adjusted, tested)
    if rank - before < layout.tested.shape[1]:
        return None
    of_effect = np.linalg.pinv(design)[-1] ** 2
    scattered = of_effect @ (own / variance) / of_effect.sum()
    return beta[-1], 1 / of_effect.sum(), total - rest, rest, has.sum() - rank, scattered


@pytest.mark.parametrize(
    ("m", "n_pairs", "n_covariates", "k"),
    [(10, 1, 0, 1), (10, 1, 2, 2), (10, 5, 1, 1), (80, 1, 1, 1), (80, 4, 0, 1)],
)
def test_windows_are_weighted_least_squares(m, n_pairs, n_covariates, k):
    """Of 80 samples few have reads, so that sums are stored at few sites, and rows are packed."""
    rng = np.random.default_rng(0)
    data = bisulfite(
        rng, rng.uniform(0.1, 0.9, (m, 50)), rng.uniform(0.2, 3, (m, 1)) * (10 / m) ** 1.5
    )
    data = data.take(data.cover.sizes > 0)
    counts = [data.cover.matrix(each).toarray() for each in (data.events, data.trials)]
    layout = two_groups(m)._replace(
        stratum=np.arange(m) % n_pairs,
        covariates=rng.normal(size=(n_covariates, m)),
        tested=np.concatenate(
            [rng.normal(size=(2, k, m)), np.resize([1.0, -1, -1], (1, 1, m)).repeat(k, 1)]
        ),
        flips=np.array([False, False, True]),
        spread=rng.uniform(0.2, 1, m),
        least_covered=np.array([4, 3]),
    )
    windows = list_windows(np.arange(data.n_sites), REACH, Dependence(), 4)
    sums = running_sums(
        [to_cells(data.take(part), model()) for part in (slice(0, 7), slice(7, data.n_sites))]
    )
    fits = fit_windows(sums, windows, layout, FIRST_GUESS, 0.0)
    expected = {
        (w, d): least_squares(counts, first, last, layout, d, FIRST_GUESS[scale])
        for w, (first, last, scale, _) in enumerate(zip(*windows, strict=True))
        for d in range(3)
    }
    rows = list(zip(fits.window, fits.labelling, strict=True))
    assert set(rows) == {key for key, fit in expected.items() if fit} != set(expected)
    explained = (fits.effect**2 * fits.information).sum(1)
    found = [fits.effect[:, -1], fits.information[:, -1], explained, fits.rest, fits.freedom]
    found += [fits.share_of_effect] * (k == 1)
    np.testing.assert_allclose(
        found, np.transpose([expected[row] for row in rows])[: len(found)], rtol=1e-6, atol=1e-9
    )
    assert len(fit_windows(sums, windows, layout, FIRST_GUESS, 2.0).window) == sum(explained >= 2)

    anyone = layout._replace(least_covered=np.zeros(2, int))
    score, information = fit_sites(sums, layout, FIRST_GUESS)[:, 1, :, -1]
    for i in range(len(score)):
        effect, known, *_ = least_squares(counts, i, i + 1, anyone, 1, FIRST_GUESS[0]) or (0, 0)
        assert (score[i], information[i]) == pytest.approx((effect * known, known), abs=1e-6)


@pytest.fixture(scope="module")
def scattered():
    """Runs of 8 sites over which 8 samples scatter by 0.02 times level x (1 - level)."""
    rng = np.random.default_rng(0)
    level = np.repeat(rng.normal(0.5, np.sqrt(0.02 / 4), (8, 1500)), 8, axis=1)
    loci = np.arange(12_000) + 10**5 * (np.arange(12_000) // 8)
    windows = list_windows(loci, Reach(8, 1000), Dependence(), 1)
    sums = running_sums([to_cells(bisulfite(rng, level, 30), model())])
    fits = fit_windows(sums, windows, two_groups(8), FIRST_GUESS, 0.0)
    return learn_scatter(fits, windows.scale), fits, windows.scale


def test_the_scatter_is_recovered(scattered):
    scatter, fits, scale = scattered
    prior = np.exp(scatter.log_weights(fits, scale))[:, 0]
    assert prior.sum() == pytest.approx(1)
    assert np.exp(prior @ np.log(scatter.grid)) == pytest.approx(0.02, rel=0.3)


def test_a_score_is_a_bayes_factor_with_the_scatter_integrated_out(scattered):
    """With equal weights, scaling from the working scatter is exact."""
    scatter, _, scale = scattered
    values = np.array([0.02, -0.05, 0.04, -0.01, 0.31, 0.22, 0.35, 0.28])
    sampling, noise, working = 0.001, 0.25, scatter.working[scale[0]]
    variance = sampling + working * noise
    residuals = values - np.repeat(values.reshape(2, 4).mean(1), 4)
    effect, share = values[4:].mean() - values[:4].mean(), working * noise / variance
    row = 0, 0, [effect], [2 / variance], residuals @ residuals / variance, 6, share, share, 0.5, 0
    fits = Fits(*(np.array([each]) for each in row))

    def evidence(sd):
        each = sampling + scatter.grid * noise
        contrast = np.repeat([-0.5, 0.5], 4)
        centred = np.linalg.svd(np.ones((1, 8)))[2][1:]
        covariances = [v * np.eye(8) + sd**2 * np.outer(contrast, contrast) for v in each]
        logs = [
            stats.multivariate_normal.logpdf(centred @ values, cov=centred @ c @ centred.T)
            for c in covariances
        ]
        return special.logsumexp(logs + scatter.log_weights(fits, scale[:1])[:, 0])

    found = weigh(fits, scale[:1], np.array([effect]), scatter, Effects(0.02, 0.3))
    assert found == pytest.approx(evidence(0.3) - evidence(0.02) + np.log(8), abs=1e-3)


def test_a_library_loses_its_tilt_and_a_group_keeps_its_own():
    rng, side = np.random.default_rng(0), np.repeat([0.0, 1], 4)
    log_odds, tilt = rng.normal(size=4000), np.tile([-0.1, 0.1], 4)

    def learned(tilt):
        cells = to_cells(bisulfite(rng, special.expit(log_odds + tilt[:, None]), 30), model())
        columns = Columns(np.zeros(8, int), np.empty((8, 0)), side[:, None], np.eye(1))
        return learn_tilts(Totals.of([cells]), columns, np.zeros(8)).of_sample

    np.testing.assert_allclose(learned(tilt), tilt, atol=0.03)
    assert np.ptp(learned(0.4 * side)) < 0.05


def test_edges_are_the_likeliest_run():
    rng = np.random.default_rng(0)
    for _ in range(20):
        values = rng.normal(0, 0.25, 80) + ((np.arange(80) >= 23) & (np.arange(80) < 47))
        sites = edges.Profile(16 * values[:, None], np.full((80, 1), 16.0), np.arange(80))
        row = 20, 36, [1.0], 4.0, 10, np.inf, False
        owner = edges.grow(edges.Seeds(*(np.array([each]) for each in row)), sites)
        runs = [(a, b) for a in range(80) for b in range(a + 1, 81)]
        first, last = max(runs, key=lambda run: values[slice(*run)].sum() / np.sqrt(np.ptp(run)))
        assert list(np.flatnonzero(owner == 0)) == list(range(first, last))


def candidates(first, last, score, effect=1.0):
    n = len(first)
    effect = np.broadcast_to(effect, n)[:, None]
    return Candidates(np.zeros(n), *map(np.array, (first, last, score)), effect, *np.zeros((2, n)))


def test_parts_of_one_region_are_joined():
    first, last = [0, 12, 30, 41, 60, 400, 450, 500], [10, 20, 40, 50, 70, 440, 460, 900]
    found = candidates(first, last, [9, 5, 6, 7, 8, 5, 2, 12], [1, 1, 1, -1, -1, 1, 1, 1])
    joined = join(found, 10 * np.arange(900), REACH)
    assert list(zip(joined.first, joined.last, joined.score, strict=True)) == [
        (0, 20, 9), (30, 40, 6), (41, 50, 7), (60, 70, 8),
        (400, 440, 5), (450, 460, 2), (500, 900, 12),
    ]  # fmt: skip
    wide = candidates([0, 300], [200, 600], [9, 5])
    assert len(join(wide, 10 * np.arange(600), REACH).first) == 1
    assert len(join(wide, 10 * np.arange(600) + 2**40 * (np.arange(600) > 250), REACH).first) == 2


@pytest.mark.parametrize("paired", [False, True])
def test_decoys_have_nothing_to_do_with_the_trait(paired):
    side = np.repeat([0, 1], 4)
    pair = np.tile(np.arange(4), 2) * paired
    columns = Columns(pair, np.empty((8, 0)), side[:, None] * 1.0, np.eye(1))
    decoys = choose_decoys(columns, side, pair, np.ones(8), 3, np.random.default_rng(0))
    assert list(decoys.families.sum(1)) == [3, 3]
    columns = decoys.columns[:, :, 0] * np.where(decoys.flips[:, None], side - 0.5, 1)
    correlations = np.corrcoef([side, *columns])
    np.testing.assert_allclose(correlations[0, 1:], 0, atol=1e-9)
    assert np.abs(correlations - np.eye(len(correlations))).max() < 0.9


def test_a_qvalue_is_the_decoys_share_of_the_calls():
    rng, first = np.random.default_rng(0), 100 * np.arange(400)
    true = candidates(first, first + 10, 1 + rng.exponential(4, 400))
    decoys = [candidates(first + 20, first + 30, 1 + rng.exponential(s, 400)) for s in (1, 1, 0.5)]
    echo = candidates(first + 5, first + 15, true.score - 0.01)
    families = np.array([[1, 1, 0, 0], [0, 0, 1, 1]], bool)
    found = qvalues(true, [*decoys, echo], families, 40_000)

    null = np.r_[decoys[0].score, decoys[1].score]
    share = np.array([(null >= s).sum() / 2 / (true.score >= s).sum() for s in true.score])
    counted = np.array([min(share[true.score <= s].min(), 1) for s in true.score])
    many = true.score < np.sort(null)[-7]
    np.testing.assert_allclose(found[many], counted[many])
    assert (found >= counted).all()
    base, *top = np.sort(null)[-21:]
    tail = stats.lomax.sf(true.score.max() - base, 10, scale=10 * max(np.mean(top) - base, 1))
    assert found.min() == pytest.approx(21 * tail / 2)
