"""What all quantifiers share: counts in, a samples x regions table of levels out."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, Literal, NamedTuple, overload

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skmeth._blocks.columns import Matrix
from skmeth._blocks.tasks import Block, Detail, Task
from skmeth._estimators.base import ScoreMixin, SiteEstimator
from skmeth._estimators.regions import RegionsLike, find_regions
from skmeth._kernels.distributions import ratio
from skmeth._kernels.posterior import BIN_EDGES, BIN_WIDTHS
from skmeth._layout.counts import Counts
from skmeth._layout.once import one_call
from skmeth._layout.outputs import with_new_columns
from skmeth._layout.regions import Regions
from skmeth._parameters import check_between

DEFAULT_PROBABILITY = 0.95


class Plan(NamedTuple, Generic[Detail]):
    """How to summarise some counts: ``work(block, task.detail)`` gives named samples x regions."""

    counts: Counts
    work: Callable[[Block, Detail], Block]
    tasks: Sequence[Task[Detail]]
    order: np.ndarray | None = None  # the tasks' regions, if they are not in the output's order


class Quantifier(TransformerMixin, SiteEstimator):
    """Turns counts into methylation levels."""

    _layers: ClassVar[tuple[str, ...]] = ()
    _regions: Regions
    regions: RegionsLike
    chrom_key: str
    pos_key: str

    def _plan(self, X: AnnData, probability: float | None) -> Plan[Any]:
        """``probability`` is that of the intervals, or None if none are wanted."""
        raise NotImplementedError

    @one_call()
    def fit_transform(self, X: AnnData, y: object = None) -> pd.DataFrame:
        """Fit, and turn the same counts into levels.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
        y : object, optional
            Ignored.

        Returns
        -------
        DataFrame of shape (n_samples, n_regions)
            NaN where there are no data.
        """
        return self.fit(X, y)._frames(X, "level")[0]

    def transform(self, X: AnnData) -> pd.DataFrame:
        """Turn counts into levels.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        DataFrame of shape (n_samples, n_regions)
            NaN where there are no data.
        """
        return self._frames(X, "level")[0]

    def predict(self, X: AnnData) -> pd.DataFrame:
        """Turn counts into levels, as :meth:`transform` does.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        DataFrame of shape (n_samples, n_regions)
            NaN where there are no data.
        """
        return self._frames(X, "level")[0]

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the regions.

        Parameters
        ----------
        input_features : array-like, optional
            Ignored: the sites were named at fit.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        return self._regions.names.to_numpy(object)

    def _find_regions(self, X: AnnData, max_gap: int | None = None) -> Regions:
        return find_regions(X, self.regions, self.chrom_key, self.pos_key, max_gap)

    def _matrices(
        self,
        X: AnnData,
        fields: Sequence[str],
        probability: float | None,
        *,
        keep_lazy: bool = False,
    ) -> list[Matrix]:
        counts, work, tasks, order = self._plan(X, probability)
        matrices = counts.fill_tasks(work, dict.fromkeys(fields, float), tasks, keep_lazy=keep_lazy)
        back = slice(None) if order is None else np.argsort(order)
        return [matrices.pop(field)[:, back] for field in fields]

    @one_call()
    def _frames(
        self, X: AnnData, *fields: str, probability: float | None = None
    ) -> list[pd.DataFrame]:
        return [
            pd.DataFrame(matrix, X.obs_names, self._regions.names, copy=False)
            for matrix in self._matrices(X, fields, probability)
        ]

    def _annotate(self, X: AnnData) -> AnnData:
        level, *layers = self._matrices(
            X, ("level", *self._layers), DEFAULT_PROBABILITY, keep_lazy=True
        )
        var = self._regions.describe(X, self.chrom_key, self.pos_key)
        return with_new_columns(X, level, var, dict(zip(self._layers, layers, strict=True)))


class UncertainQuantifier(ScoreMixin, Quantifier):
    """A quantifier that also says how sure it is."""

    _layers = ("std", "lower", "upper")

    @overload
    def predict(self, X: AnnData, return_std: Literal[False] = False) -> pd.DataFrame: ...

    @overload
    def predict(
        self, X: AnnData, return_std: Literal[True]
    ) -> tuple[pd.DataFrame, pd.DataFrame]: ...

    def predict(
        self, X: AnnData, return_std: bool = False
    ) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        """Turn counts into levels, and their SDs if asked.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.
        return_std : bool, default=False

        Returns
        -------
        level : DataFrame of shape (n_samples, n_regions)
            NaN where there are no data.
        std : DataFrame of the same shape
            Only with ``return_std``.
        """
        if not return_std:
            return super().predict(X)
        level, std = self._frames(X, "level", "std")
        return level, std

    def predict_interval(
        self, X: AnnData, coverage: float = DEFAULT_PROBABILITY
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give each level's equal-tailed interval.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.
        coverage : float, default=0.95
            The probability that an interval holds the level.

        Returns
        -------
        lower, upper : DataFrame of shape (n_samples, n_regions)
        """
        check_between("coverage", coverage, 0, 1)
        lower, upper = self._frames(X, "lower", "upper", probability=coverage)
        return lower, upper

    @one_call()
    def score(self, X: AnnData, y: object = None) -> float:
        """Say how well the model predicts the counts.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean predictive log-likelihood of a sample's counts in a region.
        """
        counts, work, tasks, _ = self._plan(X, None)
        sums = np.sum(list(counts.map_tasks(partial(_sum_log_likelihood, work), tasks)), axis=0)
        return float(ratio(*sums))


def prior_table(densities: np.ndarray, samples: pd.Index) -> pd.DataFrame:
    """Samples x 100 equal ranges of the level, named by their middles: the mass in each."""
    below = np.cumsum(np.pad(densities * BIN_WIDTHS, ((0, 0), (1, 0))), axis=1)
    edges = np.linspace(0, 1, 101)
    mass = np.diff([np.interp(edges, BIN_EDGES, row) for row in below])
    return pd.DataFrame(mass, samples, pd.Index((edges[1:] - 0.005).round(3), name="level"))


def _sum_log_likelihood(
    work: Callable[[Block, Detail], Block], block: Block, detail: Detail
) -> tuple[float, int]:
    values = work(block, detail)["log_likelihood"]
    return np.nansum(values), int(np.isfinite(values).sum())
