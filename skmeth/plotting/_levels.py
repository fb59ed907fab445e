"""Plots of methylation levels."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator
from sklearn.metrics import auc, roc_curve

from skmeth._layout import keys
from skmeth._layout.outputs import require_annotated
from skmeth._layout.sites import among_contigs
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
from skmeth.plotting._groups import palette

_DASHES = ("-", "--", ":", "-.")


def along_locus(
    annotated: AnnData,
    chrom: str,
    start: int,
    end: int,
    *,
    samples: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw levels and their intervals along a stretch of the genome.

    Parameters
    ----------
    annotated : AnnData
        What :func:`skmeth.annotate` gives for a quantifier.
    chrom : str
    start, end : int
        0-based and half-open.
    samples : sequence of str, optional
        By default, all. :func:`region` colours them by group.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import skmeth
    >>> cpgs, _ = skmeth.datasets.simulate_rrbs(500)
    >>> levels = skmeth.annotate(skmeth.RRBSQuantifier().fit(cpgs), cpgs)
    >>> skmeth.plotting.along_locus(levels, "chr1", 0, 5000).get_xlabel()
    'position on chr1'
    """
    require_annotated(annotated, levels=True)
    var = results_table(annotated, keys.CHROM)
    middle = var[keys.POS] if keys.POS in var else (var[keys.START] + 1 + var[keys.END]) / 2
    on_contig = among_contigs(pd.Categorical(var[keys.CHROM]), [chrom])
    columns = np.flatnonzero(on_contig & (middle > start) & (middle <= end))
    if not len(columns):
        raise ValueError(f"Nothing lies in {chrom}:{start}-{end}. Choose another locus.")
    ax = canvas(ax, f"position on {chrom}", "methylation level")
    x = middle.to_numpy()[columns]
    names = chosen_samples(annotated.obs_names, samples, annotated.n_obs)
    for name, colour, marker in zip(names, palette(None, pd.Index(names)).colours, cycle(MARKERS)):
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
    """Draw levels against a reference, with their correlation.

    Parameters
    ----------
    reference, levels : DataFrame of shape (n_samples, n_regions)
        Known and estimated levels, matched by name.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import skmeth
    >>> cpgs, truth = skmeth.datasets.simulate_rrbs(500)
    >>> levels = skmeth.RRBSQuantifier().fit_transform(cpgs)
    >>> skmeth.plotting.against_reference(truth, levels).get_xlabel()
    'reference level'
    """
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
    """Draw the ROC curve of levels. Call it again on the same axes to add another method.

    Parameters
    ----------
    reference, levels : DataFrame of shape (n_samples, n_regions)
        Known and estimated levels, matched by name.
    cut : float, default=0.6
        Reference levels above this count as methylated.
    label : str, optional
        The method's name in the legend.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import skmeth
    >>> cpgs, truth = skmeth.datasets.simulate_rrbs(500)
    >>> levels = skmeth.RRBSQuantifier().fit_transform(cpgs)
    >>> skmeth.plotting.roc(truth, levels).get_ylabel()
    'true positive rate'
    """
    known, found = paired_levels(reference, levels)
    false, true, _ = roc_curve(known > cut, found)
    ax = canvas(ax, "false positive rate", "true positive rate")
    shown = visible(false, true)
    n_drawn = len(ax.lines)
    ax.plot(
        false[shown],
        true[shown],
        color=COLOURS[n_drawn % len(COLOURS)],
        linestyle=_DASHES[n_drawn % len(_DASHES)],
        label=f"{label} AUC {auc(false, true):.3f}".strip(),
    )
    return legend(ax)


def prior(
    fitted: BaseEstimator, *, samples: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the distribution of levels that a quantifier learned.

    Parameters
    ----------
    fitted : BayesMethylSeq or RRBSQuantifier
        With ``model="empirical"``.
    samples : sequence of str, optional
        By default, the first six.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import skmeth
    >>> cpgs, _ = skmeth.datasets.simulate_rrbs(500)
    >>> len(skmeth.plotting.prior(skmeth.RRBSQuantifier().fit(cpgs)).lines)
    4
    """
    if not hasattr(fitted, "prior_"):
        raise ValueError("Give a fitted BayesMethylSeq or RRBSQuantifier with model='empirical'.")
    ax = canvas(ax, "methylation level", "density")
    names = chosen_samples(fitted.prior_.index, samples, len(COLOURS))
    for name, colour, dashes in zip(names, cycle(COLOURS), cycle(_DASHES)):
        ax.plot(100 * fitted.prior_.loc[name], color=colour, linestyle=dashes, label=name)
    ax.set(yscale="log")
    return legend(ax)
