"""Test and measure a difference at s sites: (D9) to (D13) in docs/methods/differential.md.

A p-value is a chi-squared tail, averaged over the posterior of the site's dispersion. With normal
errors and a conjugate prior that is exactly limma's moderated F test.
"""

from math import erfc, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.differential.allowance import (
    Bias,
    Contrast,
    Ends,
    allowance,
    learn_bias,
    measure_ends,
    size_factor_margin,
)
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.dispersion import (
    LOG_DISPERSIONS,
    DispersionPrior,
    infer_dispersions,
    learn_prior,
    learn_spread,
)
from skmeth._kernels.differential.effects import largest_effect, report, student, widening
from skmeth._kernels.differential.minority import Minority, learn_minority, own_precision
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.sites import Estimates, Sites, estimate, spare_samples
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.loops import loop

_NO_DIFFERENCE = 1e-9  # rounding
_TAIL_TOLERANCE = 1e-4  # of a p-value

# (D10): every fitted mean hides some of a large dispersion. This much more variance, for each unit
# of intraclass correlation and each mean to a spare sample, brings null rates back to nominal.
_HIDDEN = 2.0

_NULL_ROUNDS = 2  # of (D21)
_LEAST_RATIO = 0.5  # a level that the null would push beyond 0 or 1 keeps this much of its variance


class Background(NamedTuple):
    """What is learned from many sites, to test each of them."""

    spread: np.ndarray
    prior: DispersionPrior
    ends: Ends
    bias: Bias
    minority: Minority | None = None


class Comparison(NamedTuple):
    """Each is (s,), but for the levels, which are (s, scenarios)."""

    pvalue: np.ndarray
    levels: np.ndarray
    difference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    dispersion: np.ndarray
    converged: np.ndarray


def testable(data: Trials, question: Question) -> np.ndarray:
    """The sites (s,) with enough covered samples, and a degree of freedom for (D10)."""
    enough = question.is_covered(data.cover)
    return enough & (spare_samples(Sites.of(data, question.model)) > 0)


def learn_background(data: Trials, question: Question) -> Background:
    """(D6), (D7), (D15) and (D20), from testable sites."""
    model = question.model
    minority = None
    if question.grouped and model.proportion:
        minority = learn_minority(data, question)
    if question.grouped:
        model = model._replace(spread=learn_spread(data, model, question.sides))
    ends = measure_ends(data, model, question.sides)
    bias = bias_of(ends, question, data.n_sites)
    return Background(model.spread, learn_prior(data, model), ends, bias, minority)


def bias_of(ends: Ends, question: Question, n_sites: int) -> Bias:
    """(D15), from the ends of so many sites."""
    bias = learn_bias(ends, question.model, question.scale.log_sd, question.sides, n_sites)
    if question.scale.floor_is_known:
        return bias._replace(at_floor=np.zeros(len(question.model.scenarios)))
    return bias


def compare(data: Trials, question: Question, background: Background) -> Comparison:
    """The p-value (D11), levels (D12) and interval (D13) of testable sites."""
    model = question.model._replace(spread=background.spread)
    sites = Sites.of(data, model)
    belief = infer_dispersions(sites, background.prior)
    posterior = belief.posterior
    dispersion, precision = belief.working()
    found = estimate(sites, dispersion)
    spare = spare_samples(sites)
    n_fitted = data.cover.sizes - spare
    if model.proportion:
        precision /= (1 + _HIDDEN * belief.correlation * n_fitted / spare)[:, None]

    n_tested = model.n_tested
    if question.contrasts is not None:
        found = found._replace(deviance=_of_contrasts(found, question.contrasts, model.proportion))
        n_tested = len(question.contrasts)
    deviance = _corrected_deviance(found, data, model, spare, belief.correlation)
    effect = largest_effect(found, question)
    size = np.abs(effect.contrast.difference)
    threshold = _threshold(effect.contrast, deviance, question, background.bias)
    # Where both rates lie beyond an end of the scale, no difference is left to test.
    share = np.divide(threshold, size, out=np.full(len(size), np.inf), where=size > _NO_DIFFERENCE)

    pvalue = tail_probability(deviance, share, posterior, precision, n_tested)
    sampling = sampling_margin(effect.variance, posterior, precision) * widening(question)
    if background.minority is not None:
        own = own_precision(data, model, background.minority, dispersion)
        pvalue = np.maximum(pvalue, tail_probability(deviance, share, *own, n_tested))
        sampling = np.maximum(sampling, sampling_margin(effect.variance, *own))
    return Comparison(
        pvalue,
        *report(effect, sampling, data.control, question, background.bias),
        dispersion=np.exp(posterior @ LOG_DISPERSIONS),
        converged=found.converged,
    )


def _of_contrasts(found: Estimates, contrasts: np.ndarray, proportion: bool) -> np.ndarray:
    """(D21): what stands for the deviance when contrasts of the levels are tested."""
    rates = found.padded
    effects = rates @ contrasts.T
    covariance = found.covariance
    # A level that strays towards 0 or 1 by chance would understate its own variance.
    for _ in range(_NULL_ROUNDS if proportion else 0):
        pull = _solve(contrasts @ covariance @ contrasts.T, effects) @ contrasts
        null = rates - np.einsum("igh,ih->ig", covariance, pull)
        scale = np.sqrt(np.maximum(null * (1 - null) / (rates * (1 - rates)), _LEAST_RATIO))
        covariance = found.covariance * scale[:, :, None] * scale[:, None, :]
    return np.einsum("ic,ic->i", effects, _solve(contrasts @ covariance @ contrasts.T, effects))


def _solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def _corrected_deviance(
    found: Estimates, data: Trials, model: Regression, spare: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """G of (D9)."""
    deviance = found.deviance * (1 - data.absorbed)
    if model.binomial:  # Mantel and Haenszel's n - 1, for each column that is adjusted for
        n_adjusted = data.cover.sizes - spare - model.n_tested
        deviance *= 1 - n_adjusted / found.trials
    if model.proportion:  # levels that scatter widely reach 0 and 1 by chance
        deviance /= 1 + correlation * deviance / found.trials
    return deviance


def _threshold(
    contrast: Contrast, deviance: np.ndarray, question: Question, bias: Bias
) -> np.ndarray:
    """What each difference in rate is tested against."""
    if question.min_difference is None:
        return allowance(contrast, deviance, bias)
    return question.min_difference * abs(question.scale.span) + size_factor_margin(contrast, bias)


def tail_probability(
    deviance: np.ndarray, share: np.ndarray, posterior: np.ndarray, precision: np.ndarray, df: int
) -> np.ndarray:
    """(D11): the chance of so large a difference, if the truth is a ``share`` of it."""
    if df == 1:
        pvalue = np.ones(len(deviance))
        _normal_tails(deviance, share, posterior, np.ascontiguousarray(precision), pvalue)
        return np.minimum(pvalue, 1)
    excess = deviance * np.maximum(1 - share, 0) ** 2
    tails = special.chdtrc(df, excess[:, None] * precision)
    return np.minimum(np.einsum("ig,ig->i", posterior, tails), 1)


@loop
def _normal_tails(
    deviance: np.ndarray,
    share: np.ndarray,
    posterior: np.ndarray,
    precision: np.ndarray,
    out: np.ndarray,
) -> None:
    """Tails shrink with the dispersion, so each bounds the next, and most need not be computed."""
    for i in range(len(deviance)):
        if not share[i] < np.inf:
            continue
        total = 0.0
        near = far = 1.0
        for g in range(posterior.shape[1] - 1, -1, -1):
            z = sqrt(deviance[i] * precision[i, g] / 2)
            if posterior[i, g] * (near if share[i] < 1 else 1.0) > _TAIL_TOLERANCE * total:
                near = erfc(z * (1 - share[i])) / 2
                total += posterior[i, g] * near
            if posterior[i, g] * far > _TAIL_TOLERANCE * total:
                far = erfc(z * (1 + share[i])) / 2
                total += posterior[i, g] * far
        out[i] = total


def sampling_margin(
    variance: np.ndarray, posterior: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """The first term of (D13): Student's t, with Satterthwaite's degrees of freedom."""
    mean = np.einsum("ig,ig->i", posterior, precision)
    mean_square = np.einsum("ig,ig,ig->i", posterior, precision, precision)
    return student((mean_square / mean**2 - 1) / 2) * np.sqrt(variance / mean)
