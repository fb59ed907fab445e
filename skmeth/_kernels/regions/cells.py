"""Each of c cells' departure from its site, along s sites."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.cover import Cover
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.trials import TYPICAL_DISPERSION, Trials

_PSEUDO_EVENTS = 0.25  # so that a site at which no read differs still has a variance
_ROUNDS = 5  # as in (D18)


class Cells(NamedTuple):
    """A cell's residual has mean 0 and a sampling variance of ``noise / exposure``."""

    cover: Cover
    rate: np.ndarray  # (s,), of all samples together
    noise: np.ndarray  # (s,)
    residual: np.ndarray  # (c,)
    exposure: np.ndarray  # (c,)

    @property
    def worth(self) -> np.ndarray:
        """The exposure (c,) that would be as precise without a site's own overdispersion."""
        return self.exposure / (1 + TYPICAL_DISPERSION * self.exposure)


def to_cells(data: Trials, model: Regression) -> Cells:
    """(G1)."""
    worth = 1 / (1 + TYPICAL_DISPERSION * np.maximum(data.trials - 1, 0))
    if model.proportion:
        return _of_bisulfite(data, worth)
    return _of_tags(data, worth, model.binomial)


def _of_bisulfite(data: Trials, worth: np.ndarray) -> Cells:
    cover = data.cover
    events, trials = cover.sum(worth * data.events), cover.sum(worth * data.trials)
    rate = events / trials
    padded = (events + _PSEUDO_EVENTS) / (trials + 2 * _PSEUDO_EVENTS)
    residual = data.events / np.maximum(data.trials, 1) - cover.repeat(rate)
    return Cells(cover, rate, padded * (1 - padded), residual, data.trials)


def _of_tags(data: Trials, worth: np.ndarray, own_controls: bool) -> Cells:
    cover, factor = data.cover, np.exp(data.offset)
    control = factor * (data.trials - data.events * own_controls)
    damping = np.ones(1)
    for _ in range(_ROUNDS if own_controls else 1):
        size = cover.sum(worth * damping * control) + _PSEUDO_EVENTS
        rate = (cover.sum(worth * damping * data.events) + _PSEUDO_EVENTS) / size
        damping = 1 / (1 + own_controls * factor * cover.repeat(rate))
    slope = data.trials * factor * damping**2
    residual = data.events - data.trials * factor * damping * cover.repeat(rate)
    excess = np.maximum(rate, 1)  # as in (D12)
    exposure = slope * cover.repeat(excess)
    return Cells(cover, rate / excess, rate / excess, residual / exposure, exposure)
