"""Take from each column what the others explain, in tiles of windows."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.loops import loop, step
from skmeth._kernels.regions.values import LANES, Tiles, lanes

_DEPENDENT = 1e-9  # the share of a column that is left, by rounding, once others explain it

# The slots that a tile's columns are worked in. The covariates follow, then the trait and a decoy.
_ONES, _VALUES, _COVARIATES = range(3)


class Plan(NamedTuple):
    """The q columns in the order of work: c covariates, the values, and each labelling's k."""

    columns: np.ndarray  # (q, m)
    slots: np.ndarray  # (q, 3): its own, that which it multiplies, and the first of its labelling
    labelling: np.ndarray  # (q,); d for those that are not tested
    n_covariates: int


class Room(NamedTuple):
    """Scratch for one tile."""

    work: np.ndarray  # (slots, m, LANES)
    per_norm: np.ndarray  # (slots, LANES): 1 over each one's sum of squares, or 0 without any
    per_stratum: np.ndarray  # (strata, LANES): the same of its weight
    means: np.ndarray  # (strata, LANES), of a column
    taken: np.ndarray  # (LANES,): the squares that have been taken from it
    slope: np.ndarray  # (LANES,)

    @classmethod
    def empty(cls, plan: Plan, stratum: np.ndarray) -> "Room":
        n_slots = plan.slots.max() + 1
        work = lanes(n_slots, len(stratum))
        work[_ONES] = 1
        return cls(work, lanes(n_slots), *lanes(2, stratum.max() + 1), *lanes(2))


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
    labellings = np.r_[np.full(len(covariates) + 1, d), np.repeat(np.arange(d), k)]
    return Plan(columns, np.array(slots), labellings, len(covariates))


@loop
def project_tiles(
    tiles: Tiles,
    plan: Plan,
    stratum: np.ndarray,
    room: Room,
    out: np.ndarray,
    explained: np.ndarray,
    n_strata: np.ndarray,
) -> None:
    """(G5), by Gram and Schmidt's method.

    Adds to ``out`` (t, q, 3, LANES) what is left of each column: its sum of squares, its product
    with the values, and its squares times the shares of scatter. Adds to ``explained``
    (t, d + 1, LANES) the squares that each labelling explains, or NaN where the covered samples
    cannot tell, and to ``n_strata`` (t, LANES) those that are covered.
    """
    work, per_norm, per_stratum, means, taken, slope = room
    trait = _COVARIATES + plan.n_covariates
    for tile in range(len(out)):
        weight = tiles.weight[tile, : tiles.height[tile]]
        _weigh_strata(weight, stratum, per_stratum, n_strata[tile])
        for q in range(len(plan.columns)):
            slot, source, first = plan.slots[q, 0], plan.slots[q, 1], plan.slots[q, 2]
            row, found = work[slot], out[tile, q]
            factor = tiles.value[tile] if source == _VALUES else work[source]
            for s in range(len(means)):
                for i in range(LANES):
                    means[s, i] = taken[i] = 0.0
            for j in range(len(weight)):
                s, entry = stratum[j], plan.columns[q, j]
                if tiles.packed:
                    for i in range(LANES):
                        row[j, i] = plan.columns[q, tiles.sample[tile, j, i]] * factor[j, i]
                        means[s, i] += weight[j, i] * row[j, i]
                else:
                    for i in range(LANES):
                        row[j, i] = entry * factor[j, i]
                        means[s, i] += weight[j, i] * row[j, i]
            for s in range(len(means)):
                for i in range(LANES):
                    taken[i] += means[s, i] * means[s, i] * per_stratum[s, i]
                    means[s, i] *= per_stratum[s, i]

            # The earlier columns are centred, so this one's means can wait for the last pass.
            for earlier in range(_COVARIATES, trait if slot == _VALUES else slot):
                if not trait <= earlier < first:  # a decoy is not adjusted for the trait
                    _subtract(row, weight, work[earlier], per_norm[earlier], slope, taken)
            for j in range(len(weight)):
                s = stratum[j]
                for i in range(LANES):
                    row[j, i] = left = row[j, i] - means[s, i]
                    weighted = weight[j, i] * left
                    found[0, i] += weighted * left
                    found[1, i] += weighted * tiles.value[tile, j, i]
                    found[2, i] += weighted * left * tiles.share[tile, j, i]

            squares = explained[tile, plan.labelling[q]]
            for i in range(LANES):
                is_left = found[0, i] > _DEPENDENT * taken[i]
                per_norm[slot, i] = each = 1 / found[0, i] if is_left else 0.0
                squares[i] += found[1, i] * found[1, i] * each if is_left else np.nan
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
def _subtract(
    row: np.ndarray,
    weight: np.ndarray,
    other: np.ndarray,
    per_norm: np.ndarray,
    slope: np.ndarray,
    taken: np.ndarray,
) -> None:
    """Take from the ``row`` what an ``other`` explains."""
    for i in range(LANES):
        slope[i] = 0.0
    for j in range(len(weight)):
        for i in range(LANES):
            slope[i] += weight[j, i] * row[j, i] * other[j, i]
    for i in range(LANES):
        taken[i] += slope[i] * slope[i] * per_norm[i]
        slope[i] *= per_norm[i]
    for j in range(len(weight)):
        for i in range(LANES):
            row[j, i] -= slope[i] * other[j, i]
