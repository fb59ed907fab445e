"""Wu et al.'s estimators, for their model (T1)."""

import numpy as np
from scipy.special import gammaln

from skmeth._kernels import posterior
from skmeth._kernels.distributions import ratio
from skmeth._kernels.elementary import log
from skmeth._kernels.loops import loop
from skmeth._kernels.numerics import distinct
from skmeth._kernels.posterior import LOG_LIKELIHOOD, N_NODES, SUMMARY
from skmeth._kernels.rows import zero_rows
from skmeth._kernels.tags.depth_prior import add_smooth_term


def truncated_proportion(hpaii: np.ndarray, mspi: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """(T2), from regions' summed tags and size factors, whose shapes broadcast."""
    return np.maximum(1 - ratio(hpaii, factor * mspi), 0)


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
    _fill_summaries(hpaii, mspi, offsets, factor, table, probability, zero_rows(6, N_NODES), out)
    index, (y, x) = distinct(hpaii, mspi)
    constant = gammaln(np.maximum(x + y, 1)) - gammaln(np.maximum(x, 1)) - gammaln(y + 1)
    out[:, LOG_LIKELIHOOD] += np.add.reduceat(constant[index], offsets[:-1])
    return out


@loop
def _fill_summaries(
    hpaii: np.ndarray,
    mspi: np.ndarray,
    offsets: np.ndarray,
    factor: float,
    table: np.ndarray,
    probability: float,
    room: np.ndarray,
    out: np.ndarray,
) -> None:
    """``room`` starts as zeros."""
    level, log_rate, log_likelihood, mass = room[0], room[1], room[2], room[3]
    log_unit_rate, control = room[4, :1], room[5, :1]  # for the smooth terms of the MspI tags alone
    for region in range(len(out)):
        sites = range(offsets[region], offsets[region + 1])
        x = y = 0
        control[0] = 0.0
        for i in sites:
            x += mspi[i]
            y += hpaii[i]
            add_smooth_term(table, mspi[i], log_unit_rate, control)
        if x == 0:
            continue

        low, high = 0.0, 1.0
        tight = False
        while not tight:
            posterior.place_nodes(low, high, level)
            for q in range(N_NODES):
                cut = factor * max(1 - level[q], 1e-30)
                log_rate[q] = log(1 + cut)
                log_likelihood[q] = y * log(cut) - (x + y) * log_rate[q]
            for i in sites:
                add_smooth_term(table, mspi[i] + hpaii[i], log_rate, log_likelihood)
            low, high, tight = posterior.close_in(low, high, log_likelihood)

        peak = posterior.weigh(low, high, log_likelihood, mass)
        total = posterior.summarise(low, high, level, mass, probability, out[region])
        out[region, LOG_LIKELIHOOD] = np.log(total) + peak - control[0]
