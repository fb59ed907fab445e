"""What the masks share."""

import numpy as np
from anndata import AnnData
from sklearn.utils.validation import check_is_fitted

from skmeth._assays.libraries import require_reads, survey
from skmeth._estimators.base import SiteSelector
from skmeth._layout import keys
from skmeth._layout.allelic import SUMMARIES
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_any_counts
from skmeth._layout.masking import can_lack_cells
from skmeth._layout.outputs import copy_sites


class CellMask(SiteSelector):
    """Takes cells out, each sample by itself. Where an assay cannot lack a cell, drops sites."""

    support_: np.ndarray
    layer: str | None
    mc_layer: str
    control: str
    alt_layer: str
    genotype_layer: str
    n_jobs: int | None

    def transform(self, X: AnnData) -> AnnData:
        """Apply the mask.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        AnnData
            A copy, in which a masked cell has no reads, and genotype -1 if it had one. Under a
            shared control, or none, it lacks the sites that were dropped at fit.
        """
        counts = self._fitted_counts(X)
        if can_lack_cells(counts) != self._by_cell:
            raise ValueError("These counts are of another assay than those at fit. Fit on them.")
        return self._without_cells(X, counts) if self._by_cell else copy_sites(X, self.support_)

    def _without_cells(self, X: AnnData, counts: Counts) -> AnnData:
        raise NotImplementedError

    def _begin_fit(self, X: AnnData) -> Counts:
        """Check the counts, and keep all their sites."""
        counts = self._counts(X)
        require_reads(counts, survey(counts))
        self._remember_sites(counts)
        self._by_cell = can_lack_cells(counts)
        self.support_ = np.ones(X.n_vars, bool)
        return counts

    def _drop(self, sites: np.ndarray) -> None:
        if sites.all():
            raise ValueError(f"No sites are left of {len(sites)} after {self!r}. Mask less.")
        self.support_ = ~sites

    def _counts(self, X: AnnData) -> Counts:
        return find_any_counts(
            X,
            self.layer,
            mc_layer=self.mc_layer,
            control=self.control,
            alt_layer=self.alt_layer,
            genotype_layer=self.genotype_layer,
            also=SUMMARIES,
            n_jobs=self.n_jobs,
        )

    def _layers(self) -> dict[str, str | None]:
        """Where each role's matrix is."""
        return {
            keys.TOTAL: self.layer,
            keys.MC: self.mc_layer,
            keys.MSPI: self.control,
            keys.ALT: self.alt_layer,
            keys.GENOTYPE: self.genotype_layer,
            **{key: key for key in SUMMARIES},
        }

    def _support(self) -> np.ndarray:
        return self.support_

    def _annotate(self, X: AnnData) -> AnnData:
        check_is_fitted(self)
        if self._by_cell:
            out = self.transform(X)
        else:
            self._fitted_counts(X)
            out = copy_sites(X)
        out.var[keys.KEPT] = self.support_.copy()
        return out
