"""A library's size factor c, how well it is known, and what that does to its levels.

Counts show only cut = c (1 - level). c is pinned by the one thing known beforehand: no cut
exceeds it, and unmethylated regions gather just under it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import interpolate, special

from skmeth._kernels.posterior import LEVEL, LOWER, STD, UPPER
from skmeth._kernels.tags.cuts import Tabulator
from skmeth._kernels.tags.depths import Sites
from skmeth._kernels.tags.discordance import MAX_STEP, best_step, log_prior, to_discordance
from skmeth._kernels.tags.genomes import GENOMES, TAIL
from skmeth._kernels.tags.weights import fit_weights

MIN_REGIONS = 30  # with a control, and with HpaII tags, to estimate a size factor
MAX_LOG_SD = 0.25  # beyond this, the counts do not fix it

# Both grids are in units of the library's mean cut.
_CUTS = 0.25 * np.sinh(0.04 * np.maximum(np.arange(92), 0.05)) ** 2
_LOG_FACTORS = 0.06 * np.arange(-6, 68)
_FINE_LOG_FACTORS = np.linspace(_LOG_FACTORS[0], _LOG_FACTORS[-1], 1000)

_STRIDE = 0.25  # between the steps of discordance that are summed over
_RULED_OUT = 12.0  # nats under the best step
_FREE_PSEUDO_REGIONS = np.full(len(_CUTS), 0.01)


class SizeFactorFit(NamedTuple):
    value: float = np.nan
    log_sd: float = np.nan
    converged: bool = True


def estimate_size_factor(sites: Sites) -> SizeFactorFit:
    """The posterior centre of c (T18) and the SD of its log (T19), from one library's sites."""
    hpaii = np.add.reduceat(sites.hpaii, sites.offsets[:-1])
    depth = np.add.reduceat(sites.depth, sites.offsets[:-1])
    seen = hpaii > 0
    if seen.sum() < MIN_REGIONS:
        return SizeFactorFit()
    cuts = hpaii / depth
    highest_cut = np.quantile(cuts[seen], 0.99)
    mean_cut = np.minimum(cuts, highest_cut).mean()

    steps = _plausible_steps(Tabulator(sites, mean_cut * _CUTS, highest_cut))
    log_posterior = np.full((len(GENOMES), len(_LOG_FACTORS)), -np.inf)
    converged = True
    for step in steps:
        for row, genome, kinds in zip(log_posterior, GENOMES, _kinds_on_cuts(), strict=True):
            fit = fit_weights(step.classes @ kinds, step.sizes, genome.pseudo_regions)
            np.logaddexp(row, fit.log_evidence + step.offset + genome.log_odds, out=row)
            converged &= fit.converged
    log_factor, log_sd = _summarise(log_posterior)
    return SizeFactorFit(float(mean_cut * np.exp(log_factor)), log_sd, converged)


def widen(summaries: np.ndarray, log_sd: float, probability: float) -> None:
    """Add the uncertainty of c to SDs and intervals (T21), in place in regions x SUMMARY."""
    if not log_sd:
        return
    uncut = 1 - summaries[:, LEVEL]
    variance = summaries[:, STD] ** 2
    variance += (variance + uncut**2) * np.expm1(log_sd**2)
    summaries[:, STD] = np.minimum(np.sqrt(variance), 0.5)  # no level can vary by more

    ends = np.log(np.maximum(1 - summaries[:, [LOWER, UPPER]], 1e-300))
    centre = np.clip(np.log(np.maximum(uncut, 1e-300)), ends[:, 1], ends[:, 0])[:, None]
    reach = np.hypot(ends - centre, special.ndtri((1 + probability) / 2) * log_sd)
    summaries[:, [LOWER, UPPER]] = 1 - np.exp(np.minimum(centre + reach * [1, -1], 0))


class _Step(NamedTuple):
    """The counts at one step of discordance."""

    log_likelihood: float  # if the cuts may have any distribution
    classes: np.ndarray
    sizes: np.ndarray
    offset: float  # what turns the log-likelihood of the classes into a log posterior


def _plausible_steps(tabulate: Tabulator) -> list[_Step]:
    """Evenly spaced steps, outwards from the best, until no distribution of cuts could fit.

    Regions of several sites leave one or two. Single sites leave many, as their noise might as
    well be a spread of levels.
    """
    last = None  # the masses at the step before, which are a good start

    @cache
    def at(step: float) -> _Step:
        nonlocal last
        table = tabulate(to_discordance(step))
        last = fit_weights(table.classes[None], table.sizes, _FREE_PSEUDO_REGIONS, last).weights
        masses = last[0]
        value = table.log_likelihood(masses)
        offset = value - table.class_log_likelihood(masses) + log_prior(step)
        return _Step(value, table.classes, table.sizes, offset)

    best = best_step(lambda step: at(step).log_likelihood)
    steps = [at(best)]
    for stride in (-_STRIDE, _STRIDE):
        step = best + stride
        while 0 <= step <= MAX_STEP:
            if at(step).log_likelihood < at(best).log_likelihood - _RULED_OUT:
                break
            steps.append(at(step))
            step += stride
    return steps


@cache
def _kinds_on_cuts() -> list[np.ndarray]:
    """For each sort of genome, size factors x cuts x kinds."""
    return [
        np.array([genome.on_cuts(_CUTS / factor) for factor in np.exp(_LOG_FACTORS)])
        for genome in GENOMES
    ]


def _summarise(log_posterior: np.ndarray) -> tuple[float, float]:
    """The centre of log c and its SD, from the posterior on sorts of genome x size factors."""
    smooth = interpolate.Akima1DInterpolator(_LOG_FACTORS, log_posterior, axis=1, method="makima")
    posterior = special.softmax(smooth(_FINE_LOG_FACTORS))
    below = np.cumsum(posterior.sum(0))
    low, *middle, high = np.interp(np.linspace(0.05, 0.95, 10), below, _FINE_LOG_FACTORS)
    counting = (high - low) / (2 * special.ndtri(0.95))
    unknowable = posterior.sum(1) @ [genome.log_sd**2 for genome in GENOMES]
    # What lies against an end of the grid might lie anywhere beyond it.
    inside = np.diff(np.interp(_LOG_FACTORS[[1, -2]], _FINE_LOG_FACTORS, below))[0]
    unknowable += (1 - inside) * TAIL.log_sd**2
    return float(np.mean(middle)), float(np.sqrt(counting**2 + unknowable))
