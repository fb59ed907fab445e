"""The empirical model of tag counts: Poisson, with lognormal noise around a site's depth."""

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.numerics import compiled
from skmeth._kernels.posterior import LOG_LIKELIHOOD, N_NODES, SUMMARY
from skmeth._kernels.tags.depths import Sites
from skmeth._kernels.tags.lognormal import add_log_below, add_log_pmf


@compiled
def add_site(
    sites: Sites, site: int, discordance: float, log_cut: np.ndarray, out: np.ndarray
) -> None:
    """Add log P(a site's HpaII tags | its MspI tags) of (T9) to ``out``, at each cut (cuts)."""
    if sites.depth[site] == 0:
        return
    variance = sites.uncertainty[site] + discordance**2
    shift = np.log(sites.depth[site]) - variance / 2
    if sites.hpaii[site] == 0 and sites.limit > 1:
        add_log_below(sites.limit, shift, variance, log_cut, out)
    else:
        add_log_pmf(sites.hpaii[site], shift, variance, log_cut, out)


@compiled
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
            log_cut[q] = np.log(factor * max(1 - level[q], 1e-30))
        log_likelihood.fill(0.0)
        for site in range(sites.offsets[region], sites.offsets[region + 1]):
            add_site(sites, site, discordance, log_cut, log_likelihood)
        low, high, tight = posterior.close_in(low, high, log_likelihood)

    peak = posterior.weigh(low, high, log_likelihood, mass)
    for q in range(N_NODES):
        mass[q] *= prior[posterior.prior_bin(low, high, q)]
    return low, high, peak


@compiled
def empirical_posterior(
    sites: Sites, factor: float, discordance: float, prior: np.ndarray, probability: float
) -> np.ndarray:
    """Regions x SUMMARY of (T12) for one library, whose levels have the density ``prior``."""
    out = np.empty((len(sites.offsets) - 1, len(SUMMARY)))
    room = np.empty((4, N_NODES))
    for region in range(len(out)):
        low, high, peak = _weigh_region(sites, region, factor, discordance, prior, room)
        total = posterior.summarise(low, high, room[0], room[1], probability, out[region])
        out[region, LOG_LIKELIHOOD] = np.log(total) + peak
    return out


@compiled
def empirical_masses(
    sites: Sites, factor: float, discordance: float, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By region, (T12) as a range of nodes and their masses, and the log-likelihood."""
    n_regions = len(sites.offsets) - 1
    window = np.empty((n_regions, 2))
    mass = np.empty((n_regions, N_NODES), np.float32)
    log_likelihood = np.empty(n_regions)
    room = np.empty((4, N_NODES))
    for region in range(n_regions):
        low, high, peak = _weigh_region(sites, region, factor, discordance, prior, room)
        total = room[1].sum()
        window[region, 0], window[region, 1] = low, high
        log_likelihood[region] = np.log(total) + peak
        for q in range(N_NODES):
            mass[region, q] = room[1, q] / total
    return window, mass, log_likelihood
