"""Wu et al.'s proportion (section 3.6), with its binomial variance."""

import numpy as np

from skmeth._kernels.distributions import ratio, wilson_interval


def proportion(
    methylated: np.ndarray, total: np.ndarray, non_conversion: np.ndarray, probability: float | None
) -> dict[str, np.ndarray]:
    """The fields of a summary under (B1), each samples x sites, given samples x 1 rates."""

    def corrected(share: np.ndarray) -> np.ndarray:
        return np.maximum(share - non_conversion, 0) / (1 - non_conversion)

    share = ratio(methylated, total)
    summary = {
        "level": corrected(share),
        "std": np.sqrt(ratio(share * (1 - share), total)) / (1 - non_conversion),
        # With no prior knowledge of the share, every count from 0 to n is as likely as another.
        "log_likelihood": np.where(total > 0, -np.log1p(total), np.nan),
    }
    if probability is not None:
        summary["lower"], summary["upper"] = map(
            corrected, wilson_interval(share, total, probability)
        )
    return summary
