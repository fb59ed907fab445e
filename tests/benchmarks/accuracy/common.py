"""What the accuracy tables share."""

import numpy as np

SEEDS = range(100, 105)


def best_sensitivity(rank, truth):
    """That of the longest top list (lowest rank first) whose true FDR is at most 5%."""
    hits = np.cumsum(np.asarray(truth)[np.argsort(np.asarray(rank), kind="stable")])
    return hits[hits >= 0.95 * np.arange(1, len(hits) + 1)].max(initial=0) / max(hits[-1], 1)
