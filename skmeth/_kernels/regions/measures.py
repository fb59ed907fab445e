"""The levels of r regions that were found, and their differences."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.differential.allowance import Bias
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.effects import Report, largest_effect, report, widening
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.sites import Sites, estimate
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.regions.cells import to_cells

_DISPERSIONS = (1e-4, 15)  # as far as those of (D6) reach
_DOUBTFUL = 0.025  # a region of this q-value is itself false about 1 time in 20, so 0 is in reach


class Known(NamedTuple):
    """What the search has learned of each region (r,)."""

    scatter: np.ndarray
    per_df: np.ndarray
    picked: np.ndarray  # the share in (G17)
    qvalue: np.ndarray


def measure(data: Trials, known: Known, question: Question, bias: Bias) -> Report:
    """(G16) and (G17), from pooled counts."""
    dispersion = _dispersion(data, question.model, known.scatter)
    found = estimate(Sites.of(data, question.model), dispersion)
    effect = largest_effect(found, question)
    error = np.sqrt(effect.variance) * widening(question)
    freedom = 1 / np.clip(known.per_df, 1e-9, 1)
    sampling = -special.stdtrit(freedom, 0.025 * known.picked) * error
    plain = report(effect, sampling, data.control, question, bias)
    nearest = np.where(known.qvalue > _DOUBTFUL, 0, plain.difference)
    return plain._replace(
        lower=np.minimum(plain.lower, nearest), upper=np.maximum(plain.upper, nearest)
    )


def _dispersion(data: Trials, model: Regression, scatter: np.ndarray) -> np.ndarray:
    """The phi of (D2) that stands for a scatter."""
    if model.proportion:
        return np.clip(scatter, *_DISPERSIONS)
    relative = scatter / to_cells(data, model).rate
    if model.binomial:
        share = data.cover.sum(data.events) / data.cover.sum(data.trials)
        relative *= share * (1 - share)
    return np.clip(relative, *_DISPERSIONS)
