"""Principal components of methylation, from the counts."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skmeth._assays.bisulfite import non_conversion_rates
from skmeth._assays.libraries import nothing_to_fit, require_reads, survey
from skmeth._assays.residuals import BisulfiteResiduals, Residuals, TagResiduals
from skmeth._assays.tag_panel import choose_panel
from skmeth._assays.tags import Anchors, Calibrator, SizeFactor, given_size_factors, size_factors
from skmeth._assays.trials import find_assay_counts, refuse_other_assays_settings
from skmeth._blocks.threads import in_threads
from skmeth._estimators.base import ScoreMixin, SiteEstimator, fitting
from skmeth._estimators.components.passes import Loadings, Passes
from skmeth._estimators.regions import RegionsLike, find_regions
from skmeth._kernels.components.cells import Cells
from skmeth._kernels.components.learning import learn_model
from skmeth._kernels.components.loadings import Model, Tally, sweep
from skmeth._kernels.components.scores import Projection, cross_predict, fitted_scores, new_scores
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.once import one_call
from skmeth._layout.outputs import copy_sites
from skmeth._parameters import check_whole
from skmeth._warnings import report_convergence, warn_about_samples

_DEFAULT_COMPONENTS = 10

# Scores are first learned from this many cells of each sample, up to a total of 200 MB.
_SAMPLE_CELLS = 50_000
_MAX_CELLS = 2**24


class MethylationPCA(ScoreMixin, TransformerMixin, SiteEstimator):
    """Principal components of methylation levels, in which depth and missing cells play no part.

    Each cell weighs as much as its reads are worth, and nothing is filled in. Reads ``X`` and
    ``layers["mc"]`` for bisulfite counts, or ``X`` and ``mspi`` (a layer or a ``var`` column)
    for tags.

    Parameters
    ----------
    n_components : int, optional
        By default 10, or one fewer than the samples with reads.
    regions : str, path, DataFrame or int, optional
        A ``var`` column of labels, a BED file or table of intervals, a window width, or
        ``"site"``. By default each bisulfite site stands alone, and tags are grouped as
        :class:`BayesMethylSeq` groups them. Single cells share few sites, and need windows.
    non_conversion : float, str or mapping, optional
        Bisulfite only. The share of unmethylated cytosines that read as methylated: one number,
        an ``obs`` column, or a mapping from sample names.
    size_factor, anchors, detection_limit, max_gap
        Tags only; see :class:`BayesMethylSeq`.
    layer, mc_layer, control, chrom_key, pos_key : str
        Where the reads (None: ``X``), the methylated reads, the MspI tags and the coordinates are.
    random_state : int or None, default=0
        Seeds the start, and the choice of the regions that are used to learn.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    components_ : DataFrame of shape (n_components, n_regions)
        How far a unit of each score moves each region's level. A region with few reads is drawn
        towards 0, so a row's length is at most about 1.
    explained_variance_ : Series
        The variance of each component's scores.
    explained_variance_ratio_ : Series
        Its share of all the variance between samples, that of sampling reads included.
    n_components_ : int
    converged_ : bool
        Whether the likelihood had levelled off when learning ended.

    References
    ----------
    Tipping and Bishop (1999). Probabilistic principal component analysis. Journal of the Royal
    Statistical Society B 61, 611-622.

    Examples
    --------
    >>> from skmeth import MethylationPCA, datasets
    >>> cpgs, _ = datasets.simulate_groups(2000, (4, 4), depth=5)
    >>> scores = MethylationPCA(2).fit_transform(cpgs)
    >>> bool(abs(scores["PC1"].corr(cpgs.obs["group"] == "group1")) > 0.95)
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        regions: RegionsLike = None,
        *,
        non_conversion: float | str | Mapping[str, float] | None = None,
        size_factor: SizeFactor = None,
        anchors: Anchors = None,
        detection_limit: int | str | None = "auto",
        max_gap: int = 75,
        layer: str | None = None,
        mc_layer: str = keys.MC,
        control: str = keys.MSPI,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.regions = regions
        self.non_conversion = non_conversion
        self.size_factor = size_factor
        self.anchors = anchors
        self.detection_limit = detection_limit
        self.max_gap = max_gap
        self.layer = layer
        self.mc_layer = mc_layer
        self.control = control
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Find the components, and the scores of these samples.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Bisulfite counts, or HpaII tags with their control.
        y : object, optional
            Ignored.

        Returns
        -------
        self
        """
        if self.n_components is not None:
            check_whole("n_components", self.n_components, 1)
        counts = self._counts(X)
        self._lay_out(X, counts)
        passes = Passes(counts, self._assay(X, counts, at_fit=True), self._regions)
        model = self._learn(passes)
        known, sums, signatures = passes.load(model)
        self._orient(model, known, sums)
        self._signatures = signatures
        _warn_about_unplaced(counts.samples, self._scores)
        self._remember_sites(counts)
        return self

    def fit_transform(self, X: AnnData, y: object = None) -> pd.DataFrame:
        """Fit, and return the scores without reading the counts again.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Bisulfite counts, or HpaII tags with their control.
        y : object, optional
            Ignored.

        Returns
        -------
        DataFrame of shape (n_samples, n_components)
        """
        return self.fit(X)._table(self._scores, X.obs_names)

    def transform(self, X: AnnData) -> pd.DataFrame:
        """Place samples on the components.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        DataFrame of shape (n_samples, n_components)
            NaN for a sample without reads at the sites that others covered at fit.
        """
        return self._place(X)

    def score(self, X: AnnData, y: object = None) -> float:
        """Say how well the components predict samples that were left out of the fit.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            New samples, on the sites of the fit.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean log-likelihood of a cell, given the sample's other half of the regions.
        """
        sums, _ = self._project(X)
        if not sums.n_cells.any():
            raise ValueError("These samples have no reads at the sites that were covered at fit.")
        return cross_predict(sums, self._axes.spread)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the components.

        Parameters
        ----------
        input_features : array-like, optional
            Ignored: the sites were named at fit.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        return self.explained_variance_.index.to_numpy(object)

    @property
    def components_(self) -> pd.DataFrame:
        """Components x regions: how far a unit of each score moves each level."""
        names = self.get_feature_names_out()
        loadings = self._known.loadings[:, 1:] @ (self._axes.rotation / self._scale)
        return pd.DataFrame(loadings.T, names, self._regions.names, copy=False)

    def _counts(self, X: AnnData) -> Counts:
        return find_assay_counts(
            X, self.layer, mc_layer=self.mc_layer, control=self.control, n_jobs=self.n_jobs
        )

    def _lay_out(self, X: AnnData, counts: Counts) -> None:
        """Find the regions, and for tags the detection limit."""
        refuse_other_assays_settings(counts, self.non_conversion, self.size_factor, self.anchors)
        self._calibrator = None
        if keys.MC in counts.matrices:
            self._regions = find_regions(X, self.regions, self.chrom_key, self.pos_key)
            return
        regions = find_regions(X, self.regions, self.chrom_key, self.pos_key, self.max_gap)
        self._regions, panel = choose_panel(
            counts, regions, self.detection_limit, self.random_state
        )
        require_reads(counts, survey(counts))
        self._calibrator = Calibrator(panel, with_noise=False)
        self._limit = panel.limit

    def _assay(self, X: AnnData, counts: Counts, *, at_fit: bool) -> Residuals:
        if (self._calibrator is None) != (keys.MC in counts.matrices):
            raise ValueError("These counts are of another assay than those at fit. Fit anew.")
        if self._calibrator is None:
            given = 0.0 if self.non_conversion is None else self.non_conversion
            return BisulfiteResiduals(non_conversion_rates(X, given))
        found = self._calibrator.survey(counts)
        stated = given_size_factors(X, counts, found, self.size_factor, self.anchors, self._limit)
        libraries = self._calibrator.calibrate(counts, found, stated, at_fit=at_fit)
        return TagResiduals(size_factors(libraries), self._limit, counts.has_shared_control)

    def _learn(self, passes: Passes) -> Model:
        counts = passes.counts
        n_samples = len(counts.samples)
        rng = np.random.default_rng(self.random_state)
        parts = passes.choose(min(_SAMPLE_CELLS * n_samples, _MAX_CELLS), rng)
        if not parts:
            if not survey(counts).totals[keys.TOTAL].any():
                raise nothing_to_fit(counts, keys.TOTAL)
            raise ValueError(
                "No site has usable reads that differ, in two samples, so there is nothing to "
                "compare. Give two samples or more, counted on the same genome build."
            )
        self.n_components_ = self._count_components(parts, n_samples)

        def tally(model: Model) -> Tally:
            sums = in_threads(partial(_tally, model), parts, self.n_jobs)
            return reduce(Tally.plus, sums)

        model, is_level = learn_model(parts, tally, n_samples, self.n_components_, rng)
        problem = "Its likelihood was still rising, so the last components are approximate."
        self.converged_ = report_convergence(type(self).__name__, [] if is_level else [problem])
        return model

    def _count_components(self, parts: list[Cells], n_samples: int) -> int:
        n_cells = sum(np.bincount(part.sample, minlength=n_samples) for part in parts)
        n_used, n_regions = np.count_nonzero(n_cells), sum(len(part.sizes) for part in parts)
        most = min(int(n_used) - 1, n_regions)
        if self.n_components is None:
            return min(_DEFAULT_COMPONENTS, most)
        if self.n_components > most:
            raise ValueError(
                f"n_components={self.n_components} is too many: {n_used} samples with reads, at "
                f"{n_regions} regions, have {most} at most."
            )
        return int(self.n_components)

    def _orient(self, model: Model, known: Loadings, sums: Tally) -> None:
        """Centre the scores and find their principal axes, each with its largest loading up."""
        scores, axes = fitted_scores(model, sums)
        loadings = known.loadings
        loadings[:, 0] += loadings[:, 1:] @ axes.centre
        along = (loadings[:, 1:] @ axis for axis in axes.rotation.T)
        signs = np.array([np.copysign(1, each[abs(each).argmax()]) for each in along])
        self._known = known
        self._scale = np.sqrt(sums.units)
        self._axes = axes._replace(rotation=axes.rotation * signs, damped=axes.damped * signs)
        self._scores = scores @ self._axes.damped

        names = [f"PC{number + 1}" for number in range(self.n_components_)]
        variance = pd.Series(np.nanvar(self._scores, axis=0, ddof=1), names)
        self.explained_variance_ = variance * sums.units
        self.explained_variance_ratio_ = variance / (variance.sum() + sums.unexplained)

    @one_call()
    def _project(self, X: AnnData) -> tuple[Projection, np.ndarray]:
        counts = self._fitted_counts(X)
        passes = Passes(counts, self._assay(X, counts, at_fit=False), self._regions)
        return passes.project(self._known)

    def _place(self, X: AnnData) -> pd.DataFrame:
        sums, signatures = self._project(X)
        scores = new_scores(sums, self._axes.spread) @ self._axes.damped
        # The loadings hold the noise of the samples at fit, for which their own scores allow.
        at_fit = dict(zip(self._signatures, self._scores, strict=True))
        scores = np.array([at_fit.get(*each) for each in zip(signatures, scores, strict=True)])
        _warn_about_unplaced(X.obs_names, scores)
        return self._table(scores, X.obs_names)

    def _table(self, scores: np.ndarray, samples: pd.Index) -> pd.DataFrame:
        """On the scale of an ordinary PCA of levels."""
        names = self.explained_variance_.index
        return pd.DataFrame(scores * self._scale, samples, names)

    def _annotate(self, X: AnnData) -> AnnData:
        scores = self._place(X)
        out = copy_sites(X)
        out.obsm[keys.X_PCA] = scores.to_numpy(copy=True)
        out.uns[keys.PCA] = {
            "variance": self.explained_variance_.to_numpy(copy=True),
            "variance_ratio": self.explained_variance_ratio_.to_numpy(copy=True),
        }
        return out


def _tally(model: Model, cells: Cells) -> Tally:
    return sweep(cells, model)[1]


def _warn_about_unplaced(samples: pd.Index, scores: np.ndarray) -> None:
    reason = "no usable reads at sites that other samples cover, so the scores are NaN."
    warn_about_samples(samples[np.isnan(scores[:, 0])], reason)
