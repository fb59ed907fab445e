"""False discovery rates. NaN marks what was not tested, and does not count."""

import numpy as np
from scipy import stats


def bayesian_qvalues(probability: np.ndarray) -> np.ndarray:
    """(C1), by item: the mean of 1 - P over the shortest top list that holds it and its ties.

    ``qvalue <= fdr`` is Hu et al.'s equation 11, with the list's length as its denominator.
    """
    tested = ~np.isnan(probability)
    error, group, size = np.unique(1 - probability[tested], return_inverse=True, return_counts=True)
    qvalue = np.full(len(probability), np.nan)
    qvalue[tested] = (np.cumsum(error * size) / np.cumsum(size))[group]
    return qvalue


def benjamini_hochberg(pvalue: np.ndarray) -> np.ndarray:
    """(C2), by item."""
    tested = ~np.isnan(pvalue)
    qvalue = np.full(len(pvalue), np.nan)
    qvalue[tested] = stats.false_discovery_control(pvalue[tested])
    return qvalue
