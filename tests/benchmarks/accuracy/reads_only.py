"""Counts without a control: DifferentialMethylation beside edgeR, on real data."""

from itertools import combinations, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measure import DATA, has_r, run_r
from sweeps.qc import coral

import skmeth
from accuracy.common import best_sensitivity
from skmeth._kernels.fdr import benjamini_hochberg

METHODS = {"pvalue": "skmeth", "quasi": "edgeR QL", "ratio": "edgeR LRT"}


def real_studies():
    """Each with the labels that really differ, which every test adjusts for."""
    for name, assay in (("MBD-seq", "captured"), ("mdRAD", "mdrad")):
        counts = coral(DATA, assay)
        counts.obs = counts.obs.rename(columns={"group": "colony"})
        yield f"mbd-coral, {name}", counts, "methylated", ["colony", "tissue"]
    rat = skmeth.io.read_tag_counts(DATA / "msgbs-rat/counts.tsv.gz")
    yield "msgbs-rat", rat, "unmethylated", []


def null_labels(counts, real):
    """Every split in two that halves each real group, but for mirror images and the true one."""
    if not real:
        halves = combinations(range(1, counts.n_obs), counts.n_obs // 2)
        splits = [np.isin(range(counts.n_obs), half) for half in halves]
        return [each.astype(int) for each in splits[:-1]]
    cells = counts.obs.groupby(real).indices.values()
    choices = [combinations(rows, (len(rows) + i % 2) // 2) for i, rows in enumerate(cells)]
    splits = (np.isin(range(counts.n_obs), np.concatenate(each)) for each in product(*choices))
    return [each.astype(int) for each in splits if not each[0]]


def planted(counts, labels, rng, *, share, one_way):
    """Thin one group's reads at some sites, by 1.5 to 6 times."""
    truth = rng.random(counts.n_vars) < share
    kept = np.where(truth, np.exp(-rng.uniform(np.log(1.5), np.log(6), counts.n_vars)), 1)
    loser = np.ones(counts.n_vars, int) if one_way else rng.integers(2, size=counts.n_vars)
    thinned = counts.copy()
    thinned.X = rng.binomial(counts.X, np.where(labels[:, None] == loser, kept, 1))
    return thinned, truth


def by_edger(matrices, design):
    """edgeR's results for each of some samples x sites matrices. It tests the last column."""
    with TemporaryDirectory() as folder:
        design.to_csv(Path(folder, "design.csv"), index=False)
        for i, reads in enumerate(matrices):
            pd.DataFrame(reads.T).to_csv(Path(folder, f"reads{i}.csv"), index=False)
        run_r("edger", folder)
        return [pd.read_csv(Path(folder, f"edger{i}.csv")) for i in range(len(matrices))]


def pvalues(studies, labels, reads_mean, covariates):
    """For each of some studies of one design, sites x methods. All test the same sites."""
    test = skmeth.DifferentialMethylation(covariates=covariates, reads_mean=reads_mean)
    tables = [test.fit(each, labels).results_[["pvalue"]].copy() for each in studies]
    if has_r("edgeR"):
        tested = [table["pvalue"].notna().to_numpy() for table in tables]
        matrices = [each.X[:, sites] for each, sites in zip(studies, tested, strict=True)]
        theirs = by_edger(matrices, studies[0].obs[covariates].assign(label=labels))
        for table, sites, found in zip(tables, tested, theirs, strict=True):
            for key in ("quasi", "ratio"):
                table.loc[sites, key] = found[key].to_numpy()
    return tables


def _calls(pvalue):
    return benjamini_hochberg(pvalue.to_numpy(float)) <= 0.05


def reads_only_real(n_splits=6):
    """Null labels, as they are and with differences planted."""
    if not DATA:
        return
    plantings = {
        "10%, both ways": {"share": 0.1, "one_way": False},
        "30%, one way": {"share": 0.3, "one_way": True},
    }
    for name, counts, reads_mean, real in real_studies():
        rng = np.random.default_rng(100)
        rows = []
        for labels in rng.permutation(null_labels(counts, real))[:n_splits]:
            made = [planted(counts, labels, rng, **how) for how in plantings.values()]
            null, *others = pvalues([counts, *(each[0] for each in made)], labels, reads_mean, real)
            for key in null:
                row = {"method": METHODS[key], "null: p < 0.01": (null[key].dropna() < 0.01).mean()}
                row["null: calls"] = _calls(null[key]).sum()
                row["null: any call"] = _calls(null[key]).any()
                for planting, table, (_, truth) in zip(plantings, others, made, strict=True):
                    calls = _calls(table[key])
                    tested = table[key].notna().to_numpy()
                    best = best_sensitivity(table[key][tested], truth[tested])
                    row[f"{planting}: at a true 5%"] = best * truth[tested].sum() / truth.sum()
                    row[f"{planting}: found"] = calls[truth].mean()
                    row[f"{planting}: FDR"] = (calls & ~truth).sum() / max(calls.sum(), 1)
                rows.append(row)
        for method, row in pd.DataFrame(rows).groupby("method", sort=False).mean().iterrows():
            yield {"data": name, "method": method, **row.round(3)}


def reads_only_permuted(n_splits=9):
    """Labels dealt at random, with nothing adjusted for; then the real ones."""
    if not DATA:
        return
    for name, counts, reads_mean, real in real_studies():
        factors = [counts.obs[key] for key in real] or [counts.obs_names.str[:-2]]
        factors = [pd.factorize(each)[0] for each in factors]
        splits = np.random.default_rng(100).permutation(null_labels(counts, []))
        splits = [y for y in splits if not any(np.array_equal(y, each) for each in factors)]
        runs = [pvalues([counts], y, reads_mean, [])[0] for y in [factors[0], *splits[:n_splits]]]
        true, *calls = (run.apply(_calls).sum() for run in runs)
        for key, n in pd.DataFrame(calls).items():
            yield {
                "data": name,
                "method": METHODS[key],
                "permutations with a call": f"{(n > 0).sum()} of {len(n)}",
                "most calls": n.max(),
                "calls with the real labels": true[key],
            }


TABLES = [reads_only_real, reads_only_permuted]
