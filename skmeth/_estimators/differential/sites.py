"""Compare groups on counts."""

from collections.abc import Hashable, Mapping
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.tags import Anchors, SizeFactor
from skmeth._assays.trials import Assay
from skmeth._estimators.base import fitting
from skmeth._estimators.differential.base import (
    LEARNING_SITES,
    PLACE,
    GroupComparison,
    extremes,
    no_replicates,
    warn_about_libraries,
)
from skmeth._estimators.differential.blocks import UNSETTLED, BlockTest
from skmeth._estimators.differential.contrasts import ContrastLike
from skmeth._estimators.differential.labels import Labels
from skmeth._estimators.differential.terms import Covariates
from skmeth._estimators.regions import RegionsLike
from skmeth._kernels.differential.comparison import Background, learn_background
from skmeth._kernels.fdr import benjamini_hochberg
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions
from skmeth._layout.sites import find_coordinates
from skmeth._warnings import report_convergence


class DifferentialMethylation(GroupComparison):
    """Find the sites or regions whose methylation differs between groups, or follows a trait.

    The test is an overdispersed regression on the counts, so that groups may differ in depth.
    Reads bisulfite counts (``X`` and ``layers["mc"]``) or tag counts (``X`` and the MspI control).

    Parameters
    ----------
    fdr : float, default=0.05
        The false discovery rate of the calls. A new one needs no new fit.
    covariates : str, list of str or dict, optional
        ``obs`` columns to adjust for: labels as factors, and numbers as linear terms. Whole
        numbers that repeat could be either, so a dict must say which, in the words of ``trait``:
        ``{"batch": "groups", "age": "continuous"}``.
    regions : str, path, int or DataFrame, optional
        As in :class:`RRBSQuantifier` for bisulfite counts, and :class:`TPEQuantifier` for tags.
        Within a region, each site is compared with itself.
    pairs : str, optional
        An ``obs`` column that is the same for paired samples.
    reference : label, optional
        The group that differences are taken from, such as ``"control"``.
    contrast : pair of labels or dict, optional
        Test one comparison among the groups: ``("treated", "control")`` is the first less the
        second, and ``{"a": 0.5, "b": 0.5, "control": -1}`` a weighted sum of levels.
    interaction : str or dict, optional
        An ``obs`` column, read as a covariate is. Test whether the difference that ``y`` makes
        changes with it, as a treatment's does with time.
    n_best : int, optional
        Have ``transform`` keep this many sites or regions, those of least p-value, in place of
        the calls. A new number needs no new fit.
    trait : {"auto", "groups", "continuous"}, default="auto"
        How to read ``y``. ``"auto"`` takes labels, two values, and up to ten whole numbers that
        repeat as groups, refuses more than ten such, and takes other numbers as continuous.
    min_difference : float or "auto", default="auto"
        Test whether the difference exceeds this (for a trait, over one SD of it). ``"auto"`` is
        what the libraries alone can make at each level, by their conversion or size factors.
        0 tests for any difference. A number is widened by the error of estimated size factors.
    min_samples : int, default=2
        A site is tested if each group has this many samples covered, or all that it has.
    non_conversion : float, str or mapping, optional
        The share of unmethylated cytosines that read as methylated: one number, an ``obs``
        column, or a mapping from sample names. Levels and tests are then corrected for it.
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
        ``chrom``, ``start`` and ``end`` where they are known; the ``difference`` in level with its
        95% interval (``lower``, ``upper``); ``pvalue``, ``qvalue`` and the call ``differs``; each
        group's level; the ``dispersion`` of the most variable group; and the covered
        ``n_samples``. The difference is the second group less the first, or less the reference.
        Of more groups, it is the farthest from the reference, or else the highest less the
        lowest. Of a trait, it is per unit. NaN where too few samples are covered.
    extremes_ : DataFrame with one row per sample
        Its level where the other samples are ``least_methylated`` and ``most_methylated``. Where
        the groups differ in these, ``min_difference="auto"`` allows for it.
    converged_ : bool
        False, with a warning, if a fit stopped early or dispersions passed their bound.
    sites_ : Index
        The names of the sites at fit.

    References
    ----------
    Williams (1982), Applied Statistics 31:144-148: the overdispersed binomial regression.

    Cox and Reid (1987), J. R. Statist. Soc. B 49:1-39: the likelihood of a dispersion.

    Smyth (2004), Stat. Appl. Genet. Mol. Biol. 3:3: tests that share dispersions across sites.

    Examples
    --------
    >>> from skmeth import DifferentialMethylation, datasets
    >>> cpgs, truth = datasets.simulate_groups(2000, n_samples=(4, 4))
    >>> test = DifferentialMethylation(reference="group0").fit(cpgs, cpgs.obs["group"])
    >>> bool((truth[test.results_["differs"]] != 0).mean() > 0.9)
    True
    """

    def __init__(
        self,
        fdr: float = 0.05,
        covariates: Covariates = None,
        regions: RegionsLike = None,
        *,
        pairs: str | None = None,
        reference: Hashable = None,
        contrast: ContrastLike = None,
        interaction: Covariates = None,
        n_best: int | None = None,
        trait: str = "auto",
        min_difference: float | str = "auto",
        min_samples: int = 2,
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
        self.fdr = fdr
        self.covariates = covariates
        self.regions = regions
        self.pairs = pairs
        self.reference = reference
        self.contrast = contrast
        self.interaction = interaction
        self.n_best = n_best
        self.trait = trait
        self.min_difference = min_difference
        self.min_samples = min_samples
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
    def fit(self, X: AnnData, y: Labels | None = None) -> Self:
        """Test every site or region against ``y``.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Bisulfite or tag counts.
        y : array-like, Series or mapping
            A group or a number for each sample. It is matched by name if its index or its keys
            name the samples, and else taken in their order.

        Returns
        -------
        self
        """
        self._check_parameters()
        counts = self._counts(X)
        design = self._read_design(X, y, counts)
        if design.n_spare < 1:
            raise no_replicates(design)
        assay, regions = self._read_assay(X, counts, self.regions, self.max_gap)
        test = BlockTest(assay, self._question(design, assay), design.trait)

        background = self._learn(test, counts, regions)
        columns = test.run(counts, regions, background)
        n_unsettled = int(columns.pop(UNSETTLED).sum())
        if np.isnan(columns["pvalue"]).all():
            raise ValueError(
                f"No sites are left to test: none has {self.min_samples} covered samples in each "
                "group, and one to spare. Lower min_samples, or pool sites with regions=."
            )
        self._results = self._table(X, regions, columns)
        self._regions = regions
        self.extremes_ = extremes(background.ends, test.question, counts.samples)
        self._remember_sites(counts)
        problems = _problems(background, assay, n_unsettled)
        self.converged_ = report_convergence(type(self).__name__, problems)
        return self

    def _learn(self, test: BlockTest, counts: Counts, regions: Regions) -> Background:
        chosen = regions.select(subsample(len(regions), LEARNING_SITES, self.random_state))
        data = test.gather(counts, chosen)
        background = learn_background(data, test.question)
        warn_about_libraries(background.ends, background.bias, test.question, len(data.events))
        return background

    def _table(self, X: AnnData, regions: Regions, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        table = pd.DataFrame(columns, regions.names, copy=False)
        qvalue = benjamini_hochberg(columns["pvalue"])
        after_pvalue = list(columns).index("pvalue") + 1
        table.insert(after_pvalue, "qvalue", qvalue)
        table.insert(after_pvalue + 1, "differs", qvalue <= self.fdr)
        coordinates = find_coordinates(X, self.chrom_key, self.pos_key)
        if coordinates is not None:
            extent = regions.extent(coordinates)
            for position, key in enumerate(PLACE):
                table.insert(position, key, extent[key].array)
        return table

    def _weakness(self) -> np.ndarray:
        return self._results["pvalue"].to_numpy()


def _problems(background: Background, assay: Assay, n_unsettled: int) -> list[str]:
    problems = []
    if n_unsettled:
        problems.append(f"The fits of {n_unsettled} sites or regions stopped early, and are NaN.")
    if not background.prior.converged:
        problems.append("The prior on dispersions stopped early, so p-values may be off.")
    # A binomial at the bound is all or none, which is a model in its own right.
    if background.prior.is_past_bound and not assay.binomial:
        problems.append(
            "Replicates differ more than the largest dispersion allows, so p-values are too "
            "small. Check the labels, and drop sites that many libraries lack altogether."
        )
    return problems
