"""Overdispersed regression of one site's counts.

Binomial: y of n reads, a logit link, and variance n p (1 - p) (1 + n phi) / (1 + phi).
Otherwise: a log link and variance mean + phi mean**2. Either way a cell with n = 0 is absent.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from skmeth._kernels.numerics import compiled

_RIDGE = 1e-9
_MAX_FACTORS = 60  # so many cannot take a product from 1e100 past the range of a float


class Design(NamedTuple):
    matrix: np.ndarray  # samples x columns, the tested columns last
    n_tested: int
    scenarios: np.ndarray  # values of the tested columns at which levels are reported
    offset: np.ndarray  # log size factors of tag libraries, else 0
    spread: np.ndarray  # each sample's dispersion, as a share of the site's
    binomial: bool
    tags: bool


class Fit(NamedTuple):
    """Room for one site's fit, reused from site to site."""

    y: np.ndarray
    n: np.ndarray  # trials, discounted for overdispersion
    beta: np.ndarray
    mean: np.ndarray  # per trial
    weight: np.ndarray
    residual: np.ndarray
    step: np.ndarray
    factor: np.ndarray  # the lower Cholesky factor of the information


@compiled
def new_fit(design: Design) -> Fit:
    m, p = design.matrix.shape
    e = np.empty
    return Fit(e(m), e(m), np.zeros(p), e(m), e(m), e(m), e(p), e((p, p)))


@compiled
def discount(n: float, phi: float) -> float:
    """What one of n overdispersed trials is worth."""
    return (1 + phi) / (1 + n * phi)


@compiled
def factorise(matrix: np.ndarray, weight: np.ndarray, p: int, factor: np.ndarray) -> None:
    """The Cholesky factor of X'WX, for the first p columns."""
    factor.fill(0.0)
    for j in range(len(matrix)):
        for a in range(p):
            scaled = matrix[j, a] * weight[j]
            if scaled != 0:  # pairs make most entries zero
                for b in range(a + 1):
                    factor[a, b] += scaled * matrix[j, b]
    for a in range(p):
        for b in range(a + 1):
            rest = factor[a, b]
            for k in range(b):
                rest -= factor[a, k] * factor[b, k]
            factor[a, b] = np.sqrt(max(rest, 0.0) + _RIDGE) if a == b else rest / factor[b, b]


@compiled
def whiten(factor: np.ndarray, p: int, vector: np.ndarray) -> float:
    """Solve L x = vector in place, and return x'x = vector' (X'WX)^-1 vector."""
    norm = 0.0
    for a in range(p):
        for k in range(a):
            vector[a] -= factor[a, k] * vector[k]
        vector[a] /= factor[a, a]
        norm += vector[a] ** 2
    return norm


@compiled
def _evaluate(design: Design, p: int, phi: float, fit: Fit) -> None:
    for j in range(len(fit.y)):
        eta = design.offset[j]
        for a in range(p):
            eta += design.matrix[j, a] * fit.beta[a]
        odds = np.exp(min(max(eta, -30.0), 30.0))
        if design.binomial:
            fit.mean[j] = odds / (1 + odds)
            fit.weight[j] = fit.n[j] * fit.mean[j] / (1 + odds)
            fit.residual[j] = fit.y[j] - fit.n[j] * fit.mean[j]
        else:
            fit.mean[j] = odds
            worth = fit.n[j] / (1 + phi * design.spread[j] * odds)
            fit.weight[j], fit.residual[j] = worth * odds, worth * (fit.y[j] - odds)


@compiled
def solve(design: Design, p: int, phi: float, fit: Fit) -> None:
    """Fisher scoring on the first p columns, from ``fit.beta``."""
    for _ in range(50):
        _evaluate(design, p, phi, fit)
        factorise(design.matrix, fit.weight, p, fit.factor)
        for a in range(p):
            fit.step[a] = 0.0
            for j in range(len(fit.y)):
                fit.step[a] += design.matrix[j, a] * fit.residual[j]
        if whiten(fit.factor, p, fit.step) < 1e-4:
            return
        longest = 2.0  # a longer step would overshoot where the link is flat
        for a in range(p - 1, -1, -1):
            for k in range(a + 1, p):
                fit.step[a] -= fit.factor[k, a] * fit.step[k]
            fit.step[a] /= fit.factor[a, a]
            longest = max(longest, abs(fit.step[a]))
        for a in range(p):
            fit.beta[a] += fit.step[a] * 2 / longest


@compiled
def quasi_log_likelihood(design: Design, phi: float, fit: Fit) -> float:
    total = 0.0
    for j in range(len(fit.y)):
        y, n, mean = fit.y[j], fit.n[j], fit.mean[j]
        if design.binomial:
            total += y * np.log(mean) + (n - y) * np.log(1 - mean)
        else:
            own = phi * design.spread[j]
            total += n * (y * np.log(mean) - (y + 1 / own) * np.log(1 + own * mean))
    return total


@compiled
def _add_log_rising(
    base: float, count: float, sign: float, phi: np.ndarray, product: np.ndarray, out: np.ndarray
) -> None:
    """Add sign * log((base + phi) (base + 2 phi) ... (base + (count - 1) phi)) for each phi.

    A few factors are cheaper than gamma functions; they wait in ``product`` for one logarithm.
    """
    if count > _MAX_FACTORS:
        for g in range(len(phi)):
            shape = base / phi[g]
            out[g] += sign * (
                lgamma(shape + count) - lgamma(shape + 1) + (count - 1) * np.log(phi[g])
            )
        return
    for k in range(1, int(count)):
        for g in range(len(phi)):
            product[g] *= base + k * phi[g]
    if product[0] < 1e-100 or product[-1] > 1e100:
        for g in range(len(phi)):
            out[g] += sign * np.log(product[g])
            product[g] = 1.0


@compiled
def add_log_likelihood(
    design: Design,
    y: np.ndarray,
    n: np.ndarray,
    mean: np.ndarray,
    grid: np.ndarray,
    out: np.ndarray,
) -> None:
    """The beta-binomial or negative binomial at ascending phi, up to terms that are free of it."""
    above, below, phi = np.ones(len(grid)), np.ones(len(grid)), np.empty(len(grid))
    for j in range(len(y)):
        for g in range(len(grid)):
            phi[g] = grid[g] * design.spread[j]
        if design.binomial:
            _add_log_rising(mean[j], y[j], 1.0, phi, above, out)
            _add_log_rising(1 - mean[j], n[j] - y[j], 1.0, phi, above, out)
            _add_log_rising(1.0, n[j], -1.0, phi, below, out)
        elif n[j] > 0:
            _add_log_rising(1.0, y[j], 1.0, phi, above, out)
            for g in range(len(phi)):
                out[g] -= (y[j] + 1 / phi[g]) * np.log(1 + phi[g] * mean[j])
    for g in range(len(phi)):
        out[g] += np.log(above[g]) - np.log(below[g])
