"""Wu et al.'s estimators, for their model (T1)."""

from math import lgamma

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.distributions import ratio
from skmeth._kernels.numerics import compiled
from skmeth._kernels.posterior import LOG_LIKELIHOOD, N_NODES, SUMMARY
from skmeth._kernels.tags.depth_prior import add_smooth_term


def truncated_proportion(hpaii: np.ndarray, mspi: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """(T2), from regions' summed tags and size factors, whose shapes broadcast."""
    return np.maximum(1 - ratio(hpaii, factor * mspi), 0)


@compiled
def hierarchical_posterior(
    hpaii: np.ndarray,
    mspi: np.ndarray,
    offsets: np.ndarray,
    factor: float,
    table: np.ndarray,
    probability: float,
) -> np.ndarray:
    """Regions x SUMMARY of (T6), from one library's tags (sites); ``table`` is ``depth_table()``.

    The log-likelihood reported is that of the HpaII tags given the MspI tags.
    """
    out = np.full((len(offsets) - 1, len(SUMMARY)), np.nan)
    level = np.empty(N_NODES)
    log_rate = np.empty(N_NODES)
    log_likelihood = np.empty(N_NODES)
    mass = np.empty(N_NODES)
    unit_rate = np.zeros(1)
    control = np.empty(1)  # the smooth terms of the MspI tags alone
    for region in range(len(out)):
        sites = range(offsets[region], offsets[region + 1])
        x = y = 0
        constant = control[0] = 0.0
        for i in sites:
            x += mspi[i]
            y += hpaii[i]
            constant += lgamma(max(mspi[i] + hpaii[i], 1)) - lgamma(max(mspi[i], 1))
            constant -= lgamma(hpaii[i] + 1)
            add_smooth_term(table, mspi[i], unit_rate, control)
        if x == 0:
            continue

        low, high = 0.0, 1.0
        tight = False
        while not tight:
            posterior.place_nodes(low, high, level)
            for q in range(N_NODES):
                cut = factor * max(1 - level[q], 1e-300)
                log_rate[q] = np.log(1 + cut)
                log_likelihood[q] = y * np.log(cut) - (x + y) * log_rate[q]
            for i in sites:
                add_smooth_term(table, mspi[i] + hpaii[i], log_rate, log_likelihood)
            low, high, tight = posterior.close_in(low, high, log_likelihood)

        peak = posterior.weigh(low, high, log_likelihood, mass)
        total = posterior.summarise(low, high, level, mass, probability, out[region])
        out[region, LOG_LIKELIHOOD] = np.log(total) + peak + constant - control[0]
    return out
