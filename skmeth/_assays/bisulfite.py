"""Bisulfite counts, as the models see them."""

from collections.abc import Mapping

import numpy as np
from anndata import AnnData

from skmeth._layout.annotations import per_sample


def non_conversion_rates(X: AnnData, setting: float | str | Mapping[str, float]) -> np.ndarray:
    """Each sample's share of unmethylated cytosines that read as methylated.

    ``setting`` is one number, an ``obs`` column, or a mapping from sample names.
    """
    rates = per_sample(X, setting, "non_conversion")
    bad = ~((rates >= 0) & (rates < 0.5))
    if bad.any():
        raise ValueError(
            f"non_conversion is {rates[bad][0]} for sample '{X.obs_names[bad][0]}'. Give the "
            "share that failed to convert, from 0 to 0.5: 0.01 for a conversion of 99%."
        )
    return rates
