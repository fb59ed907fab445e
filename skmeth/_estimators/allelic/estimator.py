"""Test loci for allele-specific methylation, with the read as the unit."""

from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.allelic import People
from skmeth._assays.libraries import nothing_to_fit
from skmeth._blocks.tasks import Block, Task, join_columns, spans
from skmeth._estimators.allelic import blocks, results
from skmeth._estimators.base import FdrSelector, fitting
from skmeth._kernels.allelic.evidence import Evidence
from skmeth._kernels.allelic.likelihood import FOLLOWS_ALLELE
from skmeth._kernels.allelic.prior import (
    FEATURES,
    folds,
    learn_lines,
    learn_prior,
    own_features,
    prior_log_odds,
)
from skmeth._kernels.allelic.samples import MOST_READS, Reads
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.allelic import are_snps, find_allelic_counts, locus_intervals
from skmeth._layout.annotations import sample_column
from skmeth._layout.counts import Counts
from skmeth._layout.once import one_call
from skmeth._layout.outputs import add_site_results
from skmeth._parameters import check_between, check_whole
from skmeth._warnings import report_convergence

# The prior is learned from about this many cells, and from a number of loci in this range.
_LEARNING_CELLS, _LEARNING_LOCI = 400_000, (5_000, 50_000)
# Decoys are dealt for about this many cells, which takes a second, in rounds of this range. Two
# rounds can weigh each other, and the most let a lone locus reach a q-value of 0.005 by them.
_DECOY_CELLS, _ROUNDS = 2_000_000, (2, 200)
_READS_PER_CELL = 100  # dealing this many takes as long as all else that is done with a cell
_NOT_CONVERGED = "The false discovery rate holds, but the loci may be ranked less well."


class AllelicMethylation(FdrSelector):
    """Find allele-specific methylation (ASM) in bisulfite, EM-seq, nanopore or HiFi reads.

    The read is the unit, as its CpGs are far from independent. The false discovery rate comes from
    dealing each sample's reads to its alleles at random, so the number of reads on an allele never
    makes a call. Across people, ASM that follows a SNP's allele is told from other ASM, such as
    imprinting. Reads the layout of :func:`skmeth.io.count_allelic_methylation`.

    Parameters
    ----------
    fdr : float, default=0.05
        The false discovery rate of the called loci, and of the regions. A new level needs no new
        fit.
    max_gap : int, default=1000
        Called loci that are at most this many bases apart are one region.
    person : str, optional
        An ``obs`` column that is the same for the samples of one person; by default
        ``obs["person"]``, if there is one. At SNPs they are taken to lean the same way, and are
        one witness of the kind of ASM. Reads are never mixed between samples.
    layer, alt_layer, genotype_layer, chrom_key, pos_key : str
        Where the reads (None: ``X``), ALT reads, genotypes and coordinates are. Loci with a
        ``pos_key`` are SNPs. At all others, REF and ALT are a sample's haplotypes 1 and 2.
    random_state : int or None, default=0
        Seeds the dealing, and the choice of the loci that the prior is learned on.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    results_ : DataFrame with one row per locus
        ``chrom``, ``start``, ``end``; ``ref_level``, ``alt_level``, and their ``difference`` (ALT
        less REF) with its 95% interval from ``lower`` to ``upper``; ``log_odds`` of ASM, to rank
        by; ``qvalue`` and the call ``asm``; its ``kind``; the probabilities, given ASM, that it
        follows the allele (``p_allele``) or not (``p_other``); the heterozygous and homozygous
        people (``n_het``, ``n_hom``), and the reads of the first. Where ``by_level`` is True,
        people lean either way, so REF stands for each one's less methylated allele. A locus is
        NaN unless a heterozygote has reads on both alleles, and has a kind only if it is a SNP
        with reads of two people.
    regions_ : DataFrame with one row per called region
        Its coordinates, ``n_loci`` and ``qvalue``, and the name and the estimates of its ``peak``.
    prior_ : Series
        What was learned: the ``intercept`` of the log odds of ASM; their slopes on the ``spread``
        of a locus's reads, on ``spread_local``, ``spread_adjacent`` and ``spread_nearby``, and on
        the ``departure`` of its level from those nearby; and the share of ASM that
        ``follows_allele``.
    n_decoys_ : int
        How many times each locus was dealt.
    converged_ : bool

    References
    ----------
    Hu, Ji, Xu and Ting (2013). Screening for SNPs with allele-specific methylation based on
    next-generation sequencing data. Statistics in Biosciences 5:179-197, for the use of
    homozygotes. The equations are in :doc:`methods/allelic`.

    Examples
    --------
    >>> from skmeth import AllelicMethylation, datasets
    >>> loci, truth = datasets.simulate_allelic_methylation(500, n_samples=12)
    >>> called = AllelicMethylation().fit(loci).results_.query("asm")
    >>> bool((called["kind"].astype(str) == truth.loc[called.index, "kind"]).mean() > 0.8)
    True
    """

    _call = keys.ASM

    def __init__(
        self,
        fdr: float = 0.05,
        *,
        max_gap: int = 1000,
        person: str | None = None,
        layer: str | None = None,
        alt_layer: str = keys.ALT,
        genotype_layer: str = keys.GENOTYPE,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.fdr = fdr
        self.max_gap = max_gap
        self.person = person
        self.layer = layer
        self.alt_layer = alt_layer
        self.genotype_layer = genotype_layer
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Learn the prior and test the loci.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_loci)
        y : None
            Ignored.

        Returns
        -------
        self
        """
        check_between("fdr", self.fdr, 0, 1)
        check_whole("max_gap", self.max_gap, 0)
        counts = self._counts(X)
        self._places = locus_intervals(X, self.chrom_key, self.pos_key)
        self._are_snps = are_snps(X, self.pos_key)
        self._seed = int(np.random.default_rng(self.random_state).integers(2**62))
        chosen = self._subsample(counts)
        converged = self._learn_prior(self._people(X, chosen).reads(chosen))
        found = self._score(X, counts, chosen)
        order = results.along_genome(self._places)
        features, self._fold = results.features(order, found), folds(order)
        fold = self._fold[found["locus"]]
        self._lines, line_converged = learn_lines(found["found"], features, fold, self._seed)
        before = prior_log_odds(self._lines, features, fold)
        self._results, self._n_false = results.locus_table(self._places, found, before, self.fdr)

        problems = [] if converged and line_converged else [_NOT_CONVERGED]
        self.converged_ = report_convergence("AllelicMethylation", problems)
        follows = self._prior.patterns[FOLLOWS_ALLELE].sum() if self._are_snps else np.nan
        self.prior_ = pd.Series([*self._lines.mean(0), follows], [*FEATURES, "follows_allele"])
        self.n_decoys_ = len(found["decoys"])
        self._remember_sites(counts)
        return self

    @property
    def results_(self) -> pd.DataFrame:
        """The table of loci, with calls at the present ``fdr``."""
        before = getattr(self, "_results", None)
        table = super().results_
        if table is not before:
            table["kind"] = results.kinds(table["p_allele"].to_numpy(), table[keys.ASM].to_numpy())
        return table

    @property
    def regions_(self) -> pd.DataFrame:
        """The table of regions, at the present ``fdr`` and ``max_gap``."""
        check_whole("max_gap", self.max_gap, 0)
        return results.region_table(self.results_, self._n_false, self.max_gap, self.fdr)

    def fit_predict(self, X: AnnData, y: object = None) -> pd.Series:
        """Fit, and return the calls.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_loci)
        y : None
            Ignored.

        Returns
        -------
        Series of bool
            By locus.
        """
        return self.fit(X).results_[keys.ASM].copy()

    @one_call()
    def predict(self, X: AnnData) -> pd.Series:
        """Call loci, from the samples of ``X`` together and the fitted prior.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_loci)
            Any samples, on the loci of the fit.

        Returns
        -------
        Series of bool
            By locus.
        """
        counts = self._fitted_counts(X)
        check_between("fdr", self.fdr, 0, 1)
        found = self._score(X, counts, self._subsample(counts))
        features = results.features(results.along_genome(self._places), found)
        before = prior_log_odds(self._lines, features, self._fold[found["locus"]])
        table, _ = results.locus_table(self._places, found, before, self.fdr)
        return table[keys.ASM]

    def _learn_prior(self, reads: Reads) -> bool:
        evidence = Evidence.of(reads.where(reads.testable))
        self._prior, converged = learn_prior(
            evidence.likelihood(), own_features(evidence.variance), has_alleles=self._are_snps
        )
        return converged

    def _score(self, X: AnnData, counts: Counts, chosen: Block) -> Block:
        people, n_rounds = self._people(X, chosen), _n_rounds(counts, chosen)
        plan = blocks.Plan(self._prior, people, self._are_snps, n_rounds, self._seed)
        every = spans(len(counts.sites), counts.block_width)
        tasks = [Task(span, span.stop - span.start, span.start) for span in every]
        found = join_columns(counts.map_tasks(partial(blocks.score_block, plan), tasks))
        if not len(found["locus"]):
            if not chosen[keys.TOTAL].any():
                raise nothing_to_fit(counts, keys.TOTAL)
            raise ValueError(
                "No heterozygous sample has reads on both alleles of any locus, so nothing can be "
                "tested. Check the genotypes or the HP tags, and the reads left out in obs."
            )
        return found

    def _subsample(self, counts: Counts) -> Block:
        n_loci = np.clip(_LEARNING_CELLS // len(counts.samples), *_LEARNING_LOCI)
        return counts.take(subsample(len(counts.sites), n_loci, self._seed))

    def _people(self, X: AnnData, chosen: Block) -> People:
        labels = np.arange(X.n_obs)
        if self.person is not None or keys.PERSON in X.obs.columns:
            named = sample_column(X, self.person or keys.PERSON, "person").to_numpy()
            # Haplotype 1 of one file need not be that of the next, even in one person.
            labels = named if self._are_snps else labels
        return People.of(labels, chosen)

    def _counts(self, X: AnnData) -> Counts:
        return find_allelic_counts(X, self.layer, self.alt_layer, self.genotype_layer, self.n_jobs)

    def _support(self) -> np.ndarray:
        return self.results_[keys.ASM].to_numpy()

    def _annotate(self, X: AnnData) -> AnnData:
        out = add_site_results(X, self.results_)
        counts, called = self._counts(X), out.var[keys.ASM].to_numpy()
        work = partial(blocks.sample_results, self._prior, self.fdr)
        tasks = [Task(task.columns, task.width, called[task.columns]) for task in counts.tasks()]
        dtypes = {keys.DIFFERENCE: np.float32, keys.ASM: np.bool_}
        out.layers.update(counts.fill_tasks(work, dtypes, tasks, keep_lazy=True))
        return out


def _n_rounds(counts: Counts, chosen: Block) -> int:
    depth = np.minimum(chosen[keys.TOTAL], 2 * MOST_READS).mean()
    work = len(counts.samples) * len(counts.sites) * (1 + depth / _READS_PER_CELL)
    return int(np.clip(_DECOY_CELLS // work, *_ROUNDS))
