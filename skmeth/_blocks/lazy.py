"""Blocks of Dask arrays, as tasks for Dask's current scheduler."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from skmeth._blocks.columns import Matrix, cut, dense
from skmeth._blocks.progress import with_progress
from skmeth._blocks.tasks import Block, Columns, Detail, Task
from skmeth._blocks.threads import serial_blas

T = TypeVar("T")
Delayed: TypeAlias = Any

# Dask takes blocks in any order, and holds a chunk until every block that shares it is done. Given
# a whole genome at once, it held 40% of the counts.
_CALLS_AT_ONCE = 128


def is_lazy(matrix: Matrix) -> bool:
    return hasattr(matrix, "__dask_graph__")


def delay_tasks(
    func: Callable[[Block, Task[Detail]], object],
    matrices: Mapping[str, Matrix],
    tasks: Sequence[Task[Detail]],
    chunk_width: int,
    *,
    keep_sparse: bool = False,
) -> list[Delayed]:
    """``func(block, task)`` for each task. Matrices in memory are cut into chunks this wide."""
    from dask import array, delayed

    wanted = [task.columns for task in tasks]
    parts = {}
    for role, matrix in matrices.items():
        if not is_lazy(matrix):
            matrix = array.from_array(matrix, (-1, chunk_width), name=False, asarray=False)
        parts[role] = _delay_columns(matrix, wanted, keep_sparse)
    shared = delayed(func, traverse=False)  # one node holds the fitted parameters for all tasks
    calls = []
    for i, task in enumerate(tasks):
        block = {role: part[i] for role, part in parts.items()}
        calls.append(delayed(_apply)(shared, block, delayed(task, traverse=False)))
    return calls


def compute(calls: Sequence[Delayed]) -> Iterator[Any]:
    """Yield the results in order."""
    import dask

    starts = range(0, len(calls), _CALLS_AT_ONCE)
    batches = (dask.compute(*calls[start : start + _CALLS_AT_ONCE]) for start in starts)
    with serial_blas():
        yield from with_progress(chain.from_iterable(batches), len(calls), "block")


def join_delayed(
    parts: Sequence[Delayed], n_rows: int, widths: Sequence[int], dtype: DTypeLike
) -> Matrix:
    """One Dask array of delayed arrays, column to column."""
    from dask import array

    pieces = [
        array.from_delayed(part, (n_rows, width), dtype)
        for part, width in zip(parts, widths, strict=True)
    ]
    return array.concatenate(pieces, axis=1)


def _apply(func: Callable[[Block, Task[Detail]], T], block: Block, task: Task[Detail]) -> T:
    return func(block, task)


def _delay_columns(matrix: Matrix, wanted: Sequence[Columns], keep_sparse: bool) -> list[Delayed]:
    """For each set of columns of a Dask array, the delayed array of them."""
    from dask import delayed

    spans = [columns for columns in wanted if isinstance(columns, slice)]
    if len(spans) < len(wanted):
        # One shuffle for all blocks: taken one by one, each would hold on to every chunk.
        listed = [np.r_[columns] for columns in wanted]
        ends = np.cumsum([len(columns) for columns in listed])
        spans = [slice(end - len(c), end) for c, end in zip(listed, ends, strict=True)]
        matrix = matrix[:, np.concatenate(listed)]
    chunks = matrix.to_delayed()
    edges = np.cumsum([0, *matrix.chunks[1]])
    parts = []
    for span in spans:
        first = np.searchsorted(edges, span.start, "right") - 1
        last = np.searchsorted(edges, span.stop)
        cuts = [slice(max(span.start - at, 0), span.stop - at) for at in edges[first:last]]
        parts.append(delayed(_stitch)(chunks[:, first:last].tolist(), cuts, keep_sparse))
    return parts


def _stitch(chunks: list[list[Matrix]], cuts: list[slice], keep_sparse: bool) -> Matrix:
    rows = [[cut(chunk, span) for chunk, span in zip(row, cuts, strict=True)] for row in chunks]
    if keep_sparse and sparse.issparse(rows[0][0]):
        return sparse.block_array(rows, format="csr")
    return np.block([[dense(part) for part in row] for row in rows])
