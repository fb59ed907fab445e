"""The figure of one region."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import ndimage
from sklearn.base import BaseEstimator

from skmeth._assays.trials import find_assay_counts
from skmeth._kernels.distributions import ratio
from skmeth._layout import keys
from skmeth._layout.annotations import sample_column
from skmeth._layout.labels import Labels, refuse_other_order
from skmeth._layout.sites import among_contigs, find_coordinates, require_coordinates
from skmeth._parameters import check_whole
from skmeth.io._tables.table import Source
from skmeth.plotting._canvas import GREY, Axes, canvas, legend, results_table, visible
from skmeth.plotting._genes import draw_genes, genes_in_view
from skmeth.plotting._groups import Palette, palette

_LEAST_FLANK = 500  # bases
_MARGIN = 0.1  # of the sites' extent is shown beyond the outermost ones
_SMOOTHED = 1 / 20  # of the sites in view are in a running level
_LEAST_SMOOTHED = 3
_BREAK = 0.15  # of the view's width: a line is not drawn across a wider gap
_MOST_POINTS = 5000  # more would hide the lines
_FULL_DEPTH = 30  # reads, at which a point has its full size


class _Locus(NamedTuple):
    chrom: str
    start: int
    end: int


class _View(NamedTuple):
    """The sites in view, in order. Matrices are samples x sites."""

    pos: np.ndarray
    level: np.ndarray
    depth: np.ndarray


def region(
    counts: AnnData,
    locus: pd.Series | str,
    groups: Labels | str | None = None,
    *,
    calls: BaseEstimator | pd.DataFrame | None = None,
    genes: Source | None = None,
    flank: int | None = None,
    levels: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw every sample's levels over a region, with the coverage and genes under them.

    A point is a site in one sample, and is larger with more reads. A line is that sample's
    running level. The region is shaded.

    Parameters
    ----------
    counts : AnnData
        Bisulfite or tag counts, with coordinates.
    locus : Series or str
        A row of ``results_``, whose difference and q-value go in the title; or a place such as
        ``"chr1:1000-2000"``, 0-based and half-open as the rows' names are.
    groups : str, array-like, Series or mapping, optional
        An ``obs`` column, or labels as for ``y``. They, or a trait, colour the samples.
    calls : estimator or DataFrame, optional
        A fitted comparison or its ``results_``. Its other calls in view are shaded more lightly.
    genes : DataFrame or path, optional
        Named intervals, such as a BED file. With BED12's ``strand``, ``blockSizes`` and
        ``blockStarts``, they are drawn with arrows and exons.
    flank : int, optional
        The bases to show on each side. By default the region's length and at least 500, but
        only as far as there are sites, which in RRBS is seldom far.
    levels : DataFrame of shape (n_samples, n_sites), optional
        A quantifier's levels, in place of each site's proportion. Tag counts need them, from
        ``regions="site"``; their coverage is the control's.
    ax : matplotlib Axes, optional
        A subplot, whose space is shared among the panels. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The panel of levels.

    Examples
    --------
    >>> from skmeth import DifferentialRegions, datasets, plotting
    >>> cpgs, _ = datasets.simulate_regions(3000)
    >>> found = DifferentialRegions().fit(cpgs, cpgs.obs["group"]).results_
    >>> best = found.loc[found["score"].idxmax()]
    >>> plotting.region(cpgs, best, "group").get_ylabel()
    'methylation level'
    """
    place = _read_locus(locus)
    reach = max(place.end - place.start, _LEAST_FLANK) if flank is None else flank
    check_whole("flank", reach, 0)
    span = _Locus(place.chrom, max(place.start - reach, 0), place.end + reach)
    view = _read_view(counts, span, levels)
    shown = _less_empty_ends(span, place, view.pos) if flank is None else span
    if isinstance(groups, str):
        groups = sample_column(counts, groups, "groups").to_numpy()
    refuse_other_order(groups, counts, "groups")
    colours = palette(groups, counts.obs_names)
    in_view = pd.DataFrame() if genes is None else genes_in_view(genes, *shown)
    others = [] if calls is None else _calls_in_view(calls, shown)

    panels = _stack(canvas(ax, "", "methylation level"), in_view)
    _draw_levels(panels[0], view, colours, span)
    _draw_coverage(panels[1], view, colours, span)
    if len(in_view):
        draw_genes(panels[2], in_view, shown.start, shown.end)
    for panel in panels[:2]:
        panel.axvspan(place.start, place.end + 1, color=GREY, alpha=0.25, lw=0, zorder=0)
        for start, end in others:
            panel.axvspan(start, end + 1, color=GREY, alpha=0.1, lw=0, zorder=0)
    panels[-1].set(xlim=(shown.start, shown.end + 1), xlabel=f"position on {place.chrom}")
    panels[-1].xaxis.set_major_formatter("{x:,.0f}")
    panels[-1].locator_params(axis="x", nbins=4)
    if isinstance(locus, pd.Series) and {"difference", "qvalue"} <= set(locus.index):
        title = f"difference {locus['difference']:+.2g}, q = {locus['qvalue']:.2g}"
        panels[0].set_title(title, loc="right", size="small")
    return legend(panels[0])


def _read_locus(locus: pd.Series | str) -> _Locus:
    if isinstance(locus, pd.Series) and {keys.CHROM, keys.START, keys.END} <= set(locus.index):
        return _Locus(str(locus[keys.CHROM]), int(locus[keys.START]), int(locus[keys.END]))
    if isinstance(locus, str) and (found := re.fullmatch(r"(.+):(\d[\d,]*)-(\d[\d,]*)", locus)):
        start, end = (int(number.replace(",", "")) for number in found.groups()[1:])
        if start < end:
            return _Locus(found[1], start, end)
    raise ValueError(
        "locus must be one row of results_, as from results_.loc[name], or a place with its start "
        "before its end, such as 'chr1:1000-2000'."
    )


def _read_view(adata: AnnData, span: _Locus, levels: pd.DataFrame | None) -> _View:
    counts = find_assay_counts(adata, None, mc_layer=keys.MC, control=keys.MSPI, n_jobs=1)
    places = require_coordinates(find_coordinates(adata), "A figure of a region")
    first, last = places.locate(pd.Series([span.chrom] * 2), np.array(span[1:]))
    columns = np.flatnonzero((places.loci > first) & (places.loci <= last))
    if not len(columns):
        raise ValueError(
            f"No site lies in {span.chrom}:{span.start}-{span.end}. Choose another locus."
        )
    columns = columns[np.argsort(places.loci[columns], kind="stable")]
    block = counts.take(columns)
    depth = np.broadcast_to(block.get(keys.MSPI, block[keys.TOTAL]), block[keys.TOTAL].shape)
    pos = places.loci[columns] - first + span.start
    if levels is not None:
        shown = levels.reindex(index=adata.obs_names, columns=adata.var_names[columns])
        if shown.isna().all(axis=None):
            raise ValueError(
                "levels has none of these samples and sites. Give the DataFrame of a quantifier "
                "with regions='site'."
            )
        return _View(pos, shown.to_numpy(float), depth)
    if keys.MC not in block:
        raise ValueError(
            "Tag counts have no proportions to draw. Give "
            "levels=BayesMethylSeq(regions='site').fit_transform(tags)."
        )
    return _View(pos, ratio(block[keys.MC], depth), depth)


def _less_empty_ends(span: _Locus, place: _Locus, pos: np.ndarray) -> _Locus:
    """The part of ``span`` that holds the locus and the sites, with a margin."""
    start, end = min(place.start, int(pos[0]) - 1), max(place.end, int(pos[-1]))
    margin = int(np.ceil(_MARGIN * (end - start)))
    return _Locus(span.chrom, max(start - margin, span.start), min(end + margin, span.end))


def _calls_in_view(calls: BaseEstimator | pd.DataFrame, span: _Locus) -> list[list[int]]:
    table = results_table(calls, keys.CHROM, keys.START, keys.END, "differs")
    table = table[
        table["differs"] & (table[keys.START] < span.end) & (table[keys.END] > span.start)
    ]
    on_contig = among_contigs(pd.Categorical(table[keys.CHROM]), [span.chrom])
    return table.loc[on_contig, [keys.START, keys.END]].to_numpy().tolist()


def _stack(ax: Axes, genes: pd.DataFrame) -> list[Axes]:
    """Share the space of ``ax`` with panels for the coverage and any genes."""
    heights = [4.0, 1.0]
    if len(genes):
        heights.append(0.6 + 0.4 * genes["row"].max())
    space = ax.get_subplotspec()
    if space is None:
        raise ValueError("ax must be a subplot, as from plt.subplots, so that it can be divided.")
    grid = space.subgridspec(len(heights), 1, height_ratios=heights, hspace=0.03)
    ax.set_subplotspec(grid[0])
    panels = [ax]
    for row, label in zip(range(1, len(heights)), ("reads", ""), strict=False):
        panels[-1].tick_params(labelbottom=False)
        panels.append(canvas(ax.figure.add_subplot(grid[row], sharex=ax), "", label))
    return panels


def _draw_levels(ax: Axes, view: _View, colours: Palette, span: _Locus) -> None:
    has_points = np.isfinite(view.level).sum() <= _MOST_POINTS
    for level, depth, colour in zip(view.level, view.depth, colours.colours, strict=True):
        known = np.isfinite(level)
        pos, level, weight = view.pos[known], level[known], np.clip(depth[known], 1, _FULL_DEPTH)
        if has_points:
            ax.scatter(pos, level, 16 * weight / _FULL_DEPTH, color=colour, alpha=0.35, lw=0)
        ax.plot(*_running(pos, level, weight, span), color=colour, lw=1.2, alpha=0.9)
    for name, colour in colours.key.items():
        ax.plot([], [], color=colour, label=name)
    ax.set_ylim(-0.03, 1.03)


def _draw_coverage(ax: Axes, view: _View, colours: Palette, span: _Locus) -> None:
    for depth, colour in zip(view.depth, colours.colours, strict=True):
        line = _running(view.pos, depth, np.ones(len(depth)), span)
        ax.plot(*line, color=colour, lw=0.7, alpha=0.8)
    sites = view.pos[visible(view.pos, np.zeros(len(view.pos)))]
    ax.plot(sites, np.zeros(len(sites)), marker=2, ls="", color="black", ms=3, mew=0.5)
    ax.set_ylim(bottom=0)


def _running(
    pos: np.ndarray, values: np.ndarray, weight: np.ndarray, span: _Locus
) -> tuple[np.ndarray, np.ndarray]:
    """A weighted mean over neighbouring sites. At a wide gap, NaN breaks the line."""
    n_sites = max(int(_SMOOTHED * len(pos)), _LEAST_SMOOTHED) | 1
    breaks = np.flatnonzero(np.diff(pos) > _BREAK * (span.end - span.start)) + 1
    runs = np.split(np.array([values * weight, weight], float), breaks, axis=1)
    sums = np.hstack([ndimage.uniform_filter1d(run, n_sites, mode="constant") for run in runs])
    line = np.insert([pos, sums[0] / sums[1]], breaks, np.nan, axis=1)
    return line[0], line[1]
