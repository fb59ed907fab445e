"""The levels of r regions that were found, and their differences."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.differential.allowance import Bias
from skmeth._kernels.differential.effects import Report, largest_effect, report, widening
from skmeth._kernels.differential.glm import Regression, Trials
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.sites import estimate
from skmeth._kernels.regions.cells import to_cells

_DISPERSIONS = (1e-4, 15)  # as far as those of (D6) reach


class Known(NamedTuple):
    """What the search has learned of each region (r,)."""

    scatter: np.ndarray
    per_df: np.ndarray
    picked: np.ndarray  # the share in (G17)


def measure(data: Trials, known: Known, question: Question, bias: Bias) -> Report:
    """(G16) and (G17), from pooled (r, m) counts."""
    found = estimate(data, question.model, _dispersion(data, question.model, known.scatter))
    effect = largest_effect(found, question)
    error = np.sqrt(effect.variance) * widening(question)
    freedom = 1 / np.clip(known.per_df, 1e-9, 1)
    plain, wide = (
        report(effect, -special.stdtrit(freedom, tail) * error, data.control, question, bias)
        for tail in (0.025, 0.025 * known.picked)
    )
    rises = plain.difference > 0
    # Being picked is a reason to doubt a difference, and none to believe its opposite.
    lower = np.where(rises, np.clip(0, wide.lower, plain.lower), plain.lower)
    upper = np.where(rises, plain.upper, np.clip(0, plain.upper, wide.upper))
    return plain._replace(lower=lower, upper=upper)


def _dispersion(data: Trials, model: Regression, scatter: np.ndarray) -> np.ndarray:
    """The phi of (D2) that stands for a scatter."""
    if model.proportion:
        return np.clip(scatter, *_DISPERSIONS)
    relative = scatter / to_cells(data, model).rate
    if model.binomial:
        share = data.events.sum(1) / data.trials.sum(1)
        relative *= share * (1 - share)
    return np.clip(relative, *_DISPERSIONS)
