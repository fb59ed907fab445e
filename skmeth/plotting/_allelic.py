"""The reads of one locus, by allele."""

import numpy as np
import pandas as pd

from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._parameters import check_whole
from skmeth.plotting._canvas import BLUE, GREY, MARKERS, RED, Axes, canvas, legend

_COLUMNS = ("read", "allele", keys.CHROM, keys.POS, "methylated")
_READS_HEIGHT = 2.2  # of the rows of reads together, where the levels above them take 1
_MARGIN = 0.15  # between the two
_CPGS_SMOOTHED = 5  # in the running level; a single CpG's is noisy at 10 reads
_SIZES = 1.5, 6.0  # of a call's circle, in points
_HEIGHT_POINTS = 190  # about what the rows take up in a figure of the default size


def reads_by_allele(calls: pd.DataFrame, *, max_reads: int = 40, ax: Axes | None = None) -> Axes:
    """Plot a locus's reads by allele, with each CpG filled if it is methylated.

    Above them is each allele's level: a point at each CpG, and a line for five CpGs together.

    Parameters
    ----------
    calls : DataFrame
        From :func:`skmeth.io.read_allelic_calls`.
    max_reads : int, default=40
        Of each allele. From more, these are drawn at random; the levels are of all.
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from skmeth import plotting
    >>> calls = pd.DataFrame({"read": [0, 0, 1, 1], "allele": list("AAGG"), "pos": [5, 9, 5, 9]})
    >>> calls = calls.assign(chrom="chr1", methylated=[True, True, False, False])
    >>> plotting.reads_by_allele(calls).get_xlabel()
    'position on chr1'
    """
    check_whole("max_reads", max_reads, 1)
    absent = [key for key in _COLUMNS if key not in getattr(calls, "columns", ())]
    if absent or calls.empty:
        problem = f"lack the columns {absent}" if absent else "are empty"
        raise ValueError(f"The calls {problem}. Give the table of skmeth.io.read_allelic_calls.")
    allele = pd.Categorical(calls["allele"])
    if len(allele.categories) > 2 or calls[keys.CHROM].nunique() > 1:
        raise ValueError("The calls are of over two alleles, or of two contigs. Give one locus.")
    groups = [calls[allele == name] for name in allele.categories]
    shown = [_in_order(own, max_reads) for own in groups]
    n_rows = sum(map(len, shown)) + len(shown) - 1
    size = float(np.clip(_HEIGHT_POINTS / n_rows, *_SIZES))

    ax = canvas(ax, f"position on {calls[keys.CHROM].iloc[0]}", "")
    ticks, top = {0.0: "0%", 0.5: "50%", 1.0: "100%"}, 0
    for name, own, reads, colour, marker in zip(
        allele.categories, groups, shown, (BLUE, RED), MARKERS, strict=False
    ):
        heights = -_MARGIN - _READS_HEIGHT * (top + 0.5 + np.arange(len(reads))) / n_rows
        top += len(reads) + 1
        if len(reads):
            ticks[heights.mean()] = str(name)
        _draw_levels(ax, own, f"{name}: {own['read'].nunique()} reads", colour, marker)
        _draw_reads(ax, own, pd.Series(heights, reads), colour, size)
    ax.set_yticks(list(ticks), list(ticks.values()))
    ax.set_ylim(-_MARGIN - _READS_HEIGHT - 0.05, 1.05)
    ax.spines["left"].set_bounds(0, 1)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.locator_params(axis="x", nbins=5)
    return legend(ax)


def _in_order(calls: pd.DataFrame, max_reads: int) -> pd.Index:
    """The reads that are drawn, from the most methylated."""
    levels = calls.groupby("read")["methylated"].mean()
    levels = levels.iloc[subsample(len(levels), max_reads, 0)]
    return levels.sort_values(ascending=False, kind="stable").index


def _draw_levels(ax: Axes, calls: pd.DataFrame, label: str, colour: str, marker: str) -> None:
    sites = calls.groupby(keys.POS)["methylated"].agg(["sum", "size"])
    running = sites.rolling(_CPGS_SMOOTHED, min_periods=1, center=True).sum()
    ax.plot(sites.index, sites["sum"] / sites["size"], marker, color=colour, ms=3, alpha=0.4, mew=0)
    ax.plot(sites.index, running["sum"] / running["size"], color=colour, label=label)


def _draw_reads(ax: Axes, calls: pd.DataFrame, height: pd.Series, colour: str, size: float) -> None:
    calls = calls[calls["read"].isin(height.index)]
    spans = calls.groupby("read")[keys.POS].agg(["min", "max"])
    ax.hlines(height[spans.index], spans["min"], spans["max"], color=GREY, lw=0.5, zorder=1)
    for state, face in ((False, "white"), (True, colour)):
        own = calls[calls["methylated"] == state]
        ax.plot(own[keys.POS], height[own["read"]], "o", ms=size, mec=colour, mfc=face, mew=0.5)
