"""The regression, run over sites. Counts are sites x samples here."""

import numpy as np

from skmeth._kernels.differential import glm
from skmeth._kernels.differential.glm import Design, Fit
from skmeth._kernels.numerics import compiled

_PILOT_DISPERSION = 0.05

# Pseudo-trials for each column of the design. The first, at the site's own pooled rate, only
# keep estimates finite. The second, at one half, are Agresti and Caffo's for an interval.
_STABILISER, _INTERVAL_TRIALS = 0.05, 2.0


@compiled
def estimable(n: np.ndarray, design: Design) -> np.ndarray:
    """Whether a site's covered samples determine the tested columns, with a sample to spare."""
    fit, p = glm.new_fit(design), design.matrix.shape[1]
    out = np.empty(len(n), np.bool_)
    for i in range(len(n)):
        spare = 0
        for j in range(n.shape[1]):
            fit.weight[j] = n[i, j] > 0
            spare += n[i, j] > 0
        glm.factorise(design.matrix, fit.weight, p, fit.factor)
        out[i] = True
        for a in range(p):
            independent = fit.factor[a, a] > 1e-3
            spare -= independent
            out[i] &= independent or a < p - design.n_tested
        out[i] &= spare > 0
    return out


@compiled
def _load(
    y: np.ndarray, n: np.ndarray, design: Design, phi: float, for_interval: bool, fit: Fit
) -> None:
    """Put a site's counts into ``fit``, and start from their pooled rate."""
    events = exposure = offset = covered = 0.0
    for j in range(len(y)):
        fit.n[j] = n[j] * glm.discount(n[j], phi * design.spread[j]) if design.binomial else n[j]
        fit.y[j] = y[j] * fit.n[j] / max(n[j], 1)
        events, exposure = events + fit.y[j], exposure + fit.n[j]
        offset, covered = offset + design.offset[j] * (n[j] > 0), covered + (n[j] > 0)
    rate = (events + 1e-4) / (exposure + 2e-4)
    extra = (_INTERVAL_TRIALS if for_interval else _STABILISER) * (design.n_tested + 1) / covered
    for j in range(len(y)):
        if n[j] > 0:
            fit.y[j] += extra * (0.5 if for_interval else min(rate, 1))
            fit.n[j] += extra * design.binomial
    if not for_interval:
        fit.beta.fill(0.0)
        fit.beta[0] = np.log(rate / (1 - rate) if design.binomial else rate) - offset / covered


@compiled
def profile(
    y: np.ndarray, n: np.ndarray, design: Design, dispersions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sites x dispersions: the Cox-Reid adjusted likelihood, and log information on the effect."""
    fit, p = glm.new_fit(design), design.matrix.shape[1]
    adjusted, information = np.zeros((2, len(y), len(dispersions)))
    for i in range(len(y)):
        _load(y[i], n[i], design, _PILOT_DISPERSION, False, fit)
        glm.solve(design, p, _PILOT_DISPERSION, fit)
        glm.add_log_likelihood(design, y[i], n[i], fit.mean, dispersions, adjusted[i])
        for g, phi in enumerate(dispersions):
            for j in range(y.shape[1]):
                mean, own = fit.mean[j], phi * design.spread[j]
                if n[i, j] == 0:
                    continue
                if design.binomial:
                    fit.weight[j] = n[i, j] * glm.discount(n[i, j], own) * mean * (1 - mean)
                else:
                    fit.weight[j] = mean / (1 + own * mean)
            glm.factorise(design.matrix, fit.weight, p, fit.factor)
            for a in range(p):
                pivot = np.log(fit.factor[a, a])
                adjusted[i, g] -= pivot
                if a >= p - design.n_tested:
                    information[i, g] += 2 * pivot / design.n_tested
    return adjusted, information


@compiled
def _level(design: Design, scenario: int, n: np.ndarray, fit: Fit, gradient: np.ndarray) -> float:
    """The mean rate of the covered samples if all were in one scenario, and its gradient."""
    first = design.matrix.shape[1] - design.n_tested
    total = covered = 0.0
    gradient.fill(0.0)
    for j in range(len(n)):
        if n[j] == 0:
            continue
        eta = 0.0
        for a in range(len(gradient)):
            fit.step[a] = (
                design.matrix[j, a] if a < first else design.scenarios[scenario, a - first]
            )
            eta += fit.step[a] * fit.beta[a]
        rate = slope = np.exp(min(eta, 30.0))
        if not design.tags:
            rate, slope = rate / (1 + rate), rate / (1 + rate) ** 2
        total, covered = total + rate, covered + 1
        for a in range(len(gradient)):
            gradient[a] += slope * fit.step[a]
    for a in range(len(gradient)):
        gradient[a] /= covered
    return total / covered


@compiled
def compare(
    y: np.ndarray, n: np.ndarray, design: Design, dispersion: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The deviance of the tested columns and each scenario's rate; then, for an interval, the
    centre and variance of the second scenario's rate less the first's. With more than two
    scenarios, that is the most methylated less the least."""
    fit, p = glm.new_fit(design), design.matrix.shape[1]
    deviance, centre, variance = np.empty((3, len(y)))
    rates = np.empty((len(y), len(design.scenarios)))
    gradient, other = np.empty(p), np.empty(p)
    for i, phi in enumerate(dispersion):
        _load(y[i], n[i], design, phi, False, fit)
        glm.solve(design, p - design.n_tested, phi, fit)
        null = glm.quasi_log_likelihood(design, phi, fit)
        glm.solve(design, p, phi, fit)
        deviance[i] = max(2 * (glm.quasi_log_likelihood(design, phi, fit) - null), 0.0)
        for scenario in range(rates.shape[1]):
            rates[i, scenario] = _level(design, scenario, n[i], fit, gradient)

        first, second = 0, 1
        if rates.shape[1] > 2:
            order = np.argsort(-rates[i] if design.tags else rates[i])
            first, second = order[0], order[-1]
        _load(y[i], n[i], design, phi, True, fit)
        if np.abs(fit.beta).max() > 4:
            fit.beta.fill(0.0)
        glm.solve(design, p, phi, fit)
        centre[i] = _level(design, second, n[i], fit, gradient)
        centre[i] -= _level(design, first, n[i], fit, other)
        for a in range(p):
            gradient[a] -= other[a]
        variance[i] = glm.whiten(fit.factor, p, gradient)
    return deviance, rates, centre, variance
