"""From the trait and ``obs`` columns to the model matrix."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._estimators.differential.contrasts import crossed
from skmeth._kernels.differential.design import ROUNDING, within_strata
from skmeth._layout.annotations import amounts_or_labels, sample_column
from skmeth._layout.labels import (
    AUTO,
    CONTINUOUS,
    GROUPS,
    READINGS,
    Trait,
    as_amounts,
    as_labels,
    continuous_trait,
    could_be_labels,
    group_trait,
    standardised,
)
from skmeth._parameters import check_option

Covariates: TypeAlias = str | Sequence[str] | Mapping[str, str] | None
Term: TypeAlias = np.ndarray | pd.Categorical  # one column of amounts, or a factor

_MANY_LEVELS = 3  # from here on, a factor is fitted sooner as strata than as columns


class Design(NamedTuple):
    """The samples' place in the model."""

    trait: Trait  # less any columns that the pairs stand for
    stratum: np.ndarray  # each sample's pair, or else its level of a factor of many; or all 0
    matrix: np.ndarray  # samples x columns: the other covariates, then the trait
    members: np.ndarray  # scenarios x samples: those that could be in each scenario
    pairs: np.ndarray  # each sample's pair; all 0 without pairs

    @property
    def n_parameters(self) -> int:
        return int(self.stratum.max()) + 1 + self.matrix.shape[1]

    @property
    def n_spare(self) -> int:
        """The residual degrees of freedom."""
        return len(self.matrix) - self.n_parameters


def read_design(
    X: AnnData, trait: Trait, covariates: Covariates, pairs: str | None, interaction: Covariates
) -> Design:
    kinds = _kinds(covariates, "covariates")
    factors = [trait]
    if interaction is not None:
        name, factor = _read_factor(X, interaction, kinds)
        kinds = {other: kind for other, kind in kinds.items() if other != name}
        factors.append(factor)
        trait = crossed(*factors)
        _require_every_scenario(trait, name)

    terms = {
        name: _term(sample_column(X, name, "covariates"), name, kind)
        for name, kind in kinds.items()
        if name != pairs
    }
    members = np.ones((len(trait.scenarios), X.n_obs), bool)
    pair_of = np.zeros(X.n_obs, np.int64)
    if pairs is not None:
        terms[pairs] = labels = as_labels(sample_column(X, pairs, "pairs"), f"obs['{pairs}']")
        pair_of = labels.codes.astype(np.int64)
        if interaction is not None:
            trait, members = _nest(trait, factors, pair_of)
    strata = _factor_of_many_levels(terms) if pairs is None else pairs
    return Design(trait, *_model_matrix(trait, terms, strata), members, pair_of)


def _factor_of_many_levels(terms: Mapping[str, Term]) -> str | None:
    levels = {k: len(v.categories) for k, v in terms.items() if isinstance(v, pd.Categorical)}
    many = [name for name, n_levels in levels.items() if n_levels >= _MANY_LEVELS]
    return max(many, key=levels.__getitem__, default=None)


def _model_matrix(
    trait: Trait, terms: Mapping[str, Term], strata: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's level of the term ``strata``, and the columns that add something to those."""
    stratum = np.zeros(len(trait.columns), np.int64)
    matrix = np.empty((len(stratum), 0))
    for name, term in terms.items():
        if not isinstance(term, pd.Categorical):
            offered = term
        elif name == strata:
            stratum = term.codes.astype(np.int64)
            offered, matrix = matrix, matrix[:, :0]
        else:
            offered = np.eye(len(term.categories))[term.codes]
        for column in offered.T:
            if _independent(stratum, matrix, column):
                matrix = np.column_stack([matrix, column])
        if not _independent(stratum, matrix, trait.columns):
            raise ValueError(
                f"The covariate '{name}' is confounded with y, alone or with those before it, so "
                "their effects cannot be told apart. Drop it, or add samples that separate them."
            )
    return stratum, np.column_stack([matrix, trait.columns])


def _read_factor(
    X: AnnData, interaction: Covariates, covariates: Mapping[str, str]
) -> tuple[str, Trait]:
    kinds = _kinds(interaction, "interaction")
    if len(kinds) != 1:
        raise ValueError(f"interaction={interaction!r} is not valid. Name one obs column.")
    [(name, kind)] = kinds.items()
    values, what = sample_column(X, name, "interaction"), f"obs['{name}']"
    if values.nunique() < 2:
        raise ValueError(f"{what} has one value only, so it can have no interaction with y.")
    if kind == AUTO:
        kind = covariates.get(name, AUTO)
    if kind == AUTO:
        kind = _kind_of(values, name, "interaction")
    if kind == CONTINUOUS:
        return name, continuous_trait(as_amounts(values, what))
    return name, group_trait(as_labels(values, what))


def _require_every_scenario(trait: Trait, name: str) -> None:
    if not _independent(np.zeros(len(trait.columns), np.int64), trait.columns):
        raise ValueError(
            f"An interaction needs samples for every combination of y and obs['{name}'], and some "
            "have none. Add samples, or drop the values that not every group has."
        )


def _nest(trait: Trait, factors: list[Trait], pair_of: np.ndarray) -> tuple[Trait, np.ndarray]:
    """People who are followed over time each get one treatment, so their own levels stand for it.

    A factor that is the same within every pair loses its main effect, and its scenarios are
    averaged over the samples that are in them.
    """
    partner = np.unique(pair_of, return_index=True)[1][pair_of]
    kept = np.ones(trait.columns.shape[1], bool)
    members = np.ones((len(trait.scenarios), len(pair_of)), bool)
    values = np.indices([len(factor.scenarios) for factor in factors]).reshape(2, -1)
    first = 0
    for factor, value in zip(factors, values, strict=True):
        last = first + factor.columns.shape[1]
        if np.array_equal(factor.columns, factor.columns[partner]):
            kept[first:last] = False
            if factor.groups is not None:
                members &= value[:, None] == factor.sides
        first = last
    scenarios = np.ascontiguousarray(trait.scenarios[:, kept])
    return trait._replace(columns=trait.columns[:, kept], scenarios=scenarios), members


def _kinds(covariates: Covariates, parameter: str) -> Mapping[str, str]:
    if covariates is None:
        return {}
    if isinstance(covariates, str):
        return {covariates: AUTO}
    if isinstance(covariates, Mapping):
        for name, kind in covariates.items():
            check_option(f"{parameter}['{name}']", kind, READINGS)
        return covariates
    # Values of their own would fall out of step with the samples in cross-validation.
    if isinstance(covariates, pd.DataFrame | pd.Series) or np.ndim(covariates) != 1:
        raise ValueError(
            f"{parameter} cannot be a {type(covariates).__name__}. Put the values in obs, and "
            "give the names of their columns."
        )
    return dict.fromkeys(covariates, AUTO)


def _term(values: pd.Series, name: str, kind: str) -> Term:
    what = f"obs['{name}']"
    if kind == AUTO:
        kind = _kind_of(values, name, "covariates")
    if kind == CONTINUOUS:
        return standardised(as_amounts(values, what))
    return as_labels(values, what)


def _kind_of(values: pd.Series, name: str, parameter: str) -> str:
    if values.nunique() <= 2:  # either way gives the same fit
        return GROUPS
    values = amounts_or_labels(values, f"obs['{name}']")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return GROUPS
    if could_be_labels(values):
        raise ValueError(
            f"obs['{name}'] holds whole numbers that repeat, which could be labels (patients, "
            f"batches) or amounts. Say which: {parameter}={{'{name}': 'groups'}} or "
            f"{parameter}={{'{name}': 'continuous'}}."
        )
    return CONTINUOUS


def _independent(stratum: np.ndarray, *columns: np.ndarray) -> bool:
    """Whether none of the columns follows from the others and the strata."""
    centred = within_strata(np.column_stack(columns), stratum)
    return bool(np.linalg.matrix_rank(centred, tol=ROUNDING) == centred.shape[1])
