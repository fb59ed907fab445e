"""Plots of methylation levels."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import auc, roc_curve

from skmeth._genome.contigs import plain_contig
from skmeth._layout import keys
from skmeth._layout.outputs import require_annotated
from skmeth.metrics import paired_levels
from skmeth.plotting._canvas import (
    BLUE,
    COLOURS,
    MARKERS,
    Axes,
    canvas,
    chosen_samples,
    legend,
    results_table,
    visible,
)


def along_locus(
    annotated: AnnData,
    chrom: str,
    start: int,
    end: int,
    *,
    samples: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Levels and their intervals, from :func:`skmeth.annotate`; by default of four samples."""
    require_annotated(annotated, levels=True)
    var = results_table(annotated, keys.CHROM)
    middle = var[keys.POS] if keys.POS in var else (var[keys.START] + 1 + var[keys.END]) / 2
    on_contig = var[keys.CHROM].astype("category").map(plain_contig, "ignore") == plain_contig(
        chrom
    )
    columns = np.flatnonzero(on_contig & (middle > start) & (middle <= end))
    if not len(columns):
        raise ValueError(f"Nothing lies in {chrom}:{start}-{end}. Choose another locus.")
    ax, x = canvas(ax, f"position on {chrom}", "methylation level"), middle.to_numpy()[columns]
    names = chosen_samples(annotated.obs_names, samples, 4)
    for name, colour, marker in zip(names, cycle(COLOURS), cycle(MARKERS)):
        row = annotated.obs_names.get_loc(name)
        level = np.asarray(annotated.X[row][columns])
        shown = visible(x, level)
        if "lower" in annotated.layers:
            ends = (
                np.asarray(annotated.layers[key][row][columns])[shown] for key in ("lower", "upper")
            )
            ax.vlines(x[shown], *ends, color=colour, alpha=0.3, rasterized=True)
        ax.plot(x[shown], level[shown], marker, ms=3, color=colour, label=name, rasterized=True)
    ax.set_ylim(-0.03, 1.03)
    ax.ticklabel_format(axis="x", style="plain", useOffset=False)
    ax.locator_params(axis="x", nbins=4)
    return legend(ax)


def against_reference(
    reference: pd.DataFrame, levels: pd.DataFrame, *, ax: Axes | None = None
) -> Axes:
    """The density of levels against a reference, both samples x regions, with their correlation."""
    known, found = paired_levels(reference, levels)
    ax = canvas(ax, "reference level", "estimated level")
    if len(known) < 5000:
        ax.plot(known, found, ".", ms=3, color=BLUE, alpha=0.5)
    else:
        cells, x, y = np.histogram2d(known, found, 60, [(0, 1), (0, 1)])
        ax.pcolormesh(x, y, np.where(cells > 0, cells, np.nan).T, norm="log", cmap="cividis_r")
    ax.plot([0, 1], [0, 1], "k:", label=f"r = {np.corrcoef(known, found)[0, 1]:.3f}")
    return legend(ax)


def roc(
    reference: pd.DataFrame,
    levels: pd.DataFrame,
    *,
    cut: float = 0.6,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve for reference levels above ``cut``. Call it again to add another method."""
    known, found = paired_levels(reference, levels)
    false, true, _ = roc_curve(known > cut, found)
    ax, shown = canvas(ax, "false positive rate", "true positive rate"), visible(false, true)
    n = len(ax.lines)
    style: dict[str, Any] = {
        "color": COLOURS[n % len(COLOURS)],
        "linestyle": ("-", "--", ":", "-.")[n % 4],
    }
    ax.plot(false[shown], true[shown], label=f"{label} AUC {auc(false, true):.3f}".strip(), **style)
    return legend(ax)


def prior(fitted: Any, *, samples: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """The distribution of levels that a quantifier learned; by default for six samples."""
    if not hasattr(fitted, "prior_"):
        raise ValueError("Give a fitted BayesMethylSeq or RRBSQuantifier with model='empirical'.")
    ax = canvas(ax, "methylation level", "density")
    names = chosen_samples(fitted.prior_.index, samples, len(COLOURS))
    for name, colour, dashes in zip(names, cycle(COLOURS), cycle(("-", "--", ":", "-."))):
        ax.plot(100 * fitted.prior_.loc[name], color=colour, linestyle=dashes, label=name)
    ax.set(yscale="log")
    return legend(ax)
