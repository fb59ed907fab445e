"""Compare groups on counts."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.reads_only import (
    METHYLATED,
    UNMETHYLATED,
    find_reads,
    read_libraries,
    tally_reads,
)
from skmeth._assays.tags import Anchors, SizeFactor
from skmeth._assays.trials import Assay
from skmeth._blocks.tasks import Block
from skmeth._estimators.base import fitting
from skmeth._estimators.differential.base import (
    LEARNING_SITES,
    PLACE,
    GroupComparison,
    extremes,
    no_replicates,
    warn_about_libraries,
)
from skmeth._estimators.differential.blocks import UNSETTLED, FoldTest, LevelTest
from skmeth._estimators.differential.contrasts import ContrastLike
from skmeth._estimators.differential.terms import Covariates, Design
from skmeth._estimators.regions import RegionsLike, find_windows
from skmeth._kernels.differential.comparison import learn_background
from skmeth._kernels.differential.dispersion import DispersionPrior
from skmeth._kernels.differential.folds import LEAST_READS, learn_variation
from skmeth._kernels.fdr import benjamini_hochberg
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.labels import Labels
from skmeth._layout.regions import Regions
from skmeth._layout.sites import find_coordinates
from skmeth._parameters import check_option, check_whole
from skmeth._warnings import report_convergence

_LARGEST_LOG2_FOLD = 20  # a threshold beyond a million-fold is a slip


class _Found(NamedTuple):
    regions: Regions
    extent: pd.DataFrame | None  # of each, if coordinates are known
    columns: Block
    prior: DispersionPrior
    assay: Assay


class DifferentialMethylation(GroupComparison):
    """Find the sites or regions whose methylation differs between groups, or follows a trait.

    The test is an overdispersed regression on the counts, so that groups may differ in depth.
    Reads bisulfite counts (``X`` and ``layers["mc"]``) or tag counts (``X`` and the MspI control).
    With ``reads_mean``, it compares counts that have no control by their fold change.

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
    reads_mean : {"methylated", "unmethylated"}, optional
        For counts without a control, what reads are a sign of: methylation in MBD-seq, MeDIP-seq
        and MethylRAD, and the lack of it in the tags of HpaII alone. Each site or window is then
        tested by itself, or summed over ``regions``, in which a window counts by its middle.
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
        With ``reads_mean`` it is a log2 fold change, and ``"auto"`` is a change of 5%.
    min_samples : int, default=2
        A site is tested if each group has this many samples covered, or all that it has.
        With ``reads_mean``, so many samples of any group must have reads, and 15 reads in all.
    non_conversion : float, str or mapping, optional
        The share of unmethylated cytosines that read as methylated: one number, an ``obs``
        column, or a mapping from sample names. Levels and tests are then corrected for it.
    size_factor, anchors, detection_limit, max_gap
        For tag counts, as in :class:`TPEQuantifier`. With ``reads_mean``, the first two replace
        library sizes that are robust to composition: by given sizes, by ``"total"`` reads, or by
        the reads at sites that cannot differ, such as spike-ins.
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
        With ``reads_mean``, the difference is a ``log2_fold_change``, positive for more
        methylation, and each group has its ``reads`` in a library of the mean size.
    library_sizes_ : Series
        With ``reads_mean``, each library's effective number of reads, in place of ``extremes_``.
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
        reads_mean: str | None = None,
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
        self.reads_mean = reads_mean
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
            Bisulfite or tag counts, or with ``reads_mean`` any reads.
        y : array-like, Series or mapping
            A group or a number for each sample. It is matched by name if its index or its keys
            name the samples, and else taken in their order.

        Returns
        -------
        self
        """
        check_option("reads_mean", self.reads_mean, (None, METHYLATED, UNMETHYLATED))
        self._check_parameters(1 if self.reads_mean is None else _LARGEST_LOG2_FOLD)
        counts = self._counts(X)
        design = self._read_design(X, y, counts)
        if design.n_spare < 1:
            raise no_replicates(design)
        compare = self._compare_levels if self.reads_mean is None else self._compare_reads
        found = compare(X, counts, design)

        n_unsettled = int(found.columns.pop(UNSETTLED).sum())
        if np.isnan(found.columns["pvalue"]).all():
            raise ValueError(
                f"No sites are left to test: none has {self.min_samples} covered samples in each "
                "group, and one to spare. Lower min_samples, or pool sites with regions=."
            )
        self._results = self._table(found)
        self._regions = found.regions
        self._remember_sites(counts)
        self.converged_ = report_convergence(type(self).__name__, _problems(found, n_unsettled))
        return self

    def _counts(self, X: AnnData) -> Counts:
        if self.reads_mean is None:
            return super()._counts(X)
        return find_reads(
            X, self.layer, mc_layer=self.mc_layer, control=self.control, n_jobs=self.n_jobs
        )

    def _compare_levels(self, X: AnnData, counts: Counts, design: Design) -> _Found:
        assay, regions = self._read_assay(X, counts, self.regions, self.max_gap)
        test = LevelTest(assay, self._question(design, assay), design.trait)
        chosen = regions.select(subsample(len(regions), LEARNING_SITES, self.random_state))
        data = test.gather(counts, chosen)
        background = learn_background(data, test.question)
        warn_about_libraries(background.ends, background.bias, test.question, data.n_sites)
        self.extremes_ = extremes(background.ends, test.question, counts.samples)
        columns = test.run(counts, regions, background)
        coordinates = find_coordinates(X, self.chrom_key, self.pos_key)
        extent = None if coordinates is None else regions.extent(coordinates)
        return _Found(regions, extent, columns, background.prior, assay)

    def _compare_reads(self, X: AnnData, counts: Counts, design: Design) -> _Found:
        check_whole("max_gap", self.max_gap, 0)
        regions, extent = find_windows(X, self.regions, self.chrom_key, self.pos_key)
        settings = self._settings(self.max_gap)
        tally = tally_reads(counts)
        assay = read_libraries(X, counts, tally, settings, str(self.reads_mean), design.trait.sides)
        self.library_sizes_ = pd.Series(assay.sizes, counts.samples, name="library_size")
        question = self._question(design, assay)
        # A site may have reads in the smallest group alone.
        least = int(question.least_covered.min()) if question.grouped else self.min_samples
        test = FoldTest(assay, question, design.trait, least)
        deep = test.with_reads(counts, regions, tally)
        if not len(deep):
            raise ValueError(
                f"No sites are left to test: none has {LEAST_READS} reads in all, from "
                f"{least} samples or more. Pool sites with regions=."
            )
        chosen = regions.select(deep[subsample(len(deep), LEARNING_SITES, self.random_state)])
        variation = learn_variation(test.gather(counts, chosen), question)
        return _Found(regions, extent, test.run(counts, regions, variation), variation.prior, assay)

    def _table(self, found: _Found) -> pd.DataFrame:
        columns = found.columns
        table = pd.DataFrame(columns, found.regions.names, copy=False)
        qvalue = benjamini_hochberg(columns["pvalue"])
        after_pvalue = list(columns).index("pvalue") + 1
        table.insert(after_pvalue, "qvalue", qvalue)
        table.insert(after_pvalue + 1, "differs", qvalue <= self.fdr)
        if found.extent is not None:
            for position, key in enumerate(PLACE):
                table.insert(position, key, found.extent[key].array)
        return table

    def _weakness(self) -> np.ndarray:
        return self._results["pvalue"].to_numpy()


def _problems(found: _Found, n_unsettled: int) -> list[str]:
    problems = []
    if n_unsettled:
        problems.append(f"The fits of {n_unsettled} sites or regions stopped early, and are NaN.")
    if not found.prior.converged:
        problems.append("The prior on dispersions stopped early, so p-values may be off.")
    # A binomial at the bound is all or none, which is a model in its own right.
    if found.prior.is_past_bound and not found.assay.binomial:
        problems.append(
            "Replicates differ more than the largest dispersion allows, so p-values are too "
            "small. Check the labels, and drop sites that many libraries lack altogether."
        )
    return problems
