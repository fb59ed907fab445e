"""Levels from tag counts: python quantify_tags.py [tags.tsv]. Without a table, simulate."""

import sys

import pandas as pd

import skmeth

tags = (
    skmeth.io.read_tag_counts(sys.argv[1])
    if sys.argv[1:]
    else skmeth.datasets.simulate_methylseq()[0]
)
bayes = skmeth.BayesMethylSeq().fit(tags)
level, std = bayes.predict(tags, return_std=True)
proportion = skmeth.TPEQuantifier().fit_transform(tags)

print(f"{level.shape[1]} regions; detection limit {bayes.detection_limit_}")
by_library = {
    "size factor": bayes.size_factors_,
    "its log SD": bayes.size_factor_log_sd_,
    "discordance": bayes.discordance_,
    "regions": level.count(axis=1),
    "mean level": level.mean(axis=1),
    "mean SD": std.mean(axis=1),
    "TPE regions": proportion.count(axis=1),
    "TPE mean level": proportion.mean(axis=1),
}
print(pd.DataFrame(by_library).round(2).to_string())
