"""Brunner's call, as published and at a common depth."""

import numpy as np

_STANDARD_DEPTH = 5.0  # a lone site is then unmethylated from a third of a typical site's tags
_MAX_THINNING = 10.0  # of the median library, for the sake of a shallower one
_REPEAT = 5.0  # times the 95th percentile of the counts that are not 0


def typical_depth(hpaii: np.ndarray) -> float:
    """The tags of a typical cut site (T24), from one library's counts (sites).

    It follows sequencing depth exactly, and takes no notice of sites that are never cut.
    """
    tags = hpaii[hpaii > 0].astype(float)
    if len(tags):
        tags = tags[tags <= _REPEAT * np.quantile(tags, 0.95)]
    return float((tags @ (tags - 1) + 1) / (tags.sum() + 1))


def common_depth(depths: np.ndarray) -> float:
    """The depth (T25) that libraries of these typical depths (libraries) are compared at."""
    usual = depths >= np.median(depths) / _MAX_THINNING
    return float(min(depths[usual].min(), _STANDARD_DEPTH))


def allowed_tags(threshold: float, n_sites: np.ndarray) -> np.ndarray:
    """The most scaled tags (T25) that regions of so many sites may have, and be methylated."""
    return np.floor(threshold * n_sites) + 2 / 3
