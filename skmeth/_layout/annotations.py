"""Read ``obs`` and ``var``, in memory or lazy, and the parameters that refer to them."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._layout.spellings import (
    CODE,
    as_text,
    is_missing,
    mostly_numbers,
    read_amounts,
    storable_name,
)

if TYPE_CHECKING:
    from anndata.experimental.backed import Dataset2D

Annotations: TypeAlias = "pd.DataFrame | Dataset2D"  # the second is a lazy obs or var


def frame(table: Annotations, *, copy: bool = False) -> pd.DataFrame:
    """``obs`` or ``var`` as a DataFrame. One that had to be read is a copy in any case."""
    if isinstance(table, pd.DataFrame):
        return table.copy() if copy else table
    columns = {key: column(table, key).array for key in table.columns if key != "_index"}
    return pd.DataFrame(columns, index=table.index.rename(None), copy=False)


def column(table: Annotations, key: str) -> pd.Series:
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
    """The ``obs`` column that a parameter names, with NaN for every spelling of "missing"."""
    found = key if key in adata.obs.columns else storable_name(str(key))
    if found not in adata.obs.columns:
        raise ValueError(
            f"{parameter} names '{key}', which is not one of the obs columns "
            f"{list(adata.obs.columns)}. Add it, or correct the name."
        )
    values = column(adata.obs, found)
    missing = is_missing(values)
    if not missing.any():
        return values
    if complete:
        first = int(missing.argmax())
        spelling = f" ({values[first]!r})" if isinstance(values[first], str) else ""
        raise ValueError(
            f"obs['{key}'] is missing for '{adata.obs_names[first]}'{spelling}. Fill it in, or "
            "drop the sample."
        )
    return values.mask(missing)


def amounts_or_labels(values: pd.Series, what: str) -> pd.Series:
    """A column as numbers if it holds numbers, and else as categories; missing values are NaN.

    Text is read as numbers where that is unambiguous. Whole numbers that were made categories
    stay labels, as do codes such as ``007``. ``what`` names the column in errors.
    """
    if pd.api.types.is_bool_dtype(values):
        return values.astype("category")
    if pd.api.types.is_numeric_dtype(values):
        return values
    values = values.mask(is_missing(values))
    text = as_text(values.dropna())
    if _declared_as_labels(values) or not mostly_numbers(text) or text.str.fullmatch(CODE).any():
        return values.astype("category").cat.remove_unused_categories()
    numbers = np.full(len(values), np.nan)
    numbers[values.notna()] = read_amounts(text, what)
    return pd.Series(numbers, values.index, name=values.name)


def _declared_as_labels(values: pd.Series) -> bool:
    """h5ad stores any text as categories, so text is taken at its word only if it is digits."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return False
    categories = pd.Series(values.cat.categories)
    if pd.api.types.is_numeric_dtype(categories):
        return True
    return bool(as_text(categories).str.fullmatch(r"\d+").all())


def per_sample(adata: AnnData, setting: object, parameter: str) -> np.ndarray:
    """A number for each sample, from one number, an ``obs`` column or a mapping by name."""
    if isinstance(setting, Real) and not isinstance(setting, bool):
        return np.full(adata.n_obs, float(setting))
    if isinstance(setting, str):
        values = sample_column(adata, setting, parameter, complete=False)
        what = f"obs['{setting}'] ({parameter})"
    elif isinstance(setting, Mapping):
        values = _by_name(pd.Series(dict(setting)), adata.obs_names, parameter)
        what = parameter
    elif isinstance(setting, pd.Series):
        if isinstance(setting.index, pd.RangeIndex) and setting.index.start == 0:
            raise ValueError(
                f"{parameter} is a Series whose index counts rows. Index it by sample name."
            )
        values = _by_name(setting, adata.obs_names, parameter)
        what = parameter
    else:
        # A list would fall out of step with the samples in cross-validation.
        raise ValueError(
            f"{parameter} cannot be a {type(setting).__name__}. Give one number, an obs column, "
            "or a mapping from sample names."
        )
    if pd.api.types.is_any_real_numeric_dtype(values):
        return values.to_numpy(float, na_value=np.nan)
    present = ~is_missing(values)
    numbers = np.full(len(values), np.nan)
    numbers[present] = read_amounts(as_text(values[present]), what)
    return numbers


def _by_name(values: pd.Series, samples: pd.Index, parameter: str) -> pd.Series:
    """Keys are compared as text, since samples that are numbered have names such as "1"."""
    names = pd.Index([str(key) for key in values.index])
    if names.has_duplicates:
        repeated = names[names.duplicated()][0]
        raise ValueError(f"{parameter} has several entries for '{repeated}'. Keep one.")
    rows = names.get_indexer(samples)
    if (rows < 0).any():
        raise ValueError(f"{parameter} has no entry for sample '{samples[rows < 0][0]}'. Add one.")
    return values.iloc[rows]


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
