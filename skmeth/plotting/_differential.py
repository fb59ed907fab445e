"""Plots of differences between groups."""

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator

from skmeth._layout import keys
from skmeth.plotting._canvas import Axes, canvas, results_table, scatter_calls


def volcano(results: BaseEstimator | AnnData | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot significance against the difference in level or the fold change, with calls marked.

    Parameters
    ----------
    results : DifferentialMethylation, DifferentialRegions, DataFrame or AnnData
        A fitted estimator, its ``results_``, or what :func:`skmeth.annotate` made of it. Regions
        that were searched for have no p-value, so their score is plotted.
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from skmeth import DifferentialMethylation, datasets, plotting
    >>> cpgs, _ = datasets.simulate_groups(500)
    >>> plotting.volcano(DifferentialMethylation().fit(cpgs, cpgs.obs["group"])).get_xlabel()
    'difference in level'
    """
    table = results_table(results, "differs")
    effect, name = "difference", "difference in level"
    if keys.LOG2_FOLD_CHANGE in table:
        effect, name = keys.LOG2_FOLD_CHANGE, "log2 fold change"
    if keys.TESTED_REGION in table:  # a region is one point, however many sites repeat its results
        table = table.drop_duplicates(keys.TESTED_REGION)
    if "pvalue" not in table and "score" in table:
        height, label = table["score"].to_numpy(), "score"
    else:
        pvalue = results_table(table, "pvalue")["pvalue"].to_numpy()
        height, label = -np.log10(np.maximum(pvalue, 1e-300)), "-log10 p"
    difference = results_table(table, effect)[effect].to_numpy()
    ax = canvas(ax, name, label)
    return scatter_calls(ax, difference, height, table["differs"], "differs")
