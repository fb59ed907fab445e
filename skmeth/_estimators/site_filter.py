"""Drop sites by their counts, or by name or place."""

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from skmeth._blocks.tasks import Block
from skmeth._estimators.base import SiteSelector, fitting
from skmeth._estimators.regions import names_intervals, sites_within
from skmeth._layout import keys
from skmeth._layout.annotations import site_mask
from skmeth._layout.counts import Counts, counted
from skmeth._layout.covered import map_sparse
from skmeth._layout.finding import find_counts
from skmeth._layout.outputs import add_site_results
from skmeth._layout.sites import require_coordinate_keys
from skmeth._parameters import check_whole

Exclusions: TypeAlias = str | Collection[str] | os.PathLike[str] | pd.DataFrame


class SiteFilter(SiteSelector):
    """Keep the sites that have enough reads.

    The default drops sites with no reads, as Hu et al. do. For tag counts the filter looks at
    the MspI control, since few HpaII tags are the signal; Wu et al.'s rule is ``min_count=4``.

    Parameters
    ----------
    min_total : int, default=0
        Reads over all samples. A shared control counts once.
    min_count, min_samples : int, default=1
        At least ``min_samples`` samples must have ``min_count`` reads. A shared control speaks
        for all samples.
    exclude : str, collection of str, path or DataFrame, optional
        Sites to drop whatever their counts: a boolean ``var`` column, site names, a BED file, or
        a table of intervals with ``chrom``, ``start`` and ``end``.
    layer, genotype_layer, control, chrom_key, pos_key : str
        Where the reads (None: ``X``), genotypes, MspI tags and coordinates are, if present.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    support_ : ndarray of shape (n_sites,)
        Which of ``sites_`` are kept.

    References
    ----------
    Hu, Ji, Xu and Ting (2013), Statistics in Biosciences 5:179-197.
    Wu, Yi, Absher and Zhi (2011), PLoS ONE 6:e21034.

    Examples
    --------
    >>> from skmeth import SiteFilter, datasets
    >>> snps, _ = datasets.simulate_asm(1000)
    >>> bool(SiteFilter(min_total=10).fit_transform(snps).X.sum(axis=0).min() >= 10)
    True
    """

    def __init__(
        self,
        min_total: int = 0,
        min_count: int = 1,
        min_samples: int = 1,
        exclude: Exclusions | None = None,
        *,
        layer: str | None = None,
        genotype_layer: str = keys.GENOTYPE,
        control: str = keys.MSPI,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        n_jobs: int | None = -1,
    ) -> None:
        self.min_total = min_total
        self.min_count = min_count
        self.min_samples = min_samples
        self.exclude = exclude
        self.layer = layer
        self.genotype_layer = genotype_layer
        self.control = control
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Choose the sites.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
        y : None
            Ignored.

        Returns
        -------
        self
        """
        limits = {name: getattr(self, name) for name in ("min_total", "min_count", "min_samples")}
        for name, value in limits.items():
            check_whole(name, value, 0)
        counts = self._counts(X)
        require_coordinate_keys(X, self.chrom_key, self.pos_key)
        keep = np.concatenate(list(map_sparse(counts, partial(_deep_enough, **limits))))
        if self.exclude is not None:
            keep &= ~self._excluded(X, self.exclude)
        if not keep.any():
            raise ValueError(
                f"No sites are left of {X.n_vars}, in {X.n_obs} samples, with {limits}. "
                "Lower these limits, or exclude less."
            )
        self.support_ = keep
        self._remember_sites(counts)
        return self

    def _excluded(self, X: AnnData, exclude: Exclusions) -> np.ndarray:
        if isinstance(exclude, str) and names_intervals(X, exclude):
            exclude = Path(exclude)
        if isinstance(exclude, pd.DataFrame | os.PathLike):
            return sites_within(X, exclude, self.chrom_key, self.pos_key)
        return site_mask(X, exclude, "exclude")

    def _counts(self, X: AnnData) -> Counts:
        optional = {keys.GENOTYPE: self.genotype_layer, keys.MSPI: self.control}
        return find_counts(X, self.layer, optional=optional, n_jobs=self.n_jobs)

    def _support(self) -> np.ndarray:
        return self.support_

    def _annotate(self, X: AnnData) -> AnnData:
        return add_site_results(X, pd.DataFrame({keys.KEPT: self.support_}, self.sites_))


def _deep_enough(block: Block, min_total: int, min_count: int, min_samples: int) -> np.ndarray:
    if sparse.issparse(reads := block[keys.TOTAL]):
        n_deep = (reads >= min_count).sum(0) if min_count else reads.shape[0]
    else:
        mask = counted(block)
        reads = block[keys.MSPI] if keys.MSPI in block else reads * mask
        n_deep = ((reads >= min_count) & mask).sum(0)
    return (reads.sum(0) >= min_total) & (n_deep >= min_samples)
