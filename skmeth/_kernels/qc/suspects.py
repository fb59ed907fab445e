"""The samples whose distances give them away: (Q10) to (Q14).

``group`` (samples,) numbers each sample's group, and is -1 where it has none.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.distributions import ratio
from skmeth._kernels.qc.distances import Distances, Mean, mean_distance, trust

NONE = -1
_FALSE_ALARMS = 0.01  # the chance that sampling noise alone passes a test, in a whole cohort

_SHARED_NOISE = 0.4  # of a pair's noise, that is missing: all for a copy, 0.4 for a quarter of it
_TWIN_SHARE = 0.15  # of the usual distance to a nearest neighbour
_TECHNICAL = 0.005  # of the distance between unrelated samples: libraries of one DNA differ so much
_MISFIT = 0.2  # of the noise: real reads are not quite independent
_FEWEST_BYSTANDERS = 3  # to show how near the nearest neighbours usually are

_FAR = 4  # times the usual squared distance, which is twice the usual difference
_NEGLIGIBLE = 0.02  # of the distance between unrelated samples
_UNRELATED, _RELATED = 0.8, 0.5  # of that distance too
_FEWEST_FELLOWS = 2  # as it takes a pair of them to show the usual distance
_LARGE_GROUP = 6  # in a smaller one, the rest may be close by chance

_MOST_MISLABELLED = 0.2  # of a group, or one sample
_CLEAR_GAP = 4  # SDs between two groups; one normal cloud that is cut in half gives 2.7
_LEAST_GAP = 1.5  # of the distance within groups, over the samples: few may part by chance


class Twins(NamedTuple):
    partner: np.ndarray  # each sample's duplicate, or NONE
    share_reads: np.ndarray  # else the two are libraries of the same DNA


def _sure(n_tests: int) -> float:
    """How many standard errors make one of so many results sure, from (Q10)."""
    return float(-special.ndtri(_FALSE_ALARMS / n_tests))


def nearest(distances: Distances) -> np.ndarray:
    """The sample that each is most surely near, by (Q6); NONE if it shares no site with any."""
    bound = np.nan_to_num(distances.squared + 2 * distances.error, nan=np.inf)
    return np.where(np.isfinite(bound.min(1)), bound.argmin(1), NONE)


def find_twins(distances: Distances, person: np.ndarray) -> Twins:
    """(Q11) and (Q12). Samples of one ``person`` (samples,) are meant to have the same DNA."""
    squared, noise, error = distances.squared, distances.noise, distances.error
    n = len(squared)
    margin = _sure(n * n) * error
    copies = squared + margin < -_SHARED_NOISE * noise

    closest = nearest(distances)
    to_closest = squared[np.arange(n), closest]
    alike = np.zeros((n, n), bool)
    for j, k in enumerate(closest):
        bystanders = (closest != NONE) & ~np.isin(np.arange(n), [j, k])
        if k == NONE or person[j] == person[k] or bystanders.sum() < _FEWEST_BYSTANDERS:
            continue
        # If a third sample is as near, they are a close group, as controls are beside tumours.
        third = np.nanmin(squared[j, bystanders], initial=np.inf)
        usual = min(np.quantile(to_closest[bystanders], 0.25), third)
        technical = _TECHNICAL * distances.unrelated[j, k]
        no_difference = squared[j, k] < min(_TWIN_SHARE * usual, technical + 2 * error[j, k])
        stands_out = usual - squared[j, k] > max(margin[j, k], _MISFIT * noise[j, k], 2 * technical)
        alike[j, k] = alike[k, j] = no_difference and stands_out
    found = copies | alike
    partner = np.where(found, squared, np.inf).argmin(1)
    return Twins(np.where(found.any(1), partner, NONE), copies[np.arange(n), partner])


def to_own_group(distances: Distances, group: np.ndarray) -> Mean:
    """(Q7), to the rest of each sample's group."""
    own = np.full((len(Mean._fields), len(group)), np.nan)
    for members in members_of(group):
        own[:, members] = mean_distance(distances.among(members), np.arange(len(members)))
    return Mean(*own)


def members_of(group: np.ndarray) -> list[np.ndarray]:
    """The positions of each group's samples, as (Q7) takes them."""
    return [np.flatnonzero(group == g) for g in range(group.max() + 1)]


def find_outliers(distances: Distances, group: np.ndarray) -> np.ndarray:
    """(Q13): whether each sample is far from its group or, for lack of one, from everyone."""
    n = len(group)
    if n <= _FEWEST_FELLOWS:
        return np.zeros(n, bool)
    to_all = mean_distance(distances, np.arange(n))
    sizes = np.bincount(group + 1)[group + 1]
    grouped = (group != NONE) & (sizes > _FEWEST_FELLOWS)
    own = Mean(*np.where(grouped, to_own_group(distances, group), to_all))

    among_all = _among_the_rest(distances)
    usual = among_all.copy()
    for members in members_of(np.where(grouped, group, NONE)):
        usual[members] = _among_the_rest(distances.among(members))
        if len(members) < _LARGE_GROUP:
            elsewhere = own.squared[grouped & ~np.isin(np.arange(n), members)]
            usual[members] = np.fmax(usual[members], _median(elsewhere))

    least = own.squared - _sure(n) * own.error
    is_far = (own.squared > np.fmax(_FAR * usual, among_all)) & (
        least > usual + _NEGLIGIBLE * own.unrelated
    )
    is_unrelated = (
        (own.squared > _UNRELATED * own.unrelated)
        & (least > _RELATED * own.unrelated)
        & (usual < _RELATED * _median(own.unrelated))
    )
    # Without labels, a few samples that agree may be a tissue of their own.
    bound = distances.squared + 2 * distances.error
    has_company = ~grouped & (bound < own.squared[:, None] / _FAR).any(1)
    is_own_group = (group != NONE) & (sizes == 1)
    return (is_far | is_unrelated) & ~has_company & ~is_own_group


def _among_the_rest(distances: Distances) -> np.ndarray:
    """For each sample, the median of the others' mean distances to one another."""
    weight = trust(distances.overlap)
    weighted = weight * distances.squared
    without = ratio(weighted.sum(1) - weighted, weight.sum(1) - weight)  # left out x other
    np.fill_diagonal(without, np.nan)
    return np.array([_median(row) for row in without])


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan


def find_strays(distances: Distances, group: np.ndarray) -> np.ndarray:
    """(Q14): the other group that each sample plainly lies in, or NONE."""
    members = members_of(group)
    beyond = np.array([to_centre(distances, each) for each in members])
    found = np.full(len(group), NONE)
    for a, b in combinations(range(len(members)), 2):
        both = np.r_[members[a], members[b]]
        second = group[both] == b
        crossed = (beyond[b, both] < beyond[a, both]) != second
        if not (crossed.any() and _are_few(crossed[second]) and _are_few(crossed[~second])):
            continue
        for j in both[_in_the_other(distances.among(both), second, crossed, len(group))]:
            other = a + b - group[j]
            if found[j] == NONE or beyond[other, j] < beyond[found[j], j]:
                found[j] = other
    return found


def to_centre(distances: Distances, members: np.ndarray) -> np.ndarray:
    """(Q14): the squared distance to the mean of the population that the members are drawn from."""
    squared = mean_distance(distances, members).squared
    known = squared[members][np.isfinite(squared[members])]
    return squared - (known.mean() / 2 if len(known) else np.nan)


def _are_few(crossed: np.ndarray) -> bool:
    """Whether the labels are mostly right. If not, they just do not describe the samples."""
    few = crossed.sum() <= max(1, _MOST_MISLABELLED * len(crossed))
    return bool(few and (~crossed).sum() >= _FEWEST_FELLOWS)


def _in_the_other(
    distances: Distances, second: np.ndarray, crossed: np.ndarray, n_tests: int
) -> np.ndarray:
    """Which of the ``crossed`` samples of two groups are surely on the wrong side."""
    cores = [np.flatnonzero((second == side) & ~crossed) for side in (False, True)]
    to_first, to_second = (to_centre(distances, core) for core in cores)
    towards_own = np.where(second, to_first - to_second, to_second - to_first)
    gap = _median(towards_own[~crossed])
    within = _median(to_own_group(distances, (second != crossed).astype(int)).squared)
    # No true distance is negative, so one that seems so shows how far off any of them may be.
    if not gap > max(_LEAST_GAP * within / len(second), -within):
        return np.zeros(len(second), bool)

    place = 0.5 - towards_own / (2 * gap)  # 0 at the centre of its own group, and 1 at the other's
    residuals = np.where(place > 0.5, 1 - place, place)
    residuals = residuals[np.isfinite(residuals)]
    scatter = np.sqrt((residuals**2).sum() / max(len(residuals) - 2, 1))
    error = mean_distance(distances, np.arange(len(second))).error
    own_scatter = scatter * np.maximum(error / _median(error), 1)  # a shallow sample strays more
    return (
        crossed
        & (place > np.maximum(0.5, _sure(n_tests) * own_scatter))
        & (_CLEAR_GAP * scatter < 1)
    )


def find_suspects(distances: Distances, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Outliers (Q13) and strays (Q14), neither of which may hide the other."""
    unlike_anyone = find_outliers(distances, np.full(len(group), NONE))
    wild = unlike_anyone & find_outliers(distances, group)
    strays = find_strays(distances, np.where(wild, NONE, group))
    is_stray = strays != NONE
    return find_outliers(distances, np.where(is_stray, strays, group)) & ~is_stray, strays
