"""Work over the cells that have reads, for which no sparse block goes dense."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from skmeth._blocks.columns import Matrix, dense
from skmeth._blocks.tasks import MIN_BLOCK_SITES, Block, Columns, Detail, Task, take_columns
from skmeth._layout import keys
from skmeth._layout.checks import BadCountError, checked_block
from skmeth._layout.counts import Counts

T = TypeVar("T")


class Covered(NamedTuple):
    """A block's cells with reads: those of site i are at ``starts[i]:starts[i + 1]``."""

    starts: np.ndarray
    sample: np.ndarray
    methylated: np.ndarray
    total: np.ndarray


def is_sparse(counts: Counts) -> bool:
    """Whether a block, in memory or lazy, takes room for its covered cells alone."""
    return all(sparse.issparse(getattr(m, "_meta", m)) for m in counts.matrices.values())


def covered_width(counts: Counts) -> int:
    """The sites in a block that stays sparse, which need not narrow as the samples grow."""
    return max(counts.block_width, MIN_BLOCK_SITES if is_sparse(counts) else 1)


def map_sparse(counts: Counts, func: Callable[[Block], T]) -> Iterator[T]:
    """As ``Counts.map``, but sparse reads, with or without the methylated ones, stay sparse."""
    if not (is_sparse(counts) and counts.matrices.keys() <= {keys.TOTAL, keys.MC}):
        return counts.map(func)
    work = partial(_check_sparse_and_call, func, counts.labels, counts.samples)
    return counts.map_stored(work, counts.tasks(covered_width(counts)), keep_sparse=True)


def _check_sparse_and_call(
    func: Callable[[Block], T],
    labels: Mapping[str, str],
    samples: pd.Index,
    raw: Mapping[str, Matrix],
    task: Task[None],
) -> T:
    reads = raw[keys.TOTAL]
    no_calls = {keys.MC: sparse.csr_array(reads.shape, dtype=reads.dtype)}
    cells = _covered(no_calls | dict(raw), {keys.MC: ""} | dict(labels), samples, task.columns)
    stored = {keys.TOTAL: cells.total, keys.MC: cells.methylated}
    places = cells.sample, cells.starts
    entries = {role: (stored[role].astype(np.int64), *places) for role in raw}
    return func({role: sparse.csc_array(each, reads.shape) for role, each in entries.items()})


def take_rows(counts: Counts, columns: np.ndarray) -> dict[str, Matrix]:
    """As ``Counts.take``, as sparse rows, so that thousands of samples fit in memory."""
    wanted, back = np.unique(columns, return_inverse=True)
    parts = list(counts.map_tasks(_take_sparse, counts.tasks_for(wanted)))
    return {
        role: sparse.hstack([part[role] for part in parts], format="csr")[:, back]
        for role in counts.matrices
    }


def _take_sparse(block: Block, columns: np.ndarray) -> dict[str, Matrix]:
    return {role: sparse.csr_array(m) for role, m in take_columns(block, columns).items()}


def map_covered(
    counts: Counts, func: Callable[[Covered, Detail], T], tasks: Sequence[Task[Detail]]
) -> Iterator[T]:
    """As ``Counts.map_tasks``, with each block as its covered cells."""
    work = partial(_check_and_call, func, counts.labels, counts.samples)
    return counts.map_stored(work, tasks, keep_sparse=True)


def _check_and_call(
    func: Callable[[Covered, Detail], T],
    labels: Mapping[str, str],
    samples: pd.Index,
    raw: Mapping[str, Matrix],
    task: Task[Detail],
) -> T:
    return func(_covered(raw, labels, samples, task.columns), task.detail)


def _covered(
    raw: Mapping[str, Matrix], labels: Mapping[str, str], samples: pd.Index, columns: Columns
) -> Covered:
    if all(map(sparse.issparse, raw.values())):
        cells = _from_sparse(raw[keys.MC], raw[keys.TOTAL])
        listed = {keys.MC: cells.methylated[None], keys.TOTAL: cells.total[None]}
        try:
            checked_block(listed, labels, samples, slice(len(cells.total)))
        except BadCountError:
            pass  # the dense block, below, can say where
        else:
            return cells
    block = checked_block({k: dense(m) for k, m in raw.items()}, labels, samples, columns)
    total, methylated = block[keys.TOTAL].T, block[keys.MC].T
    present = total > 0
    sample = np.broadcast_to(np.arange(len(samples), dtype=np.int32), present.shape)[present]
    starts = np.r_[0, np.cumsum(present.sum(1))]
    return Covered(starts, sample, methylated[present].astype(float), total[present].astype(float))


def _from_sparse(methylated: Matrix, total: Matrix) -> Covered:
    """The two may store different cells. As parts of one complex matrix, scipy lines them up."""
    with np.errstate(invalid="ignore"):  # of infinite counts, which are refused next
        both = (total + methylated * np.complex128(1j)).tocsc()
    both.sort_indices()  # so that sums over them round alike, whatever the storage
    return Covered(
        both.indptr.astype(np.int64),
        both.indices.astype(np.int32, copy=False),
        both.data.imag.copy(),
        both.data.real.copy(),
    )
