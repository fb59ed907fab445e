"""Pool sites, each compared with itself: (D17) to (D19) in docs/methods/differential.md.

The c cells of s sites become u cells of r regions, which ``bounds`` (r + 1,) delimits.
"""

import numpy as np
from scipy import sparse, special

from skmeth._kernels.differential.cover import Cover
from skmeth._kernels.differential.trials import TYPICAL_DISPERSION, Trials, batch_spans

_ROUNDS = 5  # each at least halves the error where two samples share every site
_SPECK = 1e-9  # of a trial: it keeps every ratio finite, and moves none


def pool_sites(data: Trials, factors: np.ndarray, bounds: np.ndarray, sides: np.ndarray) -> Trials:
    """(D17) to (D19): binomial counts whose offsets undo each sample's choice of sites.

    ``factors`` (m,) multiply each sample's odds, and ``sides`` (m,) numbers the groups.
    """
    parts = []
    for span in batch_spans(data.cover.starts[bounds]):
        own = bounds[span.start : span.stop + 1]
        parts.append(_pool(data.take(slice(own[0], own[-1])), factors, own - own[0], sides))
    return Trials.join(parts)


def _pool(data: Trials, factors: np.ndarray, bounds: np.ndarray, sides: np.ndarray) -> Trials:
    data = data.keep(data.cover.repeat(shared_sites(data, sides)))
    cover = data.cover
    pooled, unit = cover.merge(bounds)
    into_units = Cover(cover.starts, unit, len(pooled.sample))  # sites x u
    share = data.events / data.trials
    weight = data.trials / (1 + TYPICAL_DISPERSION * (data.trials - 1))
    site_weight = cover.sum(weight) + _SPECK
    balanced = _balanced(cover, weight, site_weight, sides)
    alike = _shares_if_alike(cover, share, weight, factors)
    correction = _site_effects(into_units.matrix(weight), into_units, weight * (share - alike))

    add = into_units.by_sample
    total, squares = add(balanced), balanced**2
    observed = add(balanced * share) / total
    size = total**2 / add(squares / data.trials)
    expected = add(balanced * alike) / total
    # The correction is linear, so it is kept from going over half of the way to 0 or 1.
    shift = correction @ into_units.matrix(balanced) / total
    expected += np.clip(shift, -expected / 2, (1 - expected) / 2)

    overall_events = pooled.repeat(pooled.sum(size * expected))
    overall_rest = pooled.repeat(pooled.sum(factors[pooled.sample] * size * (1 - expected)))
    offset = special.logit(expected) - np.log(overall_events / np.maximum(overall_rest, 1e-300))

    # A sample's expected share rests on the levels of its sites, which hold its own reads.
    region_weight = np.repeat(np.add.reduceat(site_weight, bounds[:-1]), np.diff(bounds))
    own = (1 / site_weight - 1 / region_weight) @ into_units.matrix(squares) / total**2
    absorbed = pooled.sum(size * own) / (pooled.sum(size) + _SPECK)
    found = Trials.of_cells(pooled, size * np.minimum(observed, 1), size, offset)
    return found._replace(absorbed=absorbed)


def shared_sites(data: Trials, sides: np.ndarray) -> np.ndarray:
    """A mask (s,) of the sites in (D17) and (G1): one side alone cannot depart from its site."""
    covered = [part.cover.count_by_side(sides) > 0 for part in data.batches()]
    return np.hstack(covered).sum(0) > 1


def _balanced(
    cover: Cover, weight: np.ndarray, site_weight: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """A cell counts as far as the other groups cover its site."""
    by_side = cover.by_side(weight, sides)
    others = (1 - np.eye(len(by_side))) @ by_side / site_weight
    return weight * others.take((sides * len(cover)).take(cover.sample) + cover.site)


def _shares_if_alike(
    cover: Cover, share: np.ndarray, weight: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Each cell's mean if all samples had the site's one level."""
    events = weight * share
    rest = weight - events
    odds = (cover.sum(events) + _SPECK) / (cover.matrix(rest) @ factors + _SPECK)
    if np.ptp(factors) == 0:  # that was exact
        return cover.repeat(factors[0] * odds / (1 + factors[0] * odds))
    factor = factors.take(cover.sample)
    for _ in range(_ROUNDS):
        damping = 1 / (1 + factor * cover.repeat(odds))
        odds = (cover.sum(events * damping) + _SPECK) / (
            cover.sum(factor * rest * damping) + _SPECK
        )
    return 1 - 1 / (1 + factor * cover.repeat(odds))


def _site_effects(weight: sparse.csr_array, cover: Cover, weighted: np.ndarray) -> np.ndarray:
    """What each site's level (s,) is out by, as it holds the departures of those who cover it."""
    by_site, by_unit = cover.sum(weighted), cover.by_sample(weighted)
    site_weight = cover.sum(weight.data) + _SPECK
    unit_weight = cover.by_sample(weight.data) + _SPECK
    sites = np.zeros(len(cover))
    for _ in range(_ROUNDS):
        units = (by_unit - sites @ weight) / unit_weight
        sites = (by_site - weight @ units) / site_weight
    return sites
