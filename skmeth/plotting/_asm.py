"""Plots of the ASM screen."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.contigs import plain_contig
from skmeth._layout import keys
from skmeth._layout.finding import find_counts
from skmeth.plotting._canvas import (
    BLUE,
    ORANGE,
    RED,
    Axes,
    canvas,
    legend,
    results_table,
    scatter_calls,
    visible,
)


def asm_along_genome(annotated: AnnData, *, ax: Axes | None = None) -> Axes:
    """Plot P(ASM) by position.

    Parameters
    ----------
    annotated : AnnData
        From :func:`skmeth.annotate` and a screener, with coordinates.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import skmeth
    >>> snps, _ = skmeth.datasets.simulate_asm(500)
    >>> screener = skmeth.ASMScreener("published").fit(snps)
    >>> asm_along_genome(skmeth.annotate(screener, snps)).get_xlabel()
    'chr1 (Mb)'
    """
    table = results_table(annotated, keys.CHROM, keys.POS, "p_asm", "asm")
    by_contig = table[keys.POS].groupby(table[keys.CHROM], observed=True)
    lengths = by_contig.max()
    lengths = lengths[sorted(lengths.index, key=_natural)]
    starts = lengths.cumsum() - lengths
    x = (table[keys.POS] + table[keys.CHROM].map(starts).astype(float)).to_numpy() / 1e6
    ax = canvas(ax, f"{lengths.index[0]} (Mb)" if len(lengths) == 1 else "contig", "P(ASM)")
    if len(lengths) > 1:
        shown = lengths[lengths > lengths.sum() / 100].index
        middles = (starts + lengths / 2)[shown] / 1e6
        ax.set_xticks(middles, map(plain_contig, shown), rotation=90, fontsize="x-small")
        for name in shown[1::2]:
            ax.axvspan(
                starts[name] / 1e6, (starts + lengths)[name] / 1e6, color="0.94", linewidth=0
            )
    return scatter_calls(ax, x, table["p_asm"].to_numpy(), table["asm"], "ASM")


def _natural(contig: str) -> tuple[float, str]:
    name = plain_contig(contig)
    return float(name) if name.isdigit() else np.inf, name


def fdr_curve(results: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the FDR to expect of each number of calls.

    Parameters
    ----------
    results : fitted estimator, DataFrame or AnnData
        One with q-values, its ``results_``, or the AnnData from :func:`skmeth.annotate`.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import skmeth
    >>> snps, _ = skmeth.datasets.simulate_asm(500)
    >>> screener = skmeth.ASMScreener("published").fit(snps)
    >>> fdr_curve(screener).get_xlabel()
    'calls'
    """
    table = results_table(results, "qvalue")
    qvalue = np.sort(table["qvalue"].dropna().to_numpy())
    n_calls = np.arange(1, len(qvalue) + 1)
    shown = visible(np.log(n_calls), qvalue)
    ax = canvas(ax, "calls", "false discovery rate")
    ax.plot(n_calls[shown], qvalue[shown], color=BLUE, label="expected")
    made = table.filter(["asm", "differs"]).to_numpy().sum()
    if made:
        ax.plot(made, qvalue[made - 1], "^", color=RED, label=f"{made:,} called")
    ax.set(xscale="log")
    return legend(ax)


def allele_share(results: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the heterozygotes' ALT share against their depth.

    Parameters
    ----------
    results : fitted ASMScreener, DataFrame or AnnData
        The screener, its ``results_``, or the AnnData from :func:`skmeth.annotate`.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import skmeth
    >>> snps, _ = skmeth.datasets.simulate_asm(500)
    >>> screener = skmeth.ASMScreener("published").fit(snps)
    >>> allele_share(screener).get_ylabel()
    'share on ALT'
    """
    table = results_table(results, "reads_het_ref", "reads_het_alt", "alt_share", "asm")
    table = table[table["alt_share"].notna()]
    depth = (table["reads_het_ref"] + table["reads_het_alt"]).to_numpy(float)
    ax = canvas(ax, "reads in heterozygotes", "share on ALT")
    ax.set(xscale="log")
    ax.axhline(0.5, color="k", linewidth=0.5)
    return scatter_calls(ax, depth, table["alt_share"].to_numpy(), table["asm"], "ASM", log_x=True)


def snp_reads(adata: AnnData, snp: str, *, ax: Axes | None = None) -> Axes:
    """Plot one SNP's reads on each allele, for each sample, by genotype.

    Parameters
    ----------
    adata : AnnData
        Allele counts, in the default layout.
    snp : str
        One of its ``var_names``.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import skmeth
    >>> snps, _ = skmeth.datasets.simulate_asm(500)
    >>> len(snp_reads(snps, snps.var_names[0]).patches)
    8
    """
    if snp not in adata.var_names:
        raise ValueError(f"'{snp}' is not a site. Give a name such as '{adata.var_names[0]}'.")
    counts = find_counts(adata, None, required={keys.ALT: keys.ALT, keys.GENOTYPE: keys.GENOTYPE})
    block = counts.take(np.flatnonzero(adata.var_names == snp))
    cells = pd.DataFrame({role: values[:, 0] for role, values in block.items()}, adata.obs_names)
    cells = cells.sort_values(keys.GENOTYPE, kind="stable")
    group = pd.factorize(cells[keys.GENOTYPE])[0]
    x, ref = np.arange(len(cells)) + group, cells[keys.TOTAL] - cells[keys.ALT]
    ax = canvas(ax, "", f"reads at {snp}")
    ax.bar(x, ref, color=BLUE, label="REF")
    ax.bar(x, cells[keys.ALT], bottom=ref, color=ORANGE, label="ALT")
    named = len(cells) <= 30
    ax.set_xticks(x if named else [], cells.index if named else [], rotation=90)
    ax.set_ylim(0, 1.15 * max(cells[keys.TOTAL].max(), 1))
    genotypes = cells[keys.GENOTYPE].to_numpy()
    for genotype in np.unique(genotypes):
        middle = x[genotypes == genotype].mean()
        text = ("REF/REF", "REF/ALT", "ALT/ALT", "no call")[genotype]
        ax.text(middle, 0.94, text, ha="center", color="0.3", transform=ax.get_xaxis_transform())
    return legend(ax)
