"""Write an AnnData whose matrices may be lazy."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem

from skmeth._blocks.lazy import is_lazy
from skmeth._blocks.progress import dask_progress
from skmeth._blocks.threads import serial_blas
from skmeth._extras import require
from skmeth._layout.annotations import frame
from skmeth.io._files import PathLike, replacing


def write_zarr(adata: AnnData, path: PathLike) -> None:
    """Write an AnnData to zarr, for ``anndata.read_zarr`` or ``anndata.experimental.read_lazy``.

    Unlike ``adata.write_zarr``, this computes lazy layers together, so work that they share is
    done once. The store appears only when it is whole; until then, one that is there stays.
    """
    zarr, array = require("zarr"), require("dask.array")
    check_replaceable(path)
    layers = {f"layers/{key}": value for key, value in adata.layers.items() if key is not None}
    with replacing(path) as draft:
        root = zarr.open_group(draft, mode="w", zarr_format=2)
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(root, "layers", {})
        for slot in ("obsm", "varm", "obsp", "varp", "uns"):
            write_elem(root, slot, dict(getattr(adata, slot)))
        for slot in ("obs", "var"):
            table = _with_categories(frame(getattr(adata, slot)))
            write_elem(root, slot, table, dataset_kwargs={"chunks": (min(len(table), 2**17),)})
        sources, targets = [], []
        for key, matrix in {"X": adata.X, **layers}.items():
            if is_lazy(matrix) and isinstance(matrix._meta, np.ndarray):
                # Tasks may then write without a lock, as no two share a chunk.
                sources.append(matrix.rechunk(matrix.chunksize))
                targets.append(_new_array(root, key, matrix))
            elif matrix is not None:
                write_elem(root, key, matrix)
        with serial_blas(), dask_progress():
            array.store(sources, targets, lock=False)
        zarr.consolidate_metadata(draft)


def check_replaceable(path: PathLike) -> None:
    if Path(path).exists() and not any(Path(path, n).is_file() for n in (".zgroup", "zarr.json")):
        raise FileExistsError(f"{path} exists and is not a zarr store. Give another path.")


def _new_array(root: Any, key: str, matrix: Any) -> Any:
    attributes = {"encoding-type": "array", "encoding-version": "0.2.0"}
    return root.create_array(
        key, shape=matrix.shape, chunks=matrix.chunksize, dtype=matrix.dtype, attributes=attributes
    )


def _with_categories(table: pd.DataFrame) -> pd.DataFrame:
    """Text with gaps can only be stored as categories."""
    gappy = [key for key in table if table[key].dtype == object and table[key].hasnans]
    return table.astype(dict.fromkeys(gappy, "category")) if gappy else table
