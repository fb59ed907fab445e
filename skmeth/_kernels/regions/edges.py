"""From the best windows to regions that do not overlap, with their edges at single sites."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.numerics import compiled

_DROP = 1.5  # in log-likelihood: an edge gives up once the sites beyond are this much against it
_ROUNDS = 2  # the second has the effect of the first one's region, and no longer the window's


class Seeds(NamedTuple):
    """Windows, the best first."""

    first: np.ndarray
    last: np.ndarray
    noise: np.ndarray
    max_gap: np.ndarray


class Profile(NamedTuple):
    """Each site's own test at a noise of 1, as (s, k) arrays, and where the sites are."""

    score: np.ndarray
    information: np.ndarray
    loci: np.ndarray


@compiled
def grow(seeds: Seeds, sites: Profile) -> np.ndarray:
    """(G11): each seed's first and last site (seeds, 2); both 0 if a better one took its sites."""
    n_sites, k = sites.score.shape
    taken = np.zeros(n_sites, np.bool_)
    edges = np.zeros((len(seeds.first), 2), np.int64)
    effect = np.empty(k)
    for r in range(len(edges)):
        first, last = seeds.first[r], seeds.last[r]
        if _any(taken, first, last):
            continue
        for _ in range(_ROUNDS):
            for b in range(k):
                score = information = 0.0
                for i in range(first, last):
                    score += sites.score[i, b]
                    information += sites.information[i, b]
                effect[b] = score / information
            first, last = _best_run(sites, effect, first, last)
            drop = _DROP * seeds.noise[r]
            first = _extend(sites, effect, taken, first, -1, drop, seeds.max_gap[r])
            last = _extend(sites, effect, taken, last - 1, 1, drop, seeds.max_gap[r]) + 1
        taken[first:last] = True
        edges[r, 0], edges[r, 1] = first, last
    return edges


@compiled
def _any(flags: np.ndarray, first: int, last: int) -> bool:
    i = first
    while i < last and not flags[i]:
        i += 1
    return i < last


@compiled
def _gain(sites: Profile, effect: np.ndarray, i: int) -> float:
    """The log of how much likelier site i is with the effect than without."""
    gain = 0.0
    for b in range(len(effect)):
        gain += effect[b] * (sites.score[i, b] - effect[b] * sites.information[i, b] / 2)
    return gain


@compiled
def _best_run(sites: Profile, effect: np.ndarray, first: int, last: int) -> tuple[int, int]:
    best = total = 0.0
    start = best_first = first
    best_last = last
    for i in range(first, last):
        total += _gain(sites, effect, i)
        if total <= 0:
            total, start = 0.0, i + 1
        elif total > best:
            best, best_first, best_last = total, start, i + 1
    return best_first, best_last


@compiled
def _extend(
    sites: Profile,
    effect: np.ndarray,
    taken: np.ndarray,
    edge: int,
    step: int,
    drop: float,
    max_gap: int,
) -> int:
    """Walk on from the site ``edge``, and return the site at which the gains peak."""
    best = total = 0.0
    i = edge + step
    while 0 <= i < len(taken) and not taken[i] and total > best - drop:
        if abs(sites.loci[i] - sites.loci[i - step]) > max_gap:
            break
        total += _gain(sites, effect, i)
        if total > best:
            best, edge = total, i
        i += step
    return edge
