"""The plot of a count mixture."""

from itertools import cycle

from anndata import AnnData

from skmeth._blocks.columns import Matrix
from skmeth._estimators.mixture.estimators import CountMixture
from skmeth.plotting._canvas import COLOURS, Axes, canvas, legend


def mixture(fitted: CountMixture, X: AnnData | Matrix, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted mixture over the histogram of the counts, up to their 99.9th percentile.

    Parameters
    ----------
    fitted : PoissonMixture or NBMixture
    X : AnnData, array or sparse matrix of shape (n_samples, n_sites)
        The counts, of all libraries or of one.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from skmeth import NBMixture, datasets, plotting
    >>> snps, _ = datasets.simulate_asm(500)
    >>> plotting.mixture(NBMixture().fit(snps), snps).get_xlabel()
    'reads'
    """
    expected = fitted.histogram(X)
    observed = expected.pop("observed")
    ax = canvas(ax, "reads", "share of cells")
    ax.fill_between(observed.index, observed, step="mid", color="0.85", label="observed")
    for k, colour in zip(range(len(fitted.means_)), cycle(COLOURS)):
        ax.plot(expected[k], color=colour, label=f"mean {fitted.means_[k]:.3g}")
    ax.plot(expected.sum(axis=1), "k:", label="mixture")
    ax.set(yscale="log", ylim=(observed[observed > 0].min() / 2, 2 * observed.max()))
    return legend(ax)
