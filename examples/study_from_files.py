"""From files to a figure: python study_from_files.py [samples.csv a.cov.gz b.cov.gz ...].

The sheet has the columns sample and group. Without files, a study is simulated in "study", with
one label wrong. Writes samples.png and study.png. Needs the 'plot' and 'bam' extras.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from make_files import write_study

import skmeth
from skmeth import io, plotting, qc

sheet, *paths = sys.argv[1:] or write_study(Path("study"))
cpgs = io.read_bisulfite(paths, obs=sheet)

samples = qc.check_samples(cpgs, "group")
qc.plot_samples(samples).savefig("samples.png")
print(samples[["depth", "mean_level", "agreement", "flags"]].round(2).to_string())
cpgs = skmeth.DepthMask().fit_transform(cpgs[samples["flags"] == ""])

scores = skmeth.MethylationPCA(2).fit_transform(cpgs)
regions = skmeth.DifferentialRegions().fit(cpgs, cpgs.obs["group"]).results_
print(regions["differs"].sum(), "regions differ")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for _, rows in scores.groupby(cpgs.obs["group"], observed=True):
    left.scatter(*rows.to_numpy().T)
left.set(xlabel="first component", ylabel="second component")
plotting.region(cpgs, regions.nlargest(1, "score").iloc[0], "group", ax=right)
figure.savefig("study.png")
