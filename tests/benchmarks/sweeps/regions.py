"""DifferentialRegions far from its assumptions, beside a t-test on tiles of 12 sites."""

from dataclasses import dataclass, field

import anndata
import numpy as np
import pandas as pd
from scipy import special, stats

from skmeth import DifferentialRegions, datasets


@dataclass
class Study:
    """Levels follow `effect` in the planted runs. People differ by runs of their own."""

    y: np.ndarray
    effect: np.ndarray | None = None  # each sample's share of a difference; by default y's last
    depth: float | np.ndarray = 12
    scatter: float | np.ndarray = 0.25
    obs: dict = field(default_factory=dict)
    nuisance: np.ndarray | None = None  # columns that move a fifth of the runs, by an SD of 1
    options: dict = field(default_factory=dict)
    assay: str = "bisulfite"
    lengths: tuple = (5, 50)
    share: float = 0.08
    one_way: bool = False
    heavy: bool = False  # scatter has Student's tails, with 3 degrees of freedom
    snps: float = 0  # the share of runs, and of single sites, that a common variant switches
    read_sites: int = 1  # sites that one read spans, all methylated or all not
    missing: float = 0  # the share of runs that a sample does not cover
    tilt: float = 0  # the SD of a library's log odds, over the whole genome
    conversion: float | np.ndarray = 0
    top: float = 1  # multiplies all levels
    n_sites: int = 30_000


def runs(rng, n_sites, mean):
    return np.cumsum(rng.random(n_sites) < 1 / mean)


def plant(rng, study, base):
    """The difference at each site, and each site's planted region or 0."""
    n = len(base)
    truth, region, first = np.zeros(n), np.zeros(n, int), 0
    while study.share:
        length = int(np.exp(rng.uniform(*np.log(study.lengths))))
        first += 20 + int(rng.exponential(np.mean(study.lengths) * 0.7 / study.share))
        if first + length > n:
            break
        sites = slice(first, first + length)
        mean, size = base[sites].mean(), rng.uniform(0.15, 0.45)
        if mean > 0.5 or (study.lengths[0] > 100 and mean > 0.3):
            truth[sites] = -base[sites] * min(size / mean, 0.9)
        elif not study.one_way:
            truth[sites] = (1 - base[sites]) * size / (1 - mean)
        region[sites] = (region.max() + 1) * truth[sites].any()
        first += length
    return truth, region


def draw(rng, study):
    m, n = len(study.y), study.n_sites
    domain = runs(rng, n, 40)
    kind = rng.choice([-3.5, 0, 2], domain[-1] + 1, p=[0.3, 0.1, 0.6])
    base = special.expit(kind[domain] + rng.normal(0, 0.6, n))
    truth, region = plant(rng, study, base)
    effect = (study.y == study.y.max()) * 1.0 if study.effect is None else study.effect
    log_odds = special.logit(np.clip(base + np.outer(effect, truth), 1e-3, 1 - 1e-3))

    run = runs(rng, n, 15)
    shape = m, run[-1] + 1
    personal = rng.standard_t(3, shape) if study.heavy else rng.normal(size=shape)
    sd = np.reshape(study.scatter, (-1, 1)) * rng.lognormal(0, 0.6, shape[1])
    personal *= sd
    # Scatter draws a mean level towards one half, so the true difference is not quite the planted.
    damping = np.sqrt(1 + np.pi / 8 * (sd[[0, -1]][:, run] ** 2 + 0.2**2))
    ends = special.expit(special.logit(np.clip([base, base + truth], 1e-3, 1 - 1e-3)) / damping)
    if study.nuisance is not None:
        slopes = rng.normal(size=(study.nuisance.shape[1], shape[1])) * (rng.random(shape[1]) < 0.2)
        personal += study.nuisance @ slopes
    personal += rng.binomial(2, 0.35, shape) * (rng.random(shape[1]) < study.snps)
    log_odds += personal[:, run] + rng.normal(0, 0.2, (m, n)) + rng.normal(0, study.tilt, (m, 1))
    level = study.top * special.expit(log_odds)
    level *= 1 - rng.binomial(2, 0.35, (m, n)) / 2 * (rng.random(n) < study.snps)
    level += (1 - level) * np.reshape(study.conversion, (-1, 1)) * rng.lognormal(0, 0.3, n)

    counts = sequence(rng, study, level)
    covered = (rng.random(shape) >= study.missing)[:, run]
    for matrix in (counts.X, *counts.layers.values()):
        matrix *= covered
    gaps = 1 + rng.geometric(np.where((rng.random(n) < 0.04) & (region == 0), 1 / 2500, 1 / 60))
    counts.var = counts.var.assign(chrom="chr1", pos=np.cumsum(gaps))
    counts.obs = counts.obs.assign(**study.obs)
    return counts, (ends[1] - ends[0]) * study.top, region


def sequence(rng, study, level):
    m, n = level.shape
    if study.assay != "bisulfite":
        factors = rng.lognormal(0, 0.3, m)
        tags, _ = datasets.simulate_methylseq(
            n, m, study.depth, levels=level, sites_per_region=1, depth_sd=0.7, discordance=0.2,
            size_factors=factors, control=study.assay, random_state=rng,
        )  # fmt: skip
        del tags.obs["size_factor"]
        return tags
    depth = np.reshape(study.depth, (-1, 1)) * rng.lognormal(0, 0.2, (m, 1))
    if study.read_sites == 1:
        total = rng.poisson(depth * rng.gamma(4, 1 / 4, n))
        mc = rng.binomial(total, level)
    else:
        total, mc = np.zeros((2, m, n), int)
        for _ in range(int(2 * depth.max())):
            read = runs(rng, m * n, study.read_sites).reshape(m, n)
            present, state = rng.random((2, read.max() + 1))[:, read]
            present = present < depth / int(2 * depth.max())
            state = np.where(rng.random((m, n)) < 0.5, state, rng.random((m, n)))
            total += present
            mc += present & (state < level)
    return anndata.AnnData(total, layers={"mc": mc})


def by_tiles(counts, study):
    """The first and last sites of the tiles that a regression on their proportions calls."""
    tiles = np.arange(0, counts.n_vars, 12)
    if study.assay == "bisulfite":
        events, trials = counts.layers["mc"], counts.X
    else:
        events, trials = counts.X, np.broadcast_to(counts.X.sum(1)[:, None], counts.shape)
    with np.errstate(all="ignore"):
        value = np.add.reduceat(events, tiles, axis=1) / np.add.reduceat(trials, tiles, axis=1)
    value = np.where(np.isnan(value), np.nanmean(value, axis=0), value)
    effect = study.y if study.effect is None else study.effect
    if len(effect) == 2:
        return tiles[:0], tiles[:0]
    pvalue = np.nan_to_num(stats.pearsonr(effect[:, None], value, axis=0).pvalue, nan=1)
    first = tiles[stats.false_discovery_control(pvalue) <= 0.05]
    return first, first + 12


def tally(first, last, region):
    inside = [region[a:b] for a, b in zip(first, last, strict=True)]
    sites = np.concatenate([region[:0], *inside])
    return {
        "calls": len(inside),
        "false": sum(not each.any() for each in inside),
        "found": len(set(sites) - {0}),
        "planted": region.max(),
        "sites": len(sites),
        "true sites": np.count_nonzero(sites),
    }


def judge(study, seed):
    counts, truth, region = draw(np.random.default_rng(seed), study)
    calls = DifferentialRegions(**study.options).fit(counts, study.y).results_.query("differs")
    first, last = (counts.var["pos"].searchsorted(calls[key], "right") for key in ("start", "end"))
    mean = np.array([truth[a:b].mean() for a, b in zip(first, last, strict=True)])
    if len(set(study.y)) > 2 and not study.options and study.effect is None:
        mean = np.abs(mean)
    covered = ((calls["lower"] <= mean) & (mean <= calls["upper"])).sum()
    rival = tally(*by_tiles(counts, study), region)
    ours = tally(first, last, region)
    return {**ours, "covered": covered, **{f"rival {key}": value for key, value in rival.items()}}


def groups(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def by_group(y, *values):
    return np.array(values)[y]


def paired(n, **more):
    pair = np.tile(np.arange(n), 2)
    options = {"pairs": "pair"}
    return Study(
        groups(n, n), obs={"pair": pair}, nuisance=np.eye(n)[pair], options=options, **more
    )


def over_time(n, followed):
    y, time = groups(2 * n, 2 * n), np.tile([0, 1], 2 * n)
    person = np.repeat(np.arange(2 * n), 2)
    nuisance = 0.3 * np.column_stack([y, time])
    options = {"interaction": "time"}
    if followed:
        nuisance = np.column_stack([nuisance[:, 1:], 0.3 * np.eye(2 * n)[person]])
        options["pairs"] = "person"
    obs = {"time": time, "person": person}
    return Study(y, 1.0 * y * time, obs=obs, nuisance=nuisance, options=options, depth=20)


def cases():
    y3, y4 = groups(3, 3), groups(4, 4)
    batch, age = np.array([0, 0, 0, 1, 0, 1, 1, 1]), np.array([3, 5, 4, 7, 6, 8, 5.5, 9]) / 4
    trait = np.linspace(0, 1, 12) ** 1.5
    three = groups(3, 3, 3)
    return {
        "2 v 2": Study(groups(2, 2)),
        "3 v 3": Study(y3),
        "1 v 3": Study(groups(3, 1)),
        "1 v 2": Study(groups(2, 1)),
        "1 v 1": Study(groups(1, 1), depth=25, scatter=0.1),
        "30 v 30": Study(groups(30, 30), depth=4, scatter=0.6, n_sites=15_000),
        "3 v 3, depth 2": Study(y3, depth=2),
        "3 v 3, depth 1,000": Study(y3, depth=1000),
        "4 v 4, depths 3 and 30": Study(y4, depth=by_group(y4, 3, 30)),
        "4 variable v 4": Study(y4, scatter=by_group(y4, 0.25, 0.75)),
        "3 variable v 15": Study(groups(15, 3), scatter=by_group(groups(15, 3), 0.2, 0.6)),
        "15 variable v 3": Study(groups(15, 3), scatter=by_group(groups(15, 3), 0.6, 0.2)),
        "heavy tails": Study(y3, heavy=True),
        "common variants": Study(y3, snps=0.03),
        "a third of runs uncovered": Study(y4, missing=0.33),
        "tilted libraries, 2 v 2": Study(groups(2, 2), tilt=0.2),
        "conversion differs": Study(y3, depth=30, conversion=by_group(y3, 0.003, 0.03)),
        "CHH, conversion differs": Study(
            y3, top=0.2, lengths=(40, 100), conversion=by_group(y3, 0.003, 0.012)
        ),
        "losses only": Study(y3, one_way=True, share=0.2),
        "long reads": Study(y3, depth=15, read_sites=100),
        "long reads, 1 v 1": Study(groups(1, 1), depth=30, scatter=0, read_sites=100),
        "50 v 50 cells": Study(groups(50, 50), depth=0.1, scatter=0.5, n_sites=15_000),
        "blocks": Study(y3, lengths=(300, 3000), share=0.3, n_sites=100_000),
        "tags, shared control": Study(y3, assay="shared", depth=30, lengths=(2, 12), share=0.04),
        "tags, own controls": Study(y3, assay="per_sample", depth=30, lengths=(2, 12), share=0.04),
        "batch and age": Study(
            y4,
            obs={"batch": batch, "age": age},
            nuisance=0.5 * np.column_stack([batch - 0.5, age - age.mean()]),
            options={"covariates": ["batch", "age"]},
        ),
        "an unnamed batch": Study(y4, nuisance=np.tile([-0.5, 0.5], 4)[:, None]),
        "2 pairs": paired(2, depth=25),
        "4 pairs": paired(4),
        "a trait": Study(trait, trait),
        "three groups": Study(three),
        "a contrast": Study(three, nuisance=np.eye(3)[three, 1:2], options={"contrast": (2, 0)}),
        "treatment x time": over_time(3, followed=False),
        "treatment x time, people followed": over_time(3, followed=True),
    }


def summary(study, seeds):
    sums = pd.DataFrame([judge(study, seed) for seed in seeds]).sum()
    calls = max(sums["calls"], 1)
    return {
        "FDR": sums["false"] / calls,
        "found": sums["found"] / max(sums["planted"], 1),
        "sites planted": sums["true sites"] / max(sums["sites"], 1),
        "rows a region": (sums["calls"] - sums["false"]) / max(sums["found"], 1),
        "intervals cover": sums["covered"] / calls,
        "tiles: FDR": sums["rival false"] / max(sums["rival calls"], 1),
        "tiles: found": sums["rival found"] / max(sums["planted"], 1),
    }


def searched_regions():
    for name, study in cases().items():
        row = {"case": name, **summary(study, range(8))}
        study.share = 0
        quiet = sum(judge(study, seed)["calls"] == 0 for seed in range(100, 108))
        yield {**row, "null runs without a call": f"{quiet} of 8"}


TABLES = [searched_regions]
