"""The regression, run over s sites of m samples. Equations are in docs/methods/differential.md."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential import glm
from skmeth._kernels.differential.glm import Fit, Regression, Trials
from skmeth._kernels.numerics import compiled

TYPICAL_DISPERSION = 0.05  # weighs cells until a site's own is known

# Pseudo-trials for the intercept and each tested column. The first, at the site's own pooled rate,
# only keep estimates finite. The second, at one half, are Agresti and Caffo's for an interval.
_STABILISING_TRIALS = 0.05
_INTERVAL_TRIALS = 2.0
_FAR_LINK = 4.0  # a fit that ended beyond this is a worse start than the pooled rate
_TRACE = 1e-4  # of an event and of its opposite, so that a pooled rate has a finite link
_MIN_PIVOT = 1e-3  # between that of a dependent column, 3e-5, and that of one sample in 1e5


class Profile(NamedTuple):
    """Each is sites x dispersions."""

    likelihood: np.ndarray  # the log of (D5)
    information: np.ndarray  # the log of I in (D10)


class Estimates(NamedTuple):
    """Of s sites and k scenarios."""

    deviance: np.ndarray  # (s,)
    trials: np.ndarray  # (s,): all samples', discounted
    rates: np.ndarray  # (s, k)
    padded: np.ndarray  # (s, k): the rates that intervals are centred on
    covariance: np.ndarray  # (s, k, k), of those
    converged: np.ndarray  # (s,)


@compiled
def spare_samples(trials: np.ndarray, model: Regression) -> np.ndarray:
    """The residual degrees of freedom (s,) in (D10), from ``trials`` (s, m).

    They are 0 where the covered samples do not determine the tested columns.
    """
    fit = glm.new_fit(model)
    p = model.matrix.shape[1]
    n_adjusted = p - model.scenarios.shape[1]
    spare = np.zeros(len(trials), np.int64)
    for i in range(len(trials)):
        for j in range(trials.shape[1]):
            fit.weight[j] = trials[i, j] > 0
            spare[i] += trials[i, j] > 0
        glm.factorise(model.matrix, fit.weight, p, fit.factor)
        for a in range(p):
            if fit.factor[a, a] > _MIN_PIVOT:
                spare[i] -= 1
            elif a >= n_adjusted:
                spare[i] = 0
                break
    return spare


@compiled
def _load(data: Trials, i: int, model: Regression, phi: float, fit: Fit) -> float:
    """Put site i's discounted counts into ``fit``. Returns their pooled rate per trial."""
    all_events = _TRACE
    all_trials = 2 * _TRACE
    for j in range(len(fit.events)):
        trials = data.trials[i, j]
        worth = glm.discount(trials, phi * model.spread[j]) if model.binomial else trials
        fit.events[j] = worth * data.events[i, j]
        fit.trials[j] = worth * trials
        fit.offset[j] = data.offset[i, j]
        all_events += fit.events[j]
        all_trials += fit.trials[j]
    return all_events / all_trials


@compiled
def _add_pseudo_trials(model: Regression, per_column: float, rate: float, fit: Fit) -> None:
    """They are shared evenly among the covered samples."""
    each = per_column * len(model.scenarios) / np.count_nonzero(fit.trials)
    for j in range(len(fit.events)):
        if fit.trials[j] > 0:
            fit.events[j] += each * rate
            fit.trials[j] += each * model.binomial


@compiled
def _add_pseudo_reads(model: Regression, fit: Fit) -> None:
    """One for each group, shared by size, so that every library's rate rises alike."""
    total = 0.0
    for j in range(len(fit.events)):
        total += fit.trials[j] * np.exp(fit.offset[j])
    for j in range(len(fit.events)):
        fit.events[j] += len(model.scenarios) * fit.trials[j] * np.exp(fit.offset[j]) / total


@compiled
def _restart(model: Regression, fit: Fit) -> None:
    """From the pooled rate, with every other coefficient at 0."""
    events = exposure = 0.0
    for j in range(len(fit.events)):
        # A binomial's events are to the rest of its trials as a count is to its one trial.
        rest = fit.trials[j] - fit.events[j] * model.binomial
        events += fit.events[j]
        exposure += rest if fit.offset[j] == 0 else rest * np.exp(fit.offset[j])
    fit.beta.fill(0.0)
    fit.beta[0] = np.log(events / exposure)


@compiled
def _begin(data: Trials, i: int, model: Regression, phi: float, fit: Fit) -> None:
    rate = _load(data, i, model, phi, fit)
    _add_pseudo_trials(model, _STABILISING_TRIALS, min(rate, 1.0), fit)
    _restart(model, fit)


@compiled
def _log_pivots(fit: Fit, start: int, stop: int) -> float:
    """Half the log determinant of the information on some columns, given those before them."""
    total = 0.0
    for a in range(start, stop):
        total += np.log(fit.factor[a, a])
    return total


@compiled
def _weigh(model: Regression, trials: np.ndarray, mean: np.ndarray, phi: float, fit: Fit) -> None:
    for j in range(len(trials)):
        fit.weight[j] = glm.cell_weight(model.binomial, trials[j], mean[j], phi * model.spread[j])
    glm.factorise(model.matrix, fit.weight, len(fit.beta), fit.factor)


@compiled
def unweighted_fit(data: Trials, model: Regression) -> tuple[np.ndarray, np.ndarray]:
    """For (D7): each cell's mean per trial and its leverage (s, m), without overdispersion."""
    fit = glm.new_fit(model)
    p = len(fit.beta)
    mean = np.empty(data.events.shape)
    leverage = np.empty(data.events.shape)
    for i in range(len(mean)):
        _begin(data, i, model, 0.0, fit)
        glm.solve(model, p, 0.0, fit)
        for j in range(len(fit.mean)):
            for a in range(p):
                fit.step[a] = model.matrix[j, a]
            mean[i, j] = fit.mean[j]
            leverage[i, j] = fit.weight[j] * glm.whiten(fit.factor, p, fit.step)
    return mean, leverage


@compiled
def profile(data: Trials, model: Regression, dispersions: np.ndarray) -> Profile:
    """The adjusted likelihood (D5) and the information (D10), at ascending ``dispersions`` (g,)."""
    fit = glm.new_fit(model)
    p = len(fit.beta)
    n_tested = model.scenarios.shape[1]
    likelihood = np.zeros((len(data.events), len(dispersions)))
    information = np.zeros(likelihood.shape)
    pooled = np.empty(len(fit.mean))
    for i in range(len(likelihood)):
        trials = data.trials[i]
        _begin(data, i, model, TYPICAL_DISPERSION, fit)
        if not model.binomial:
            for j in range(len(pooled)):
                pooled[j] = np.exp(fit.beta[0] + fit.offset[j])
        glm.solve(model, p, TYPICAL_DISPERSION, fit)
        glm.add_log_likelihood(model, data.events[i], trials, fit.mean, dispersions, likelihood[i])
        for g, phi in enumerate(dispersions):
            _weigh(model, trials, fit.mean, phi, fit)
            tested = _log_pivots(fit, p - n_tested, p)
            likelihood[i, g] -= _log_pivots(fit, 0, p - n_tested) + tested
            if not model.binomial:  # at its own mean, a group without reads would ignore phi
                _weigh(model, trials, pooled, phi, fit)
                tested = _log_pivots(fit, p - n_tested, p)
            information[i, g] = 2 * tested / n_tested
    return Profile(likelihood, information)


@compiled
def _rate(model: Regression, scenario: int, fit: Fit, gradient: np.ndarray) -> float:
    """(D12): the mean rate of the covered samples if all were in one scenario, and its gradient."""
    p = len(gradient)
    n_adjusted = p - model.scenarios.shape[1]
    row = fit.step
    for a in range(n_adjusted, p):
        row[a] = model.scenarios[scenario, a - n_adjusted]
    total = covered = 0.0
    gradient.fill(0.0)
    for j in range(len(fit.trials)):
        if fit.trials[j] == 0 or not model.members[scenario, j]:
            continue
        for a in range(n_adjusted):
            row[a] = model.matrix[j, a]
        eta = 0.0
        for a in range(p):
            eta += row[a] * fit.beta[a]
        odds = np.exp(min(eta, glm.MAX_LINK))
        rate = odds / (1 + odds) if model.proportion else odds
        slope = rate / (1 + odds) if model.proportion else odds
        for a in range(p):
            gradient[a] += slope * row[a]
        total += rate
        covered += 1
        if n_adjusted == 1:  # without covariates, all samples give the same
            break
    for a in range(p):
        gradient[a] /= covered
    return total / covered


@compiled
def estimate(
    data: Trials, model: Regression, dispersion: np.ndarray, by_size: bool = False
) -> Estimates:
    """The deviance (D9), the rates (D12) and the makings of (D13), at each ``dispersion`` (s,).

    With ``by_size``, the padding of counts follows their libraries' sizes, as in (E8).
    """
    fit = glm.new_fit(model)
    p = len(fit.beta)
    s, k = len(dispersion), len(model.scenarios)
    out = Estimates(
        deviance=np.empty(s),
        trials=np.empty(s),
        rates=np.empty((s, k)),
        padded=np.empty((s, k)),
        covariance=np.zeros((s, k, k)),
        converged=np.empty(s, np.bool_),
    )
    gradients = np.empty((k, p))
    for i, phi in enumerate(dispersion):
        _begin(data, i, model, phi, fit)
        null = glm.solve(model, p - model.scenarios.shape[1], phi, fit)
        before = glm.quasi_log_likelihood(model, phi, fit)
        full = glm.solve(model, p, phi, fit)
        out.deviance[i] = max(2 * (glm.quasi_log_likelihood(model, phi, fit) - before), 0.0)
        out.trials[i] = fit.trials.sum()
        for g in range(k):
            out.rates[i, g] = _rate(model, g, fit, gradients[g])

        _load(data, i, model, phi, fit)
        if by_size:
            _add_pseudo_reads(model, fit)
        else:
            _add_pseudo_trials(model, _INTERVAL_TRIALS, 0.5, fit)
        if np.abs(fit.beta).max() > _FAR_LINK:
            _restart(model, fit)
        padded = glm.solve(model, p, phi, fit)
        for g in range(k):
            out.padded[i, g] = _rate(model, g, fit, gradients[g])
            glm.whiten(fit.factor, p, gradients[g])
            for h in range(g + 1):
                for a in range(p):
                    out.covariance[i, g, h] += gradients[g, a] * gradients[h, a]
                out.covariance[i, h, g] = out.covariance[i, g, h]
        out.converged[i] = null and full and padded
    return out
