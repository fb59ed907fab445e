"""A size factor from sites that are known to be unmethylated: (T20) in docs/methods/tags.md."""

import numpy as np
from scipy import optimize, stats

from skmeth._kernels.distributions import ratio
from skmeth._kernels.tags.size_factors import SizeFactorFit

# A few anchors cannot show how far they scatter, so some imagined ones are added.
_PSEUDO_ANCHORS = 2
_PRIOR_DISCORDANCE = 0.33  # the root mean square of the prior (T16)


def anchored_size_factor(hpaii: np.ndarray, mspi: np.ndarray, limit: int = 1) -> SizeFactorFit:
    """The ratio of tags at unmethylated sites (both are sites), and its error (T20).

    A count of 0 means fewer than ``limit``.
    """
    if limit > 1:
        hpaii, mspi = hpaii[mspi >= limit], mspi[mspi >= limit]
    seen, control = float(hpaii.sum()), float(mspi.sum())
    if not (seen and control):
        return SizeFactorFit()
    tags = _with_hidden_tags(hpaii, mspi, limit)
    total = float(tags.sum())

    weights = mspi / control
    concentration = weights @ weights
    counting = 1 / seen + 1 / control
    expected = counting + _PRIOR_DISCORDANCE**2 * concentration
    scatter = ((tags / total - weights) ** 2).sum()
    n_anchors = 1 / concentration
    variance = (_PSEUDO_ANCHORS * expected + n_anchors * scatter) / (
        _PSEUDO_ANCHORS + n_anchors - 1
    )
    imputing = (_PRIOR_DISCORDANCE * (1 - seen / total)) ** 2
    return SizeFactorFit(total / control, float(np.sqrt(max(variance, counting) + imputing)))


def _with_hidden_tags(hpaii: np.ndarray, mspi: np.ndarray, limit: int) -> np.ndarray:
    """Each zero becomes its mean under the limit, at the size factor that the result gives."""
    tags = hpaii.astype(float)
    hidden = hpaii == 0
    if limit == 1 or not hidden.any():
        return tags
    depth = mspi[hidden]
    seen, control = tags.sum(), mspi.sum()

    def means(factor: float) -> np.ndarray:
        chance = 1 / (1 + factor)
        under = stats.nbinom.cdf(limit - 1, depth, chance)
        mean = ratio(factor * depth * stats.nbinom.cdf(limit - 2, depth + 1, chance), under)
        return np.nan_to_num(mean, nan=limit - 1)  # where the chance underflows

    def surplus(factor: float) -> float:
        return factor * control - seen - means(factor).sum()

    factor = optimize.brentq(surplus, seen / control / 2, (seen + limit * len(depth)) / control)
    tags[hidden] = means(factor)
    return tags
