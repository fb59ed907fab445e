"""The plot of methylation along reads."""

import numpy as np
from anndata import AnnData

from skmeth._layout import keys
from skmeth.plotting._canvas import BLUE, GREY, ORANGE, RED, Axes, canvas, chosen_samples, legend

_FEWEST_CALLS = 0.1  # of a curve's typical number; with fewer, a point is mostly noise


def mbias(X: AnnData, sample: str | None = None, *, ax: Axes | None = None) -> Axes:
    """One sample's methylation of CpGs by position in the read, with what was left out marked.

    The left half counts from the start of a read and the right half from its end, so that reads
    of any length line up. Each curve should be flat.

    Parameters
    ----------
    X : AnnData
        From :func:`skmeth.io.count_methylation`, on bisulfite reads.
    sample : str, optional
        By default, the first.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skmeth import io
    >>> text = "@SQ SN:1 LN:4\\nr 0 1 1 60 4M * 0 0 TGCG * XG:Z:CT"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fasta, sam = pathlib.Path(folder, "a.fa"), pathlib.Path(folder, "liver.sam")
    ...     _ = fasta.write_text(">1\\nCGCG\\n")
    ...     _ = sam.write_text(text.replace(" ", "\\t"))
    ...     cpgs = io.count_methylation(sam, fasta)
    >>> mbias(cpgs).get_ylabel()
    'Methylation of CpGs in liver'
    """
    if keys.MBIAS not in X.uns:
        raise ValueError("There is no uns['mbias']. Count bisulfite reads with count_methylation.")
    table = X.uns[keys.MBIAS]
    names = X.obs_names[X.obs_names.isin(table[keys.SAMPLE])]
    (name,) = chosen_samples(names, None if sample is None else [sample], 1)
    table = table[table[keys.SAMPLE] == name]
    table = table[table[keys.TOTAL] >= _FEWEST_CALLS * table[keys.TOTAL].median()]
    length = table[keys.POS].max()
    half = max((length + 1) // 2, table[keys.POS][~table[keys.KEPT]].to_numpy().max(initial=0))
    table = table[table[keys.POS] <= half]
    from_start = table[keys.READ_END] == 5
    x = table[keys.POS].where(from_start, 2 * half + 1 - table[keys.POS])
    level = table[keys.MC] / table[keys.TOTAL]

    ax = canvas(
        ax, "Bases from the read's start, and from its end", f"Methylation of CpGs in {name}"
    )
    for read, colour in ((1, BLUE), (2, ORANGE)):
        rows = x[table[keys.READ] == read].sort_values().index
        if len(rows):
            ax.plot(x[rows], level[rows], color=colour, label=f"read {read}")
    left_out = ~table[keys.KEPT]
    ax.plot(x[left_out], level[left_out], "x", color=RED, label="left out")
    ax.axvline(half + 0.5, color=GREY, linewidth=0.5)
    ticks = np.r_[1, np.arange(10, half - 2, 10 * (1 + half // 80))]
    ax.set_xticks(np.r_[ticks, 2 * half + 1 - ticks], [str(tick) for tick in np.r_[ticks, ticks]])
    ax.set_ylim(-0.02, 1.02)
    return legend(ax)
