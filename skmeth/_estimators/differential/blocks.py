"""Run the comparison over blocks of regions, and lay out what it finds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from skmeth._assays.trials import Assay
from skmeth._blocks.tasks import Block, join_columns
from skmeth._estimators.differential.labels import Trait
from skmeth._kernels.differential.comparison import Background, compare, testable
from skmeth._kernels.differential.folds import Variation, compare_folds, has_reads
from skmeth._kernels.differential.glm import Trials
from skmeth._kernels.differential.question import Question
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions

UNSETTLED = "unsettled"  # the column that marks regions whose fit did not converge

Learned = TypeVar("Learned")


@dataclass(frozen=True)
class BlockTest(ABC, Generic[Learned]):
    """All that a worker needs to test a block."""

    assay: Assay
    question: Question
    trait: Trait

    def gather(self, counts: Counts, regions: Regions) -> Trials:
        """The testable ones of some scattered regions. Only a block is ever held unpooled."""
        parts = []
        for task in regions.tasks(counts):
            block = counts.take(np.r_[task.columns])
            data = self.assay.trials(block, task.detail, self.question.sides)
            parts.append(data.take(self._testable(data)))
        return Trials(*map(np.concatenate, zip(*parts, strict=True)))

    def run(self, counts: Counts, regions: Regions, learned: Learned) -> Block:
        """The columns of the results, with NaN for regions that cannot be tested."""
        work = partial(self._test_block, learned)
        return join_columns(counts.map_tasks(work, regions.tasks(counts)))

    def _testable(self, data: Trials) -> np.ndarray:
        return testable(data, self.question)

    @abstractmethod
    def _columns(self, data: Trials, learned: Learned) -> tuple[Block, np.ndarray]:
        """The results of testable regions, and whether each one's fit converged."""

    def _test_block(self, learned: Learned, block: Block, bounds: np.ndarray) -> Block:
        everything = self.assay.trials(block, bounds, self.question.sides)
        tested = self._testable(everything)
        columns, converged = self._columns(everything.take(tested), learned)
        unsettled = np.zeros(len(tested), bool)
        unsettled[tested] = ~converged
        table = np.full((len(columns), len(tested)), np.nan)
        table[:, tested] = list(columns.values())
        table[:, unsettled] = np.nan
        return {
            **dict(zip(columns, table, strict=True)),
            "n_samples": np.count_nonzero(everything.trials, axis=1),
            UNSETTLED: unsettled,
        }


class LevelTest(BlockTest[Background]):
    """Of differences in level."""

    def _columns(self, data: Trials, learned: Background) -> tuple[Block, np.ndarray]:
        found = compare(data, self.question, learned)
        columns = {
            "difference": found.difference / self.trait.unit,
            "lower": found.lower / self.trait.unit,
            "upper": found.upper / self.trait.unit,
            "pvalue": found.pvalue,
        }
        for k, group in enumerate(self.trait.groups or ()):
            columns[f"level_{group}"] = found.levels[:, k]
        return columns | {"dispersion": found.dispersion}, found.converged


@dataclass(frozen=True)
class FoldTest(BlockTest[Variation]):
    """Of fold changes, in counts without a control."""

    min_samples: int  # that have reads

    def with_reads(self, counts: Counts, regions: Regions) -> np.ndarray:
        """The positions of the regions that can be tested, which may be few of a genome's."""
        masks = counts.map_tasks(self._testable_in, regions.tasks(counts))
        return np.flatnonzero(np.concatenate(list(masks)))

    def _testable_in(self, block: Block, bounds: np.ndarray) -> np.ndarray:
        return has_reads(self.assay.trials(block, bounds, self.question.sides), self.min_samples)

    def _testable(self, data: Trials) -> np.ndarray:
        return super()._testable(data) & has_reads(data, self.min_samples)

    def _columns(self, data: Trials, learned: Variation) -> tuple[Block, np.ndarray]:
        found = compare_folds(data, self.question, learned)
        unit = self.trait.unit * np.log(2)
        columns = {
            keys.LOG2_FOLD_CHANGE: found.change / unit,
            "lower": found.lower / unit,
            "upper": found.upper / unit,
            "pvalue": found.pvalue,
        }
        for k, group in enumerate(self.trait.groups or ()):
            columns[f"reads_{group}"] = found.rates[:, k]
        return columns | {"dispersion": found.dispersion}, found.converged
