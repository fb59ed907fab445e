"""Narrow what is tested to a chosen contrast, or cross it with a second factor."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import TypeAlias

import numpy as np

from skmeth._kernels.differential.question import from_the_first
from skmeth._layout.labels import Trait, find_group

ContrastLike: TypeAlias = Sequence[Hashable] | Mapping[Hashable, float] | None

_ROUNDING = 1e-6  # three thirds, written to seven digits, still sum to one


def with_contrast(trait: Trait, contrast: ContrastLike) -> Trait:
    """Test one weighted sum of the groups' levels. All the groups stay in the model."""
    if contrast is None:
        return trait
    if isinstance(contrast, tuple | list) and len(contrast) == 2:
        terms = list(zip(contrast, (1.0, -1.0), strict=True))
    elif isinstance(contrast, Mapping) and all(isinstance(v, Real) for v in contrast.values()):
        terms = list(contrast.items())
    else:
        raise ValueError(
            f"contrast={contrast!r} is not valid. Give two groups, as in ('treated', 'control'), "
            "or weights, as in {'a': 0.5, 'b': 0.5, 'control': -1}."
        )
    if trait.groups is None:
        raise ValueError("contrast names groups, and a continuous trait has none. Drop it.")
    weights = np.zeros(len(trait.groups))
    for name, weight in terms:
        weights[find_group(trait.groups, name, "In contrast, ")] += weight
    if not abs(weights.sum()) < _ROUNDING * np.abs(weights).sum():
        raise ValueError(
            f"contrast={contrast!r} does not compare groups. Give weights that sum to 0, and are "
            "not all 0."
        )
    # Thresholds and priors are for differences in level, whatever the scale of the user's weights.
    weight = float(weights[weights > 0].sum())
    return trait._replace(contrasts=weights[None] / weight, unit=1 / weight, weight=weight)


def crossed(trait: Trait, factor: Trait) -> Trait:
    """Test whether the trait's differences change with a factor. A scenario is one of each."""
    groups: list[Hashable] | None = None
    if trait.groups is not None and factor.groups is not None:
        groups = [f"{one}_{other}" for one in trait.groups for other in factor.groups]
    n_first, n_second = len(trait.scenarios), len(factor.scenarios)
    return Trait(
        columns=_products(trait.columns, factor.columns),
        scenarios=_products(
            np.repeat(trait.scenarios, n_second, axis=0), np.tile(factor.scenarios, (n_first, 1))
        ),
        sides=trait.sides * n_second + factor.sides,
        groups=groups,
        unit=trait.unit * factor.unit,
        contrasts=np.kron(_contrasts(trait), _contrasts(factor)),
        weight=trait.weight,
    )


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The columns of both main effects, then of their interaction."""
    both = (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
    return np.column_stack([first, second, both])


def _contrasts(trait: Trait) -> np.ndarray:
    return from_the_first(len(trait.scenarios)) if trait.contrasts is None else trait.contrasts
