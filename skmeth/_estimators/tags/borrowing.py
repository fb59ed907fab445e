"""The summaries of a block of tag counts, with a prior from the cohort."""

from typing import NamedTuple

import numpy as np

from skmeth._blocks.tasks import Block
from skmeth._estimators.cohort import Borrower
from skmeth._kernels import posterior
from skmeth._kernels.cohort.evidence import Evidence, Readings
from skmeth._kernels.tags.levels import LibraryModel, Tags
from skmeth._kernels.tags.readings import tag_evidence, tag_readings
from skmeth._kernels.tags.size_factors import widen
from skmeth._layout import keys


class Loan(NamedTuple):
    """The offsets of a block's regions, and the cohort at those."""

    offsets: np.ndarray
    cohort: Readings


class Libraries(NamedTuple):
    """All that a worker needs to know of them."""

    models: list[LibraryModel | None]
    limit: int
    shared: bool  # one control serves all

    def tags(self, block: Block, offsets: np.ndarray) -> Tags:
        return Tags.usable(block[keys.TOTAL], block[keys.MSPI], offsets, self.limit)

    def read_levels(self, block: Block, offsets: np.ndarray) -> Block:
        tags = self.tags(block, offsets)
        out = np.zeros((2, len(self.models), len(offsets) - 1))
        for j, model in enumerate(self.models):
            if model is not None:
                out[:, j], _ = tag_readings(tags, j, model, shared=self.shared)
        return Readings(*out).stored()._asdict()

    def evidence(self, tags: Tags, j: int) -> Evidence | None:
        model = self.models[j]
        return None if model is None else tag_evidence(tags, j, model, shared=self.shared)[0]

    def borrow(
        self, borrowers: list[Borrower | None], probability: float, block: Block, loan: Loan
    ) -> Block:
        tags, cohort = self.tags(block, loan.offsets), loan.cohort.in_use()
        gaps = np.full(len(loan.offsets) - 1, np.inf)
        out = posterior.empty_summaries(len(self.models), len(gaps))
        for j, (model, borrower) in enumerate(zip(self.models, borrowers, strict=True)):
            if model is None or borrower is None:
                continue
            evidence, log_likelihood = tag_evidence(tags, j, model, shared=self.shared)
            assayed = evidence.readings.reads > 0
            mass, gain = borrower.posterior(evidence, cohort, gaps, assayed)
            found = posterior.summarise_each(evidence.window, mass, probability)
            found[:, posterior.LOG_LIKELIHOOD] = log_likelihood + gain
            widen(found, model.size_factor.log_sd, probability)
            out[j, assayed] = found[assayed]
        return posterior.by_field(out)
