"""How well tag counts measure levels."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from itertools import product
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.base import BaseEstimator, clone

from skmeth import datasets, metrics
from skmeth._estimators.tags.levels import BayesMethylSeq
from skmeth._estimators.tags.proportion import TPEQuantifier
from skmeth._parameters import check_between, one_or_many
from skmeth.datasets._common import Levels

_SEARCHED_DEPTHS = (1.0, 10_000.0)


class _Settings(TypedDict, total=False):
    """What a pilot tells the simulator, apart from the levels."""

    depth_sd: float
    discordance: float
    size_factors: float
    sites_per_region: int


def level_precision(
    depths: Iterable[float] = (10, 20, 50, 100, 200, 350),
    *,
    pilot: BayesMethylSeq | None = None,
    quantifiers: Mapping[str, BaseEstimator] | None = None,
    n_regions: int = 5000,
    random_state: int = 0,
) -> pd.DataFrame:
    """How well tag counts measure levels at each depth (Wu et al., section 3.3).

    Parameters
    ----------
    depths : iterable of float
        Mean MspI tags per site.
    pilot : fitted BayesMethylSeq, optional
        Gives the levels, unevenness, discordance, size factor and sites per region to simulate.
        By default those are the paper's.
    quantifiers : mapping from name to quantifier, optional
        By default TPE and both models of ``BayesMethylSeq``.
    n_regions : int, default=5000
        The regions in each simulation.
    random_state : int, default=0

    Returns
    -------
    DataFrame
        For each ``method`` and ``depth``, the ``consistency`` (correlation of two technical
        replicates) and the root mean squared ``error``.

    Examples
    --------
    >>> level_precision([20, 50], n_regions=500).shape
    (6, 4)
    """
    settings = _Settings() if pilot is None else _settings_of(pilot)
    prior = None if pilot is None else _levels_of(pilot)
    _, shared = datasets.simulate_methylseq(n_regions, 1, levels=prior, random_state=random_state)
    rows = []
    methods = _quantifiers(quantifiers)
    each_depth: list[float] = one_or_many(depths)
    for name, depth in product(methods, each_depth):
        # Two libraries, each with its own control, that share their levels.
        tags, truth = datasets.simulate_methylseq(
            n_regions,
            2,
            depth,
            levels=shared.to_numpy(),
            control="per_sample",
            random_state=random_state + 1,
            **settings,
        )
        levels = clone(methods[name]).fit_transform(tags)
        error = metrics.level_error(truth, levels) ** 0.5
        rows.append((name, depth, levels.T.corr().iloc[0, 1], error))
    return pd.DataFrame(rows, columns=["method", "depth", "consistency", "error"])


def required_depth(
    *,
    consistency: float | None = None,
    error: float | None = None,
    quantifiers: Mapping[str, BaseEstimator] | None = None,
    pilot: BayesMethylSeq | None = None,
    n_regions: int = 5000,
    random_state: int = 0,
) -> pd.DataFrame:
    """The depth at which each method reaches a replicate ``consistency`` or an RMS ``error``.

    Parameters
    ----------
    consistency, error : float
        The target. Give one of them.
    quantifiers, pilot, n_regions, random_state
        As in :func:`level_precision`.

    Returns
    -------
    DataFrame
        For each ``method``, the target and the ``depth``. Depths from 1 to 10,000 are searched;
        NaN means that none suffices, as when discordance between libraries sets the limit.

    Examples
    --------
    >>> needed = required_depth(consistency=0.97, n_regions=1000).set_index("method")["depth"]
    >>> bool(needed["empirical"] < needed["published"] < needed["TPE"])
    True
    """
    if consistency is not None and error is None:
        measure, target = "consistency", consistency
    elif error is not None and consistency is None:
        measure, target = "error", error
    else:
        raise ValueError("Give one target: consistency= or error=.")
    check_between(measure, target, 0, 1)

    def shortfall(quantifier: BaseEstimator, log_depth: float) -> float:
        table = level_precision(
            [np.exp(log_depth)],
            pilot=pilot,
            quantifiers={"": quantifier},
            n_regions=n_regions,
            random_state=random_state,
        )
        excess = table[measure].iloc[0] - target
        return excess if measure == "error" else -excess

    def search(quantifier: BaseEstimator) -> float:
        gap = cache(partial(shortfall, quantifier))
        low, high = np.log(_SEARCHED_DEPTHS)
        if gap(high) > 0:
            return np.nan
        return np.exp(low if gap(low) <= 0 else optimize.brentq(gap, low, high, xtol=0.02))

    rows = [(name, target, search(each)) for name, each in _quantifiers(quantifiers).items()]
    return pd.DataFrame(rows, columns=["method", measure, "depth"])


def _quantifiers(given: Mapping[str, BaseEstimator] | None) -> Mapping[str, BaseEstimator]:
    bayes = {model: BayesMethylSeq(model) for model in ("published", "empirical")}
    return given or {"TPE": TPEQuantifier(), **bayes}


def _settings_of(pilot: BayesMethylSeq) -> _Settings:
    if not hasattr(pilot, "depth_prior_"):
        raise ValueError("pilot must be a fitted BayesMethylSeq with model='empirical'.")
    depths = pilot.depth_prior_.dropna()
    weights, means, sizes = (depths[key].to_numpy() for key in ("weights", "means", "sizes"))
    mean = (weights * means).sum(1)
    square = (weights * means**2 * (1 + 1 / sizes)).sum(1)
    return _Settings(
        depth_sd=np.log(np.median(square / mean**2)) ** 0.5,
        discordance=pilot.discordance_.median(),
        size_factors=pilot.size_factors_.median(),
        sites_per_region=pilot.sites_per_region_,
    )


def _levels_of(pilot: BayesMethylSeq) -> Levels:
    prior = pilot.prior_.mean()
    return lambda rng, shape: rng.choice(prior.index.to_numpy(), shape, p=prior / prior.sum())
