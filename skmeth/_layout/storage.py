"""Read columns from dense, sparse, backed and Dask matrices."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

Matrix: TypeAlias = Any
Columns: TypeAlias = slice | np.ndarray


def is_lazy(matrix: Matrix) -> bool:
    return hasattr(matrix, "__dask_graph__")


def by_column(matrix: Matrix) -> Matrix:
    """Return the matrix in a form whose columns can be cut out cheaply."""
    if isinstance(matrix, CSRDataset | CSCDataset):
        matrix = matrix.to_memory()
    return sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def read_columns(matrix: Matrix, columns: Columns) -> np.ndarray:
    """Cut dense columns out of a matrix that is in memory or in an HDF5 file."""
    if isinstance(columns, slice) or isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
        return dense(matrix[:, columns])
    # HDF5 is slow at scattered columns, so read the runs that hold them.
    out = np.empty((matrix.shape[0], len(columns)), matrix.dtype)
    for where in pd.Series(columns).groupby(columns // 2**14).indices.values():
        first, last = columns[where].min(), columns[where].max()
        out[:, where] = matrix[:, first : last + 1][:, columns[where] - first]
    return out


def delay_columns(matrix: Matrix, wanted: Sequence[Columns]) -> list[Any]:
    """For each set of columns of a Dask array, the delayed dense array of them."""
    from dask import delayed

    spans = [columns for columns in wanted if isinstance(columns, slice)]
    if len(spans) < len(wanted):
        # One shuffle for all blocks: taken one by one, each would hold on to every chunk.
        listed = [np.r_[columns] for columns in wanted]
        ends = np.cumsum([len(columns) for columns in listed])
        spans = [slice(end - len(c), end) for c, end in zip(listed, ends, strict=True)]
        matrix = matrix[:, np.concatenate(listed)]
    chunks, edges = matrix.to_delayed(), np.cumsum([0, *matrix.chunks[1]])
    parts = []
    for span in spans:
        first = np.searchsorted(edges, span.start, "right") - 1
        last = np.searchsorted(edges, span.stop)
        cuts = [slice(max(span.start - at, 0), span.stop - at) for at in edges[first:last]]
        parts.append(delayed(_stitch)(chunks[:, first:last].tolist(), cuts))
    return parts


def _stitch(chunks: list[list[Matrix]], cuts: list[slice]) -> np.ndarray:
    return np.block(
        [[dense(chunk[:, cut]) for chunk, cut in zip(row, cuts, strict=True)] for row in chunks]
    )


def physical_memory() -> float:
    if not hasattr(os, "sysconf"):  # Windows refuses such an allocation itself
        return np.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_fits_in_memory(n_bytes: int) -> None:
    """Refuse a result at once, rather than let the system kill the process hours later."""
    if n_bytes > physical_memory():
        raise MemoryError(
            f"The result needs {n_bytes / 1e9:.1f} GB and this machine has "
            f"{physical_memory() / 1e9:.1f} GB. Keep the counts in a zarr store, open it with "
            "anndata.experimental.read_lazy, and write skmeth.annotate(fitted, adata) with "
            "skmeth.io.write_zarr; or work on fewer samples at a time."
        )
