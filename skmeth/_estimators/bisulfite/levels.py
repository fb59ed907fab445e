"""Methylation levels from bisulfite counts: RRBS, WGBS, EM-seq and nanopore."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.bisulfite import non_conversion_rates
from skmeth._assays.libraries import fingerprint, require_reads, survey
from skmeth._blocks.overlaps import Margin, Overlap, Track
from skmeth._blocks.tasks import Block
from skmeth._blocks.threads import in_threads
from skmeth._estimators.base import MODELS, fitting
from skmeth._estimators.quantifier import Plan, UncertainQuantifier, prior_table
from skmeth._kernels import posterior
from skmeth._kernels.bisulfite.chain import DISTANCES, FAR, Chain, chain_posterior
from skmeth._kernels.bisulfite.learning import learn_own, learn_shared, neighbour_correlation
from skmeth._kernels.bisulfite.published import proportion
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, tabulate_reads
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.sites import find_coordinates
from skmeth._parameters import check_option
from skmeth._warnings import warn_about_samples

# Chains are learned on runs of neighbouring sites, spread over the genome.
_RUN, _LEARNING_CELLS, _MIN_RUNS, _MAX_RUNS = 1000, 4_000_000, 8, 50

_MARGIN = Margin(sites=512, bases=2 * int(DISTANCES[FAR]))
_MIN_BLOCK = 16 * _MARGIN.sites


class RRBSQuantifier(UncertainQuantifier):
    """Methylation levels from bisulfite counts, with SDs and intervals.

    Reads ``X`` (coverage) and ``layers["mc"]`` (methylated reads), and coordinates if present.

    Parameters
    ----------
    model : {"empirical", "published"}, default="empirical"
        ``"published"`` is the proportion of Wu et al. (2011), with its binomial SD and Wilson's
        interval. ``"empirical"`` learns the prior, and borrows from each sample's neighbouring
        sites by their distance.
    regions : str or DataFrame, optional
        A ``var`` column of labels, or a table of intervals (``chrom``, ``start``, ``end``). The
        reads of a region's sites are added up. By default each site stands alone.
    impute : bool, default=False
        Fill uncovered sites from their neighbours, with an SD to match. Empirical model only.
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
        By sample at fit, the share of sites in each hundredth of the range of levels. Empirical
        model only, as is the next.
    correlation_ : Series
        The correlation of neighbouring sites' levels, by their distance from this many bases up.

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
        regions: str | pd.DataFrame | None = None,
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
    def fit(self, X: AnnData, y: Any = None) -> Self:
        """Find the regions, and learn how levels are distributed and linked. ``y`` is ignored."""
        check_option("model", self.model, MODELS)
        check_option("impute", self.impute, (False, True))
        if self.impute and self.model == "published":
            raise ValueError("A proportion cannot impute. Use model='empirical', or impute=False.")
        counts, rates = self._counts(X), non_conversion_rates(X, self.non_conversion)
        found = survey(counts)
        require_reads(counts, found)
        warn_about_samples(counts.samples[found.failed()], "no reads, so the levels are NaN.")
        self._regions = self._find_regions(X)
        if self.model == "empirical":
            self._learn(X, self._regions.pool(counts), rates)
        self._remember_sites(counts)
        return self

    def _learn(self, X: AnnData, counts: Counts, rates: np.ndarray) -> None:
        self._lay_out(X)
        block = counts.take(self._chosen)
        key, reads = tabulate_reads(block[keys.MC], block[keys.TOTAL], rates)
        self._shared = learn_shared(key, self._chosen_loci, reads)
        self._known: dict[bytes, Chain] = {}
        prints, chains = self._chains(block, rates)
        self._known = dict(zip(prints, chains, strict=True))
        weights = np.array([chain.occupancy @ chain.levels for chain in chains])
        self.prior_ = prior_table(weights @ LEVEL_BUMPS, counts.samples)
        distances = pd.Index(DISTANCES[:FAR], name="distance")
        self.correlation_ = pd.Series(neighbour_correlation(self._shared), distances)

    def _lay_out(self, X: AnnData) -> None:
        """Choose the sites to learn from, and keep the order of all and the gaps before them."""
        loci = self._regions.loci(find_coordinates(X, self.chrom_key, self.pos_key))
        n_runs = np.clip(_LEARNING_CELLS // (_RUN * X.n_obs), _MIN_RUNS, _MAX_RUNS)
        runs = subsample(-(-len(loci) // _RUN), n_runs, self.random_state)
        ranks = (runs[:, None] * _RUN + np.arange(_RUN)).ravel()
        self._chosen = np.argsort(loci, kind="stable")[ranks[ranks < len(loci)]]
        self._chosen_loci = loci[self._chosen]
        self._track = Track.of(loci, far=DISTANCES[FAR])

    def _chains(self, block: Block, rates: np.ndarray) -> tuple[list[bytes], list[Chain]]:
        """Each sample's fingerprint and chain, from its counts at the sites chosen for learning."""
        rows = block[keys.MC], block[keys.TOTAL], rates
        prints = [fingerprint(*sample) for sample in zip(*rows, strict=True)]

        def chain(j: int) -> Chain:
            if prints[j] in self._known:
                return self._known[prints[j]]
            key, reads = tabulate_reads(*(each[[j]] for each in rows))
            return learn_own(key[0], self._chosen_loci, reads, self._shared)

        return prints, list(in_threads(chain, range(len(rates)), self.n_jobs, "sample"))

    def _plan(self, X: AnnData, probability: float | None) -> Plan:
        counts, rates = self._fitted_counts(X), non_conversion_rates(X, self.non_conversion)
        if self.model == "published":
            counts = self._regions.pool(counts)
            return Plan(counts, partial(_proportions, rates, probability), counts.tasks())
        # A library without any reads has no neighbours to fill from, and stays NaN.
        impute = survey(counts).totals[keys.TOTAL] > 0 if self.impute else np.zeros(X.n_obs, bool)
        counts = self._regions.pool(counts)
        _, chains = self._chains(counts.take(self._chosen), rates)
        tasks = self._track.tasks(max(counts.block_width, _MIN_BLOCK), _MARGIN)
        return Plan(
            counts, partial(_smooth, chains, rates, impute, probability), tasks, self._track.order
        )

    def _counts(self, X: AnnData) -> Counts:
        return find_counts(X, self.layer, required={keys.MC: self.mc_layer}, n_jobs=self.n_jobs)


def _proportions(rates: np.ndarray, probability: float | None, block: Block, _: None) -> Block:
    return proportion(block[keys.MC], block[keys.TOTAL], rates[:, None], probability)


def _smooth(
    chains: list[Chain],
    rates: np.ndarray,
    impute: np.ndarray,
    probability: float | None,
    block: Block,
    overlap: Overlap,
) -> Block:
    key, reads = tabulate_reads(block[keys.MC], block[keys.TOTAL], rates)
    out, loci = posterior.empty_summaries(*key.shape), overlap.loci
    for j, chain in enumerate(chains):
        chain_posterior(key[j], loci, reads, chain, impute[j], probability, out[j])
    return posterior.by_field(out[:, overlap.core])
