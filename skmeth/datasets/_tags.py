"""Restriction tags."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from skmeth._layout import keys
from skmeth._layout.sites import join_names
from skmeth._parameters import check_option
from skmeth.datasets._common import Levels, Seed, assemble, check_size, draw_levels, noise

_TWO_SITES = 0.77  # the share of the paper's regions that have two sites
_STOP_ADDING = 0.4  # which leaves its 95% with at most five


def simulate_methylseq(
    n_regions: int = 2000,
    n_samples: int = 6,
    depth: float = 50.0,
    *,
    levels: Levels | None = None,
    sites_per_region: int | None = None,
    depth_sd: float = 0.0,
    discordance: float = 0.0,
    size_factors: ArrayLike = 1.0,
    control: str = "shared",
    detection_limit: int = 1,
    random_state: Seed = 0,
) -> tuple[AnnData, pd.DataFrame]:
    """HpaII and MspI tags. The defaults follow Wu et al. (2011), section 3.1.

    Parameters
    ----------
    n_regions, n_samples : int
    depth, depth_sd : float
        The mean MspI tags of a site, and the SD of log depth among sites.
    levels : array or callable, optional
        The true levels, which must broadcast to samples x regions, or ``f(rng, shape)`` to draw
        them. By default they are bimodal, as on a methylation array.
    sites_per_region : int, optional
        By default 77% of regions have two sites and 95% at most five, as in the paper.
    discordance : float
        The SD of log noise, of mean 1, on each HpaII library's depth at each site (section 3.5).
    size_factors : float or array
        They are also stored in ``obs["size_factor"]``; delete that to have them estimated.
    control : {"shared", "per_sample"}
    detection_limit : int
        Smaller counts are written as 0.
    random_state : int, Generator or None

    Returns
    -------
    tags : AnnData of shape (n_samples, n_sites)
    truth : DataFrame of shape (n_samples, n_regions)
        The levels.

    Examples
    --------
    >>> tags, truth = simulate_methylseq(100, n_samples=3, sites_per_region=2)
    >>> tags.shape, truth.shape
    ((3, 200), (3, 100))
    """
    check_size(n_regions, n_samples, depth)
    check_option("control", control, ("shared", "per_sample"))
    rng = np.random.default_rng(random_state)
    truth = draw_levels(rng, levels, (n_samples, n_regions))
    has_more = rng.random(n_regions) > _TWO_SITES
    more = has_more * rng.geometric(_STOP_ADDING, n_regions)
    region = np.repeat(np.arange(n_regions), sites_per_region or 2 + more)
    factors = np.broadcast_to(np.asarray(size_factors, float), n_samples)

    site_depth = depth * noise(rng, depth_sd, region.shape)
    mean = factors[:, None] * site_depth * (1 - truth[:, region])
    hpaii = rng.poisson(mean * noise(rng, discordance, mean.shape))
    mspi = rng.poisson(site_depth, region.shape if control == "shared" else mean.shape)
    hpaii, mspi = (tags * (tags >= detection_limit) for tags in (hpaii, mspi))

    tags = assemble(hpaii, 1000 * (region + 1) + 50 * np.arange(len(region)))
    (tags.var if control == "shared" else tags.layers)[keys.MSPI] = mspi.astype(np.int32)
    names = join_names("region", np.arange(n_regions))
    tags.var[keys.REGION] = pd.Categorical.from_codes(region, names)
    tags.obs[keys.SIZE_FACTOR] = factors
    return tags, pd.DataFrame(truth, tags.obs_names, names)
