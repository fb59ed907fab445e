"""How deep to sequence, by simulation: from the papers' settings, or from a fitted pilot."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.base import BaseEstimator, clone

from . import datasets, metrics
from ._estimators.asm import ASMScreener
from ._estimators.tags import BayesMethylSeq, TPEQuantifier
from ._kernels.asm import states
from ._parameters import check_between

__all__ = ["asm_power", "level_precision", "required_depth"]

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
    for (name, quantifier), depth in product(_quantifiers(quantifiers).items(), _each(depths)):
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


def asm_power(
    depths: Iterable[float] = (3, 5, 7, 9),
    n_samples: Iterable[int] = (4,),
    *,
    pilot: ASMScreener | None = None,
    screener: ASMScreener | None = None,
    prevalence: float | None = None,
    n_snps: int = 10_000,
    n_repeats: int = 1,
    random_state: int = 0,
) -> pd.DataFrame:
    """What an ASM screen finds at each depth and number of people (Hu et al., section 3.2).

    Parameters
    ----------
    depths : iterable of float
        Mean reads of a sample at a typical methylated SNP.
    n_samples : iterable of int
    pilot : fitted ASMScreener, optional
        Gives all else to simulate, with its background scaled in step with the depth. By default
        the simulation is the paper's.
    screener : ASMScreener, optional
        By default ``ASMScreener()``.
    prevalence : float, optional
        The share of SNPs that are ASM, in place of the pilot's or the paper's.
    n_snps, n_repeats, random_state : int

    Returns
    -------
    DataFrame
        For each ``depth`` and ``n_samples``, the means of :func:`skmeth.metrics.call_rates`.

    Examples
    --------
    >>> asm_power([3, 9], n_snps=2000)["sensitivity"].is_monotonic_increasing
    True
    """
    rows, rng = [], np.random.default_rng(random_state)
    changes: dict[str, Any] = {} if prevalence is None else {"prevalence": prevalence}
    for depth, n, _ in product(_each(depths), _each(n_samples), range(n_repeats)):
        if pilot is None:
            snps, truth = datasets.simulate_hu2013(n_snps, n, depth, random_state=rng, **changes)
        else:
            settings = _asm_settings(pilot, depth) | changes
            snps, truth = datasets.simulate_asm(n_snps, n, depth, random_state=rng, **settings)
        calls = clone(screener or ASMScreener()).fit_predict(snps)
        rows.append({"depth": depth, "n_samples": n, **metrics.call_rates(truth, calls)})
    return pd.DataFrame(rows).groupby(["depth", "n_samples"], as_index=False, sort=False).mean()


def _each(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) else [values]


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
        "sites_per_region": int(np.median(np.diff(pilot._design.offsets))),
    }


def _asm_settings(pilot: ASMScreener, depth: float) -> dict[str, Any]:
    if not hasattr(pilot, "prevalence_"):
        raise ValueError("pilot must be a fitted ASMScreener with model='empirical'.")
    learned, share, libraries = pilot.parameters_, pilot.prevalence_, pilot.libraries_.dropna()
    methylated = libraries["background"] + libraries["signal"]
    return {
        "prevalence": share[states.REF_ASM] + share[states.ALT_ASM],
        "methylated": share[states.METHYLATED]
        / (share[states.METHYLATED] + share[states.UNMETHYLATED]),
        "background": depth * (libraries["background"] / methylated).median(),
        "library_sd": np.log(methylated).std(ddof=0),
        "enrichment_sd": learned["log_enrichment_sd"],
        "sizes": (learned["background_size"], learned["signal_size"]),
        "allele_dose": learned["allele_dose"],
        "allele_fraction": pilot.allele_fraction_,
        "reference_share": learned["reference_share"],
        "overdispersion": learned["allelic_overdispersion"],
        "homozygote_error": learned["homozygote_error"],
        "personal": learned[["switched_off", "switched_on"]].mean(),
        "genotype_error": learned["false_heterozygote"],
    }
