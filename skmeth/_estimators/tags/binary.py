"""The yes-or-no call that Wu et al. compare their levels with."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import require_reads, survey
from skmeth._assays.tags import TagDesign, assayed_regions, failed_libraries
from skmeth._blocks.tasks import Block
from skmeth._estimators.base import fitting
from skmeth._estimators.quantifier import Plan, Quantifier
from skmeth._kernels.tags.detection import hidden_tags
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts, other_assay
from skmeth._layout.regions import sum_regions
from skmeth._parameters import check_between


class BinaryQuantifier(Quantifier):
    """Brunner's call: a region is unmethylated (0) if its mean HpaII count exceeds 1, else 1.

    Reads ``X`` (HpaII tags). An MspI control is optional, and only marks what was assayed. The
    call is NaN where tags under the detection limit could overturn it.

    Parameters
    ----------
    threshold : float, default=1
    regions, detection_limit, max_gap, layer, control, chrom_key, pos_key, n_jobs
        As in :class:`TPEQuantifier`.

    Attributes
    ----------
    detection_limit_ : int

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
        self.detection_limit = detection_limit
        self.max_gap = max_gap
        self.layer = layer
        self.control = control
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: Any = None) -> Self:
        """Find the regions and the detection limit. ``y`` is ignored."""
        check_between("threshold", self.threshold, 0, closed=True)
        counts = self._counts(X)
        found = survey(counts)
        require_reads(counts, found)
        self._regions = assayed_regions(counts, self._find_regions(X, self.max_gap))
        design = TagDesign.of(counts, self._regions, self.detection_limit, random_state=0)
        self.detection_limit_ = design.limit
        self._remember_sites(counts)
        return self

    def decision_function(self, X: AnnData) -> pd.DataFrame:
        """The threshold less the mean HpaII count: higher is more methylated, for ROC curves."""
        return self._frames(X, "margin")[0]

    def _plan(self, X: AnnData, probability: float | None) -> Plan:
        counts = self._fitted_counts(X)
        failed = failed_libraries(counts, survey(counts))
        work = partial(_call, failed, self.threshold, self.detection_limit_)
        return Plan(counts, work, self._regions.tasks(counts))

    def _counts(self, X: AnnData) -> Counts:
        counts = find_counts(X, self.layer, optional={keys.MSPI: self.control}, n_jobs=self.n_jobs)
        if keys.MSPI not in counts.matrices and (hint := other_assay(X)):
            raise ValueError(f"BinaryQuantifier needs HpaII tags.{hint}")
        return counts


def _call(
    failed: np.ndarray, threshold: float, limit: int, block: Block, offsets: np.ndarray
) -> Block:
    hpaii, n_sites = block[keys.TOTAL], np.diff(offsets)
    margin = threshold - sum_regions(hpaii, offsets) / n_sites
    margin[failed] = np.nan
    if keys.MSPI in block:
        margin = np.where(sum_regions(block[keys.MSPI], offsets) > 0, margin, np.nan)
    hidden = sum_regions(hidden_tags(hpaii, limit), offsets) / n_sites
    return {"margin": margin, "level": np.select([margin < 0, margin >= hidden], [0, 1], np.nan)}
