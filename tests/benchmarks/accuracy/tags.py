"""How right levels from tags are."""

from itertools import combinations

import anndata
import numpy as np
import pandas as pd
from measure import DATA

import skmeth
from skmeth import datasets, io, metrics

UNEVEN = {"depth": 20, "depth_sd": 0.6}
SIMULATIONS = {
    "Wu et al., depth 50": {},
    "Wu et al., depth 20": {"depth": 20},
    "uneven sites, depth 20": UNEVEN,
    "uneven, a control for each sample": UNEVEN | {"control": "per_sample"},
    "uneven, discordance 0.5": UNEVEN | {"depth": 30, "discordance": 0.5},
}


def tags():
    quantifiers = {
        "published": skmeth.BayesMethylSeq("published"),
        "empirical": skmeth.BayesMethylSeq(),
        "empirical, size factors estimated": skmeth.BayesMethylSeq(size_factor="anchored"),
    }
    for name, settings in SIMULATIONS.items():
        counts, truth = datasets.simulate_methylseq(10_000, random_state=100, **settings)
        error = metrics.level_error(truth, skmeth.TPEQuantifier().fit_transform(counts))
        row = {"simulation": name, "TPE error": 1000 * error}
        for label, quantifier in quantifiers.items():
            found = skmeth.annotate(quantifier.fit(counts), counts)
            error = metrics.level_error(truth, found.to_df())
            known, low = metrics.paired_levels(truth, found.to_df("lower"))
            _, high = metrics.paired_levels(truth, found.to_df("upper"))
            row[label] = f"{1000 * error:.1f} ({np.mean((low <= known) & (known <= high)):.0%})"
        yield row


def epirad():
    if not DATA:
        return
    counts = io.read_tag_counts(DATA / "epirad-porites/counts.tsv.gz")
    colony = counts.obs_names.str.extract(r"^(pa\d+)h?-1[56]$", expand=False)
    pairs = [(i, j) for i, j in combinations(range(counts.n_obs), 2) if colony[i] == colony[j]]
    quantifiers = {
        "TPE, zeros at face value": skmeth.TPEQuantifier(detection_limit=None),
        "TPE": skmeth.TPEQuantifier(),
        "BayesMethylSeq": skmeth.BayesMethylSeq(),
    }
    levels = {name: each.fit_transform(counts).to_numpy() for name, each in quantifiers.items()}
    mspi = counts.layers["mspi"]
    low, high = np.quantile(mspi[mspi > 0], [0.25, 0.75])
    for name, level in levels.items():
        one, other = (pd.Series(level[rows].ravel()) for rows in np.transpose(pairs))
        common = np.where(np.isnan(levels["TPE"]), np.nan, level)
        gaps = [common[i] - common[j] for i, j in pairs]
        yield {
            "quantifier": name,
            "colony RMS difference": ((one - other) ** 2).mean() ** 0.5,
            "the same, where TPE has a level": np.nanmean(np.square(gaps)) ** 0.5,
            "colony correlation": one.corr(other),
            "mean level, shallow quarter": np.nanmean(level[(mspi > 0) & (mspi <= low)]),
            "deep quarter": np.nanmean(level[mspi >= high]),
        }


def msgbs():
    if not DATA:
        return
    table = pd.read_csv(DATA / "msgbs-rat/counts.tsv.gz", sep="\t").filter(like="_")
    counts = anndata.AnnData(table.to_numpy().T)
    for model in ("published", "empirical"):
        share = skmeth.BinaryQuantifier(model=model).fit_transform(counts).mean(axis=1)
        yield {
            "model": model,
            "least called methylated": share.min(),
            "most": share.max(),
            "correlation with log library size": np.corrcoef(share, np.log(table.sum()))[0, 1],
        }


TABLES = [tags, epirad, msgbs]
