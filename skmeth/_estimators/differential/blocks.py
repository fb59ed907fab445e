"""Run the comparison over blocks of regions, and lay out what it finds."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skmeth._assays.trials import Assay
from skmeth._blocks.tasks import Block, join_columns
from skmeth._estimators.differential.labels import Trait
from skmeth._kernels.differential.comparison import Background, compare, testable
from skmeth._kernels.differential.glm import Trials
from skmeth._kernels.differential.question import Question
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions

UNSETTLED = "unsettled"  # the column that marks regions whose fit did not converge


class BlockTest(NamedTuple):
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
            parts.append(data.take(testable(data, self.question)))
        return Trials(*map(np.concatenate, zip(*parts, strict=True)))

    def run(self, counts: Counts, regions: Regions, background: Background) -> Block:
        """The columns of the results, with NaN for regions that cannot be tested."""
        work = partial(self._test_block, background)
        return join_columns(counts.map_tasks(work, regions.tasks(counts)))

    def _test_block(self, background: Background, block: Block, bounds: np.ndarray) -> Block:
        everything = self.assay.trials(block, bounds, self.question.sides)
        tested = testable(everything, self.question)
        found = compare(everything.take(tested), self.question, background)
        columns = {
            "difference": found.difference / self.trait.unit,
            "lower": found.lower / self.trait.unit,
            "upper": found.upper / self.trait.unit,
            "pvalue": found.pvalue,
        }
        for k, group in enumerate(self.trait.groups or ()):
            columns[f"level_{group}"] = found.levels[:, k]
        columns["dispersion"] = found.dispersion

        unsettled = np.zeros(len(tested), bool)
        unsettled[tested] = ~found.converged
        table = np.full((len(columns), len(tested)), np.nan)
        table[:, tested] = list(columns.values())
        table[:, unsettled] = np.nan
        return {
            **dict(zip(columns, table, strict=True)),
            "n_samples": np.count_nonzero(everything.trials, axis=1),
            UNSETTLED: unsettled,
        }
