"""An assay's count matrices, and work over checked, dense blocks of their sites."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from skmeth._blocks import lazy
from skmeth._blocks.lazy import Matrix
from skmeth._blocks.tasks import Block, Detail, Task, block_width, join_columns, spans, take_columns
from skmeth._blocks.threads import in_threads
from skmeth._layout import keys, storage
from skmeth._layout.checks import BadCountError, checked_block

T = TypeVar("T")


@dataclass(frozen=True)
class Counts:
    """The count matrices of an assay by role.

    Every matrix is samples x sites, except those in ``shared``, which have one row for all.
    ``labels`` say where each came from, for error messages.
    """

    matrices: Mapping[str, Matrix]
    labels: Mapping[str, str]
    samples: pd.Index
    sites: pd.Index
    n_jobs: int | None = None
    shared: frozenset[str] = frozenset()

    @property
    def is_lazy(self) -> bool:
        return any(lazy.is_lazy(matrix) for matrix in self.matrices.values())

    @property
    def has_shared_control(self) -> bool:
        return keys.MSPI in self.shared

    @property
    def block_width(self) -> int:
        return block_width(len(self.samples))

    def tasks(self) -> list[Task[None]]:
        """Every site once, in order."""
        every = spans(len(self.sites), self.block_width)
        return [Task(span, span.stop - span.start, None) for span in every]

    def map(self, func: Callable[[Block], T]) -> Iterator[T]:
        """Yield ``func(block)`` for blocks that hold every site once, in order."""
        return self.map_tasks(partial(_without_detail, func), self.tasks())

    def map_tasks(
        self, func: Callable[[Block, Detail], T], tasks: Sequence[Task[Detail]]
    ) -> Iterator[T]:
        """Yield ``func(block, task.detail)`` for each task: on threads, or on Dask if lazy."""
        try:
            if self.is_lazy:
                yield from lazy.compute(self._delay(func, tasks))
            else:
                yield from in_threads(partial(self._run, func), tasks, self.n_jobs)
        except BadCountError as error:
            raise ValueError(error.naming(self.sites)) from None

    def fill(
        self,
        func: Callable[[Block], Block],
        dtypes: Mapping[str, DTypeLike],
        *,
        keep_lazy: bool = False,
        n_rows: int | None = None,
    ) -> dict[str, Matrix]:
        """Join, column to column, the named samples x sites arrays that ``func`` returns."""
        work = partial(_without_detail, func)
        return self.fill_tasks(work, dtypes, self.tasks(), keep_lazy=keep_lazy, n_rows=n_rows)

    def fill_tasks(
        self,
        func: Callable[[Block, Detail], Block],
        dtypes: Mapping[str, DTypeLike],
        tasks: Sequence[Task[Detail]],
        *,
        keep_lazy: bool = False,
        n_rows: int | None = None,
    ) -> dict[str, Matrix]:
        """As :meth:`fill`, where each task returns ``task.width`` columns."""
        work = partial(_select, func, tuple(dtypes))
        n_rows = n_rows or len(self.samples)
        widths = [task.width for task in tasks]
        if keep_lazy and self.is_lazy:
            parts = self._delay(work, tasks)
            return {
                key: lazy.join_delayed([part[key] for part in parts], n_rows, widths, dtype)
                for key, dtype in dtypes.items()
            }
        cell_bytes = sum(np.dtype(dtype).itemsize for dtype in dtypes.values())
        storage.check_fits_in_memory(n_rows * sum(widths) * cell_bytes)
        out = {key: np.empty((n_rows, sum(widths)), dtype) for key, dtype in dtypes.items()}
        edges = np.cumsum([0, *widths])
        for i, part in enumerate(self.map_tasks(work, tasks)):
            for key, values in part.items():
                out[key][:, edges[i] : edges[i + 1]] = values
        return out

    def take(self, columns: np.ndarray) -> Block:
        """Read a few sites, given in any order, in one pass over the blocks that hold them."""
        wanted, back = np.unique(columns, return_inverse=True)
        tasks = []
        for span in spans(len(self.sites), self.block_width):
            first, last = np.searchsorted(wanted, [span.start, span.stop])
            if last > first:
                tasks.append(Task(span, last - first, wanted[first:last] - span.start))
        return take_columns(join_columns(self.map_tasks(take_columns, tasks)), back)

    def _run(self, func: Callable[[Block, Detail], T], task: Task[Detail]) -> T:
        raw = {role: storage.read_columns(m, task.columns) for role, m in self.matrices.items()}
        return _check_and_call(func, self.labels, self.samples, raw, task)

    def _delay(
        self, func: Callable[[Block, Detail], object], tasks: Sequence[Task[Detail]]
    ) -> list[lazy.Delayed]:
        work = partial(_check_and_call, func, self.labels, self.samples)
        return lazy.delay_tasks(work, self.matrices, tasks, self.block_width)


def counted(block: Block) -> np.ndarray:
    """Which cells are evidence. A zero is; a cell without a genotype is not."""
    if keys.GENOTYPE in block:
        return block[keys.GENOTYPE] != keys.MISSING
    return np.ones(block[keys.TOTAL].shape, bool)


# Workers are sent these functions, and never a `Counts`, whose site names may be a genome's.


def _check_and_call(
    func: Callable[[Block, Detail], T],
    labels: Mapping[str, str],
    samples: pd.Index,
    raw: Block,
    task: Task[Detail],
) -> T:
    return func(checked_block(raw, labels, samples, task.columns), task.detail)


def _without_detail(func: Callable[[Block], T], block: Block, _: None) -> T:
    return func(block)


def _select(
    func: Callable[[Block, Detail], Block], wanted: tuple[str, ...], block: Block, detail: Detail
) -> Block:
    result = func(block, detail)
    return {key: result[key] for key in wanted}
