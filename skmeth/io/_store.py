"""Open a zarr store without reading its counts."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from anndata.io import read_elem

from skmeth._blocks.tasks import spans
from skmeth._extras import require
from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth.io._files import PathLike
from skmeth.io._writers.zarr import is_store

if TYPE_CHECKING:
    from zarr import Group

_NAMES_AT_ONCE = 2**18


def open_zarr(path: PathLike) -> AnnData:
    """Open a store that may be larger than memory, with ``X`` and the layers as Dask arrays.

    Unlike ``anndata.experimental.read_lazy``, this packs the site names as Arrow text, in a third
    of the memory, and gives ``obs`` and ``var`` as plain DataFrames. ``var["pos"]`` has 32 bits
    where that is enough.

    Parameters
    ----------
    path : path
        A zarr store of an AnnData, from :func:`write_zarr` or from anndata.

    Returns
    -------
    AnnData
        Write it, and results from it, with :func:`write_zarr`. anndata's own writers may first ask
        for ``anndata.settings.allow_write_nullable_strings = True``.

    Examples
    --------
    >>> import tempfile
    >>> from skmeth import datasets, io
    >>> cpgs, _ = datasets.simulate_rrbs(100, 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     io.write_zarr(cpgs, f"{folder}/counts.zarr")
    ...     int(open_zarr(f"{folder}/counts.zarr").X.sum()) == int(cpgs.X.sum())
    True
    """
    zarr = require("zarr")
    if not Path(path).exists():
        raise FileNotFoundError(f"{path} does not exist.")
    root = zarr.open_group(path, mode="r") if is_store(path) else None
    if root is None or root.attrs.get("encoding-type") != "anndata":
        raise ValueError(
            f"{path} is not a zarr store of an AnnData. Make one with skmeth.io.write_zarr, or "
            "read an h5ad file with anndata.read_h5ad."
        )
    slots = {key: read_elem(root[key]) for key in ("obsm", "obsp", "varp", "uns") if key in root}
    if "layers" in root:
        slots["layers"] = {key: _lazy(layer) for key, layer in root["layers"].members()}
    if "raw/X" in root:
        slots["raw"] = {"X": _lazy(root["raw/X"]), **_about_sites(root["raw"])}
    X = _lazy(root["X"]) if "X" in root else None
    return new_anndata(X, read_elem(root["obs"]), **_about_sites(root), **slots)


def _lazy(matrix: Any) -> Any:
    require("dask")
    from anndata.experimental import read_elem_lazy

    return read_elem_lazy(matrix)


def _about_sites(group: "Group") -> dict[str, Any]:
    var = _read_sites(group["var"])
    varm = read_elem(group["varm"]) if "varm" in group else {}
    for table in varm.values():
        if isinstance(table, pd.DataFrame):
            table.index = var.index
    return {"var": var, "varm": varm}


def _read_sites(table: "Group") -> pd.DataFrame:
    index_key = str(table.attrs["_index"])
    names = table[index_key]
    if names.attrs["encoding-type"] == "nullable-string-array":  # as pandas 3 has them written
        names = names["values"]
    pool = pa.system_memory_pool()  # Arrow's own would hold on to a third more
    pieces = [
        pa.array(names[span].astype(object), pa.large_string(), memory_pool=pool)
        for span in spans(names.shape[0], _NAMES_AT_ONCE)
    ]
    packed = pd.arrays.ArrowStringArray(pa.chunked_array(pieces, pa.large_string()))
    index = pd.Index(packed, name=None if index_key == "_index" else index_key)
    columns = {key: read_elem(table[key]) for key in table.attrs["column-order"]}
    if keys.POS in columns:
        columns[keys.POS] = _narrowed(columns[keys.POS])
    return pd.DataFrame(columns, index, copy=False)


def _narrowed(pos: Any) -> Any:
    fits = pos.dtype == np.int64 and 0 <= pos.min(initial=0) <= pos.max(initial=0) < 2**31
    return pos.astype(np.int32) if fits else pos
