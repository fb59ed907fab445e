"""Levels with a prior from the cohort, beside each sample's own and the cohort's plain mean."""

from typing import NamedTuple

import numpy as np
from measure import measure
from scipy import special

import skmeth
from skmeth import datasets
from sweeps.bisulfite import long_reads, true_levels


class Regime(NamedTuple):
    kinship: str = "alike"
    n_samples: int = 8
    depth: float = 5
    genome: str = "mammal"
    fault: str = ""
    assay: str = "bisulfite"

    def __str__(self):
        changed = {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}
        return ", ".join(f"{key} {value}" for key, value in changed.items()) or "standard"


KINSHIPS = (
    "alike",
    "same",
    "unrelated",
    "two kinds",
    "genotypes",
    "own runs",
    "own sites",
    "tumour",
)
REGIMES = [
    *(Regime(kinship) for kinship in KINSHIPS),
    *(Regime(n_samples=n) for n in (2, 50)),
    *(Regime(depth=depth) for depth in (0.5, 50, 10_000)),
    *(Regime(genome=genome) for genome in ("methylated", "CHH", "unlinked")),
    Regime(n_samples=40, depth=0.2, genome="cell"),
    *(Regime(fault=fault) for fault in ("one shallow", "copy", "long reads", "windows", "new")),
    Regime("tumour", fault="new"),
    *(
        Regime(kinship, depth=depth, assay=assay)
        for assay in ("shared", "per_sample")
        for kinship, depth in [
            ("alike", 4),
            ("alike", 20),
            ("alike", 1000),
            ("own sites", 20),
            ("tumour", 20),
            ("unrelated", 20),
        ]
    ),
    Regime(depth=20, assay="shared", fault="no size factors"),
    Regime(depth=40, assay="per_sample", fault="limit"),
]


def relate(kinship, drawn, rng):
    """Samples x sites levels, from as many unrelated genomes. Any odd sample is the first."""
    n_samples, n_sites = drawn.shape
    run = np.arange(n_sites) // 15
    if kinship == "unrelated":
        return drawn
    levels = np.tile(drawn[0], (n_samples, 1))
    if kinship == "same":
        return levels
    if kinship == "two kinds":
        levels[::2] = np.where((rng.random(n_sites) < 0.3)[run], drawn[1], drawn[0])
    if kinship == "genotypes":  # a SNP takes the methylation of none, one or both alleles
        carriers = rng.binomial(2, 0.4, levels.shape) * (rng.random(n_sites) < 0.1)
        levels *= 1 - carriers / 2
    if kinship in ("own runs", "own sites"):
        odd = (rng.random(n_sites) < 0.03)[run if kinship == "own runs" else slice(None)]
        levels[0, odd] = 1 - levels[0, odd]
    if kinship == "tumour":
        levels[0] *= np.where((rng.random(n_sites) < 0.6)[run // 20], 0.5, 1)
    scatter = rng.normal(0, 0.3, levels.shape)[:, run] + rng.normal(0, 0.2, levels.shape)
    return special.expit(special.logit(levels) + scatter)


def simulate(regime, rng, n_sites):
    """Counts, and the true levels of the result's columns."""
    cpgs, usual = datasets.simulate_rrbs(n_sites, regime.n_samples, random_state=rng)
    pos = cpgs.var["pos"].to_numpy()
    genome = "mammal" if regime.genome == "cell" else regime.genome
    drawn = true_levels(genome, usual.to_numpy(), pos, rng)
    if regime.kinship == "unrelated":
        drawn = np.array([np.roll(row, 500 * j) for j, row in enumerate(drawn)])
    levels = true_levels(
        "cell" if regime.genome == "cell" else "mammal",
        relate(regime.kinship, drawn, rng),
        pos,
        rng,
    )
    if regime.assay != "bisulfite":
        return _tags(regime, levels, rng), levels
    depth = np.full((regime.n_samples, 1), float(regime.depth))
    if regime.fault == "one shallow":
        depth[0], depth[1:] = 1, 30
    cpgs.X = rng.poisson(depth * rng.gamma(3, 1 / 3, n_sites))
    cpgs.layers["mc"] = rng.binomial(cpgs.X, levels)
    if regime.fault == "long reads":
        reads = [long_reads(row, pos, regime.depth, 300, rng) for row in levels]
        cpgs.X, cpgs.layers["mc"] = (np.array(part) for part in zip(*reads, strict=True))
    if regime.fault == "copy":  # the second sample is half of the first one's reads
        mc, total = cpgs.layers["mc"], cpgs.X
        levels[1], mc[1] = levels[0], rng.binomial(mc[0], 0.5)
        total[1] = mc[1] + rng.binomial(total[0] - mc[0], 0.5)
    if regime.fault == "windows":
        cpgs.var["window"] = np.arange(n_sites) // 5
        levels = levels.reshape(regime.n_samples, -1, 5).mean(2)
    return cpgs, levels


def _tags(regime, levels, rng):
    tags, _ = datasets.simulate_methylseq(
        *levels.shape[::-1],
        regime.depth,
        levels=levels,
        sites_per_region=2,
        depth_sd=0.3,
        discordance=0.1,
        control=regime.assay,
        random_state=rng,
    )
    if regime.fault == "no size factors":
        del tags.obs["size_factor"]
    if regime.fault == "limit":
        for matrix in tags.X, tags.layers["mspi"]:
            matrix[matrix < 10] = 0
    return tags


def quantify(model, regime, counts):
    if regime.assay == "bisulfite":
        regions = "window" if regime.fault == "windows" else None
        quantifier = skmeth.RRBSQuantifier(model, regions, impute=model != "published")
    else:
        quantifier = skmeth.BayesMethylSeq(model)
    found = skmeth.annotate(quantifier.fit(counts[int(regime.fault == "new") :]), counts)
    return found, quantifier


def compare(regime, seed, n_sites=5000):
    """Squared errors over those of the empirical model, and how often 95% intervals hold."""
    counts, truth = simulate(regime, np.random.default_rng(seed), n_sites)
    plain, own, cohort = (
        quantify(m, regime, counts)[0] for m in ("published", "empirical", "cohort")
    )
    if cohort.n_vars < truth.shape[1]:  # a shared control missed some regions
        truth = truth[:, counts.var["region"].drop_duplicates().isin(cohort.var_names)]
    has_reads = np.isfinite(plain.X)
    first = has_reads & (np.arange(len(truth)) == 0)[:, None]
    odd = first & (abs(truth - np.median(truth, axis=0)) > 0.3)
    filled = ~has_reads & np.isfinite(cohort.X)

    def error(levels, cells):
        squares = [np.sum((each - truth)[cells] ** 2) for each in (levels, own.X)]
        return float(squares[0] / squares[1]) if cells.sum() > 30 else np.nan

    def held(found, cells):
        slack = 0.01 * (regime.genome == "cell") + 1e-3  # an interval never reaches 0 or 1
        inside = (found.layers["lower"] - slack <= truth) & (truth <= found.layers["upper"] + slack)
        return float(inside[cells].mean()) if cells.sum() > 30 else np.nan

    mean = np.nansum(plain.X, axis=0) / np.maximum(has_reads.sum(0), 1)
    return {
        "cohort's mean: error": error(mean, has_reads),
        "error": error(cohort.X, has_reads),
        "first sample": error(cohort.X, first),
        "where it is odd": error(cohort.X, odd),
        "imputed": error(cohort.X, filled),
        "held": held(cohort, has_reads),
        "held: first sample": held(cohort, first),
        "held: where it is odd": held(cohort, odd),
        "held: imputed": held(cohort, filled),
        "empirical: held": held(own, has_reads),
        "empirical: held where odd": held(own, odd),
    }


def cohort_levels():
    for regime in REGIMES:
        yield {"regime": str(regime), **compare(regime, 100)}


def cohort_at_scale():
    skmeth.RRBSQuantifier("cohort").fit_transform(datasets.simulate_groups(500)[0])
    for n_samples, n_sites in (8, 50_000), (8, 500_000), (80, 50_000):
        cpgs, _ = datasets.simulate_groups(n_sites, (n_samples // 2,) * 2, 8, random_state=100)
        quantifier = skmeth.RRBSQuantifier("cohort")
        seconds = [measure(call, cpgs).seconds for call in (quantifier.fit, quantifier.transform)]
        yield {"samples": n_samples, "sites": n_sites, "fit": seconds[0], "transform": seconds[1]}


TABLES = [cohort_levels, cohort_at_scale]
