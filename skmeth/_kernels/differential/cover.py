"""Which of m samples have a cell at each of s sites. Work and memory follow those c cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skmeth._genome.intervals import expand_ranges

_SPARSEST_TABLE = 16  # slots for each cell: beyond this, sorting numbers the cells sooner


@dataclass(frozen=True)
class Cover:
    """The cells of site i are at ``starts[i]:starts[i + 1]``, on the last axis of any array."""

    starts: np.ndarray  # (s + 1,)
    sample: np.ndarray  # (c,); both are int64, which compiled loops take as unsigned
    n_samples: int

    @classmethod
    def of_mask(cls, covered: np.ndarray) -> "Cover":
        """From a mask (s, m), which also picks the cells' values out of a matrix."""
        n_samples = covered.shape[1]
        sample = np.broadcast_to(np.arange(n_samples, dtype=np.int64), covered.shape)[covered]
        return cls.of_sizes(covered.sum(1), sample, n_samples)

    @classmethod
    def of_sizes(cls, sizes: np.ndarray, sample: np.ndarray, n_samples: int) -> "Cover":
        starts = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=starts[1:])
        return cls(starts, sample, n_samples)

    @classmethod
    def join(cls, parts: Sequence["Cover"]) -> "Cover":
        if len(parts) == 1:
            return parts[0]
        sizes = np.concatenate([part.sizes for part in parts])
        sample = np.concatenate([part.sample for part in parts])
        return cls.of_sizes(sizes, sample, parts[0].n_samples)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        """The cells (s,) of each site."""
        return np.diff(self.starts)

    @cached_property
    def site(self) -> np.ndarray:
        """Each cell's site (c,)."""
        return np.repeat(np.arange(len(self), dtype=np.int64), self.sizes)

    @cached_property
    def _is_one_each(self) -> bool:
        return len(self.sample) == len(self) and bool(self.sizes.all())

    def repeat(self, by_site: np.ndarray) -> np.ndarray:
        """From (..., s) to (..., c). The result may be the argument itself."""
        return by_site if self._is_one_each else by_site.take(self.site, axis=-1)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """From (..., c) to (..., s). The result may be the argument itself."""
        if self._is_one_each:
            return values
        if self.sizes.all():
            return np.add.reduceat(values, self.starts[:-1], axis=-1)
        filled = self.sizes > 0
        sums = np.zeros((*values.shape[:-1], len(self)))
        sums[..., filled] = np.add.reduceat(values, self.starts[:-1][filled], axis=-1)
        return sums

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """The ``values`` (c,) as sites x samples."""
        return sparse.csr_array((values, self.sample, self.starts), (len(self), self.n_samples))

    def weigh(self, values: np.ndarray, table: np.ndarray) -> np.ndarray:
        """The sums (q, s) of ``values`` (c,) times their samples' rows of a ``table`` (m, q)."""
        return np.ascontiguousarray((self.matrix(values) @ table).T)

    def by_side(self, values: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """The sums (k, s) of ``values`` (c,) in each of the groups that ``sides`` (m,) numbers."""
        return self.weigh(values, np.eye(sides.max() + 1)[sides])

    def count_by_side(self, sides: np.ndarray) -> np.ndarray:
        return self.by_side(np.ones(len(self.sample)), sides)

    def by_sample(self, values: np.ndarray) -> np.ndarray:
        """From (c,) to (m,)."""
        return np.bincount(self.sample, values, self.n_samples)

    def take(self, sites: np.ndarray | slice) -> tuple["Cover", np.ndarray | slice]:
        """The sites in a mask, in a span or at some positions, and where their cells were."""
        cells: np.ndarray | slice
        if isinstance(sites, slice):
            starts = self.starts[sites.start : sites.stop + 1]
            cells, starts = slice(starts[0], starts[-1]), starts - starts[0]
        else:
            cells, starts = expand_ranges(self.starts[:-1][sites], self.starts[1:][sites])
        return Cover(starts, self.sample[cells], self.n_samples), cells

    def keep(self, cells: np.ndarray) -> "Cover":
        """The same sites, with only the cells in a mask (c,)."""
        starts = np.searchsorted(np.flatnonzero(cells), self.starts)
        return Cover(starts, self.sample[cells], self.n_samples)

    def merge(
        self, bounds: np.ndarray | None = None, kinds: np.ndarray | None = None
    ) -> tuple["Cover", np.ndarray]:
        """Make one cell of those in a run of sites, or of those whose samples are of one kind.

        ``bounds`` delimits the runs, and ``kinds`` (m,) numbers the samples from 0. Returns the
        new cells, which are in order of their kinds, and the one (c,) that each old cell is in.
        """
        starts = self.starts if bounds is None else self.starts[bounds]
        kind = self.sample if kinds is None else kinds.take(self.sample)
        n_kinds = self.n_samples if kinds is None else int(kinds.max()) + 1
        first_slots = np.arange(len(starts), dtype=np.int64) * n_kinds
        slot = np.repeat(first_slots[:-1], np.diff(starts)) + kind
        if first_slots[-1] > _SPARSEST_TABLE * len(slot):
            used, merged = np.unique(slot, return_inverse=True)
        else:
            is_used = np.zeros(first_slots[-1], bool)
            is_used[slot] = True
            used = np.flatnonzero(is_used)
            number = np.empty(len(is_used), np.int64)
            number[used] = np.arange(len(used))
            merged = number.take(slot)
        run = used // n_kinds
        sizes = np.bincount(run, minlength=len(starts) - 1)
        return Cover.of_sizes(sizes, used - run * n_kinds, n_kinds), merged
