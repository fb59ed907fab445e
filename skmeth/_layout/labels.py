"""Read ``y``: match it to the samples, and tell groups from amounts."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from skmeth._layout.annotations import amounts_or_labels, column
from skmeth._layout.spellings import as_text, is_missing, read_amounts

Labels: TypeAlias = ArrayLike | pd.Series | Mapping[str, Hashable]

AUTO = "auto"
GROUPS = "groups"
CONTINUOUS = "continuous"
READINGS = (AUTO, GROUPS, CONTINUOUS)

_MAX_NUMBERED_GROUPS = 10  # few studies have more groups, and few traits have fewer values


class Trait(NamedTuple):
    """What is tested."""

    columns: np.ndarray  # samples x tested columns of the model matrix
    scenarios: np.ndarray  # the values of those columns that levels are given for
    sides: np.ndarray  # each sample's group, or its half of a continuous trait
    groups: list[Hashable] | None  # their names, the reference first; None if continuous
    unit: float  # how far apart two scenarios are
    contrasts: np.ndarray | None = None  # rows of weights on scenarios; None tests any difference
    weight: float = 1.0  # of the contrast as it was given, to its row here


def read_trait(y: Labels | None, samples: pd.Index, kind: str, reference: Hashable) -> Trait:
    values = by_sample(y, samples)
    missing = is_missing(values)
    if missing.any():
        first = int(missing.argmax())
        raise ValueError(
            f"y is missing for '{samples[first]}' ({values[first]!r}). Fill it in, or drop the "
            "sample."
        )
    if values.nunique() < 2:
        raise ValueError("y has one value only, so there is nothing to compare.")
    if kind == AUTO:
        named_group = reference is not None and values.duplicated().any()
        kind = GROUPS if named_group else _kind_of(values)
    if kind == GROUPS:
        return group_trait(as_labels(values, "y"), reference)
    if reference is not None:
        raise ValueError("reference names a group, and a continuous trait has none. Drop it.")
    return continuous_trait(as_amounts(values, "y"))


def continuous_trait(amounts: np.ndarray) -> Trait:
    middle = np.median(amounts)
    upper = amounts > middle if middle < amounts.max() else amounts == middle
    scenarios = np.array([[-0.5], [0.5]])
    return Trait(standardised(amounts), scenarios, upper.astype(int), None, float(amounts.std()))


def by_sample(y: Labels | None, samples: pd.Index, what: str = "y") -> pd.Series:
    """In the order of the samples, and indexed by position."""
    if isinstance(y, Mapping):
        return _by_name(pd.Series(dict(y)), samples, what)
    if isinstance(y, pd.Series) and _is_named(y, samples, what):
        return _by_name(y, samples, what)
    if y is None or np.shape(y) != (len(samples),):
        raise ValueError(
            f"{what} must give a group or a trait for each of the {len(samples)} samples, such as "
            "adata.obs['group']."
        )
    return pd.Series(y).reset_index(drop=True)


def refuse_other_order(y: Labels | None, X: AnnData, what: str = "y") -> None:
    """Refuse a column of a sample sheet that was sorted otherwise than its copy in ``obs``."""
    if not isinstance(y, pd.Series) or y.name not in X.obs.columns or len(y) != X.n_obs:
        return
    given, known = (as_text(each).tolist() for each in (y, column(X.obs, str(y.name))))
    if given != known and Counter(given) == Counter(known) and not _is_named(y, X.obs_names, what):
        raise ValueError(
            f"{what} has the values of obs['{y.name}'] in another order, and no sample names to "
            f"match it by. Give that column, or {what}.to_numpy() if this order is meant."
        )


def _is_named(y: pd.Series, samples: pd.Index, what: str) -> bool:
    """Whether the index names samples, or else counts the rows of some table."""
    if not pd.api.types.is_any_real_numeric_dtype(y.index):
        return True
    numbers = _as_numbers(samples)
    named = numbers.isin(y.index)
    counts_rows = y.index.equals(pd.RangeIndex(len(samples)))
    if not named.any() or y.index.equals(numbers) or (counts_rows and not named.all()):
        return False
    if named.all() and not counts_rows:
        return True
    raise ValueError(
        f"The index of {what} may name the samples or count rows. Give {what}.to_numpy() if it is "
        "in the order of the samples, or index it by obs_names, as text."
    )


def _as_numbers(samples: pd.Index) -> pd.Index:
    return pd.Index(pd.to_numeric(pd.Series(samples), errors="coerce"))


def _by_name(y: pd.Series, samples: pd.Index, what: str) -> pd.Series:
    if y.index.equals(samples):
        return y.reset_index(drop=True)
    numbered = pd.api.types.is_any_real_numeric_dtype(y.index)
    names = y.index if numbered else pd.Index([str(name) for name in y.index])
    wanted = _as_numbers(samples) if numbered else samples
    for index in (names, wanted.dropna()):
        if index.has_duplicates:
            raise ValueError(
                f"{what} cannot be matched to the samples by name, as "
                f"'{index[index.duplicated()][0]}' occurs twice. Give each sample a name of its "
                "own, and one entry."
            )
    rows = names.get_indexer(wanted)
    if (rows < 0).any():
        raise ValueError(
            f"{what} has no entry for sample '{samples[rows < 0][0]}'. Index it by obs_names. To "
            "shuffle it, as permutation_test_score does, give y.to_numpy(), which has no names."
        )
    return y.iloc[rows].reset_index(drop=True)


def _kind_of(values: pd.Series) -> str:
    if values.nunique() == 2:
        return GROUPS
    values = amounts_or_labels(values, "y")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return GROUPS
    if not could_be_labels(values):
        return CONTINUOUS
    if values.nunique() <= _MAX_NUMBERED_GROUPS and _repeat_as_groups(values):
        return GROUPS
    raise ValueError(
        f"y has {values.nunique()} whole numbers, some repeated, which could be groups or amounts. "
        "Say which with trait='groups' or trait='continuous'."
    )


def could_be_labels(numbers: pd.Series) -> bool:
    """Whole numbers that repeat as those of groups do, or are few and mostly repeated."""
    sizes = numbers.value_counts()
    if (numbers % 1 != 0).any() or sizes.max() == 1:
        return False
    mostly = 2 * sizes[sizes > 1].sum() > len(numbers)
    return _repeat_as_groups(numbers) or bool(mostly and len(sizes) <= _MAX_NUMBERED_GROUPS)


def _repeat_as_groups(numbers: pd.Series) -> bool:
    """All but one repeat, or they are an unbroken run."""
    sizes = numbers.value_counts()
    return bool((sizes == 1).sum() <= 1 or numbers.max() - numbers.min() + 1 == len(sizes))


def as_labels(values: pd.Series, what: str) -> pd.Categorical:
    """Categories, in their own order or else sorted. Whole numbers lose their decimal point."""
    if pd.api.types.is_float_dtype(values) and (values % 1 == 0).all():
        values = values.astype(np.int64)
    labels = pd.Categorical(values).remove_unused_categories()
    spellings = as_text(pd.Series(labels.categories)).str.lower()
    if spellings.duplicated().any():
        alike = list(labels.categories[spellings.duplicated(keep=False).to_numpy()])
        raise ValueError(
            f"The labels {alike} in {what} differ only in case or spacing. Spell each one way."
        )
    return labels


def as_amounts(values: pd.Series, what: str) -> np.ndarray:
    """Finite numbers, from numbers or their text."""
    numeric = pd.api.types.is_numeric_dtype(values)
    amounts = values.to_numpy(float) if numeric else read_amounts(as_text(values), what)
    if not np.isfinite(amounts).all():
        raise ValueError(f"{what} holds an infinite value. Correct it, or drop the sample.")
    return amounts


def standardised(amounts: np.ndarray) -> np.ndarray:
    """As one column of a model matrix."""
    return ((amounts - amounts.mean()) / (amounts.std() or 1))[:, None]


def find_group(names: list[Hashable], wanted: Hashable, what: str) -> int:
    """The position of a group, given by its label or by that as text."""
    for position, name in enumerate(names):
        if name == wanted or str(name) == str(wanted):
            return position
    raise ValueError(f"{what}{wanted!r} is not one of the groups {names}.")


def group_trait(labels: pd.Categorical, reference: Hashable = None) -> Trait:
    names = list(labels.categories)
    if reference is not None:
        names.insert(0, names.pop(find_group(names, reference, "reference=")))
    sides = labels.reorder_categories(names).codes.astype(int)
    scenarios = np.eye(len(names))[:, 1:].copy()
    return Trait(scenarios[sides], scenarios, sides, names, 1.0)
