"""The plot of a count mixture."""

from typing import Any

import numpy as np

from skmeth._estimators.mixture.estimators import CountMixture
from skmeth.plotting._canvas import (
    COLOURS,
    Axes,
    canvas,
    legend,
)


def mixture(fitted: CountMixture, X: Any, *, ax: Axes | None = None) -> Axes:
    """A fitted mixture over the histogram of the counts, up to their 99.9th percentile."""
    values, frequencies = fitted._histogram(fitted._fitted_counts(X))
    share = frequencies / frequencies.sum()
    top = values[np.searchsorted(np.cumsum(share), 0.999)] + 1
    edges = np.arange(0, top + 1 + top // 100, 1 + top // 100) - 0.5
    density = np.histogram(values, edges, weights=share)[0] / np.diff(edges)
    ax = canvas(ax, "reads", "share of cells")
    ax.stairs(density, edges, fill=True, color="0.85", label="observed")
    counts = np.unique(np.linspace(0, top, 500).round())
    parts = np.exp(fitted._mixture.log_components(counts)) * fitted.weights_
    for k, mean in enumerate(fitted.means_):
        ax.plot(counts, parts[:, k], color=COLOURS[k % len(COLOURS)], label=f"mean {mean:.3g}")
    ax.plot(counts, parts.sum(1), "k:", label="mixture")
    ax.set(yscale="log", ylim=(density[density > 0].min() / 2, 2 * density.max()))
    return legend(ax)
