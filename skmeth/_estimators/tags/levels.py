"""Posterior methylation levels from restriction tags: Methyl-Seq, epiRADseq and the like."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.tags import (
    Anchors,
    Library,
    SizeFactor,
)
from skmeth._blocks.tasks import Block, Task
from skmeth._estimators.cohort import (
    COHORT,
    LEVEL_MODELS,
    Chosen,
    Cohort,
    read_cohort,
    relatives_table,
)
from skmeth._estimators.quantifier import (
    DEFAULT_PROBABILITY,
    Plan,
    UncertainQuantifier,
    prior_table,
)
from skmeth._estimators.tags.base import REFERENCE, TAG_PARAMETERS, TagQuantifier
from skmeth._estimators.tags.borrowing import Libraries, Loan
from skmeth._kernels import posterior
from skmeth._kernels.cohort.evidence import Scale
from skmeth._kernels.tags import levels
from skmeth._kernels.tags.discordance import MAX_DISCORDANCE
from skmeth._kernels.tags.learning import learn_own_prior, learn_shared_prior
from skmeth._kernels.tags.levels import LibraryModel, Tags
from skmeth._kernels.tags.size_factors import SizeFactorFit
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.once import one_call
from skmeth._parameters import check_option


class BayesMethylSeq(UncertainQuantifier, TagQuantifier):
    __doc__ = f"""Posterior methylation levels from tag counts, with SDs and credible intervals.

    Reads ``X`` (HpaII tags), and ``var["mspi"]`` for a shared control or ``layers["mspi"]`` for
    one per sample. SDs and intervals include the uncertainty of an estimated size factor.

    Parameters
    ----------
    model : {{"empirical", "cohort", "published"}}, default="empirical"
        ``"published"`` is the hierarchy of Wu et al. (2011), section 2.4, integrated without
        sampling. ``"empirical"`` learns the priors on levels and depths, and the discordance
        between libraries. ``"cohort"`` also borrows, at each region, from the libraries of the
        fit that resemble this one.
    {TAG_PARAMETERS}
    discordance_ : Series
        By sample, the SD of the log ratio of a site's HpaII depth to its MspI depth.
        The published model lacks this and all that follow.
    prior_ : DataFrame
        By sample, the share of regions in each hundredth of the range of levels.
    depth_prior_ : DataFrame
        By sample, the ``weights``, ``means`` and ``sizes`` of two gamma components of site depth.
    relatives_ : DataFrame
        Cohort model only; see :class:`RRBSQuantifier`.

    References
    ----------
    {REFERENCE}

    Examples
    --------
    >>> from skmeth import BayesMethylSeq, datasets
    >>> tags, truth = datasets.simulate_methylseq(500, n_samples=2)
    >>> low, high = BayesMethylSeq().fit(tags).predict_interval(tags)
    >>> bool(((low <= truth) & (truth <= high)).mean(axis=None) > 0.9)
    True
    """

    def __init__(
        self,
        model: str = "empirical",
        regions: str | pd.DataFrame | None = None,
        size_factor: SizeFactor = None,
        *,
        anchors: Anchors = None,
        detection_limit: int | str | None = "auto",
        max_gap: int = 75,
        layer: str | None = None,
        control: str = keys.MSPI,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.model = model
        super().__init__(
            regions,
            size_factor,
            anchors=anchors,
            detection_limit=detection_limit,
            max_gap=max_gap,
            layer=layer,
            control=control,
            chrom_key=chrom_key,
            pos_key=pos_key,
            random_state=random_state,
            n_jobs=n_jobs,
        )

    def _is_empirical(self) -> bool:
        check_option("model", self.model, LEVEL_MODELS)
        return self.model != "published"

    def _learn_priors(self, libraries: list[Library], counts: Counts) -> list[str]:
        if not self._is_empirical():
            return []
        noises = [library.noise for library in libraries]
        self._shared_prior = learn_shared_prior([noise.evidence for noise in noises if noise])
        models = [self._model(library) for library in libraries]
        self._describe(models, counts.samples)
        problems = [
            f"The discordance of '{sample}' is at its bound of {MAX_DISCORDANCE}, so its levels "
            "are less sure than they seem. Check that the control belongs to this library."
            for sample, noise in zip(counts.samples, noises, strict=True)
            if noise and noise.at_bound
        ]
        if not self._shared_prior.converged:
            problems.append("The prior on levels stopped early, so all levels are approximate.")
        if self.model == COHORT and not self._learn_cohort(models, counts):
            problems.append("The prior from the cohort stopped early, and could be more precise.")
        return problems

    def _learn_cohort(self, models: list[LibraryModel | None], counts: Counts) -> bool:
        """Keep every library's levels, and learn how to use them."""
        libraries = Libraries(models, self.detection_limit_, counts.has_shared_control)
        readings = read_cohort(counts, libraries.read_levels, self._regions.tasks(counts))
        chosen = self._calibrator.panel.regions
        self._cohort = Cohort(readings, chosen, np.full(len(chosen), np.inf), Scale.POISSON)
        borrowers, converged = self._cohort.learn(self._evidence(libraries, counts), self.n_jobs)
        self.relatives_ = relatives_table(borrowers, counts.samples)
        return converged

    def _evidence(self, libraries: Libraries, counts: Counts) -> Chosen:
        panel = self._calibrator.panel
        return partial(libraries.evidence, libraries.tags(panel.read(counts), panel.offsets))

    def _plan_loans(
        self, models: list[LibraryModel | None], counts: Counts, probability: float
    ) -> Plan[Loan]:
        libraries = Libraries(models, self.detection_limit_, counts.has_shared_control)
        evidence_of = self._evidence(libraries, counts)
        borrowers = self._cohort.borrowers(evidence_of, len(models), self.n_jobs)
        loans, first = [], 0
        for task in self._regions.tasks(counts):
            cohort = self._cohort.readings.at(np.s_[:, first : first + task.width])
            loans.append(Task(task.columns, task.width, Loan(task.detail, cohort)))
            first += task.width
        return Plan(counts, partial(libraries.borrow, borrowers, probability), loans)

    def _model(self, library: Library) -> LibraryModel | None:
        if library.noise is None or library.depths is None:
            return None
        prior = learn_own_prior(library.noise.evidence, self._shared_prior).density
        return LibraryModel(
            library.size_factor, library.depths.prior, library.noise.discordance, prior
        )

    def _describe(self, models: list[LibraryModel | None], samples: pd.Index) -> None:
        columns = pd.MultiIndex.from_product([["weights", "means", "sizes"], [0, 1]])
        discordance = np.full(len(samples), np.nan)
        priors = np.full((len(samples), posterior.N_BINS), np.nan)
        depths = np.full((len(samples), len(columns)), np.nan)
        for j, model in enumerate(models):
            if model is not None:
                discordance[j] = model.discordance
                priors[j] = model.prior
                depths[j] = np.ravel(model.depths)
        self.discordance_ = pd.Series(discordance, samples)
        self.prior_ = prior_table(priors, samples)
        self.depth_prior_ = pd.DataFrame(depths, samples, columns)

    def _plan(self, X: AnnData, probability: float | None) -> Plan[np.ndarray] | Plan[Loan]:
        return self._plan_counts(X, self._fitted_counts(X), probability or DEFAULT_PROBABILITY)

    @one_call()
    def _plan_counts(
        self, X: AnnData, counts: Counts, probability: float
    ) -> Plan[np.ndarray] | Plan[Loan]:
        libraries = self._libraries(X, counts)
        if self._is_empirical():
            models = [self._model(library) for library in libraries]
            if self.model == COHORT:
                return self._plan_loans(models, counts, probability)
            work = partial(_empirical, models, self.detection_limit_, probability)
        else:
            factors = [library.size_factor for library in libraries]
            work = partial(_published, factors, self.detection_limit_, probability)
        return Plan(counts, work, self._regions.tasks(counts))


def _published(
    factors: list[SizeFactorFit], limit: int, probability: float, block: Block, offsets: np.ndarray
) -> Block:
    tags = Tags.usable(block[keys.TOTAL], block[keys.MSPI], offsets, limit)
    return posterior.by_field(levels.published_summaries(tags, factors, probability))


def _empirical(
    models: list[LibraryModel | None],
    limit: int,
    probability: float,
    block: Block,
    offsets: np.ndarray,
) -> Block:
    tags = Tags.usable(block[keys.TOTAL], block[keys.MSPI], offsets, limit)
    return posterior.by_field(levels.empirical_summaries(tags, models, probability))
