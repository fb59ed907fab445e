"""The default quantifier of bisulfite counts beside the proportion, by site and by region."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import skmeth
from skmeth import datasets


class Regime(NamedTuple):
    genome: str = "mammal"
    depth: float = 10
    n_samples: int = 2
    read_length: int = 0  # 0: every site has reads of its own
    tilt: float = 1  # the depth of methylated sites over that of unmethylated ones

    def __str__(self):
        changed = {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}
        return ", ".join(f"{key} {value}" for key, value in changed.items()) or "standard"


DEPTHS = [Regime(depth=depth) for depth in (0.5, 2, 10, 100, 10_000)]
GENOMES = [
    Regime(genome, depth)
    for genome in ("methylated", "hardly methylated", "CHH", "unlinked")
    for depth in (0.5, 10, 10_000)
]
OTHERS = [
    Regime("cell", 0.1),
    *(Regime(n_samples=n) for n in (1, 200)),
    Regime(tilt=10),
    Regime(depth=100, tilt=0.1),
    *(Regime(read_length=length) for length in (150, 10_000)),
    Regime(depth=100, read_length=10_000),
]
WINDOW = 2000


def true_levels(genome, usual, pos, rng):
    """``usual`` is a mammal's levels, samples x sites."""
    domain = pos // 3000
    rare = (rng.random(domain[-1] + 1) < 0.03)[domain]
    match genome:
        case "mammal":
            return usual
        case "methylated":
            return np.where(rare, usual, rng.beta(9, 1.5, usual.shape))
        case "hardly methylated":
            return np.where(rare, usual, rng.beta(1, 300, usual.shape))
        case "CHH":  # low everywhere, and very uneven from site to site
            mean = np.minimum(rng.lognormal(-4.5, 1.2, domain[-1] + 1), 0.4)[domain]
            return rng.beta(0.5, 0.5 / mean, usual.shape)
        case "unlinked":
            return rng.random(usual.shape)
        case "cell":
            return (rng.random(usual.shape) < usual).astype(float)


def long_reads(levels, pos, depth, length, rng):
    """One sample's counts. Each read has a leaning, which sways all its calls."""
    n_reads = int(depth * (pos[-1] + length) / length)
    start = rng.integers(-length, pos[-1], n_reads)
    first, last = np.searchsorted(pos, [start, start + length])
    read = np.repeat(np.arange(n_reads), last - first)
    site = np.arange(len(read)) + (last - np.cumsum(last - first))[read]
    draw = np.where(rng.random(len(read)) < 0.7, rng.random(n_reads)[read], rng.random(len(read)))
    total, mc = (np.bincount(s, minlength=len(pos)) for s in (site, site[draw < levels[site]]))
    return total, mc


def simulate(regime, rng, n_sites=20_000):
    cpgs, usual = datasets.simulate_rrbs(n_sites, regime.n_samples, random_state=rng)
    pos = cpgs.var["pos"].to_numpy()
    levels = true_levels(regime.genome, usual.to_numpy(), pos, rng)
    if regime.read_length:
        drawn = [long_reads(row, pos, regime.depth, regime.read_length, rng) for row in levels]
        cpgs.X, cpgs.layers["mc"] = (np.array(part) for part in zip(*drawn, strict=True))
    else:
        profile = rng.lognormal(0, 0.6, n_sites) * regime.tilt**levels
        cpgs.X = rng.poisson(regime.depth * profile / profile.mean())
        cpgs.layers["mc"] = rng.binomial(cpgs.X, levels)
    cpgs.var["window"] = (pos // WINDOW).astype(str)
    return cpgs, pd.DataFrame(levels, cpgs.obs_names, cpgs.var_names)


def compare(regime, regions, seed, n_sites=20_000):
    """Root mean square errors, and how often 95% intervals hold the truth."""
    cpgs, truth = simulate(regime, np.random.default_rng(seed), n_sites)
    if regions:
        truth = truth.T.groupby(cpgs.var[regions], sort=False).mean().T
    row = {}
    for name, model in (("proportion", "published"), ("empirical", "empirical")):
        found = skmeth.annotate(skmeth.RRBSQuantifier(model, regions).fit(cpgs), cpgs)
        known, has_reads = truth[found.var_names].to_numpy(), np.isfinite(found.X)
        slack = 0.01 * (regime.genome == "cell")  # an equal-tailed interval never reaches 0 or 1
        held = (found.layers["lower"] - slack <= known) & (known <= found.layers["upper"] + slack)
        row[f"{name}: error"] = float(np.sqrt(np.mean((found.X - known)[has_reads] ** 2)))
        row[f"{name}: held"] = float(held[has_reads].mean())
    return row


def _table(regions):
    for regime in DEPTHS + GENOMES + OTHERS:
        n_sites = 5000 if regime.n_samples > 10 else 20_000
        yield {"regime": str(regime), **compare(regime, regions, 100, n_sites)}


def bisulfite_sites():
    return _table(None)


def bisulfite_regions():
    return _table("window")


TABLES = [bisulfite_sites, bisulfite_regions]
