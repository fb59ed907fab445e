"""How far samples scatter over a window beyond their sampling, as a prior on a grid of g values."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from skmeth._kernels.regions.regression import Fits
from skmeth._kernels.regions.windows import SIZES

# By size: a site's own overdispersion averages out, and a region's does not.
FIRST_GUESS = 0.01 + 0.03 / SIZES

_LOG_RANGE = np.log(1e-4), np.log(3)  # from an SD of 0.005 at a level of one half, to all or none
_LEAST_NODES, _MOST_NODES = 16, 64
_RATE_EDGES = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95])
_N_RANGES = len(_RATE_EDGES) + 1

# The priors to choose from are bumps in the log of the scatter, with a share of outliers.
_CENTRES = np.linspace(np.log(2e-4), np.log(0.5), 14)
_WIDTHS = (0.6, 1.1, 1.8)
_OUTLIERS = (0.002, 0.02)
_OUTLIER_WIDTH = 2.0

# Without replicates, scatter cannot be told from a difference throughout the genome, so only its
# centre is learned, within what libraries of one tissue show.
_BULK_CENTRES = np.log([0.0012, 0.0017, 0.0024])
_BULK_WIDTH = 0.9
_DIFFERING = (0.01, 0.05, 0.2, 0.5)  # shares of the windows

_WIDE = 0.25  # beyond this, an outlier would decide the working scatter
_SPECK = 1e-12  # of a window, for a size that has none
_NEXT_SIZE = 0.3  # how much a window counts for the next size of window
_OTHER_RATES = 0.02  # and, on average, for the other rates


class Scatter(NamedTuple):
    """Scatter is a variance between samples, as a multiple of the window's noise."""

    grid: np.ndarray  # (g,)
    log_prior: np.ndarray  # g x kinds of window
    working: np.ndarray  # by size: the value that windows are fitted at

    def log_weights(self, fits: Fits, scale: np.ndarray) -> np.ndarray:
        return self.log_prior.take(_kind(scale, fits.rate), axis=1)


def _kind(scale: np.ndarray, rate: np.ndarray) -> np.ndarray:
    return scale * _N_RANGES + np.searchsorted(_RATE_EDGES, rate)


def inflation(share: np.ndarray, grid: np.ndarray, working: np.ndarray) -> np.ndarray:
    """(G6): how variances (g, rows) grow, of which a ``share`` is the ``working`` scatter."""
    return _single(1 - share) + np.outer(_single(grid), _single(share / working))


def log_density(freedom: np.ndarray | int, squares: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Of normal values with a sum of ``squares`` (rows,), at each ``variance`` (g, rows): (G7)."""
    return _single(-0.5 * freedom) * np.log(variance) - _single(squares / 2) / variance


def _single(values: np.ndarray | float) -> np.ndarray:
    """Scores need few digits, and logs and exponentials are then three times as fast."""
    return np.asarray(values, np.float32)


def learn_scatter(fits: Fits, scale: np.ndarray) -> Scatter:
    """(G8), from the residuals of windows that were fitted at FIRST_GUESS, and each one's size."""
    # The likelihood narrows with the root of the degrees of freedom, and the grid keeps up.
    n_nodes = int(np.clip(8 * np.sqrt(fits.freedom.max(initial=0)), _LEAST_NODES, _MOST_NODES))
    log_grid = np.linspace(*_LOG_RANGE, n_nodes)
    outliers = special.softmax(-np.abs(log_grid - _CENTRES[:, None]) / _OUTLIER_WIDTH, axis=1)
    bumps = [_bumps(log_grid, _CENTRES, width) for width in _WIDTHS]
    priors = np.vstack([(1 - s) * bump + s * outliers for bump in bumps for s in _OUTLIERS])

    variance = inflation(fits.share_of_rest, np.exp(log_grid), FIRST_GUESS[scale])
    likelihood = special.softmax(log_density(fits.freedom, fits.rest, variance), axis=0)
    return _average(log_grid, priors, likelihood.T @ _single(priors.T), scale, fits.rate)


def learn_bulk(fits: Fits, scale: np.ndarray, typical: float) -> Scatter:
    """(G15): as (G8) for two libraries, of whose windows some differ by about ``typical``."""
    log_grid = np.linspace(*_LOG_RANGE, _LEAST_NODES)
    bumps = _bumps(log_grid, _BULK_CENTRES, _BULK_WIDTH)
    error = inflation(fits.share_of_effect, np.exp(log_grid), FIRST_GUESS[scale])
    error /= fits.information[:, 0]
    both = [log_density(1, fits.effect[:, 0] ** 2, error + sd**2) for sd in (0, typical)]
    alike, differing = special.softmax(both, axis=(0, 1)).transpose(0, 2, 1) @ bumps.T
    likelihood = np.hstack([(1 - share) * alike + share * differing for share in _DIFFERING])
    priors = np.tile(bumps, (len(_DIFFERING), 1))
    return _average(log_grid, priors, likelihood, scale, fits.rate)


def _bumps(log_grid: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    return special.softmax(-0.5 * ((log_grid - centres[:, None]) / width) ** 2, axis=1)


def _average(
    log_grid: np.ndarray,
    priors: np.ndarray,
    likelihood: np.ndarray,
    scale: np.ndarray,
    rate: np.ndarray,
) -> Scatter:
    """Average ``priors`` (c, g) by how well each explains the windows (rows, c) of a kind."""
    n = len(scale)
    entries = np.ones(n, likelihood.dtype), _kind(scale, rate), np.arange(n + 1)
    member = sparse.csc_array(entries, (len(SIZES) * _N_RANGES, n))
    support = (member @ np.log(likelihood)).reshape(len(SIZES), _N_RANGES, -1)
    sizes = np.arange(len(SIZES))
    borrowed = _NEXT_SIZE ** np.abs(sizes - sizes[:, None])
    support = np.tensordot(borrowed, support, 1)
    support += _OTHER_RATES * support.mean(1, keepdims=True)
    prior = special.softmax(support, axis=2) @ priors

    grid = np.exp(log_grid)
    n_windows = borrowed @ member.sum(1).reshape(len(SIZES), _N_RANGES) + _SPECK
    working = np.average(prior @ np.minimum(grid, _WIDE), axis=1, weights=n_windows)
    log_prior = np.log(prior).reshape(-1, len(grid)).T
    return Scatter(grid, np.ascontiguousarray(log_prior, np.float32), working)
