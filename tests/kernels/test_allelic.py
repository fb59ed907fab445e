"""Each kernel of methylation by allele against plain enumeration."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

from skmeth._kernels.allelic import decoys, effects, evidence, homozygotes, prior, regions
from skmeth._kernels.allelic.likelihood import (
    PATTERNS,
    STRENGTHS,
    Likelihood,
    likelihood,
    log_normalisers,
    log_ratios,
)
from skmeth._kernels.allelic.reads import Calls, Members, tally_reads
from skmeth._kernels.allelic.samples import Reads, spread
from skmeth._kernels.allelic.samples import tested_cells as cells_of

bins = st.lists(st.integers(0, 5), min_size=1, max_size=5)
heterozygotes = st.lists(st.tuples(bins, bins), min_size=1, max_size=3)
FLAT = prior.Prior(np.zeros(2), np.full(5, 0.2), np.full(5, 0.2))


def one_locus(samples, person=None):
    """From each sample's bins of REF reads and of ALT reads. With one allele, it is homozygous."""
    sides = list(zip(*samples, strict=True))

    def table(func):
        return np.array([[func(np.array(own, int)) for own in side] for side in sides])[..., None]

    n_reads = table(len)
    return Reads(
        table(lambda own: np.bincount(own, minlength=6)).transpose(0, 2, 1, 3),
        n_reads,
        table(lambda own: own.sum() / 5),
        table(lambda own: len(own) * np.var(own / 5) if len(own) else 0.0),
        np.zeros(n_reads.shape[1:]),
        n_reads.all(0),
        ~n_reads.all(0),
        np.arange(len(samples)) if person is None else np.array(person),
    )


def ratio(ref, alt, strength):
    dealt = [np.exp(strength * sum(own) / 5) for own in combinations(ref + alt, len(alt))]
    return np.exp(strength * sum(alt) / 5) / np.mean(dealt)


def states(people, pattern, strength):
    """By the people's directions, with somebody's not 0: the prior times the likelihood ratio."""
    chance = {1: pattern[0], -1: pattern[1], 0: 1 - pattern.sum()}
    return {
        signs: np.prod([chance[sign] for sign in signs])
        / (1 - chance[0] ** len(people))
        * np.prod(
            [
                ratio(*sample, sign * strength)
                for sign, own in zip(signs, people, strict=True)
                for sample in own
            ]
        )
        for signs in product(chance, repeat=len(people))
        if any(signs)
    }


def tally(matrix, allele, locus=None):
    """Of reads x CpGs, with NaN where a read has no call."""
    read, cpg = np.nonzero(~np.isnan(matrix))
    calls = Calls(np.searchsorted(read, np.arange(len(matrix) + 1)), cpg, matrix[read, cpg] > 0)
    bounds = np.array(locus or (0, matrix.shape[1]))[:, None]
    found = tally_reads(calls, Members([0, len(matrix)], np.arange(len(matrix)), allele, *bounds))
    return [values[..., 0] for values in found]


def test_reads_that_call_every_cpg_have_their_plain_levels():
    matrix = (np.random.default_rng(0).random((12, 5)) < 0.6).astype(float)
    allele = np.arange(12) % 3 == 0
    histogram, percent, squares, local_squares = tally(matrix, allele)
    assert local_squares == round(100 * 12 * matrix.mean(1).var())
    for side, own in enumerate((matrix[~allele].mean(1), matrix[allele].mean(1))):
        assert (
            histogram[side].tolist() == np.bincount(np.rint(5 * own).astype(int), None, 6).tolist()
        )
        assert percent[side] == round(100 * own.sum())
        assert squares[side] == round(100 * len(own) * own.var())


@given(st.integers(0, 10**6))
def test_a_reads_bin_follows_the_equation_whatever_the_alleles(seed):
    rng = np.random.default_rng(seed)
    matrix = np.where(rng.random((9, 7)) < 0.45, rng.random((9, 7)) < rng.random(7), np.nan)
    n_calling = (~np.isnan(matrix)).any(1).sum()
    shared = matrix[:, (~np.isnan(matrix)).sum(0) > 1]
    kept = np.flatnonzero((~np.isnan(shared)).any(1))
    others = [np.nanmean(np.delete(shared, i, 0), 0) for i in kept]
    excess = (1 - 1 / n_calling) * np.nanmean(shared[kept] - others, 1)
    n_calls = (~np.isnan(shared[kept])).sum(1)
    weight = n_calls / (1 + (n_calls - 1) / 4)
    level = np.nanmean(shared) + excess * weight / weight.mean()
    expected = np.floor(5 * level.clip(0, 1) + 0.500001).astype(int)
    allele = rng.random(9) < 0.5
    for side, found in enumerate(tally(matrix, allele)[0]):
        assert found.tolist() == np.bincount(expected[allele[kept] == side], None, 6).tolist()


def test_reads_that_differ_all_along_have_little_local_spread():
    rng = np.random.default_rng(0)
    matrix = (rng.random((8, 200)) < rng.random((8, 1))).astype(float)
    here, far = matrix[:, 90:110].mean(1), np.delete(matrix, slice(66, 134), 1).mean(1)
    expected = 100 * ((here - here.mean() - (far - far.mean()) * 132 / 142) ** 2).sum()
    for allele in (np.arange(8) < 4, np.arange(8) == 1):
        assert tally(matrix, allele, (90, 110))[3] == round(expected) < 0.25 * 800 * here.var()


def test_cpgs_that_one_allele_alone_covers_neither_make_nor_dilute_a_difference():
    allele = np.repeat([0, 1], 3)
    matrix = np.full((6, 4), np.nan)
    matrix[:, :2], matrix[:3, 2:] = 1, 0
    assert np.ptp(tally(matrix, allele)[1]) == 0
    matrix[:3, :2] = 0
    assert tally(matrix, allele)[1].tolist() == [0, 300]


@given(heterozygotes, st.booleans())
def test_the_likelihood_is_that_of_every_deal_and_every_carrier(samples, one_person):
    people = [samples] if one_person else [[sample] for sample in samples]
    cells = cells_of(one_locus(samples, [0] * len(samples) if one_person else None))
    found = likelihood(cells, log_normalisers(cells))
    for p, s in ((0, 0), (1, 4), (4, 2)):
        expected = sum(states(people, PATTERNS[p], STRENGTHS[s]).values())
        assert found.relative[0, p, s] * np.exp(found.log_scale[0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("n", "high", "on_alt"),
    [(64, 30, 33), (65, 30, 32), (100, 1, 1), (101, 50, 50), (300, 4, 12), (1500, 700, 800)],
)
def test_ratios_of_deep_cells_average_nearly_one_and_never_more(n, high, on_alt):
    """The bound on false calls rests on that. Beyond 64 reads the normaliser is not exact."""
    reads = [5] * high + [0] * (n - high)
    cells = cells_of(one_locus([(reads[on_alt:], reads[:on_alt])]))
    drawn = np.arange(min(high, on_alt) + 1)
    dealt = cells._replace(alt_steps=5 * drawn, n_alt=np.full(len(drawn), on_alt))
    log_chance = stats.hypergeom.logpmf(drawn, n, high, on_alt)[:, None, None]
    mean = np.exp(special.logsumexp(log_chance + log_ratios(dealt, log_normalisers(cells)), axis=0))
    assert mean.max() < 1 + 1e-9
    assert mean.min() > (1 - 1e-9 if n <= 64 else 0.75)


@given(st.lists(st.integers(0, 40), min_size=6, max_size=6), st.floats(0, 1))
def test_the_bound_is_close_above_the_coefficient_of_the_polynomial(histogram, alt_share):
    reads = [*np.repeat(range(6), histogram), *[1] * 65]
    n_alt = 1 + int(alt_share * (len(reads) - 2))
    found = log_normalisers(cells_of(one_locus([(reads[n_alt:], reads[:n_alt])])))[0, :, 2]
    for bound, strength in zip(found, (STRENGTHS[2], -STRENGTHS[2]), strict=True):
        coefficients = np.poly(-np.exp(strength * (np.array(reads) / 5 - 0.5)))
        assert 0 <= bound - np.log(coefficients[n_alt] / special.comb(len(reads), n_alt)) < 0.25


def test_many_people_do_not_overflow():
    cells = cells_of(one_locus([([0] * 30, [5] * 30)] * 200))
    found = likelihood(cells, log_normalisers(cells))
    each = np.log(0.9) + log_ratios(cells, log_normalisers(cells))[0, 0, -1]
    assert np.log(found.relative[0, 0, -1]) + found.log_scale[0] == pytest.approx(200 * each)


@pytest.mark.parametrize("n_alt", [2, 5])
def test_every_deal_is_as_likely(n_alt):
    reads = [0, 0, 1, 3, 4, 5, 5]
    many = one_locus([(reads[n_alt:], reads[:n_alt])]).at(np.zeros(20_000, int))
    dealt = decoys.deal(cells_of(many), np.arange(20_000)).alt_steps
    sums, ways = np.unique([sum(own) for own in combinations(reads, n_alt)], return_counts=True)
    found = (dealt == sums[:, None]).sum(1)
    assert stats.chisquare(found, 20_000 * ways / ways.sum()).pvalue > 0.01


def test_false_calls_follow_the_equation():
    rng = np.random.default_rng(0)
    found, dealt = rng.integers(8, size=150) + 0.0, rng.integers(6, size=(4, 150)) + 0.0
    found[0] = 20
    weight = np.zeros(dealt.shape)
    for b, i in np.ndindex(dealt.shape):
        others = np.delete(dealt[:, i], b)
        low, high = (others > found[i]).sum() / 4, ((others >= found[i]).sum() + 1) / 4
        weight[b, i] = 7 * integrate.quad(lambda p: p**6, low, high)[0] / (high - low)
    expected = []
    for score in found:
        called = found >= score
        excused = (1 - 100 / 150) * (1 - called * min(5 / called.sum(), 1))
        counted = (1 - excused + excused * weight)[dealt >= score].sum()
        expected.append(min((1 + counted) / 4, 15_000 * np.exp(-score)))
    scores = decoys.Scores(found, dealt, np.full(150, 100.0))
    np.testing.assert_allclose(decoys.false_calls(scores), expected)


@settings(max_examples=12)
@given(heterozygotes)
def test_carriers_and_kinds_are_the_posterior_of_every_state(samples):
    reads = one_locus(samples)
    carried, by_pattern = np.zeros(len(samples)), np.zeros(5)
    for p, strength in product(range(5), STRENGTHS):
        for signs, mass in states([[each] for each in samples], PATTERNS[p], strength).items():
            carried += mass * np.abs(signs)
            by_pattern[p] += mass
    found = evidence.carrier_probabilities(reads, FLAT)[:, 0]
    np.testing.assert_allclose(found, carried / by_pattern.sum())
    scores, p_allele = evidence.score_loci(evidence.Evidence.of(reads), FLAT, np.ones((1, 1), int))
    assert scores.found[0] == pytest.approx(np.log(by_pattern.sum() / 25))
    assert p_allele[0] == pytest.approx(by_pattern[:2].sum() / by_pattern.sum())


def test_homozygotes_give_the_weighted_slope_and_bounded_evidence():
    samples = [([0, 1, 0], []), ([], [5, 4, 5, 5]), ([0, 0], [5, 5, 3]), ([1] * 9, [])]
    reads = one_locus(samples)
    variance = spread(cells_of(reads))
    assert variance[0] == pytest.approx(np.var([0, 0, 1, 1, 0.6]))
    n = np.array([3, 4, 5, 9])
    sd = np.sqrt((variance + 0.01) / n + 0.05**2)
    level = [np.mean(ref + alt) / 5 for ref, alt in samples]
    line, covariance = np.polyfit([0, 1, 0.6, 0], level, 1, w=1 / sd, cov="unscaled")
    residual = (((level - np.polyval(line, [0, 1, 0.6, 0])) / sd) ** 2).sum()
    error = covariance[0, 0] * (residual + 4) / 6
    np.testing.assert_allclose(np.ravel(homozygotes.dose_slope(reads, variance)), [line[0], error])

    implied = 2 * variance**0.5 * np.tanh(STRENGTHS * variance**0.5 / 2)
    stray = 0.02 * stats.norm.pdf(line[0], 0, np.sqrt(error + 0.09))
    follows = stats.norm.pdf(line[0], implied, np.sqrt(error + (0.3 * implied) ** 2))
    flat = stats.norm.pdf(line[0], 0, np.sqrt(error))
    ratios = homozygotes.dose_ratios(reads, variance)[0]
    np.testing.assert_allclose(ratios[0], (stray + 0.98 * follows) / (stray + 0.98 * flat))
    assert (ratios[1] < 1).all()
    assert (ratios[2:] == 1).all()


def test_the_prior_is_the_top_of_its_posterior():
    rng = np.random.default_rng(0)
    relative = rng.lognormal(-2, 2, (300, 5, 5))
    features = prior.own_features(rng.uniform(0, 0.25, 300))

    def loss(x):
        patterns, strengths = special.softmax(x[2:7]), special.softmax(x[7:])
        share = special.expit(x[:2] @ features)
        value = np.log(1 - share + share * (relative @ strengths @ patterns)).sum()
        value += np.log(patterns) @ [2.5, 2.5, 2.5, 1.5, 1] + np.log(strengths) @ [1, 2, 4, 2, 1]
        return -value - stats.norm.logpdf(x[:2], [-4, 3], [1.5, 1]).sum()

    best = optimize.minimize(loss, np.zeros(12)).x
    found, converged = prior.learn_prior(
        Likelihood(relative, np.zeros(300)), features, has_alleles=True
    )
    assert converged
    expected = np.r_[best[:2], special.softmax(best[2:7]), special.softmax(best[7:])]
    np.testing.assert_allclose(np.concatenate(found), expected, atol=5e-3)


def test_what_is_nearby_goes_along_the_genome():
    rng = np.random.default_rng(0)
    order, level = rng.permutation(60), rng.random(60)
    variance, local = rng.uniform(0, 0.25, (2, 60))
    _, own, only_here, *found = prior.all_features(variance, local, level, order)
    np.testing.assert_allclose(only_here, np.log((local + 0.01) / (variance + 0.01)))
    for rank in (0, 30, 59):
        at, (adjacent, nearby) = (
            order[rank],
            (order[max(rank - n, 0) : rank + n + 1] for n in (1, 10)),
        )
        departure = np.log(((level[at] - level[nearby].mean()) ** 2 + 0.01) / 0.02)
        expected = own[adjacent].mean() - own[at], own[nearby].mean(), departure
        np.testing.assert_allclose(np.array(found)[:, at], expected)


def test_a_locus_and_its_neighbours_do_not_move_their_own_prior():
    rng = np.random.default_rng(0)
    order = np.arange(450)
    features = prior.all_features(*rng.uniform(0, 0.25, (2, 450)), rng.random(450), order)
    fold, log_factor = prior.folds(order), rng.normal(-1, 1, 450)
    plain, raised = (
        prior.prior_log_odds(prior.learn_lines(each, features, fold, 0)[0], features, fold)
        for each in (log_factor, log_factor + 9 * (order < 100))
    )
    np.testing.assert_array_equal(raised[:100], plain[:100])
    assert raised[100:].mean() > plain[100:].mean() + 1
    assert raised.max() < 2


def test_one_samples_interval_is_a_t_interval_with_half_a_read_added():
    ref, alt = np.array([0, 1, 0, 2, 1, 0]), np.array([3, 2, 4, 2, 3])
    found = effects.effects(one_locus([(ref, alt)]), np.array([False]))
    noise = sum((len(x) * np.var(x / 5) + 0.125) / (len(x) - 0.5) / len(x) for x in (ref, alt))
    difference = (alt.mean() - ref.mean()) / 5
    interval = stats.t.interval(0.95, 10, difference, np.sqrt(noise))
    np.testing.assert_allclose(
        np.ravel(found), [ref.mean() / 5, alt.mean() / 5, difference, *interval]
    )


@given(st.integers(0, 10**6))
def test_regions_are_those_of_the_lowest_score_that_keeps_their_fdr(seed):
    rng = np.random.default_rng(seed)
    start = np.sort(rng.integers(400, size=25))
    end, score = start + rng.integers(1, 30, 25), rng.integers(12, size=25) + 0.0
    n_false = np.exp(2 - score / 2)

    def merged(least):
        out = []
        for a, b in zip(start[score >= least], end[score >= least], strict=True):
            if out and a <= out[-1][1] + 5:
                out[-1][1] = max(out[-1][1], b)
            else:
                out.append([a, b])
        return out

    passing = [s for s, n in zip(score, n_false, strict=True) if n / len(merged(s)) <= 0.05]
    found = regions.join_loci(start, end, score, n_false, max_gap=5, fdr=0.05)
    assert np.c_[found.start, found.end].tolist() == merged(min(passing, default=np.inf))
    for a, b, peak in zip(found.start, found.end, found.peak, strict=True):
        assert score[peak] == score[(start >= a) & (start < b)].max()
