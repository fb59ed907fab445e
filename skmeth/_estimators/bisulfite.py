"""Methylation levels from bisulfite counts: RRBS, WGBS, EM-seq and nanopore."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from .._kernels import posterior
from .._kernels.bisulfite.chain import DISTANCES, FAR, Chain, chain_posterior
from .._kernels.bisulfite.learning import learn_own, learn_shared, neighbour_correlation
from .._kernels.bisulfite.published import proportion
from .._kernels.bisulfite.reads import LEVEL_BUMPS, tabulate_reads
from .._layout import keys
from .._layout.annotations import per_sample
from .._layout.blocks import Block, Counts, Task, in_threads, serial_blas
from .._layout.counts import find_counts, require_reads, subsample, survey, warn_about_samples
from .._layout.sites import find_coordinates, genome_order
from .._parameters import check_option
from .base import MODELS, fingerprint
from .quantifier import Plan, UncertainQuantifier, prior_table

# Chains are learned on runs of neighbouring sites, spread over the genome.
_RUN, _LEARNING_CELLS, _MIN_RUNS, _MAX_RUNS = 1000, 4_000_000, 8, 50

# A block reads beyond each of its ends, by this many sites and this many bases at the least.
_MARGIN_SITES, _MARGIN_BASES = 512, 2 * int(DISTANCES[FAR])
_MIN_BLOCK = 16 * _MARGIN_SITES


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

    @serial_blas()
    def fit(self, X: AnnData, y: Any = None) -> Self:
        """Find the regions, and learn how levels are distributed and linked. ``y`` is ignored."""
        check_option("model", self.model, MODELS)
        check_option("impute", self.impute, (False, True))
        if self.impute and self.model == "published":
            raise ValueError("A proportion cannot impute. Use model='empirical', or impute=False.")
        counts, rates = self._counts(X), self._rates(X)
        found = survey(counts)
        require_reads(counts, found)
        warn_about_samples(counts.samples[found.failed], "no reads, so the levels are NaN.")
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
        self._chosen_loci, self._order = loci[self._chosen], genome_order(loci)
        gaps = np.ediff1d(loci if self._order is None else loci[self._order], to_begin=0)
        self._gaps = np.minimum(np.abs(gaps, out=gaps), DISTANCES[FAR], out=gaps).astype(np.uint16)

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

    def _plan(self, X: AnnData, coverage: float | None) -> Plan:
        counts, rates = self._fitted_counts(X), self._rates(X)
        if self.model == "published":
            counts = self._regions.pool(counts)
            return Plan(counts, partial(_proportions, rates, coverage), counts.tasks())
        # A library without any reads has no neighbours to fill from, and stays NaN.
        impute = survey(counts).totals[keys.TOTAL] > 0 if self.impute else np.zeros(X.n_obs, bool)
        counts = self._regions.pool(counts)
        _, chains = self._chains(counts.take(self._chosen), rates)
        order, gaps, n = self._order, self._gaps, len(self._gaps)
        tasks = []
        for first, last in pairwise([*range(0, n, max(counts.block_width, _MIN_BLOCK)), n]):
            span = slice(first - _margin(gaps[first:0:-1]), last + _margin(gaps[last:]))
            core = slice(first - span.start, last - span.start)
            tasks.append(
                Task(span if order is None else order[span], last - first, (gaps[span], core))
            )
        return Plan(counts, partial(_smooth, chains, rates, impute, coverage), tasks, order)

    def _rates(self, X: AnnData) -> np.ndarray:
        rates = per_sample(X, self.non_conversion, "non_conversion")
        bad = ~((rates >= 0) & (rates < 0.5))
        if bad.any():
            raise ValueError(
                f"non_conversion is {rates[bad][0]} for sample '{X.obs_names[bad][0]}'. Give the "
                "share that failed to convert, from 0 to 0.5: 0.01 for a conversion of 99%."
            )
        return rates

    def _counts(self, X: AnnData) -> Counts:
        return find_counts(X, self.layer, required={keys.MC: self.mc_layer}, n_jobs=self.n_jobs)


def _margin(gaps: np.ndarray) -> int:
    """How many sites beyond a block's end the chain may remember, from the gaps leading away."""
    near = np.count_nonzero(np.cumsum(gaps[:_MARGIN_BASES]) <= _MARGIN_BASES)
    return min(max(int(near), _MARGIN_SITES), len(gaps))


def _proportions(rates: np.ndarray, coverage: float | None, block: Block) -> Block:
    return proportion(block[keys.MC], block[keys.TOTAL], rates[:, None], coverage)


def _smooth(
    chains: list[Chain],
    rates: np.ndarray,
    impute: np.ndarray,
    coverage: float | None,
    block: Block,
    gaps: np.ndarray,
    core: slice,
) -> Block:
    key, reads = tabulate_reads(block[keys.MC], block[keys.TOTAL], rates)
    out, loci = posterior.empty_summaries(*key.shape), np.cumsum(gaps, dtype=np.int64)
    for j, chain in enumerate(chains):
        chain_posterior(key[j], loci, reads, chain, impute[j], coverage, out[j])
    return posterior.by_field(out[:, core])
