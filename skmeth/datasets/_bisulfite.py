"""Bisulfite counts."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from skmeth.datasets._common import Levels, Seed, assemble, check_size, draw_levels, noise


def simulate_rrbs(
    n_sites: int = 10_000,
    n_samples: int = 4,
    depth: ArrayLike = 10.0,
    *,
    levels: Levels | None = None,
    depth_sd: float = 0.6,
    non_conversion: float = 0.0,
    random_state: Seed = 0,
) -> tuple[AnnData, pd.DataFrame]:
    """Bisulfite counts at clustered CpGs.

    Parameters
    ----------
    n_sites, n_samples : int
    depth : float or array
        Mean coverage, for all samples or for each.
    levels : array or callable, optional
        As in :func:`simulate_methylseq`. By default, domains of about a kilobase share a bimodal
        level, with sharp edges; a sample departs in a tenth of them, and sites scatter a little.
    depth_sd : float
        The SD of log coverage among sites.
    non_conversion : float
    random_state : int, Generator or None

    Returns
    -------
    cpgs : AnnData
    truth : DataFrame of levels, samples x sites

    Examples
    --------
    >>> from skmeth import datasets
    >>> cpgs, truth = datasets.simulate_rrbs(100, n_samples=3)
    >>> cpgs.shape, truth.shape
    ((3, 100), (3, 100))
    """
    check_size(n_sites, n_samples, float(np.min(np.asarray(depth))))
    rng = np.random.default_rng(random_state)
    shape = n_samples, n_sites
    gaps = 1 + rng.geometric(np.where(rng.random(n_sites) < 0.9, 1 / 20, 1 / 3000))
    if levels is None:
        domain = np.cumsum(rng.exponential(1000, n_sites) < gaps)
        common, own = (draw_levels(rng, None, (n, domain[-1] + 1)) for n in (1, n_samples))
        smooth = np.where(rng.random(own.shape) < 0.1, own, common)[:, domain]
        levels = rng.beta(40 * smooth + 0.1, 40 * (1 - smooth) + 0.1)
    truth = draw_levels(rng, levels, shape)
    total = rng.poisson(np.reshape(depth, (-1, 1)) * noise(rng, depth_sd, (n_sites,)), shape)
    mc = rng.binomial(total, truth + (1 - truth) * non_conversion)
    cpgs = assemble(total, np.cumsum(gaps), mc=mc)
    return cpgs, pd.DataFrame(truth, cpgs.obs_names, cpgs.var_names)
