"""Colours, axes, and scatter plots that stay quick with a million points."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._extras import require
from skmeth._layout.annotations import frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes: TypeAlias = Any

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999"
)  # fmt: skip
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
MARKERS = "os^Dv<"
_MOST_ENTRIES = 24  # a longer legend would leave the plot no room
_GRID_CELLS = 400  # along each axis; a second point in one cell would not be seen


def canvas(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        _, ax = require("matplotlib.pyplot").subplots(layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes) -> Axes:
    """Above the plot: searching a million points for a free corner is slow, and may fail."""
    if len(ax.get_legend_handles_labels()[1]) > _MOST_ENTRIES:
        return ax
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize="small")
    return ax


def visible(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The positions of one finite point from each cell of a fine grid."""
    at = np.flatnonzero(np.isfinite(x + y))
    if len(at) < _GRID_CELLS:
        return at
    i, j = (np.rint((v - v.min()) / (np.ptp(v) or 1) * _GRID_CELLS) for v in (x[at], y[at]))
    return at[~pd.Index(i * (_GRID_CELLS + 1) + j).duplicated()]


def scatter_calls(
    ax: Axes, x: np.ndarray, y: np.ndarray, called: pd.Series, label: str, log_x: bool = False
) -> Axes:
    spaced = np.log(x) if log_x else x
    for rows, colour, marker, name in (
        (~called.to_numpy(), GREY, ".", "not called"),
        (called.to_numpy(), RED, "^", f"{label} ({called.sum():,})"),
    ):
        shown = np.flatnonzero(rows)[visible(spaced[rows], y[rows])]
        ax.plot(x[shown], y[shown], marker, color=colour, ms=4, mew=0, label=name, rasterized=True)
    return legend(ax)


def results_table(source: Any, *columns: str) -> pd.DataFrame:
    """The results in a fitted estimator, an annotated AnnData, or the table itself."""
    table = (
        frame(source.var) if isinstance(source, AnnData) else getattr(source, "results_", source)
    )
    absent = [key for key in columns if key not in getattr(table, "columns", ())]
    if absent:
        raise ValueError(
            f"The results lack {absent}. Fit first, or give skmeth.annotate's AnnData, of an "
            "estimator that this plot is for."
        )
    return table


def chosen_samples(names: pd.Index, samples: Sequence[str] | None, most: int) -> list[str]:
    unknown = pd.Index(samples or []).difference(names)
    if len(unknown):
        raise ValueError(f"'{unknown[0]}' is not a sample. Choose among {list(names[:8])}.")
    return list(samples or names[:most])
