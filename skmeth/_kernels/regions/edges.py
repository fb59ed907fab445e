"""From the best windows to regions that do not overlap, with their edges at single sites."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from skmeth._kernels.loops import loop, step

_DROP = 1.5  # in log-likelihood: an edge gives up once the sites beyond are this much against it
_ROUNDS = 2  # the second has the effect of the first one's region, and no longer the window's
FREE = -1


class Seeds(NamedTuple):
    """Windows, the best first."""

    first: np.ndarray
    last: np.ndarray
    effect: np.ndarray  # (seeds, k)
    noise: np.ndarray
    max_gap: np.ndarray
    least_fill: np.ndarray  # the effect that lets it fill in between better regions; or infinite
    cuts: np.ndarray  # whether it may cut into a better region that goes the other way


class Profile(NamedTuple):
    """Each site's own test at a noise of 1, as (s, k) arrays, and where the sites are."""

    score: np.ndarray
    information: np.ndarray
    loci: np.ndarray


def grow(seeds: Seeds, sites: Profile) -> np.ndarray:
    """(G11): the seed (s,) that each site ends with, or FREE."""
    owner = np.full(len(sites.loci), FREE)
    _grow(seeds, sites, np.empty(sites.score.shape[1]), owner)
    return owner


@loop
def _grow(seeds: Seeds, sites: Profile, effect: np.ndarray, owner: np.ndarray) -> None:
    for r in range(len(seeds.first)):
        first, last = seeds.first[r], seeds.last[r]
        i = first
        while i < last and _is_open(seeds, r, owner[i]):
            i += 1
        fills = i < last
        if fills and seeds.least_fill[r] == inf:
            continue
        for _ in range(_ROUNDS):
            along = _estimate(seeds, r, sites, owner, first, last, effect)
            if not along > (seeds.least_fill[r] if fills else 0.0):
                last = first
                break
            first, last = _best_run(seeds, r, sites, owner, effect, first, last)
            for way in (-1, 1):
                edge = _extend(seeds, r, sites, owner, effect, first if way < 0 else last - 1, way)
                first, last = (edge, last) if way < 0 else (first, edge + 1)
        for i in range(first, last):
            if _is_open(seeds, r, owner[i]):
                owner[i] = r


@step
def _is_open(seeds: Seeds, r: int, owner: int) -> bool:
    """Whether seed r may take a site of this owner."""
    if owner == FREE or not seeds.cuts[r]:
        return owner == FREE
    agreement = 0.0
    for b in range(seeds.effect.shape[1]):
        agreement += seeds.effect[r, b] * seeds.effect[owner, b]
    own_size = seeds.last[r] - seeds.first[r]
    return agreement < 0 and own_size < seeds.last[owner] - seeds.first[owner]


@step
def _estimate(
    seeds: Seeds,
    r: int,
    sites: Profile,
    owner: np.ndarray,
    first: int,
    last: int,
    effect: np.ndarray,
) -> float:
    """Write the ``effect`` of the open sites. Returns its size in the seed's own direction."""
    along = length = 0.0
    for b in range(len(effect)):
        score = information = 0.0
        for i in range(first, last):
            if _is_open(seeds, r, owner[i]):
                score += sites.score[i, b]
                information += sites.information[i, b]
        effect[b] = score / information
        along += effect[b] * seeds.effect[r, b]
        length += seeds.effect[r, b] * seeds.effect[r, b]
    return along / sqrt(length)


@step
def _gain(sites: Profile, effect: np.ndarray, i: int) -> float:
    """The log of how much likelier site i is with the effect than without."""
    gain = 0.0
    for b in range(len(effect)):
        gain += effect[b] * (sites.score[i, b] - effect[b] * sites.information[i, b] / 2)
    return gain


@step
def _best_run(
    seeds: Seeds,
    r: int,
    sites: Profile,
    owner: np.ndarray,
    effect: np.ndarray,
    first: int,
    last: int,
) -> tuple[int, int]:
    """The run whose open sites gain the most."""
    best = total = 0.0
    start = best_first = first
    best_last = last
    for i in range(first, last):
        if _is_open(seeds, r, owner[i]):
            total += _gain(sites, effect, i)
        if total <= 0:
            total, start = 0.0, i + 1
        elif total > best:
            best, best_first, best_last = total, start, i + 1
    return best_first, best_last


@step
def _extend(
    seeds: Seeds,
    r: int,
    sites: Profile,
    owner: np.ndarray,
    effect: np.ndarray,
    edge: int,
    way: int,
) -> int:
    """Walk on from the site ``edge``, and return the site at which the gains peak."""
    best = total = 0.0
    i = edge + way
    while 0 <= i < len(owner) and total > best - _DROP * seeds.noise[r]:
        near = abs(sites.loci[i] - sites.loci[i - way]) <= seeds.max_gap[r]
        if not (near and _is_open(seeds, r, owner[i])):
            break
        total += _gain(sites, effect, i)
        if total > best:
            best, edge = total, i
        i += way
    return edge
