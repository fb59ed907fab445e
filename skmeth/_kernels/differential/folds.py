"""Fold changes of counts that have no control: (E5) to (E9) in docs/methods/reads_only.md.

Arrays run over s sites, m samples and k scenarios, and logs are natural.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from skmeth._kernels.differential.comparison import sampling_margin, tail_probability
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.dispersion import (
    LOG_DISPERSIONS,
    DispersionPrior,
    infer_dispersions,
    learn_prior,
    learn_spread,
)
from skmeth._kernels.differential.effects import largest_contrast, widening
from skmeth._kernels.differential.minority import Minority, learn_minority, own_precision
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.sites import Sites, estimate, unweighted_fit
from skmeth._kernels.differential.trials import Trials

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


def has_reads(total: np.ndarray, n_with_reads: np.ndarray, min_samples: int) -> np.ndarray:
    """(E5): whether (s,) a site has enough reads to be tested, whichever samples have them."""
    return (total >= LEAST_READS) & (n_with_reads >= min_samples)


def learn_variation(data: Trials, question: Question) -> Variation:
    """(D6), (D7) and (D20), from testable sites."""
    model = question.model
    minority = None
    if question.grouped:
        minority = learn_minority(data, question)
        model = model._replace(spread=learn_spread(data, model, question.sides))
    return Variation(model.spread, learn_prior(data, model), minority)


def for_contrasts(model: Regression, contrasts: np.ndarray) -> Regression:
    """(E6): the same model, in columns of which only the last change the contrasts."""
    tested = contrasts @ model.scenarios
    free, along = linalg.null_space(tested), linalg.orth(tested.T)
    adjusted, columns = np.hsplit(model.matrix, [model.n_covariates])
    return model._replace(
        matrix=np.column_stack([adjusted, columns @ free, columns @ along]),
        scenarios=model.scenarios @ along,
    )


def _excess_scatter(sites: Sites, dispersion: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """(E9): how many times more (s,) some group scatters than its dispersion accounts for.

    A negative binomial takes one very deep cell for a higher mean, more than for a wider spread.
    """
    cover = sites.data.cover
    mean, leverage = unweighted_fit(sites)
    own = cover.repeat(dispersion) * sites.model.spread.take(cover.sample)
    squares = cover.by_side((sites.data.events - mean) ** 2 / (mean * (1 + own * mean)), sides)
    freedom = np.rint(cover.by_side(1 - leverage, sides)).astype(int)
    plausible = special.chdtri(np.maximum(np.arange(len(sides) + 1), 1), _IMPLAUSIBLE)
    return np.maximum(squares / plausible[freedom], 1).max(0)


def compare_folds(data: Trials, question: Question, variation: Variation) -> Folds:
    """The p-value (E7), and the fold change with its interval (E8), of testable counts."""
    model = question.model._replace(spread=variation.spread)
    sites = tested = Sites.of(data, model)
    if question.contrasts is not None:
        tested = Sites.of(data, for_contrasts(model, question.contrasts))
    n_tested = tested.model.n_tested
    belief = infer_dispersions(tested, variation.prior)
    posterior = belief.posterior
    dispersion, precision = belief.working()
    precision /= _excess_scatter(sites, dispersion, question.sides)[:, None]
    found = estimate(sites, dispersion, by_size=True)
    test = found if tested is sites else estimate(tested, dispersion, by_size=True)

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
    pvalue = tail_probability(test.deviance, share, posterior, precision, n_tested)
    if variation.minority is not None:
        own = own_precision(data, model, variation.minority, dispersion)
        pvalue = np.maximum(pvalue, tail_probability(test.deviance, share, *own, n_tested))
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
