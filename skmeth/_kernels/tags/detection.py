"""Detection limits: pipelines for RAD data write 0 for any count under a floor."""

import numpy as np

MAX_DETECTION_LIMIT = 1000

_OPEN_RANGE = 0.1  # a level is left open when hidden tags could move it by more than this
_STRAYS = 0.002  # the share of counts that may lie under a limit
_MIN_CLIFF = 10  # counts on top of the cliff
_CLIFF_HEIGHT = 30  # times as many as at its foot

# A Poisson count that is expected to be twice a limit of 10 falls short of it once in 200.
CLEAR_OF_LIMIT = 2


def find_detection_limit(counts: np.ndarray) -> int:
    """Where the histogram of counts (any shape) falls off a cliff (T22); else 1, for no limit.

    Deep libraries also lack small counts, but their histogram tapers towards its lower end.
    """
    positive = counts[counts > 0]
    if not 0 < len(positive) < counts.size:
        return 1
    limit = int(np.quantile(positive, _STRAYS, method="lower"))
    edges = limit + max(limit // 3, 1) * np.arange(-1, 4) - 0.5
    below, first, *rest = np.histogram(positive, edges)[0]
    cliff = first >= max(_MIN_CLIFF, max(rest) / 2, _CLIFF_HEIGHT * below)
    return limit if cliff and limit <= MAX_DETECTION_LIMIT else 1


def hidden_tags(hpaii: np.ndarray, limit: int) -> np.ndarray:
    """The most tags that each count (any shape) may hide (T23)."""
    return (hpaii == 0) * (limit - 1)


def leaves_level_open(hidden: np.ndarray, mspi: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Whether regions' hidden tags matter (T23); the shapes broadcast."""
    return hidden > _OPEN_RANGE * factor * mspi
