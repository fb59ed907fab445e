"""Detection limits: pipelines for RAD data write 0 for any count under a floor."""

import numpy as np

MAX_DETECTION_LIMIT = 1000

# A level is left open when the tags that zeros may hide could move it by more than this.
_TOLERANCE = 0.1
_MIN_EVIDENCE, _STRAYS = 10, 0.002


def find_detection_limit(counts: np.ndarray) -> int:
    """The count at which the histogram falls off a cliff, a few strays aside; else 1 (no limit).

    Deep libraries also lack small counts, but their histogram tapers towards its lower end.
    """
    positive = counts[counts > 0]
    if not 0 < len(positive) < counts.size:
        return 1
    limit = int(np.quantile(positive, _STRAYS, method="lower"))
    edges = limit + max(limit // 3, 1) * np.arange(-1, 4) - 0.5
    below, first, *rest = np.histogram(positive, edges)[0]
    cliff = first >= max(_MIN_EVIDENCE, max(rest) / 2, 30 * below)
    return limit if cliff and limit <= MAX_DETECTION_LIMIT else 1


def hidden_tags(hpaii: np.ndarray, limit: int) -> np.ndarray:
    """The most tags that each count may hide."""
    return (hpaii == 0) * (limit - 1)


def leaves_level_open(hidden: np.ndarray, mspi: np.ndarray, factor: np.ndarray) -> np.ndarray:
    return hidden > _TOLERANCE * factor * mspi
