"""Methylation levels from restriction tags: Methyl-Seq, epiRADseq and the like."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays import tags as tag_libraries
from skmeth._assays.libraries import Survey, require_reads, survey
from skmeth._assays.tags import Anchors, Library, SizeFactor, TagDesign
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
from skmeth._kernels.tags import published
from skmeth._kernels.tags.calibration import LEVEL_BUMPS, own_level_weights, shared_level_weights
from skmeth._kernels.tags.depth_prior import depth_table
from skmeth._kernels.tags.detection import hidden_tags, leaves_level_open
from skmeth._kernels.tags.empirical import empirical_posterior, infer_depths
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.regions import sum_regions
from skmeth._parameters import check_option

_SHARED_DOC = """regions : str or DataFrame, optional
        A ``var`` column of labels, a table of intervals (``chrom``, ``start``, ``end``), or
        ``"site"``. By default ``var["region"]``, else runs of sites within ``max_gap`` bases of
        the next, else each site alone. Regions that a shared control never covers are dropped.
    size_factor : str, float or mapping, optional
        The depth of each HpaII library over that of its MspI library (the paper's c): a number,
        an ``obs`` column, a mapping from sample names, ``"total"`` (the paper's ratio of all
        tags, which mistakes methylation for shallowness) or ``"anchored"`` (estimated from the
        unmethylated regions). By default ``obs["size_factor"]``, else ``"anchored"``.
    anchors : str or collection of str, optional
        Sites known to be unmethylated, by name or as a boolean ``var`` column. They then give
        the size factors.
    detection_limit : "auto", int or None, default="auto"
        A count of 0 means "fewer than this". By default found from a gap in the counts.
    max_gap : int, default=75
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
    detection_limit_ : int
        1 where zeros are taken at face value."""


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
    def fit(self, X: AnnData, y: Any = None) -> Self:
        """Find the regions, the detection limit and the libraries. ``y`` is ignored."""
        counts = self._counts(X)
        found = survey(counts)
        require_reads(counts, found)
        self._regions = tag_libraries.assayed_regions(counts, self._find_regions(X, self.max_gap))
        self._design = TagDesign.of(counts, self._regions, self.detection_limit, self.random_state)
        self._known: dict[bytes, Library] = {}
        prints, libraries = self._libraries(X, counts, found)
        factors = tag_libraries.require_size_factors(libraries)
        self._known = dict(zip(prints, self._share(libraries, counts.samples), strict=True))
        self.size_factors_ = pd.Series(factors, counts.samples, name=keys.SIZE_FACTOR)
        self.detection_limit_ = self._design.limit
        self._remember_sites(counts)
        return self

    def _share(self, libraries: list[Library], samples: pd.Index) -> list[Library]:
        """Learn what the libraries have in common, and return what to remember of each."""
        return [Library(library.size_factor) for library in libraries]

    def _libraries(
        self, X: AnnData, counts: Counts, found: Survey, model: bool = False
    ) -> tuple[list[bytes], list[Library]]:
        given = tag_libraries.given_size_factors(X, counts, found, self.size_factor, self.anchors)
        return self._design.libraries(counts, found, given, model, self._known)

    def _counts(self, X: AnnData) -> Counts:
        return find_counts(X, self.layer, required={keys.MSPI: self.control}, n_jobs=self.n_jobs)


class TPEQuantifier(TagQuantifier):
    __doc__ = f"""The truncated proportional estimate of Wu et al. (2011), section 2.3.

    A region's level is max(0, 1 - HpaII tags / (size factor x MspI tags)). Reads ``X`` (HpaII
    tags), and ``var["mspi"]`` for a shared control or ``layers["mspi"]`` for one per sample.

    Parameters
    ----------
    {_SHARED_DOC}

    Examples
    --------
    >>> from skmeth import TPEQuantifier, datasets
    >>> tags, truth = datasets.simulate_methylseq(500, n_samples=2)
    >>> TPEQuantifier().fit_transform(tags).shape
    (2, 500)
    """

    def _plan(self, X: AnnData, probability: float | None) -> Plan:
        counts = self._fitted_counts(X)
        _, libraries = self._libraries(X, counts, survey(counts))
        work = partial(_proportions, tag_libraries.size_factors(libraries), self.detection_limit_)
        return Plan(counts, work, self._regions.tasks(counts))


class BayesMethylSeq(UncertainQuantifier, TagQuantifier):
    __doc__ = f"""Posterior methylation levels from tag counts, with SDs and credible intervals.

    Reads ``X`` (HpaII tags), and ``var["mspi"]`` for a shared control or ``layers["mspi"]`` for
    one per sample.

    Parameters
    ----------
    model : {{"empirical", "published"}}, default="empirical"
        ``"published"`` is the hierarchy of Wu et al. (2011), section 2.4, integrated without
        sampling. ``"empirical"`` learns the priors on levels and depths, and the discordance
        between libraries.
    {_SHARED_DOC}
    discordance_ : Series
        By sample, the SD of the log ratio of a site's HpaII depth to its MspI depth.
        Empirical model only, as are the next two.
    prior_ : DataFrame
        By sample, the share of regions in each hundredth of the range of levels.
    depth_prior_ : DataFrame
        By sample, the ``weights``, ``means`` and ``sizes`` of two gamma components of site depth.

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

    def _libraries(
        self, X: AnnData, counts: Counts, found: Survey, model: bool = False
    ) -> tuple[list[bytes], list[Library]]:
        check_option("model", self.model, MODELS)
        return super()._libraries(X, counts, found, self.model == "empirical")

    def _share(self, libraries: list[Library], samples: pd.Index) -> list[Library]:
        if self.model == "published":
            return super()._share(libraries, samples)
        tables = [each.likelihood for each in libraries if each.likelihood is not None]
        self._shared_weights = shared_level_weights(tables)
        libraries = [self._with_prior(each) for each in libraries]
        self.discordance_ = pd.Series([each.discordance**0.5 for each in libraries], samples)
        self.prior_ = prior_table(np.array([each.prior for each in libraries]), samples)
        depths = [np.ravel(each.depths) if each.depths else [np.nan] * 6 for each in libraries]
        columns = pd.MultiIndex.from_product([["weights", "means", "sizes"], [0, 1]])
        self.depth_prior_ = pd.DataFrame(depths, samples, columns)
        return libraries

    def _with_prior(self, library: Library) -> Library:
        if library.likelihood is None:
            return library
        weights = own_level_weights(library.likelihood, self._shared_weights)
        return library._replace(likelihood=None, prior=weights @ LEVEL_BUMPS)

    def _plan(self, X: AnnData, probability: float | None) -> Plan:
        counts = self._fitted_counts(X)
        _, libraries = self._libraries(X, counts, survey(counts))
        settings = self.detection_limit_, probability or DEFAULT_PROBABILITY
        if self.model == "published":
            factors = tag_libraries.size_factors(libraries)
            work = partial(_published, factors, depth_table(), *settings)
        else:
            work = partial(_empirical, [self._with_prior(each) for each in libraries], *settings)
        return Plan(counts, work, self._regions.tasks(counts))


def _usable(block: Block, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Both kinds of tags, samples x sites, less the sites whose control is under the limit."""
    hpaii, mspi = block[keys.TOTAL], block[keys.MSPI]
    return hpaii * (mspi > 0) if limit > 1 else hpaii, np.broadcast_to(mspi, hpaii.shape).copy()


def _open(block: Block, offsets: np.ndarray, factors: np.ndarray, limit: int) -> np.ndarray:
    hidden = hidden_tags(block[keys.TOTAL], limit) * (block[keys.MSPI] > 0)
    mspi = sum_regions(block[keys.MSPI], offsets)
    return leaves_level_open(sum_regions(hidden, offsets), mspi, factors[:, None])


def _proportions(factors: np.ndarray, limit: int, block: Block, offsets: np.ndarray) -> Block:
    hpaii, mspi = (sum_regions(tags, offsets) for tags in _usable(block, limit))
    level = published.truncated_proportion(hpaii, mspi, factors[:, None])
    return {"level": np.where(_open(block, offsets, factors, limit), np.nan, level)}


def _published(
    factors: np.ndarray,
    table: np.ndarray,
    limit: int,
    probability: float,
    block: Block,
    offsets: np.ndarray,
) -> Block:
    hpaii, mspi = _usable(block, limit)
    out = posterior.empty_summaries(len(hpaii), len(offsets) - 1)
    for j in np.flatnonzero(~np.isnan(factors)):
        library = hpaii[j], mspi[j], offsets, factors[j]
        out[j] = published.hierarchical_posterior(*library, table, probability)
    out[_open(block, offsets, factors, limit)] = np.nan
    return posterior.by_field(out)


def _empirical(
    libraries: list[Library], limit: int, probability: float, block: Block, offsets: np.ndarray
) -> Block:
    hpaii, mspi = _usable(block, limit)
    out = posterior.empty_summaries(len(hpaii), len(offsets) - 1)
    for j, library in enumerate(libraries):
        if library.depths is not None:
            sites = infer_depths(hpaii[j], mspi[j], offsets, library.depths, limit)
            model = library.size_factor, library.discordance, library.prior
            out[j] = empirical_posterior(sites, *model, probability)
    out[sum_regions(mspi, offsets) == 0] = np.nan
    return posterior.by_field(out)
