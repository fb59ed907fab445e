"""Principal components from the counts, beside those of proportions and of shrunken levels."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from measure import isolated, measure
from scipy import sparse, special
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import skmeth


class Regime(NamedTuple):
    """Two kinds of sample, a weaker drift with age, and a batch whose libraries are worse."""

    n_samples: int = 16
    depth: float = 20
    worse: float = 0.1  # that batch's depth, as a share
    differing: float = 0.05
    fault: str = ""
    assay: str = "bisulfite"
    regions: int | None = None

    def __str__(self):
        changed = {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}
        return ", ".join(f"{key} {value}" for key, value in changed.items()) or "standard"


CELLS = Regime(200, 0.1, differing=0.25, fault="cells", regions=2000)
REGIMES = [
    *(Regime(worse=worse) for worse in (1, 0.1, 0.01)),
    *(Regime(n_samples=n) for n in (4, 200)),
    *(Regime(depth=depth) for depth in (3, 10_000)),
    Regime(differing=0.01),
    *(Regime(fault=fault) for fault in ("duplicates", "islands", "nearly empty", "rare kind")),
    Regime(fault="duplicates", worse=1),
    Regime(fault="long reads", regions=2000),
    Regime(fault="islands", regions=2000),
    CELLS,
    CELLS._replace(regions=None),
    *(
        Regime(assay=assay, fault=fault, depth=100 if fault == "limit" else 20, worse=0.2)
        for assay in ("shared", "per_sample")
        for fault in ("", "no size factors", "limit")
    ),
]


def simulate(regime, rng, n_sites=10_000):
    """Counts, with each sample's ``kind``, ``age`` and ``batch`` in ``obs``."""
    n = regime.n_samples
    kind = np.arange(n) % (8 if regime.fault == "rare kind" else 2) == 0
    batch = np.arange(n) // 2 % 2 == 1
    if regime.fault == "rare kind":
        kind[8:] = np.roll(kind[8:], 2)
    run = np.arange(n_sites) // 10
    n_runs = run[-1] + 1
    base = np.where(rng.random(n_runs) < 0.4, -3, 1.5) + rng.normal(0, 0.7, n_runs)
    shift = (rng.random(n_runs) < regime.differing) * np.where(base < 0, 2.5, -2.5)
    age = rng.permutation(np.linspace(-1, 1, n))
    others = np.column_stack([np.ones(n), kind, batch])
    age -= others @ np.linalg.lstsq(others, age, rcond=None)[0]
    drift = (rng.random(n_runs) < regime.differing) * rng.normal(0, 1, n_runs)
    odds = base + kind[:, None] * shift + age[:, None] * drift + rng.normal(0, 0.3, (n, n_runs))
    level = special.expit(odds[:, run] + rng.normal(0, 0.7, n_sites))
    depth = np.where(batch, regime.worse, 1) * regime.depth * rng.lognormal(0, 0.2, n)
    if regime.fault == "nearly empty":
        depth[2] = 30 / n_sites
    profile = np.tile(rng.gamma(3, 1 / 3, n_sites), (n, 1))
    if regime.fault == "islands":  # that batch is RRBS, which favours unmethylated runs
        profile[batch] *= np.where(base < 0, 3, rng.random(n_runs) < 0.2)[run]
    var = pd.DataFrame({"chrom": "chr1", "pos": 2000 * run + np.arange(n_sites) % 10 * 30 + 1})
    obs = pd.DataFrame({"kind": kind, "age": age, "batch": batch})
    counts = AnnData(obs=obs.rename(index=str), var=var.rename(index=str))
    if regime.assay == "bisulfite":
        _bisulfite(counts, regime.fault, level, depth[:, None] * profile, rng)
    else:
        _tags(counts, regime, level, depth, profile, rng)
    return counts


def _bisulfite(counts, fault, level, depth, rng):
    total = rng.poisson(depth)
    mc = rng.binomial(total, level)
    if fault == "cells":
        mc = total * (rng.random(level.shape) < level)
    if fault == "duplicates":  # each molecule of that batch is read four times
        copies = np.where(counts.obs["batch"], 4, 1)[:, None]
        total = rng.poisson(depth / copies)
        total, mc = total * copies, rng.binomial(total, level) * copies
    if fault == "long reads":  # the sites of a run share their reads, and err together
        total = total[:, ::10].repeat(10, axis=1)
        luck = rng.random(level[:, ::10].shape).repeat(10, axis=1)
        mc = np.ceil(special.bdtrik(luck, total, level)).clip(0, total)
        mc = np.where(total > 0, mc, 0).astype(int)
    counts.X, counts.layers["mc"] = total, mc


def _tags(counts, regime, level, depth, profile, rng):
    limit = 10 if regime.fault == "limit" else 0

    def sequence(mean):
        tags = rng.poisson(mean)
        return tags * (tags >= limit)

    counts.X = sequence(depth[:, None] * profile * (1 - level) * rng.lognormal(0, 0.1, level.shape))
    if regime.assay == "shared":
        counts.var["mspi"], factors = sequence(regime.depth * profile[0]), depth / regime.depth
    else:
        counts.layers["mspi"], factors = sequence(depth[:, None] * profile), 1.0
    counts.var["region"] = np.arange(counts.n_vars) // 2
    if regime.fault != "no size factors":
        counts.obs["size_factor"] = factors


def rivals(regime):
    if regime.assay == "bisulfite":
        plain = skmeth.RRBSQuantifier("published", regime.regions)
        shrunken = skmeth.RRBSQuantifier(regions=regime.regions, impute=True)
    else:
        plain, shrunken = skmeth.TPEQuantifier(), skmeth.BayesMethylSeq()
    return {
        "counts": skmeth.MethylationPCA(3, regime.regions),
        "proportions": make_pipeline(plain, SimpleImputer(), PCA(3, random_state=0)),
        "levels": make_pipeline(shrunken, SimpleImputer(), PCA(3, random_state=0)),
    }


def judge(estimator, counts):
    """The first component against kind, the second against age, and batch's share of all."""
    scores = np.asarray(estimator.fit_transform(counts))
    age = counts.obs["age"].to_numpy()
    line = np.polyfit(scores[:, 0], age, 1)
    with_batch = np.corrcoef(scores.T, counts.obs["batch"])[-1, :-1]
    return {
        "kind": abs(np.corrcoef(scores[:, 0], counts.obs["kind"])[0, 1]),
        "age": abs(np.corrcoef(scores[:, 1], age - np.polyval(line, scores[:, 0]))[0, 1]),
        "batch": np.average(with_batch**2, weights=scores.var(0)),
    }


def components():
    for regime in REGIMES:
        counts = simulate(regime, np.random.default_rng(100))
        row = {"regime": str(regime)}
        for name, estimator in rivals(regime).items():
            try:
                found = judge(estimator, counts)
            except ValueError:  # levels are refused where size factors are vague
                found = {"kind": np.nan, "batch": np.nan}
            row |= {f"{name}: {key}": round(float(value), 2) for key, value in found.items()}
        yield row


def single_cells(n_cells, n_sites, rng):
    """Sparse rows: cells of two kinds, which differ in a tenth of the runs, at 2% of the sites."""
    run = np.arange(n_sites) // 20
    level = np.tile(rng.beta(0.4, 0.2, run[-1] + 1), (2, 1))
    level[1, ::10] = 1 - level[1, ::10]
    n_covered = n_sites // 50
    sites = 50 * np.arange(n_covered, dtype=np.int32)
    sites = sites + rng.integers(50, size=(n_cells, n_covered), dtype=np.int32)
    calls = np.empty(sites.shape, np.int32)
    for j, own in enumerate(sites):
        calls[j] = rng.random(n_covered) < level[j % 2, run[own]]
    rows = sites.ravel(), np.arange(n_cells + 1, dtype=np.int32) * n_covered
    total, mc = (
        sparse.csr_array((values.ravel(), *rows), (n_cells, n_sites))
        for values in (np.ones_like(calls), calls)
    )
    var = pd.DataFrame(
        {"chrom": pd.Categorical(["chr1"] * n_sites), "pos": 100 * np.arange(n_sites) + 1}
    )
    return AnnData(total, var=var.rename(index=str), layers={"mc": mc})


def _time_cells(n_cells, n_sites, regions):
    rng = np.random.default_rng(100)
    skmeth.MethylationPCA(2).fit(warm := single_cells(50, 5000, rng)).transform(warm)
    cells, pca = single_cells(n_cells, n_sites, rng), skmeth.MethylationPCA(regions=regions)
    fit, transform = measure(pca.fit_transform, cells), measure(pca.transform, cells)
    return {
        "cells": n_cells,
        "sites": n_sites,
        "regions": regions or "sites",
        "fit: seconds": fit.seconds,
        "transform: seconds": transform.seconds,
        "MB beyond the counts": max(fit.peak_mb, transform.peak_mb) - fit.peak_mb + fit.added_mb,
        "kind": abs(np.corrcoef(fit.result["PC1"], np.arange(n_cells) % 2)[0, 1]),
    }


def cells_at_scale():
    for size in (500, 10**6), (5000, 10**5), (5000, 10**6):
        yield isolated(_time_cells, *size, None)
    yield isolated(_time_cells, 5000, 10**6, 10_000)


TABLES = [components, cells_at_scale]
