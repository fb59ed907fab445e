"""How well tag counts measure levels."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.base import BaseEstimator, clone

from skmeth import datasets, metrics
from skmeth._estimators.tags.levels import BayesMethylSeq, TPEQuantifier
from skmeth._parameters import check_between, one_or_many

_DEPTHS = (1.0, 10_000.0)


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
    n_regions, random_state : int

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
    rows, settings = [], _tag_settings(pilot)
    for (name, quantifier), depth in product(
        _quantifiers(quantifiers).items(), one_or_many(depths)
    ):
        # Two libraries, each with its own control, that share their levels.
        _, truth = datasets.simulate_methylseq(n_regions, 1, random_state=random_state, **settings)
        both: dict[str, Any] = settings | {"levels": truth.to_numpy(), "control": "per_sample"}
        tags, truth = datasets.simulate_methylseq(
            n_regions, 2, depth, random_state=random_state + 1, **both
        )
        levels = clone(quantifier).fit_transform(tags)
        error = metrics.level_error(truth, levels) ** 0.5
        rows.append((name, depth, levels.T.corr().iloc[0, 1], error))
    return pd.DataFrame(rows, columns=["method", "depth", "consistency", "error"])


def required_depth(
    *,
    consistency: float | None = None,
    error: float | None = None,
    quantifiers: Mapping[str, BaseEstimator] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The depth at which each method reaches a replicate ``consistency`` or an RMS ``error``.

    Other parameters are those of :func:`level_precision`. Depths from 1 to 10,000 are searched;
    NaN means that none suffices, as when discordance between libraries sets the limit.

    Examples
    --------
    >>> needed = required_depth(consistency=0.97, n_regions=1000).set_index("method")["depth"]
    >>> bool(needed["empirical"] < needed["published"] < needed["TPE"])
    True
    """
    if (consistency is None) == (error is None):
        raise ValueError("Give one target: consistency= or error=.")
    measure, target, sign = (
        ("error", error, 1) if consistency is None else ("consistency", consistency, -1)
    )
    check_between(measure, target, 0, 1)

    def shortfall(quantifier: BaseEstimator, log_depth: float) -> float:
        reached = level_precision([np.exp(log_depth)], quantifiers={"": quantifier}, **settings)
        return sign * (reached.loc[0, measure] - target)

    def search(quantifier: BaseEstimator) -> float:
        gap, (low, high) = partial(shortfall, quantifier), np.log(_DEPTHS)
        if gap(high) > 0:
            return np.nan
        return np.exp(low if gap(low) <= 0 else optimize.brentq(gap, low, high, xtol=0.02))

    rows = [(name, target, search(each)) for name, each in _quantifiers(quantifiers).items()]
    return pd.DataFrame(rows, columns=["method", measure, "depth"])


def _quantifiers(given: Mapping[str, BaseEstimator] | None) -> Mapping[str, BaseEstimator]:
    bayes = {model: BayesMethylSeq(model) for model in ("published", "empirical")}
    return given or {"TPE": TPEQuantifier(), **bayes}


def _tag_settings(pilot: BayesMethylSeq | None) -> dict[str, Any]:
    if pilot is None:
        return {}
    if not hasattr(pilot, "depth_prior_"):
        raise ValueError("pilot must be a fitted BayesMethylSeq with model='empirical'.")
    prior, depths = pilot.prior_.mean(), pilot.depth_prior_
    mean = (depths["weights"] * depths["means"]).sum(axis=1)
    square = (depths["weights"] * depths["means"] ** 2 * (1 + 1 / depths["sizes"])).sum(axis=1)

    def levels(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.choice(prior.index, shape, p=prior / prior.sum())

    return {
        "levels": levels,
        "depth_sd": np.log((square / mean**2).median()) ** 0.5,
        "discordance": pilot.discordance_.median(),
        "size_factors": pilot.size_factors_.median(),
        "sites_per_region": pilot.sites_per_region_,
    }
