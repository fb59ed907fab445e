"""``model="cohort"``: the samples of the fit, kept to lend each other and new samples a prior."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._assays.libraries import LibraryCache
from skmeth._blocks.tasks import Block, Detail, Task, spans
from skmeth._blocks.threads import in_threads
from skmeth._estimators.base import MODELS
from skmeth._kernels.cohort.clues import Clues, gather_clues
from skmeth._kernels.cohort.evidence import Evidence, Readings, Scale, node_levels
from skmeth._kernels.cohort.relatives import Panel, Relatives, find_relatives
from skmeth._kernels.cohort.runs import departures, keep_departures, usual_departure
from skmeth._kernels.cohort.tilt import Case, Coefficients, cohort_posterior, learn_coefficients
from skmeth._kernels.numerics import subsample
from skmeth._layout.counts import Counts

COHORT = "cohort"
LEVEL_MODELS = (*MODELS, COHORT)

_TEACHERS = 16  # samples that the shared coefficients are learned from
_SHARED_CELLS = 32_000
_OWN_CELLS = 4000
_SHARED_SD = 0.2  # of a coefficient, about its first value
_OWN_SD = 0.05  # about the shared one
_CACHED_CELLS = 1024  # whose nodes fit a core's cache

# A sample's evidence at the sites chosen for learning; None if it has failed.
Chosen = Callable[[int], Evidence | None]


class Borrower(NamedTuple):
    """All that is learned of how one sample borrows. It is small, as workers are sent it."""

    relatives: Relatives
    coefficients: Coefficients
    usual_departure: float
    scale: Scale

    def posterior(
        self, evidence: Evidence, cohort: Readings, gaps: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sites x nodes masses, and gains in log-likelihood. Only ``wanted`` sites borrow."""
        clues = gather_clues(
            evidence.readings, evidence.prior, cohort, self.relatives, gaps, self.scale
        )
        mass, gain = evidence.posterior.copy(), np.zeros(len(gaps))
        sites = np.flatnonzero(wanted & clues.known)
        for span in spans(len(sites), _CACHED_CELLS):
            some = sites[span]
            case = Case.of(evidence.at(some), clues.at(some), self.scale)
            mass[some], gain[some] = cohort_posterior(case, self.coefficients)
        if self.scale is Scale.BINOMIAL:  # regions of tags have no neighbours, and so no runs
            keep_departures(mass, evidence, clues, gaps, self.scale, self.usual_departure)
        return mass, gain


class Cohort:
    """The readings of the samples at fit, and how far a sample should trust them."""

    def __init__(
        self, readings: Readings, chosen: np.ndarray, gaps: np.ndarray, scale: Scale
    ) -> None:
        """``chosen`` are the columns to learn from, and ``gaps`` the bases before each of those."""
        self.readings = readings
        self._chosen = readings.at(np.s_[:, chosen]).in_use()
        self._gaps = gaps
        self._scale = scale
        self._known: LibraryCache[Borrower] = LibraryCache()

    def learn(self, evidence_of: Chosen, n_jobs: int | None) -> tuple[list[Borrower | None], bool]:
        """How each sample at fit borrows, and whether learning converged."""
        samples = range(len(self._chosen.level))
        nothing = Panel(*np.zeros((3, len(self._gaps)), np.float32))

        def panel_of(j: int) -> Panel:
            evidence = evidence_of(j)
            return nothing if evidence is None else self._panel_of(evidence)

        panels = list(in_threads(panel_of, samples, n_jobs, "sample"))
        self._panel = Panel(*map(np.array, zip(*panels, strict=True)))

        # Samples are ordered by their counts, so that the order in which they came plays no part.
        alive = [j for j in samples if self._panel.weight[j].any()]
        alive.sort(key=lambda j: hashlib.blake2b(self._panel.level[j].data).digest())
        teachers = alive[:_TEACHERS]
        cases = []
        for j in teachers:
            evidence = evidence_of(j)
            assert evidence is not None
            _, clues = self._clues(evidence)
            cases += self._cases(evidence, clues, _SHARED_CELLS // len(teachers))
        if not cases:
            raise ValueError(
                "model='cohort' needs two different samples with reads at the same sites. Fit it "
                "on the whole cohort, or use model='empirical'."
            )
        first = Coefficients.first(cases[0].clues)
        self._shared, converged = learn_coefficients(cases, first, _SHARED_SD)
        return self.borrowers(evidence_of, len(samples), n_jobs, remember=True), converged

    def borrowers(
        self, evidence_of: Chosen, n_samples: int, n_jobs: int | None, *, remember: bool = False
    ) -> list[Borrower | None]:
        """How each of any samples borrows, from its own counts alone."""

        def recall(j: int) -> Borrower | None:
            evidence = evidence_of(j)
            if evidence is None:
                return None
            borrower = self._known.recall(evidence.readings, partial(self._learn_own, evidence))
            if remember:
                self._known.remember(evidence.readings, borrower)
            return borrower

        return list(in_threads(recall, range(n_samples), n_jobs, "sample"))

    def _learn_own(self, evidence: Evidence) -> Borrower:
        relatives, clues = self._clues(evidence)
        cases = self._cases(evidence, clues, _OWN_CELLS)
        coefficients, _ = learn_coefficients(cases, self._shared, _OWN_SD)
        squared_z = departures(evidence, clues, self._gaps, self._scale)
        usual = usual_departure(squared_z[evidence.readings.reads > 0])
        return Borrower(relatives, coefficients, usual, self._scale)

    def _clues(self, evidence: Evidence) -> tuple[Relatives, Clues]:
        relatives = find_relatives(self._panel_of(evidence), self._panel)
        clues = gather_clues(
            evidence.readings, evidence.prior, self._chosen, relatives, self._gaps, self._scale
        )
        return relatives, clues

    def _cases(self, evidence: Evidence, clues: Clues, n_cells: int) -> list[Case]:
        """Some cells to learn from, the same whenever the sample's counts are."""
        sites = np.flatnonzero(clues.known & (evidence.readings.reads > 0))
        sites = sites[subsample(len(sites), n_cells, random_state=len(sites))]
        parts = (sites[span] for span in spans(len(sites), _CACHED_CELLS))
        return [Case.of(evidence.at(s), clues.at(s), self._scale) for s in parts]

    def _panel_of(self, evidence: Evidence) -> Panel:
        units = self._scale.unit(node_levels(evidence.window))
        return Panel.of(evidence.readings, np.einsum("iq,iq->i", evidence.posterior, units))


def read_cohort(
    counts: Counts, read: Callable[[Block, Detail], Block], tasks: Sequence[Task[Detail]]
) -> Readings:
    """The readings of all samples, as they are stored."""
    return Readings(**counts.fill_tasks(read, dict.fromkeys(Readings._fields, np.float16), tasks))


def relatives_table(borrowers: list[Borrower | None], samples: pd.Index) -> pd.DataFrame:
    """A row for each sample and each of its relatives."""
    tables = [
        pd.DataFrame(
            {
                "sample": samples[j],
                "relative": samples[borrower.relatives.rows],
                "weight": borrower.relatives.weight,
                "distance": np.sqrt(borrower.relatives.distance),
            }
        )
        for j, borrower in enumerate(borrowers)
        if borrower is not None
    ]
    return pd.concat(tables, ignore_index=True)
