"""Mixtures of Poisson or negative binomial counts: Hu et al.'s equations 4 and 8."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.distributions import MAX_SIZE, nb_logpmf, nb_mean_score, nb_size_score
from skmeth._kernels.numerics import maximise

_MIN_MEAN = 1e-10
_MAX_FLOOR = 10_000  # the counts under a floor are summed one by one
_EM_STEPS = 10


class Mixture(NamedTuple):
    """Components by ascending mean. A Poisson component has an infinite size."""

    weights: np.ndarray
    means: np.ndarray
    sizes: np.ndarray

    def log_components(self, counts: np.ndarray) -> np.ndarray:
        """log P(count | component) in (M1), with components along a new last axis."""
        return nb_logpmf(counts[..., None], self.means, self.sizes)

    def posterior(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log P(count) under (M1), and P(component | count) along a new last axis."""
        joint = self.log_components(counts) + np.log(self.weights)
        peak = joint.max(-1, keepdims=True)
        share = np.exp(joint - peak)
        total = share.sum(-1, keepdims=True)
        return (peak + np.log(total))[..., 0], share / total


class MixtureFit(NamedTuple):
    mixture: Mixture
    log_likelihood: float
    n_iter: int
    converged: bool


def fit_mixture(
    values: np.ndarray,
    frequencies: np.ndarray,
    n_components: int,
    *,
    overdispersed: bool,
    floor: int = 0,
    tol: float = 1e-3,
    max_iter: int = 500,
) -> MixtureFit:
    """The maximum of (M2), from vectors of distinct counts, ascending, and their frequencies.

    EM from several splits of the counts finds the basins, and L-BFGS their tops, since EM crawls
    where components overlap. Counts under ``floor`` are taken to have been removed.
    """
    floor = floor if floor <= _MAX_FLOOR else 0
    starts = [
        _em(values, frequencies, n_components, skew, overdispersed) for skew in (0.25, 1.0, 4.0)
    ]
    fits = [_polish(values, frequencies, start, floor, tol, max_iter) for start in starts]
    best = max(fits, key=lambda fit: fit.log_likelihood)
    weights, means, sizes = (part[np.argsort(best.mixture.means)] for part in best.mixture)
    # Variance that exceeds the mean by less than this is the Poisson limit.
    sizes = np.where((means / sizes < 1e-4) | (sizes > 0.99 * MAX_SIZE), np.inf, sizes)
    return best._replace(mixture=Mixture(weights, means, sizes))


def mixing_weights(
    likelihood: np.ndarray, pseudo_counts: np.ndarray, n_steps: int
) -> tuple[np.ndarray, float]:
    """EM (C9) on items x components likelihoods: the weights, and the log posterior reached."""
    weights = pseudo_counts / pseudo_counts.sum()
    for _ in range(n_steps):
        weights = weights * ((1 / (likelihood @ weights)) @ likelihood) + pseudo_counts
        weights /= weights.sum()
    return weights, np.log(likelihood @ weights).sum() + pseudo_counts @ np.log(weights)


def _em(
    values: np.ndarray, frequencies: np.ndarray, n_components: int, skew: float, overdispersed: bool
) -> Mixture:
    """A few rounds of EM, with sizes by moments, from a split of the counts at quantiles."""
    above = np.cumsum(frequencies)[:, None] / frequencies.sum()
    below = above - frequencies[:, None] / frequencies.sum()
    cuts = np.linspace(0, 1, n_components + 1) ** (1 / skew)
    mass = np.maximum(np.minimum(above, cuts[1:]) - np.maximum(below, cuts[:-1]), 0)
    for step in range(_EM_STEPS):
        weights = mass.sum(0) + 1e-300
        # Components that start on one tied count must be parted, and none may start at zero.
        apart = 0.05 * np.arange(1, n_components + 1) if step == 0 else _MIN_MEAN
        means = values @ mass / weights + apart
        sizes = np.full(n_components, np.inf)
        if overdispersed:
            excess = ((values[:, None] - means) ** 2 * mass).sum(0) / weights - means
            sizes = np.clip(means**2 / np.maximum(excess, 0.05 * means), 0.05, MAX_SIZE)
        mixture = Mixture(weights / weights.sum(), means, sizes)
        mass = mixture.posterior(values)[1] * frequencies[:, None]
    return mixture


def _polish(
    values: np.ndarray,
    frequencies: np.ndarray,
    start: Mixture,
    floor: int,
    tol: float,
    max_iter: int,
) -> MixtureFit:
    k = len(start.means)
    n_cells = frequencies.sum()
    overdispersed = np.isfinite(start.sizes).all()
    n_parts = 3 if overdispersed else 2  # of weights, means and sizes
    counts = np.r_[np.arange(floor), values]

    def unpack(theta: np.ndarray) -> Mixture:
        sizes = np.exp(theta[2 * k :]) if overdispersed else start.sizes
        weights = np.exp(theta[:k])  # which the bounds keep finite
        return Mixture(weights / weights.sum(), np.exp(theta[k : 2 * k]), sizes)

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        mixture = unpack(theta)
        log_density, share = mixture.posterior(counts)
        removed = np.exp(log_density[:floor])
        kept = max(1 - removed.sum(), 1e-9)
        # Fisher's identity, with the removed counts entering at their expected frequencies.
        mass = share * np.concatenate([n_cells * removed / kept, frequencies])[:, None]
        scores = (nb_mean_score, nb_size_score) if overdispersed else (nb_mean_score,)
        gradient = [mass.sum(0) - mass.sum() * mixture.weights]
        for score in scores:
            gradient.append((mass * score(counts[:, None], mixture.means, mixture.sizes)).sum(0))
        value = frequencies @ log_density[floor:] - n_cells * np.log(kept)
        return value, np.concatenate(gradient)

    limits = [(1e-12, 1e3), (_MIN_MEAN, 10 * values[-1] + 10), (1e-3, MAX_SIZE)]
    information = [np.ones(k), 1 / (1 / start.means + 1 / start.sizes) + 0.01, np.full(k, 0.1)]
    result = maximise(
        objective,
        np.log(np.concatenate(start[:n_parts])),
        np.log(np.repeat(limits[:n_parts], k, axis=0)),
        np.concatenate([1 + n_cells * start.weights * each for each in information[:n_parts]]),
        tol=tol,
        max_iter=max_iter,
    )
    return MixtureFit(unpack(result.x), result.value, max(result.n_iter, 1), result.converged)
