"""The differences that libraries alone can make: (D14) to (D16) in docs/methods/differential.md."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.differential.design import Regression, solver
from skmeth._kernels.differential.dispersion import exposure
from skmeth._kernels.differential.trials import TYPICAL_DISPERSION, Trials
from skmeth._kernels.distributions import ratio

Z_95 = float(special.ndtri(0.975))

# The most that a gap at one end is put down to the libraries; the rest is taken as biology.
_MAX_SHIFT = 0.05  # failed conversion, or a wrong size factor
_MAX_LOSS = 0.03  # of methylated cytosines to conversion

# The ends of a small panel are the very sites under test, so their gap may well be the effect.
_FEW_SITES = 100
_PASSING_SHIFT = 0.02  # the most by which libraries that converted acceptably differ

_END_SHARE = 0.1  # about the share of a mammal's CpGs that are unmethylated
_GAP_FACTOR = 2.0  # the ends are the loci that convert best, and others differ by more
_MAX_RESISTANCE = 3.0  # a locus higher than this many floors is taken to be methylated
_VAGUE_LOG_SD = 0.15  # at this, a region must lose a third of its tags before it can be called
_SURE_SITES = 1000  # a hundred at each end

# Most differences that matter exceed this share of the range of the rates. A smaller one must stand
# out by so many standard errors more.
_SMALL_SHARE = 0.04
_EXTRA_ERRORS = 2.0


class Ends(NamedTuple):
    """Each sample's rate (m,) where all the others' are lowest, and highest. NaN without data."""

    floor: np.ndarray
    ceiling: np.ndarray


class Bias(NamedTuple):
    """What the libraries do to the rate of each of the k scenarios. Arrays are (k,)."""

    at_floor: np.ndarray  # the shift of a rate of 0
    at_ceiling: np.ndarray  # and of a rate of 1
    log_sd: np.ndarray  # of its size factors
    best_floor: float  # the lowest of the groups' floors
    floor_limit: float
    ceiling_limit: float
    small: float  # the difference below which more evidence is asked


def measure_ends(data: Trials, model: Regression, sides: np.ndarray) -> Ends:
    """(D14), from the counts of s sites. ``sides`` (m,) numbers the groups.

    A sample's own counts play no part in choosing its sites, which must be extreme in every group.
    """
    cover, size = data.cover, exposure(data, model)
    present = np.bincount(cover.sample, minlength=len(sides)) > 0
    side_samples = np.bincount(sides, present)
    side_events, side_size = cover.by_side(data.events, sides), cover.by_side(size, sides)
    all_size = side_size.sum(0)
    # Of the other sides, for each side: the sample's own cells are not among them.
    others = (side_samples > 0) & ~np.eye(len(side_samples), dtype=bool)
    highs, lows = _bounds(side_events, side_size)
    highest = [highs[heard].max(0, initial=-np.inf) for heard in others]
    lowest = [lows[heard].min(0, initial=np.inf) for heard in others]

    by_sample = cover.matrix(np.arange(len(size))).tocsc()
    ends = Ends(np.full(len(sides), np.nan), np.full(len(sides), np.nan))
    for j in np.flatnonzero(present):
        own = slice(*by_sample.indptr[j : j + 2])
        side, sites, cells = sides[j], by_sample.indices[own], by_sample.data[own]
        events, exposed = data.events[cells], size[cells]
        high, low = highest[side][sites], lowest[side][sites]
        if side_samples[side] > 1:
            fellows = _bounds(side_events[side, sites] - events, side_size[side, sites] - exposed)
            high, low = np.maximum(high, fellows[0]), np.minimum(low, fellows[1])
        typical_size = (all_size[sites] - exposed) / max(side_samples.sum() - 1, 1)
        weight = 1 / (1 + TYPICAL_DISPERSION * typical_size)
        last = int(_END_SHARE * (len(cells) - 1))
        for end, key in ((ends.floor, high), (ends.ceiling, -low)):
            rank = key.round(9)  # ties stay ties in any order of the samples
            chosen = weight * (rank <= np.partition(rank, last)[last])
            end[j] = ratio(chosen @ events, chosen @ exposed)
    return ends


def _bounds(events: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rate's keys. A pseudo-trial that is unlike the end in question puts deep sites first."""
    return (events + 1) / (size + 1), events / (size + 1)


def scenario_shifts(values: np.ndarray, model: Regression) -> np.ndarray:
    """(D15): the part of each sample's value (m,) that goes with each scenario (k,)."""
    known = np.isfinite(values)
    coefficients = solver(model.matrix[known], model.stratum[known])[0] @ values[known]
    return model.scenarios @ coefficients[-model.n_tested :]


def learn_bias(
    ends: Ends, model: Regression, log_sd: np.ndarray, sides: np.ndarray, n_sites: int
) -> Bias:
    """(D15), from the ends of ``n_sites`` and the log size factors' SD (m,), NaN if unusable."""
    # Only this share of a shift shows at the rates where it was measured.
    floor_share = max(_known_mean(1 - ends.floor), _MAX_SHIFT)
    ceiling_share = max(_known_mean(ends.ceiling), _MAX_SHIFT)
    return Bias(
        at_floor=scenario_shifts(ends.floor, model) / floor_share,
        at_ceiling=scenario_shifts(ends.ceiling, model) / ceiling_share,
        log_sd=np.nan_to_num(_side_means(log_sd, sides, len(model.scenarios))),
        best_floor=float(
            np.nanmin(_side_means(ends.floor, sides, len(model.scenarios)), initial=1)
        ),
        floor_limit=np.interp(n_sites, [_FEW_SITES, _SURE_SITES], [_PASSING_SHIFT, _MAX_SHIFT]),
        ceiling_limit=_MAX_LOSS if model.proportion else _MAX_SHIFT,
        small=_SMALL_SHARE * float(np.clip(_known_mean(ends.ceiling - ends.floor), 0, 1)),
    )


def _side_means(values: np.ndarray, sides: np.ndarray, n_sides: int) -> np.ndarray:
    known = np.isfinite(values)
    sums = np.bincount(sides, np.where(known, values, 0), n_sides)
    return ratio(sums, np.bincount(sides, known, n_sides))


def _known_mean(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else 1.0


def unexplained_floor(ends: Ends, bias: Bias, n_sites: int) -> float:
    """The gap (D15) between floors, if it is sure and too wide to be allowed for; else 0."""
    gap = float(np.ptp(bias.at_floor))
    reaches_zero = (ends.floor < _MAX_SHIFT).any()
    return gap if gap > _MAX_SHIFT and reaches_zero and n_sites >= _SURE_SITES else 0.0


def vague_size_factors(bias: Bias) -> float:
    """The largest SD of a group's log size factors in (D13), if it hides much; else 0."""
    return float(bias.log_sd.max()) if bias.log_sd.max() > _VAGUE_LOG_SD else 0.0


class Contrast(NamedTuple):
    """What each site compares: weights on the scenarios that sum to 0, and their rates (s, k)."""

    weights: np.ndarray
    rates: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        """The same contrast (s,) of other values, (s, k) or (k,)."""
        return np.einsum("...g,...g->...", self.weights, values)

    @property
    def difference(self) -> np.ndarray:
        return self.of(self.rates)

    def side(self, sign: int) -> np.ndarray:
        """The mean rate (s,) of the scenarios whose weights have this sign."""
        weights = np.maximum(sign * self.weights, 0)
        return np.einsum("ig,ig->i", weights, self.rates) / np.einsum("ig->i", weights)


def size_factor_margin(contrast: Contrast, bias: Bias) -> np.ndarray:
    """Half the width (s,) of a 95% interval for the size factors' part in a difference: (D13)."""
    return Z_95 * np.sqrt((contrast.weights * contrast.rates) ** 2 @ bias.log_sd**2)


def library_shift(contrast: Contrast, direction: np.ndarray, bias: Bias) -> np.ndarray:
    """The first two terms of (D16): how far (s,) libraries may move a contrast in a direction."""
    first, second = contrast.side(-1), contrast.side(1)
    rate = (first + second) / 2

    def gap(shift: np.ndarray) -> np.ndarray:
        return _GAP_FACTOR * direction * contrast.of(shift)

    # A locus that resists conversion does so in every library, so the lower rate shows how much.
    lower = np.minimum(first, second)
    resistance = np.clip(lower / max(bias.best_floor, 1e-9), 1, _MAX_RESISTANCE)
    shifted = (1 - rate) * np.clip(resistance * gap(bias.at_floor), 0, bias.floor_limit)
    shifted += rate * np.clip(gap(bias.at_ceiling), 0, bias.ceiling_limit)
    return np.maximum(shifted, size_factor_margin(contrast, bias))


def allowance(contrast: Contrast, deviance: np.ndarray, bias: Bias) -> np.ndarray:
    """(D16): how much (s,) of each difference, in its own direction, may be the libraries'."""
    difference = contrast.difference
    standard_error = np.nan_to_num(ratio(np.abs(difference), np.sqrt(deviance)))
    small = np.minimum(bias.small, _EXTRA_ERRORS * standard_error)
    return np.maximum(library_shift(contrast, np.sign(difference), bias), small)
