"""Copy many ranges of bytes in one call, which Arrow does and numpy does not."""

import numpy as np
import pyarrow as pa


def byte_ranges(data: np.ndarray, first: np.ndarray, last: np.ndarray) -> pa.Array:
    """A copy of each of some ranges of bytes, which ascend and are apart."""
    edges = np.column_stack([first, last]).astype(np.int64, copy=False).ravel()
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    ranges_and_gaps = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    return ranges_and_gaps.take(np.arange(0, len(edges), 2))
