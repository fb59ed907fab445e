"""Shrink dispersions across sites, and test with what remains unknown about them.

A site's p-value is the chi-squared tail of its deviance, averaged over the posterior of its
dispersion. With normal errors and a conjugate prior that is exactly limma's moderated F test;
here the prior is learned freely, for each range of methylation.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import interpolate, special, stats

from skmeth._kernels.differential.glm import Design
from skmeth._kernels.differential.sites import compare, profile
from skmeth._kernels.distributions import ratio
from skmeth._kernels.mixture import mixing_weights

# Likelihoods are computed on a coarse grid of log dispersion, and interpolated to a fine one.
_COARSE, _FINE = (np.linspace(np.log(5e-4), np.log(15), n) for n in (8, 37))
_REFINE = interpolate.CubicSpline(_COARSE, np.eye(len(_COARSE)))(_FINE).T
_BUMPS = special.softmax(-0.5 * ((_FINE - _FINE[::2, None]) / 0.5) ** 2, axis=1)
_PSEUDO_SITES = 5 * special.softmax(-0.5 * ((_FINE[::2] - np.log(0.1)) / 1.5) ** 2)
_SITES_PER_STRATUM, _MAX_STRATA = 400, 12


class DispersionPrior(NamedTuple):
    edges: np.ndarray  # of the strata of the pooled rate
    weights: np.ndarray  # strata x fine grid


class Comparison(NamedTuple):
    deviances: np.ndarray  # sites x dispersions
    belief: np.ndarray  # the posterior over those dispersions
    rates: np.ndarray
    centre: np.ndarray
    margin: np.ndarray  # half the width of a 95% interval about the centre
    dispersion: np.ndarray

    def pvalue(self, n_tested: int, excess: np.ndarray) -> np.ndarray:
        """``excess`` is the share of each observed difference that is put to the test."""
        scaled = self.deviances * excess[:, None] ** 2
        if n_tested == 1:  # the same, ten times as fast
            tails = special.erfc(np.sqrt(scaled / 2))
        else:
            tails = special.chdtrc(n_tested, scaled)
        return np.minimum((self.belief * tails).sum(1), 1)


@cache
def _tukey(n_groups: int) -> float:
    """How much wider an interval must be for the most distant pair of so many groups."""
    return 1.0 if n_groups == 2 else stats.studentized_range.ppf(0.95, n_groups, np.inf) / 2.772


def _refined(y: np.ndarray, n: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
    adjusted, information = (each @ _REFINE for each in profile(y, n, design, np.exp(_COARSE)))
    return np.exp(adjusted - adjusted.max(1, keepdims=True)), information


def learn_spread(y: np.ndarray, n: np.ndarray, design: Design, group: np.ndarray) -> np.ndarray:
    """Each sample's group's dispersion, by moments over all sites, as a share of the largest.

    A few tumours would otherwise be judged by the variation among many normal samples.
    """
    exposure = n if design.binomial else n * np.exp(design.offset)
    dispersions = []
    for member in group == np.unique(group)[:, None]:
        events, size = y[:, member], exposure[:, member]
        total, df = size.sum(1, keepdims=True), (size > 0).sum(1) - 1
        rate = events.sum(1, keepdims=True) / total
        variance = size * rate * (1 - rate * design.binomial)
        # E[Pearson's chi-squared] = df + dispersion * slope
        pearson = np.nansum(ratio((events - size * rate) ** 2, variance), axis=1)
        slope = (
            (np.maximum(size - 1, 0) if design.binomial else variance) * (1 - size / total)
        ).sum(1)
        weight = variance.any(1) / (slope + 30 * df + 1)  # so that the deepest do not decide
        dispersions.append((weight @ (pearson - df) + 0.5) / (weight @ slope + 10))
    typical = np.maximum(dispersions, 0) + 0.005
    typical[np.bincount(group) < 2] = typical.max()
    return np.maximum(typical / typical.max(), 0.05)[group]


def learn_prior(y: np.ndarray, n: np.ndarray, rate: np.ndarray, design: Design) -> DispersionPrior:
    """From sites x samples counts, and each site's pooled rate, which stands for its level."""
    varies = (rate > 0) & ((rate < 1) | (not design.binomial))
    y, n, rate = y[varies], n[varies], rate[varies]
    n_strata = np.clip(len(y) // _SITES_PER_STRATUM, 1, _MAX_STRATA)
    edges = np.sort(rate)[np.arange(1, n_strata) * len(y) // n_strata]
    likelihood, stratum = _refined(y, n, design)[0] @ _BUMPS.T, np.searchsorted(edges, rate)
    weights = [
        mixing_weights(likelihood[stratum == k], _PSEUDO_SITES, 100)[0] for k in range(n_strata)
    ]
    return DispersionPrior(edges, weights @ _BUMPS)


def moderated_comparison(
    y: np.ndarray, n: np.ndarray, rate: np.ndarray, design: Design, prior: DispersionPrior
) -> Comparison:
    belief, information = _refined(y, n, design)
    belief *= prior.weights[np.searchsorted(prior.edges, rate)]
    belief /= belief.sum(1, keepdims=True)

    # Fit once, at the dispersion that gives the expected information; scale to the others.
    information = np.exp(information - information[:, :1])
    expected = (belief * information).sum(1, keepdims=True)
    node = np.abs(information - expected).argmin(1)
    scale = information / np.take_along_axis(information, node[:, None], 1)
    deviance, rates, centre, variance = compare(y, n, design, np.exp(_FINE[node]))

    # Satterthwaite's degrees of freedom for the uncertain scale, and Fisher's expansion of t.
    first, second = (belief * scale).sum(1), (belief * scale**2).sum(1)
    per_df = (second / first**2 - 1) / 2
    t = 1.96 + 2.372 * per_df + 2.823 * per_df**2 + 2.556 * per_df**3
    margin = t * _tukey(len(design.scenarios)) * np.sqrt(variance / first)
    return Comparison(
        deviance[:, None] * scale, belief, rates, centre, margin, np.exp(belief @ _FINE)
    )
