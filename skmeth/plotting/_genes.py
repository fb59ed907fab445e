"""A track of genes, or of any named intervals."""

import re

import numpy as np
import pandas as pd

from skmeth._layout import keys
from skmeth._layout.sites import among_contigs, table_intervals
from skmeth.io._tables.intervals import read_intervals
from skmeth.io._tables.table import Source
from skmeth.plotting._canvas import Axes

_LABEL_ROOM = 0.2  # of the view's width: what a short gene keeps free for its name
_MOST_ROWS = 8
_BLOCKS = re.compile(r"\d+(,\d+)*,?")
_INK = "#333333"


def genes_in_view(genes: Source, chrom: str, start: int, end: int) -> pd.DataFrame:
    """Those that overlap the view, each with a ``row`` in which it overlaps no other."""
    table = read_intervals(genes, details=(keys.STRAND, "blockSizes", "blockStarts"))
    bounds = table_intervals(table)
    on_contig = among_contigs(bounds.chrom, [chrom])
    if not on_contig.any():
        raise ValueError(
            f"genes has nothing on {chrom}; its contigs are such as "
            f"{list(bounds.chrom.categories[:3])}. Name them as the counts do, or leave genes out."
        )
    table = table[on_contig & (bounds.start < end) & (bounds.end > start)]
    table = table.drop_duplicates([keys.START, keys.END]).sort_values(keys.START, kind="stable")
    free_from = np.full(_MOST_ROWS, -np.inf)
    rows = []
    for first, last in table[[keys.START, keys.END]].clip(start, end).to_numpy():
        rows.append(int(np.argmax(free_from < first)) if (free_from < first).any() else -1)
        if rows[-1] >= 0:
            free_from[rows[-1]] = max(last, first + _LABEL_ROOM * (end - start))
    return table.assign(row=np.array(rows, int))


def draw_genes(ax: Axes, genes: pd.DataFrame, start: int, end: int) -> None:
    """Exons are boxes, and arrows point along the strand, if the table has BED's columns."""
    for gene in genes[genes["row"] >= 0].to_dict("records"):
        first, last, height = max(gene[keys.START], start), min(gene[keys.END], end), -gene["row"]
        ax.hlines(height, first, last, color=_INK, lw=0.8)
        ax.broken_barh(_exons(gene), (height - 0.15, 0.3), color=_INK, lw=0)
        if marker := {"+": "4", "-": "3"}.get(gene.get(keys.STRAND, ".")):
            at = np.arange(first, last, (end - start) / 25)[1:]
            ax.plot(at, np.full(len(at), height), marker, color=_INK, ms=5, mew=0.6)
        if pd.notna(name := gene.get(keys.NAME)):
            ax.text(first, height + 0.2, str(name), size="x-small", parse_math=False, clip_on=True)
    if n_hidden := int((genes["row"] < 0).sum()):
        ax.text(1, 0, f"and {n_hidden} more", size="x-small", ha="right", transform=ax.transAxes)
    ax.set(ylim=(-genes["row"].max() - 0.5, 0.9), yticks=[])
    ax.spines["left"].set_visible(False)


def _exons(gene: dict) -> list[tuple[int, int]]:
    """Each one's start and length."""
    # Other formats, such as bedMethyl, start as BED does and have other things in these columns.
    if not all(_BLOCKS.fullmatch(str(gene.get(key))) for key in ("blockStarts", "blockSizes")):
        return [(gene[keys.START], gene[keys.END] - gene[keys.START])]
    starts, sizes = (str(gene[key]).strip(",").split(",") for key in ("blockStarts", "blockSizes"))
    return [(gene[keys.START] + int(at), int(size)) for at, size in zip(starts, sizes, strict=True)]
