"""Cut columns out of dense and sparse matrices."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from skmeth._blocks.tasks import Columns
from skmeth._genome.intervals import expand_ranges

Matrix: TypeAlias = Any  # dense, sparse, backed or Dask


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def span_of(columns: Columns) -> slice:
    return columns if isinstance(columns, slice) else slice(columns.min(), columns.max() + 1)


def cut(matrix: Matrix, columns: Columns) -> Matrix:
    """``matrix[:, columns]``, which scipy would find by reading every sparse row to its end."""
    if not (sparse.issparse(matrix) and matrix.format == "csr" and matrix.has_sorted_indices):
        return matrix[:, columns]
    span = span_of(columns)
    part = _cut_rows(matrix, span.start, min(span.stop, matrix.shape[1]))
    return part if isinstance(columns, slice) else part[:, columns - span.start]


def _cut_rows(matrix: Matrix, first: int, last: int) -> Matrix:
    """A span of each sorted row, by bisection."""
    if not matrix.nnz:
        return sparse.csr_array((matrix.shape[0], last - first), dtype=matrix.dtype)
    low, high = np.tile(matrix.indptr[:-1], (2, 1)), np.tile(matrix.indptr[1:], (2, 1))
    while (is_open := low < high).any():
        middle = low + (high - low) // 2
        is_before = matrix.indices.take(middle, mode="clip") < [[first], [last]]
        low = np.where(is_open & is_before, middle + 1, low)
        high = np.where(is_before, high, middle)
    at, offsets = expand_ranges(*low)
    entries = matrix.data[at], matrix.indices[at] - first, offsets
    return sparse.csr_array(entries, (matrix.shape[0], last - first))
