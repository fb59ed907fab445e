"""Read columns from dense, sparse and backed matrices, within the machine's memory."""

import os

import numpy as np
import pandas as pd
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

from skmeth._blocks.lazy import Matrix, dense
from skmeth._blocks.tasks import Columns
from skmeth._genome.intervals import expand_ranges

# Scattered columns are cut out of their span, unless that is so many times as wide as they are.
_MAX_SPAN = 16


def unbacked(matrix: Matrix) -> Matrix:
    """Read a sparse matrix from its HDF5 file, which gives up its columns too slowly."""
    return matrix.to_memory() if isinstance(matrix, CSRDataset | CSCDataset) else matrix


def by_column(matrix: Matrix) -> Matrix:
    """Return the matrix in a form whose columns can be cut out cheaply."""
    matrix = unbacked(matrix)
    return sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix


def cut_columns(matrix: Matrix, columns: Columns) -> Matrix:
    """As `read_columns`, but those of a sparse matrix stay sparse."""
    if not sparse.issparse(matrix):
        return read_columns(matrix, columns)
    if matrix.format == "csr" and matrix.has_sorted_indices:
        if isinstance(columns, slice):
            return _cut_rows(matrix, columns.start, columns.stop)
        first, last = columns.min(), columns.max() + 1
        if last - first <= _MAX_SPAN * len(columns):
            return _cut_rows(matrix, first, last)[:, columns - first]
    return matrix[:, columns]


def _cut_rows(matrix: Matrix, first: int, last: int) -> Matrix:
    """A span of each sorted row, by bisection. scipy would read every row to its end."""
    low, high = np.tile(matrix.indptr[:-1], (2, 1)), np.tile(matrix.indptr[1:], (2, 1))
    while (is_open := low < high).any():
        middle = low + (high - low) // 2
        is_before = matrix.indices.take(middle, mode="clip") < [[first], [last]]
        low = np.where(is_open & is_before, middle + 1, low)
        high = np.where(is_before, high, middle)
    at, offsets = expand_ranges(*low)
    entries = matrix.data[at], matrix.indices[at] - first, offsets
    return sparse.csr_array(entries, (matrix.shape[0], last - first))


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
