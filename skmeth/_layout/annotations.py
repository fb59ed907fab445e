"""Read ``obs`` and ``var``, in memory or lazy, and the parameters that refer to them."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData


def frame(table: Any, *, copy: bool = False) -> pd.DataFrame:
    """``obs`` or ``var`` as a DataFrame. One that had to be read is a copy in any case."""
    if isinstance(table, pd.DataFrame):
        return table.copy() if copy else table
    columns = {key: column(table, key).array for key in table.columns if key != "_index"}
    return pd.DataFrame(columns, index=table.index.rename(None), copy=False)


def column(table: Any, key: str) -> pd.Series:
    """One column, indexed by position."""
    if isinstance(table, pd.DataFrame):
        return pd.Series(table[key].array, copy=False)
    values = table[key].variable
    if isinstance(values.dtype, pd.CategoricalDtype):
        return pd.Series(values.compute().data, dtype=values.dtype)
    if values.chunks and values.dtype.kind in "iuf":  # in place, not chunks and then their join
        out = np.empty(values.shape, values.dtype)
        values.data.store(out, lock=False, scheduler="synchronous")
        return pd.Series(out, copy=False)
    return pd.Series(values.to_numpy(), copy=False)


def sample_column(adata: AnnData, key: str, parameter: str, *, complete: bool = True) -> pd.Series:
    """The ``obs`` column that a parameter names."""
    if key not in adata.obs.columns:
        raise ValueError(
            f"{parameter} names '{key}', which is not one of the obs columns "
            f"{list(adata.obs.columns)}. Add it, or correct the name."
        )
    values = column(adata.obs, key)
    if complete and values.isna().any():
        sample = adata.obs_names[values.isna().idxmax()]
        raise ValueError(f"obs['{key}'] is missing for '{sample}'. Fill it in, or drop the sample.")
    return values


def per_sample(adata: AnnData, setting: object, parameter: str) -> np.ndarray:
    """A number for each sample, from one number, an ``obs`` column or a mapping by name."""
    if isinstance(setting, Real):
        return np.full(adata.n_obs, float(setting))
    if isinstance(setting, str):
        values = sample_column(adata, setting, parameter, complete=False)
    elif isinstance(setting, Mapping | pd.Series):
        absent = [name for name in adata.obs_names if name not in setting]
        if absent:
            raise ValueError(f"{parameter} has no entry for sample '{absent[0]}'. Add one.")
        values = pd.Series(setting).loc[adata.obs_names]
    else:
        # A list would fall out of step with the samples in cross-validation.
        raise ValueError(
            f"{parameter} cannot be a {type(setting).__name__}. Give one number, an obs column, "
            "or a mapping from sample names."
        )
    if not pd.api.types.is_numeric_dtype(values):
        raise ValueError(f"{parameter} holds {values.dtype} values. Give numbers.")
    return values.to_numpy(float, na_value=np.nan)


def site_mask(adata: AnnData, setting: str | Collection[str], parameter: str) -> np.ndarray:
    """The sites flagged in a ``var`` column, or listed by name."""
    if isinstance(setting, str):
        flags = column(adata.var, setting) if setting in adata.var.columns else None
        if flags is None or not flags.isin([0, 1]).all():
            raise ValueError(
                f"{parameter}={setting!r} is not a var column of True and False. "
                "Give such a column, or a list of site names."
            )
        return flags.to_numpy(bool)
    names = list(setting)
    named = adata.var_names.isin(names)
    if names and not named.any():
        raise ValueError(
            f"None of the names in {parameter} is a site: {names[0]!r} against "
            f"{adata.var_names[0]!r}. Give names from var_names."
        )
    return named
