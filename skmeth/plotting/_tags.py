"""The plot of tag libraries' size factors."""

import numpy as np
from anndata import AnnData

from skmeth._estimators.tags.base import TagQuantifier
from skmeth.plotting._canvas import BLUE, RED, Axes, canvas, legend

_ROW_HEIGHT = 0.9
_MAX_LABELS = 25


def size_factors(fitted: TagQuantifier, X: AnnData, *, ax: Axes | None = None) -> Axes:
    """Each library's HpaII/MspI ratios in its deeper regions, with its size factor marked.

    The mark should sit at the upper mode, which is that of the unmethylated regions. A bar
    across it spans two SDs of an estimated size factor each way.

    Parameters
    ----------
    fitted : TPEQuantifier or BayesMethylSeq
    X : AnnData of shape (n_samples, n_sites)
        Samples of the fit.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from skmeth import TPEQuantifier, datasets
    >>> tags, _ = datasets.simulate_methylseq(300, n_samples=2)
    >>> size_factors(TPEQuantifier().fit(tags), tags).get_xlabel()
    'HpaII tags / MspI tags'
    """
    hpaii, mspi = fitted.region_tags(X)
    factors = fitted.size_factors_.reindex(X.obs_names).to_numpy()
    if np.isnan(factors).all():
        raise ValueError("None of these samples has a size factor. Give those that were fitted.")
    edges = np.linspace(0, 2 * np.nanmax(factors), 81)
    ax = canvas(ax, "HpaII tags / MspI tags", "")
    for row, (y, x) in enumerate(zip(hpaii.to_numpy(), mspi.to_numpy(), strict=True)):
        if x.any():
            deep = x >= np.median(x[x > 0])
            height = np.sqrt(np.histogram(y[deep] / x[deep], edges)[0])
            top = row - _ROW_HEIGHT * height / max(height.max(), 1)
            ax.stairs(top, edges, baseline=row, fill=True, color=BLUE)

    rows = np.arange(X.n_obs)
    reach = np.exp(2 * fitted.size_factor_log_sd_.reindex(X.obs_names).to_numpy())
    ax.vlines(factors, rows, rows - _ROW_HEIGHT, color=RED, linewidth=2, label="size factor")
    ax.hlines(rows - _ROW_HEIGHT / 2, factors / reach, factors * reach, color=RED)
    step = 1 + X.n_obs // _MAX_LABELS
    ax.set_yticks(rows[::step] - 0.3, list(X.obs_names[::step]), fontsize="small")
    ax.set_ylim(X.n_obs - _ROW_HEIGHT, -1)
    return legend(ax)
