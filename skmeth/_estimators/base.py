"""What the estimators share in speaking scikit-learn's protocols on AnnData."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmeth._blocks.threads import serial_blas
from skmeth._layout.counts import Counts
from skmeth._layout.once import one_call
from skmeth._layout.outputs import copy_sites
from skmeth._layout.sites import check_same_sites
from skmeth._parameters import check_between

MODELS = ("empirical", "published")


Arguments = ParamSpec("Arguments")
Estimator = TypeVar("Estimator", bound="SiteEstimator")


def fitting(
    fit: Callable[Concatenate[Estimator, Arguments], Estimator],
) -> Callable[Concatenate[Estimator, Arguments], Estimator]:
    """Decorate a ``fit``: it starts unfitted, stays so if it fails, and is `one_call`."""

    @wraps(fit)
    def afresh(self: Estimator, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Estimator:
        state: dict[str, object] = self.__dict__
        for name in getattr(self, "_fitted_names", ()):
            state.pop(name, None)
        before = set(state)
        try:
            with serial_blas(), one_call():
                fit(self, *args, **kwargs)
        except BaseException:
            for name in set(state) - before:
                del state[name]
            raise
        state["_fitted_names"] = [*sorted(set(state) - before), "_fitted_names"]
        return self

    return afresh


class SiteEstimator(BaseEstimator):
    """An estimator of counts, which holds later input to the sites that it was fitted on."""

    sites_: pd.Index

    def _counts(self, X: Any) -> Counts:
        """Find this estimator's matrices in ``X``."""
        raise NotImplementedError

    def _fitted_counts(self, X: Any) -> Counts:
        check_is_fitted(self)
        counts = self._counts(X)
        check_same_sites(self.sites_, counts.sites)
        return counts

    def _remember_sites(self, counts: Counts) -> None:
        self.sites_ = counts.sites
        self.n_features_in_ = len(counts.sites)

    def _annotate(self, X: AnnData) -> AnnData:
        """What :func:`skmeth.annotate` returns."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


class ScoreMixin:
    """For a ``score`` that takes no weights, though ``Pipeline.score`` always routes them."""

    __metadata_request__score: ClassVar[dict[str, None]] = {"sample_weight": None}


class KeepsCounts(TransformerMixin):
    """A step that returns AnnData, which ``set_output`` must not try to make a DataFrame of."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: the next step needs the counts as they are.

        Parameters
        ----------
        transform : str, optional
            Ignored.

        Returns
        -------
        self
        """
        return self


class SiteSelector(KeepsCounts, SiteEstimator):
    """Chooses sites at fit, and keeps those in any later input."""

    def _support(self) -> np.ndarray:
        raise NotImplementedError

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Say which sites ``transform`` keeps.

        Parameters
        ----------
        indices : bool, default=False
            Give their positions, not a mask.

        Returns
        -------
        ndarray
            A mask over ``sites_``, or positions in it.
        """
        check_is_fitted(self)
        return np.flatnonzero(self._support()) if indices else self._support().copy()

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the sites that ``transform`` keeps.

        Parameters
        ----------
        input_features : array-like, optional
            Ignored: the sites were named at fit.

        Returns
        -------
        ndarray of str
        """
        return self.sites_[self.get_support()].to_numpy(object)

    def transform(self, X: AnnData) -> AnnData:
        """Keep the sites that were chosen at fit.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        AnnData
            A copy of those sites, with all their layers.
        """
        self._fitted_counts(X)
        return copy_sites(X, self._support())


class FdrSelector(SiteSelector):
    """Chooses by q-value. Its calls follow ``fdr``, so a new level needs no new fit."""

    _call: ClassVar[str]  # the column of calls
    _results: pd.DataFrame  # set by fit, with `qvalue` and that column
    fdr: float

    @property
    def results_(self) -> pd.DataFrame:
        """The table of results, with calls at the present ``fdr``."""
        check_is_fitted(self)
        check_between("fdr", self.fdr, 0, 1)
        calls = self._results["qvalue"].to_numpy() <= self.fdr
        if not np.array_equal(calls, self._results[self._call]):
            # A new table, as the user may still hold the last.
            self._results = self._results.assign(**{self._call: calls})
        return self._results
