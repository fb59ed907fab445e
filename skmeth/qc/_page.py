"""The table of samples, as a page of plots."""

import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skmeth._extras import require
from skmeth.plotting._canvas import (
    BLUE,
    GREEN,
    GREY,
    MARKERS,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Axes,
    canvas,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure
else:
    Figure: TypeAlias = Any

_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY)  # red is for flags
_MOST_NAMED = 12  # more names would cover one another
_MOST_ON_AXIS = 30
_NEEDED = ("flags", "reads", "sites_covered", "mean_level", "conversion", "agreement", "map_x")


class _Panel(NamedTuple):
    x: str | None  # a column; None puts the samples side by side
    y: str


_PANELS = (
    _Panel("reads", "sites_covered"),
    _Panel(None, "mean_level"),
    _Panel(None, "conversion"),
    _Panel("depth", "agreement"),
    _Panel("agreement_own_group", "agreement_other_group"),
    _Panel("map_x", "map_y"),
)
# On a narrower axis, samples that are all alike would seem to differ.
_LEAST_SPANS = {"mean_level": 0.1, "conversion": 0.01, "agreement": 0.05}
_TITLES = {
    "agreement": "agreement with the others",
    "agreement_own_group": "agreement with its own group",
    "agreement_other_group": "agreement with the closest other group",
    "map_x": "map, first axis",
    "map_y": "map, second axis",
}


def plot_samples(table: pd.DataFrame) -> Figure:
    """Draw the table of samples as one page, with the flagged samples ringed and listed.

    Parameters
    ----------
    table : DataFrame
        From :func:`check_samples`, or some of its rows. What the assay cannot show is not drawn.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> from skmeth import datasets, qc
    >>> cpgs, _ = datasets.simulate_groups(1000)
    >>> figure = qc.plot_samples(qc.check_samples(cpgs, "group"))
    >>> figure.get_suptitle()
    '8 samples, 0 flagged'
    """
    if not isinstance(table, pd.DataFrame) or not set(_NEEDED) <= set(table.columns):
        raise ValueError("Give the table from skmeth.qc.check_samples, with all its columns.")
    table = table.assign(flags=table["flags"].fillna(""))  # as it comes back from a CSV file
    if "group" in table:
        table = table.sort_values("group", kind="stable")
    panels = [panel for panel in _PANELS if panel.y in table and table[panel.y].notna().any()]
    n_columns = 2 if len(panels) == 4 else min(len(panels), 3)
    n_rows = -(-len(panels) // n_columns)
    notes = _notes(table["flags"], width=50 * n_columns)
    heights = [*[3.4] * n_rows, 0.1 + 0.17 * len(notes)]
    figure = require("matplotlib.pyplot").figure(
        figsize=(4 * n_columns + 1, sum(heights)), layout="constrained"
    )
    grid = figure.add_gridspec(n_rows + 1, n_columns, height_ratios=heights)
    for i, panel in enumerate(panels):
        _draw(figure.add_subplot(grid[divmod(i, n_columns)]), table, panel)
    foot = figure.add_subplot(grid[-1, :])
    foot.set_axis_off()
    foot.text(0, 1, "\n".join(notes), va="top", fontsize="small", parse_math=False)
    handles, names = figure.axes[0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, names, loc="outside right upper", frameon=False)
    figure.suptitle(f"{len(table):,} samples, {(table['flags'] != '').sum():,} flagged")
    return figure


def _notes(flags: pd.Series, width: int) -> list[str]:
    flagged = flags[flags != ""]
    notes = [f"{name}: {words}" for name, words in flagged.iloc[:_MOST_NAMED].items()]
    if len(flagged) > _MOST_NAMED:
        notes.append(f"and {len(flagged) - _MOST_NAMED:,} more, in the table")
    return [line for note in notes for line in textwrap.wrap(note, width)]


def _draw(ax: Axes, table: pd.DataFrame, panel: _Panel) -> None:
    xlabel, ylabel = (_TITLES.get(key, key.replace("_", " ")) for key in (panel.x or "", panel.y))
    canvas(ax, xlabel, ylabel)
    x = np.arange(len(table)) if panel.x is None else table[panel.x].to_numpy(float)
    y = table[panel.y].to_numpy(float)
    size = 6 if len(table) <= 100 else 3
    for rows, style in _styles(table):
        ax.plot(x[rows], y[rows], linestyle="none", ms=size, mew=0, **style)

    flagged = np.flatnonzero(table["flags"] != "")
    if len(flagged):
        ax.plot(x[flagged], y[flagged], "o", ms=2 * size, mfc="none", mec=RED, label="flagged")
    if panel.x is None and len(table) <= _MOST_ON_AXIS:
        ax.set_xticks(x, table.index, rotation=90, fontsize="x-small")
    elif len(flagged) <= _MOST_NAMED:
        for j in flagged[np.isfinite(x + y)[flagged]]:
            place: dict[str, Any] = {"xytext": (6, 6), "textcoords": "offset points"}
            ax.annotate(table.index[j], (x[j], y[j]), color=RED, fontsize="x-small", **place)
    if panel.x is None and len(table) > _MOST_ON_AXIS:
        ax.set(xticks=[], xlabel="samples")
    if panel.x in ("reads", "depth"):
        ax.set_xlim(0, 1.15 * x.max())
    if panel.x is not None:
        ax.locator_params("x", nbins=5)
    if panel.y in _LEAST_SPANS:
        low, high = ax.get_ylim()
        more = max(_LEAST_SPANS[panel.y] - (high - low), 0) / 2
        ax.set_ylim(low - more, high + more)
    if panel.y == "sites_covered":
        ax.set_ylim(0, 1.1 * y.max() + 1)
    if panel.x == "agreement_own_group":  # a sample above this line is closer to another group
        corner = np.nanmax(np.r_[x, y])
        ax.axline((corner, corner), slope=1, color=GREY, lw=0.8)


def _styles(table: pd.DataFrame) -> list[tuple[np.ndarray, dict[str, Any]]]:
    """The rows of each group, and how they are drawn."""
    if "group" not in table:
        return [(np.arange(len(table)), {"color": BLUE, "marker": "o"})]
    groups = pd.Categorical(table["group"]).remove_unused_categories()
    styles = []
    for g, name in enumerate(groups.categories):
        style = {"color": _COLOURS[g % len(_COLOURS)], "marker": MARKERS[g % len(MARKERS)]}
        label = {"label": str(name)} if g < _MOST_NAMED else {}
        styles.append((np.flatnonzero(groups.codes == g), style | label))
    if groups.isna().any():
        styles.append((np.flatnonzero(groups.isna()), {"color": GREY, "marker": "o"}))
    return styles
