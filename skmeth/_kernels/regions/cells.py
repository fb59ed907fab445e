"""Each cell's departure from its site, and running sums of those along s sites of m samples."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.glm import Regression, Trials
from skmeth._kernels.differential.sites import TYPICAL_DISPERSION

_PSEUDO_EVENTS = 0.25  # so that a site at which no read differs still has a variance
_ROUNDS = 5  # as in (D18)


class Cells(NamedTuple):
    """A cell's residual has mean 0 and a sampling variance of ``noise / exposure``."""

    rate: np.ndarray  # (s,), of all samples together
    noise: np.ndarray  # (s,)
    residual: np.ndarray  # (s, m)
    exposure: np.ndarray  # (s, m); 0 without reads

    @property
    def worth(self) -> np.ndarray:
        """The exposure (s, m) that would be as precise without a site's own overdispersion."""
        return self.exposure / (1 + TYPICAL_DISPERSION * self.exposure)


class Sums(NamedTuple):
    """Row i sums the sites before i, so any window is a difference of two rows."""

    by_sample: np.ndarray  # (s + 1, 3, m): weights, weighted residuals, and their variances
    by_site: np.ndarray  # (s + 1, 3): weights, weighted rates and weighted noise


def to_cells(data: Trials, model: Regression) -> Cells:
    """(G1), from (s, m) counts."""
    worth = 1 / (1 + TYPICAL_DISPERSION * np.maximum(data.trials - 1, 0))
    if model.proportion:
        return _of_bisulfite(data, worth)
    return _of_tags(data, worth, model.binomial)


def _of_bisulfite(data: Trials, worth: np.ndarray) -> Cells:
    events, trials = _weigh(worth, data.events), _weigh(worth, data.trials)
    rate = events / trials
    padded = (events + _PSEUDO_EVENTS) / (trials + 2 * _PSEUDO_EVENTS)
    residual = data.events / np.maximum(data.trials, 1) - rate[:, None]
    return Cells(rate, padded * (1 - padded), residual, data.trials)


def _of_tags(data: Trials, worth: np.ndarray, own_controls: bool) -> Cells:
    factor = np.exp(data.offset)
    control = factor * (data.trials - data.events * own_controls)
    damping = np.ones(1)
    for _ in range(_ROUNDS if own_controls else 1):
        size = _weigh(worth * damping, control) + _PSEUDO_EVENTS
        rate = (_weigh(worth * damping, data.events) + _PSEUDO_EVENTS) / size
        damping = 1 / (1 + own_controls * factor * rate[:, None])
    slope = data.trials * factor * damping**2
    residual = data.events - data.trials * factor * damping * rate[:, None]
    excess = np.maximum(rate, 1)  # as in (D12)
    exposure = slope * excess[:, None]
    return Cells(
        rate / excess, rate / excess, residual / np.where(slope > 0, exposure, 1), exposure
    )


def _weigh(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", weights, values)


def running_sums(cells: Cells) -> Sums:
    """The sums in (G3), from s sites."""
    n_sites, n_samples = cells.residual.shape
    weight = cells.worth / cells.noise[:, None]
    by_sample = np.zeros((n_sites + 1, 3, n_samples))
    by_sample[1:, 0] = weight
    by_sample[1:, 1] = weight * cells.residual
    by_sample[1:, 2] = weight / (1 + TYPICAL_DISPERSION * cells.exposure)
    total = np.einsum("ij->i", weight)
    by_site = np.zeros((n_sites + 1, 3))
    by_site[1:] = np.column_stack([total, total * cells.rate, total * cells.noise])
    return Sums(np.cumsum(by_sample, axis=0, out=by_sample), np.cumsum(by_site, axis=0))
