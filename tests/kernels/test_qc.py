"""Distances against the true values that the counts were drawn from."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from skmeth._kernels.qc import profiles
from skmeth._kernels.qc.distances import Distances, concordance, measure, principal_coordinates

N = 100_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def levels(rng):
    """The first two samples are the same."""
    own = np.clip(rng.beta(0.5, 0.5, N) + rng.normal(0, 0.1, (2, N)), 0.02, 0.98)
    return own[[0, 0, 1]]


@pytest.mark.parametrize("depths", [(0.5, 0.5, 0.5), (1, 30, 3), (100, 100, 100)])
def test_bisulfite_distances_are_those_of_the_levels(rng, levels, depths):
    reads = rng.poisson(np.array(depths)[:, None], levels.shape)
    methylated = rng.binomial(reads, levels)
    sums = (each.sum(1) for each in profiles.spread(methylated, methylated, reads))
    lone = profiles.lone_reads(profiles.Spread(*sums))
    found = profiles.of_levels(methylated, methylated, np.maximum(reads, 1), lone.noise[:, None])
    distances = measure(found._replace(weight=found.weight * (reads > 0)), lone.error)
    truth = squareform(pdist(levels, "sqeuclidean")) / N
    pairs = np.triu_indices(3, 1)
    assert (abs(distances.squared - truth)[pairs] < 3 * distances.error[pairs]).all()
    lin = 2 * np.cov(levels)[0, 2] / (levels[0].var() + levels[2].var())
    found = concordance(distances.squared, distances.unrelated)
    np.testing.assert_allclose(found[0, 1:], [1, lin], atol=0.03 / min(depths) ** 0.5)


@pytest.mark.parametrize("own_controls", [False, True])
def test_library_sizes_make_no_distance(rng, levels, own_controls):
    depth = 10 * rng.lognormal(0, 0.7, N)

    def distances(sizes):
        reads = rng.poisson(np.outer(sizes, depth) * levels)
        if not own_controls:
            return measure(profiles.of_counts(reads, np.ones(reads.shape, bool)), np.zeros(3))
        mspi = rng.poisson(depth, reads.shape)
        return measure(profiles.of_tags(reads, mspi, reads.sum(1) / mspi.sum(1)), np.zeros(3))

    found = distances([0.4, 2, 1])
    assert abs(found.squared[0, 1]) < 0.1 * found.noise[0, 1]
    assert found.squared[0, 2] == pytest.approx(found.squared[1, 2], abs=0.1 * found.noise[0, 2])


@pytest.mark.parametrize("n", [5, 150])
def test_the_map_keeps_the_distances_of_a_plane(rng, n):
    squared = squareform(pdist(rng.normal(size=(n, 2)) * [3, 1], "sqeuclidean"))
    overlap = 1e12 * (1 - np.eye(n))
    found = principal_coordinates(
        Distances(squared, squared, squared, overlap, np.ones(n), np.ones(n))
    )
    np.testing.assert_allclose(squareform(pdist(found, "sqeuclidean")), squared, atol=1e-5)
    assert found[:, 0].var() > found[:, 1].var()
