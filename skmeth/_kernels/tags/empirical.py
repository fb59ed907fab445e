"""The empirical model of tag counts.

A site's depth is inferred from its MspI tags alone, under a learned prior: HpaII libraries share
their levels, so letting them vote would mistake methylation for shallowness. Its HpaII tags are
then Poisson with mean c depth (1 - level), times lognormal noise of mean 1. The variance of that
is what remains unknown about the depth, plus the discordance between libraries (section 3.5 of
Wu et al.). Gamma noise would be cheaper, but its thin tail misleads the size factor.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.mixture import Mixture, fit_mixture
from skmeth._kernels.numerics import compiled, distinct
from skmeth._kernels.posterior import FIELDS, LOG_LIKELIHOOD, N_NODES
from skmeth._kernels.tags.lognormal import add_log_below, add_log_pmf


class Sites(NamedTuple):
    """One library's sites, region by region. A site of depth 0 is unusable, and is skipped."""

    hpaii: np.ndarray
    depth: np.ndarray  # the posterior mean, given the MspI tags
    uncertainty: np.ndarray  # the variance of its log
    offsets: np.ndarray
    limit: int  # an HpaII count of 0 means fewer than this


def learn_depths(mspi: np.ndarray, limit: int) -> Mixture:
    """The distribution of a control's counts: Poisson, around depths that are a mix of gammas."""
    values, frequencies = np.unique(mspi[mspi > 0] if limit > 1 else mspi, return_counts=True)
    if not len(values):
        return Mixture(np.ones(1), np.ones(1), np.ones(1))
    floor = values[0] if frequencies[0] >= 10 else 0  # a common minimum is a filter, not chance
    fit = fit_mixture(values, frequencies, 2, overdispersed=True, floor=floor, tol=0.05)
    # A few sites cannot show that depths are even.
    return fit.mixture._replace(sizes=1 / (1 / fit.mixture.sizes + 1 / frequencies.sum()))


def infer_depths(
    hpaii: np.ndarray, mspi: np.ndarray, offsets: np.ndarray, prior: Mixture, limit: int
) -> Sites:
    index, (counts,) = distinct(mspi)
    share = prior.posterior(counts)[1]
    shape = prior.sizes + counts[:, None]
    means = shape / (prior.sizes / prior.means + 1)
    mean = (share * means).sum(1)
    variance = (share * (means**2 / shape + (means - mean[:, None]) ** 2)).sum(1)
    # A control that is under the limit may as well have lost the locus altogether.
    usable = (counts > 0) | (limit <= 1)
    return Sites(hpaii, (mean * usable)[index], np.log1p(variance / mean**2)[index], offsets, limit)


@compiled
def region_log_likelihood(
    sites: Sites, region: int, discordance: float, log_cut: np.ndarray, out: np.ndarray
) -> None:
    """log P(a region's HpaII tags | its MspI tags) at each value of cut = c (1 - level)."""
    out.fill(0.0)
    for i in range(sites.offsets[region], sites.offsets[region + 1]):
        if sites.depth[i] == 0:
            continue
        variance = sites.uncertainty[i] + discordance
        shift = np.log(sites.depth[i]) - variance / 2
        if sites.hpaii[i] == 0 and sites.limit > 1:
            add_log_below(sites.limit, shift, variance, log_cut, out)
        else:
            add_log_pmf(sites.hpaii[i], shift, variance, log_cut, out)


@compiled
def empirical_posterior(
    sites: Sites, factor: float, discordance: float, prior: np.ndarray, probability: float
) -> np.ndarray:
    """Regions x FIELDS for one library, whose levels have the density ``prior``."""
    out = np.empty((len(sites.offsets) - 1, len(FIELDS)))
    level, log_cut = np.empty(N_NODES), np.empty(N_NODES)
    log_likelihood, mass = np.empty(N_NODES), np.empty(N_NODES)
    for region in range(len(out)):
        low, high, tight = 0.0, 1.0, False
        while not tight:
            posterior.place_nodes(low, high, level)
            for q in range(N_NODES):
                log_cut[q] = np.log(factor * max(1 - level[q], 1e-30))
            region_log_likelihood(sites, region, discordance, log_cut, log_likelihood)
            low, high, tight = posterior.close_in(low, high, log_likelihood)

        peak = posterior.weigh(low, high, log_likelihood, mass)
        for q in range(N_NODES):
            mass[q] *= prior[posterior.prior_bin(low, high, q)]
        total = posterior.summarise(low, high, level, mass, probability, out[region])
        out[region, LOG_LIKELIHOOD] = np.log(total) + peak
    return out
