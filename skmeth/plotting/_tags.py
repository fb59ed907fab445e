"""The plot of tag libraries' size factors."""

import numpy as np
from anndata import AnnData

from skmeth._estimators.tags.levels import TagQuantifier
from skmeth._kernels.distributions import ratio
from skmeth._layout import keys
from skmeth._layout.regions import sum_regions
from skmeth.plotting._canvas import (
    BLUE,
    RED,
    Axes,
    canvas,
    legend,
)


def size_factors(fitted: TagQuantifier, X: AnnData, *, ax: Axes | None = None) -> Axes:
    """Each library's HpaII/MspI ratios in its deeper regions, with its size factor marked.

    The mark should sit at the upper mode, which is that of the unmethylated regions.
    """
    members, offsets, _ = fitted._design
    block = fitted._fitted_counts(X).take(members)
    hpaii, mspi = np.broadcast_arrays(
        *(sum_regions(block[k], offsets) for k in (keys.TOTAL, keys.MSPI))
    )
    factors = fitted.size_factors_.reindex(X.obs_names).to_numpy()
    if np.isnan(factors).all():
        raise ValueError("None of these samples has a size factor. Give those that were fitted.")
    edges = np.linspace(0, 2 * np.nanmax(factors), 81)
    ax = canvas(ax, "HpaII tags / MspI tags", "")
    for j, (y, x) in enumerate(zip(hpaii, mspi, strict=True)):
        if x.any():
            height = np.sqrt(np.histogram(ratio(y, x)[x >= np.median(x[x > 0])], edges)[0])
            ax.stairs(
                j - 0.9 * height / max(height.max(), 1), edges, baseline=j, fill=True, color=BLUE
            )
    rows = np.arange(X.n_obs)
    ax.vlines(factors, rows, rows - 0.9, color=RED, linewidth=2, label="size factor")
    step = 1 + X.n_obs // 25
    ax.set_yticks(rows[::step] - 0.3, X.obs_names[::step], fontsize="small")
    ax.set_ylim(X.n_obs - 0.9, -1)
    return legend(ax)
