"""Figures 2 and 5 to 8 of Wu et al. (2011), with the default models alongside.

python reproduce_wu2011.py [figure.png [regions]]. Each point rests on some 6,000 levels, not their
930. The search for the required depths simulates 5,000 regions, unless you give another number.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from skmeth import (
    BayesMethylSeq,
    RRBSQuantifier,
    TPEQuantifier,
    datasets,
    design,
    metrics,
    plotting,
)

N_REGIONS = int(sys.argv[2]) if sys.argv[2:] else 5000
QUANTIFIERS = {
    "TPE": TPEQuantifier(),
    "published": BayesMethylSeq("published"),
    "empirical": BayesMethylSeq(),
}
figure, axes = plt.subplots(3, 3, figsize=(12, 11), layout="constrained")


def lines(table: pd.DataFrame, title: str, ylabel: str, ax: plt.Axes) -> None:
    print(f"\n{title}: {ylabel}\n{table.round(4).to_string()}")
    colours = ["#0072B2", "#E69F00", "#009E73", "#CC79A7"] * 3
    table.plot(
        ax=ax,
        style=list("os^Dv<")[: table.shape[1]],
        linestyle="-",
        color=colours,
        title=title,
        ylabel=ylabel,
    )


tags, truth = datasets.simulate_methylseq(1000)
for (name, quantifier), ax in zip(QUANTIFIERS.items(), axes[0], strict=True):
    levels = quantifier.fit_transform(tags)
    print(f"Figure 2, {name}: correlation {metrics.level_correlation(truth, levels):.3f}")
    plotting.against_reference(truth, levels, ax=ax).set_title(f"Figure 2: {name}", loc="right")

precision = design.level_precision([40, 50, 75, 100, 150, 200, 250, 300, 350], n_regions=3000)
lines(
    precision.pivot(index="depth", columns="method", values="consistency")[list(QUANTIFIERS)],
    "Figure 5",
    "consistency",
    axes[1, 0],
)
for target in (0.97, 0.9946):  # the least and the most that their arrays reached
    required = design.required_depth(consistency=target, n_regions=N_REGIONS)
    print(required.round({"depth": 0}).to_string(index=False))

rows, rng = [], np.random.default_rng(0)
for link in (0.92, 0.94, 0.96, 0.98, 0.999):
    normal = rng.multivariate_normal([0, 0], [[1, link], [link, 1]], 3000)
    pairs = stats.beta.ppf(stats.norm.cdf(normal), 0.4, 0.5)
    for depth in (30, 300):
        tags, truth = datasets.simulate_methylseq(
            6000, 1, depth, levels=pairs.ravel(), sites_per_region=1
        )
        tags.var["pair"] = np.arange(6000) // 2
        for unit, regions, copies in (("site", "site", 1), ("region", "pair", 2)):
            levels = BayesMethylSeq("published", regions).fit_transform(tags)
            accuracy = np.corrcoef(np.repeat(levels.to_numpy(), copies), pairs.ravel())[0, 1]
            rows.append((np.corrcoef(pairs.T)[0, 1].round(3), f"{unit}, depth {depth}", accuracy))
table = pd.DataFrame(rows, columns=["correlation of neighbours", "unit", "r"])
lines(
    table.pivot(index="correlation of neighbours", columns="unit", values="r"),
    "Figure 6",
    "correlation with truth",
    axes[1, 1],
)

rows = []
for depth in (5, 30, 300):
    for discordance in (0, 0.5, 1):
        # The paper's noise has median 1, which its estimators take as a size factor of 1.
        mean = np.exp(discordance**2 / 2)
        tags, truth = datasets.simulate_methylseq(
            1000, 6, depth, discordance=discordance, size_factors=mean
        )
        for name, quantifier in QUANTIFIERS.items():
            tags.obs["size_factor"] = mean if name == "empirical" else 1
            accuracy = metrics.level_correlation(truth, quantifier.fit_transform(tags))
            rows.append((depth, discordance, name, accuracy))
table = pd.DataFrame(rows, columns=["depth", "discordance", "method", "r"])
table = table.pivot(index="discordance", columns=["depth", "method"], values="r")
print(f"\nFigure 7, all depths\n{table.round(3).to_string()}")
lines(table[30], "Figure 7, depth 30", "correlation with truth", axes[1, 2])

array_like = datasets.simulate_methylseq(1000)[1]
cpgs, truth = datasets.simulate_rrbs(
    2000, 6, 50, levels=np.repeat(array_like, 2, axis=1), depth_sd=0
)
cpgs.var["region"] = np.repeat(array_like.columns, 2)
tags, _ = datasets.simulate_methylseq(1000, levels=array_like.to_numpy(), random_state=1)
errors = {"TPE": TPEQuantifier().fit_transform(tags) - array_like}
for model, ax in zip(("published", "empirical"), axes[2], strict=False):
    levels = RRBSQuantifier(model, "region").fit_transform(cpgs)
    errors[f"RRBS, {model}"] = levels - array_like
    plotting.against_reference(array_like, levels, ax=ax).set_title(
        f"Figure 8: {model}", loc="right"
    )
fifth = pd.Series(np.ravel(array_like) // 0.2 * 0.2 + 0.1, name="true level").round(1)
spread = pd.DataFrame({name: np.ravel(each) for name, each in errors.items()}).groupby(fifth).std()
lines(spread, "Figure 8", "SD of the error", axes[2, 2])

figure.savefig(sys.argv[1] if sys.argv[1:] else "wu2011.png", dpi=70)
