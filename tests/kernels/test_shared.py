from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skmeth._kernels import posterior
from skmeth._kernels.bisulfite.chain import DISTANCES, chain_posterior
from skmeth._kernels.bisulfite.learning import initial_chain
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, tabulate_reads
from skmeth._kernels.fdr import bayesian_qvalues
from skmeth._kernels.mixture import fit_mixture
from skmeth._kernels.numerics import distinct
from skmeth._kernels.tags.lognormal import add_log_below, add_log_pmf


@given(st.lists(st.sampled_from([0, 0.5, 0.9, 0.96, 1, np.nan]) | st.floats(0, 1), min_size=1))
def test_a_qvalue_is_the_mean_error_of_all_that_rank_as_high(probabilities):
    p = np.array(probabilities)
    expected = [np.nan if np.isnan(each) else np.mean(1 - p[1 - p <= 1 - each]) for each in p]
    np.testing.assert_allclose(bayesian_qvalues(p), expected, atol=1e-12)


@given(st.lists(st.tuples(*[st.integers(0, 3) | st.integers(0, 2**53)] * 3), min_size=1))
def test_distinct_numbers_each_tuple_once(rows):
    index, columns = distinct(*np.array(rows).T)
    assert len(columns[0]) == len(set(rows))
    np.testing.assert_array_equal(np.transpose(columns)[index], rows)


def test_a_mixture_sees_through_a_floor():
    counts = np.random.default_rng(0).negative_binomial(3, 3 / (3 + 8), 50_000)
    fit = fit_mixture(
        *np.unique(counts[counts >= 6], return_counts=True), 1, overdispersed=True, floor=6
    )
    np.testing.assert_allclose([fit.mixture.means[0], fit.mixture.sizes[0]], [8, 3], rtol=0.06)


@pytest.mark.parametrize(("count", "variance"), list(product([0, 1, 10, 3000], [0.001, 0.1, 1])))
def test_the_poisson_lognormal_against_quadrature(count, variance):
    log_rate = np.log(count + 0.5) + np.array([-2, 0, 2]) * (variance + 1 / (count + 1)) ** 0.5
    z = np.linspace(-9, 9, 20_001)
    rates, weights = (
        np.exp(log_rate[:, None] + z * variance**0.5),
        stats.norm.pdf(z) * (z[1] - z[0]),
    )
    exact, below = np.zeros((2, 3))
    add_log_pmf(count, 0.0, variance, log_rate, exact)
    np.testing.assert_allclose(np.exp(exact), stats.poisson.pmf(count, rates) @ weights, rtol=0.02)
    add_log_below(count + 10, 0.0, variance, log_rate, below)
    np.testing.assert_allclose(
        np.exp(below), stats.poisson.cdf(count + 9, rates) @ weights, atol=0.02
    )


def test_the_chain_equals_a_sum_over_all_paths():
    mc, total, loci = np.array([[1, 0, 40]]), np.array([[6, 0, 50]]), np.array([100, 110, 400])
    chain, (key, reads) = initial_chain(), tabulate_reads(mc, total, np.array([0.02]))
    out = posterior.empty_summaries(1, 3)[0]
    chain_posterior(key[0], loci, reads, chain, True, 0.9, out)

    def step(a, b):
        return chain.transitions[np.searchsorted(DISTANCES, loci[b] - loci[a], "right") - 1]

    level = posterior.BIN_LEVELS
    mass = chain.levels @ LEVEL_BUMPS * posterior.BIN_WIDTHS
    first, _, last = (
        mass * stats.binom.pmf(m, n, 0.02 + 0.98 * level) for m, n in zip(*mc, *total, strict=True)
    )
    start = chain.transitions[-1, 0]
    densities = [
        np.einsum("a,al,ac,cm->l", start, first, step(0, 2), last),
        np.einsum(
            "a,ak,ab,bl,bc,cm->l", start, first, step(0, 1), mass, step(1, 2), last, optimize=True
        ),
        np.einsum("a,ak,ac,cl->l", start, first, step(0, 2), last),
    ]
    assert np.nansum(out[:, posterior.LOG_LIKELIHOOD]) == pytest.approx(
        np.log(densities[0].sum()), abs=0.02
    )
    for found, density in zip(out, densities, strict=True):
        mean = np.average(level, weights=density)
        ends = np.interp([0.05, 0.95], density.cumsum() / density.sum(), posterior.BIN_EDGES[1:])
        expected = [mean, np.average((level - mean) ** 2, weights=density) ** 0.5, *ends]
        np.testing.assert_allclose(found[:4], expected, atol=0.004)
