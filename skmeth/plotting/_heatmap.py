"""Regions by samples."""

import numpy as np
import pandas as pd

from skmeth._extras import require
from skmeth._layout.labels import Labels
from skmeth.plotting._canvas import GREY, Axes, canvas, legend
from skmeth.plotting._groups import palette

_MOST_LABELS = 40  # along either axis
_BAR = 0.03  # of the height, for the groups


def region_heatmap(
    levels: pd.DataFrame, groups: Labels | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the level of each region in each sample. A cell without one is grey.

    Parameters
    ----------
    levels : DataFrame of shape (n_samples, n_regions)
        From a quantifier, such as ``RRBSQuantifier(regions=calls).fit_transform(cpgs)``.
    groups : array-like, Series or mapping, optional
        Labels or a trait, as for ``y``. Samples are sorted and marked by them. Regions are sorted
        by their most and least methylated groups, and then by level. Else both keep their order.
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from skmeth import DifferentialRegions, RRBSQuantifier, datasets, plotting
    >>> cpgs, _ = datasets.simulate_regions(3000)
    >>> calls = DifferentialRegions().fit(cpgs, cpgs.obs["group"]).results_.query("differs")
    >>> levels = RRBSQuantifier(regions=calls).fit_transform(cpgs)
    >>> plotting.region_heatmap(levels, cpgs.obs["group"]).images[0].get_size() == levels.T.shape
    True
    """
    if not isinstance(levels, pd.DataFrame) or levels.empty:
        raise ValueError("Give a quantifier's DataFrame of levels, with at least one region.")
    numeric = all(map(pd.api.types.is_numeric_dtype, set(levels.dtypes)))
    if not numeric or ((levels < 0) | (levels > 1)).any(axis=None):
        raise ValueError(
            "Some values are not from 0 to 1. Give levels, as from "
            "RRBSQuantifier(regions=calls).fit_transform(cpgs)."
        )
    colours = None if groups is None else palette(groups, levels.index)
    if colours is not None:
        levels = levels.iloc[colours.order, _by_pattern(levels, colours.sides)]
    n_samples, n_regions = levels.shape

    ax = canvas(ax, "", f"{n_regions:,} regions")
    shades = require("matplotlib").colormaps["RdYlBu_r"].with_extremes(bad=GREY)
    # Cells are not blended: the mean of two regions' levels belongs to neither.
    image = ax.imshow(levels.T, shades, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="methylation level", shrink=0.6)
    for axis, names, angle in ((ax.xaxis, levels.index, 90), (ax.yaxis, levels.columns, 0)):
        shown = names if len(names) <= _MOST_LABELS else names[:0]
        axis.set_ticks(range(len(shown)), shown, rotation=angle, size="x-small", parse_math=False)
    ax.spines[:].set_visible(False)
    if colours is None:
        return ax
    height = _BAR * n_regions
    bottom = -0.5 - 1.3 * height
    ax.bar(range(n_samples), height, 1, bottom, color=colours.colours[colours.order])
    ax.set_ylim(n_regions - 0.5, bottom)
    for name, colour in colours.key.items():
        ax.plot([], [], "s", color=colour, label=name)
    return legend(ax)


def _by_pattern(levels: pd.DataFrame, sides: np.ndarray) -> np.ndarray:
    overall = levels.mean()
    means = levels.groupby(sides).mean().fillna(overall).to_numpy()
    return np.lexsort([overall, means.argmin(0), means.argmax(0)])
