"""Blocks of Dask arrays, as tasks for Dask's current scheduler.

The graph is written out as one layer. With `dask.delayed` each task is a layer, and Dask's time to
prune a graph grows as the square of those.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from skmeth._blocks.columns import Matrix, cut, dense
from skmeth._blocks.progress import with_progress
from skmeth._blocks.tasks import Block, Columns, Detail, Task, spans
from skmeth._blocks.threads import serial_blas

T = TypeVar("T")

# Dask takes blocks in any order, and holds a chunk until every block that shares it is done. Given
# a whole genome at once, it held 40% of the counts.
_CALLS_AT_ONCE = 128


class Calls(NamedTuple):
    """Call i is the key ``(name, i)`` of the graph."""

    name: str
    graph: Any
    widths: list[int]


def is_lazy(matrix: Matrix) -> bool:
    return hasattr(matrix, "__dask_graph__")


def delay_tasks(
    func: Callable[[Block, Task[Detail]], object],
    matrices: Mapping[str, Matrix],
    tasks: Sequence[Task[Detail]],
    chunk_width: int,
    *,
    keep_sparse: bool = False,
) -> Calls:
    """``func(block, task)`` for each task. Matrices in memory are cut into chunks this wide."""
    from dask import array
    from dask.highlevelgraph import HighLevelGraph

    sources = [
        m if is_lazy(m) else array.from_array(m, (-1, chunk_width), name=False, asarray=False)
        for m in matrices.values()
    ]
    sources, wanted = _as_spans(sources, [task.columns for task in tasks])
    edges = [np.cumsum([0, *source.chunks[1]]) for source in sources]
    name = f"block-{uuid4().hex}"
    shared = f"parameters-{name}"  # one node holds the fitted parameters for all tasks
    layer: dict[object, object] = {shared: func}
    for i, (task, span) in enumerate(zip(tasks, wanted, strict=True)):
        cuts, chunks = {}, []
        for role, source, starts in zip(matrices, sources, edges, strict=True):
            first = int(np.searchsorted(starts, span.start, "right")) - 1
            own = range(first, int(np.searchsorted(starts, span.stop)))
            cuts[role] = [slice(max(span.start - starts[j], 0), span.stop - starts[j]) for j in own]
            chunks.append([[(source.name, r, j) for j in own] for r in range(source.numblocks[0])])
        layer[name, i] = (partial(_stitch_and_call, task, cuts, keep_sparse), shared, chunks)
    graph = HighLevelGraph.from_collections(name, layer, sources)
    return Calls(name, graph, [task.width for task in tasks])


def compute(calls: Calls) -> Iterator[Any]:
    """Yield the results in order."""
    import dask
    from dask.delayed import Delayed

    n = len(calls.widths)
    each = [Delayed((calls.name, i), calls.graph, layer=calls.name) for i in range(n)]
    batches = (dask.compute(*each[batch]) for batch in spans(n, _CALLS_AT_ONCE))
    with serial_blas():
        yield from with_progress(chain.from_iterable(batches), n, "block")


def join_delayed(calls: Calls, key: str, n_rows: int, dtype: DTypeLike) -> Matrix:
    """One Dask array, column to column, of the arrays that the calls return under a key."""
    from dask import array
    from dask.highlevelgraph import HighLevelGraph

    name = f"{key}-{calls.name}"
    layer = {(name, 0, i): (itemgetter(key), (calls.name, i)) for i in range(len(calls.widths))}
    graph = HighLevelGraph(
        {**calls.graph.layers, name: layer}, {**calls.graph.dependencies, name: {calls.name}}
    )
    return array.Array(graph, name, ((n_rows,), tuple(calls.widths)), dtype)


def _as_spans(sources: list[Matrix], wanted: Sequence[Columns]) -> tuple[list[Matrix], list[slice]]:
    """Dask arrays in which each set of columns is a span."""
    given = [columns for columns in wanted if isinstance(columns, slice)]
    if len(given) == len(wanted):
        return sources, given
    # One shuffle for all blocks: taken one by one, each would hold on to every chunk.
    listed = [np.r_[columns] for columns in wanted]
    ends = np.cumsum([len(columns) for columns in listed])
    moved = [slice(end - len(columns), end) for columns, end in zip(listed, ends, strict=True)]
    return [source[:, np.concatenate(listed)] for source in sources], moved


def _stitch_and_call(
    task: Task[Detail],
    cuts: dict[str, list[slice]],
    keep_sparse: bool,
    func: Callable[[Block, Task[Detail]], T],
    chunks: list[list[list[Matrix]]],
) -> T:
    parts = zip(cuts, chunks, strict=True)
    return func({role: _stitch(own, cuts[role], keep_sparse) for role, own in parts}, task)


def _stitch(chunks: list[list[Matrix]], cuts: list[slice], keep_sparse: bool) -> Matrix:
    rows = [[cut(chunk, span) for chunk, span in zip(row, cuts, strict=True)] for row in chunks]
    if keep_sparse and sparse.issparse(rows[0][0]):
        return sparse.block_array(rows, format="csr")
    return np.block([[dense(part) for part in row] for row in rows])
