"""Groups of samples that differ at some sites, or over some stretches."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import special

from skmeth._layout import keys
from skmeth._layout.sites import join_names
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
    _check(n_samples, depth, differing, difference, assay)
    check_between("dispersion", dispersion, 0, 1)
    rng = np.random.default_rng(random_state)
    group = np.repeat(range(len(n_samples)), n_samples)
    base = np.clip(draw_levels(rng, levels, (n_sites,)), 1e-4, 1 - 1e-4)
    truth = (rng.random(n_sites) < differing) * np.where(base < 0.5, difference, -difference)
    mean = base + truth * (group == group[-1])[:, None]
    precision = (1 / dispersion - 1) * rng.lognormal(0, 0.7, n_sites)
    own = rng.beta(mean * precision, (1 - mean) * precision)
    counts, names = _sequence(own, group, depth, assay, rng)
    return counts, pd.Series(truth, names, name="difference")


def simulate_regions(
    n_sites: int = 20_000,
    n_samples: Sequence[int] = (3, 3),
    depth: float | Sequence[float] = 10.0,
    *,
    differing: float = 0.08,
    difference: float = 0.35,
    scatter: float = 0.25,
    assay: str = "bisulfite",
    random_state: Seed = 0,
) -> tuple[AnnData, pd.Series]:
    """Groups, named in ``obs["group"]``, of which the last differs over runs of clustered sites.

    Parameters
    ----------
    n_sites : int
    n_samples, depth : sequence, one for each group
        One depth serves all.
    differing, difference : float
        The share of the runs that differ, and by how much, towards the far end of the scale. A
        run has 15 sites on average.
    scatter : float
        The median SD of the log odds by which replicates differ over a whole run. It varies by run.
    assay : {"bisulfite", "shared", "per_sample"}
        The last two are tag counts, with that kind of control.
    random_state : int, Generator or None
        Seeds every draw.

    Returns
    -------
    counts : AnnData
        Samples x sites, in the layout of the assay.
    truth : Series
        At each site, the last group's typical level less the first's.

    Examples
    --------
    >>> from skmeth import datasets
    >>> cpgs, truth = datasets.simulate_regions(2000, n_samples=(2, 3), difference=0.2)
    >>> cpgs.shape, sorted(set(truth.abs()))
    ((5, 2000), [0.0, 0.2])
    """
    _check(n_samples, depth, differing, difference, assay)
    check_whole("n_sites", n_sites, 1)
    check_between("scatter", scatter, 0, closed=True)
    rng = np.random.default_rng(random_state)
    group = np.repeat(range(len(n_samples)), n_samples)
    run = np.repeat(np.arange(n_sites), 4 + rng.geometric(1 / 11, n_sites))[:n_sites]
    n_runs = run[-1] + 1
    base = np.clip(draw_levels(rng, None, (n_runs,)), 0.005, 0.995)
    truth = (rng.random(n_runs) < differing) * np.where(base < 0.5, difference, -difference)
    mean = np.clip(base + truth * (group == group[-1])[:, None], 0.005, 0.995)
    log_odds = special.logit(mean) + rng.normal(
        0, scatter * rng.lognormal(0, 0.6, n_runs), mean.shape
    )
    own = special.expit(log_odds[:, run] + rng.normal(0, 0.3, n_sites))
    counts, _ = _sequence(own, group, depth, assay, rng, sites_per_region=1)

    starts_far = np.diff(run, prepend=-1) * rng.random(n_sites) > 0.5
    pos = np.cumsum(1 + rng.geometric(np.where(starts_far, 1 / 3000, 1 / 30)))
    var = counts.var.drop(columns=keys.REGION, errors="ignore").assign(**{keys.POS: pos})
    counts.var = var.set_axis(join_names("chr1:", pos))
    return counts, pd.Series(truth[run], counts.var_names, name="difference")


def _check(
    n_samples: Sequence[int],
    depth: float | Sequence[float],
    differing: float,
    difference: float,
    assay: str,
) -> None:
    check_option("assay", assay, ("bisulfite", "shared", "per_sample"))
    check_between("differing", differing, 0, 1, closed=True)
    check_between("difference", difference, 0, 0.5, closed=True)
    if np.ndim(n_samples) != 1 or np.shape(depth) not in ((), (1,), np.shape(n_samples)):
        raise ValueError(
            "n_samples must give the size of each group, such as (4, 4), and depth one number or "
            "one for each group."
        )
    for size in n_samples:
        check_whole("each of n_samples", size, 1)


def _sequence(
    levels: np.ndarray,
    group: np.ndarray,
    depth: float | Sequence[float],
    assay: str,
    rng: np.random.Generator,
    sites_per_region: int | None = None,
) -> tuple[AnnData, pd.Index]:
    """Counts at these levels, and the names of the sites or regions that the levels are of."""
    n_samples, n_sites = levels.shape
    depths = np.broadcast_to(np.asarray(depth, float), group[-1] + 1)[group]
    if assay == "bisulfite":
        counts, drawn = simulate_rrbs(n_sites, n_samples, depths, levels=levels, random_state=rng)
    else:
        counts, drawn = simulate_methylseq(
            n_sites,
            n_samples,
            depths[0],
            levels=levels,
            sites_per_region=sites_per_region,
            depth_sd=0.5,
            discordance=0.1,
            size_factors=depths / depths[0],
            control=assay,
            random_state=rng,
        )
    counts.obs["group"] = pd.Categorical([f"group{number}" for number in group])
    return counts, drawn.columns
