"""Run the comparison over blocks of regions, and lay out what it finds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from skmeth._assays.reads_only import Tally
from skmeth._assays.trials import Assay
from skmeth._blocks.tasks import Block, join_columns
from skmeth._estimators.differential.base import FEWEST_LEARNING_SITES, LEARNING_CELLS
from skmeth._kernels.differential.comparison import Background, compare, testable
from skmeth._kernels.differential.folds import Variation, compare_folds, has_reads
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.trials import Trials
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.labels import Trait
from skmeth._layout.regions import Regions

UNSETTLED = "unsettled"  # the column that marks regions whose fit did not converge

T = TypeVar("T")
Learned = TypeVar("Learned")


@dataclass(frozen=True)
class BlockTest(ABC, Generic[Learned]):
    """All that a worker needs to test a block."""

    assay: Assay
    question: Question
    trait: Trait

    def gather(self, counts: Counts, regions: Regions) -> Trials:
        """The testable ones of some scattered regions, or every second or fourth of them.

        Only a block is ever held unpooled, and which are kept does not depend on the blocks.
        """
        parts: list[tuple[np.ndarray, Trials]] = []
        stride, first = 1, 0
        for tested, data in self._map(self._testable_part, counts, regions):
            parts.append(_every(stride, first + np.flatnonzero(tested), data))
            first += len(tested)
            while (
                sum(len(part.events) for _, part in parts) > LEARNING_CELLS
                and len(regions) >= 2 * stride * FEWEST_LEARNING_SITES
            ):
                stride *= 2
                parts = [_every(stride, *part) for part in parts]
        return Trials.join(part for _, part in parts)

    def run(self, counts: Counts, regions: Regions, learned: Learned) -> Block:
        """The columns of the results, with NaN for regions that cannot be tested."""
        return join_columns(self._map(partial(self._test_block, learned), counts, regions))

    def _map(
        self, func: Callable[[Any, np.ndarray], T], counts: Counts, regions: Regions
    ) -> Iterator[T]:
        return self.assay.map(counts, func, regions.tasks(counts, self.assay.block_width(counts)))

    def _testable_part(self, block: Any, bounds: np.ndarray) -> tuple[np.ndarray, Trials]:
        data = self.assay.trials(block, bounds, self.question.sides)
        tested = self._testable(data)
        return tested, data.take(tested)

    def _testable(self, data: Trials) -> np.ndarray:
        return testable(data, self.question)

    @abstractmethod
    def _columns(self, data: Trials, learned: Learned) -> tuple[Block, np.ndarray]:
        """The results of testable regions, and whether each one's fit converged."""

    def _test_block(self, learned: Learned, block: Any, bounds: np.ndarray) -> Block:
        data = self.assay.trials(block, bounds, self.question.sides)
        return join_columns(self._test_batch(batch, learned) for batch in data.batches())

    def _test_batch(self, everything: Trials, learned: Learned) -> Block:
        tested = self._testable(everything)
        columns, converged = self._columns(everything.take(tested), learned)
        unsettled = np.zeros(len(tested), bool)
        unsettled[tested] = ~converged
        table = np.full((len(columns), len(tested)), np.nan)
        table[:, tested] = list(columns.values())
        table[:, unsettled] = np.nan
        return {
            **dict(zip(columns, table, strict=True)),
            "n_samples": everything.cover.sizes,
            UNSETTLED: unsettled,
        }


def _every(stride: int, positions: np.ndarray, data: Trials) -> tuple[np.ndarray, Trials]:
    kept = positions % stride == 0
    return positions[kept], data.take(kept)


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

    def with_reads(self, counts: Counts, regions: Regions, tally: Tally) -> np.ndarray:
        """The positions of the regions that can be tested, which may be few of a genome's."""
        if regions.members is None:
            return np.flatnonzero(has_reads(tally.of_sites, tally.n_with_reads, self.min_samples))
        masks = self._map(self._testable_in, counts, regions)
        return np.flatnonzero(np.concatenate(list(masks)))

    def _testable_in(self, block: Block, bounds: np.ndarray) -> np.ndarray:
        return self._has_reads(self.assay.trials(block, bounds, self.question.sides))

    def _has_reads(self, data: Trials) -> np.ndarray:
        add = data.cover.sum
        return has_reads(add(data.events), add(np.minimum(data.events, 1)), self.min_samples)

    def _testable(self, data: Trials) -> np.ndarray:
        tested = self._has_reads(data)
        tested[tested] = super()._testable(data.take(tested))
        return tested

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
