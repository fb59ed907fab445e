"""Detection limits: pipelines for RAD data write 0 for any count under a floor."""

import numpy as np

MAX_DETECTION_LIMIT = 1000

# A level is left open when the tags that zeros may hide could move it by more than this.
_TOLERANCE = 0.1
_MIN_EVIDENCE = 10


def find_detection_limit(counts: np.ndarray, smallest: int) -> int:
    """The smallest positive count if the histogram falls off a cliff there, else 1 (no limit).

    Deep libraries also lack small counts, but their histogram tapers towards its lower end.
    """
    if not 1 < smallest <= MAX_DETECTION_LIMIT or counts.all():
        return 1
    edges = smallest + max(smallest // 3, 1) * np.arange(4) - 0.5
    first, *rest = np.histogram(counts, edges)[0]
    return smallest if first >= max(_MIN_EVIDENCE, max(rest) / 2) else 1


def hidden_tags(hpaii: np.ndarray, limit: int) -> np.ndarray:
    """The most tags that each count may hide."""
    return (hpaii == 0) * (limit - 1)


def leaves_level_open(hidden: np.ndarray, mspi: np.ndarray, factor: np.ndarray) -> np.ndarray:
    return hidden > _TOLERANCE * factor * mspi
