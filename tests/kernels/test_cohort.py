"""The kernels of the cohort's prior, against quadrature, finite differences and plain sums."""

import numpy as np
import pytest
from scipy import stats

from skmeth._kernels.cohort.clues import gather_clues
from skmeth._kernels.cohort.evidence import WHOLE_RANGE, Evidence, Readings, Scale
from skmeth._kernels.cohort.relatives import Panel, Relatives, find_relatives
from skmeth._kernels.cohort.tilt import Case, Coefficients, cohort_posterior, total_gain
from skmeth._kernels.fading import around

N_SITES = 30
GAPS = np.full(N_SITES, 40.0)
RELATIVES = Relatives(np.array([1, 2, 3]), np.array([1, 0.5, 0.2]), np.array([0.01, 0.02, 0.03]))


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    reads = 1 + rng.poisson(6, (4, N_SITES))
    return Readings(rng.binomial(reads, rng.beta(2, 2, N_SITES)) / reads, reads).in_use()


def setting(cohort, scale, common_error):
    """The first sample under a prior that is flat in s, with a normal likelihood of its angle."""
    own = cohort.at(0)
    prior = np.full((N_SITES, len(WHOLE_RANGE)), 1 / len(WHOLE_RANGE), np.float32)
    angles = scale.angle(WHOLE_RANGE)
    variance = 1 / (4 * own.reads[:, None]) + common_error * (1 - angles) ** 2 / 4
    posterior = stats.norm.pdf(scale.angle(own.level)[:, None], angles, np.sqrt(variance))
    posterior = (posterior / posterior.sum(1, keepdims=True)).astype(np.float32)
    window, error = np.tile([0.0, 1.0], (N_SITES, 1)), np.full(N_SITES, common_error)
    clues = gather_clues(own, prior, cohort, RELATIVES, GAPS, scale)
    return Case.of(Evidence(own, error, 0 * error, window, posterior, prior), clues, scale)


@pytest.mark.parametrize(("scale", "error"), [(Scale.BINOMIAL, 0.0), (Scale.POISSON, 0.1)])
def test_the_posterior_is_that_of_two_measurements_with_a_common_error(cohort, scale, error):
    case = setting(cohort, scale, error)
    clues, angles = case.clues, scale.angle(WHOLE_RANGE).astype(float)
    first = Coefficients.first(clues)
    plain = Coefficients(first.shift, 0 * first.variance, 0 * first.leave)
    mass, gain = cohort_posterior(case, plain)
    for i in range(0, N_SITES, 7):
        seen = scale.angle(cohort.level[0, i]), clues.angle[i]
        own, theirs = 1 / (4 * cohort.reads[0, i]), clues.least_variance[i] + clues.scatter[i]
        theirs += 0.012**2
        common = error * (1 - angles) ** 2 / 4
        both = [
            stats.multivariate_normal.pdf(seen, [angle, angle], np.diag([own, theirs]) + each)
            for angle, each in zip(angles, common, strict=True)
        ]
        follows = both / stats.norm.pdf(seen[1], angles, np.sqrt(theirs + common)).mean()
        leaves = stats.norm.pdf(seen[0], angles, np.sqrt(own + common))
        expected = (follows + leaves) / 2
        np.testing.assert_allclose(mass[i], expected / expected.sum(), atol=1e-5)
        assert gain[i] == pytest.approx(np.log(expected.sum() / leaves.sum()), abs=1e-4)


@pytest.mark.parametrize(("scale", "error"), [(Scale.BINOMIAL, 0.0), (Scale.POISSON, 0.1)])
def test_the_gradient_matches_finite_differences(cohort, scale, error):
    case = setting(cohort, scale, error)
    first = Coefficients.first(case.clues)
    edges = np.cumsum([len(part) for part in first])[:-1]
    steps = 0.004 * np.eye(edges[-1] + len(first.leave))

    def value(change):
        return total_gain(case, Coefficients(*np.split(np.concatenate(first) + change, edges)))[0]

    expected = [(value(step) - value(-step)) / 0.008 for step in steps]
    np.testing.assert_allclose(total_gain(case, first)[1], expected, rtol=0.01, atol=0.005)


def test_a_site_has_no_clue_from_its_own_reads(cohort):
    prior = np.full((N_SITES, len(WHOLE_RANGE)), 1 / len(WHOLE_RANGE), np.float32)
    before = gather_clues(cohort.at(0), prior, cohort, RELATIVES, GAPS, Scale.BINOMIAL)
    cohort.level[0, 9], cohort.reads[0, 9] = 1, 500
    after = gather_clues(cohort.at(0), prior, cohort, RELATIVES, GAPS, Scale.BINOMIAL)
    for one, other in zip(before.at(9), after.at(9), strict=True):
        np.testing.assert_array_equal(one, other)
    assert (before.shifts[10] != after.shifts[10]).any()
    weight = RELATIVES.weight[:, None] / (1 / cohort.reads[1:] + 0.02)
    np.testing.assert_allclose(after.level, np.average(cohort.level[1:], 0, weight), atol=1e-6)


def test_sums_around_a_site_fade_with_distance():
    rng = np.random.default_rng(1)
    values, gaps = rng.normal(size=(2, 20)), rng.exponential(50, 20)
    places = np.cumsum(gaps)
    kernel = np.exp(-abs(places - places[:, None]) / 100) - np.eye(20)
    np.testing.assert_allclose(around(values, np.exp(-gaps / 100)), values @ kernel)


def test_distances_are_free_of_depth_and_shared_reads_make_no_relative():
    rng = np.random.default_rng(2)
    level = rng.uniform(0.3, 0.7, 50_000) + np.array([0, 0, 0.1, 0.1, 0.2, 0])[:, None]
    reads = np.broadcast_to(np.array([10, 5, 40, 2, 40, 0])[:, None], level.shape)
    mc = rng.binomial(reads, level)
    mc[1] = rng.hypergeometric(mc[0], 10 - mc[0], 5)  # half of the first one's reads
    readings = Readings(mc / np.maximum(reads, 1), reads).in_use()
    panel = Panel.of(readings, (level * (1 - level)).astype(np.float32))
    found = find_relatives(Panel(*(part[0] for part in panel)), panel)
    assert sorted(found.rows) == [2, 3, 4]
    np.testing.assert_allclose(np.sqrt(found.distance), [0.1, 0.1, 0.2], rtol=0.1)
