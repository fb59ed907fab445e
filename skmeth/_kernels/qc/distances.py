"""Distances between samples, less what sampling noise adds to them: (Q5) to (Q9)."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from skmeth._kernels.distributions import ratio
from skmeth._kernels.qc.profiles import Profiles

# The variance of a squared difference over its squared mean. It is 2 for normal differences, and
# more where most sites agree closely and a few do not.
_TAILS = 10
_ONE = np.ones(1, np.float32)  # which leaves large matrices in single precision
_FEW_SAMPLES = 100  # for more, iterating for two eigenvectors is the quicker
_AMPLE_OVERLAP = 100  # beyond so many shared sites, one pair counts about as much as another


class Distances(NamedTuple):
    """Matrices of samples x samples, 0 where a pair shares no site and on the diagonal."""

    squared: np.ndarray  # the mean squared difference of the true values
    noise: np.ndarray  # what sampling adds to that
    unrelated: np.ndarray  # what ``squared`` would be if one sample's sites were shuffled
    overlap: np.ndarray  # the effective number of sites that both cover
    coverage: np.ndarray  # (samples,) that of a sample's own sites
    own_error: np.ndarray  # (samples,) a standard error that all of a sample's distances share

    def among(self, rows: np.ndarray) -> "Distances":
        """Those of the samples at some positions."""
        return Distances(*(each[np.ix_(*[rows] * each.ndim)] for each in self))

    @property
    def error(self) -> np.ndarray:
        """The standard error of each distance (Q6); NaN where there is none."""
        own = self.own_error**2
        return np.sqrt(_variance(self.squared + self.noise, self.overlap) + own + own[:, None])


class Mean(NamedTuple):
    """Each sample's mean distance to some others; NaN where it shares no site with any."""

    squared: np.ndarray
    unrelated: np.ndarray
    error: np.ndarray


def trust(overlap: np.ndarray) -> np.ndarray:
    """A pair's weight in (Q7), from 0 to 1."""
    return overlap / (overlap + _AMPLE_OVERLAP)


def _variance(observed: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    # One site at which the two differ wholly is added, as a few sites may agree by chance.
    return _TAILS * ratio((observed + ratio(_ONE, overlap)) ** 2, overlap)


def measure(profiles: Profiles, own_error: np.ndarray) -> Distances:
    """(Q5), from dense or sparse profiles."""
    value, noise, weight = profiles
    weighted = weight * value
    overlap = _products(weight, weight)
    np.fill_diagonal(overlap, 0)
    per_weight = np.nan_to_num(ratio(_ONE, overlap))
    # In units of a sample's usual weight, a sum of weights is a number of sites.
    total = weight.sum(axis=1)
    unit = np.nan_to_num(ratio(total, (weight * weight).sum(axis=1)))

    def both_ways(values: np.ndarray) -> np.ndarray:
        sums = _products(values, weight)
        return (sums + sums.T) * per_weight

    sampling = both_ways(weight * noise)
    true_squares = both_ways(weighted * value) - sampling
    means = _products(weighted, weight) * per_weight
    return Distances(
        squared=true_squares - 2 * _products(weighted, weighted) * per_weight,
        noise=sampling,
        unrelated=true_squares - 2 * means * means.T,
        overlap=overlap * unit * unit[:, None],
        coverage=total * unit,
        own_error=own_error,
    )


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sums = first @ second.T
    return sums.toarray() if sparse.issparse(sums) else sums


def mean_distance(distances: Distances, members: np.ndarray) -> Mean:
    """(Q7): to the samples at the positions ``members``, other than itself."""
    overlap = distances.overlap[:, members]
    weight = trust(overlap)
    squared, noise, unrelated = (
        ratio((weight * matrix[:, members]).sum(1), weight.sum(1))
        for matrix in (distances.squared, distances.noise, distances.unrelated)
    )
    # A site of its own counts once, however many of the others share it.
    shared = np.minimum(overlap.sum(1), distances.coverage)
    error = np.sqrt(_variance(squared + noise, shared) + distances.own_error**2)
    return Mean(squared, unrelated, error)


def concordance(squared: np.ndarray, unrelated: np.ndarray) -> np.ndarray:
    """(Q8): 1 for equal profiles, and 0 for unrelated ones."""
    return np.clip(1 - ratio(squared, unrelated), -1, 1)


def principal_coordinates(distances: Distances) -> np.ndarray:
    """(Q9): samples x 2 places on a map."""
    n = len(distances.squared)
    if n < 2:
        return np.full((n, 2), np.nan)
    usual = np.nan_to_num(mean_distance(distances, np.arange(n)).squared)
    unknown = usual + usual[:, None] - usual.mean()
    weight = trust(distances.overlap)
    squared = weight * distances.squared + (1 - weight) * unknown
    np.fill_diagonal(squared, 0)
    squared -= squared.mean(0)
    squared -= squared.mean(1, keepdims=True)
    if n <= _FEW_SAMPLES or not squared.any():  # iterating fails on nothing but zeros
        values, vectors = linalg.eigh(-squared / 2, subset_by_index=[n - 2, n - 1])
    else:
        values, vectors = eigsh(-squared / 2, 2, which="LA", v0=np.cos(np.arange(n)), tol=1e-4)
    signs = np.sign(vectors[np.abs(vectors).argmax(0), [0, 1]])
    return (vectors * signs * np.sqrt(np.maximum(values, 0)))[:, ::-1]
