"""Compare groups on counts."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.utils import Tags

from skmeth._assays.libraries import require_reads, survey
from skmeth._assays.tags import Anchors, SizeFactor, measure_libraries
from skmeth._blocks.tasks import join_columns
from skmeth._estimators.base import FdrSelector, fitting
from skmeth._estimators.differential.blocks import BlockTest
from skmeth._estimators.differential.design import design_matrix, read_trait
from skmeth._estimators.regions import find_regions
from skmeth._kernels.differential.glm import Design
from skmeth._kernels.fdr import benjamini_hochberg
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.outputs import add_site_results
from skmeth._parameters import check_between, check_option, check_whole
from skmeth._warnings import warn_about_samples

_LEARNING_SITES = 20_000


class DifferentialMethylation(FdrSelector):
    """Find the sites or regions whose methylation differs between groups, or follows a trait.

    The test is an overdispersed regression on the counts, so that groups may differ in depth.
    Reads bisulfite counts (``X`` and ``layers["mc"]``) or tag counts (``X`` and the MspI control).

    Parameters
    ----------
    fdr : float, default=0.05
    covariates : str or list of str, optional
        ``obs`` columns to adjust for: numbers as linear terms, all else as factors.
    regions : str or DataFrame, optional
        As in :class:`RRBSQuantifier` for bisulfite counts, and :class:`TPEQuantifier` for tags.
    pairs : str, optional
        An ``obs`` column that is the same for paired samples.
    trait : {"auto", "groups", "continuous"}, default="auto"
        How to read ``y``. ``"auto"`` takes labels, two values, and up to ten repeated integers
        as groups, and other numbers as continuous.
    min_difference : float, default=0.03
        Test whether the difference exceeds this (for a trait, over one SD of it). Smaller ones
        arise from conversion efficiency and size factors alone. 0 tests for any difference.
    min_samples : int, default=2
        A site is tested if each group has this many samples covered, or all that it has.
    size_factor, anchors, detection_limit, max_gap
        For tag counts, as in :class:`TPEQuantifier`.
    layer, mc_layer, control, chrom_key, pos_key : str
        Where the reads (None: ``X``), methylated reads, MspI tags and coordinates are.
    random_state : int or None, default=0
        Seeds the choice of the sites (at most 20,000) that dispersions are learned from.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    results_ : DataFrame with one row per site or region
        The ``difference`` in level with its 95% interval (``lower``, ``upper``), ``pvalue``,
        ``qvalue``, the call ``differs``, each group's level, the ``dispersion`` (of the most
        variable group) and the covered
        ``n_samples``. The difference is the second group less the first; of more groups, the
        highest less the lowest; of a trait, per unit. NaN where too few samples are covered.

    Examples
    --------
    >>> from skmeth import DifferentialMethylation, datasets
    >>> cpgs, truth = datasets.simulate_groups(2000, n_samples=(4, 4))
    >>> test = DifferentialMethylation().fit(cpgs, cpgs.obs["group"])
    >>> bool((truth[test.results_["differs"]] != 0).mean() > 0.9)
    True
    """

    _call = "differs"

    def __init__(
        self,
        fdr: float = 0.05,
        covariates: str | Sequence[str] | None = None,
        regions: str | pd.DataFrame | None = None,
        *,
        pairs: str | None = None,
        trait: str = "auto",
        min_difference: float = 0.03,
        min_samples: int = 2,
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
        self.fdr = fdr
        self.covariates = covariates
        self.regions = regions
        self.pairs = pairs
        self.trait = trait
        self.min_difference = min_difference
        self.min_samples = min_samples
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
    def fit(self, X: AnnData, y: Any = None) -> Self:
        """Test every site or region against ``y``: a group or a number for each sample."""
        check_between("fdr", self.fdr, 0, 1)
        check_option("trait", self.trait, ("auto", "groups", "continuous"))
        check_between("min_difference", self.min_difference, 0, 1, closed=True)
        check_whole("min_samples", self.min_samples, 1)
        counts = self._counts(X)
        trait = read_trait(X, y, self.trait)
        matrix = design_matrix(X, trait, self.covariates, self.pairs)
        found = survey(counts)
        require_reads(counts, found)

        tags = keys.MSPI in counts.matrices
        max_gap = self.max_gap if tags else None
        regions = find_regions(X, self.regions, self.chrom_key, self.pos_key, max_gap)
        factors, limit = np.ones(X.n_obs), 1
        if tags:
            regions, factors, _, limit = measure_libraries(
                X,
                counts,
                found,
                regions,
                size_factor=self.size_factor,
                anchors=self.anchors,
                detection_limit=self.detection_limit,
                random_state=self.random_state,
            )
        else:
            warn_about_samples(counts.samples[found.failed()], "no reads, so left out as failed.")
        offset, binomial = np.nan_to_num(np.log(factors)), not counts.has_shared_control
        design = Design(
            matrix,
            trait.columns.shape[1],
            trait.scenarios.copy(),
            offset,
            np.ones(X.n_obs),
            binomial,
            tags,
        )
        test = BlockTest(
            design, trait, ~np.isnan(factors), limit, self.min_samples, self.min_difference
        )

        chosen = regions.select(subsample(len(regions), _LEARNING_SITES, self.random_state))
        members, offsets = chosen.explicit()
        test, prior = test.learn(counts.take(members), offsets)
        table = join_columns(counts.map_tasks(partial(test.run, prior), regions.tasks(counts)))
        if np.isnan(table["pvalue"]).all():
            raise ValueError(
                f"No sites are left to test: none has {self.min_samples} covered samples in each "
                "group. Lower min_samples, or pool sites with regions=."
            )
        self._results = pd.DataFrame(table, regions.names, copy=False)
        self._results.insert(4, "qvalue", benjamini_hochberg(table["pvalue"]))
        self._results.insert(5, "differs", self._results["qvalue"] <= self.fdr)
        self._regions = regions
        self._remember_sites(counts)
        return self

    def _counts(self, X: AnnData) -> Counts:
        optional = {keys.MC: self.mc_layer, keys.MSPI: self.control}
        counts = find_counts(X, self.layer, optional=optional, n_jobs=self.n_jobs)
        if len(counts.matrices) != 2:
            raise ValueError(
                f"Expected either methylated reads in layers['{self.mc_layer}'], or MspI tags in "
                f"layers or var['{self.control}']. Give counts, not levels, of one of these kinds."
            )
        return counts

    def _support(self) -> np.ndarray:
        return self._regions.sites_of(self.results_["differs"].to_numpy(), len(self.sites_))

    def _annotate(self, X: AnnData) -> AnnData:
        if self._regions.members is None:
            return add_site_results(X, self.results_)
        # A site in several regions is reported with the most significant.
        members, offsets = self._regions.explicit()
        rows = self.results_.iloc[np.repeat(np.arange(len(self.results_)), np.diff(offsets))]
        rows = (
            rows.rename_axis("tested_region").reset_index().set_axis(members).sort_values("pvalue")
        )
        rows = rows[~rows.index.duplicated()]
        return add_site_results(X, rows.set_axis(self.sites_[rows.index]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
