"""An assay's count matrices, and work over checked, dense blocks of their sites."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from skmeth._blocks import lazy
from skmeth._blocks.columns import Matrix, dense, span_of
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

    def tasks(self, width: int | None = None) -> list[Task[None]]:
        """Every site once, in order."""
        every = spans(len(self.sites), width or self.block_width)
        return [Task(span, span.stop - span.start, None) for span in every]

    def map(self, func: Callable[[Block], T]) -> Iterator[T]:
        """Yield ``func(block)`` for blocks that hold every site once, in order."""
        return self.map_tasks(partial(_without_detail, func), self.tasks())

    def map_tasks(
        self, func: Callable[[Block, Detail], T], tasks: Sequence[Task[Detail]]
    ) -> Iterator[T]:
        """Yield ``func(block, task.detail)`` for each task: on threads, or on Dask if lazy."""
        return self.map_stored(partial(_check_and_call, func, self.labels, self.samples), tasks)

    def map_stored(
        self,
        func: Callable[[Block, Task[Detail]], T],
        tasks: Sequence[Task[Detail]],
        *,
        keep_sparse: bool = False,
    ) -> Iterator[T]:
        """Yield ``func(block, task)``, with the block as it is stored: ``func`` must check it."""
        try:
            if self.is_lazy:
                yield from lazy.compute(self._delay(func, tasks, keep_sparse=keep_sparse))
                return
            wanted = [task.columns for task in tasks]
            matrices = {role: storage.fit_for(m, wanted) for role, m in self.matrices.items()}
            run = partial(_cut_and_call, func, matrices, keep_sparse)
            yield from in_threads(run, tasks, self.n_jobs)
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
        if keep_lazy and self.is_lazy:
            calls = self._delay(partial(_check_and_call, work, self.labels, self.samples), tasks)
            return {key: lazy.join_delayed(calls, key, n_rows, t) for key, t in dtypes.items()}
        widths = [task.width for task in tasks]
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
        parts = self.map_tasks(take_columns, self.tasks_for(wanted))
        return take_columns(join_columns(parts), back)

    def tasks_for(self, wanted: np.ndarray) -> list[Task[np.ndarray]]:
        """Blocks that hold these ascending sites. A task's detail is their places in it."""
        tasks = []
        for own in np.split(wanted, np.flatnonzero(np.diff(wanted // self.block_width)) + 1):
            # Dask reads a span more cheaply than a list. In memory, only the list need be checked.
            if self.is_lazy:
                tasks.append(Task(span_of(own), len(own), own - own[0]))
            else:
                tasks.append(Task(own, len(own), np.arange(len(own))))
        return tasks

    def _delay(
        self,
        func: Callable[[Block, Task[Detail]], object],
        tasks: Sequence[Task[Detail]],
        *,
        keep_sparse: bool = False,
    ) -> lazy.Calls:
        return lazy.delay_tasks(
            func, self.matrices, tasks, self.block_width, keep_sparse=keep_sparse
        )


def counted(block: Block) -> np.ndarray:
    """Which cells are evidence. A zero is; a cell without a genotype is not."""
    if keys.GENOTYPE in block:
        return block[keys.GENOTYPE] != keys.MISSING
    return np.ones(block[keys.TOTAL].shape, bool)


def _cut_and_call(
    func: Callable[[Block, Task[Detail]], T],
    matrices: Mapping[str, Matrix],
    keep_sparse: bool,
    task: Task[Detail],
) -> T:
    raw = {role: storage.cut_columns(matrix, task.columns) for role, matrix in matrices.items()}
    return func(raw if keep_sparse else {role: dense(m) for role, m in raw.items()}, task)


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
