"""What the MspI tags say about each site's depth.

HpaII tags play no part: libraries share their levels, so letting them vote would mistake
methylation for shallowness.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.mixture import Mixture, fit_mixture
from skmeth._kernels.numerics import distinct

_FILTERED_SITES = 10  # so many sites on the lowest count are a filter, not the end of a tail
_DEPTH_TOLERANCE = 0.05  # standard errors


class Sites(NamedTuple):
    """One library's sites, region by region. A site of depth 0 is unusable, and is skipped."""

    hpaii: np.ndarray
    depth: np.ndarray  # the posterior mean, given the MspI tags
    uncertainty: np.ndarray  # the variance of its log
    offsets: np.ndarray
    limit: int  # an HpaII count of 0 means fewer than this


class DepthFit(NamedTuple):
    prior: Mixture
    converged: bool


def learn_depths(mspi: np.ndarray, limit: int) -> DepthFit:
    """The two gammas of (T7), from a control's counts (sites)."""
    values, frequencies = np.unique(mspi[mspi > 0] if limit > 1 else mspi, return_counts=True)
    if not len(values):
        return DepthFit(Mixture(np.full(2, 0.5), np.ones(2), np.ones(2)), converged=True)
    floor = values[0] if frequencies[0] >= _FILTERED_SITES else 0
    fit = fit_mixture(values, frequencies, 2, overdispersed=True, floor=floor, tol=_DEPTH_TOLERANCE)
    # A few sites cannot show that depths are even.
    sizes = 1 / (1 / fit.mixture.sizes + 1 / frequencies.sum())
    return DepthFit(fit.mixture._replace(sizes=sizes), fit.converged)


def infer_depths(
    hpaii: np.ndarray, mspi: np.ndarray, offsets: np.ndarray, prior: Mixture, limit: int
) -> Sites:
    """Each site's depth and its uncertainty (T8), from tags (sites) in regions (``offsets``)."""
    index, (counts,) = distinct(mspi)
    share = prior.posterior(counts)[1]
    shape = prior.sizes + counts[:, None]
    means = shape / (prior.sizes / prior.means + 1)
    mean = (share * means).sum(1)
    variance = (share * (means**2 / shape + (means - mean[:, None]) ** 2)).sum(1)
    # A control that is under the limit may as well have lost the locus altogether.
    usable = (counts > 0) | (limit <= 1)
    return Sites(hpaii, (mean * usable)[index], np.log1p(variance / mean**2)[index], offsets, limit)
