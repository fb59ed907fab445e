"""The yes-or-no call that Wu et al. compare their levels with."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import require_reads, survey
from skmeth._assays.tag_panel import choose_panel, failed_libraries
from skmeth._blocks.tasks import Block
from skmeth._estimators.base import MODELS, fitting
from skmeth._estimators.quantifier import Plan, Quantifier
from skmeth._kernels.tags.binary import allowed_tags, common_depth, typical_depth
from skmeth._kernels.tags.detection import hidden_tags
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts, other_assay
from skmeth._layout.once import one_call
from skmeth._layout.regions import sum_regions
from skmeth._parameters import check_between, check_option
from skmeth._warnings import warn_about_samples

_MAX_WORTH = 2  # a library under half the common depth lacks tags by chance too often


class BinaryQuantifier(Quantifier):
    """Brunner's call: a region is unmethylated (0) if its mean HpaII count exceeds 1, else 1.

    Reads ``X`` (HpaII tags). An MspI control is optional, and only marks what was assayed. The
    call is NaN where tags under the detection limit could overturn it.

    Parameters
    ----------
    regions : str, int, path or DataFrame, optional
        As in :class:`TPEQuantifier`.
    threshold : float, default=1
        The most tags for each site that a methylated region has.
    model : {"empirical", "published"}, default="empirical"
        ``"published"`` takes the counts as they are, so deeper libraries look less methylated.
        ``"empirical"`` makes the call that each library would most likely get at
        ``common_depth_``.
    detection_limit, max_gap, layer, control, chrom_key, pos_key, n_jobs
        As in :class:`TPEQuantifier`.

    Attributes
    ----------
    detection_limit_ : int
        1 where zeros are taken at face value.
    depths_ : Series
        By sample at fit, the tags of a typical cut site; NaN for a failed library. New samples
        get their own. Empirical model only, as is the next.
    common_depth_ : float
        That of the shallowest library, and at most 5.

    References
    ----------
    Brunner et al. (2009). Distinct DNA methylation patterns characterize differentiated human
    embryonic stem cells and developing human fetal liver. Genome Research 19:1044-1056.

    Examples
    --------
    >>> import anndata, numpy as np
    >>> from skmeth import BinaryQuantifier
    >>> BinaryQuantifier().fit_transform(anndata.AnnData(np.array([[0, 1, 2]]))).values.tolist()
    [[1.0, 1.0, 0.0]]
    """

    def __init__(
        self,
        regions: str | pd.DataFrame | None = None,
        threshold: float = 1,
        *,
        model: str = "empirical",
        detection_limit: int | str | None = "auto",
        max_gap: int = 75,
        layer: str | None = None,
        control: str = keys.MSPI,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        n_jobs: int | None = -1,
    ) -> None:
        self.regions = regions
        self.threshold = threshold
        self.model = model
        self.detection_limit = detection_limit
        self.max_gap = max_gap
        self.layer = layer
        self.control = control
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Find the regions, the detection limit and the common depth.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            HpaII tags.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        check_between("threshold", self.threshold, 0, closed=True)
        check_option("model", self.model, MODELS)
        counts = self._counts(X)
        regions = self._find_regions(X, self.max_gap)
        self._regions, self._panel = choose_panel(
            counts, regions, self.detection_limit, random_state=0
        )
        require_reads(counts, survey(counts))
        self.detection_limit_ = self._panel.limit
        if self.model == "empirical":
            depths = self._depths(counts)
            has_tags = survey(counts).totals[keys.TOTAL] > 0
            self.common_depth_ = common_depth(depths[has_tags])
            self.depths_ = pd.Series(np.where(has_tags, depths, np.nan), counts.samples)
        self._remember_sites(counts)
        return self

    def decision_function(self, X: AnnData) -> pd.DataFrame:
        """Score the regions, for ROC curves.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        DataFrame of shape (n_samples, n_regions)
            By how many tags for each site a region falls short of being called unmethylated.
        """
        return self._frames(X, "margin")[0]

    def _depths(self, counts: Counts) -> np.ndarray:
        hpaii = self._panel.read(counts)[keys.TOTAL]
        return np.array([typical_depth(library) for library in hpaii])

    def _plan(self, X: AnnData, probability: float | None) -> Plan[np.ndarray]:
        counts = self._fitted_counts(X)
        is_scaled = self.model == "empirical"
        with one_call():
            worth = self.common_depth_ / self._depths(counts) if is_scaled else np.ones(X.n_obs)
            failed = failed_libraries(counts, survey(counts))
        worth[failed] = np.nan
        too_shallow = worth > _MAX_WORTH
        warn_about_samples(
            counts.samples[too_shallow],
            "too shallow to show that a region is methylated, so NaN unless it is unmethylated. "
            "Leave such libraries out, or fit on libraries as shallow.",
        )
        rule = _Rule(worth, too_shallow, self.threshold, is_scaled, self.detection_limit_)
        return Plan(counts, rule.call, self._regions.tasks(counts))

    def _counts(self, X: AnnData) -> Counts:
        counts = find_counts(X, self.layer, optional={keys.MSPI: self.control}, n_jobs=self.n_jobs)
        if keys.MSPI not in counts.matrices and (hint := other_assay(X)):
            raise ValueError(f"BinaryQuantifier needs HpaII tags.{hint}")
        return counts


class _Rule(NamedTuple):
    worth: np.ndarray  # of each library's tags; NaN if it failed
    too_shallow: np.ndarray
    threshold: float
    is_scaled: bool
    limit: int

    def call(self, block: Block, offsets: np.ndarray) -> Block:
        hpaii = block[keys.TOTAL]
        n_sites = np.diff(offsets)
        worth = self.worth[:, None]
        allowed = (
            allowed_tags(self.threshold, n_sites) / n_sites if self.is_scaled else self.threshold
        )
        margin = allowed - worth * sum_regions(hpaii, offsets) / n_sites
        if keys.MSPI in block:
            margin = np.where(sum_regions(block[keys.MSPI], offsets) > 0, margin, np.nan)
        hidden = worth * sum_regions(hidden_tags(hpaii, self.limit), offsets) / n_sites
        methylated = (margin >= hidden) & ~self.too_shallow[:, None]
        return {"margin": margin, "level": np.select([margin < 0, methylated], [0, 1], np.nan)}
