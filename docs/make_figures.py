"""Draw the manual's pictures, from simulated data: python docs/make_figures.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import skmeth
from skmeth import datasets, plotting

FOLDER = Path(__file__).parent / "figures"


def panels(rows: int, columns: int) -> list[plt.Axes]:
    size = (4.2 * columns, 3.3 * rows)
    return list(plt.subplots(rows, columns, figsize=size, layout="constrained")[1].flat)


def save(name: str) -> None:
    plt.savefig(FOLDER / f"{name}.png", dpi=80)
    plt.close()


snps, _ = datasets.simulate_asm(30_000, 6, 12)
snps.var["chrom"] = [f"chr{1 + i // 5000}" for i in range(snps.n_vars)]
snps.var["pos"] = snps.var["pos"].groupby(snps.var["chrom"]).transform(lambda p: p - p.min() + 1)
screener = skmeth.ASMScreener().fit(snps)
axes = panels(2, 3)
plotting.mixture(skmeth.NBMixture().fit(snps), snps, ax=axes[0])
plotting.asm_along_genome(skmeth.annotate(screener, snps), ax=axes[1])
plotting.fdr_curve(screener, ax=axes[2])
plotting.allele_share(screener, ax=axes[3])
plotting.snp_reads(
    snps, screener.results_.query("asm and n_hom_ref == n_het == 2").index[0], ax=axes[4]
)
axes[5].remove()
save("asm")

tags, truth = datasets.simulate_methylseq(
    4000, 4, 20, depth_sd=0.5, size_factors=[0.4, 0.7, 1, 1.3]
)
del tags.obs["size_factor"]
bayes = skmeth.BayesMethylSeq().fit(tags)
axes = panels(2, 2)
plotting.size_factors(bayes, tags, ax=axes[0])
plotting.prior(bayes, ax=axes[1])
plotting.against_reference(truth, bayes.transform(tags), ax=axes[2])
plotting.roc(truth, bayes.transform(tags), label="Bayes", ax=axes[3])
plotting.roc(
    truth, skmeth.BinaryQuantifier().fit(tags).decision_function(tags), label="HpaII", ax=axes[3]
)
save("tags")

cpgs, _ = datasets.simulate_rrbs(10_000, 1, 4, random_state=2)
cpgs.var["pos"] = (
    cpgs.var["pos"].diff().fillna(1).clip(upper=150).cumsum().astype(int)
)  # no deserts
locus = "chr1", 0, 3000
for model, ax in zip(("published", "empirical"), panels(1, 2), strict=True):
    levels = skmeth.annotate(skmeth.RRBSQuantifier(model).fit(cpgs), cpgs)
    plotting.along_locus(levels, *locus, ax=ax).set_title(model, loc="right")
save("bisulfite")

groups, _ = datasets.simulate_groups(20_000, (6, 6), differing=0.03)
axes = panels(1, 3)
plotting.allele_share(screener, ax=axes[0])
plotting.along_locus(levels, *locus, ax=axes[1])
plotting.volcano(skmeth.DifferentialMethylation().fit(groups, groups.obs["group"]), ax=axes[2])
save("overview")

cpgs, _ = datasets.simulate_regions(20_000, (3, 3), 15)
found = skmeth.DifferentialRegions().fit(cpgs, cpgs.obs["group"])
calls = found.results_.query("differs")
best = calls.loc[calls.query("n_sites > 25")["score"].idxmax()]
gene = {"chrom": "chr1", "start": best["end"] - 300, "end": best["end"] + 5000, "strand": "+"}
gene |= {"name": "a gene", "blockStarts": "0,900,5000", "blockSizes": "350,150,300"}
_, axes = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained", width_ratios=[3, 2])
plotting.region(cpgs, best, "group", calls=found, genes=pd.DataFrame([gene]), ax=axes[0])
levels = skmeth.RRBSQuantifier(regions=calls).fit_transform(cpgs)
plotting.region_heatmap(levels, cpgs.obs["group"], ax=axes[1])
save("regions")

groups, _ = datasets.simulate_groups(n_samples=(4, 4), depth=(12, 20))
groups.obs.loc[["sample0", "sample7"], "group"] = ["group1", "group0"]
skmeth.qc.plot_samples(skmeth.qc.check_samples(groups, "group"))
save("qc")
