"""What the quantifiers of restriction tags share: regions, and calibrated libraries."""

from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import require_reads, survey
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
from skmeth._estimators.base import fitting
from skmeth._estimators.quantifier import (
    Quantifier,
)
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.once import one_call
from skmeth._layout.regions import sum_regions
from skmeth._warnings import report_convergence

REFERENCE = """Wu, Yi, Absher and Zhi (2011). Statistical quantification of methylation levels by
    next-generation sequencing. PLoS ONE 6:e21034. doi:10.1371/journal.pone.0021034."""

TAG_PARAMETERS = """regions : str, int, path or DataFrame, optional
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
        regions = self._find_regions(X, self.max_gap)
        self._regions, panel = choose_panel(
            counts, regions, self.detection_limit, self.random_state
        )
        require_reads(counts, survey(counts))
        self.detection_limit_ = panel.limit
        self._calibrator = Calibrator(panel, with_noise=with_noise)
        libraries = self._libraries(X, counts, at_fit=True)

        samples = counts.samples
        self.size_factors_ = pd.Series(size_factors(libraries), samples, name=keys.SIZE_FACTOR)
        self.size_factor_log_sd_ = pd.Series(log_sds(libraries), samples)
        self.sites_per_region_ = int(np.median(np.diff(panel.offsets)))
        problems = [
            f"The calibration of '{sample}' stopped early, so its levels are approximate."
            for sample, library in zip(samples, libraries, strict=True)
            if not library.converged
        ]
        problems += self._learn_priors(libraries, counts)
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

    def _learn_priors(self, libraries: list[Library], counts: Counts) -> list[str]:
        """Learn what the libraries have in common, and return what went wrong."""
        return []

    @one_call()
    def _libraries(self, X: AnnData, counts: Counts, *, at_fit: bool = False) -> list[Library]:
        found = self._calibrator.survey(counts)
        given = given_size_factors(
            X, counts, found, self.size_factor, self.anchors, self.detection_limit_
        )
        libraries = self._calibrator.calibrate(counts, found, given, at_fit=at_fit)
        return without_vague(libraries, counts.samples, at_fit=at_fit)

    def _counts(self, X: AnnData) -> Counts:
        return find_counts(X, self.layer, required={keys.MSPI: self.control}, n_jobs=self.n_jobs)


def _sum_tags(block: Block, offsets: np.ndarray) -> Block:
    return {key: sum_regions(tags, offsets) for key, tags in block.items()}
