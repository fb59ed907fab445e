"""Flat libraries, such as inputs and knockouts, which one population describes.

All libraries share one size, so a noisier one gains from a second component without any
enrichment. Its rival must therefore be one population with a size of its own.
"""

from functools import partial

import numpy as np

from skmeth._kernels.distributions import nb_mean_score
from skmeth._kernels.mixture.cells import Cells
from skmeth._kernels.mixture.empirical import (
    MAX_DROPOUT,
    Noise,
    log_density,
    membership,
    noise_gradient,
)
from skmeth._kernels.mixture.libraries import BACKGROUND_MARGIN, Typical, expect, unpack
from skmeth._kernels.numerics import Maximum, maximise

_MIN_FLAT_SIZE = 1.25
_MAX_FLAT_SIZE = 1e4
_CHANCE_GAIN = 3.0  # nats
_WIDE_MARGIN = 0.01  # nats for each cell
_MAX_GAPS = 1 / 3  # of the sites
_EMPTY_MEAN = 0.1  # reads
_CLEAR_MEAN = 10.0  # reads
_FLAT_TOL = 0.1  # standard errors
_FLAT_SHARE = 1e-6  # the weight that is left to each methylated component


def flatten(cells: Cells, theta: np.ndarray, typical: Typical) -> tuple[np.ndarray, np.ndarray]:
    """Libraries x (2 components) with flat libraries made background (M10), and which those are.

    The cells are libraries x rows, and ``theta`` is their fit as mixtures.
    """
    weights, _ = unpack(theta)
    n_components = weights.shape[1]
    flat = np.zeros(len(theta), bool)
    if n_components == 1:
        return theta, flat

    noise = typical.noise
    found = expect(cells, theta, noise)
    as_mixture = (cells.frequency * log_density(cells, found, noise)).sum(1)
    n_cells = cells.frequency.sum(1)
    n_background = (cells.frequency * (found.share[:, 0] > 0.5)).sum(1)
    # Gaps may pass for a background, and leave every site with reads to be called methylated.
    may_be_gaps = (weights[:, 0] < _MAX_GAPS) & (not _zeros_stand_apart(typical))

    theta = theta.copy()
    for j in np.flatnonzero(cells.reads.any(1)).tolist():
        single = _fit_one_population(cells.take(j), noise, own_dropout=may_be_gaps[j])
        lead = single.value - as_mixture[j]
        is_wide = single.at_lower[1]
        if is_wide and n_background[j] > 0:
            # A continuum of enrichment is one wide population too, so a tie is not enough.
            flat[j] = lead > max(_WIDE_MARGIN * n_cells[j], _CHANCE_GAIN)
        else:
            flat[j] = lead > -max(BACKGROUND_MARGIN * n_cells[j], _CHANCE_GAIN)
        if flat[j]:
            theta[j, :n_components] = single.x[0]
            theta[j, n_components:] = np.log(_FLAT_SHARE) * (np.arange(n_components) > 0)
    return theta, flat


def _zeros_stand_apart(typical: Typical) -> bool:
    """Whether the background has next to no reads, and methylated sites seldom have none."""
    _, means = unpack(typical.theta)
    return bool(means[0] < _EMPTY_MEAN and means[-1] > _CLEAR_MEAN)


def _fit_one_population(cells: Cells, shared: Noise, *, own_dropout: bool) -> Maximum:
    """The top over one library's log mean, log size and dropout."""
    mean = (cells.frequency @ cells.reads) / (cells.frequency @ cells.scale)
    max_size = min(shared.size, _MAX_FLAT_SIZE)
    bounds = [
        (np.log(mean) - 3, np.log(mean) + 3),
        (np.log(_MIN_FLAT_SIZE), np.log(max_size)),
        (1e-9, MAX_DROPOUT) if own_dropout else (shared.dropout, shared.dropout),
    ]
    start = np.array([np.log(mean), np.log(2), max(shared.dropout, 0.01)])
    per_cell = [1 / (1 / mean + 1 / 2), (mean / (mean + 2)) ** 2 / 2, 1]
    information = 1 + cells.frequency.sum() * np.array(per_cell)
    return maximise(partial(_one_population, cells), start, bounds, information, tol=_FLAT_TOL)


def _one_population(cells: Cells, x: np.ndarray) -> tuple[float, np.ndarray]:
    """The log-likelihood (M3) of one component, and its gradient."""
    noise = Noise(float(np.exp(x[1])), float(x[2]))
    found = membership(cells, np.ones((1, 1)), np.exp(x[:1, None]), noise)
    drawn = cells.frequency * (1 - found.dropped)
    by_mean = (drawn * nb_mean_score(cells.reads, found.mean, found.size)).sum()
    value = cells.frequency @ log_density(cells, found, noise)
    return value, np.array([by_mean, *noise_gradient(cells, found, noise)])
