"""Plots of differences between groups."""

from typing import Any

import numpy as np

from skmeth.plotting._canvas import (
    Axes,
    canvas,
    results_table,
    scatter_calls,
)


def volcano(results: Any, *, ax: Axes | None = None) -> Axes:
    """Significance against difference, from a fitted ``DifferentialMethylation`` or its results."""
    table = results_table(results, "difference", "pvalue", "differs")
    height = -np.log10(np.maximum(table["pvalue"].to_numpy(), 1e-300))
    ax = canvas(ax, "difference in level", "-log10 p")
    return scatter_calls(ax, table["difference"].to_numpy(), height, table["differs"], "differs")
