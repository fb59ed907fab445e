"""What s sites say about each one's dispersion: (D5) to (D8) in docs/methods/differential.md."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import interpolate, special

from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.sites import Sites, profile, unweighted_fit
from skmeth._kernels.differential.trials import TYPICAL_DISPERSION, Trials
from skmeth._kernels.numerics import Maximum, maximise

# Likelihoods are computed on a coarse grid of log dispersion, and interpolated to a fine one.
LOG_DISPERSIONS = np.linspace(np.log(5e-4), np.log(15), 37)
_COARSE = np.linspace(LOG_DISPERSIONS[0], LOG_DISPERSIONS[-1], 8)
_REFINE = interpolate.CubicSpline(_COARSE, np.eye(len(_COARSE)))(LOG_DISPERSIONS).T

_CENTRES = LOG_DISPERSIONS[::2]
_BUMPS = special.softmax(-0.5 * ((LOG_DISPERSIONS - _CENTRES[:, None]) / 0.5) ** 2, axis=1)
_PSEUDO_SITES = 5 * special.softmax(-0.5 * ((_CENTRES - np.log(0.1)) / 1.5) ** 2)
_SITES_PER_RANGE = 400
_MAX_RANGES = 12

_SPREAD_SITES = 4000  # or more: enough to know a ratio of dispersions within a tenth
_SPREAD_PSEUDO_SITES = 10
_LEAST_DISPERSION = 0.005  # added to each group's, as the ratio of two that are near 0 is noise
_LEAST_SPREAD = 0.05


class DispersionPrior(NamedTuple):
    edges: np.ndarray  # between the ranges of the pooled rate
    weights: np.ndarray  # ranges x LOG_DISPERSIONS
    converged: bool

    @property
    def is_past_bound(self) -> bool:
        """Whether a quarter of the sites are within a bump's width of the largest dispersion."""
        return bool(self.weights[:, -3:].sum(1).mean() > 0.25)


class Belief(NamedTuple):
    posterior: np.ndarray  # sites x LOG_DISPERSIONS
    information: np.ndarray  # the same, as a share of that at the least dispersion
    correlation: np.ndarray  # the mean intraclass correlation under each site's prior

    def working(self) -> tuple[np.ndarray, np.ndarray]:
        """The dispersion (s,) to fit at once, and the information (s, g) as a share of its own.

        It is the node that gives the expected information, as in (D10).
        """
        expected = np.einsum("ig,ig->i", self.posterior, self.information)
        node = np.abs(self.information - expected[:, None]).argmin(1)
        own = self.information[np.arange(len(node)), node, None]
        return np.exp(LOG_DISPERSIONS[node]), self.information / own


def exposure(data: Trials, model: Regression) -> np.ndarray:
    """What events (c,) are divided by to give a rate, as in (D6)."""
    if model.proportion:
        return data.trials
    return (data.trials - data.events * model.binomial) * np.exp(data.offset)


def learn_spread(data: Trials, model: Regression, group: np.ndarray) -> np.ndarray:
    """(D7): the dispersion of each sample's ``group`` (m,), as a share of the largest (m,).

    A few tumours would otherwise be judged by the variation among many normal samples.
    """
    varies = _varies(data, model)
    stride = max(int(varies.sum()) // _SPREAD_SITES, 1)
    chosen = varies & (np.cumsum(varies) % stride == 0)
    parts = [_moments(Sites.of(batch, model), group) for batch in data.batches(chosen)]
    dispersions = np.full(group.max() + 1, np.nan)
    for g, (*sums, used) in enumerate(np.concatenate(parts, axis=2).swapaxes(0, 1)):
        if used.any():
            dispersions[g] = _by_moments(*(each[used > 0] for each in sums))
    largest = np.nanmax(dispersions, initial=_LEAST_DISPERSION)
    return np.maximum(np.nan_to_num(dispersions / largest, nan=1), _LEAST_SPREAD)[group]


def _moments(sites: Sites, group: np.ndarray) -> np.ndarray:
    """Of each group at each site (4, k, s): the three sums of (D7), and whether they tell."""
    data, binomial = sites.data, sites.model.binomial
    mean, leverage = unweighted_fit(sites)
    expected = data.trials * mean
    squares = (data.events - expected) ** 2 / (expected * (1 - mean * binomial))
    freedom = 1 - leverage
    growth = freedom * (data.trials - 1 if binomial else expected)
    add = partial(data.cover.by_side, sides=group)
    replicated = data.cover.count_by_side(group) > 1
    used = replicated & (add(data.events) > 0) & (add(data.trials - data.events * binomial) > 0)
    return np.array([add(squares), add(freedom), add(growth), used])


def _by_moments(squares: np.ndarray, freedom: np.ndarray, growth: np.ndarray) -> float:
    """Solve E[squares] = freedom + dispersion * growth, so that the deepest sites do not decide."""
    weight = 1 / (growth + freedom / TYPICAL_DISPERSION + 1)
    excess = weight @ (squares - freedom) + _SPREAD_PSEUDO_SITES * TYPICAL_DISPERSION
    return max(excess / (weight @ growth + _SPREAD_PSEUDO_SITES), 0) + _LEAST_DISPERSION


def learn_prior(data: Trials, model: Regression) -> DispersionPrior:
    """(D6): the prior on dispersions in each range of the pooled rate, from s sites."""
    varies = _varies(data, model)
    rate = _pooled_rate(data, model)[varies]
    n_ranges = int(np.clip(len(rate) // _SITES_PER_RANGE, 1, _MAX_RANGES))
    edges = np.sort(rate)[np.arange(1, n_ranges) * len(rate) // n_ranges]
    in_range = np.searchsorted(edges, rate)
    parts = [_refined(Sites.of(batch, model))[0] for batch in data.batches(varies)]
    likelihood = np.concatenate(parts) @ _BUMPS.T
    fits = [_fit_weights(likelihood[in_range == k]) for k in range(n_ranges)]
    weights = special.softmax([fit.x for fit in fits], axis=1) @ _BUMPS
    return DispersionPrior(edges, weights, all(fit.converged for fit in fits))


def _fit_weights(likelihood: np.ndarray) -> Maximum:
    """The log weights of the bumps. Unnormalised, they sum to 1 at the maximum."""
    total = len(likelihood) + _PSEUDO_SITES.sum()

    def objective(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(log_weights)
        marginal = likelihood @ weights
        value = np.log(marginal).sum() + _PSEUDO_SITES @ log_weights - total * weights.sum()
        return value, weights * ((1 / marginal) @ likelihood - total) + _PSEUDO_SITES

    shares = likelihood / likelihood.sum(1, keepdims=True)
    sites = shares.sum(0) + _PSEUDO_SITES
    # No weight is less than its pseudo-sites' share, or more than 1.
    bounds = np.column_stack([np.log(_PSEUDO_SITES / total), np.zeros(len(sites))])
    return maximise(objective, np.log(sites / total), bounds, sites, tol=0.01)


def infer_dispersions(sites: Sites, prior: DispersionPrior) -> Belief:
    """(D8): each site's posterior over LOG_DISPERSIONS."""
    posterior, information = _refined(sites)
    in_range = np.searchsorted(prior.edges, _pooled_rate(sites.data, sites.model))
    posterior *= prior.weights[in_range]
    posterior /= posterior.sum(1, keepdims=True)
    correlations = prior.weights @ special.expit(LOG_DISPERSIONS)
    return Belief(posterior, information, correlations[in_range])


def _refined(sites: Sites) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood and the information on the fine grid, each up to a factor."""
    coarse = profile(sites, np.exp(_COARSE))
    likelihood = coarse.likelihood @ _REFINE
    likelihood -= likelihood.max(1, keepdims=True)
    information = (coarse.information - coarse.information[:, :1]) @ _REFINE
    return np.exp(likelihood, out=likelihood), np.exp(information, out=information)


def _pooled_rate(data: Trials, model: Regression) -> np.ndarray:
    """It stands for the level. Rounding keeps equal rates equal in any order of the samples."""
    add = data.cover.sum
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(add(data.events) / add(exposure(data, model)), np.float32)


def _varies(data: Trials, model: Regression) -> np.ndarray:
    """Sites without events, or with nothing else, say nothing about dispersion."""
    events = data.cover.sum(data.events)
    return (events > 0) & (data.cover.sum(data.trials) > events * model.binomial)
