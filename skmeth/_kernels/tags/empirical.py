"""The empirical model of tag counts.

A site's depth is inferred from its MspI tags alone, under a learned prior: HpaII libraries share
their levels, so letting them vote would mistake methylation for shallowness. Its HpaII tags are
then negative binomial with mean c depth (1 - level), overdispersed by what remains unknown about
the depth and by the discordance between libraries (section 3.5 of Wu et al.).
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from .. import posterior
from ..mixture import Mixture, fit_mixture
from ..numerics import compiled, distinct
from ..posterior import FIELDS, LOG_LIKELIHOOD, N_NODES

MAX_DETECTION_LIMIT = 100  # the counts under it are summed one by one


class Sites(NamedTuple):
    """One library's sites, region by region. A site of depth 0 is unusable, and is skipped."""

    hpaii: np.ndarray
    depth: np.ndarray  # the posterior mean, given the MspI tags
    uncertainty: np.ndarray  # its squared coefficient of variation
    offsets: np.ndarray
    limit: int  # an HpaII count of 0 means fewer than this


def learn_depths(mspi: np.ndarray, limit: int) -> Mixture:
    """The distribution of a control's counts: Poisson, around depths that are a mix of gammas."""
    values, frequencies = np.unique(mspi[mspi > 0] if limit > 1 else mspi, return_counts=True)
    if not len(values):
        return Mixture(np.ones(1), np.ones(1), np.ones(1))
    fit = fit_mixture(values, frequencies, 2, overdispersed=True, floor=values[0], tol=0.05)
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
    return Sites(hpaii, (mean * usable)[index], (variance / mean**2)[index], offsets, limit)


@compiled
def region_log_likelihood(
    sites: Sites, region: int, discordance: float, cut: np.ndarray, out: np.ndarray
) -> None:
    """log P(a region's HpaII tags | its MspI tags) at each value of cut = c (1 - level)."""
    out.fill(0.0)
    tags, constant = 0, 0.0
    for i in range(sites.offsets[region], sites.offsets[region + 1]):
        y = sites.hpaii[i]
        if sites.depth[i] == 0:
            continue
        size = 1 / ((1 + sites.uncertainty[i]) * (1 + discordance) - 1)
        scale = sites.depth[i] / size
        for q in range(len(cut)):
            out[q] -= (y + size) * np.log(1 + scale * cut[q])
        if y > 0:
            tags += y
            constant += lgamma(y + size) - lgamma(size) - lgamma(y + 1) + y * np.log(scale)
        elif sites.limit > 1:
            for q in range(len(cut)):
                odds = scale * cut[q] / (1 + scale * cut[q])
                term = below = 1.0  # P(count) / P(0), and its sum over the counts under the limit
                for count in range(1, sites.limit):
                    term *= odds * (size + count - 1) / count
                    below += term
                out[q] += np.log(below)
    if tags:
        for q in range(len(cut)):
            out[q] += tags * np.log(max(cut[q], 1e-300)) + constant


@compiled
def empirical_posterior(
    sites: Sites, factor: float, discordance: float, prior: np.ndarray, coverage: float
) -> np.ndarray:
    """Regions x FIELDS for one library, whose levels have the density ``prior``."""
    out = np.empty((len(sites.offsets) - 1, len(FIELDS)))
    level, cut = np.empty(N_NODES), np.empty(N_NODES)
    log_likelihood, mass = np.empty(N_NODES), np.empty(N_NODES)
    for region in range(len(out)):
        low, high, tight = 0.0, 1.0, False
        while not tight:
            posterior.place_nodes(low, high, level)
            for q in range(N_NODES):
                cut[q] = factor * (1 - level[q])
            region_log_likelihood(sites, region, discordance, cut, log_likelihood)
            low, high, tight = posterior.close_in(low, high, log_likelihood)

        peak = posterior.weigh(low, high, log_likelihood, mass)
        for q in range(N_NODES):
            mass[q] *= prior[posterior.prior_bin(low, high, q)]
        total = posterior.summarise(low, high, level, mass, coverage, out[region])
        out[region, LOG_LIKELIHOOD] = np.log(total) + peak
    return out
