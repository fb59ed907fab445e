"""How far samples scatter over a window beyond their sampling, as a prior on a grid of g values."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from skmeth._kernels.regions.regression import Fits
from skmeth._kernels.regions.windows import SIZES

# By size: a site's own overdispersion averages out, and a region's does not.
FIRST_GUESS = 0.01 + 0.03 / SIZES

_LOG_RANGE = np.log([1e-4, 3])  # from an SD of 0.005 at a level of one half, to all or none
_RATE_EDGES = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95])
_N_STRATA = len(_RATE_EDGES) + 1

# The priors to choose from are bumps in the log of the scatter, with a share of outliers.
_CENTRES = np.linspace(np.log(2e-4), np.log(0.5), 14)
_WIDTHS = (0.6, 1.1, 1.8)
_OUTLIERS = (0.002, 0.02)
_OUTLIER_WIDTH = 2.0

# Without replicates, the width cannot be told from the differences, and is a typical one.
_BULK_WIDTH = 1.1
_DIFFERING = (0.01, 0.05, 0.2, 0.5)  # shares of the windows

_NEXT_SIZE = 0.3  # how much a window counts for the next size of window
_OTHER_RATES = 0.02  # and, on average, for the other rates


class Scatter(NamedTuple):
    """Scatter is a variance between samples, as a multiple of the window's noise."""

    grid: np.ndarray  # (g,)
    log_prior: np.ndarray  # sizes x strata x g
    working: np.ndarray  # by size: the value that windows are fitted at

    def log_weights(self, fits: Fits, scale: np.ndarray) -> np.ndarray:
        return self.log_prior[scale, np.searchsorted(_RATE_EDGES, fits.rate)]


def inflation(share: np.ndarray, multiple: np.ndarray) -> np.ndarray:
    """(G6): how a variance grows (rows, g), if its ``share`` of scatter grows by a ``multiple``."""
    return 1 + share[:, None] * (multiple - 1)


def log_density(freedom: np.ndarray | int, squares: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Of normal values with a sum of ``squares`` (rows,), at each ``variance`` (rows, g): (G7)."""
    return -0.5 * (np.reshape(freedom, (-1, 1)) * np.log(variance) + squares[:, None] / variance)


def learn_scatter(fits: Fits, scale: np.ndarray) -> Scatter:
    """(G8), from the residuals of windows that were fitted at FIRST_GUESS, and each one's size."""
    # The likelihood narrows with the root of the degrees of freedom, and the grid keeps up.
    n_nodes = int(np.clip(8 * np.sqrt(fits.freedom.max(initial=0)), 16, 64))
    log_grid = np.linspace(*_LOG_RANGE, n_nodes)
    outliers = special.softmax(-np.abs(log_grid - _CENTRES[:, None]) / _OUTLIER_WIDTH, axis=1)
    bumps = [_bumps(log_grid, width) for width in _WIDTHS]
    priors = np.vstack([(1 - s) * bump + s * outliers for bump in bumps for s in _OUTLIERS])

    variance = inflation(fits.share_of_rest, np.exp(log_grid) / FIRST_GUESS[scale, None])
    likelihood = special.softmax(log_density(fits.freedom, fits.rest, variance), axis=1)
    return _average(log_grid, priors, likelihood @ priors.T, fits, scale)


def learn_bulk(fits: Fits, scale: np.ndarray, typical: float) -> Scatter:
    """(G15): as (G8) for two libraries, of whose windows some differ by about ``typical``."""
    log_grid = np.linspace(*_LOG_RANGE, 16)
    bumps = _bumps(log_grid, _BULK_WIDTH)
    error = inflation(fits.share_of_effect, np.exp(log_grid) / FIRST_GUESS[scale, None])
    error /= fits.information
    squares = fits.effect[:, 0] ** 2
    both = [log_density(1, squares, error + effect**2) for effect in (0, typical)]
    alike, differing = special.softmax(both, axis=(0, 2)) @ bumps.T
    likelihood = np.hstack([(1 - share) * alike + share * differing for share in _DIFFERING])
    return _average(log_grid, np.tile(bumps, (len(_DIFFERING), 1)), likelihood, fits, scale)


def _bumps(log_grid: np.ndarray, width: float) -> np.ndarray:
    return special.softmax(-0.5 * ((log_grid - _CENTRES[:, None]) / width) ** 2, axis=1)


def _average(
    log_grid: np.ndarray, priors: np.ndarray, likelihood: np.ndarray, fits: Fits, scale: np.ndarray
) -> Scatter:
    """Average ``priors`` (c, g) by how well each explains the windows (rows, c) of a kind."""
    n = len(scale)
    kind = scale * _N_STRATA + np.searchsorted(_RATE_EDGES, fits.rate)
    member = sparse.csc_array((np.ones(n), kind, np.arange(n + 1)), (len(SIZES) * _N_STRATA, n))
    support = (member @ np.log(likelihood)).reshape(len(SIZES), _N_STRATA, -1)
    sizes = np.arange(len(SIZES))
    borrowed = _NEXT_SIZE ** np.abs(sizes - sizes[:, None])
    support = np.tensordot(borrowed, support, 1)
    support += _OTHER_RATES * support.mean(1, keepdims=True)
    prior = special.softmax(support, axis=2) @ priors

    n_windows = borrowed @ member.sum(1).reshape(len(SIZES), _N_STRATA) + 1e-12
    working = np.exp(np.average(prior @ log_grid, axis=1, weights=n_windows))
    return Scatter(np.exp(log_grid), np.log(prior), working)
