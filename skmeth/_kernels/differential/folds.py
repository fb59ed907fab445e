"""Fold changes of counts that have no control: (E5) to (E9) in docs/methods/reads_only.md.

Arrays run over s sites, m samples and k scenarios, and logs are natural.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from skmeth._kernels.differential.comparison import sampling_margin, tail_probability
from skmeth._kernels.differential.dispersion import (
    LOG_DISPERSIONS,
    DispersionPrior,
    infer_dispersions,
    learn_prior,
    learn_spread,
)
from skmeth._kernels.differential.effects import largest_contrast, widening
from skmeth._kernels.differential.glm import Regression, Trials
from skmeth._kernels.differential.minority import Minority, learn_minority, own_precision
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.sites import estimate, unweighted_fit

# Fewer reads than this in all can hardly pass a correction for many tests, and would add to it.
LEAST_READS = 15
USUAL_THRESHOLD = float(np.log(1.05))  # what an error in the library sizes may make
_IMPLAUSIBLE = 0.05  # the upper tail of a group's scatter; a wider one costs small studies power


class Variation(NamedTuple):
    """What is learned from many sites, to test each of them."""

    spread: np.ndarray
    prior: DispersionPrior
    minority: Minority | None


class Folds(NamedTuple):
    """Each is (s,), but for the rates, which are (s, k)."""

    pvalue: np.ndarray
    rates: np.ndarray
    change: np.ndarray  # in the log of the methylation that the reads stand for
    lower: np.ndarray
    upper: np.ndarray
    dispersion: np.ndarray
    converged: np.ndarray


def has_reads(data: Trials, min_samples: int) -> np.ndarray:
    """(E5): whether (s,) a site has enough reads to be tested, whichever samples have them."""
    n_with_reads = np.count_nonzero(data.events, axis=1)
    return (data.events.sum(1) >= LEAST_READS) & (n_with_reads >= min_samples)


def learn_variation(data: Trials, question: Question) -> Variation:
    """(D6), (D7) and (D20), from testable (s, m) counts."""
    model = question.model
    minority = None
    if question.grouped:
        minority = learn_minority(data, question)
        model = model._replace(spread=learn_spread(data, model, question.sides))
    return Variation(model.spread, learn_prior(data, model), minority)


def for_contrasts(model: Regression, contrasts: np.ndarray) -> Regression:
    """(E6): the same model, in columns of which only the last change the contrasts."""
    n_adjusted = model.matrix.shape[1] - model.n_tested
    tested = contrasts @ model.scenarios
    free, along = linalg.null_space(tested), linalg.orth(tested.T)
    adjusted, columns = np.hsplit(model.matrix, [n_adjusted])
    return model._replace(
        matrix=np.ascontiguousarray(np.column_stack([adjusted, columns @ free, columns @ along])),
        scenarios=np.ascontiguousarray(model.scenarios @ along),
    )


def _excess_scatter(
    data: Trials, model: Regression, dispersion: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """(E9): how many times more (s,) some group scatters than its dispersion accounts for.

    A negative binomial takes one very deep cell for a higher mean, more than for a wider spread.
    """
    mean, leverage = unweighted_fit(data, model)
    variance = mean * (1 + np.outer(dispersion, model.spread) * mean)
    member = np.eye(sides.max() + 1)[sides]
    squares = (data.trials * (data.events - mean) ** 2 / variance) @ member
    freedom = np.rint((data.trials * (1 - leverage)) @ member).astype(int)
    plausible = special.chdtri(np.maximum(np.arange(len(sides) + 1), 1), _IMPLAUSIBLE)
    return np.maximum(squares / plausible[freedom], 1).max(1)


def compare_folds(data: Trials, question: Question, variation: Variation) -> Folds:
    """The p-value (E7), and the fold change with its interval (E8), of testable counts."""
    model = tested = question.model._replace(spread=variation.spread)
    if question.contrasts is not None:
        tested = for_contrasts(model, question.contrasts)
    belief = infer_dispersions(data, tested, variation.prior)
    posterior = belief.posterior
    dispersion, precision = belief.working()
    precision /= _excess_scatter(data, model, dispersion, question.sides)[:, None]
    found = estimate(data, model, dispersion, by_size=True)
    test = found if tested is model else estimate(data, tested, dispersion, by_size=True)

    logs = np.log(found.padded) * question.scale.span
    weights = largest_contrast(logs, question)
    change = np.einsum("ig,ig->i", weights, logs)
    gradient = weights / found.padded
    variance = np.einsum("ig,igh,ih->i", gradient, found.covariance, gradient)
    margin = sampling_margin(variance, posterior, precision) * widening(question)

    threshold = USUAL_THRESHOLD
    if question.min_difference is not None:
        threshold = question.min_difference * np.log(2)
    share = threshold / np.maximum(np.abs(change), 1e-9)
    pvalue = tail_probability(test.deviance, share, posterior, precision, tested.n_tested)
    if variation.minority is not None:
        own = own_precision(data, model, variation.minority, dispersion)
        pvalue = np.maximum(pvalue, tail_probability(test.deviance, share, *own, tested.n_tested))
        margin = np.maximum(margin, sampling_margin(variance, *own))
    return Folds(
        pvalue=pvalue,
        rates=found.rates,
        change=change,
        lower=change - margin,
        upper=change + margin,
        dispersion=np.exp(posterior @ LOG_DISPERSIONS),
        converged=found.converged & test.converged,
    )
