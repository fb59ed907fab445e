"""Cells that have reads, as residuals from their sites' means: (K1) to (K4)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from skmeth._kernels.distributions import ratio
from skmeth._kernels.loops import loop, step

# The usual correlation of two reads of a cell, so that no depth makes it worth over 20 reads.
_READ_CORRELATION = 0.05


class Cells(NamedTuple):
    """Column by column: those of column g are at ``starts[g]:starts[g + 1]``."""

    starts: np.ndarray
    unit: np.ndarray  # by column: the variance of one read
    sample: np.ndarray
    value: np.ndarray
    reads: np.ndarray  # the sampling variance of a value is inversely proportional to these

    @classmethod
    def of(cls, unit: np.ndarray, value: np.ndarray, reads: np.ndarray) -> Self:
        """From samples x columns."""
        present = (reads > 0).T
        starts = np.r_[0, np.cumsum(present.sum(1))]
        sample = np.broadcast_to(np.arange(len(reads), dtype=np.int32), present.shape)
        return cls(starts, unit, sample[present], value.T[present], reads.T[present])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        starts = np.r_[0, np.cumsum(np.concatenate([part.sizes for part in parts]))]
        _, *others = zip(*parts, strict=True)
        return cls(starts, *map(np.concatenate, others))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def select(self, chosen: np.ndarray) -> Self:
        """The columns in a mask."""
        kept = self.spread(chosen)
        starts = np.r_[0, np.cumsum(self.sizes[chosen])]
        by_cell = self.sample[kept], self.value[kept], self.reads[kept]
        return type(self)(starts, self.unit[chosen], *by_cell)

    def span(self, first: int, last: int) -> Self:
        """A view of some neighbouring columns."""
        kept = slice(self.starts[first], self.starts[last])
        by_cell = self.sample[kept], self.value[kept], self.reads[kept]
        return type(self)(
            self.starts[first : last + 1] - kept.start, self.unit[first:last], *by_cell
        )

    def spread(self, by_column: np.ndarray) -> np.ndarray:
        """Each cell's entry of a vector by column."""
        return np.repeat(by_column, self.sizes)

    def sums(self, by_cell: np.ndarray) -> np.ndarray:
        """By column."""
        filled = self.sizes > 0
        sums = np.zeros(len(filled), by_cell.dtype)
        sums[filled] = np.add.reduceat(by_cell, self.starts[:-1][filled])
        return sums


def worth(reads: np.ndarray) -> np.ndarray:
    """The weight (K1) of cells with so many reads."""
    return reads / (1 + _READ_CORRELATION * reads)


worth_of_one = step(worth)


def site_means(levels: Cells) -> np.ndarray:
    """(K1), by site; NaN where there are no two samples to compare."""
    weight = worth(levels.reads)
    return ratio(levels.sums(weight * levels.value), levels.sums(weight) * (levels.sizes > 1))


def bisulfite_residuals(levels: Cells, means: np.ndarray) -> Cells:
    """(K1), with the variance of a read made up for the mean's own error."""
    n_reads = np.maximum(levels.sums(levels.reads), 2)
    unit = np.maximum(means * (1 - means), 0) * n_reads / (n_reads - 1)
    return levels._replace(unit=unit, value=levels.value - levels.spread(means))


def tag_residuals(
    hpaii: np.ndarray, mspi: np.ndarray, factors: np.ndarray, cut: np.ndarray, *, shared: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Samples x sites residuals and reads, (K2) if the control is shared and else (K3).

    ``factors`` is a column of size factors, and ``cut`` each site's mean of 1 - level.
    """
    odds = factors * cut
    exposure = factors * (mspi if shared else (hpaii + mspi) / (1 + odds))
    reads = exposure if shared else exposure / (1 + odds)
    excess = np.maximum(cut, 1)  # a cut above 1 shows that the control missed the site's depth
    return ratio(odds * mspi - hpaii, exposure * excess), reads * excess


def pool(residuals: Cells, offsets: np.ndarray, n_samples: int) -> Cells:
    """The regions' cells (K4), from their sites'. Sites without a mean are left out."""
    n_cells, n_regions = len(residuals.sample), len(offsets) - 1
    pooled = Cells(
        starts=np.zeros(n_regions + 1, np.int64),
        unit=np.zeros(n_regions),
        sample=np.empty(n_cells, np.int32),
        value=np.empty(n_cells, np.float32),
        reads=np.empty(n_cells, np.float32),
    )
    _pool(*residuals, offsets, np.zeros((n_samples, 3)), *pooled)
    return pooled.span(0, n_regions)


@loop
def _pool(
    starts: np.ndarray,
    unit: np.ndarray,
    sample: np.ndarray,
    value: np.ndarray,
    reads: np.ndarray,
    offsets: np.ndarray,
    sums: np.ndarray,
    new_starts: np.ndarray,
    new_unit: np.ndarray,
    new_sample: np.ndarray,
    new_value: np.ndarray,
    new_reads: np.ndarray,
) -> None:
    end = 0
    for region in range(len(offsets) - 1):
        total = 0.0
        for site in range(offsets[region], offsets[region + 1]):
            if np.isnan(unit[site]):
                continue
            for cell in range(starts[site], starts[site + 1]):
                j, weight = sample[cell], worth_of_one(reads[cell])
                if sums[j, 0] == 0:
                    new_sample[end] = j
                    end += 1
                sums[j, 0] += weight
                sums[j, 1] += weight * value[cell]
                sums[j, 2] += weight**2 / reads[cell]
                new_unit[region] += weight * unit[site]
                total += weight
        if total:
            new_unit[region] /= total
        for cell in range(new_starts[region], end):
            j = new_sample[cell]
            new_value[cell] = sums[j, 1] / sums[j, 0]
            new_reads[cell] = sums[j, 0] ** 2 / sums[j, 2]
            sums[j, 0] = sums[j, 1] = sums[j, 2] = 0
        new_starts[region + 1] = end
