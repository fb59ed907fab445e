"""Take from each column what the others explain, in tiles of windows."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.loops import loop, step
from skmeth._kernels.regions.values import LANES, Tiles

_DEPENDENT = 1e-9  # the share of a column that is left, by rounding, once others explain it

# The slots that a tile's columns are worked in. The covariates follow, then the trait and a decoy.
_ONES, _VALUES, _COVARIATES = range(3)


class Plan(NamedTuple):
    """The q columns in the order of work: c covariates, the values, and each labelling's k."""

    columns: np.ndarray  # (q, m)
    slots: np.ndarray  # (q, 3): its own, that which it multiplies, and the first of its labelling
    n_covariates: int


class Room(NamedTuple):
    """Scratch for one tile."""

    work: np.ndarray  # (slots, m, LANES)
    per_norm: np.ndarray  # (slots, LANES): 1 over each one's sum of squares, or 0 without any
    per_stratum: np.ndarray  # (strata, LANES): the same of its weight
    sums: np.ndarray  # (strata, LANES)
    before: np.ndarray  # (LANES,): a column's sum of squares, before anything is taken from it
    slope: np.ndarray  # (LANES,)

    @classmethod
    def empty(cls, plan: Plan, stratum: np.ndarray) -> "Room":
        n_slots = plan.slots.max() + 1
        work, per_norm = np.ones((n_slots, len(stratum), LANES)), np.empty((n_slots, LANES))
        return cls(work, per_norm, *np.empty((2, stratum.max() + 1, LANES)), *np.empty((2, LANES)))


def plan_columns(covariates: np.ndarray, tested: np.ndarray, flips: np.ndarray) -> Plan:
    """For (G5), from ``covariates`` (c, m), ``tested`` (d, k, m) and which are ``flips`` (d,)."""
    d, k, m = tested.shape
    trait = _COVARIATES + len(covariates)
    slots = [(slot, _ONES, trait) for slot in range(_COVARIATES, trait)]
    slots.append((_VALUES, _VALUES, trait))
    for labelling in range(d):
        first = trait + k if labelling else trait
        slots += [(first + b, trait + b if flips[labelling] else _ONES, first) for b in range(k)]
    columns = np.vstack([covariates, np.ones(m), tested.reshape(-1, m)])
    return Plan(columns, np.array(slots), len(covariates))


@loop
def project_tiles(
    tiles: Tiles, plan: Plan, stratum: np.ndarray, room: Room, out: np.ndarray, n_strata: np.ndarray
) -> None:
    """(G5), by Gram and Schmidt's method.

    Writes to ``out`` (t, q, 3, LANES) what is left of each column: its sum of squares, its product
    with the values, and its squares times the shares of scatter. Adds to ``n_strata`` (t, LANES)
    those that are covered.
    """
    work, per_norm, per_stratum, sums, before, slope = room
    trait = _COVARIATES + plan.n_covariates
    for tile in range(len(out)):
        weight = tiles.weight[tile, : tiles.height[tile]]
        _weigh_strata(weight, stratum, per_stratum, n_strata[tile])
        for q in range(len(plan.columns)):
            slot, source, first = plan.slots[q, 0], plan.slots[q, 1], plan.slots[q, 2]
            row, found = work[slot], out[tile, q]
            factor = tiles.value[tile] if source == _VALUES else work[source]
            for j in range(len(weight)):
                if tiles.packed:
                    for i in range(LANES):
                        row[j, i] = plan.columns[q, tiles.sample[tile, j, i]] * factor[j, i]
                else:
                    entry = plan.columns[q, j]
                    for i in range(LANES):
                        row[j, i] = entry * factor[j, i]
            _centre(row, weight, stratum, per_stratum, sums, before)
            for earlier in range(_COVARIATES, trait if slot == _VALUES else slot):
                if not trait <= earlier < first:  # a decoy is not adjusted for the trait
                    _subtract(row, weight, work[earlier], per_norm[earlier], slope)

            for i in range(LANES):
                found[0, i] = found[1, i] = found[2, i] = 0.0
            for j in range(len(weight)):
                for i in range(LANES):
                    weighted = weight[j, i] * row[j, i]
                    found[0, i] += weighted * row[j, i]
                    found[1, i] += weighted * work[_VALUES, j, i]
                    found[2, i] += weighted * row[j, i] * tiles.share[tile, j, i]
            for i in range(LANES):
                is_left = found[0, i] > _DEPENDENT * before[i]
                per_norm[slot, i] = 1 / found[0, i] if is_left else 0.0
                found[0, i] *= is_left


@step
def _weigh_strata(
    weight: np.ndarray, stratum: np.ndarray, per_stratum: np.ndarray, n_covered: np.ndarray
) -> None:
    for s in range(len(per_stratum)):
        for i in range(LANES):
            per_stratum[s, i] = 0.0
    for j in range(len(weight)):
        s = stratum[j]
        for i in range(LANES):
            per_stratum[s, i] += weight[j, i]
    for s in range(len(per_stratum)):
        for i in range(LANES):
            total = per_stratum[s, i]
            n_covered[i] += total > 0
            per_stratum[s, i] = 1 / total if total > 0 else 0.0


@step
def _centre(
    row: np.ndarray,
    weight: np.ndarray,
    stratum: np.ndarray,
    per_stratum: np.ndarray,
    sums: np.ndarray,
    before: np.ndarray,
) -> None:
    """Take each stratum's mean from the ``row``, and write its sum of squares ``before`` that."""
    for s in range(len(sums)):
        for i in range(LANES):
            sums[s, i] = before[i] = 0.0
    for j in range(len(weight)):
        s = stratum[j]
        for i in range(LANES):
            weighted = weight[j, i] * row[j, i]
            sums[s, i] += weighted
            before[i] += weighted * row[j, i]
    for j in range(len(weight)):
        s = stratum[j]
        for i in range(LANES):
            row[j, i] -= sums[s, i] * per_stratum[s, i]


@step
def _subtract(
    row: np.ndarray, weight: np.ndarray, other: np.ndarray, per_norm: np.ndarray, slope: np.ndarray
) -> None:
    """Take from the ``row`` what an ``other`` explains."""
    for i in range(LANES):
        slope[i] = 0.0
    for j in range(len(weight)):
        for i in range(LANES):
            slope[i] += weight[j, i] * row[j, i] * other[j, i]
    for j in range(len(weight)):
        for i in range(LANES):
            row[j, i] -= slope[i] * per_norm[i] * other[j, i]
