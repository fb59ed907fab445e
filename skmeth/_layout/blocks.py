"""Run a function over blocks of sites, on threads or on Dask's current scheduler."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from . import keys, storage
from .checks import BadCountError, checked_block
from .storage import Columns, Matrix

T = TypeVar("T")
Block = dict[str, np.ndarray]

BLOCK_CELLS = 2**18
MIN_BLOCK_SITES = 2**12
PROGRESS: dict[str, Any] = {"delay": 3, "leave": False, "disable": None}


class Task(NamedTuple):
    """The sites that one call reads, its further arguments, and how many columns it returns."""

    columns: Columns
    width: int
    args: tuple[Any, ...] = ()


_thread_pools = cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Our matrices are small, and BLAS threads that spin between calls starve our own."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def in_threads(
    func: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None, unit: str = "block"
) -> Iterator[T]:
    """Yield ``func(item)`` in order, with a progress bar once that takes a while."""
    n_threads = min(effective_n_jobs(n_jobs), len(items))
    results = _ahead(func, items, n_threads) if n_threads > 1 else map(func, items)
    with serial_blas():
        yield from tqdm(results, total=len(items), unit=unit, **PROGRESS)


def _ahead(func: Callable[[Any], T], items: Sequence[Any], n_threads: int) -> Iterator[T]:
    """Keep only a few calls in hand, so that results cannot pile up and Ctrl-C is prompt."""
    with ThreadPoolExecutor(n_threads) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(func, item))
            if len(running) > n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@dataclass(frozen=True)
class Counts:
    """The count matrices of an assay by role, from which checked dense blocks are cut.

    Every matrix is samples x sites, except a shared control, which has one row.
    ``labels`` say where each came from, for error messages.
    """

    matrices: Mapping[str, Matrix]
    labels: Mapping[str, str]
    samples: pd.Index
    sites: pd.Index
    n_jobs: int | None = None

    @property
    def lazy(self) -> bool:
        return any(storage.is_lazy(matrix) for matrix in self.matrices.values())

    @property
    def has_shared_control(self) -> bool:
        return self.labels.get(keys.MSPI, "").startswith("var")

    @property
    def block_width(self) -> int:
        return max(BLOCK_CELLS // len(self.samples), MIN_BLOCK_SITES)

    def tasks(self) -> list[Task]:
        """Every site once, in order."""
        edges = [*range(0, len(self.sites), self.block_width), len(self.sites)]
        return [Task(slice(a, b), b - a) for a, b in pairwise(edges)]

    def map(self, func: Callable[..., T], tasks: Sequence[Task] | None = None) -> Iterator[T]:
        """Yield ``func(block, *task.args)`` for each task."""
        tasks = self.tasks() if tasks is None else tasks
        try:
            if self.lazy:
                import dask
                from tqdm.dask import TqdmCallback

                with serial_blas(), TqdmCallback(tqdm_class=tqdm, **PROGRESS):
                    results = dask.compute(*self._delay(func, tasks))
                yield from results
            else:
                yield from in_threads(partial(self._run, func), tasks, self.n_jobs)
        except BadCountError as error:
            raise ValueError(error.naming(self.sites)) from None

    def fill(
        self,
        func: Callable[..., Block],
        dtypes: Mapping[str, Any],
        tasks: Sequence[Task] | None = None,
        *,
        keep_lazy: bool = False,
        n_rows: int | None = None,
    ) -> dict[str, Matrix]:
        """Join, column to column, the named samples x columns arrays that ``func`` returns."""
        tasks = self.tasks() if tasks is None else tasks
        func = partial(_select, func, tuple(dtypes))
        n_rows = n_rows or len(self.samples)
        if keep_lazy and self.lazy:
            parts = self._delay(func, tasks)
            return {key: _join(parts, tasks, n_rows, key, dtype) for key, dtype in dtypes.items()}
        edges = np.cumsum([0, *(task.width for task in tasks)])
        shape = n_rows, int(edges[-1])
        storage.check_fits_in_memory(
            shape[0] * shape[1] * sum(np.dtype(dtype).itemsize for dtype in dtypes.values())
        )
        out = {key: np.empty(shape, dtype) for key, dtype in dtypes.items()}
        for i, part in enumerate(self.map(func, tasks)):
            for key, values in part.items():
                out[key][:, edges[i] : edges[i + 1]] = values
        return out

    def take(self, columns: np.ndarray) -> Block:
        """Read a few sites, given in any order, in one pass over the blocks that hold them."""
        wanted, back = np.unique(columns, return_inverse=True)
        tasks = []
        for span, width, _ in self.tasks():
            assert isinstance(span, slice)
            first, last = np.searchsorted(wanted, [span.start, span.stop])
            if last > first:
                tasks.append(Task(span, width, (wanted[first:last] - span.start,)))
        return take_columns(join_columns(self.map(take_columns, tasks)), back)

    def _run(self, func: Callable[..., T], task: Task) -> T:
        raw = {role: storage.read_columns(m, task.columns) for role, m in self.matrices.items()}
        return _call(func, self.labels, self.samples, raw, task)

    def _delay(self, func: Callable[..., Any], tasks: Sequence[Task]) -> list[Any]:
        from dask import array, delayed

        wanted = [task.columns for task in tasks]
        parts = {
            role: storage.delay_columns(
                matrix
                if storage.is_lazy(matrix)
                else array.from_array(matrix, (-1, self.block_width), name=False, asarray=False),
                wanted,
            )
            for role, matrix in self.matrices.items()
        }
        # One graph node holds the fitted parameters for all tasks.
        call = delayed(_apply)
        shared = delayed(partial(_call, func, self.labels, self.samples), traverse=False)
        return [
            call(shared, {role: part[i] for role, part in parts.items()}, _opaque(task))
            for i, task in enumerate(tasks)
        ]


def _join(parts: list[Any], tasks: Sequence[Task], n_rows: int, key: str, dtype: Any) -> Matrix:
    from dask import array

    pieces = [
        array.from_delayed(part[key], (n_rows, task.width), dtype)
        for part, task in zip(parts, tasks, strict=True)
    ]
    return array.concatenate(pieces, axis=1)


def _opaque(task: Task) -> Any:
    from dask import delayed

    return delayed(task, traverse=False)


def _apply(func: Callable[..., T], *args: Any) -> T:
    return func(*args)


def _call(
    func: Callable[..., T], labels: Mapping[str, str], samples: pd.Index, raw: Block, task: Task
) -> T:
    return func(checked_block(raw, labels, samples, task.columns), *task.args)


def _select(func: Callable[..., Block], wanted: tuple[str, ...], *args: Any) -> Block:
    result = func(*args)
    return {key: result[key] for key in wanted}


def take_columns(block: Block, columns: np.ndarray) -> Block:
    return {role: values.take(columns, axis=1) for role, values in block.items()}


def join_columns(blocks: Iterable[Block]) -> Block:
    """Join blocks along their last axis."""
    parts = list(blocks)
    return {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}


def counted(block: Block) -> np.ndarray:
    """Which cells are evidence. A zero is; a cell without a genotype is not."""
    if keys.GENOTYPE in block:
        return block[keys.GENOTYPE] != keys.MISSING
    return np.ones(block[keys.TOTAL].shape, bool)
