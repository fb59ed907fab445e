"""Write an AnnData whose matrices may be lazy."""

import gc
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING
from uuid import uuid4

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem

from skmeth._blocks.columns import Matrix
from skmeth._blocks.lazy import is_lazy
from skmeth._blocks.progress import dask_progress
from skmeth._blocks.tasks import spans
from skmeth._blocks.threads import serial_blas
from skmeth._extras import require
from skmeth._layout.annotations import frame
from skmeth._layout.outputs import with_storable_names
from skmeth._layout.spellings import storable_name
from skmeth.io._files import PathLike, replacing

if TYPE_CHECKING:
    from zarr import Group

_ROWS_PER_CHUNK = 2**17

# Dask and joblib know a lazy matrix by its path and metadata, not by its values. With this
# attribute, their caches tell a rewritten store from the one that it replaced.
_WRITE_ID = "skmeth-write-id"


def write_zarr(adata: AnnData, path: PathLike) -> None:
    """Write an AnnData to zarr, for :func:`open_zarr` or anndata's readers.

    Unlike ``adata.write_zarr``, this computes lazy layers together, so work that they share is
    done once.

    Parameters
    ----------
    adata : AnnData
        In memory or lazy. In the name of a column or a layer, a slash becomes ``_``.
    path : path
        The store appears only when it is whole; until then, one that is there stays. It must not
        be a store that ``adata`` reads from.

    Examples
    --------
    >>> import tempfile, anndata
    >>> from skmeth import datasets
    >>> cpgs, _ = datasets.simulate_rrbs(100, 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_zarr(cpgs, f"{folder}/counts.zarr")
    ...     anndata.read_zarr(f"{folder}/counts.zarr").shape
    (3, 100)
    """
    zarr = require("zarr")
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, got {type(adata).__name__}. Use skmeth.annotate.")
    check_replaceable(path)
    _check_not_read(adata, Path(path).resolve())
    with replacing(path) as draft:
        root = zarr.open_group(draft, mode="w", zarr_format=2)
        root.attrs.update(_encoding("anndata", "0.1.0"))
        for slot in ("obsm", "varm", "obsp", "varp", "uns"):
            write_elem(root, slot, _with_storable_keys(getattr(adata, slot)))
        _write_table(root, "obs", frame(adata.obs))
        _write_table(root, "var", frame(adata.var))
        write_elem(root, "layers", {})
        layers = _with_storable_keys(adata.layers)
        matrices = {"X": adata.X} | {f"layers/{key}": value for key, value in layers.items()}
        if adata.raw is not None:
            raw = root.create_group("raw", attributes=_encoding("raw", "0.1.0"))
            _write_table(raw, "var", frame(adata.raw.var))
            write_elem(raw, "varm", _with_storable_keys(adata.raw.varm))
            matrices["raw/X"] = adata.raw.X
        _write_matrices(root, {key: each for key, each in matrices.items() if each is not None})
        zarr.consolidate_metadata(draft)


def is_store(path: PathLike) -> bool:
    return any(Path(path, name).is_file() for name in (".zgroup", "zarr.json"))


def check_replaceable(path: PathLike) -> None:
    target = Path(path)
    if target.suffix.lower() in (".h5ad", ".h5", ".zip", ".gz"):
        raise ValueError(
            f"{path} is not named as a zarr store, which is a folder. End it in .zarr."
        )
    if target.exists() and not is_store(target):
        raise FileExistsError(f"{path} exists and is not a zarr store. Give another path.")
    if not target.resolve().parent.is_dir():
        raise FileNotFoundError(f"{target.resolve().parent} is not a folder. Make it first.")


def _check_not_read(adata: AnnData, target: Path) -> None:
    if target.exists() and any(
        store.is_relative_to(target) or target.is_relative_to(store)
        for store in _stores_behind(adata)
    ):
        raise ValueError(
            f"{target} is a store that these data are read from, and would be lost. Write to "
            "another path."
        )


def _stores_behind(adata: AnnData) -> Iterator[Path]:
    """The local stores that an AnnData refers to, however deep in a Dask graph."""
    local_store = require("zarr.storage").LocalStore
    waiting: list[object] = [adata]
    seen = set()
    while waiting:
        each = waiting.pop()
        if id(each) in seen or isinstance(each, type | ModuleType | pd.Index | pd.DataFrame):
            continue
        seen.add(id(each))
        if isinstance(each, local_store):
            yield Path(each.root).resolve()
        elif isinstance(each, FunctionType):  # not its globals, which lead everywhere
            waiting.extend(each.__closure__ or ())
        else:
            waiting.extend(gc.get_referents(each))


def _encoding(kind: str, version: str) -> dict[str, str]:
    """An element's attributes, as the specification of AnnData's on-disk format has them."""
    return {"encoding-type": kind, "encoding-version": version}


def _with_storable_keys(slot: Mapping[str, object]) -> dict[str, object]:
    stored: dict[str, object] = {}
    for key, value in slot.items():
        if key is None:  # from anndata 0.13, X is among the layers
            continue
        if storable_name(key) in stored:
            raise ValueError(f"'{key}' and another key differ only by a slash. Rename one.")
        if isinstance(value, pd.DataFrame):
            value = _with_plain_text(with_storable_names(value))
            value = value.set_axis(_plain(value.index))
        stored[storable_name(key)] = (
            _with_storable_keys(value) if isinstance(value, dict) else value
        )
    return stored


def _plain(names: pd.Index) -> pd.Index:
    return names.astype(object) if isinstance(names.dtype, pd.StringDtype) else names


def _with_plain_text(table: pd.DataFrame) -> pd.DataFrame:
    """Columns that any version of anndata stores. Text with gaps can only be categories."""
    table = table.copy(deep=False)
    for name, values in list(table.items()):
        is_packed = isinstance(values.dtype, pd.StringDtype)
        if (is_packed or values.dtype == object) and values.hasnans:
            values = values.astype("category")
        if isinstance(values.dtype, pd.CategoricalDtype):
            table[name] = values.array.rename_categories(_plain(values.array.categories))
        elif is_packed:
            table[name] = pd.Series(values.to_numpy(object), table.index, object)
    return table


def _write_table(root: "Group", key: str, table: pd.DataFrame) -> None:
    table = _with_plain_text(with_storable_names(table))
    layout = {"chunks": (min(max(len(table), 1), _ROWS_PER_CHUNK),)}
    first, *others = spans(max(len(table), 1), _ROWS_PER_CHUNK)
    head = table.iloc[first].set_axis(_plain(table.index[first]))
    write_elem(root, key, head, dataset_kwargs=layout)
    if not others:
        return
    group = root[key]
    for name, values in table.items():
        write_elem(group, name, values.values, dataset_kwargs=layout)
    # A chunk at a time, as packed names take three times the memory when they are Python's.
    names = group[group.attrs["_index"]]
    names.resize(len(table))
    for span in others:
        names[span] = table.index[span].to_numpy(object)


def _write_matrices(root: "Group", matrices: Mapping[str, Matrix]) -> None:
    array = require("dask.array")
    sources, targets = [], []
    for key, matrix in matrices.items():
        if is_lazy(matrix) and isinstance(array.utils.meta_from_array(matrix), np.ndarray):
            # Tasks may then write without a lock, as no two share a chunk.
            sources.append(matrix.rechunk(matrix.chunksize))
            layout = {"shape": matrix.shape, "chunks": matrix.chunksize, "dtype": matrix.dtype}
            targets.append(root.create_array(key, attributes=_encoding("array", "0.2.0"), **layout))
        else:
            folder, _, name = key.rpartition("/")
            write_elem(root.require_group(folder) if folder else root, name, matrix)
        root[key].attrs[_WRITE_ID] = uuid4().hex
    with serial_blas(), dask_progress():
        array.store(sources, targets, lock=False)
