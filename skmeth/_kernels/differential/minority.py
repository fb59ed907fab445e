"""A small group that varies more at some sites than at others: (D20) in the methods.

A site's one dispersion is decided by the larger group, while the error of a difference is mostly
the smaller one's. So the smaller group is also judged by a dispersion that is its own.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.dispersion import (
    LOG_DISPERSIONS,
    DispersionPrior,
    exposure,
    infer_dispersions,
    learn_prior,
)
from skmeth._kernels.differential.likelihood import discounted
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.sites import Sites
from skmeth._kernels.differential.trials import Trials

_IMBALANCE = 2  # the larger group has at least so many times the samples


class Minority(NamedTuple):
    member: np.ndarray  # a mask of the samples
    prior: DispersionPrior


class Precision(NamedTuple):
    """Each is sites x LOG_DISPERSIONS."""

    posterior: np.ndarray
    relative: np.ndarray  # the precision of a difference, as a share of that in the site's fit


def learn_minority(data: Trials, question: Question) -> Minority | None:
    """The prior in (D20) from s sites, if the groups that are compared are unequal enough."""
    model = question.model
    compared = np.flatnonzero(question.contrast_rows.any(0))
    sizes = np.bincount(question.sides, data.cover.by_sample(data.trials) > 0)[compared]
    # Pairs take as many columns as the small group has samples, and most of its variation.
    n_adjusted = model.stratum.max() + 1 + model.n_covariates
    if sizes.min() <= n_adjusted or sizes.max() < _IMBALANCE * sizes.min():
        return None
    member = question.sides == compared[sizes.argmin()]
    return Minority(member, learn_prior(*_alone(data, model, member)))


def own_precision(
    data: Trials, model: Regression, minority: Minority, dispersion: np.ndarray
) -> Precision:
    """(D20), from s sites that were fitted at ``dispersion`` (s,)."""
    member = minority.member
    posterior = infer_dispersions(Sites.of(*_alone(data, model, member)), minority.prior).posterior

    cover, trials = data.cover, data.trials
    if not model.binomial:  # the reads that each cell would have at the site's pooled rate
        sizes = exposure(data, model)
        trials = sizes * cover.repeat(cover.sum(data.events) / cover.sum(sizes))
    fitted = cover.repeat(dispersion) * model.spread.take(cover.sample)
    large, small = cover.by_side(discounted(trials, fitted, binomial=model.binomial), 1 * member)
    is_own = member.take(cover.sample)
    cover, trials = cover.keep(is_own), trials[is_own]
    grid = np.exp(LOG_DISPERSIONS)
    own = np.array([cover.sum(discounted(trials, phi, binomial=model.binomial)) for phi in grid])
    return Precision(posterior, ((1 / small + 1 / large) / (1 / own + 1 / large)).T)


def _alone(data: Trials, model: Regression, member: np.ndarray) -> tuple[Trials, Regression]:
    """One group's counts, and a model of their mean."""
    m = len(member)
    mean = model._replace(
        stratum=np.zeros(m, np.int64),
        matrix=np.empty((m, 0)),
        scenarios=np.empty((1, 0)),
        members=np.ones((1, m), bool),
        spread=np.ones(m),
    )
    return data.keep(member.take(data.cover.sample)), mean
