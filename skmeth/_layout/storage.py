"""Read columns from dense, sparse and backed matrices, within the machine's memory."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

from skmeth._blocks.columns import Matrix, cut, span_of
from skmeth._blocks.lazy import is_lazy
from skmeth._blocks.tasks import Columns
from skmeth._layout.once import in_one_call, once

# A lazy matrix of at most so many bytes is read once for a call, not once for each of its passes.
SMALL_LAZY_BYTES = 2**28

# Sparse rows are copied into columns if the blocks' spans would cover them so many times over.
_MAX_SWEEPS = 8


def fetch(matrix: Matrix) -> Matrix:
    """The matrix, read into memory if its file would give up columns too slowly."""
    if isinstance(matrix, CSRDataset | CSCDataset):
        return matrix.to_memory()
    if is_lazy(matrix) and in_one_call():
        # Any one column of sparse rows takes reading them all.
        is_rows = sparse.issparse(matrix._meta) and matrix.numblocks[1] == 1
        if is_rows or matrix.nbytes <= SMALL_LAZY_BYTES:
            return matrix.compute()
    return matrix


def fit_for(matrix: Matrix, wanted: Sequence[Columns]) -> Matrix:
    """The matrix in a form from which these sets of columns can be cut cheaply."""
    if not sparse.issparse(matrix) or matrix.format == "csc":
        return matrix
    swept = sum(span.stop - span.start for span in map(span_of, wanted))
    is_sorted = matrix.format == "csr" and matrix.has_sorted_indices
    if is_sorted and swept <= _MAX_SWEEPS * matrix.shape[1]:
        return matrix
    return once("by column", [matrix], partial(sparse.csc_array, matrix))


def cut_columns(matrix: Matrix, columns: Columns) -> Matrix:
    """Those of a matrix in memory or in an HDF5 file. A sparse one's stay sparse."""
    if isinstance(columns, slice) or isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
        return cut(matrix, columns)
    # HDF5 is slow at scattered columns, so read the runs that hold them.
    out = np.empty((matrix.shape[0], len(columns)), matrix.dtype)
    for where in pd.Series(columns).groupby(columns // 2**14).indices.values():
        first, last = columns[where].min(), columns[where].max()
        out[:, where] = matrix[:, first : last + 1][:, columns[where] - first]
    return out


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
            "skmeth.io.open_zarr, and write skmeth.annotate(fitted, adata) with "
            "skmeth.io.write_zarr; or work on fewer samples at a time."
        )
