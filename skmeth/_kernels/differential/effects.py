"""Levels, a difference and its interval: (D12) and (D13) in docs/methods/differential.md."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from skmeth._kernels.differential.allowance import Z_95, Bias, Contrast, size_factor_margin
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.sites import Estimates

# The log of t is nearly linear in 1 / df, so a table gives it to four digits, far sooner.
_PER_DF = np.linspace(1e-9, 1, 65)
_LOG_T = np.log(special.stdtrit(1 / _PER_DF, 0.975))


class Effect(NamedTuple):
    """The difference that s sites report, in rates."""

    contrast: Contrast
    centre: np.ndarray  # (s,), of its interval
    variance: np.ndarray


class Report(NamedTuple):
    """The same in levels. Each is (s,), but for the levels, which are (s, scenarios)."""

    levels: np.ndarray
    difference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def largest_effect(found: Estimates, question: Question) -> Effect:
    """The rates (D12), and the largest of the differences that the question asks about."""
    # A rate of tags above 1 shows that the control understates the site's depth. It does so for
    # every group alike, so the rates keep their ratios.
    excess = 1 if question.model.proportion else np.maximum(found.rates.max(1), 1)
    weights = largest_contrast(found.rates, question)
    contrast = Contrast(weights, question.scale.clip((found.rates.T / excess).T))
    variance = np.einsum("ig,igh,ih->i", weights, found.covariance, weights)
    return Effect(contrast, contrast.of(found.padded) / excess, variance / excess**2)


def largest_contrast(rates: np.ndarray, question: Question) -> np.ndarray:
    """The weights (s, k) on the rates (D12) that give each site's largest difference."""
    if question.contrasts is not None:
        return question.contrasts[np.abs(rates @ question.contrasts.T).argmax(1)]
    sites = np.arange(len(rates))
    first = np.zeros_like(sites) if question.from_first else rates.argmin(1)
    distance = np.abs(rates - rates[sites, first, None])
    distance[sites, first] = -1
    each = np.eye(rates.shape[1])
    return each[distance.argmax(1)] - each[first]


def student(per_df: np.ndarray) -> np.ndarray:
    """t of (D13), from the reciprocal of its degrees of freedom."""
    return np.exp(np.interp(per_df, _PER_DF, _LOG_T))


def widening(question: Question) -> float:
    """How much wider (D13) must be for the largest of the differences that are asked about."""
    if question.contrasts is not None:
        return float(special.ndtri(1 - 0.025 / len(question.contrasts))) / Z_95
    return _tukey(len(question.model.scenarios))


@cache
def _tukey(n_scenarios: int) -> float:
    if n_scenarios == 2:
        return 1.0
    return stats.studentized_range.ppf(0.95, n_scenarios, np.inf) / (np.sqrt(2) * Z_95)


def report(
    effect: Effect, sampling: np.ndarray, control: np.ndarray, question: Question, bias: Bias
) -> Report:
    """(D13), from its first term ``sampling`` (s,), and the tags (s,) of a shared ``control``."""
    scale, contrast = question.scale, effect.contrast
    of_control = Z_95 * effect.centre / np.sqrt(control)
    of_factors = size_factor_margin(contrast, bias)
    margin = np.sqrt(sampling**2 + of_control**2 + of_factors**2) / abs(scale.span)
    span = scale.span if question.from_first else abs(scale.span)
    difference = contrast.difference / span + 0.0
    most = np.maximum(contrast.weights, 0).sum(1)
    return Report(
        levels=scale.level(contrast.rates),
        difference=difference,
        lower=np.clip(effect.centre / span - margin, -most, difference),
        upper=np.clip(effect.centre / span + margin, difference, most),
    )
