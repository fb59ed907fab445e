"""Screen SNPs for allele-specific methylation."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skmeth._assays.libraries import fingerprint, require_reads, survey
from skmeth._estimators.asm.results import Model, alleles, posterior, sample_shares, screen
from skmeth._estimators.base import MODELS, FdrSelector, ScoreMixin, fitting
from skmeth._estimators.mixture.estimators import CountMixture, NBMixture
from skmeth._kernels.asm.empirical import DEPARTURES, Parameters
from skmeth._kernels.asm.learning import learn, learn_libraries
from skmeth._kernels.asm.people import find_people, pool_people
from skmeth._kernels.asm.published import PublishedModel
from skmeth._kernels.asm.states import JOINT, N_STATES, Alleles
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.annotations import sample_column
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.outputs import add_site_results
from skmeth._parameters import check_between, check_option
from skmeth._warnings import warn_about_samples

_LEARNING_CELLS, _MIN_LEARNING_SNPS, _MAX_LEARNING_SNPS = 300_000, 2_000, 50_000


class ASMScreener(ScoreMixin, FdrSelector):
    """Screen SNPs for allele-specific methylation (ASM) in enrichment reads, such as MBD-seq.

    Reads ``X`` (reads on both alleles), ``layers["alt"]`` and ``layers["genotype"]``.

    Parameters
    ----------
    model : {"empirical", "published"}, default="empirical"
        ``"published"`` is Hu et al. (2013) exactly, whose realised FDR can be several times the
        nominal one. ``"empirical"`` learns what the paper fixes.
    mixture : PoissonMixture or NBMixture, optional
        The model of read counts; cloned and fitted, unless wrapped in ``FrozenEstimator``.
        By default that of an earlier Pipeline step, else ``NBMixture()``.
    allele_fraction : float, optional
        The share of a heterozygote's reads on its one methylated allele (the paper's alpha).
        By default learned, or 0.9 in the published model.
    fdr : float, default=0.05
        The Bayesian false discovery rate of the calls.
    dirichlet : three sequences of 2, 4 and 2 weights, optional
        The published model's prior on the states of each genotype (the paper's d, in the order
        of its Table 1). Equal by default.
    person : str, optional
        An ``obs`` column that is the same for replicate libraries of one person, whose reads
        are then added up. By default the empirical model finds them by their genotypes.
    layer, alt_layer, genotype_layer : str
        Where the reads (None: ``X``), the ALT reads and the genotypes are.
    random_state : int or None, default=0
        Seeds the choice of the SNPs (at most 50,000) that are used to learn and to score.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    results_ : DataFrame with one row per SNP
        ``p_asm`` = ``p_ref`` + ``p_alt``; ``qvalue``; the methylated ``allele``; the call
        ``asm``; which genotypes the ``evidence`` comes from; the heterozygotes' ``alt_share``
        with its 95% interval; and people and reads by genotype. NaN where only one allele occurs.
    mixture_ : dict
        ``weights``, ``means`` and ``sizes`` of the count mixture.
    allele_fraction_ : float
    libraries_ : DataFrame with one row per sample
        Its ``person`` (-1 for a failed library) and, in the empirical model, that person's mean
        reads without methylation (``background``) and what methylation adds (``signal``).
    prevalence_ : Series
        The share of SNPs in each joint state (s0, s1, s2). Empirical model only, as is the next.
    parameters_ : Series
        Reference bias, overdispersion, allele dose, site enrichment, and the rates at which
        people differ and genotypes are wrong.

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
        dirichlet: Sequence[Sequence[float]] | None = None,
        person: str | None = None,
        layer: str | None = None,
        alt_layer: str = keys.ALT,
        genotype_layer: str = keys.GENOTYPE,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.model = model
        self.mixture = mixture
        self.allele_fraction = allele_fraction
        self.fdr = fdr
        self.dirichlet = dirichlet
        self.person = person
        self.layer = layer
        self.alt_layer = alt_layer
        self.genotype_layer = genotype_layer
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: Any = None) -> Self:
        """Learn the model and screen the SNPs. ``y`` is ignored."""
        check_option("model", self.model, MODELS)
        check_between("fdr", self.fdr, 0, 1)
        if self.allele_fraction is not None:
            check_between("allele_fraction", self.allele_fraction, 0.5, 1)
        dirichlet = self._dirichlet()
        counts = self._counts(X)
        size = np.clip(_LEARNING_CELLS // X.n_obs, _MIN_LEARNING_SNPS, _MAX_LEARNING_SNPS)
        self._chosen = subsample(X.n_vars, size, self.random_state)
        person, self._cells = self._people(X, counts)
        mixture, overdispersed = self._fit_mixture(X, counts, person < 0)

        self.libraries_ = pd.DataFrame({"person": person}, counts.samples)
        self._model: Model
        if self.model == "published":
            self.allele_fraction_ = self.allele_fraction or 0.9
            self._model = PublishedModel(mixture, self.allele_fraction_, dirichlet)
        else:
            self._model = learn(self._cells, mixture, overdispersed, self.allele_fraction)
            self._describe(self._model, person)
        self.mixture_ = mixture._asdict()
        self._results = self._screen(counts, self._model, person)
        self._remember_sites(counts)
        return self

    def fit_predict(self, X: AnnData, y: Any = None) -> pd.Series:
        """Fit, and return the calls."""
        return self.fit(X).results_["asm"].copy()

    def predict(self, X: AnnData) -> pd.Series:
        """Whether each SNP is called, from the samples of ``X`` together."""
        return self._results_for(X)["asm"]

    def predict_proba(self, X: AnnData) -> pd.Series:
        """Each SNP's probability of ASM, from the samples of ``X`` together."""
        return self._results_for(X)["p_asm"]

    def score(self, X: AnnData, y: Any = None) -> float:
        """The mean log-likelihood per cell of ``X``'s samples, given those at fit."""
        counts = self._fitted_counts(X)
        cells = alleles(counts.take(self._chosen))
        cells = pool_people(cells, self._find_people(X, cells, np.zeros(X.n_obs, bool)))
        both = self._model_for(cells)
        if isinstance(both, Parameters) and isinstance(self._model, Parameters):
            both = both._replace(
                background=np.r_[self._model.background, both.background],
                signal=np.r_[self._model.signal, both.signal],
            )
        together = Alleles(*map(np.vstack, zip(self._cells, cells, strict=True)))
        gain = posterior(both, together)[0] - posterior(self._model, self._cells)[0]
        return float(gain / max((cells.genotype >= 0).sum(), 1))

    def _results_for(self, X: AnnData) -> pd.DataFrame:
        counts = self._fitted_counts(X)
        person, cells = self._people(X, counts)
        return self._screen(counts, self._model_for(cells), person)

    def _screen(self, counts: Counts, model: Model, person: np.ndarray) -> pd.DataFrame:
        rho = expit(model.overdispersions[0]) if isinstance(model, Parameters) else 0.0
        return screen(counts, model, person, rho, self.fdr)

    def _model_for(self, cells: Alleles) -> Model:
        if isinstance(self._model, Parameters) and fingerprint(*cells) != fingerprint(*self._cells):
            return learn_libraries(cells, self._model)
        return self._model

    def _people(self, X: AnnData, counts: Counts) -> tuple[np.ndarray, Alleles]:
        """Each sample's person, and the people's reads at the SNPs chosen for learning."""
        found = survey(counts)
        require_reads(counts, found)
        warn_about_samples(counts.samples[found.failed()], "no reads, so left out as failed.")
        cells = alleles(counts.take(self._chosen))
        person = self._find_people(X, cells, found.failed())
        return person, pool_people(cells, person)

    def _find_people(self, X: AnnData, cells: Alleles, failed: np.ndarray) -> np.ndarray:
        if self.person is not None:
            labels = sample_column(X, self.person, "person").to_numpy()
        elif self.model == "empirical":
            labels = find_people(cells.genotype)
        else:
            labels = np.arange(X.n_obs)
        person = np.full(X.n_obs, -1)
        person[~failed] = pd.factorize(labels[~failed])[0]
        return person

    def _fit_mixture(self, X: AnnData, counts: Counts, failed: np.ndarray) -> tuple[Mixture, bool]:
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
            fitted = given.estimator if frozen else clone(given)._fit_counts(counts, failed)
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

    def _describe(self, fitted: Parameters, person: np.ndarray) -> None:
        bias, self.allele_fraction_, error = expit(fitted.shares)
        states = pd.MultiIndex.from_arrays(JOINT.T, names=["s0", "s1", "s2"])
        self.prevalence_ = pd.Series(fitted.prior().sum(1), states, name="prevalence")
        self.parameters_ = pd.Series(
            {
                "reference_share": bias,
                "allelic_overdispersion": expit(fitted.overdispersions[0]),
                "homozygote_error": error,
                "allele_dose": np.exp(fitted.dose[0]),
                "log_enrichment_sd": np.exp(fitted.spread[0]),
                **dict(zip(["background_size", "signal_size"], np.exp(fitted.sizes), strict=True)),
                **dict(zip(DEPARTURES, np.exp(fitted.departures), strict=True)),
            }
        )
        for name in ("background", "signal"):
            self.libraries_[name] = np.r_[np.exp(getattr(fitted, name)), np.nan][person]

    def _counts(self, X: AnnData) -> Counts:
        required = {keys.ALT: self.alt_layer, keys.GENOTYPE: self.genotype_layer}
        return find_counts(X, self.layer, required=required, n_jobs=self.n_jobs)

    def _support(self) -> np.ndarray:
        return self.results_["asm"].to_numpy()

    def _annotate(self, X: AnnData) -> AnnData:
        out = add_site_results(X, self.results_)
        out.layers.update(
            self._counts(X).fill(sample_shares, {keys.ALT_SHARE: float}, keep_lazy=True)
        )
        return out
