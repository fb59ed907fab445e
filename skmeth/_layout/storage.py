"""Read columns from dense, sparse and backed matrices, within the machine's memory."""

import os

import numpy as np
import pandas as pd
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

from skmeth._blocks.lazy import Matrix, dense
from skmeth._blocks.tasks import Columns


def by_column(matrix: Matrix) -> Matrix:
    """Return the matrix in a form whose columns can be cut out cheaply."""
    if isinstance(matrix, CSRDataset | CSCDataset):
        matrix = matrix.to_memory()
    return sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix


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
