"""The flags of qc.check_samples on clean cohorts, and on the same with a fault planted."""

import os
from itertools import product
from pathlib import Path

import anndata
import dask.array
import numpy as np
import pandas as pd
from measure import measure
from scipy import sparse, special

from skmeth import datasets, io, qc


def cohort(rng, sizes, depth, assay="bisulfite", *, n=5000, differing=0.1, wilder=1, batch=0):
    """Two groups. People vary on the logit scale with heavy tails, each by an amount of their own.

    ``wilder`` multiplies that for the second group, and ``batch`` adds a random split in two.
    """
    group = np.repeat([0, 1], sizes)
    base = special.logit(np.abs((rng.random(n) < 0.5) - rng.beta(1, 6, n)).clip(0.01, 0.99))
    moved = (rng.random(n) < differing) * -np.sign(base) * rng.uniform(1, 4, n)
    scale = 0.4 * rng.lognormal(0, 0.15, len(group)) * np.where(group, wilder, 1)
    scatter = scale[:, None] * rng.lognormal(0, 0.4, n) * rng.standard_t(6, (len(group), n))
    batches = batch * np.outer(rng.permutation(len(group)) % 2 - 0.5, rng.normal(size=n))
    levels = special.expit(base + np.outer(group, moved) + scatter + batches)
    libraries = rng.lognormal(0, 0.6, len(group))
    if assay == "bisulfite":
        counts, _ = datasets.simulate_rrbs(
            n, len(group), depth * libraries, levels=levels, random_state=rng
        )
    elif assay == "enrichment":
        mean = depth * np.outer(libraries, rng.lognormal(0, 0.6, n)) * (levels + 0.05)
        counts = anndata.AnnData(rng.poisson(mean))
    else:
        counts, _ = datasets.simulate_methylseq(
            n,
            len(group),
            depth,
            levels=levels,
            sites_per_region=1,
            depth_sd=0.6,
            discordance=0.1,
            size_factors=libraries,
            control=assay,
            random_state=rng,
        )
    counts.obs["group"] = group
    return counts


CASES = {
    "3 v 3, depth 20": ((3, 3), 20, {}),
    "4 v 4, depth 20": ((4, 4), 20, {}),
    "4 v 4, depth 3": ((4, 4), 3, {}),
    "4 v 4, depth 1,000": ((4, 4), 1000, {}),
    "4 v 4, 300 sites": ((4, 4), 20, {"n": 300}),
    "4 v 4, 1% of sites differ": ((4, 4), 20, {"differing": 0.01}),
    "4 v 4, groups alike": ((4, 4), 20, {"differing": 0}),
    "4 v 4, groups alike, two batches": ((4, 4), 20, {"differing": 0, "batch": 0.5}),
    "10 v 10, groups alike, two batches": ((10, 10), 20, {"differing": 0, "batch": 0.5}),
    "20 v 4 that vary three times as much": ((20, 4), 20, {"wilder": 3}),
    "50 v 50, depth 10": ((50, 50), 10, {}),
    "100 v 100, depth 0.05": ((100, 100), 0.05, {"n": 20_000, "differing": 0.3}),
    "tags, shared control, 4 v 4": ((4, 4), 20, {"assay": "shared"}),
    "tags, own controls, 4 v 4": ((4, 4), 20, {"assay": "per_sample"}),
    "no control, 4 v 4": ((4, 4), 20, {"assay": "enrichment"}),
}


def _matrices(counts):
    return [counts.X, *(matrix for key, matrix in counts.layers.items() if key)]


def swapped(counts, first, second):
    labels = counts.obs["group"].to_numpy().copy()
    labels[[first, second]] = labels[[second, first]]
    return labels


def with_copy(counts, source, target):
    counts = counts.copy()
    for matrix in _matrices(counts):
        matrix[target] = matrix[source]
    return counts


def with_split(counts, source, target, rng):
    """Two libraries of one DNA: the halves of one library's reads."""
    counts = counts.copy()
    methylated = counts.layers["mc"][source] if "mc" in counts.layers else 0
    half = rng.binomial(methylated, 0.5)
    counts.X[target] = half + rng.binomial(counts.X[source] - methylated, 0.5)
    for key in {"mc", "mspi"} & set(counts.layers):
        layer = counts.layers[key]
        layer[target] = half if key == "mc" else rng.binomial(layer[source], 0.5)
    for matrix in _matrices(counts):
        matrix[source] -= matrix[target]
    return counts


def with_stranger(counts, target, rng, share=0.3):
    """A sample in which some sites have the counts of other sites."""
    counts = counts.copy()
    sites = np.flatnonzero(rng.random(counts.n_vars) < share)
    others = rng.permutation(sites)
    for matrix in _matrices(counts):
        matrix[target, sites] = matrix[target, others]
    return counts


def faults(counts, rng):
    """What is flagged in a clean cohort, and whether each fault is found."""
    group = counts.obs["group"].to_numpy()
    first, second = rng.choice(np.flatnonzero(group == group[0]), 2, replace=False)
    other = rng.choice(np.flatnonzero(group != group[0]))

    def check(changed, labels="group"):
        return qc.check_samples(changed, labels)

    def twins(changed):
        return check(changed)["duplicate_of"].notna().iloc[[first, second]].all()

    return {
        "clean, any flag": (check(counts)["flags"] != "").any(),
        "swap": check(counts, swapped(counts, first, other))["resembles"]
        .notna()
        .iloc[[first, other]]
        .mean(),
        "copy": twins(with_copy(counts, first, second)),
        "same DNA": twins(with_split(counts, first, second, rng)),
        "outlier": check(with_stranger(counts, first, rng))["outlier"].iloc[first],
    }


def qc_simulated(runs=20):
    for name, (sizes, depth, changes) in CASES.items():
        seeds = map(np.random.default_rng, range(runs))
        found = [faults(cohort(rng, sizes, depth, **changes), rng) for rng in seeds]
        yield {"cohort": name, **pd.DataFrame(found).mean()}


def coral(folder, assay, table="windows_1kb"):
    """Two colonies, each sampled at the tips and the sides of its branches."""
    rows = pd.read_csv(folder / f"mbd-coral/{table}.tsv.gz", sep="\t", index_col=0)
    reads = rows.filter(like=f"{assay}.").rename(columns=lambda name: name.partition(".")[2])
    counts = anndata.AnnData(reads.T, var=rows[["chrom", "start", "end"]])
    counts.obs["group"] = counts.obs_names.str.partition("-").get_level_values(0)
    counts.obs["tissue"] = counts.obs_names.str[-2]
    return counts


def real_cohorts(folder):
    for name in (
        "errbs-aml8",
        "rrbs-dss16",
        "wgbs-arabidopsis-seed",
        "rrbs-encode-h1-k562",
        "wgbs-h1-imr90-chr21",
    ):
        counts = io.read_bisulfite_table(
            folder / name / "counts.tsv.gz", obs=folder / name / "samples.tsv"
        )
        counts.obs = counts.obs.rename(columns={"cell": "group"})
        yield name, counts
    yield "mbd-coral, MBD-seq", coral(folder, "captured")
    yield "mbd-coral, mdRAD", coral(folder, "mdrad")
    rat = io.read_tag_counts(folder / "msgbs-rat/counts.tsv.gz")
    rat.obs["group"] = rat.obs_names.str[:-2]
    yield "msgbs-rat", rat


def qc_real():
    """Every swap of two samples' labels, or 36 of them."""
    if "SKMETH_TEST_DATA" not in os.environ:
        return
    for name, counts in real_cohorts(Path(os.environ["SKMETH_TEST_DATA"])):
        first = counts.obs["group"].to_numpy() == counts.obs["group"].iloc[0]
        swaps = list(product(np.flatnonzero(first), np.flatnonzero(~first)))
        swaps = np.random.default_rng(0).permutation(swaps)[:36]
        flagged = [
            qc.check_samples(counts, swapped(counts, *pair))["flags"] != "" for pair in swaps
        ]
        found = [each.iloc[pair].sum() for each, pair in zip(flagged, swaps, strict=True)]
        yield {
            "data": name,
            "samples": counts.n_obs,
            "flags": sum(
                (qc.check_samples(counts, by)["flags"] != "").sum() for by in ("group", None)
            ),
            "swaps": len(swaps),
            "both flagged": found.count(2),
            "one flagged": found.count(1),
            "others flagged": int(np.sum(flagged) - sum(found)),
        }


def qc_depth():
    """One real sample is thinned. Its agreement should stay, as a correlation does not."""
    if "SKMETH_TEST_DATA" not in os.environ:
        return
    rng = np.random.default_rng(0)
    for name, counts in real_cohorts(Path(os.environ["SKMETH_TEST_DATA"])):
        row = {"data": name}
        for share in (1, 0.25, 0.06):
            thin = counts.copy()
            methylated = thin.layers["mc"][1] if "mc" in thin.layers else 0
            kept = rng.binomial(methylated, share)
            thin.X[1] = kept + rng.binomial(thin.X[1] - methylated, share)
            values = np.log1p(thin.X)
            if "mc" in thin.layers:
                thin.layers["mc"][1] = kept
                values = thin.layers["mc"] / np.where(thin.X > 0, thin.X, np.nan)
            row[f"agreement, {share:.0%}"] = qc.check_samples(thin)["agreement"].iloc[1]
            row[f"correlation, {share:.0%}"] = pd.DataFrame(values.T).corr()[1].drop(1).mean()
        yield row


def qc_speed():
    for (n_samples, n_sites), storage in product(
        [(10, 100_000), (10, 1_000_000), (100, 100_000)], ("dense", "sparse", "lazy")
    ):
        counts, _ = datasets.simulate_rrbs(n_sites, n_samples)
        convert = {"dense": np.asarray, "sparse": sparse.csr_array, "lazy": dask.array.from_array}
        counts.X, counts.layers["mc"] = map(convert[storage], (counts.X, counts.layers["mc"]))
        found = measure(qc.check_samples, counts, np.arange(n_samples) % 2)
        yield {"samples": n_samples, "sites": n_sites, "storage": storage, "seconds": found.seconds}


TABLES = (qc_simulated, qc_real, qc_depth, qc_speed)
