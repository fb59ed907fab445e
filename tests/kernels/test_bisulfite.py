import itertools

import numpy as np
import pytest
from scipy import stats
from sweeps.bisulfite import long_reads

from skmeth._kernels import posterior
from skmeth._kernels.bisulfite import learning, linkage, regions
from skmeth._kernels.bisulfite.chain import DISTANCES, FAR, chain_posterior, expected_counts
from skmeth._kernels.bisulfite.reads import (
    LEVEL_BUMPS,
    list_regions,
    list_sites,
    tabulate_reads,
    to_grid,
)

LEVEL = posterior.BIN_LEVELS
BUMP_MASS = LEVEL_BUMPS * posterior.BIN_WIDTHS


def uneven_chain():
    """Nothing in it is symmetric, so that no transposition goes unseen."""
    rng, chain = np.random.default_rng(0), learning.initial_chain()
    parts = [part * rng.gamma(1, size=part.shape) for part in chain]
    parts[0][FAR] = parts[0][FAR, 0]
    return type(chain)(*(part / part.sum(-1, keepdims=True) for part in parts))


def step(chain, distance):
    return chain.transitions[np.searchsorted(DISTANCES, distance, "right") - 1]


@pytest.mark.parametrize("doubt", [0.0, 0.3])
def test_the_chain_equals_a_sum_over_all_paths(doubt):
    mc, total, loci = np.array([[1, 0, 40]]), np.array([[6, 0, 50]]), np.array([100, 110, 400])
    chain = uneven_chain()
    key, reads = tabulate_reads(*list_sites(mc, total, np.array([0.02])))
    out = posterior.empty_summaries(1, 3)[0]
    chain_posterior(key[0], loci, reads, chain, out, linkage=doubt, impute=True, probability=0.9)

    mass = chain.levels @ BUMP_MASS
    first, _, last = (
        mass * stats.binom.pmf(m, n, 0.02 + 0.98 * LEVEL) for m, n in zip(*mc, *total, strict=True)
    )
    start, across = chain.transitions[FAR, 0], step(chain, 300)
    through = start, first, step(chain, 10), mass, step(chain, 290), last
    densities = [
        np.einsum("a,al,ac,cm->l", start, first, across, last),
        np.einsum("a,ak,ab,bl,bc,cm->l", *through, optimize=True),
        np.einsum("a,ak,ac,cl->l", start, first, across, last),
    ]
    alone = [chain.occupancy @ first, densities[1], chain.occupancy @ last]
    log_likelihood = np.nansum(out[:, posterior.LOG_LIKELIHOOD])
    assert log_likelihood == pytest.approx(np.log(densities[0].sum()), abs=0.02)
    for found, density, own in zip(out, densities, alone, strict=True):
        mean = np.average(LEVEL, weights=density)
        widened = (1 - doubt) * density / density.sum() + doubt * own / own.sum()
        ends = np.interp([0.05, 0.95], widened.cumsum(), posterior.BIN_EDGES[1:])
        expected = [mean, np.sqrt(widened @ (LEVEL - mean) ** 2), *ends]
        np.testing.assert_allclose(found[:4], expected, atol=0.004)


def test_expected_counts_equal_a_sum_over_all_paths():
    chain = uneven_chain()
    key, reads = tabulate_reads(*list_sites(np.array([[1, 7]]), np.array([[6, 9]]), np.zeros(1)))
    found, _ = expected_counts(key[0], np.array([100, 120]), reads, chain)
    first, last = (
        chain.levels * (BUMP_MASS @ stats.binom.pmf(*c, LEVEL)) for c in ((1, 6), (7, 9))
    )
    joint = np.einsum("a,ak,ab,bl->akbl", chain.transitions[FAR, 0], first, step(chain, 20), last)
    joint /= joint.sum()
    np.testing.assert_allclose(step(found, 20), joint.sum((1, 3)), atol=1e-3)
    np.testing.assert_allclose(found.levels, joint.sum((2, 3)) + joint.sum((0, 1)), atol=3e-3)


def test_the_correlation_is_that_of_draws():
    rng, chain = np.random.default_rng(0), uneven_chain()

    def draw(table, rows):
        return (table.cumsum(1)[rows] < rng.random((len(rows), 1))).sum(1)

    states = rng.choice(len(chain.occupancy), 5000, p=chain.occupancy)
    both = states, draw(step(chain, 256), states)
    first, second = (LEVEL[draw(chain.levels @ BUMP_MASS, each)] for each in both)
    found = learning.neighbour_correlation(chain)[list(DISTANCES).index(256)]
    assert found == pytest.approx(np.corrcoef(first, second)[0, 1], abs=0.04)


def test_the_grid_moves_a_share_by_little_of_its_sd():
    rng = np.random.default_rng(0)
    share, reads = np.r_[0, 1, rng.random(500)][None], 10 ** rng.uniform(0, 9, (1, 502))
    reads[0, -1] = 0
    key, pairs = list_regions(*(s.astype(int) for s in to_grid(share, reads)), np.zeros(1))
    np.testing.assert_allclose(pairs.total[key], reads, rtol=0.022)
    found = (pairs.methylated[key[0, :-1]] / pairs.total[key[0, :-1]]).clip(0, 1)
    moved = np.arcsin(np.sqrt(found)) - np.arcsin(np.sqrt(share[0, :-1]))
    assert np.abs(2 * np.sqrt(reads[0, :-1]) * moved).max() < 0.065
    np.testing.assert_allclose(found[:2], [0, 1])


def pooled_with_matrices(mc, total, pos, usual, amplitudes):
    """(B8) to (B12) for one region, written out."""
    distance, n = np.abs(pos - pos[:, None]), len(pos)
    fading = np.exp(-distance / 500)
    scatter_matrix = 0.3 * np.eye(n) + 0.7 * fading
    share = np.divide(mc, total, np.zeros(n), where=total > 0)

    deep = total > 1
    raw = (total[deep] - 1) / (total[deep] + 1)
    c, x, reads = raw / raw.sum(), share[deep], total[deep]
    within = c @ (x * (1 - x) * reads / (reads - 1))
    variance = (c @ x) * (1 - c @ x) + within * (c**2 / reads).sum()
    expected = 1 - c @ scatter_matrix[deep][:, deep] @ c
    spare = (reads - 1).sum()
    between = (spare * max(variance - within, 0) + 2 * usual * expected) / (spare * variance + 2)
    scatter = min((raw.sum() * between + 2 * usual) / (raw.sum() * expected + 2), 1)

    trust = total / (total + (1 - scatter) / (10 * scatter))
    local = fading * trust + trust / trust.sum()
    weights = (np.diag(trust) + (1 - trust[:, None]) * local / local.sum(1, keepdims=True)).mean(0)
    errors = np.tensordot(amplitudes, np.exp(-distance / regions.READ_LENGTHS[:, None, None]), 1)
    np.fill_diagonal(errors, 1)
    error = weights / np.sqrt(np.maximum(total, 1))
    unseen = (weights - 1 / n) @ scatter_matrix @ (weights - 1 / n)
    return weights @ share, 1 / ((1 - between) * error @ errors @ error + scatter * unseen)


def test_pooling_equals_its_equations():
    rng, offsets = np.random.default_rng(0), np.array([0, 12, 20, 45])
    pos = np.cumsum(rng.geometric(0.01, 45))
    total = rng.poisson(rng.gamma(1, 5, (2, 45)))
    mc = rng.binomial(total, rng.beta(2, 1, 45))
    gaps = np.diff(pos, prepend=0).astype(float)
    gaps[offsets[:-1]] = np.inf
    texture = regions.Texture(np.array([0.05, 0.3]), rng.dirichlet(np.ones(7), 2)[:, :6])
    found = np.array(regions.pool_sites(mc, total, gaps, offsets, texture))
    for j, i in itertools.product(range(2), range(3)):
        at = slice(*offsets[i : i + 2])
        own = (part[j] for part in texture)
        expected = pooled_with_matrices(mc[j, at], total[j, at], pos[at], *own)
        np.testing.assert_allclose(found[:, j, i], expected, rtol=1e-9)


@pytest.mark.parametrize("scatter", [0.0, 0.2])
def test_the_scatter_is_recovered(scatter):
    rng = np.random.default_rng(0)
    mean = np.repeat(rng.uniform(0.1, 0.9, 2000), 5)
    levels = rng.beta(*np.multiply([mean, 1 - mean], 1 / scatter - 1)) if scatter else mean
    total = rng.poisson(4, (1, 10_000))
    gaps = np.tile([np.inf, 1e4, 1e4, 1e4, 1e4], 2000)
    found = regions.learn_scatter(rng.binomial(total, levels), total, gaps, np.arange(0, 10_001, 5))
    assert found[0] == pytest.approx(scatter, abs=0.02)


def linkage_at(distance, mc, total):
    gaps = np.r_[np.inf, np.full(len(total) - 1, 30.0)]
    amplitudes = linkage.learn_linkage(mc, total, linkage.pair_sites(gaps, linkage.REGION_LAGS))
    return amplitudes @ np.exp(-distance / regions.READ_LENGTHS)


@pytest.mark.parametrize(("length", "distance"), [(150, 30), (150, 960), (5000, 960)])
@pytest.mark.parametrize("level_sd", [0, 0.2])
def test_linkage_is_the_correlation_of_the_errors(length, distance, level_sd):
    rng, pos = np.random.default_rng(0), 30 * np.arange(20_000)
    levels = rng.normal(0.5, level_sd, 20_000).clip(0.05, 0.95)
    total, mc = long_reads(levels, pos, 20, length, rng)
    error = (mc - total * levels) / np.sqrt(np.maximum(total, 1))
    expected = np.corrcoef(error[distance // 30 :], error[: -distance // 30])[0, 1]
    assert 0.75 * expected - 0.02 < linkage_at(distance, mc, total) < 1.75 * expected + 0.02


@pytest.mark.parametrize("depth", [0.3, 3, 300, "constant"])
def test_independent_reads_have_no_linkage(depth):
    rng = np.random.default_rng(0)
    total = np.full(20_000, 20) if depth == "constant" else rng.poisson(depth, 20_000)
    assert linkage_at(30, rng.binomial(total, 0.4), total) < 1e-9


def test_reads_that_are_methylated_throughout_are_wholly_linked():
    rng = np.random.default_rng(0)
    mc = np.repeat(rng.binomial(20, 0.4, 20), 1000)
    assert linkage_at(30, mc, np.full(20_000, 20)) > 0.9
