"""Groups of samples that differ at some sites."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._parameters import check_between, check_option, check_whole
from skmeth.datasets._bisulfite import simulate_rrbs
from skmeth.datasets._common import Levels, Seed, draw_levels
from skmeth.datasets._tags import simulate_methylseq


def simulate_groups(
    n_sites: int = 5000,
    n_samples: Sequence[int] = (4, 4),
    depth: float | Sequence[float] = 20.0,
    *,
    differing: float = 0.1,
    difference: float = 0.35,
    dispersion: float = 0.04,
    levels: Levels | None = None,
    assay: str = "bisulfite",
    random_state: Seed = 0,
) -> tuple[AnnData, pd.Series]:
    """Groups of samples, named in ``obs["group"]``, of which the last differs at some sites.

    Parameters
    ----------
    n_sites : int
        Sites, or regions of tag counts.
    n_samples, depth : sequence, one for each group
        One depth serves all.
    differing, difference : float
        The share of sites that differ, and by how much, towards the far end of the scale.
    dispersion : float
        The median intraclass correlation of levels among replicates; it varies by site.
    levels : array or callable, optional
        Each site's level in the first group; bimodal by default.
    assay : {"bisulfite", "shared", "per_sample"}
        The last two are tag counts, with that kind of control.
    random_state : int, Generator or None
        Seeds every draw.

    Returns
    -------
    counts : AnnData
        Samples x sites, in the layout of the assay.
    truth : Series
        The last group's mean level less the first's.

    Examples
    --------
    >>> from skmeth import datasets
    >>> cpgs, truth = datasets.simulate_groups(100, n_samples=(2, 3), difference=0.2)
    >>> cpgs.obs["group"].value_counts(sort=False).to_dict()
    {'group0': 2, 'group1': 3}
    >>> sorted(set(truth.abs()))
    [0.0, 0.2]
    """
    check_option("assay", assay, ("bisulfite", "shared", "per_sample"))
    check_between("differing", differing, 0, 1, closed=True)
    check_between("difference", difference, 0, 0.5, closed=True)
    check_between("dispersion", dispersion, 0, 1)
    if np.ndim(n_samples) != 1 or np.shape(depth) not in ((), (1,), np.shape(n_samples)):
        raise ValueError(
            "n_samples must give the size of each group, such as (4, 4), and depth one number or "
            "one for each group."
        )
    for size in n_samples:
        check_whole("each of n_samples", size, 1)
    rng = np.random.default_rng(random_state)
    group = np.repeat(range(len(n_samples)), n_samples)
    base = np.clip(draw_levels(rng, levels, (n_sites,)), 1e-4, 1 - 1e-4)
    truth = (rng.random(n_sites) < differing) * np.where(base < 0.5, difference, -difference)
    mean = base + truth * (group == group[-1])[:, None]
    precision = (1 / dispersion - 1) * rng.lognormal(0, 0.7, n_sites)
    own = rng.beta(mean * precision, (1 - mean) * precision)
    depths = np.broadcast_to(np.asarray(depth, float), len(n_samples))[group]
    if assay == "bisulfite":
        counts, drawn = simulate_rrbs(n_sites, len(group), depths, levels=own, random_state=rng)
    else:
        counts, drawn = simulate_methylseq(
            n_sites,
            len(group),
            depths[0],
            levels=own,
            depth_sd=0.5,
            discordance=0.1,
            size_factors=depths / depths[0],
            control=assay,
            random_state=rng,
        )
    counts.obs["group"] = pd.Categorical([f"group{number}" for number in group])
    return counts, pd.Series(truth, drawn.columns, name="difference")
