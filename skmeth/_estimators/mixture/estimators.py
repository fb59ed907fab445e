"""Mixtures that tell methylated cells from background by their read counts."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from anndata import AnnData
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skmeth._assays.libraries import nothing_to_fit, survey
from skmeth._blocks.lazy import is_lazy
from skmeth._blocks.tasks import Block
from skmeth._estimators.base import KeepsCounts, ScoreMixin, SiteEstimator, fitting
from skmeth._kernels.distributions import ratio
from skmeth._kernels.mixture import Mixture, fit_mixture
from skmeth._kernels.numerics import distinct
from skmeth._layout import keys, storage
from skmeth._layout.counts import Counts, counted
from skmeth._layout.finding import array_counts, find_counts
from skmeth._layout.outputs import copy_sites
from skmeth._layout.sites import check_same_sites
from skmeth._parameters import check_between, check_whole

_SHARED_DOC = """
    Every cell of ``X`` is one draw. ``X`` is an AnnData, an array or a sparse matrix, samples x
    sites. In an AnnData, cells with genotype -1 are left out, and so are empty libraries.

    Parameters
    ----------
    n_components : int, default=2
        With two, the components are background and methylated. With three, the middle one
        serves heterozygotes with one methylated allele.
    tol : float, default=1e-3
        Stop when the gradient is below this, in standard errors of the parameters.
    max_iter : int, default=500
        The most quasi-Newton steps.
    layer, genotype_layer : str
        Where an AnnData holds the reads (None: ``X``) and, if it has them, the genotypes.
    random_state : int or None, default=0
        Seeds :meth:`sample`. Fitting is deterministic.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    weights_, means_ : ndarray of shape (n_components,)
        By ascending mean.
    sizes_ : ndarray of shape (n_components,)
        Variance is mean + mean**2 / size (Hu et al.'s phi). Infinite for a Poisson component.
    converged_ : bool
    n_iter_ : int
"""


class CountMixture(ScoreMixin, KeepsCounts, SiteEstimator):
    """The two mixtures differ only in whether their components may be overdispersed."""

    _overdispersed: ClassVar[bool]

    def __init__(
        self,
        n_components: int = 2,
        *,
        tol: float = 1e-3,
        max_iter: int = 500,
        layer: str | None = None,
        genotype_layer: str = keys.GENOTYPE,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.layer = layer
        self.genotype_layer = genotype_layer
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the maximum likelihood. ``y`` is ignored."""
        counts = self._counts(X)
        if isinstance(X, AnnData):
            return self._fit_counts(counts, survey(counts).failed())
        validate_data(self, X, skip_check_array=True)
        return self._fit_counts(counts, False)

    def _fit_counts(self, counts: Counts, failed: np.ndarray | bool) -> Self:
        check_whole("n_components", self.n_components, 1, 100)
        check_whole("max_iter", self.max_iter, 1)
        check_between("tol", self.tol, 0)
        values, frequencies = self._histogram(counts, failed)
        if not values.any():
            raise nothing_to_fit(counts, keys.TOTAL)
        fit = fit_mixture(
            values,
            frequencies,
            self.n_components,
            overdispersed=self._overdispersed,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        if not fit.converged:
            warnings.warn("The mixture did not converge. Raise max_iter.", ConvergenceWarning, 3)
        self.weights_, self.means_, self.sizes_ = fit.mixture
        self.converged_, self.n_iter_ = fit.converged, fit.n_iter
        self._remember_sites(counts)
        return self

    def transform(self, X: Any) -> Any:
        """The probability that each cell is not background.

        An array gives an array. An AnnData gives a copy with ``layers["p_methylated"]`` and,
        for a later :class:`ASMScreener`, the components in ``uns["mixture"]``.
        """
        counts = self._fitted_counts(X)
        work = partial(_by_cell, self._mixture)
        layers = counts.fill(work, {keys.P_METHYLATED: float}, keep_lazy=True)
        if not isinstance(X, AnnData):
            return layers[keys.P_METHYLATED]
        out = copy_sites(X)
        out.layers.update(layers)
        out.uns[keys.MIXTURE] = {**self._mixture._asdict(), "overdispersed": self._overdispersed}
        return out

    _annotate = transform

    def predict(self, X: Any) -> np.ndarray:
        """Each cell's most probable component, samples x sites; -1 where it is not counted."""
        return self._fitted_counts(X).fill(partial(_by_cell, self._mixture), {"label": int})[
            "label"
        ]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Samples x sites x components."""
        counts = self._fitted_counts(X)
        shape = len(counts.samples), len(counts.sites), len(self.means_)
        storage.check_fits_in_memory(2 * 8 * shape[0] * shape[1] * shape[2])
        return np.concatenate(list(counts.map(partial(_probabilities, self._mixture))), axis=1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each sample's mean log-likelihood per cell."""
        return ratio(*self._log_likelihood(X))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood per cell."""
        return float(ratio(*self._log_likelihood(X).sum(1)))

    def aic(self, X: Any) -> float:
        """Akaike's information criterion; lower is better."""
        return float(-2 * self._log_likelihood(X)[0].sum() + 2 * self._n_parameters)

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        total, n_cells = self._log_likelihood(X).sum(1)
        return float(-2 * total + np.log(n_cells) * self._n_parameters)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw counts and their components, each ``n_samples`` x the sites at fit."""
        check_is_fitted(self)
        check_whole("n_samples", n_samples, 1)
        rng = np.random.default_rng(self.random_state)
        label = rng.choice(len(self.means_), (n_samples, self.n_features_in_), p=self.weights_)
        size = np.minimum(self.sizes_, 1e15)[label]
        return rng.poisson(rng.gamma(size, self.means_[label] / size)), label

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The sites, which ``transform`` keeps."""
        check_is_fitted(self)
        return np.asarray(
            self.sites_.astype(str) if input_features is None else input_features, object
        )

    @property
    def _mixture(self) -> Mixture:
        return Mixture(self.weights_, self.means_, self.sizes_)

    @property
    def _n_parameters(self) -> int:
        return (2 + self._overdispersed) * len(self.means_) - 1

    @staticmethod
    def _histogram(
        counts: Counts, failed: np.ndarray | bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distinct counts, ascending, and their frequencies."""
        values, frequencies = np.hstack(list(counts.map(partial(_tally, failed))))
        values, group = np.unique(values, return_inverse=True)
        return values, np.bincount(group, frequencies)

    def _log_likelihood(self, X: Any) -> np.ndarray:
        """Each sample's sum, and its number of cells."""
        return np.sum(list(self._fitted_counts(X).map(partial(_row_sums, self._mixture))), axis=0)

    def _counts(self, X: Any) -> Counts:
        if isinstance(X, AnnData):
            optional = {keys.GENOTYPE: self.genotype_layer}
            return find_counts(X, self.layer, optional=optional, n_jobs=self.n_jobs)
        if not is_lazy(X):
            X = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self)
        return array_counts(X, self.n_jobs)

    def _fitted_counts(self, X: Any) -> Counts:
        check_is_fitted(self)
        counts = self._counts(X)
        if not isinstance(X, AnnData):
            validate_data(self, X, reset=False, skip_check_array=True)
        elif self.sites_.dtype != int:  # sites that had names at fit
            check_same_sites(self.sites_, counts.sites)
        return counts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.input_tags.categorical = True  # scikit-learn's word for whole numbers only
        return tags


class PoissonMixture(CountMixture):
    __doc__ = f"""A mixture of Poisson counts: equation 4 of Hu et al. (2013).
    {_SHARED_DOC}
    Examples
    --------
    >>> from skmeth import PoissonMixture
    >>> PoissonMixture().fit([[0, 1, 0, 1, 30, 32]]).means_.round(1).tolist()
    [0.5, 31.0]
    """

    _overdispersed = False


class NBMixture(CountMixture):
    __doc__ = f"""A mixture of negative binomial counts: equation 8 of Hu et al. (2013).
    {_SHARED_DOC}
    Examples
    --------
    >>> from skmeth import NBMixture
    >>> counts = [[0, 1, 0, 1, 30, 90]]
    >>> NBMixture().fit(counts).predict(counts).tolist()
    [[0, 0, 0, 0, 1, 1]]
    """

    _overdispersed = True


def _tally(failed: np.ndarray | bool, block: Block) -> np.ndarray:
    """Counts and their frequencies. Large ones are listed singly, to bound the table."""
    mask, cap = counted(block) & ~np.reshape(failed, (-1, 1)), 2**16
    counts = block[keys.TOTAL].ravel() if mask.all() else block[keys.TOTAL][mask]
    frequencies, large = np.bincount(np.minimum(counts, cap))[:cap], counts[counts >= cap]
    small = np.flatnonzero(frequencies)
    return np.array([np.r_[small, large], np.r_[frequencies[small], np.ones_like(large)]])


def _look_up(mixture: Mixture, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's row in tables of log P(count) and P(component | count); the last is NaN."""
    index, (values,) = distinct(block[keys.TOTAL])
    log_density, share = mixture.posterior(values)
    index[~counted(block)] = -1
    return index, np.r_[log_density, np.nan], np.vstack([share, np.full(share.shape[1], np.nan)])


def _by_cell(mixture: Mixture, block: Block) -> Block:
    index, _, share = _look_up(mixture, block)
    label = np.r_[share[:-1].argmax(1), -1]
    return {keys.P_METHYLATED: (1 - share[:, 0])[index], "label": label[index]}


def _probabilities(mixture: Mixture, block: Block) -> np.ndarray:
    index, _, share = _look_up(mixture, block)
    return share.take(index, axis=0)


def _row_sums(mixture: Mixture, block: Block) -> np.ndarray:
    index, log_density, _ = _look_up(mixture, block)
    return np.array([np.nansum(log_density[index], axis=1), (index >= 0).sum(1)])
