"""The door to scanpy."""

from collections.abc import Iterator

from anndata import AnnData
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skmeth._estimators.base import SiteEstimator, SiteSelector
from skmeth._estimators.masks.base import CellMask


def annotate(fitted: BaseEstimator, adata: AnnData) -> AnnData:
    """Return a new AnnData that holds what an estimator found.

    Parameters
    ----------
    fitted : estimator, Pipeline or search
        Of a Pipeline, the last skmeth step is reported; of a search, the best estimator.
    adata : AnnData
        Counts on the sites of the fit. If they are Dask arrays, per-cell results are too.

    Returns
    -------
    AnnData
        For a quantifier, samples x regions, with levels in ``X`` and, where it has them, layers
        ``std``, ``lower`` and ``upper`` (a 95% interval). For a per-site estimator, all of
        ``adata`` with ``results_`` in ``var``; sites filtered on the way are NaN and not called.
        :class:`ASMScreener` also adds each sample's own ``layers["alt_share"]``, and
        :class:`AllelicMethylation` its ``layers["difference"]`` and its call, ``layers["asm"]``.
        For :class:`MethylationPCA`, all of ``adata`` with ``obsm["X_pca"]`` and ``uns["pca"]``.

    Examples
    --------
    >>> import skmeth
    >>> cpgs, _ = skmeth.datasets.simulate_rrbs(500)
    >>> levels = skmeth.annotate(skmeth.RRBSQuantifier().fit(cpgs), cpgs)
    >>> {"std", "lower", "upper"} <= set(levels.layers)
    True
    """
    steps = list(_steps(fitted))
    while steps and not isinstance(steps[-1], SiteEstimator):
        steps.pop()
    if not steps:
        raise TypeError(
            f"{type(fitted).__name__} holds no skmeth estimator. Give a fitted one, a Pipeline "
            "with one, or a fitted search with refit=True."
        )
    *earlier, last = steps
    check_is_fitted(last)
    # A selector reports on all sites, from its fit. A mask needs the counts that it is given.
    if isinstance(last, CellMask) or not isinstance(last, SiteSelector):
        for step in earlier:
            adata = step.transform(adata)
    return last._annotate(adata)


def _steps(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    if isinstance(estimator, FrozenEstimator):
        yield from _steps(estimator.estimator)
    elif hasattr(estimator, "best_estimator_"):
        yield from _steps(estimator.best_estimator_)
    elif isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            if step not in (None, "passthrough"):
                yield from _steps(step)
    else:
        yield estimator
