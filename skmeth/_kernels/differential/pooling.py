"""Pool sites, each compared with itself: (D17) to (D19) in docs/methods/differential.md.

Counts are m samples x s sites here, as in a block, and ``bounds`` (r + 1,) delimits r regions.
"""

import numpy as np
from scipy import special

from skmeth._kernels.differential.glm import Trials
from skmeth._kernels.differential.sites import TYPICAL_DISPERSION

_ROUNDS = 5  # each at least halves the error where two samples share every site
_SPECK = 1e-9  # of a trial: it keeps every ratio finite, and moves none


def pool_sites(
    events: np.ndarray,
    trials: np.ndarray,
    factors: np.ndarray,
    bounds: np.ndarray,
    sides: np.ndarray,
) -> Trials:
    """(D17) to (D19): binomial counts (r, m) whose offsets undo each sample's choice of sites.

    ``factors`` (m,) multiply each sample's odds, and ``sides`` (m,) numbers the groups.
    """
    share = events / np.maximum(trials, 1)
    weight = trials / (1 + TYPICAL_DISPERSION * (trials - 1))
    balanced = _balanced(weight, sides)
    weight *= balanced > 0
    alike = _shares_if_alike(share, weight, factors)
    correction = _site_effects(share - alike, weight, bounds)

    total = _sum(balanced, bounds)
    covered = total > 0
    total[~covered] = 1
    observed = _sum(balanced * share, bounds) / total
    size = total**2 / np.where(covered, _sum(balanced**2 / np.maximum(trials, 1), bounds), np.inf)
    expected = np.where(covered, _sum(balanced * alike, bounds) / total, 0.5)
    # The correction is linear, so it is kept from going over half of the way to 0 or 1.
    shift = _sum(balanced * correction, bounds) / total
    expected += np.clip(shift, -expected / 2, (1 - expected) / 2)

    overall_events = (size * expected).sum(0)
    overall_rest = factors @ (size * (1 - expected))
    overall = np.log(np.where(covered.any(0), overall_events, 1) / np.maximum(overall_rest, 1e-300))
    offset = np.where(covered, special.logit(expected) - overall, 0)
    pooled = Trials.of(size * np.minimum(observed, 1), size, offset)
    return pooled._replace(absorbed=_absorbed(weight, balanced, total, size, bounds))


def _absorbed(
    weight: np.ndarray,
    balanced: np.ndarray,
    total: np.ndarray,
    size: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """A sample's expected share rests on the levels of its sites, which hold its own reads."""
    by_site = weight.sum(0) + _SPECK
    noise = 1 / by_site - np.repeat(1 / _sum(by_site, bounds), np.diff(bounds))
    by_sample = _sum(balanced**2 * noise, bounds) / total**2
    return (size * by_sample).sum(0) / (size.sum(0) + _SPECK)


def _sum(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, bounds[:-1], axis=-1)


def _balanced(weight: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """A cell counts as far as the other groups cover its site."""
    by_side = np.eye(sides.max() + 1)[:, sides] @ weight
    others = (1 - np.eye(len(by_side))) @ by_side
    return weight * (others / (by_side.sum(0) + _SPECK))[sides]


def _shares_if_alike(share: np.ndarray, weight: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Each cell's mean if all samples had the site's one level."""
    events = weight * share
    rest = weight - events
    odds = (events.sum(0) + _SPECK) / (factors @ rest + _SPECK)
    if np.ptp(factors) == 0:  # that was exact
        return factors[0] * odds / (1 + factors[0] * odds)
    for _ in range(_ROUNDS):
        damping = 1 / (1 + factors[:, None] * odds)
        odds = ((events * damping).sum(0) + _SPECK) / (factors @ (rest * damping) + _SPECK)
    return special.expit(np.log(factors)[:, None] + np.log(odds))


def _site_effects(residual: np.ndarray, weight: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """What each site's level (s,) is out by, as it holds the departures of those who cover it."""
    weighted = weight * residual
    by_site = weighted.sum(0)
    by_sample = _sum(weighted, bounds)
    site_weight = weight.sum(0) + _SPECK
    sample_weight = _sum(weight, bounds) + _SPECK
    sites = np.zeros(weight.shape[1])
    for _ in range(_ROUNDS):
        samples = (by_sample - _sum(weight * sites, bounds)) / sample_weight
        spread_out = np.repeat(samples, np.diff(bounds), axis=1)
        sites = (by_site - np.einsum("ji,ji->i", weight, spread_out)) / site_weight
    return sites
