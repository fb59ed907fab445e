"""From the trait and ``obs`` columns to the model matrix."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._estimators.differential.labels import (
    AUTO,
    CONTINUOUS,
    GROUPS,
    READINGS,
    Trait,
    as_amounts,
    as_labels,
    could_be_labels,
    standardised,
)
from skmeth._layout.annotations import amounts_or_labels, sample_column
from skmeth._parameters import check_option

Covariates: TypeAlias = str | Sequence[str] | Mapping[str, str] | None


def model_matrix(X: AnnData, trait: Trait, covariates: Covariates, pairs: str | None) -> np.ndarray:
    """Samples x columns: an intercept, the covariates and pairs, then the trait."""
    terms = {
        name: _columns(sample_column(X, name, "covariates"), name, kind)
        for name, kind in _kinds(covariates).items()
        if name != pairs
    }
    if pairs is not None:
        terms[pairs] = _columns(sample_column(X, pairs, "pairs"), pairs, GROUPS)
    matrix = np.ones((X.n_obs, 1))
    for name, columns in terms.items():
        for column in columns.T:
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
            f"The study has no replicates: {X.n_obs} samples for {matrix.shape[1]} parameters "
            "leave nothing to measure biological variation by. Add samples, or drop covariates."
        )
    return matrix


def _kinds(covariates: Covariates) -> Mapping[str, str]:
    if covariates is None:
        return {}
    if isinstance(covariates, str):
        return {covariates: AUTO}
    if isinstance(covariates, Mapping):
        for name, kind in covariates.items():
            check_option(f"covariates['{name}']", kind, READINGS)
        return covariates
    # Values of their own would fall out of step with the samples in cross-validation.
    if isinstance(covariates, pd.DataFrame | pd.Series) or np.ndim(covariates) != 1:
        raise ValueError(
            f"covariates cannot be a {type(covariates).__name__}. Put the values in obs, and give "
            "the names of their columns."
        )
    return dict.fromkeys(covariates, AUTO)


def _columns(values: pd.Series, name: str, kind: str) -> np.ndarray:
    what = f"obs['{name}']"
    if kind == AUTO:
        kind = _kind_of(values, name)
    if kind == CONTINUOUS:
        return standardised(as_amounts(values, what))
    return pd.get_dummies(as_labels(values, what)).to_numpy(float)


def _kind_of(values: pd.Series, name: str) -> str:
    if values.nunique() <= 2:  # either way gives the same fit
        return GROUPS
    values = amounts_or_labels(values, f"obs['{name}']")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return GROUPS
    if could_be_labels(values):
        raise ValueError(
            f"obs['{name}'] holds whole numbers that repeat, which could be labels (patients, "
            f"batches) or amounts. Say which: covariates={{'{name}': 'groups'}} or "
            f"covariates={{'{name}': 'continuous'}}."
        )
    return CONTINUOUS


def _independent(matrix: np.ndarray, more: np.ndarray) -> bool:
    both = np.column_stack([matrix, more])
    return bool(np.linalg.matrix_rank(both) == both.shape[1])
