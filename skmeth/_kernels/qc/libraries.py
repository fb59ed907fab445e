"""Whether a library falls far short of its fellows: (Q15)."""

import numpy as np
from scipy import stats

_FEWEST_FELLOWS = 3  # for a group to have a usual value of its own
_SHALLOW = 1 / 20  # of the usual reads. Sound libraries of one study often differ tenfold
_SPREADS = 3  # robust SDs of the log reads, which in single cells are wide


def usual_values(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """(Q15): the median of all samples, or that of a sample's own group if that is lower."""
    known = values > 0
    usual = np.full(len(values), _middle(values[known]) if known.any() else np.nan)
    for g in np.unique(group[group >= 0]):
        members = group == g
        if (members & known).sum() >= _FEWEST_FELLOWS:
            usual[members] = np.minimum(usual[members], _middle(values[members & known]))
    return usual


def is_shallow(reads: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(Q15), for each sample. Some must have reads."""
    logs = np.log(reads[reads > 0])
    above = logs[logs >= _middle(logs)] - _middle(logs)  # those below would widen their own limit
    spread = np.quantile(above, 0.5, method="lower") / stats.norm.ppf(0.75)
    return reads < usual * min(_SHALLOW, np.exp(-_SPREADS * spread))


def _middle(values: np.ndarray) -> float:
    """The upper median, which is sound even if half of the libraries failed."""
    return float(np.quantile(values, 0.5, method="higher"))
