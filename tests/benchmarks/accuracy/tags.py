"""How right levels from tags are."""

from itertools import combinations

import numpy as np
import pandas as pd
from measure import DATA

import skmeth
from skmeth import datasets, io, metrics


def tags():
    for name, settings in {
        "Wu et al., depth 50": {},
        "Wu et al., depth 20": {"depth": 20},
        "uneven sites, depth 20": {"depth": 20, "depth_sd": 0.6},
        "uneven, a control for each sample": {
            "depth": 20,
            "depth_sd": 0.6,
            "control": "per_sample",
        },
        "uneven, discordance 0.5": {"depth": 30, "depth_sd": 0.6, "discordance": 0.5},
    }.items():
        counts, truth = datasets.simulate_methylseq(10_000, random_state=100, **settings)
        row = {
            "simulation": name,
            "TPE error": 1000
            * metrics.level_error(truth, skmeth.TPEQuantifier().fit_transform(counts)),
        }
        for label, quantifier in {
            "published": skmeth.BayesMethylSeq("published"),
            "empirical": skmeth.BayesMethylSeq(),
            "empirical, size factors estimated": skmeth.BayesMethylSeq(size_factor="anchored"),
        }.items():
            error = 1000 * metrics.level_error(truth, quantifier.fit_transform(counts))
            known, low = metrics.paired_levels(truth, quantifier.predict_interval(counts)[0])
            _, high = metrics.paired_levels(truth, quantifier.predict_interval(counts)[1])
            row[label] = f"{error:.1f} ({np.mean((low <= known) & (known <= high)):.0%})"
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
        common = np.where(np.isnan(levels["TPE"]), np.nan, level)
        yield {
            "quantifier": name,
            "colony RMS difference": np.nanmean([(level[i] - level[j]) ** 2 for i, j in pairs])
            ** 0.5,
            "the same, where TPE has a level": np.nanmean(
                [(common[i] - common[j]) ** 2 for i, j in pairs]
            )
            ** 0.5,
            "colony correlation": pd.DataFrame(np.hstack([level[[i, j]] for i, j in pairs]).T)
            .corr()
            .iloc[0, 1],
            "mean level, shallow quarter": np.nanmean(level[(mspi > 0) & (mspi <= low)]),
            "deep quarter": np.nanmean(level[mspi >= high]),
        }


TABLES = [tags, epirad]
