"""What the estimators share in speaking scikit-learn's protocols on AnnData."""

import hashlib
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._layout.blocks import Counts
from .._layout.outputs import copy_sites
from .._layout.sites import check_same_sites

MODELS = ("empirical", "published")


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

    def __init_subclass__(cls, **kwargs: Any) -> None:
        setattr(cls, f"_{cls.__name__}__metadata_request__score", {"sample_weight": None})
        super().__init_subclass__(**kwargs)


class KeepsCounts(TransformerMixin):
    """A step that returns AnnData, which ``set_output`` must not try to make a DataFrame of."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: the next step needs the counts as they are."""
        return self


class SiteSelector(KeepsCounts, SiteEstimator):
    """Chooses sites at fit, and keeps those in any later input."""

    def _support(self) -> np.ndarray:
        raise NotImplementedError

    def get_support(self, indices: bool = False) -> np.ndarray:
        """A mask of the sites that ``transform`` keeps, or their positions."""
        check_is_fitted(self)
        return np.flatnonzero(self._support()) if indices else self._support().copy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the sites that ``transform`` keeps."""
        return self.sites_[self.get_support()].to_numpy(object)

    def transform(self, X: AnnData) -> AnnData:
        """A copy of ``X`` with the sites chosen at fit."""
        self._fitted_counts(X)
        return copy_sites(X, self._support())


def fingerprint(*arrays: np.ndarray | float) -> bytes:
    """Recognise counts seen at fit, so that what was learned from them need not be again."""
    digest = hashlib.blake2b(digest_size=16)
    for values in arrays:
        digest.update(np.ascontiguousarray(values).data)
    return digest.digest()
