"""Learn the typical library and the noise, from a few libraries fitted together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmeth._kernels.mixture.cells import Cells, condense
from skmeth._kernels.mixture.empirical import MAX_DROPOUT, Noise, log_density, noise_gradient
from skmeth._kernels.mixture.flat import flatten
from skmeth._kernels.mixture.libraries import (
    Prior,
    Typical,
    expect,
    fit_libraries,
    gradient,
    scores,
    starting_points,
    unpack,
)
from skmeth._kernels.numerics import Maximum, maximise

# However many cells a library has, they weigh as this many against the priors.
_EVIDENCE = 5000

_LIBRARY_ROWS = 1024
_LIBRARIES_AT_ONCE = 32
_JOINT_ROWS = 1024
_JOINT_LIBRARIES = 8
_ROUGH_TOL = 0.3  # standard errors, which is enough to rank the starts

_MIN_SIZE = 2.0
_MAX_SHARED_SIZE = 1e6
_DROPOUT_COST = 0.02  # nats for each cell, times log(1 - dropout)
_MAX_LOG = 50.0  # of a mean or a logit; this only keeps a line search finite


class TypicalFit(NamedTuple):
    typical: Typical
    n_iter: int
    converged: bool
    separate: bool  # whether the counts show as many components as were asked for


class LibraryFits(NamedTuple):
    theta: np.ndarray  # libraries x (2 components)
    converged: np.ndarray
    flat: np.ndarray  # whether the library shows one population, and is all background


def _weighed(libraries: Sequence[Cells], n_rows: int) -> Cells:
    """Libraries x at most ``n_rows``, condensed (M9) and weighed for their prior (M8)."""
    cells = Cells.stack([condense(library, n_rows) for library in libraries])
    n_cells = cells.frequency.sum(1, keepdims=True)
    return cells._replace(frequency=cells.frequency / np.maximum(n_cells / _EVIDENCE, 1))


def learn_typical(
    libraries: Sequence[Cells], n_components: int, *, tol: float, max_iter: int
) -> TypicalFit:
    """The top of (M3) x (M8) over the libraries' parameters and the noise.

    Each library is given as ordered rows. Of many, a few are taken evenly by depth.
    """
    ranked = sorted(libraries, key=_rank)
    n_taken = min(len(ranked), _JOINT_LIBRARIES)
    taken = [ranked[(2 * i + 1) * len(ranked) // (2 * n_taken)] for i in range(n_taken)]
    cells = _weighed(taken, _JOINT_ROWS // n_taken)
    posterior = _JointPosterior(cells, n_components)
    starts = [_split(cells, n_components, skew) for skew in (8.0, 2.0, 0.5)]
    rough = [posterior.climb(posterior.guess(start), _ROUGH_TOL, max_iter) for start in starts]
    theta, noise = posterior.split(max(rough, key=lambda top: top.value).x)
    # The starts were crude, and may have left a library in the wrong basin.
    theta, _ = fit_libraries(cells, Typical(theta.mean(0), noise))
    best = posterior.climb(posterior.join(theta, noise), tol, max_iter)
    theta, noise = posterior.split(best.x)
    if noise.size > 0.99 * _MAX_SHARED_SIZE:
        noise = noise._replace(size=np.inf)
    typical = Typical(theta.mean(0), noise)
    separate = not posterior.prior.is_at_a_limit(typical.theta, posterior.n_cells / n_taken)
    return TypicalFit(typical, max(best.n_iter, 1), best.converged, separate)


def learn_libraries(libraries: Sequence[Cells], typical: Typical) -> LibraryFits:
    """Each library's parameters under (M8) and (M10), from its ordered rows."""
    fits = []
    for j in range(0, len(libraries), _LIBRARIES_AT_ONCE):
        cells = _weighed(libraries[j : j + _LIBRARIES_AT_ONCE], _LIBRARY_ROWS)
        theta, converged = fit_libraries(cells, typical)
        theta, flat = flatten(cells, theta, typical)
        fits.append((theta, converged, flat))
    return LibraryFits(*map(np.concatenate, zip(*fits, strict=True)))


def _rank(cells: Cells) -> tuple[float, bytes]:
    """By depth. Ties go by the counts themselves, so that the order of samples plays no part."""
    depth = np.average(cells.reads, weights=cells.frequency)
    return float(depth), cells.reads.tobytes() + cells.frequency.tobytes()


def _split(cells: Cells, n_components: int, skew: float) -> Typical:
    """A start: the cells, put on one depth, are cut into components at quantiles."""
    exposed = cells.frequency * cells.scale
    depth = ((cells.frequency * cells.reads).sum(1) + 1) / exposed.sum(1)
    relative = (cells.reads / cells.scale / depth[:, None]).ravel()
    order = np.argsort(relative)
    frequency = cells.frequency.ravel()[order] / cells.frequency.sum()
    cuts = np.linspace(0, 1, n_components + 1) ** (1 / skew)
    below = np.interp(
        cuts, np.r_[0, frequency.cumsum()], np.r_[0, (frequency * relative[order]).cumsum()]
    )
    weights = np.diff(cuts)
    # Components that start on one tied count must be parted, and none may start at zero.
    means = np.diff(below) / weights + 0.05 * np.arange(1, n_components + 1)
    theta = np.r_[np.log(means) + np.log(depth).mean(), np.log(weights)]
    return Typical(theta, Noise(2 * _MIN_SIZE, 0.01))


class _JointPosterior:
    """A function of every library's theta, then the log size and the dropout."""

    def __init__(self, cells: Cells, n_components: int) -> None:
        self.cells = cells
        self.prior = Prior(n_components)
        self.shape = len(cells.reads), 2 * n_components
        self.n_cells = cells.frequency.sum()

    def join(self, theta: np.ndarray, noise: Noise) -> np.ndarray:
        return np.r_[theta.ravel(), np.log(noise.size), noise.dropout]

    def split(self, x: np.ndarray) -> tuple[np.ndarray, Noise]:
        return x[:-2].reshape(self.shape), Noise(float(np.exp(x[-2])), float(x[-1]))

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        cells, (theta, noise) = self.cells, self.split(x)
        found = expect(cells, theta, noise)
        # The best centre is the libraries' mean, so the gradient need not follow it.
        log_prior, prior_slope = self.prior.log_density(theta, theta.mean(0))
        value = (cells.frequency * log_density(cells, found, noise)).sum() + log_prior.sum()
        slope = (gradient(cells, theta, scores(cells, found)) + prior_slope).ravel()

        by_size, by_dropout = noise_gradient(cells, found, noise)
        cost = _DROPOUT_COST * self.n_cells
        value += cost * np.log1p(-noise.dropout)
        by_dropout -= cost / (1 - noise.dropout)
        return value, np.append(slope, [by_size, by_dropout])

    def guess(self, start: Typical) -> np.ndarray:
        return self.join(starting_points(self.cells, start), start.noise)

    def climb(self, x: np.ndarray, tol: float, max_iter: int) -> Maximum:
        theta, noise = self.split(x)
        weights, means = unpack(theta)
        members = self.cells.frequency.sum(1, keepdims=True) * weights
        by_mean = members / (1 / means + 1 / noise.size)
        information = (np.hstack([by_mean, members]) + np.diag(self.prior.precision)).ravel()
        bounds = [(-_MAX_LOG, _MAX_LOG)] * theta.size
        bounds += [(np.log(_MIN_SIZE), np.log(_MAX_SHARED_SIZE)), (1e-9, MAX_DROPOUT)]
        by_size = (members * (means / (means + noise.size)) ** 2).sum() / 2
        by_dropout = self.n_cells / (noise.dropout + np.exp(-means[:, 0]).mean() + 0.01)
        information = np.r_[information, 1 + by_size, 1 + by_dropout]
        return maximise(self, x, bounds, information, tol=tol, max_iter=max_iter)
