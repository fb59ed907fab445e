"""Compare results with a reference, and score searches by that.

A likelihood cannot tune an FDR, a filter or regions, and TPE has none. These can.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import roc_auc_score

from skmeth._parameters import check_option

__all__ = [
    "asm_scorer",
    "call_rates",
    "level_auc",
    "level_correlation",
    "level_error",
    "level_scorer",
    "paired_levels",
]


def paired_levels(reference: pd.DataFrame, levels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Pair the levels of two tables.

    Parameters
    ----------
    reference, levels : DataFrame of shape (n_samples, n_regions)
        Known and estimated levels, from 0 to 1. The cells that both have are matched by name.

    Returns
    -------
    known, found : ndarray of shape (n_cells,)

    Examples
    --------
    >>> import pandas as pd
    >>> known = pd.DataFrame({"a": [0.0, 0.5], "b": [0.75, 1.0]})
    >>> paired_levels(known, known[["b"]] / 2)
    (array([0.75, 1.  ]), array([0.375, 0.5  ]))
    """
    known, found = (t.to_numpy(float).ravel() for t in reference.align(levels, join="inner"))
    both = ~np.isnan(known + found)
    if not both.any():
        raise ValueError(
            "The reference and the levels have no cell in common. Both must be samples x regions, "
            f"named alike: {list(reference.columns[:2])} against {list(levels.columns[:2])}."
        )
    if known[both].max() > 1:
        raise ValueError("The reference has levels above 1. Give fractions, not percentages.")
    return known[both], found[both]


def level_error(reference: pd.DataFrame, levels: pd.DataFrame) -> float:
    """The mean squared error.

    Parameters
    ----------
    reference, levels : DataFrame of shape (n_samples, n_regions)
        Known and estimated levels, from 0 to 1. The cells that both have are matched by name.

    Returns
    -------
    float

    Examples
    --------
    >>> import pandas as pd
    >>> known = pd.DataFrame({"a": [0.0, 0.5], "b": [0.75, 1.0]})
    >>> level_error(known, known + 0.5)
    0.25
    """
    return float(np.mean(np.subtract(*paired_levels(reference, levels)) ** 2))


def level_correlation(reference: pd.DataFrame, levels: pd.DataFrame) -> float:
    """Pearson's correlation.

    Parameters
    ----------
    reference, levels : DataFrame of shape (n_samples, n_regions)
        Known and estimated levels, from 0 to 1. The cells that both have are matched by name.

    Returns
    -------
    float

    Examples
    --------
    >>> import pandas as pd
    >>> known = pd.DataFrame({"a": [0.0, 0.5], "b": [0.75, 1.0]})
    >>> round(level_correlation(known, 1 - known), 6)
    -1.0
    """
    return float(np.corrcoef(*paired_levels(reference, levels))[0, 1])


def level_auc(reference: pd.DataFrame, levels: pd.DataFrame, cut: float = 0.6) -> float:
    """The area under the ROC curve for telling methylated regions from the others.

    Parameters
    ----------
    reference, levels : DataFrame of shape (n_samples, n_regions)
        Known and estimated levels, from 0 to 1. The cells that both have are matched by name.
    cut : float, default=0.6
        The reference level above which a region is methylated; Wu et al.'s by default.

    Returns
    -------
    float

    Examples
    --------
    >>> import pandas as pd
    >>> known = pd.DataFrame({"a": [0.0, 0.5], "b": [0.75, 1.0]})
    >>> level_auc(known, known / 2)
    1.0
    """
    known, found = paired_levels(reference, levels)
    return float(roc_auc_score(known > cut, found))


def call_rates(truth: pd.Series, calls: pd.Series) -> pd.Series:
    """Sensitivity, specificity, realised ``fdr``, ``false_omission`` rate and ``f1`` of calls.

    Parameters
    ----------
    truth, calls : Series of bool
        Sites are matched by name. One that was filtered out is not called; one without a label is
        ignored.

    Returns
    -------
    Series
        ``fdr`` and ``false_omission`` are Hu et al.'s false positive and negative rates.

    Examples
    --------
    >>> import pandas as pd
    >>> truth, calls = pd.Series([True, True, False]), pd.Series([True, False, False])
    >>> float(call_rates(truth, calls)["sensitivity"])
    0.5
    """
    truth = truth.dropna().astype(bool)
    if not truth.index.isin(calls.index).any():
        raise ValueError("The labels and the calls have no site in common. Index both by name.")
    called = calls.reindex(truth.index, fill_value=False).astype(bool)
    hits, false = (truth & called).sum(), (~truth & called).sum()
    rates = {
        "sensitivity": hits / max(truth.sum(), 1),
        "specificity": 1 - false / max((~truth).sum(), 1),
        "fdr": false / max(called.sum(), 1),
        "false_omission": (truth.sum() - hits) / max((~called).sum(), 1),
        "f1": 2 * hits / max(truth.sum() + called.sum(), 1),
    }
    return pd.Series(rates)


def _score_levels(
    reference: pd.DataFrame, metric: str, estimator: Any, X: AnnData, y: Any = None
) -> float:
    if metric == "auc":
        return level_auc(reference, getattr(estimator, "decision_function", estimator.predict)(X))
    if metric == "correlation":
        return level_correlation(reference, estimator.predict(X))
    return -level_error(reference, estimator.predict(X))


def _score_calls(truth: pd.Series, metric: str, estimator: Any, X: AnnData, y: Any = None) -> float:
    rate = call_rates(truth, estimator.predict(X))[metric]
    return float(-rate if metric == "fdr" else rate)


def level_scorer(reference: pd.DataFrame, metric: str = "error") -> Callable[..., float]:
    """Make a ``scoring=`` for quantifiers.

    Only cells with a level are scored, so a stricter filter wins by dropping the hard ones.

    Parameters
    ----------
    reference : DataFrame of shape (n_samples, n_regions)
        Known levels.
    metric : {"error", "correlation", "auc"}, default="error"
        The error is negated, so that higher is better.

    Returns
    -------
    callable
        ``scorer(estimator, X)``.

    Examples
    --------
    >>> from skmeth import TPEQuantifier, datasets
    >>> tags, truth = datasets.simulate_methylseq(200)
    >>> level_scorer(truth, "correlation")(TPEQuantifier().fit(tags), tags) > 0.9
    True
    """
    check_option("metric", metric, ("error", "correlation", "auc"))
    return partial(_score_levels, reference, metric)


def asm_scorer(truth: pd.Series, metric: str = "f1") -> Callable[..., float]:
    """Make a ``scoring=`` for calls.

    Parameters
    ----------
    truth : Series of bool
        Known ASM labels, by site.
    metric : {"f1", "sensitivity", "specificity", "fdr"}, default="f1"
        The FDR is negated, so that higher is better.

    Returns
    -------
    callable
        ``scorer(estimator, X)``.

    Examples
    --------
    >>> from skmeth import ASMScreener, datasets
    >>> snps, truth = datasets.simulate_hu2013(500)
    >>> asm_scorer(truth)(ASMScreener("published").fit(snps), snps) > 0.7
    True
    """
    check_option("metric", metric, ("f1", "sensitivity", "specificity", "fdr"))
    return partial(_score_calls, truth, metric)
