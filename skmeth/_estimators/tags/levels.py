"""Methylation levels from restriction tags: Methyl-Seq, epiRADseq and the like."""

from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import Survey, require_reads, survey
from skmeth._assays.tag_panel import choose_panel
from skmeth._assays.tags import (
    Anchors,
    Calibrator,
    Library,
    SizeFactor,
    given_size_factors,
    log_sds,
    size_factors,
    without_vague,
)
from skmeth._blocks.tasks import Block
from skmeth._estimators.base import MODELS, fitting
from skmeth._estimators.quantifier import (
    DEFAULT_PROBABILITY,
    Plan,
    Quantifier,
    UncertainQuantifier,
    prior_table,
)
from skmeth._kernels import posterior
from skmeth._kernels.tags import levels
from skmeth._kernels.tags.discordance import MAX_DISCORDANCE
from skmeth._kernels.tags.learning import learn_own_prior, learn_shared_prior
from skmeth._kernels.tags.levels import LibraryModel, Tags
from skmeth._kernels.tags.size_factors import SizeFactorFit
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.regions import sum_regions
from skmeth._parameters import check_option
from skmeth._warnings import report_convergence

_REFERENCE = """Wu, Yi, Absher and Zhi (2011). Statistical quantification of methylation levels by
    next-generation sequencing. PLoS ONE 6:e21034. doi:10.1371/journal.pone.0021034."""

_TAG_PARAMETERS = """regions : str, int, path or DataFrame, optional
        A ``var`` column of labels, a table or BED file of intervals, a window width, or
        ``"site"``. By default ``var["region"]``, else runs of sites within ``max_gap`` bases of
        the next, else each site alone. Regions that a shared control never covers are dropped.
    size_factor : str, float or mapping, optional
        The depth of each HpaII library over that of its MspI library (the paper's c): a number,
        an ``obs`` column, a mapping from sample names, ``"total"`` (the paper's ratio of all
        tags, which mistakes methylation for shallowness) or ``"anchored"`` (estimated from the
        unmethylated regions). By default ``obs["size_factor"]``, else ``"anchored"``.
        A library whose counts do not fix it is NaN, and ``fit`` refuses if most are so.
    anchors : str or collection of str, optional
        Sites known to be unmethylated, by name or as a boolean ``var`` column. They then give
        the size factors; one anchor fixes them only within about a third, and ten within a tenth.
    detection_limit : "auto", int or None, default="auto"
        A count of 0 means "fewer than this". By default found from a gap in the counts.
    max_gap : int, default=75
        The most bases between neighbours in a default region.
    layer, control, chrom_key, pos_key : str
        Where the HpaII tags (None: ``X``), the MspI tags and the coordinates are.
    random_state : int or None, default=0
        Seeds the choice of the regions (at most 5,000) that libraries are calibrated on.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    size_factors_ : Series
        By sample at fit; NaN for a failed library. New samples get their own.
    size_factor_log_sd_ : Series
        The SD of each one's log: 0.05 is about 5%. It is 0 where they were given.
    detection_limit_ : int
        1 where zeros are taken at face value.
    sites_per_region_ : int
        The median.
    converged_ : bool
        False, with a warning, if a fit stopped early or ended on a bound."""


class TagQuantifier(Quantifier):
    """Sets HpaII tags against an MspI control, library by library."""

    def __init__(
        self,
        regions: str | pd.DataFrame | None = None,
        size_factor: SizeFactor = None,
        *,
        anchors: Anchors = None,
        detection_limit: int | str | None = "auto",
        max_gap: int = 75,
        layer: str | None = None,
        control: str = keys.MSPI,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.regions = regions
        self.size_factor = size_factor
        self.anchors = anchors
        self.detection_limit = detection_limit
        self.max_gap = max_gap
        self.layer = layer
        self.control = control
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Find the regions and the detection limit, and calibrate the libraries.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            HpaII tags, with their MspI control.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        with_noise = self._is_empirical()
        counts = self._counts(X)
        found = survey(counts)
        require_reads(counts, found)
        regions = self._find_regions(X, self.max_gap)
        self._regions, panel = choose_panel(
            counts, regions, self.detection_limit, self.random_state
        )
        self.detection_limit_ = panel.limit
        self._calibrator = Calibrator(panel, with_noise=with_noise)
        libraries = self._libraries(X, counts, found, at_fit=True)

        samples = counts.samples
        self.size_factors_ = pd.Series(size_factors(libraries), samples, name=keys.SIZE_FACTOR)
        self.size_factor_log_sd_ = pd.Series(log_sds(libraries), samples)
        self.sites_per_region_ = int(np.median(np.diff(panel.offsets)))
        problems = [
            f"The calibration of '{sample}' stopped early, so its levels are approximate."
            for sample, library in zip(samples, libraries, strict=True)
            if not library.converged
        ]
        problems += self._learn_priors(libraries, samples)
        self.converged_ = report_convergence(type(self).__name__, problems)
        self._remember_sites(counts)
        return self

    def region_tags(self, X: AnnData) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Sum the tags behind each level.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        hpaii, mspi : DataFrame of shape (n_samples, n_regions)
        """
        counts = self._fitted_counts(X)
        dtypes = dict.fromkeys((keys.TOTAL, keys.MSPI), np.int64)
        sums = counts.fill_tasks(_sum_tags, dtypes, self._regions.tasks(counts))
        hpaii, mspi = (pd.DataFrame(sums[key], X.obs_names, self._regions.names) for key in dtypes)
        return hpaii, mspi

    def _is_empirical(self) -> bool:
        return False

    def _learn_priors(self, libraries: list[Library], samples: pd.Index) -> list[str]:
        """Learn what the libraries have in common, and return what went wrong."""
        return []

    def _libraries(
        self, X: AnnData, counts: Counts, found: Survey, *, at_fit: bool = False
    ) -> list[Library]:
        given = given_size_factors(
            X, counts, found, self.size_factor, self.anchors, self.detection_limit_
        )
        libraries = self._calibrator.calibrate(counts, found, given, at_fit=at_fit)
        return without_vague(libraries, counts.samples, at_fit=at_fit)

    def _counts(self, X: AnnData) -> Counts:
        return find_counts(X, self.layer, required={keys.MSPI: self.control}, n_jobs=self.n_jobs)


class TPEQuantifier(TagQuantifier):
    __doc__ = f"""The truncated proportional estimate of Wu et al. (2011), section 2.3.

    A region's level is max(0, 1 - HpaII tags / (size factor x MspI tags)). Reads ``X`` (HpaII
    tags), and ``var["mspi"]`` for a shared control or ``layers["mspi"]`` for one per sample.

    Parameters
    ----------
    {_TAG_PARAMETERS}

    References
    ----------
    {_REFERENCE}

    Examples
    --------
    >>> from skmeth import TPEQuantifier, datasets
    >>> tags, truth = datasets.simulate_methylseq(500, n_samples=2)
    >>> TPEQuantifier().fit_transform(tags).shape
    (2, 500)
    """

    def _plan(self, X: AnnData, probability: float | None) -> Plan[np.ndarray]:
        counts = self._fitted_counts(X)
        libraries = self._libraries(X, counts, survey(counts))
        work = partial(_proportions, size_factors(libraries), self.detection_limit_)
        return Plan(counts, work, self._regions.tasks(counts))


class BayesMethylSeq(UncertainQuantifier, TagQuantifier):
    __doc__ = f"""Posterior methylation levels from tag counts, with SDs and credible intervals.

    Reads ``X`` (HpaII tags), and ``var["mspi"]`` for a shared control or ``layers["mspi"]`` for
    one per sample. SDs and intervals include the uncertainty of an estimated size factor.

    Parameters
    ----------
    model : {{"empirical", "published"}}, default="empirical"
        ``"published"`` is the hierarchy of Wu et al. (2011), section 2.4, integrated without
        sampling. ``"empirical"`` learns the priors on levels and depths, and the discordance
        between libraries.
    {_TAG_PARAMETERS}
    discordance_ : Series
        By sample, the SD of the log ratio of a site's HpaII depth to its MspI depth.
        Empirical model only, as are the next two.
    prior_ : DataFrame
        By sample, the share of regions in each hundredth of the range of levels.
    depth_prior_ : DataFrame
        By sample, the ``weights``, ``means`` and ``sizes`` of two gamma components of site depth.

    References
    ----------
    {_REFERENCE}

    Examples
    --------
    >>> from skmeth import BayesMethylSeq, datasets
    >>> tags, truth = datasets.simulate_methylseq(500, n_samples=2)
    >>> low, high = BayesMethylSeq().fit(tags).predict_interval(tags)
    >>> bool(((low <= truth) & (truth <= high)).mean(axis=None) > 0.9)
    True
    """

    def __init__(
        self,
        model: str = "empirical",
        regions: str | pd.DataFrame | None = None,
        size_factor: SizeFactor = None,
        *,
        anchors: Anchors = None,
        detection_limit: int | str | None = "auto",
        max_gap: int = 75,
        layer: str | None = None,
        control: str = keys.MSPI,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.model = model
        super().__init__(
            regions,
            size_factor,
            anchors=anchors,
            detection_limit=detection_limit,
            max_gap=max_gap,
            layer=layer,
            control=control,
            chrom_key=chrom_key,
            pos_key=pos_key,
            random_state=random_state,
            n_jobs=n_jobs,
        )

    def _is_empirical(self) -> bool:
        check_option("model", self.model, MODELS)
        return self.model == "empirical"

    def _learn_priors(self, libraries: list[Library], samples: pd.Index) -> list[str]:
        if not self._is_empirical():
            return []
        noises = [library.noise for library in libraries]
        self._shared_prior = learn_shared_prior([noise.evidence for noise in noises if noise])
        self._describe([self._model(library) for library in libraries], samples)
        problems = [
            f"The discordance of '{sample}' is at its bound of {MAX_DISCORDANCE}, so its levels "
            "are less sure than they seem. Check that the control belongs to this library."
            for sample, noise in zip(samples, noises, strict=True)
            if noise and noise.at_bound
        ]
        if not self._shared_prior.converged:
            problems.append("The prior on levels stopped early, so all levels are approximate.")
        return problems

    def _model(self, library: Library) -> LibraryModel | None:
        if library.noise is None or library.depths is None:
            return None
        prior = learn_own_prior(library.noise.evidence, self._shared_prior).density
        return LibraryModel(
            library.size_factor, library.depths.prior, library.noise.discordance, prior
        )

    def _describe(self, models: list[LibraryModel | None], samples: pd.Index) -> None:
        columns = pd.MultiIndex.from_product([["weights", "means", "sizes"], [0, 1]])
        discordance = np.full(len(samples), np.nan)
        priors = np.full((len(samples), posterior.N_BINS), np.nan)
        depths = np.full((len(samples), len(columns)), np.nan)
        for j, model in enumerate(models):
            if model is not None:
                discordance[j] = model.discordance
                priors[j] = model.prior
                depths[j] = np.ravel(model.depths)
        self.discordance_ = pd.Series(discordance, samples)
        self.prior_ = prior_table(priors, samples)
        self.depth_prior_ = pd.DataFrame(depths, samples, columns)

    def _plan(self, X: AnnData, probability: float | None) -> Plan[np.ndarray]:
        counts = self._fitted_counts(X)
        libraries = self._libraries(X, counts, survey(counts))
        probability = probability or DEFAULT_PROBABILITY
        if self._is_empirical():
            models = [self._model(library) for library in libraries]
            work = partial(_empirical, models, self.detection_limit_, probability)
        else:
            factors = [library.size_factor for library in libraries]
            work = partial(_published, factors, self.detection_limit_, probability)
        return Plan(counts, work, self._regions.tasks(counts))


def _sum_tags(block: Block, offsets: np.ndarray) -> Block:
    return {key: sum_regions(tags, offsets) for key, tags in block.items()}


def _proportions(factors: np.ndarray, limit: int, block: Block, offsets: np.ndarray) -> Block:
    tags = Tags.usable(block[keys.TOTAL], block[keys.MSPI], offsets, limit)
    return {"level": levels.proportions(tags, factors)}


def _published(
    factors: list[SizeFactorFit], limit: int, probability: float, block: Block, offsets: np.ndarray
) -> Block:
    tags = Tags.usable(block[keys.TOTAL], block[keys.MSPI], offsets, limit)
    return posterior.by_field(levels.published_summaries(tags, factors, probability))


def _empirical(
    models: list[LibraryModel | None],
    limit: int,
    probability: float,
    block: Block,
    offsets: np.ndarray,
) -> Block:
    tags = Tags.usable(block[keys.TOTAL], block[keys.MSPI], offsets, limit)
    return posterior.by_field(levels.empirical_summaries(tags, models, probability))
