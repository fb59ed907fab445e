"""Take cells out of an assay's counts, in whatever way they are stored."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from anndata import AnnData
from scipy import sparse

from skmeth._blocks.tasks import Block, Detail, Task
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.outputs import copy_sites


def can_lack_cells(counts: Counts) -> bool:
    """Whether the layout can say that one sample has no data at a site.

    Under a shared control, or none, it cannot: a count of 0 there is a result.
    """
    own = counts.matrices.keys() - counts.shared
    return not own.isdisjoint({keys.MC, keys.MSPI, keys.GENOTYPE})


def without_cells(
    adata: AnnData,
    counts: Counts,
    layers: Mapping[str, str | None],
    choose: Callable[[Block, Detail], np.ndarray],
    tasks: Sequence[Task[Detail]],
) -> AnnData:
    """A copy with no reads, and no genotype, in the cells that ``choose`` marks in each block.

    ``layers`` has the key of each role, or None for ``X``. Sparse and lazy matrices stay so.
    """
    dtypes = {role: matrix.dtype for role, matrix in counts.matrices.items()}
    if keys.GENOTYPE in dtypes:
        dtypes[keys.GENOTYPE] = np.promote_types(dtypes[keys.GENOTYPE], np.int8)
    thin = {role for role, matrix in counts.matrices.items() if sparse.issparse(matrix)}
    if counts.is_lazy or not thin:
        work = partial(_blank, choose, dtypes, set())
        matrices = counts.fill_tasks(work, dtypes, tasks, keep_lazy=True)
    else:
        parts = list(counts.map_tasks(partial(_blank, choose, dtypes, thin), tasks))
        matrices = {
            role: (sparse.hstack if role in thin else np.hstack)([part[role] for part in parts])
            for role in dtypes
        }
    out = copy_sites(adata)
    for role, matrix in matrices.items():
        key = layers[role]
        before = out.X if key is None else out.layers[key]
        if sparse.issparse(matrix):
            matrix = type(before)(matrix)
        if key is None:
            out.X = matrix
        else:
            out.layers[key] = matrix
    return out


def _blank(
    choose: Callable[[Block, Detail], np.ndarray],
    dtypes: Mapping[str, np.dtype],
    thin: set[str],
    block: Block,
    detail: Detail,
) -> Block:
    chosen = choose(block, detail)
    blanked = {}
    for role, dtype in dtypes.items():
        values = block[role].astype(dtype)
        np.putmask(values, chosen, keys.MISSING if role == keys.GENOTYPE else 0)
        blanked[role] = sparse.csc_array(values) if role in thin else values
    return blanked
