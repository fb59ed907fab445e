"""The empirical model of tag counts: Poisson, with lognormal noise around a site's depth."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.elementary import log
from skmeth._kernels.loops import loop, step
from skmeth._kernels.posterior import LOG_LIKELIHOOD, N_NODES, SUMMARY
from skmeth._kernels.rows import zero_rows
from skmeth._kernels.tags.depths import Sites
from skmeth._kernels.tags.lognormal import add_log_below, add_log_pmf

_ROOM = 6  # rows of nodes that the work on a region takes


@step
def add_site(
    sites: Sites,
    site: int,
    discordance: float,
    log_cut: np.ndarray,
    room: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add log P(a site's HpaII tags | its MspI tags) of (T9) to ``out``, at each cut (cuts).

    ``room`` is two rows as long.
    """
    if sites.depth[site] == 0:
        return
    variance = sites.uncertainty[site] + discordance * discordance
    shift = np.log(sites.depth[site]) - variance / 2
    if sites.hpaii[site] == 0 and sites.limit > 1:
        add_log_below(sites.limit, shift, variance, log_cut, out)
    else:
        add_log_pmf(sites.hpaii[site], shift, variance, log_cut, room, out)


@step
def _weigh_region(
    sites: Sites,
    region: int,
    factor: float,
    discordance: float,
    prior: np.ndarray,
    room: np.ndarray,
) -> tuple[float, float, float]:
    """Write a region's levels and masses into ``room``; its range of nodes, and the log scale."""
    level, mass, log_cut, log_likelihood = room[0], room[1], room[2], room[3]
    low, high = 0.0, 1.0
    tight = False
    while not tight:
        posterior.place_nodes(low, high, level)
        for q in range(N_NODES):
            log_cut[q] = log(factor * max(1 - level[q], 1e-30))
            log_likelihood[q] = 0.0
        for site in range(sites.offsets[region], sites.offsets[region + 1]):
            add_site(sites, site, discordance, log_cut, room[4:], log_likelihood)
        low, high, tight = posterior.close_in(low, high, log_likelihood)

    peak = posterior.weigh(low, high, log_likelihood, mass)
    for q in range(N_NODES):
        mass[q] *= prior[posterior.prior_bin(low, high, q)]
    return low, high, peak


def empirical_posterior(
    sites: Sites, factor: float, discordance: float, prior: np.ndarray, probability: float
) -> np.ndarray:
    """Regions x SUMMARY of (T12) for one library, whose levels have the density ``prior``."""
    out = np.empty((len(sites.offsets) - 1, len(SUMMARY)))
    _fill_summaries(sites, factor, discordance, prior, probability, zero_rows(_ROOM, N_NODES), out)
    return out


@loop
def _fill_summaries(
    sites: Sites,
    factor: float,
    discordance: float,
    prior: np.ndarray,
    probability: float,
    room: np.ndarray,
    out: np.ndarray,
) -> None:
    for region in range(len(out)):
        low, high, peak = _weigh_region(sites, region, factor, discordance, prior, room)
        total = posterior.summarise(low, high, room[0], room[1], probability, out[region])
        out[region, LOG_LIKELIHOOD] = np.log(total) + peak


class Masses(NamedTuple):
    """By region."""

    window: np.ndarray  # regions x 2: the range of the nodes
    mass: np.ndarray  # regions x nodes
    log_likelihood: np.ndarray


def empirical_masses(sites: Sites, factor: float, discordance: float, prior: np.ndarray) -> Masses:
    """The posterior of (T12), node by node."""
    n = len(sites.offsets) - 1
    out = Masses(np.empty((n, 2)), np.empty((n, N_NODES), np.float32), np.empty(n))
    _fill_masses(sites, factor, discordance, prior, zero_rows(_ROOM, N_NODES), out)
    return out


@loop
def _fill_masses(
    sites: Sites,
    factor: float,
    discordance: float,
    prior: np.ndarray,
    room: np.ndarray,
    out: Masses,
) -> None:
    for region in range(len(out.window)):
        low, high, peak = _weigh_region(sites, region, factor, discordance, prior, room)
        total = posterior.total_of(room[1])
        out.window[region, 0], out.window[region, 1] = low, high
        out.log_likelihood[region] = np.log(total) + peak
        for q in range(N_NODES):
            out.mass[region, q] = room[1, q] / total
