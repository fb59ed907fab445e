"""How each sample stands among the others, and the flags that follow from that."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._kernels.qc.distances import (
    Distances,
    concordance,
    mean_distance,
    principal_coordinates,
)
from skmeth._kernels.qc.suspects import (
    NONE,
    find_suspects,
    find_twins,
    members_of,
    nearest,
    to_own_group,
)


class Cohort(NamedTuple):
    """The samples that did not fail."""

    names: pd.Index
    distances: Distances
    groups: pd.Categorical | None
    person: np.ndarray

    @property
    def group(self) -> np.ndarray:
        return group_numbers(self.groups, len(self.names))


def group_numbers(groups: pd.Categorical | None, n_samples: int) -> np.ndarray:
    return np.full(n_samples, NONE) if groups is None else groups.codes.astype(int)


def standing(cohort: Cohort) -> pd.DataFrame:
    """The columns that compare samples, and their ``flags``."""
    names, distances, groups, person = cohort
    everyone = np.arange(len(names))
    to_all = mean_distance(distances, everyone)
    closest = nearest(distances)
    pair = everyone, closest
    table = pd.DataFrame(index=names)
    table["agreement"] = concordance(to_all.squared, to_all.unrelated)
    table["nearest"] = pd.Categorical.from_codes(closest, names)
    table["agreement_nearest"] = concordance(distances.squared[pair], distances.unrelated[pair])
    if groups is not None:
        table = table.assign(**_with_groups(distances, groups))
    table[["map_x", "map_y"]] = principal_coordinates(distances)

    twins = find_twins(distances, person)
    outliers, strays = find_suspects(distances, cohort.group)
    table["outlier"] = outliers
    table["duplicate_of"] = pd.Categorical.from_codes(twins.partner, names)
    if groups is not None:
        table["resembles"] = pd.Categorical.from_codes(strays, groups.categories)
    return table.assign(flags=_words(table, twins.share_reads, groups))


def _with_groups(distances: Distances, groups: pd.Categorical) -> dict[str, np.ndarray]:
    group = group_numbers(groups, len(groups))
    own = to_own_group(distances, group)
    other = np.full(len(group), np.nan)
    for members in members_of(group):
        to_group = mean_distance(distances, members)
        agreement = concordance(to_group.squared, to_group.unrelated)
        agreement[members] = np.nan
        other = np.fmax(other, agreement)
    return {
        "agreement_own_group": concordance(own.squared, own.unrelated),
        "agreement_other_group": other,
    }


def _words(
    table: pd.DataFrame, share_reads: np.ndarray, groups: pd.Categorical | None
) -> list[str]:
    flags: list[list[str]] = [[] for _ in table.index]
    for j in np.flatnonzero(table["outlier"]):
        flags[j].append("outlier: it agrees far less with its fellows than they do with each other")
    for j in np.flatnonzero(table["duplicate_of"].notna()):
        why = "they share reads" if share_reads[j] else "they are as alike as libraries of one DNA"
        flags[j].append(f"duplicate of '{table['duplicate_of'].iloc[j]}': {why}")
    if groups is not None:
        for j in np.flatnonzero(table["resembles"].notna()):
            other = table["resembles"].iloc[j]
            flags[j].append(f"resembles group '{other}' more than its own, '{groups[j]}'")
    return ["; ".join(each) for each in flags]
