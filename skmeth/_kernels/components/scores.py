"""The scores that are reported, of the samples at fit and of new ones: (K11) to (K14)."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.components.cells import Cells, worth_of_one
from skmeth._kernels.components.loadings import Model, Tally
from skmeth._kernels.distributions import ratio
from skmeth._kernels.loops import loop

_SPREAD_STEPS = 30
_CHANCE = 4.0  # the evidence, for each sample, of the best direction in pure noise
_LEAST_FACTOR = 0.1  # so that every component that was asked for can be drawn
_LEAST_VARIANCE = 1e-12  # of a score or a cell, for samples that do not differ at all


class Axes(NamedTuple):
    """The distribution of the scores at fit."""

    centre: np.ndarray
    spread: np.ndarray  # components x components: the covariance of their prior
    rotation: np.ndarray  # to uncorrelated scores, in falling order of variance
    damped: np.ndarray  # that rotation, after directions that chance could make are shortened


class Projection(NamedTuple):
    """Sums over each half of the regions, which add up over blocks. Each starts 2 x samples."""

    information: np.ndarray
    pull: np.ndarray
    squares: np.ndarray
    log_weight: np.ndarray
    n_cells: np.ndarray

    def plus(self, other: "Projection") -> "Projection":
        return Projection(*(a + b for a, b in zip(self, other, strict=True)))


def fitted_scores(model: Model, sums: Tally) -> tuple[np.ndarray, Axes]:
    """Samples x components (K11), NaN without cells, from the sums over all regions."""
    known = sums.weight > 0
    weight, information, first = sums.weight[known], sums.information[known], model.scores[known]
    pull = sums.gradient[known] + _times(information, first)

    # Chance makes long components of shallow samples. Weighted axes tell those from real ones.
    centred = first - np.average(first, axis=0, weights=weight)
    basis = np.linalg.eigh(centred.T * weight @ centred).eigenvectors
    found, modelled = (sums.chance @ basis * basis).sum(1)
    noise = np.fmax(ratio(found, modelled), _LEAST_VARIANCE)
    evidence = ((centred @ basis) * (pull @ basis)).sum(0) / noise
    chance = _CHANCE * len(first)
    factor = np.maximum(1 - chance / np.maximum(evidence, chance), _LEAST_FACTOR)
    damping = basis * factor @ basis.T

    scale = np.median(noise)
    shifts, centre, spread = _shrink(first, information / scale, pull / scale, basis)
    kept = shifts @ damping
    rotation = np.linalg.eigh(kept.T @ kept).eigenvectors[:, ::-1]
    scores = np.full(model.scores.shape, np.nan)
    scores[known] = shifts
    return scores, Axes(centre, spread, rotation, damping @ rotation)


def _shrink(
    first: np.ndarray, information: np.ndarray, pull: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Posterior scores about their centre, under a prior that is learned with them by EM."""
    centre = first.mean(0)
    spread = np.atleast_2d(np.cov(first.T))
    for _ in range(_SPREAD_STEPS):
        variances = (spread @ basis * basis).sum(0) + _LEAST_VARIANCE
        covariance = _covariance(information, basis * variances @ basis.T)
        shifts = _times(covariance, pull - information @ centre)
        centre = centre + shifts.mean(0)
        shifts -= shifts.mean(0)
        spread = shifts.T @ shifts / len(shifts) + covariance.mean(0)
    return shifts, centre, basis * variances @ basis.T


def project(cells: Cells, loadings: np.ndarray, half: np.ndarray, n_samples: int) -> Projection:
    """The sums of (K12), from regions x (1 + components) loadings and each region's half."""
    size = loadings.shape[1] - 1
    information, pull = np.zeros((2, n_samples, size * size)), np.zeros((2, n_samples, size))
    squares, log_weight, n_cells = np.zeros((3, 2, n_samples))
    by_cell = cells.sample, cells.value, cells.reads
    sums = information, pull, squares, log_weight, n_cells
    _project(cells.starts, *by_cell, loadings, half, np.empty(size * size), *sums)
    return Projection(information.reshape(2, n_samples, size, size), *sums[1:])


def new_scores(sums: Projection, spread: np.ndarray) -> np.ndarray:
    """Samples x components (K12); NaN for a sample without cells."""
    whole = Projection(*(part.sum(0) for part in sums))
    return np.where(whole.n_cells[:, None] > 0, _solve(whole, spread), np.nan)


def cross_predict(sums: Projection, spread: np.ndarray) -> float:
    """The mean log-likelihood (K13) of each half of the regions, given the other."""
    other = _solve(sums, spread)[::-1]
    explained = (other * (2 * sums.pull - _times(sums.information, other))).sum(-1)
    n_cells = sums.n_cells.sum(0)
    variance = (sums.squares - explained).sum(0) / np.maximum(n_cells, 1)
    entropy = 1 + np.log(2 * np.pi * np.maximum(variance, _LEAST_VARIANCE))
    return float((sums.log_weight.sum() - n_cells @ entropy) / (2 * n_cells.sum()))


def _solve(sums: Projection, spread: np.ndarray) -> np.ndarray:
    variance = np.maximum(sums.squares / np.maximum(sums.n_cells, 1), _LEAST_VARIANCE)
    covariance = _covariance(sums.information / variance[..., None, None], spread)
    return _times(covariance, sums.pull / variance[..., None])


def _covariance(information: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Of the scores, in a form that allows components without variance."""
    return spread @ np.linalg.inv(information @ spread + np.eye(len(spread)))


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


@loop
def _project(
    starts: np.ndarray,
    sample: np.ndarray,
    value: np.ndarray,
    reads: np.ndarray,
    loadings: np.ndarray,
    half: np.ndarray,
    square: np.ndarray,
    information: np.ndarray,
    pull: np.ndarray,
    squares: np.ndarray,
    log_weight: np.ndarray,
    n_cells: np.ndarray,
) -> None:
    size = loadings.shape[1] - 1
    for region in range(len(loadings)):
        h = half[region]
        for a in range(size):
            for b in range(size):
                square[a * size + b] = loadings[region, 1 + a] * loadings[region, 1 + b]
        for cell in range(starts[region], starts[region + 1]):
            j, weight = sample[cell], worth_of_one(reads[cell])
            error = value[cell] - loadings[region, 0]
            for a in range(size * size):
                information[h, j, a] += weight * square[a]
            for a in range(size):
                pull[h, j, a] += weight * error * loadings[region, 1 + a]
            squares[h, j] += weight * error**2
            log_weight[h, j] += np.log(weight)
            n_cells[h, j] += 1
