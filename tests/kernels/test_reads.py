from collections import defaultdict

import numpy as np
import pytest
from scipy import stats

from skmeth._kernels.reads import ReadCalls, biased_ends, is_variant


def calls_of(rng, n_calls, n_sites, bias=lambda mate, before, after: 0, mean=0.7):
    site, mate, before = (rng.integers(n, size=n_calls) for n in (n_sites, 2, 100))
    level = rng.beta(mean, 1 - mean, n_sites)[site]
    erased = rng.random(n_calls) < bias(mate, before, 99 - before)
    return ReadCalls(site, mate, before, 99 - before, (rng.random(n_calls) < level) & ~erased)


def plain_trim(calls, prior):
    """Equations R3 to R5, a call at a time."""
    rows = list(zip(*(column.tolist() for column in calls), strict=True))
    inner, residuals = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for site, _, before, after, state in rows:
        if min(before, after) >= 25:
            inner[site].append(state)
    mean = np.mean([state for states in inner.values() for state in states])
    for site, mate, before, after, state in rows:
        if min(before, after) < 25 and (prior or inner[site]):
            level = (sum(inner[site]) + prior * mean) / (len(inner[site]) + prior)
            residuals[mate, after < before, min(before, after)][site].append(state - level)
    trim = np.zeros((2, 2), int)
    for mate, end in np.ndindex(2, 2):
        gain, best = 0, 8
        for distance in range(25):
            by_site = residuals[mate, end, distance].values()
            allowed = 0.05 * (mean * (1 - mean)) ** 0.5 * sum(map(len, by_site))
            excess = max(abs(sum(map(sum, by_site))) - allowed, 0)
            gain += excess**2 / sum(sum(each) ** 2 for each in by_site) - 2
            if gain > best:
                best, trim[mate, end] = gain, distance + 1
    return trim


@pytest.mark.parametrize("is_digest", [False, True])
def test_the_trim_follows_its_equations(is_digest):
    def fading(mate, before, after):
        return np.where(mate, 0.8 * np.exp(-before / 6), 0.5 * (after < 3))

    calls = calls_of(np.random.default_rng(0), 40_000, 8000, fading)
    trim = biased_ends(calls, is_digest=is_digest)
    np.testing.assert_array_equal(trim, plain_trim(calls, prior=int(not is_digest)))
    assert (trim[0].tolist(), trim[1, 1]) == ([0, 3], 0)
    assert 7 <= trim[1, 0] <= 18


@pytest.mark.parametrize(
    ("n_calls", "n_sites", "mean"),
    [(500, 100, 0.7), (30_000, 100_000, 0.7), (30_000, 50, 0.5), (30_000, 5000, 0.02)],
)
def test_reads_without_bias_are_seldom_trimmed(n_calls, n_sites, mean):
    rng = np.random.default_rng(1)
    trims = [
        biased_ends(calls_of(rng, n_calls, n_sites, mean=mean), is_digest=False) for _ in range(20)
    ]
    assert sum(trim.any() for trim in trims) <= 1


def test_a_variant_is_called_where_it_is_the_likelier():
    mutated, intact = np.mgrid[:30, :100].reshape(2, -1)
    none, one, two = (stats.binom.pmf(mutated, mutated + intact, p) for p in (0.003, 0.5, 0.997))
    expected = 0.01 * (2 * one + two) / 3 > 0.99 * none
    np.testing.assert_array_equal(is_variant(mutated, intact), expected)
