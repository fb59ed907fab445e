"""Sums over a site's neighbours, which fade with distance."""

import numpy as np

from skmeth._kernels.loops import loop


def around(values: np.ndarray, fading: np.ndarray) -> np.ndarray:
    """For each row, the fading sums over all other sites, as in (B8) and (K19).

    ``fading[i]`` is what is left of a value after the step from site i - 1 to site i.
    """
    sums = np.zeros(values.shape)
    _add_both_ways(np.ascontiguousarray(values, float), np.ascontiguousarray(fading, float), sums)
    return sums.astype(values.dtype, copy=False)


@loop
def _add_both_ways(values: np.ndarray, fading: np.ndarray, sums: np.ndarray) -> None:
    """Each sum waits for the last, so the two ways share a loop and overlap."""
    n = len(fading)
    for row in range(len(values)):
        from_left = from_right = 0.0
        for i in range(1, n):
            from_left = (from_left + values[row, i - 1]) * fading[i]
            from_right = (from_right + values[row, n - i]) * fading[n - i]
            sums[row, i] += from_left
            sums[row, n - i - 1] += from_right
