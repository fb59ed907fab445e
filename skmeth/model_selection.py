"""Splitters for searches whose truth is about sites, not samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

__all__ = ["AllSamples"]


class AllSamples(BaseCrossValidator):
    """One split, with every sample on both sides.

    For use with the scorers in :mod:`skmeth.metrics`: their reference plays no part in the fit,
    so no sample need be held out. Never use it with a classifier's labels.

    References
    ----------
    scikit-learn's protocol for splitters:
    https://scikit-learn.org/stable/glossary.html#term-CV-splitter

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skmeth import TPEQuantifier, datasets, metrics
    >>> tags, truth = datasets.simulate_methylseq(500)
    >>> grid, scoring = {"size_factor": ["total", "anchored"]}, metrics.level_scorer(truth)
    >>> GridSearchCV(TPEQuantifier(), grid, scoring=scoring, cv=AllSamples()).fit(tags).best_params_
    {'size_factor': 'anchored'}
    """

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Make the one split.

        Parameters
        ----------
        X : AnnData or array of shape (n_samples, n_sites)
        y, groups : None
            Ignored.

        Yields
        ------
        train, test : ndarray
            Both are the positions of all samples.
        """
        yield np.arange(X.shape[0]), np.arange(X.shape[0])

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits.

        Parameters
        ----------
        X : AnnData or array of shape (n_samples, n_sites)
        y, groups : None
            Ignored.

        Returns
        -------
        int
            Always 1.
        """
        return 1
