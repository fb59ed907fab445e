"""Mixtures that tell methylated cells from background by their read counts."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skmeth._assays.enrichment import (
    Histogram,
    failed_beside,
    pooled_histogram,
    read_exposure,
    tally_counts,
)
from skmeth._assays.libraries import Survey, nothing_to_fit, survey_and_take
from skmeth._blocks.columns import Matrix
from skmeth._blocks.lazy import is_lazy
from skmeth._blocks.tasks import Block, Task
from skmeth._estimators.base import MODELS, KeepsCounts, ScoreMixin, SiteEstimator, fitting
from skmeth._estimators.mixture.blocks import LABEL, Scorer
from skmeth._estimators.mixture.models import (
    LibraryModel,
    Model,
    Paper,
    PooledModel,
    PublishedModel,
)
from skmeth._kernels.distributions import ratio
from skmeth._kernels.mixture.cells import Cells, for_learning
from skmeth._kernels.mixture.learning import learn_libraries, learn_typical
from skmeth._kernels.mixture.published import Mixture
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys, storage
from skmeth._layout.counts import Counts
from skmeth._layout.finding import array_counts, find_counts
from skmeth._layout.once import one_call
from skmeth._layout.outputs import copy_sites
from skmeth._layout.sites import check_same_sites
from skmeth._parameters import check_between, check_option, check_whole
from skmeth._warnings import report_convergence, warn_about_samples

# Libraries are learned from this many cells in all, within these limits on the number of sites.
_CELLS_TO_LEARN = 2**21
_MIN_SITES_TO_LEARN = 2**13
_MAX_SITES_TO_LEARN = 2**16

_HISTOGRAM_BINS = 100

_SHARED_DOC = """
    Every cell of ``X`` is one draw. ``X`` is an AnnData, an array or a sparse matrix, samples x
    sites. In an AnnData each sample is a library. Cells with genotype -1 are left out, and so are
    failed libraries. All the cells of an array are taken as one library.

    Parameters
    ----------
    n_components : int, default=2
        With two, the components are background and methylated. With three, the middle one
        serves heterozygotes with one methylated allele.
    model : {"empirical", "published"}, default="empirical"
        ``"published"`` is the maximum likelihood of the pooled counts, as in Hu et al. (2013).
        Under ``"empirical"`` each library has its own depth, enrichment and methylated share,
        and more reads never mean less methylated.
    exposure : str, optional
        A ``var`` column that scales the mean, such as each site's length or number of CpGs. It is
        read at fit. Sites where it is 0 are left out. Empirical model only, as is the next.
    control : str, optional
        The layer that holds each sample's input or unbound reads, or a ``var`` column if one
        control serves all. It scales the mean, as far as its depth allows.
    tol : float, default=1e-3
        Stop when the gradient is below this, in standard errors of the parameters.
    max_iter : int, default=500
        The most quasi-Newton steps.
    layer, genotype_layer : str
        Where an AnnData holds the reads (None: ``X``) and, if it has them, the genotypes.
    random_state : int or None, default=0
        Seeds :meth:`sample`, and the choice of the sites (at most 65,536) that libraries are
        learned from.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    weights_, means_ : ndarray of shape (n_components,)
        By ascending mean; those of a typical library, at the mean exposure and control.
    sizes_ : ndarray of shape (n_components,)
        Variance is mean + mean**2 / size (Hu et al.'s phi). Infinite for a Poisson component.
        The empirical model has one size for all.
    dropout_ : float
        The share of the background that can have no reads, such as gaps in the assembly. The
        published model has none.
    libraries_ : DataFrame
        By sample at fit: its ``size_factor``, its ``enrichment`` (the last mean over the first)
        and its ``methylated`` share of sites. A library that shows no enrichment has 1 and about
        0 there, and is named in a warning. Empirical model on an AnnData only.
    converged_ : bool
        False, with a warning, if the fit stopped early or the counts show too few components.
    n_iter_ : int

    References
    ----------
    Hu, Ji, Xu and Ting (2013). Statistics in Biosciences 5, 179-197.
    doi:10.1007/s12561-013-9086-9
"""


class CountMixture(ScoreMixin, KeepsCounts, SiteEstimator):
    """The two mixtures differ only in whether their components may be overdispersed."""

    _overdispersed: ClassVar[bool]

    def __init__(
        self,
        n_components: int = 2,
        *,
        model: str = "empirical",
        exposure: str | None = None,
        control: str | None = None,
        tol: float = 1e-3,
        max_iter: int = 500,
        layer: str | None = None,
        genotype_layer: str = keys.GENOTYPE,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.model = model
        self.exposure = exposure
        self.control = control
        self.tol = tol
        self.max_iter = max_iter
        self.layer = layer
        self.genotype_layer = genotype_layer
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData | Matrix, y: object = None) -> Self:
        """Learn the components.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)
            Read counts.
        y : object, optional
            Ignored.

        Returns
        -------
        self
        """
        check_option("model", self.model, MODELS)
        if self.model == "published" and self._is_scaled:
            raise ValueError(
                "The published model has no exposure or control. Use model='empirical'."
            )
        counts = self._counts(X)
        self._exposure = None if self.exposure is None else read_exposure(X, self.exposure)
        if isinstance(X, AnnData):
            by_library = self.model == "empirical"
            self._chosen = self._choose_sites(counts) if by_library else np.arange(0)
            reading = survey_and_take(counts, self._chosen, tally_counts)
            self._survey: Survey | None = reading.survey
            failed, chosen = reading.survey.failed(), reading.chosen
            histogram = pooled_histogram(reading)
        else:
            validate_data(self, X, skip_check_array=True)
            self._survey = None
            failed, chosen = np.zeros(len(counts.samples), bool), {}
            histogram = Histogram.of(counts.map(tally_counts))

        self._paper = self._pose(counts, histogram)
        warn_about_samples(counts.samples[failed], "no reads, so the probabilities are NaN.")
        self._model = self._fit_model(counts, chosen, histogram)
        self._own_scorer = self._model.scorer(counts.samples, chosen, failed)
        self.weights_, self.means_, self.sizes_ = self._model.mixture
        self.dropout_ = self._model.dropout
        if isinstance(self._model, LibraryModel):
            self.libraries_ = self._model.table
        self.n_iter_ = self._model.n_iter
        self.converged_ = self._report(
            converged=self._model.converged, separate=self._model.separate
        )
        self._remember_sites(counts)
        return self

    def fit_transform(self, X: AnnData | Matrix, y: object = None) -> AnnData | Matrix:
        """Fit and transform, with one pass fewer over the counts than the two calls take.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)
            Read counts.
        y : object, optional
            Ignored.

        Returns
        -------
        AnnData or ndarray
            As from :meth:`transform`.
        """
        self.fit(X)
        return self._transform(X, self._counts(X), self._own_scorer)

    def _fit_histogram(self, counts: Counts, pooled: Histogram) -> Self:
        """Do no more than ``_mixture`` takes, which is all that a screener needs."""
        self._paper = self._pose(counts, pooled)
        self._report(converged=self._paper.fit.converged)
        return self

    @property
    def _mixture(self) -> Mixture:
        """The published model's components, under either model."""
        return self._paper.fit.mixture

    def _pose(self, counts: Counts, pooled: Histogram) -> Paper:
        check_whole("n_components", self.n_components, 1, 100)
        check_whole("max_iter", self.max_iter, 1)
        check_between("tol", self.tol, 0)
        if not pooled.values.any():
            raise nothing_to_fit(counts, keys.TOTAL)
        return Paper(pooled, self.n_components, self._overdispersed, self.tol, self.max_iter)

    def _fit_model(self, counts: Counts, chosen: Block, pooled: Histogram) -> Model:
        family = self._overdispersed
        if self.model == "published":
            return PublishedModel(self._paper.fit, overdispersed=family)
        learn = partial(
            learn_typical, n_components=self.n_components, tol=self.tol, max_iter=self.max_iter
        )
        if self._survey is None:
            cells = [for_learning(Cells.plain(*pooled))]
            fit = learn(cells)
            return PooledModel(fit, learn_libraries(cells, fit.typical), overdispersed=family)
        exposure = self._exposure_at(self._chosen)
        return LibraryModel(counts, chosen, exposure, learn, overdispersed=family)

    def _choose_sites(self, counts: Counts) -> np.ndarray:
        n_sites = _CELLS_TO_LEARN // len(counts.samples)
        n_sites = min(max(n_sites, _MIN_SITES_TO_LEARN), _MAX_SITES_TO_LEARN)
        return subsample(len(counts.sites), n_sites, self.random_state)

    def _report(self, *, converged: bool, separate: bool = True) -> bool:
        problems = [] if converged else ["It stopped early. Raise max_iter."]
        if not separate:
            problems.append(
                f"The counts do not show {self.n_components} separate components. Where they show "
                "one it is taken for background, though even methylation would look the same. "
                "Check the enrichment, count in wider windows, or lower n_components."
            )
        return report_convergence(type(self).__name__, problems)

    def transform(self, X: AnnData | Matrix) -> AnnData | Matrix:
        """Give the probability that each cell is not background.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        AnnData or ndarray
            An array for an array. For an AnnData, a copy with ``layers["p_methylated"]``, NaN where
            a cell is left out. Its ``uns["mixture"]`` holds the published model's components under
            either ``model``, for a later :class:`ASMScreener`.
        """
        return self._transform(X, *self._prepare(X))

    _annotate = transform

    def _transform(self, X: AnnData | Matrix, counts: Counts, scorer: Scorer) -> AnnData | Matrix:
        dtypes = {keys.P_METHYLATED: float}
        layers = counts.fill_tasks(scorer.methylated, dtypes, self._tasks(counts), keep_lazy=True)
        if not isinstance(X, AnnData):
            return layers[keys.P_METHYLATED]
        out = copy_sites(X)
        out.layers.update(layers)
        published = {field: part.copy() for field, part in self._mixture._asdict().items()}
        out.uns[keys.MIXTURE] = {**published, "overdispersed": self._overdispersed}
        return out

    @one_call()
    def predict(self, X: AnnData | Matrix) -> np.ndarray:
        """Give each cell's most probable component.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)

        Returns
        -------
        ndarray of shape (n_samples, n_sites)
            0 is the background, and -1 a cell that is left out.
        """
        counts, scorer = self._prepare(X)
        return counts.fill_tasks(scorer.labels, {LABEL: int}, self._tasks(counts))[LABEL]

    @one_call()
    def predict_proba(self, X: AnnData | Matrix) -> np.ndarray:
        """Give each cell's probability of each component.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)

        Returns
        -------
        ndarray of shape (n_samples, n_sites, n_components)
            NaN where a cell is left out.
        """
        counts, scorer = self._prepare(X)
        n_values = len(counts.samples) * len(counts.sites) * len(self.means_)
        storage.check_fits_in_memory(2 * 8 * n_values)  # the blocks, and their join
        return np.concatenate(
            list(counts.map_tasks(scorer.probabilities, self._tasks(counts))), axis=1
        )

    def score_samples(self, X: AnnData | Matrix) -> np.ndarray:
        """Give each sample's mean log-likelihood per cell.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)

        Returns
        -------
        ndarray of shape (n_samples,)
            NaN for a failed library.
        """
        return ratio(*self._log_likelihood(X))

    def score(self, X: AnnData | Matrix, y: object = None) -> float:
        """Give the mean log-likelihood per cell, of the cells that are not left out.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)
        y : object, optional
            Ignored.

        Returns
        -------
        float
        """
        return float(ratio(*self._log_likelihood(X).sum(1)))

    def aic(self, X: AnnData | Matrix) -> float:
        """Give Akaike's information criterion.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)

        Returns
        -------
        float
            Lower is better.
        """
        total, n_cells = self._log_likelihood(X)
        return float(-2 * total.sum() + 2 * self._n_parameters(n_cells))

    def bic(self, X: AnnData | Matrix) -> float:
        """Give the Bayesian information criterion.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)

        Returns
        -------
        float
            Lower is better.
        """
        total, n_cells = self._log_likelihood(X)
        return float(-2 * total.sum() + np.log(n_cells.sum()) * self._n_parameters(n_cells))

    @one_call()
    def histogram(self, X: AnnData | Matrix) -> pd.DataFrame:
        """Compare the counts with what the mixture expects, at up to 65,536 sites.

        Parameters
        ----------
        X : AnnData, array or sparse matrix of shape (n_samples, n_sites)

        Returns
        -------
        DataFrame
            By ``reads``, in at most 100 equal steps to their 99.9th percentile: the ``observed``
            share of cells for each number of reads in the step, and then the share that each
            component, by its number, expects at the step's middle.
        """
        counts, scorer = self._prepare(X)
        chosen = self._choose_sites(counts)
        rows = scorer.rows(counts.take(chosen), self._exposure_at(chosen))
        reads = rows.cells.reads[rows.of_cell[rows.of_cell >= 0]]
        if not len(reads):
            raise ValueError("Every cell is left out. Give a library that has reads.")
        top = int(np.quantile(reads, 0.999)) + 1
        width = (top // _HISTOGRAM_BINS + 1) | 1  # odd, so that a step has a middle
        edges = np.arange(0, top + width + 1, width)
        middles = edges[:-1] + width // 2
        table = pd.DataFrame(scorer.masses(rows, middles).T, pd.Index(middles, name="reads"))
        table.insert(0, "observed", np.histogram(reads, edges - 0.5)[0] / (width * len(reads)))
        return table

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw counts of typical libraries, at the sites' exposure and the mean control.

        Parameters
        ----------
        n_samples : int, default=1

        Returns
        -------
        counts, components : ndarray of shape (n_samples, n_sites)
        """
        check_is_fitted(self)
        check_whole("n_samples", n_samples, 1)
        rng = np.random.default_rng(self.random_state)
        label = rng.choice(len(self.means_), (n_samples, self.n_features_in_), p=self.weights_)
        size = np.minimum(self.sizes_, 1e15)[label]
        mean = self.means_[label] * (1 if self._exposure is None else self._exposure)
        counts = rng.poisson(rng.gamma(size, mean / size))
        counts[(label == 0) & (rng.random(label.shape) < self.dropout_)] = 0
        return counts, label

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the sites, which ``transform`` keeps.

        Parameters
        ----------
        input_features : array-like, optional
            Names to give in place of those at fit.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        names = self.sites_.astype(str) if input_features is None else input_features
        return np.asarray(names, object)

    @property
    def _is_scaled(self) -> bool:
        return self.exposure is not None or self.control is not None

    def _n_parameters(self, n_cells: np.ndarray) -> int:
        return self._model.n_parameters(int(np.count_nonzero(n_cells)))

    @one_call()
    def _log_likelihood(self, X: AnnData | Matrix) -> np.ndarray:
        """Each sample's sum, above its number of cells."""
        counts, scorer = self._prepare(X)
        return np.sum(list(counts.map_tasks(scorer.log_likelihood, self._tasks(counts))), axis=0)

    def _exposure_at(self, columns: slice | np.ndarray) -> np.ndarray | None:
        return None if self._exposure is None else self._exposure[columns]

    def _tasks(self, counts: Counts) -> list[Task[np.ndarray | None]]:
        return [Task(t.columns, t.width, self._exposure_at(t.columns)) for t in counts.tasks()]

    def _prepare(self, X: AnnData | Matrix) -> tuple[Counts, Scorer]:
        counts = self._fitted_counts(X)
        failed = np.zeros(len(counts.samples), bool)
        chosen: Block = {}
        if self._survey is not None:  # the fit was on libraries
            found, chosen, _ = survey_and_take(counts, self._chosen)
            if isinstance(X, AnnData):
                failed = failed_beside(found, self._survey)
        return counts, self._model.scorer(counts.samples, chosen, failed)

    def _counts(self, X: AnnData | Matrix) -> Counts:
        if isinstance(X, AnnData):
            if not isinstance(self.control, str | None):
                raise ValueError(
                    f"control cannot be a {type(self.control).__name__}. Put the control's reads "
                    "in a layer or a var column, and give its name."
                )
            return find_counts(
                X,
                self.layer,
                required=None if self.control is None else {keys.CONTROL: self.control},
                optional={keys.GENOTYPE: self.genotype_layer},
                n_jobs=self.n_jobs,
            )
        if self._is_scaled:
            raise TypeError(
                f"exposure and control name parts of an AnnData, and X is a {type(X).__name__}. "
                "Give an AnnData that holds them."
            )
        if not is_lazy(X):
            X = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self)
        return array_counts(X, self.n_jobs)

    def _fitted_counts(self, X: AnnData | Matrix) -> Counts:
        check_is_fitted(self)
        counts = self._counts(X)
        if not isinstance(X, AnnData):
            validate_data(self, X, reset=False, skip_check_array=True)
        elif self._survey is not None:  # the sites had names at fit
            check_same_sites(self.sites_, counts.sites)
        return counts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.input_tags.categorical = True  # scikit-learn's word for whole numbers only
        return tags


class PoissonMixture(CountMixture):
    __doc__ = f"""A mixture of Poisson counts, after equation 4 of Hu et al. (2013).
    {_SHARED_DOC}
    Examples
    --------
    >>> from skmeth import PoissonMixture
    >>> PoissonMixture().fit([[0, 1, 0, 1, 30, 32]]).means_.round(1).tolist()
    [0.5, 31.0]
    """

    _overdispersed = False


class NBMixture(CountMixture):
    __doc__ = f"""A mixture of negative binomial counts, after equation 8 of Hu et al. (2013).
    {_SHARED_DOC}
    Examples
    --------
    >>> from skmeth import NBMixture
    >>> counts = [[0, 1, 0, 1, 30, 90]]
    >>> NBMixture().fit(counts).predict(counts).tolist()
    [[0, 0, 0, 0, 1, 1]]
    """

    _overdispersed = True
