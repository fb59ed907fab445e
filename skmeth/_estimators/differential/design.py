"""From labels and ``obs`` columns to a design matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._layout.annotations import sample_column

_MAX_NUMBERED_GROUPS = 10


class Trait(NamedTuple):
    """What is tested: its columns of the design, and the scenarios that levels are given for."""

    columns: np.ndarray
    scenarios: np.ndarray
    groups: pd.Categorical | None  # None for a continuous trait
    unit: float  # how far apart two scenarios are


def read_trait(X: AnnData, y: Any, kind: str) -> Trait:
    if y is None or np.ndim(y) != 1 or len(y) != X.n_obs:
        raise ValueError(
            f"y must give a group or a trait for each of the {X.n_obs} samples, such as "
            "adata.obs['group']."
        )
    named = isinstance(y, pd.Series) and pd.api.types.is_string_dtype(y.index)
    if named and not y.index.equals(X.obs_names):
        for name in X.obs_names.difference(y.index):
            raise ValueError(f"y has no entry for sample '{name}'. Index it by obs_names.")
        y = y.loc[X.obs_names]
    values = pd.Series(y).reset_index(drop=True)
    if values.isna().any():
        raise ValueError(f"y is missing for '{X.obs_names[values.isna().idxmax()]}'. Drop it.")
    sizes = values.value_counts()[lambda size: size > 0]
    if len(sizes) < 2:
        raise ValueError("y has one value only, so there is nothing to compare.")
    numeric = pd.api.types.is_any_real_numeric_dtype(values)
    if kind == "auto":
        numbered = (
            values.dtype.kind in "iu" and len(sizes) <= _MAX_NUMBERED_GROUPS and sizes.min() > 1
        )
        kind = "continuous" if numeric and len(sizes) > 2 and not numbered else "groups"
    if kind == "groups":
        groups = pd.Categorical(values).remove_unused_categories()
        if groups.categories.astype(str).str.strip().str.lower().has_duplicates:
            raise ValueError(
                f"Some of the groups {list(groups.categories)} differ only in case or spacing. "
                "Spell each group one way."
            )
        scenarios = np.eye(len(groups.categories))[:, 1:]
        return Trait(scenarios[groups.codes], scenarios, groups, 1.0)
    if not numeric:
        raise ValueError(f"A continuous trait must be numeric, but y holds {values.dtype} values.")
    return Trait(_standardised(values), np.array([[-0.5], [0.5]]), None, values.std(ddof=0))


def design_matrix(
    X: AnnData, trait: Trait, covariates: str | Sequence[str] | None, pairs: str | None
) -> np.ndarray:
    """An intercept, the covariates and pairs, then the trait."""
    names = [covariates] if isinstance(covariates, str) else list(covariates or ())
    terms = [(name, sample_column(X, name, "covariates")) for name in names]
    if pairs is not None:
        terms.append((pairs, sample_column(X, pairs, "pairs").astype("category")))
    matrix = np.ones((X.n_obs, 1))
    for name, values in terms:
        numeric = pd.api.types.is_any_real_numeric_dtype(values)
        for column in (
            _standardised(values) if numeric else pd.get_dummies(values).to_numpy(float)
        ).T:
            if _independent(matrix, column):
                matrix = np.column_stack([matrix, column])
        if not _independent(matrix, trait.columns):
            raise ValueError(
                f"The covariate '{name}' is confounded with y, alone or with those before it, so "
                "their effects cannot be told apart. Drop it, or add samples that separate them."
            )
    matrix = np.column_stack([matrix, trait.columns])
    if matrix.shape[1] >= X.n_obs:
        raise ValueError(
            f"The design has no replicates: {X.n_obs} samples for {matrix.shape[1]} parameters "
            "leave nothing to measure biological variation by. Add samples, or drop covariates."
        )
    return matrix


def _standardised(values: pd.Series) -> np.ndarray:
    return ((values - values.mean()) / (values.std(ddof=0) or 1)).to_numpy(float)[:, None]


def _independent(matrix: np.ndarray, more: np.ndarray) -> bool:
    both = np.column_stack([matrix, more])
    return bool(np.linalg.matrix_rank(both) == both.shape[1])
