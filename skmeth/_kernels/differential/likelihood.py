"""Sums over cells at each of g dispersions: (D2) and (D5) in docs/methods/differential.md."""

from math import lgamma, log

import numpy as np

from skmeth._kernels.differential.cover import Cover
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.loops import loop

_MAX_FACTORS = 60  # so many cannot take a product from _LARGE, or its inverse, past a float's range
_LARGE = 1e100


def log_likelihood(
    data: Trials, model: Regression, mean: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """The product in (D5), as logs (s, g), up to terms that are free of phi.

    ``mean`` (c,) is per trial, and ``grid`` (g,) holds ascending dispersions.
    """
    cover, events, trials = data.cover, data.events, data.trials
    phi = np.outer(model.spread, grid)
    one = np.ones(len(mean))
    if model.binomial:
        total = _log_rising(cover, mean, events, phi)
        total += _log_rising(cover, 1 - mean, trials - events, phi)
        return total - _log_rising(cover, one, trials, phi)
    total = _log_rising(cover, one, events, phi)
    spread = model.spread.take(cover.sample)
    for g, dispersion in enumerate(grid):
        own = dispersion * spread
        total[:, g] -= cover.sum((events + 1 / own) * np.log(1 + own * mean))
    return total


def _log_rising(cover: Cover, base: np.ndarray, count: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Each site's sum of log((base + phi) (base + 2 phi) ... (base + (count - 1) phi))."""
    shape = len(cover), phi.shape[1]
    products, logs = np.ones(shape), np.zeros(shape)
    _multiply_rising(
        cover.site.view(np.uint64), cover.sample.view(np.uint64), base, count, phi, products, logs
    )
    return logs + np.log(products)


@loop
def _multiply_rising(
    site: np.ndarray,
    sample: np.ndarray,
    base: np.ndarray,
    count: np.ndarray,
    phi: np.ndarray,
    products: np.ndarray,
    logs: np.ndarray,
) -> None:
    """A few factors are cheaper than gamma functions, and wait in ``products`` for one log."""
    n_nodes = phi.shape[1]
    for c in range(len(site)):
        i, j, first, n = site[c], sample[c], base[c], count[c]
        if n > _MAX_FACTORS or n != int(n):
            for g in range(n_nodes):
                shape = first / phi[j, g]
                logs[i, g] += lgamma(shape + n) - lgamma(shape + 1) + (n - 1) * log(phi[j, g])
            continue
        # Four factors a turn, as each turn waits for the last. One past the count is made 1.
        for k in range(1, int(n), 4):
            has_second, has_third, has_fourth = (
                1.0 * (k + 1 < n),
                1.0 * (k + 2 < n),
                1.0 * (k + 3 < n),
            )
            for g in range(n_nodes):
                rise = phi[j, g]
                factor = first + k * rise
                second = has_second * (factor + rise) + (1 - has_second)
                third = has_third * (factor + 2 * rise) + (1 - has_third)
                fourth = has_fourth * (factor + 3 * rise) + (1 - has_fourth)
                products[i, g] *= factor * second * third * fourth
        if products[i, 0] < 1 / _LARGE or products[i, n_nodes - 1] > _LARGE:
            for g in range(n_nodes):
                logs[i, g] += log(products[i, g])
                products[i, g] = 1.0


def discounted(size: np.ndarray, phi: np.ndarray | float, *, binomial: bool) -> np.ndarray:
    """From (D2): what so many trials are worth, or a negative binomial count of this mean."""
    worth = size / (1 + size * phi)
    return worth * (1 + phi) if binomial else worth
