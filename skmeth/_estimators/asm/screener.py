"""Screen SNPs for allele-specific methylation."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skmeth._assays.alleles import Libraries, pool_libraries, with_bins
from skmeth._assays.enrichment import Histogram, pooled_histogram, tally_counts
from skmeth._assays.libraries import LibraryCache, Reading, survey_and_take
from skmeth._blocks.threads import in_threads
from skmeth._estimators.asm import results
from skmeth._estimators.asm.results import Model, Screen
from skmeth._estimators.base import MODELS, FdrSelector, ScoreMixin, fitting
from skmeth._estimators.mixture.estimators import CountMixture, NBMixture
from skmeth._genome.coordinates import Coordinates
from skmeth._kernels.asm.empirical import EmpiricalModel
from skmeth._kernels.asm.learning import learn
from skmeth._kernels.asm.likelihood import Mapper
from skmeth._kernels.asm.published import PublishedModel
from skmeth._kernels.asm.states import N_STATES, Alleles
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts, has_key
from skmeth._layout.once import one_call
from skmeth._layout.outputs import add_site_results
from skmeth._layout.sites import find_coordinates
from skmeth._parameters import check_between, check_option
from skmeth._warnings import report_convergence

# Parameters are learned from about this many cells, and from a number of SNPs in this range.
_LEARNING_CELLS, _LEARNING_SNPS = 160_000, (2_000, 40_000)
_PUBLISHED_FRACTION = 0.9
_PLACE = [keys.CHROM, keys.POS]


class ASMScreener(ScoreMixin, FdrSelector):
    """Screen SNPs for allele-specific methylation (ASM) in enrichment reads, such as MBD-seq.

    Reads ``X`` (reads on both alleles), ``layers["alt"]`` and ``layers["genotype"]``.

    Parameters
    ----------
    model : {"empirical", "published"}, default="empirical"
        ``"published"`` is Hu et al. (2013) exactly, whose realised FDR can be several times the
        nominal one. ``"empirical"`` learns what the paper fixes.
    mixture : PoissonMixture or NBMixture, optional
        The model of read counts, which is fitted as in the paper unless it is wrapped in
        ``FrozenEstimator``. By default that of an earlier Pipeline step, else ``NBMixture()``.
    allele_fraction : float, optional
        The share of a heterozygote's reads on its one methylated allele (the paper's alpha).
        By default a distribution of them is learned; in the published model it is 0.9.
    fdr : float, default=0.05
        The Bayesian false discovery rate of the calls. A new level needs no new fit.
    expected_alt_share : str, optional
        A ``var`` column or a layer with the ALT allele's share of the DNA, so that copy number is
        not called. Its SD is read from the same name with ``_sd`` added, if that exists. A
        heterozygote whose share is NaN is not tested. By default the layers from
        :func:`add_dna_shares`; without them, one half, except in long stretches where the reads
        themselves are unbalanced. Empirical model only.
    dirichlet : three sequences of 2, 4 and 2 weights, optional
        The published model's prior on the states of each genotype (the paper's d, in the order
        of its Table 1). Equal by default.
    person : str, optional
        An ``obs`` column that is the same for the libraries of one person. By default the
        empirical model finds them by their genotypes.
    tissue : str, optional
        An ``obs`` column of tissues or conditions. Each is screened apart, with a person's
        libraries added up, and ASM in any is called. By default a person's libraries are added up
        if their reads agree, which an input's do not. Empirical model only.
    layer, alt_layer, genotype_layer, chrom_key, pos_key : str
        Where the reads (None: ``X``), ALT reads, genotypes and, if present, coordinates are.
    random_state : int or None, default=0
        Seeds the choice of the SNPs (at most 40,000) that are used to learn and to score.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    results_ : DataFrame with one row per SNP
        ``p_asm`` = ``p_ref`` + ``p_alt``; ``qvalue``; the methylated ``allele``; the call
        ``asm``; which genotypes the ``evidence`` comes from; the heterozygotes' ``alt_share``
        with its 95% interval; and people and reads by genotype. NaN where only one allele occurs.
        Before them come ``chrom`` and ``pos``, if the SNPs have coordinates.
    mixture_ : dict
        ``weights``, ``means`` and ``sizes`` of the count mixture.
    allele_fraction_ : float
        As given, or the mean of ``strengths_``.
    libraries_ : DataFrame with one row per sample
        Its ``person`` (-1 for a failed library). In the empirical model, also the ``tissue`` that
        it was screened with, and that tissue's ``weight``, which is near 0 for inputs. Then, for
        it and its replicates together: the mean reads without methylation (``background``), what
        methylation adds (``signal``), the ``overdispersion`` of alleles, the share of SNPs at which
        it ``departs`` from other people, and the share of its genome found ``unbalanced``.
    prevalence_ : Series
        The share of SNPs in each joint state (s0, s1, s2). Empirical model only, as are the rest,
        which describe the tissue of the greatest weight.
    strengths_ : Series
        The share of ASM at each allele fraction.
    parameters_ : Series
        Reference bias, overdispersion, allele dose, site enrichment, the rates at which people
        differ and genotypes are wrong, and the shares of the kinds of SNP that are no joint state.
    converged_ : bool

    References
    ----------
    Hu, Ji, Xu and Ting (2013). Screening for SNPs with allele-specific methylation based on
    next-generation sequencing data. Statistics in Biosciences 5:179-197.
    The equations of both models are in :doc:`methods/asm`.

    Examples
    --------
    >>> from skmeth import ASMScreener, datasets
    >>> snps, truth = datasets.simulate_asm(5000, depth=15)
    >>> calls = ASMScreener().fit_predict(snps)
    >>> bool(truth[calls].mean() > 0.9)
    True
    """

    _call = "asm"

    def __init__(
        self,
        model: str = "empirical",
        mixture: CountMixture | FrozenEstimator | None = None,
        allele_fraction: float | None = None,
        fdr: float = 0.05,
        *,
        expected_alt_share: str | None = None,
        dirichlet: Sequence[Sequence[float]] | None = None,
        person: str | None = None,
        tissue: str | None = None,
        layer: str | None = None,
        alt_layer: str = keys.ALT,
        genotype_layer: str = keys.GENOTYPE,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.model = model
        self.mixture = mixture
        self.allele_fraction = allele_fraction
        self.fdr = fdr
        self.expected_alt_share = expected_alt_share
        self.dirichlet = dirichlet
        self.person = person
        self.tissue = tissue
        self.layer = layer
        self.alt_layer = alt_layer
        self.genotype_layer = genotype_layer
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Learn the model and screen the SNPs.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_snps)
        y : None
            Ignored.

        Returns
        -------
        self
        """
        check_option("model", self.model, MODELS)
        check_between("fdr", self.fdr, 0, 1)
        if self.allele_fraction is not None:
            check_between("allele_fraction", self.allele_fraction, 0.5, 1)
        dirichlet = self._dirichlet()
        counts = self._counts(X)
        places = find_coordinates(X, self.chrom_key, self.pos_key)
        counts = self._with_bins(counts, places)
        n_snps = np.clip(_LEARNING_CELLS // X.n_obs, *_LEARNING_SNPS)
        self._chosen = subsample(X.n_vars, n_snps, self.random_state)
        reading = survey_and_take(counts, self._chosen, tally_counts)
        libraries = self._libraries(X, counts, reading)
        mixture, overdispersed = self._fit_mixture(X, counts, pooled_histogram(reading))

        if self.model == "published":
            self.allele_fraction_ = self.allele_fraction or _PUBLISHED_FRACTION
            model = PublishedModel(mixture, self.allele_fraction_, dirichlet)
            screen = Screen.of([model], libraries)
        else:
            screen = self._learn(libraries, mixture, overdispersed=overdispersed)
        self._model, self._cells = screen.models[screen.main], libraries.cells[screen.main]
        self._known = LibraryCache[Model]()
        for cells, own in zip(libraries.cells, screen.models, strict=True):
            self._known.remember(cells, own)
        self.mixture_ = mixture._asdict()
        self.libraries_ = results.library_table(screen, libraries, counts.samples)
        self._results = results.results_table(counts, screen, libraries, self.fdr)
        if places is not None:
            self._results.insert(0, keys.CHROM, pd.CategoricalIndex(places.chrom))
            self._results.insert(1, keys.POS, places.pos)
        self._remember_sites(counts)
        return self

    def fit_predict(self, X: AnnData, y: object = None) -> pd.Series:
        """Fit, and return the calls.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_snps)
        y : None
            Ignored.

        Returns
        -------
        Series of bool
            By SNP.
        """
        return self.fit(X).results_["asm"].copy()

    def predict(self, X: AnnData) -> pd.Series:
        """Call SNPs, from the samples of ``X`` together.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_snps)
            Any samples, on the SNPs of the fit.

        Returns
        -------
        Series of bool
            By SNP.
        """
        return self._results_for(X)["asm"]

    def predict_proba(self, X: AnnData) -> pd.Series:
        """Give each SNP's probability of ASM, from the samples of ``X`` together.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_snps)
            Any samples, on the SNPs of the fit.

        Returns
        -------
        Series of float
            By SNP; NaN where only one allele occurs.
        """
        return self._results_for(X)["p_asm"]

    @one_call()
    def score(self, X: AnnData, y: object = None) -> float:
        """Say how well the samples at fit predict those of ``X``.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_snps)
            Other people, on the SNPs of the fit.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean log-likelihood of a cell, given the samples at fit.
        """
        alone = self._model.posterior(self._cells).log_likelihood
        gain = n_cells = 0.0
        _, libraries = self._read(X)
        for new in libraries.cells:
            model = self._model.join(self._model_for(new))
            together = Alleles(*map(np.vstack, zip(self._cells, new, strict=True)))
            gain += model.posterior(together).log_likelihood - alone
            n_cells += np.count_nonzero(new.genotype >= 0)
        return float(gain / n_cells)

    def _learn(self, libraries: Libraries, mixture: Mixture, *, overdispersed: bool) -> Screen:
        fraction, threads = self.allele_fraction, self._threads
        fits = [
            learn(cells, mixture, fraction, overdispersed=overdispersed, mapper=threads)
            for cells in libraries.cells
        ]
        models = [EmpiricalModel(fit.parameters, fraction) for fit in fits]
        screen = Screen.of([*models], libraries)
        problems = dict.fromkeys(problem for fit in fits for problem in fit.problems)
        self.converged_ = report_convergence("ASMScreener", problems)
        main = models[screen.main]
        self.prevalence_ = results.prevalence_table(main.parameters)
        self.parameters_ = results.parameter_table(main.parameters)
        self.strengths_ = results.strength_table(main)
        self.allele_fraction_ = float(np.dot(self.strengths_, self.strengths_.index))
        return screen

    @one_call()
    def _results_for(self, X: AnnData) -> pd.DataFrame:
        check_between("fdr", self.fdr, 0, 1)
        counts, libraries = self._read(X)
        screen = Screen.of([self._model_for(cells) for cells in libraries.cells], libraries)
        return results.results_table(counts, screen, libraries, self.fdr)

    def _model_for(self, cells: Alleles) -> Model:
        """The fitted model, with these people's own parameters."""

        def adapt() -> Model:
            model, problems = self._model.for_people(cells, self._threads)
            report_convergence("ASMScreener", problems)
            return model

        return self._known.recall(cells, adapt)

    @property
    def _threads(self) -> Mapper:
        return partial(in_threads, n_jobs=self.n_jobs)

    def _read(self, X: AnnData) -> tuple[Counts, Libraries]:
        """Any samples on the SNPs of the fit."""
        counts = self._fitted_counts(X)
        counts = self._with_bins(counts, find_coordinates(X, self.chrom_key, self.pos_key))
        return counts, self._libraries(X, counts, survey_and_take(counts, self._chosen))

    def _with_bins(self, counts: Counts, places: Coordinates | None) -> Counts:
        """Gains and losses are looked for in the reads only if no DNA shares give them."""
        if places is None or self.model == "published" or keys.DNA_SHARE in counts.matrices:
            return counts
        return with_bins(counts, places)

    def _libraries(self, X: AnnData, counts: Counts, reading: Reading[Any]) -> Libraries:
        as_published = self.model == "published"
        return pool_libraries(
            X,
            counts,
            reading,
            person=self.person,
            tissue=self.tissue,
            as_published=as_published,
        )

    def _fit_mixture(self, X: AnnData, counts: Counts, pooled: Histogram) -> tuple[Mixture, bool]:
        if self.mixture is None and keys.MIXTURE in X.uns:
            stored = X.uns[keys.MIXTURE]
            mixture = Mixture(*(np.asarray(stored[field]) for field in Mixture._fields))
            overdispersed = bool(stored["overdispersed"])
        else:
            given = NBMixture() if self.mixture is None else self.mixture
            frozen = isinstance(given, FrozenEstimator)
            if not isinstance(given.estimator if frozen else given, CountMixture):
                raise ValueError(
                    f"mixture={given!r} is not valid. Give PoissonMixture() or NBMixture()."
                )
            fitted = given.estimator if frozen else clone(given)._fit_histogram(counts, pooled)
            mixture, overdispersed = fitted._mixture, fitted._overdispersed
        if len(mixture.means) not in (2, 3):
            raise ValueError(
                f"The mixture has n_components={len(mixture.means)}. The screen needs 2 or 3."
            )
        return mixture, overdispersed

    def _dirichlet(self) -> tuple[np.ndarray, ...]:
        if self.dirichlet is None:
            return tuple(np.ones(n) for n in N_STATES)
        if self.model != "published":
            raise ValueError("The empirical model learns its prior. Use dirichlet=None with it.")
        parts = self.dirichlet if isinstance(self.dirichlet, list | tuple) else ()
        weights = tuple(np.asarray(part, float) for part in parts)
        if [w.size for w in weights] != list(N_STATES) or not all((w > 0).all() for w in weights):
            raise ValueError(
                f"dirichlet={self.dirichlet!r} is not valid. Give positive weights for the 2, 4 "
                "and 2 states of the three genotypes, such as ([1, 1], [9, 1, 1, 9], [1, 1])."
            )
        return weights

    def _counts(self, X: AnnData) -> Counts:
        if has_key(X, keys.LEVEL_SUMS[0]):
            raise ValueError(
                "These are bisulfite or long reads, whose numbers on the alleles say nothing of "
                "methylation. Use AllelicMethylation."
            )
        required = {keys.ALT: self.alt_layer, keys.GENOTYPE: self.genotype_layer}
        if self.model == "published":
            if self.expected_alt_share is not None or self.tissue is not None:
                raise ValueError(
                    "expected_alt_share and tissue are not in the paper. Use model='empirical'."
                )
            return find_counts(X, self.layer, required=required, n_jobs=self.n_jobs)
        key = self.expected_alt_share or keys.DNA_SHARE
        if self.expected_alt_share is not None or has_key(X, key):
            required[keys.DNA_SHARE] = key
            if has_key(X, f"{key}_sd"):
                required[keys.DNA_SHARE_SD] = f"{key}_sd"
        return find_counts(X, self.layer, required=required, n_jobs=self.n_jobs)

    def _support(self) -> np.ndarray:
        return self.results_["asm"].to_numpy()

    def _annotate(self, X: AnnData) -> AnnData:
        out = add_site_results(X, self.results_.drop(columns=_PLACE, errors="ignore"))
        out.layers.update(
            self._counts(X).fill(results.sample_shares, {keys.ALT_SHARE: float}, keep_lazy=True)
        )
        return out
