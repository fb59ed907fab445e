"""Turn bisulfite or tag counts into residuals from each site's mean level, cell by cell."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from skmeth._blocks.tasks import Block, Detail, Task
from skmeth._kernels.components.cells import Cells, bisulfite_residuals, site_means, tag_residuals
from skmeth._kernels.distributions import ratio
from skmeth._kernels.tags.detection import CLEAR_OF_LIMIT
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.covered import Covered, covered_width, map_covered

T = TypeVar("T")


@dataclass(frozen=True)
class Residuals(ABC):
    """What is needed of the libraries. It is small, as workers are sent it."""

    def block_width(self, counts: Counts) -> int:
        return counts.block_width

    @abstractmethod
    def map(
        self, counts: Counts, func: Callable[[Any, Detail], T], tasks: Sequence[Task[Detail]]
    ) -> Iterator[T]:
        """Yield ``func(block, task.detail)``, with blocks of the form that the others take."""

    @abstractmethod
    def means(self, block: Any) -> np.ndarray:
        """Each site's mean level; NaN where there are no two samples to compare."""

    @abstractmethod
    def about(self, block: Any, means: np.ndarray) -> Cells:
        """Each cell's residual, from its own counts alone."""


@dataclass(frozen=True)
class BisulfiteResiduals(Residuals):
    non_conversion: np.ndarray

    def block_width(self, counts: Counts) -> int:
        return covered_width(counts)

    def map(
        self, counts: Counts, func: Callable[[Any, Detail], T], tasks: Sequence[Task[Detail]]
    ) -> Iterator[T]:
        return map_covered(counts, func, tasks)

    def means(self, block: Covered) -> np.ndarray:
        return site_means(self._levels(block))

    def about(self, block: Covered, means: np.ndarray) -> Cells:
        return bisulfite_residuals(self._levels(block), means)

    def _levels(self, block: Covered) -> Cells:
        level = block.methylated / block.total
        if self.non_conversion.any():  # not cut off at 0, which would bias the shallow upwards
            level = 1 - (1 - level) / (1 - self.non_conversion[block.sample])
        unknown = np.full(len(block.starts) - 1, np.nan)
        return Cells(block.starts, unknown, block.sample, level, block.total)


@dataclass(frozen=True)
class TagResiduals(Residuals):
    factors: np.ndarray  # NaN for a library that cannot be used
    limit: int  # a count of 0 means fewer than this
    shared: bool  # one control serves all

    def map(
        self, counts: Counts, func: Callable[[Any, Detail], T], tasks: Sequence[Task[Detail]]
    ) -> Iterator[T]:
        return counts.map_tasks(func, tasks)  # a cell without tags is evidence

    def means(self, block: Block) -> np.ndarray:
        hpaii, mspi, used = self._tags(block)
        exposure = np.where(used, self.factors[:, None] * mspi, 0).sum(0)
        return 1 - ratio((hpaii * used).sum(0), exposure * (used.sum(0) > 1))

    def about(self, block: Block, means: np.ndarray) -> Cells:
        hpaii, mspi, used = self._tags(block)
        factors, cut = self.factors[:, None], 1 - means
        residual, reads = tag_residuals(hpaii, mspi, factors, cut, shared=self.shared)
        if self.limit > 1:
            # Censoring follows depth, so cells must be expected to lie well above the limit.
            odds = factors * cut
            fewer = odds * mspi
            if not self.shared:
                fewer = (hpaii + mspi) * np.minimum(odds, 1) / (1 + odds)
            used &= fewer >= CLEAR_OF_LIMIT * self.limit
        return Cells.of(np.minimum(cut, 1), residual, np.where(used, reads, 0))

    def _tags(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Both kinds, and which cells have anything to say."""
        hpaii, mspi = block[keys.TOTAL], block[keys.MSPI]
        needs_control = self.shared or self.limit > 1
        used = ~np.isnan(self.factors[:, None]) & ((mspi if needs_control else hpaii + mspi) > 0)
        return np.where(hpaii > 0, hpaii, self.limit // 2), mspi, used
