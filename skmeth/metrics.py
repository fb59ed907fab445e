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
    """The cells that two samples x regions tables both have, matched by name, as flat arrays."""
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
    """The mean squared error."""
    return float(np.mean(np.subtract(*paired_levels(reference, levels)) ** 2))


def level_correlation(reference: pd.DataFrame, levels: pd.DataFrame) -> float:
    """Pearson's correlation."""
    return float(np.corrcoef(*paired_levels(reference, levels))[0, 1])


def level_auc(reference: pd.DataFrame, levels: pd.DataFrame, cut: float = 0.6) -> float:
    """The area under the ROC curve for reference levels above ``cut``, as in Wu et al."""
    known, found = paired_levels(reference, levels)
    return float(roc_auc_score(known > cut, found))


def call_rates(truth: pd.Series, calls: pd.Series) -> pd.Series:
    """Sensitivity, specificity, realised ``fdr``, ``false_omission`` rate and ``f1`` of calls.

    Sites are matched by name. One that was filtered out is not called; one without a label is
    ignored. ``fdr`` and ``false_omission`` are Hu et al.'s false positive and negative rates.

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
    """A ``scoring=`` for quantifiers: minus the ``"error"``, the ``"correlation"`` or ``"auc"``.

    Only cells with a level are scored, so a stricter filter wins by dropping the hard ones.
    """
    check_option("metric", metric, ("error", "correlation", "auc"))
    return partial(_score_levels, reference, metric)


def asm_scorer(truth: pd.Series, metric: str = "f1") -> Callable[..., float]:
    """A ``scoring=`` for calls: ``"f1"``, ``"sensitivity"``, ``"specificity"``, -``"fdr"``."""
    check_option("metric", metric, ("f1", "sensitivity", "specificity", "fdr"))
    return partial(_score_calls, truth, metric)
