"""Keep or drop whole contigs."""

from collections.abc import Collection
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import require_reads, survey
from skmeth._estimators.base import SiteSelector, fitting
from skmeth._genome.contigs import is_chromosome, plain_contig, sex_chromosomes
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.outputs import add_site_results
from skmeth._layout.sites import among_contigs, find_contigs, on_contigs

ALL, CHROMOSOMES, AUTOSOMES = "all", "chromosomes", "autosomes"


class ContigFilter(SiteSelector):
    """Keep the sites on some contigs. ``chr1`` matches ``1``, and ``chrM`` matches ``MT``.

    Parameters
    ----------
    keep : {"all", "chromosomes", "autosomes"}, str or list of str, default="all"
        ``"chromosomes"`` are those with names such as ``chr1``, ``2L``, ``IV`` and ``X``: no
        organelle, scaffold or spike-in. ``"autosomes"`` leaves out X, Y, Z and W too.
    drop : str or list of str, optional
        Contigs to leave out of those.
    layer, chrom_key : str
        Where the reads (None: ``X``) and each site's or interval's contig are.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    contigs_ : list of str
        The contigs that are kept.
    support_ : ndarray of shape (n_sites,)
        Which of ``sites_`` are on them.

    References
    ----------
    The names are those of the UCSC and Ensembl assemblies.

    Examples
    --------
    >>> from skmeth import ContigFilter, datasets
    >>> cpgs, _ = datasets.simulate_rrbs(4)
    >>> cpgs.var["chrom"] = ["chr1", "chr2", "chrX", "chrM"]
    >>> ContigFilter("autosomes").fit(cpgs).contigs_
    ['chr1', 'chr2']
    """

    def __init__(
        self,
        keep: str | Collection[str] = ALL,
        drop: str | Collection[str] | None = None,
        *,
        layer: str | None = None,
        chrom_key: str = keys.CHROM,
        n_jobs: int | None = -1,
    ) -> None:
        self.keep = keep
        self.drop = drop
        self.layer = layer
        self.chrom_key = chrom_key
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
        counts = self._counts(X)
        chrom = find_contigs(X, self.chrom_key, type(self).__name__)
        kept = self._kept(X, chrom)
        if self.drop is not None:
            kept &= ~on_contigs(X, self.drop, "drop", self.chrom_key)
        if not kept.any():
            raise ValueError(
                f"No sites are left after {self!r}, on contigs such as "
                f"{list(chrom.categories[:5])}. List by name those to keep."
            )
        require_reads(counts, survey(counts))
        self.support_ = kept
        self.contigs_ = [str(name) for name in chrom[kept].remove_unused_categories().categories]
        self._remember_sites(counts)
        return self

    def _kept(self, X: AnnData, chrom: pd.Categorical) -> np.ndarray:
        if not isinstance(self.keep, str) or self.keep not in (ALL, CHROMOSOMES, AUTOSOMES):
            return on_contigs(X, self.keep, "keep", self.chrom_key)
        if self.keep == ALL:
            return np.ones(X.n_vars, bool)
        names = {plain_contig(name) for name in chrom.categories if is_chromosome(name)}
        if self.keep == AUTOSOMES:
            names -= sex_chromosomes(names)
        return among_contigs(chrom, names)

    def _counts(self, X: AnnData) -> Counts:
        return find_counts(X, self.layer, n_jobs=self.n_jobs)

    def _support(self) -> np.ndarray:
        return self.support_

    def _annotate(self, X: AnnData) -> AnnData:
        return add_site_results(X, pd.DataFrame({keys.KEPT: self.support_}, self.sites_))
