"""Overdispersed regression of one site's counts, (D2) to (D4) in docs/methods/differential.md.

Vectors run over the m samples or the p columns. A cell without trials is absent.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from skmeth._kernels.numerics import compiled

_RIDGE = 1e-9  # keeps a column that no covered sample determines from dividing by zero
MAX_LINK = 30.0  # beyond this a mean is 0 or 1 to 13 digits
_LONGEST_LINK_STEP = 2.0  # on the link's scale; a longer one would overshoot where the link is flat
_SCORING_STEPS = 100
_MIN_GAIN = 1e-4  # of a step, in deviance: the estimate is then within 0.01 standard errors
_MAX_FACTORS = 60  # so many cannot take a product from 1e100 past the range of a float


class Trials(NamedTuple):
    """What the regression sees of any assay: three matrices of sites x samples, and two vectors."""

    events: np.ndarray
    trials: np.ndarray  # 1 for an observed cell of a negative binomial
    offset: np.ndarray  # on the link's scale
    control: np.ndarray  # the count that all of a site's offsets rest on; infinite if there is none
    absorbed: np.ndarray  # the share of a site's variance that fitting its offsets took up

    @classmethod
    def of(cls, events: np.ndarray, trials: np.ndarray, offset: np.ndarray) -> "Trials":
        """From matrices of samples x sites, as in a block, whose offsets are exact."""
        matrices = (np.array(each.T, float, order="C") for each in (events, trials, offset))
        events, trials, offset = matrices
        return cls(events, trials, offset, np.full(len(events), np.inf), np.zeros(len(events)))

    def take(self, sites: np.ndarray) -> "Trials":
        """The sites in a mask, or at some positions."""
        if sites.dtype == bool and sites.all():
            return self
        return Trials(*(each[sites] for each in self))


class Regression(NamedTuple):
    """What all sites' regressions share."""

    matrix: np.ndarray  # samples x columns: the intercept first, the tested columns last
    scenarios: np.ndarray  # scenarios x tested columns: where rates are reported
    members: np.ndarray  # scenarios x samples: whose covariates each one's rate is averaged over
    spread: np.ndarray  # each sample's dispersion, as a share of the site's
    binomial: bool  # else negative binomial
    proportion: bool  # a rate is expit of the linear predictor; else its exponential

    @property
    def n_tested(self) -> int:
        return self.scenarios.shape[1]


class Fit(NamedTuple):
    """Room for one site's fit, reused from site to site."""

    events: np.ndarray  # these and the trials are discounted for overdispersion
    trials: np.ndarray
    offset: np.ndarray
    beta: np.ndarray
    mean: np.ndarray  # per trial
    weight: np.ndarray
    residual: np.ndarray
    step: np.ndarray
    factor: np.ndarray  # the lower Cholesky factor of the information


@compiled
def new_fit(model: Regression) -> Fit:
    """Room for (D4): six vectors of m, two of p, and a matrix of p x p."""
    m, p = model.matrix.shape
    cells = np.zeros((6, m))
    return Fit(
        events=cells[0],
        trials=cells[1],
        offset=cells[2],
        beta=np.zeros(p),
        mean=cells[3],
        weight=cells[4],
        residual=cells[5],
        step=np.zeros(p),
        factor=np.zeros((p, p)),
    )


@compiled
def discount(trials: float, phi: float) -> float:
    """What one of so many overdispersed trials is worth, from (D2)."""
    return (1 + phi) / (1 + trials * phi)


@compiled
def cell_weight(binomial: bool, trials: float, mean: float, phi: float) -> float:
    """A cell's information on its linear predictor: w of (D4), from undiscounted trials."""
    if binomial:
        return trials * discount(trials, phi) * mean * (1 - mean)
    return trials * mean / (1 + phi * mean)


@compiled
def factorise(matrix: np.ndarray, weight: np.ndarray, p: int, factor: np.ndarray) -> None:
    """Write the Cholesky factor of X'WX in (D4), for the first p columns, to ``factor`` (p, p)."""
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
    """Solve L x = ``vector`` (p,) in place. Returns vector' (X'WX)^-1 vector, as in (D13)."""
    norm = 0.0
    for a in range(p):
        for k in range(a):
            vector[a] -= factor[a, k] * vector[k]
        vector[a] /= factor[a, a]
        norm += vector[a] ** 2
    return norm


@compiled
def _evaluate(model: Regression, p: int, phi: float, fit: Fit) -> None:
    for j in range(len(fit.events)):
        eta = fit.offset[j]
        for a in range(p):
            eta += model.matrix[j, a] * fit.beta[a]
        odds = np.exp(min(max(eta, -MAX_LINK), MAX_LINK))
        if model.binomial:
            fit.mean[j] = odds / (1 + odds)
            fit.weight[j] = fit.trials[j] * fit.mean[j] / (1 + odds)
            fit.residual[j] = fit.events[j] - fit.trials[j] * fit.mean[j]
        else:
            worth = fit.trials[j] / (1 + phi * model.spread[j] * odds)
            fit.mean[j] = odds
            fit.weight[j] = worth * odds
            fit.residual[j] = worth * (fit.events[j] - odds)


@compiled
def solve(model: Regression, p: int, phi: float, fit: Fit) -> bool:
    """Fisher scoring (D4) on the first p columns of ``fit.beta`` (p,). Says if it converged."""
    for _ in range(_SCORING_STEPS):
        _evaluate(model, p, phi, fit)
        factorise(model.matrix, fit.weight, p, fit.factor)
        for a in range(p):
            fit.step[a] = 0.0
            for j in range(len(fit.events)):
                fit.step[a] += model.matrix[j, a] * fit.residual[j]
        if whiten(fit.factor, p, fit.step) < _MIN_GAIN:
            return True
        longest = _LONGEST_LINK_STEP
        for a in range(p - 1, -1, -1):
            for k in range(a + 1, p):
                fit.step[a] -= fit.factor[k, a] * fit.step[k]
            fit.step[a] /= fit.factor[a, a]
            longest = max(longest, abs(fit.step[a]))
        for a in range(p):
            fit.beta[a] += fit.step[a] * _LONGEST_LINK_STEP / longest
    return False


@compiled
def quasi_log_likelihood(model: Regression, phi: float, fit: Fit) -> float:
    """Q of (D3), at the means ``fit.mean`` (m,)."""
    total = 0.0
    for j in range(len(fit.events)):
        events, mean = fit.events[j], fit.mean[j]
        if model.binomial:
            total += events * np.log(mean) + (fit.trials[j] - events) * np.log(1 - mean)
        else:
            own = phi * model.spread[j]
            decay = (events + 1 / own) * np.log(1 + own * mean)
            total += fit.trials[j] * (events * np.log(mean) - decay)
    return total


@compiled
def _add_log_rising(
    base: float, count: float, sign: float, phi: np.ndarray, product: np.ndarray, out: np.ndarray
) -> None:
    """Add sign * log((base + phi) (base + 2 phi) ... (base + (count - 1) phi)) for each phi.

    A few factors are cheaper than gamma functions; they wait in ``product`` for one logarithm.
    """
    if count > _MAX_FACTORS or count != int(count):
        for g in range(len(phi)):
            shape = base / phi[g]
            rising = lgamma(shape + count) - lgamma(shape + 1) + (count - 1) * np.log(phi[g])
            out[g] += sign * rising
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
    model: Regression,
    events: np.ndarray,
    trials: np.ndarray,
    mean: np.ndarray,
    grid: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the log-likelihood in (D5) to ``out`` (g,), up to terms that are free of phi.

    ``events``, ``trials`` and ``mean`` are (m,), and ``grid`` (g,) holds ascending dispersions.
    """
    above = np.ones(len(grid))
    below = np.ones(len(grid))
    phi = np.empty(len(grid))
    for j in range(len(events)):
        for g in range(len(grid)):
            phi[g] = grid[g] * model.spread[j]
        if model.binomial:
            _add_log_rising(mean[j], events[j], 1.0, phi, above, out)
            _add_log_rising(1 - mean[j], trials[j] - events[j], 1.0, phi, above, out)
            _add_log_rising(1.0, trials[j], -1.0, phi, below, out)
        elif trials[j] > 0:
            _add_log_rising(1.0, events[j], 1.0, phi, above, out)
            for g in range(len(phi)):
                out[g] -= (events[j] + 1 / phi[g]) * np.log(1 + phi[g] * mean[j])
    for g in range(len(phi)):
        out[g] += np.log(above[g]) - np.log(below[g])
