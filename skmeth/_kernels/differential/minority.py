"""A small group that varies more at some sites than at others: (D20) in the methods.

A site's one dispersion is decided by the larger group, while the error of a difference is mostly
the smaller one's. So the smaller group is also judged by a dispersion that is its own.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.dispersion import (
    LOG_DISPERSIONS,
    DispersionPrior,
    exposure,
    infer_dispersions,
    learn_prior,
)
from skmeth._kernels.differential.glm import Regression, Trials
from skmeth._kernels.differential.question import Question

_IMBALANCE = 2  # the larger group has at least so many times the samples


class Minority(NamedTuple):
    member: np.ndarray  # a mask of the samples
    prior: DispersionPrior


class Precision(NamedTuple):
    """Each is sites x LOG_DISPERSIONS."""

    posterior: np.ndarray
    relative: np.ndarray  # the precision of a difference, as a share of that in the site's fit


def learn_minority(data: Trials, question: Question) -> Minority | None:
    """The prior in (D20) from (s, m) reads, if the groups that are compared are unequal enough."""
    model = question.model
    compared = np.flatnonzero(question.contrast_rows.any(0))
    sizes = np.bincount(question.sides, data.trials.any(0))[compared]
    # Pairs take as many columns as the small group has samples, and most of its variation.
    n_adjusted = model.matrix.shape[1] - model.n_tested
    if sizes.min() <= n_adjusted or sizes.max() < _IMBALANCE * sizes.min():
        return None
    member = question.sides == compared[sizes.argmin()]
    return Minority(member, learn_prior(*_alone(data, model, member)))


def own_precision(
    data: Trials, model: Regression, minority: Minority, dispersion: np.ndarray
) -> Precision:
    """(D20), from (s, m) counts that were fitted at ``dispersion`` (s,)."""
    member = minority.member
    posterior = infer_dispersions(*_alone(data, model, member), minority.prior).posterior

    trials = data.trials
    if not model.binomial:  # the reads that each cell would have at the site's pooled rate
        sizes = exposure(data, model)
        trials = sizes * (data.events.sum(1) / sizes.sum(1))[:, None]
    worth = partial(_worth, binomial=model.binomial)
    fitted = np.outer(dispersion, model.spread)
    small = worth(trials[:, member], fitted[:, member])
    large = worth(trials[:, ~member], fitted[:, ~member])
    own = np.hstack([worth(trials[:, member], phi) for phi in np.exp(LOG_DISPERSIONS)])
    return Precision(posterior, (1 / small + 1 / large) / (1 / own + 1 / large))


def _worth(trials: np.ndarray, phi: np.ndarray, *, binomial: bool) -> np.ndarray:
    """The discounted trials (s, 1) of all the samples, from (D2)."""
    return (trials * (1 + phi * binomial) / (1 + trials * phi)).sum(1, keepdims=True)


def _alone(data: Trials, model: Regression, member: np.ndarray) -> tuple[Trials, Regression]:
    """One group's counts, and a model of their mean."""
    events, trials, offset = (np.ascontiguousarray(each[:, member]) for each in data[:3])
    n = np.count_nonzero(member)
    mean = model._replace(
        matrix=np.ones((n, 1)),
        scenarios=np.ones((1, 1)),
        members=np.ones((1, n), bool),
        spread=np.ones(n),
    )
    return data._replace(events=events, trials=trials, offset=offset), mean
