"""Table 3 and Figures 6 to 8 of Hu et al. (2013), with the default model alongside.

python reproduce_hu2013.py [figure.png [repeats [depth ...]]]. The paper used 200 repeats at the
depths 3 to 9; the default is 2 repeats.
"""

import sys
from functools import partial

import matplotlib.pyplot as plt
import pandas as pd

from skmeth import ASMScreener, NBMixture, PoissonMixture, datasets, metrics

N_REPEATS = int(sys.argv[2]) if sys.argv[2:] else 2
DEPTHS = [int(depth) for depth in sys.argv[3:]] or range(3, 10)
published = partial(ASMScreener, "published")
poisson = {"published": published(PoissonMixture()), "empirical": ASMScreener()}
studies = {
    "Figure 6: Poisson": (False, poisson),
    "Figure 7: allele fraction": (
        False,
        {f"{a:.2f}": published(PoissonMixture(), a) for a in (0.7, 0.75, 0.8, 0.85, 0.9, 0.95)},
    ),
    "Figure 8: negative binomial": (
        True,
        {"published": published(NBMixture()), "empirical": ASMScreener()},
    ),
}

figure, axes = plt.subplots(2, 3, figsize=(11, 6), sharex=True, sharey="row", layout="constrained")
for (title, (overdispersed, screeners)), column in zip(studies.items(), axes.T, strict=True):
    rows = []
    for depth in DEPTHS:
        for seed in range(N_REPEATS):
            snps, truth = datasets.simulate_hu2013(
                depth=depth, overdispersed=overdispersed, random_state=seed
            )
            for name, screener in screeners.items():
                rows.append(
                    {
                        "model": name,
                        "depth": depth,
                        **metrics.call_rates(truth, screener.fit_predict(snps)),
                    }
                )
    table = pd.DataFrame(rows).groupby(["depth", "model"], sort=False).mean().unstack()
    shown = (
        ["sensitivity", "specificity"] if "7" in title else ["sensitivity", "fdr", "false_omission"]
    )
    print(f"\n{title}{', and Table 3' * ('6' in title)}\n{table[shown].round(3).to_string()}")
    colours = plt.get_cmap("cividis")([0.9 * i / len(screeners) for i in range(len(screeners))])
    for ax, rate in zip(column, ("sensitivity", "specificity"), strict=True):
        for name, colour, marker in zip(screeners, colours, "os^Dv<", strict=False):
            ax.plot(table[rate][name], marker=marker, color=colour, label=name)
        ax.set(ylabel=rate, xlabel="mean reads where methylated")
        ax.label_outer()
    column[0].set_title(title)
    column[0].legend(frameon=False)

figure.savefig(sys.argv[1] if sys.argv[1:] else "hu2013.png", dpi=80)
