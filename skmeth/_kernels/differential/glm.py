"""Overdispersed regressions at s sites at once: (D3) and (D4) in docs/methods/differential.md."""

from math import exp
from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.information import (
    RIDGE,
    Coefficients,
    Information,
    Rows,
    factorise_site,
)
from skmeth._kernels.loops import loop, step

MAX_LINK = 30.0  # beyond this a mean is 0 or 1 to 13 digits
_LONGEST_LINK_STEP = 2.0  # on the link's scale; a longer one would overshoot where the link is flat
_SCORING_STEPS = 1000  # hundreds are needed where covariates nearly separate the events
_BINOMIAL = -1.0  # in place of a negative binomial's dispersion
_MIN_GAIN = 1e-4  # of a step, in deviance: the estimate is then within 0.01 standard errors


class Response(NamedTuple):
    """What is fitted: vectors over the r rows."""

    rows: Rows
    events: np.ndarray  # a binomial's events and trials are discounted for overdispersion
    trials: np.ndarray
    offset: np.ndarray
    dispersion: np.ndarray  # of a negative binomial; empty for a binomial


class Fit(NamedTuple):
    at: Coefficients
    mean: np.ndarray  # (r,), per trial
    weight: np.ndarray  # (r,)
    information: Information
    converged: np.ndarray  # (s,)


class _Room(NamedTuple):
    """What scoring writes: for the rows, the parts of an Information, and one step."""

    mean: np.ndarray
    weight: np.ndarray
    residual: np.ndarray
    roots: np.ndarray
    means: np.ndarray
    factors: np.ndarray
    intercept_step: np.ndarray
    slope_step: np.ndarray
    ridge: np.ndarray


def pooled_start(response: Response) -> Coefficients:
    """Where (D4) starts: at each stratum's pooled rate, with every slope at 0."""
    rows, events, trials, offset, dispersion = response
    # A binomial's events are to the rest of its trials as a count is to its one trial.
    rest = trials if len(dispersion) else trials - events
    odds = rows.by_stratum.sum(events) / rows.by_stratum.sum(rest * np.exp(offset))
    return Coefficients(np.log(odds), np.zeros((rows.matrix.shape[1], len(rows.by_site))))


def quasi_log_likelihood(response: Response, mean: np.ndarray) -> np.ndarray:
    """Q (s,) of (D3), at each row's ``mean``."""
    rows, events, trials, _, dispersion = response
    if len(dispersion):
        rest = -(events + 1 / dispersion) * np.log(1 + dispersion * mean)
    else:
        rest = (trials - events) * np.log(1 - mean)
    return rows.by_site.sum(events * np.log(mean) + rest)


def solve(response: Response, start: Coefficients) -> Fit:
    """Fisher scoring (D4), on as many columns as have slopes."""
    rows, p = response.rows, len(start.slopes)
    intercepts, slopes = start.intercepts.copy(), start.slopes.T.copy()
    mean, weight, residual = np.empty((3, len(response.events)))
    found = Information.empty(rows, p)
    converged = np.zeros(len(slopes), bool)
    room = _Room(
        mean,
        weight,
        residual,
        found.roots,
        found.means,
        found.factor.T,
        np.empty(len(intercepts)),
        np.empty(p),
        np.full(p, RIDGE),
    )
    _score(*rows.bounds, rows.columns, *response[1:], room, intercepts, slopes, converged)
    return Fit(Coefficients(intercepts, slopes.T), mean, weight, found, converged)


@loop
def _score(
    strata: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    events: np.ndarray,
    trials: np.ndarray,
    offset: np.ndarray,
    dispersion: np.ndarray,
    room: _Room,
    intercepts: np.ndarray,
    slopes: np.ndarray,
    converged: np.ndarray,
) -> None:
    mean, weight, residual, roots, means, factors, intercept_step, slope_step, ridge = room
    p = len(slope_step)
    for i in range(len(slopes)):
        first, last = strata[i], strata[i + 1]
        for _ in range(_SCORING_STEPS):
            for t in range(first, last):
                score = 0.0
                for r in range(rows[t], rows[t + 1]):
                    link = intercepts[t] + offset[r]
                    for a in range(p):
                        link += columns[a, r] * slopes[i, a]
                    mean[r], weight[r], residual[r] = _terms(
                        link, events[r], trials[r], dispersion[r] if len(dispersion) else _BINOMIAL
                    )
                    score += residual[r]
                intercept_step[t], roots[t] = score, RIDGE
            factorise_site(first, last, rows, columns, weight, ridge, roots, means, factors[i])

            for a in range(p):
                score = 0.0
                for r in range(rows[first], rows[last]):
                    score += columns[a, r] * residual[r]
                for t in range(first, last):
                    score -= means[a, t] * intercept_step[t]
                slope_step[a] = score
            gain = _substitute(factors[i], slope_step)
            longest = _LONGEST_LINK_STEP
            for t in range(first, last):
                change = intercept_step[t] / (roots[t] * roots[t])
                gain += change * intercept_step[t]
                for a in range(p):
                    change -= means[a, t] * slope_step[a]
                intercept_step[t] = change
                longest = abs(change) if abs(change) > longest else longest
            if gain < _MIN_GAIN:
                converged[i] = True
                break

            for a in range(p):
                longest = abs(slope_step[a]) if abs(slope_step[a]) > longest else longest
            for a in range(p):
                slopes[i, a] += slope_step[a] * _LONGEST_LINK_STEP / longest
            for t in range(first, last):
                intercepts[t] += intercept_step[t] * _LONGEST_LINK_STEP / longest


@step
def _terms(link: float, events: float, trials: float, phi: float) -> tuple[float, float, float]:
    """A row's mean per trial, its weight, and the slope of Q along its link."""
    odds = exp(MAX_LINK if link > MAX_LINK else -MAX_LINK if link < -MAX_LINK else link)
    if phi == _BINOMIAL:
        rest = 1 / (1 + odds)
        mean = odds * rest
        return mean, trials * mean * rest, events - trials * mean
    worth = 1 / (1 + phi * odds)
    return odds, worth * odds, worth * (events - odds)


@step
def _substitute(factor: np.ndarray, vector: np.ndarray) -> float:
    """Turn v (p,) into S^-1 v, given the Cholesky ``factor`` of S. Returns v' S^-1 v."""
    p = len(vector)
    norm = 0.0
    for a in range(p):
        for k in range(a):
            vector[a] -= factor[a, k] * vector[k]
        vector[a] /= factor[a, a]
        norm += vector[a] * vector[a]
    for a in range(p - 1, -1, -1):
        vector[a] /= factor[a, a]
        for k in range(a):
            vector[k] -= factor[a, k] * vector[a]
    return norm
