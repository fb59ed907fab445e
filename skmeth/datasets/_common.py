"""What the simulators share."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from skmeth._layout import keys
from skmeth._layout.sites import join_names
from skmeth._parameters import check_between, check_whole

Seed: TypeAlias = int | np.random.Generator | None


Levels: TypeAlias = ArrayLike | Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def check_size(n_sites: int, n_samples: int, depth: float) -> None:
    check_whole("the number of sites", n_sites, 1)
    check_whole("n_samples", n_samples, 1)
    check_between("depth", depth, 0)


def draw_levels(
    rng: np.random.Generator, levels: Levels | None, shape: tuple[int, ...]
) -> np.ndarray:
    if levels is None:
        kinds = np.array([(1.2, 22), (1.5, 1.5), (10, 1.5)])
        a, b = np.moveaxis(kinds[rng.choice(3, shape, p=[0.45, 0.15, 0.4])], -1, 0)
        return rng.beta(a, b, shape)
    drawn = np.array(
        np.broadcast_to(levels(rng, shape) if callable(levels) else levels, shape), float
    )
    if not ((drawn >= 0) & (drawn <= 1)).all():
        raise ValueError("levels must lie between 0 and 1. Give fractions, not percentages.")
    return drawn


def noise(rng: np.random.Generator, sd: float, shape: tuple[int, ...]) -> np.ndarray:
    return rng.lognormal(-(sd**2) / 2, sd, shape)


def assemble(total: np.ndarray, pos: np.ndarray, **layers: np.ndarray) -> AnnData:
    chrom = pd.Categorical.from_codes(np.zeros(len(pos), np.int8), pd.Index(["chr1"]))
    return AnnData(
        total.astype(np.int32),
        obs=pd.DataFrame(index=[f"sample{j}" for j in range(len(total))]),
        var=pd.DataFrame({keys.CHROM: chrom, keys.POS: pos}, join_names("chr1:", pos)),
        layers={key: values.astype(np.int32) for key, values in layers.items()},
    )
