"""Test and measure a difference at s sites: (D9) to (D13) in docs/methods/differential.md.

A p-value is a chi-squared tail, averaged over the posterior of the site's dispersion. With normal
errors and a conjugate prior that is exactly limma's moderated F test.
"""

from functools import cache
from math import erfc
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from skmeth._kernels.differential.allowance import (
    Z_95,
    Bias,
    Ends,
    Pair,
    allowance,
    learn_bias,
    measure_ends,
    size_factor_margin,
)
from skmeth._kernels.differential.dispersion import (
    LOG_DISPERSIONS,
    DispersionPrior,
    infer_dispersions,
    learn_prior,
    learn_spread,
)
from skmeth._kernels.differential.glm import Regression, Trials
from skmeth._kernels.differential.minority import Minority, learn_minority, own_precision
from skmeth._kernels.differential.sites import Estimates, estimate, spare_samples
from skmeth._kernels.numerics import compiled

_NO_DIFFERENCE = 1e-9  # rounding
_TAIL_TOLERANCE = 1e-4  # of a p-value

# (D10): a few samples understate a large dispersion. This much more variance, for each unit of
# intraclass correlation over the residual degrees of freedom, brings null rates back to nominal.
_SMALL_SAMPLE = 4.0

# The log of t is nearly linear in 1 / df, so a table gives it to four digits, far sooner.
_PER_DF = np.linspace(1e-9, 1, 65)
_LOG_T = np.log(special.stdtrit(1 / _PER_DF, 0.975))


class Scale(NamedTuple):
    """How an assay's rates stand for levels: (D1)."""

    unmethylated: float  # the rate at a level of 0
    methylated: float  # and at 1
    log_sd: np.ndarray  # of each sample's size factor; NaN for a library that cannot be used
    floor_is_known: bool  # the libraries' own lowest rates were given, and have been made equal

    @property
    def span(self) -> float:
        return self.methylated - self.unmethylated

    def level(self, rate: np.ndarray) -> np.ndarray:
        return (rate - self.unmethylated) / self.span + 0.0  # never -0

    def clip(self, rate: np.ndarray) -> np.ndarray:
        low, high = sorted((self.unmethylated, self.methylated))
        return np.clip(rate, low, high)


class Question(NamedTuple):
    """What is asked at every site."""

    model: Regression
    scale: Scale
    grouped: bool  # else a continuous trait
    sides: np.ndarray  # each sample's group, or its half of a continuous trait
    least_covered: np.ndarray  # the samples that a site needs on each side
    from_first: bool  # differences are from the first scenario; else the highest less the lowest
    min_difference: float | None  # None: what the libraries alone can make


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
    covered = (data.trials > 0) @ np.eye(len(question.least_covered))[question.sides]
    enough = (covered >= question.least_covered).all(1)
    return enough & (spare_samples(data.trials, question.model) > 0)


def learn_background(data: Trials, question: Question) -> Background:
    """(D6), (D7), (D15) and (D20), from testable (s, m) counts."""
    model = question.model
    minority = None
    if question.grouped and model.proportion:
        minority = learn_minority(data, model, question.sides)
    if question.grouped:
        model = model._replace(spread=learn_spread(data, model, question.sides))
    ends = measure_ends(data, model, question.sides)
    bias = learn_bias(ends, model, question.scale.log_sd, question.sides, len(data.events))
    if question.scale.floor_is_known:
        bias = bias._replace(at_floor=np.zeros(len(model.scenarios)))
    return Background(model.spread, learn_prior(data, model), ends, bias, minority)


def compare(data: Trials, question: Question, background: Background) -> Comparison:
    """The p-value (D11), levels (D12) and interval (D13) of testable (s, m) counts."""
    model = question.model._replace(spread=background.spread)
    belief = infer_dispersions(data, model, background.prior)
    posterior, information = belief.posterior, belief.information
    sites = np.arange(len(posterior))

    # Fit once, at the dispersion that gives the expected information, and scale to the others.
    expected = np.einsum("ig,ig->i", posterior, information)
    node = np.abs(information - expected[:, None]).argmin(1)
    dispersion = np.exp(LOG_DISPERSIONS[node])
    found = estimate(data, model, dispersion, question.from_first)
    spare = spare_samples(data.trials, model)
    inflation = 1 + _SMALL_SAMPLE * belief.correlation / spare if model.proportion else 1
    precision = information / (information[sites, node] * inflation)[:, None]

    deviance = _corrected_deviance(found, data, model, spare, belief.correlation)
    scale = question.scale
    if not model.proportion:
        found = _under_full_cutting(found)
    rates = scale.clip(found.rates)
    pair = Pair(found.first, found.second, rates[sites, found.first], rates[sites, found.second])
    size = np.abs(pair.difference)
    threshold = _threshold(pair, deviance, question, background.bias)
    # Where both rates lie beyond an end of the scale, no difference is left to test.
    share = np.divide(threshold, size, out=np.full(len(size), np.inf), where=size > _NO_DIFFERENCE)

    pvalue = _pvalue(deviance, share, posterior, precision, model.n_tested)
    sampling = _margin(found.variance, posterior, precision) * _tukey(len(model.scenarios))
    if background.minority is not None:
        own = own_precision(data, model, background.minority, dispersion)
        pvalue = np.maximum(pvalue, _pvalue(deviance, share, *own, model.n_tested))
        sampling = np.maximum(sampling, _margin(found.variance, *own))
    control = Z_95 * found.centre / np.sqrt(data.control)
    factors = size_factor_margin(pair, background.bias)
    margin = np.sqrt(sampling**2 + control**2 + factors**2) / abs(scale.span)
    span = scale.span if question.from_first else abs(scale.span)
    difference = pair.difference / span + 0.0
    return Comparison(
        pvalue=pvalue,
        levels=scale.level(rates),
        difference=difference,
        lower=np.clip(found.centre / span - margin, -1, difference),
        upper=np.clip(found.centre / span + margin, difference, 1),
        dispersion=np.exp(posterior @ LOG_DISPERSIONS),
        converged=found.converged,
    )


def _under_full_cutting(found: Estimates) -> Estimates:
    """(D12): a rate of tags above 1 shows that the control understates the site's depth.

    It does so for every group alike, so the rates keep their ratios.
    """
    excess = np.maximum(found.rates.max(1), 1)
    return found._replace(
        rates=found.rates / excess[:, None],
        centre=found.centre / excess,
        variance=found.variance / excess**2,
    )


def _corrected_deviance(
    found: Estimates, data: Trials, model: Regression, spare: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """G of (D9)."""
    deviance = found.deviance * (1 - data.absorbed)
    if model.binomial:  # Mantel and Haenszel's n - 1, for each column that is adjusted for
        n_adjusted = np.count_nonzero(data.trials, axis=1) - spare - model.n_tested
        deviance *= 1 - n_adjusted / found.trials
    if model.proportion:  # levels that scatter widely reach 0 and 1 by chance
        deviance /= 1 + correlation * deviance / found.trials
    return deviance


def _threshold(pair: Pair, deviance: np.ndarray, question: Question, bias: Bias) -> np.ndarray:
    """What each difference in rate is tested against."""
    if question.min_difference is None:
        return allowance(pair, deviance, bias)
    return question.min_difference * abs(question.scale.span) + size_factor_margin(pair, bias)


def _pvalue(
    deviance: np.ndarray, share: np.ndarray, posterior: np.ndarray, precision: np.ndarray, df: int
) -> np.ndarray:
    """The chance of so large a difference if the truth is the threshold, a ``share`` of it."""
    if df == 1:
        return np.minimum(_normal_tails(deviance, share, posterior, precision), 1)
    excess = deviance * np.maximum(1 - share, 0) ** 2
    tails = special.chdtrc(df, excess[:, None] * precision)
    return np.minimum(np.einsum("ig,ig->i", posterior, tails), 1)


@compiled
def _normal_tails(
    deviance: np.ndarray, share: np.ndarray, posterior: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Tails shrink with the dispersion, so each bounds the next, and most need not be computed."""
    pvalue = np.ones(len(deviance))
    for i in np.flatnonzero(np.isfinite(share)):
        total = 0.0
        near = far = 1.0
        for g in range(posterior.shape[1] - 1, -1, -1):
            z = np.sqrt(deviance[i] * precision[i, g] / 2)
            if posterior[i, g] * (near if share[i] < 1 else 1.0) > _TAIL_TOLERANCE * total:
                near = erfc(z * (1 - share[i])) / 2
                total += posterior[i, g] * near
            if posterior[i, g] * far > _TAIL_TOLERANCE * total:
                far = erfc(z * (1 + share[i])) / 2
                total += posterior[i, g] * far
        pvalue[i] = total
    return pvalue


def _margin(variance: np.ndarray, posterior: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Student's t, with Satterthwaite's degrees of freedom for the uncertain precision."""
    mean = np.einsum("ig,ig->i", posterior, precision)
    mean_square = np.einsum("ig,ig,ig->i", posterior, precision, precision)
    per_df = (mean_square / mean**2 - 1) / 2
    return np.exp(np.interp(per_df, _PER_DF, _LOG_T)) * np.sqrt(variance / mean)


@cache
def _tukey(n_scenarios: int) -> float:
    """How much wider an interval must be for the most distant pair of so many."""
    if n_scenarios == 2:
        return 1.0
    return stats.studentized_range.ppf(0.95, n_scenarios, np.inf) / (np.sqrt(2) * Z_95)
