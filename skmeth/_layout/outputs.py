"""Build the AnnData and DataFrame objects that estimators and readers return."""

from collections.abc import Mapping
from copy import deepcopy

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData

from skmeth._blocks.columns import Matrix
from skmeth._blocks.lazy import is_lazy
from skmeth._layout import keys
from skmeth._layout.annotations import frame
from skmeth._layout.spellings import storable_name


def new_anndata(X: Matrix, obs: pd.DataFrame, var: pd.DataFrame, **slots: object) -> AnnData:
    """An AnnData whose names are known to be fine.

    They are set last, as the constructor would hash and copy them, at a gigabyte for a genome's.
    """
    unnamed = var.copy(deep=False)
    unnamed.index = _blanks(len(var))
    by_name = slots.pop("varm", {})
    with anndata.settings.override(check_uniqueness=False):
        adata = AnnData(X, obs=obs, var=unnamed, **slots)
    adata.var_names, adata.varm = var.index, by_name
    return adata


def _blanks(n: int) -> pd.Index:
    """So many missing names, which share one short buffer."""
    some = pa.nulls(2**16, pa.large_string())
    enough = pa.chunked_array([some] * (n // len(some) + 1))
    return pd.Index(pd.arrays.ArrowStringArray(enough[:n]))


def copy_sites(adata: AnnData, keep: np.ndarray | None = None) -> AnnData:
    """A copy of all sites, or of those in a mask. Lazy matrices stay lazy."""
    chosen = slice(None) if keep is None else np.flatnonzero(keep)

    def cut_rows(table: Matrix) -> Matrix:
        return deepcopy(table.iloc[chosen] if isinstance(table, pd.DataFrame) else table[chosen])

    return new_anndata(
        None if adata.X is None else _copy_columns(adata.X, chosen),
        var=frame(adata.var).iloc[chosen].copy(),
        layers={k: _copy_columns(m, chosen) for k, m in adata.layers.items() if k is not None},
        varm={key: cut_rows(table) for key, table in adata.varm.items()},
        varp={key: _copy_columns(matrix, chosen)[chosen] for key, matrix in adata.varp.items()},
        **_sample_slots(adata),
    )


def _copy_columns(matrix: Matrix, chosen: slice | np.ndarray) -> Matrix:
    if is_lazy(matrix):
        return matrix[:, chosen]
    if not hasattr(matrix, "copy"):  # backed
        matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix[...]
    elif isinstance(matrix, np.ndarray):  # which may be anndata's view of one
        matrix = np.asarray(matrix)
    part = matrix[:, chosen]
    return part.copy() if isinstance(chosen, slice) else part


def with_new_columns(
    adata: AnnData, X: Matrix, var: pd.DataFrame, layers: Mapping[str, Matrix]
) -> AnnData:
    """The samples of ``adata``, with all that describes them, over new columns."""
    return new_anndata(X, var=var, layers=layers, **_sample_slots(adata))


def _sample_slots(adata: AnnData) -> dict[str, Matrix]:
    return {
        "obs": frame(adata.obs, copy=True),
        "obsm": {key: value.copy() for key, value in adata.obsm.items()},
        "obsp": {key: value.copy() for key, value in adata.obsp.items()},
        "uns": deepcopy(dict(adata.uns)),
        "raw": None if adata.raw is None else _copy_raw(adata),
    }


def _copy_raw(adata: AnnData) -> dict[str, Matrix]:
    """``raw`` has sites of its own, so it outlives any change of ours."""
    return {
        "X": _copy_columns(adata.raw.X, slice(None)),
        "var": frame(adata.raw.var, copy=True),
        "varm": {key: value.copy() for key, value in adata.raw.varm.items()},
    }


def require_annotated(adata: object, *, levels: bool = False) -> None:
    """Refuse anything but the result of ``annotate``; with ``levels``, that of a quantifier."""
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected the AnnData from skmeth.annotate, got {type(adata).__name__}.")
    if levels and (adata.X is None or adata.X.dtype.kind != "f" or keys.MC in adata.layers):
        raise ValueError("X holds counts, not levels. Give skmeth.annotate(quantifier, counts).")


def add_site_results(adata: AnnData, results: pd.DataFrame) -> AnnData:
    """A copy of ``adata`` with ``results`` in ``var``; other sites are NaN and not called."""
    if not results.index.equals(adata.var_names):
        absent = results.index.difference(adata.var_names)
        if len(absent):
            raise ValueError(
                f"The sites differ from those at fit: '{absent[0]}' is missing. "
                "Give annotate the AnnData that was fitted."
            )
        if adata.var_names.has_duplicates:
            raise ValueError("Some sites share a name. Call var_names_make_unique() before fit.")
        flags = results.select_dtypes(bool).reindex(adata.var_names, fill_value=False)
        results = results.reindex(adata.var_names).assign(**flags)
    out = copy_sites(adata)
    for key, values in with_storable_names(results).items():
        out.var[key] = values.array.copy()
    return out


def with_storable_names(table: pd.DataFrame) -> pd.DataFrame:
    """The table under column names that h5ad and zarr can hold: a slash becomes ``_``."""
    names = pd.Index([storable_name(str(name)) for name in table.columns])
    if names.equals(table.columns):
        return table
    if names.has_duplicates:
        clashing = list(table.columns[names.duplicated(keep=False)])
        raise ValueError(
            f"The columns {clashing} would be stored under one name, as h5ad and zarr cannot hold "
            "a slash in a name. Rename one."
        )
    return table.set_axis(names, axis="columns")
