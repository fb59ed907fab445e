"""Methylation levels from bisulfite counts: RRBS, WGBS, EM-seq and nanopore."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.bisulfite import RUN, Pooler, choose_runs, list_cells, non_conversion_rates
from skmeth._assays.libraries import LibraryCache, require_reads, survey
from skmeth._blocks.overlaps import Margin, Track
from skmeth._blocks.tasks import Block, Task
from skmeth._blocks.threads import in_threads
from skmeth._estimators.base import fitting
from skmeth._estimators.bisulfite.blocks import Own, proportions, smooth
from skmeth._estimators.bisulfite.borrowing import Loan, borrow, chosen_evidence, read_levels
from skmeth._estimators.cohort import COHORT, LEVEL_MODELS, Cohort, read_cohort, relatives_table
from skmeth._estimators.quantifier import (
    DEFAULT_PROBABILITY,
    Plan,
    UncertainQuantifier,
    prior_table,
)
from skmeth._estimators.regions import RegionsLike
from skmeth._kernels.bisulfite.chain import DISTANCES, FAR
from skmeth._kernels.bisulfite.learning import learn_own, learn_shared, neighbour_correlation
from skmeth._kernels.bisulfite.linkage import CHAIN_LAGS, mean_linkage, pair_sites
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS
from skmeth._kernels.cohort.evidence import Scale
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.sites import find_coordinates
from skmeth._parameters import check_option
from skmeth._warnings import report_convergence, warn_about_samples

# Chains are learned from this many cells in all, within these limits on the number of runs.
_CHAIN_CELLS = 4_000_000
_MIN_RUNS = 8
_MAX_RUNS = 50

_MARGIN = Margin(sites=512, bases=2 * int(DISTANCES[FAR]))
_MIN_BLOCK = 16 * _MARGIN.sites


class RRBSQuantifier(UncertainQuantifier):
    """Methylation levels from bisulfite counts, with SDs and intervals.

    Reads ``X`` (coverage) and ``layers["mc"]`` (methylated reads), and coordinates if present.

    Parameters
    ----------
    model : {"empirical", "cohort", "published"}, default="empirical"
        ``"published"`` is the proportion of Wu et al. (2011), with its binomial SD and Wilson's
        interval. ``"empirical"`` learns the prior, and borrows from each sample's neighbouring
        sites by their distance. ``"cohort"`` also borrows, at each site, from the samples of the
        fit that resemble this one, and keeps four bytes for each of their cells.
    regions : str, path, DataFrame or int, optional
        A ``var`` column of labels, a BED file or table of intervals (``chrom``, ``start``,
        ``end``), or the width of windows. A region's level is the mean of its sites' levels; the
        published model adds up their reads instead. By default each site stands alone.
    impute : bool, default=False
        Fill uncovered sites from their neighbours, and from the cohort in that model, with an SD
        to match. Not for the published model.
    non_conversion : float, str or mapping, default=0
        The share of unmethylated cytosines that read as methylated: one number, an ``obs``
        column, or a mapping from sample names.
    layer, mc_layer, chrom_key, pos_key : str
        Where the coverage (None: ``X``), the methylated reads and the coordinates are.
    random_state : int or None, default=0
        Seeds the choice of the sites (at most 50,000) that are used to learn.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    prior_ : DataFrame
        By sample at fit, the share of sites in each hundredth of the range of levels. The
        published model lacks this and all that follow.
    correlation_ : Series
        The correlation of neighbouring sites' levels, by their distance from this many bases up.
    converged_ : bool
        Whether the likelihood had levelled off when learning ended.
    relatives_ : DataFrame
        For each ``sample`` at fit, each ``relative`` that it borrows from, with its ``weight``
        and the root mean square ``distance`` between their levels. Cohort model only.

    References
    ----------
    Wu, Yi, Absher and Zhi (2011). PLoS ONE 6, e21034. doi:10.1371/journal.pone.0021034

    Examples
    --------
    >>> from skmeth import RRBSQuantifier, datasets
    >>> cpgs, truth = datasets.simulate_rrbs(2000, n_samples=2)
    >>> level, std = RRBSQuantifier(impute=True).fit(cpgs).predict(cpgs, return_std=True)
    >>> bool(((level - truth).abs() < 3 * std).mean(axis=None) > 0.95)
    True
    """

    def __init__(
        self,
        model: str = "empirical",
        regions: RegionsLike = None,
        *,
        impute: bool = False,
        non_conversion: float | str | Mapping[str, float] = 0.0,
        layer: str | None = None,
        mc_layer: str = keys.MC,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.model = model
        self.regions = regions
        self.impute = impute
        self.non_conversion = non_conversion
        self.layer = layer
        self.mc_layer = mc_layer
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Find the regions, and learn how levels are distributed and linked.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Coverage, with the methylated reads in a layer.
        y : object, optional
            Ignored.

        Returns
        -------
        self
        """
        check_option("model", self.model, LEVEL_MODELS)
        check_option("impute", self.impute, (False, True))
        if self.impute and self.model == "published":
            raise ValueError("A proportion cannot impute. Use model='empirical', or impute=False.")
        counts = self._counts(X)
        rates = non_conversion_rates(X, self.non_conversion)
        found = survey(counts)
        require_reads(counts, found)
        warn_about_samples(counts.samples[found.failed()], "no reads, so the levels are NaN.")
        self._regions = self._find_regions(X)
        if self.model != "published":
            self._learn(X, counts, rates)
        self._remember_sites(counts)
        return self

    def _learn(self, X: AnnData, counts: Counts, rates: np.ndarray) -> None:
        self._lay_out(X, counts)
        block = self._read_chosen(counts)
        key, pairs = list_cells(block, rates)
        self._shared, is_level = learn_shared(key, self._chosen_loci, pairs)
        self._known: LibraryCache[Own] = LibraryCache()
        learned = self._learn_each(block, rates)
        for j, own in enumerate(learned):
            self._known.remember(_library(block, rates, j), own)
        weights = np.array([chain.occupancy @ chain.levels for chain, _ in learned])
        self.prior_ = prior_table(weights @ LEVEL_BUMPS, counts.samples)
        distances = pd.Index(DISTANCES[:FAR], name="distance")
        self.correlation_ = pd.Series(neighbour_correlation(self._shared), distances)
        if self.model == COHORT:
            is_level &= self._learn_cohort(counts, rates, block, learned)
        problem = (
            "Its likelihood was still rising, so levels may be less precise than they could be."
        )
        self.converged_ = report_convergence(type(self).__name__, [] if is_level else [problem])

    def _learn_cohort(
        self, counts: Counts, rates: np.ndarray, block: Block, learned: list[Own]
    ) -> bool:
        """Keep every sample's levels, in the order of the genome, and learn how to use them."""
        pooled = self._pooled(counts)
        tasks = self._track.tasks(pooled.block_width, Margin(sites=0, bases=0))
        readings = read_cohort(pooled, partial(read_levels, rates), tasks)
        gaps = np.abs(np.diff(self._chosen_loci, prepend=-np.inf))
        self._cohort = Cohort(readings, self._chosen_ranks, gaps, Scale.BINOMIAL)
        evidence_of = partial(chosen_evidence, learned, rates, block, self._chosen_loci)
        borrowers, converged = self._cohort.learn(evidence_of, self.n_jobs)
        self.relatives_ = relatives_table(borrowers, counts.samples)
        return converged

    def _lay_out(self, X: AnnData, counts: Counts) -> None:
        """Choose the sites to learn from, and keep the order of all and the gaps before them."""
        coordinates = find_coordinates(X, self.chrom_key, self.pos_key)
        self._pooler = None
        if self._regions.members is not None:
            self._pooler = Pooler(self._regions, counts, coordinates, self.random_state)
        loci = self._regions.loci(coordinates)
        n_runs = min(max(_CHAIN_CELLS // (RUN * X.n_obs), _MIN_RUNS), _MAX_RUNS)
        self._chosen_ranks = choose_runs(len(loci), n_runs, self.random_state)
        self._chosen = np.argsort(loci, kind="stable")[self._chosen_ranks]
        self._chosen_loci = loci[self._chosen]
        self._track = Track.of(loci, far=DISTANCES[FAR])

    def _read_chosen(self, counts: Counts) -> Block:
        """The sites to learn from, or the regions, of which no others are pooled."""
        if self._pooler is None:
            return counts.take(self._chosen)
        pooled = self._pooler.pool(counts, self._pooler.texture(counts), self._chosen)
        return pooled.take(np.arange(len(self._chosen)))

    def _learn_each(self, block: Block, rates: np.ndarray) -> list[Own]:
        """Each sample's chain, from its counts at the sites chosen for learning."""
        gaps = np.diff(self._chosen_loci, prepend=-np.inf)
        neighbours = pair_sites(np.where(gaps < DISTANCES[FAR], gaps, np.inf), CHAIN_LAGS)

        def learn(j: int) -> Own:
            key, pairs = list_cells({role: m[[j]] for role, m in block.items()}, rates[[j]])
            chain = learn_own(key[0], self._chosen_loci, pairs, self._shared)
            if self._pooler is not None:  # a region's effective reads allow for it already
                return Own(chain, linkage=0.0)
            return Own(chain, mean_linkage(block[keys.MC][j], block[keys.TOTAL][j], neighbours))

        def recall(j: int) -> Own:
            return self._known.recall(_library(block, rates, j), partial(learn, j))

        return list(in_threads(recall, range(len(rates)), self.n_jobs, "sample"))

    def _plan(self, X: AnnData, probability: float | None) -> Plan[Any]:
        counts = self._fitted_counts(X)
        rates = non_conversion_rates(X, self.non_conversion)
        if self.model == "published":
            work = partial(proportions, rates, probability)
            return Plan(counts, work, self._regions.tasks(counts))

        # A library without any reads has no neighbours to fill from, and stays NaN.
        impute = survey(counts).totals[keys.TOTAL] > 0 if self.impute else np.zeros(X.n_obs, bool)
        pooled = self._pooled(counts)
        # Taking from lazy regions would pool whole blocks of them, which are pooled again later.
        block = self._read_chosen(counts) if counts.is_lazy else pooled.take(self._chosen)
        learned = self._learn_each(block, rates)
        if self.model != COHORT:
            smoother = partial(smooth, learned, rates, impute, probability)
            tasks = self._track.tasks(max(pooled.block_width, _MIN_BLOCK), _MARGIN)
            return Plan(pooled, smoother, tasks, self._track.order)

        evidence_of = partial(chosen_evidence, learned, rates, block, self._chosen_loci)
        borrowers = self._cohort.borrowers(evidence_of, X.n_obs, self.n_jobs)
        work = partial(
            borrow, learned, borrowers, rates, impute, probability or DEFAULT_PROBABILITY
        )
        return Plan(pooled, work, self._loans(), self._track.order)

    def _loans(self) -> list[Task[Loan]]:
        """Narrow blocks, as a site's nodes take a kilobyte, each with its view of the cohort."""
        loans, answered = [], 0
        for task in self._track.tasks(_MIN_BLOCK, _MARGIN):
            first = answered - task.detail.core.start
            cohort = self._cohort.readings.at(np.s_[:, first : first + len(task.detail.gaps)])
            loans.append(Task(task.columns, task.width, Loan(task.detail, cohort)))
            answered += task.width
        return loans

    def _pooled(self, counts: Counts) -> Counts:
        if self._pooler is None:
            return counts
        return self._pooler.pool(counts, self._pooler.texture(counts))

    def _counts(self, X: AnnData) -> Counts:
        return find_counts(X, self.layer, required={keys.MC: self.mc_layer}, n_jobs=self.n_jobs)


def _library(block: Block, rates: np.ndarray, j: int) -> tuple[np.ndarray, ...]:
    """All that sample j's chain is learned from."""
    return *(matrix[j] for matrix in block.values()), rates[j]
