"""DifferentialMethylation beside a t-test on proportions, and a chi-squared test on pooled reads.

Levels vary on the logit scale here, with heavy tails, and not as the model's beta does.
"""

import warnings

import numpy as np
import pandas as pd
from accuracy.common import best_sensitivity
from scipy import special, stats

from skmeth import DifferentialMethylation, datasets, metrics
from skmeth._kernels.fdr import benjamini_hochberg

METHYLATED = {"bimodal": 0.5, "mostly methylated": 0.9, "hardly methylated": 0.03}


def draw_levels(rng, n, sizes, genome, *, differing=0.1, variation=0.3):
    """Samples x n levels. In the second group some have moved, by 0.05 to 0.6."""
    high = rng.random(n) < METHYLATED[genome]
    base = np.abs(high - rng.beta(1, 6, n)).clip(0.005, 0.995)
    moved = (rng.random(n) < differing) * np.exp(rng.uniform(np.log(0.05), np.log(0.6), n))
    second = np.repeat([0, 1], sizes)
    mean = (
        base
        + np.where(base > 0.5, -moved, moved).clip(-0.9 * base, 0.9 * (1 - base)) * second[:, None]
    )
    scatter = variation * rng.lognormal(0, 0.4, n) * rng.standard_t(8, mean.shape)
    return special.expit(special.logit(mean) + scatter), moved > 0, second


def by_site(rng, sizes, depth, genome="bimodal", assay="bisulfite", n=4000, **changes):
    levels, truth, second = draw_levels(rng, n, sizes, genome, **changes)
    libraries = rng.lognormal(0, 0.3, len(second))
    if assay == "bisulfite":
        counts, _ = datasets.simulate_rrbs(
            n, len(second), depth * libraries, levels=levels, random_state=rng
        )
        counts.var["region"] = counts.var_names
    else:
        counts, _ = datasets.simulate_methylseq(
            n,
            len(second),
            depth,
            levels=levels,
            depth_sd=0.6,
            discordance=0.15,
            size_factors=libraries,
            control=assay,
            random_state=rng,
        )
    return counts, truth, second


def by_region(
    rng, sizes, depth, *, n=1500, width=20, long_reads=False, uneven=0.0, tags=False, **changes
):
    """People differ by whole regions, and a region's sites differ from each other.

    ``depth`` is one or one for each group. ``uneven`` is the SD of the log of each group's own
    taste for each site. A long read spans its region, and is methylated or not nearly throughout.
    """
    levels, truth, second = draw_levels(rng, n, sizes, "bimodal", **changes)
    region = np.repeat(np.arange(n), width)
    levels = special.expit(special.logit(levels)[:, region] + rng.normal(0, 1, len(region)))
    depths = np.broadcast_to(depth, 2)[second] * rng.lognormal(0, 0.3, len(second))
    taste = rng.lognormal(-(uneven**2) / 2, uneven, (2, len(region)))[second]
    mean = depths[:, None] * rng.lognormal(-0.125, 0.5, n)[region] * taste
    counts, _ = datasets.simulate_rrbs(len(region), len(second), 1, levels=0)
    counts.var["region"] = region.astype(str)
    if tags:
        del counts.layers["mc"]
        counts.obs["size_factor"] = factors = np.where(second, 2.0, 0.5)
        counts.X = rng.poisson(mean * factors[:, None] * (1 - levels))
        counts.layers["mspi"] = rng.poisson(mean)
    elif long_reads:
        counts.X = rng.poisson(mean[:, ::width])[:, region]
        counts.layers["mc"] = np.zeros(counts.shape, int)
        for read in range(counts.X.max()):
            latent = 0.9 * rng.normal(size=(len(second), n))[:, region]
            latent += np.sqrt(1 - 0.9**2) * rng.normal(size=counts.shape)
            counts.layers["mc"] += (read < counts.X) & (special.ndtr(latent) < levels)
    else:
        counts.X = rng.poisson(mean)
        counts.layers["mc"] = rng.binomial(counts.X, levels)
    return counts, truth, second


def rivals(counts, second):
    """P-values from each region's summed counts."""

    def summed(matrix):
        table = pd.DataFrame(np.broadcast_to(matrix, counts.shape).T)
        return table.groupby(counts.var["region"].to_numpy(), sort=False).sum().to_numpy().T

    if "mc" in counts.layers:
        events, size = summed(counts.layers["mc"]), summed(counts.X)
    else:
        control = counts.layers.get("mspi", counts.var.get("mspi"))
        events, size = summed(counts.X), summed(control) * counts.obs[["size_factor"]].to_numpy()
    with warnings.catch_warnings(action="ignore"):  # a rival's 0 / 0 is a p-value of NaN
        share = np.ma.masked_invalid(events / size)
        t_test = stats.mstats.ttest_ind(share[second == 0], share[second == 1]).pvalue
        (a, m), (b, n) = ((events[second == g].sum(0), size[second == g].sum(0)) for g in (0, 1))
        pooled = (a + b) / (m + n)
        variance = pooled * (1 - pooled * ("mc" in counts.layers)) * (1 / m + 1 / n)
        chi_squared = stats.chi2.sf((a / m - b / n) ** 2 / variance, 1)
    return {"t-test": np.ma.filled(t_test, np.nan), "pooled test": chi_squared}


def judge(counts, truth, second):
    """Each test's realised FDR and sensitivity at a nominal 5%, and sensitivity at a true 5%."""
    regions = None if counts.n_vars == len(truth) else "region"
    results = DifferentialMethylation(regions=regions).fit(counts, second).results_
    names = counts.var["region"].unique().astype(str)
    row = {}
    for name, pvalue in {
        "skmeth": results["pvalue"].reindex(names),
        **rivals(counts, second),
    }.items():
        called = benjamini_hochberg(np.asarray(pvalue)) <= 0.05
        rates = metrics.call_rates(pd.Series(truth), pd.Series(called))
        row[f"{name}: FDR"] = rates["fdr"]
        row[f"{name}: found"] = rates["sensitivity"]
        row[f"{name}: at a true 5%"] = best_sensitivity(pvalue, truth)
    return row


def _table(draw, cases, seeds=range(3)):
    for name, settings in cases.items():
        rows = [judge(*draw(np.random.default_rng(seed), **settings)) for seed in seeds]
        yield {"case": name, **pd.DataFrame(rows).mean().round(2)}


def differential_sites():
    cases = {f"4 v 4, depth {d:,}": {"sizes": (4, 4), "depth": d} for d in (3, 30, 300, 10_000)}
    for sizes, depth in [
        ((1, 3), 100),
        ((2, 2), 100),
        ((3, 30), 30),
        ((20, 20), 0.5),
        ((20, 20), 10),
        ((200, 200), 0.5),
        ((200, 200), 10),
    ]:
        cases[f"{sizes[0]} v {sizes[1]}, depth {depth}"] = {"sizes": sizes, "depth": depth}
    usual = {"sizes": (4, 4), "depth": 30}
    cases |= {genome: {**usual, "genome": genome} for genome in list(METHYLATED)[1:]}
    cases["people vary widely"] = {"sizes": (8, 8), "depth": 30, "variation": 1.0}
    cases["half of the sites differ"] = {**usual, "differing": 0.5}
    for assay in ("shared", "per_sample"):
        for sizes, depth in [((2, 2), 30), ((4, 4), 3), ((4, 4), 30), ((4, 4), 10_000)]:
            name = f"tags, {assay} control, {sizes[0]} v {sizes[1]}, depth {depth:,}"
            cases[name] = {"sizes": sizes, "depth": depth, "assay": assay}
    return _table(by_site, cases)


def differential_regions():
    cases = {f"3 v 3, depth {d:,}": {"depth": d} for d in (0.5, 5, 100, 10_000)}
    cases |= {
        "groups cover other sites": {"depth": 10, "uneven": 1.5},
        "the same, depth 1": {"depth": 1, "uneven": 1.5},
        "the same, tags": {"depth": 20, "uneven": 1.5, "tags": True, "width": 4},
        "long reads, depth 4": {"depth": 4, "long_reads": True},
        "long reads, depth 20": {"depth": 20, "long_reads": True},
        "long reads, depths 4 and 20": {"depth": (4, 20), "long_reads": True},
        "people vary widely": {"depth": 10, "variation": 1.0, "sizes": (8, 8)},
        "50 v 50 cells, depth 0.05": {"depth": 0.05, "sizes": (50, 50), "n": 600},
    }
    return _table(by_region, {name: {"sizes": (3, 3), **case} for name, case in cases.items()})


TABLES = [differential_sites, differential_regions]
