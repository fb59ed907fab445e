"""Counts without a control, outside the model's assumptions, beside a t-test on log counts."""

import anndata
import numpy as np
import pandas as pd
from scipy import stats

from skmeth import DifferentialMethylation, metrics
from skmeth._kernels.fdr import benjamini_hochberg


def study(rng, sizes, depth, *, n=4000, share=0.1, gains=0.5, variation=0.25, wilder=1, spikes=0):
    """Windows of which some change by 1.4 to 6 times. Rates vary with heavy tails, not as a gamma.

    ``wilder`` multiplies the second group's variation, and ``spikes`` is the share of cells that
    PCR made ten times as deep. Returns the counts, the labels and the true log2 fold changes.
    """
    second = np.repeat([0, 1], sizes)
    sign = np.where(rng.random(n) < gains, 1, -1)
    truth = (rng.random(n) < share) * sign * rng.uniform(0.5, 2.6, n)
    spread = variation * rng.lognormal(0, 0.4, n) * np.where(second, wilder, 1)[:, None]
    # Each group's noise has a mean of 1, so that more variation is not more reads.
    tails = rng.standard_t(8, (len(second), n)).clip(-5, 5)
    mean = np.exp(spread[[0, -1], :, None] * stats.t.ppf(np.linspace(0.002, 0.998, 250), 8)).mean(2)
    noise = (
        np.exp(spread * tails) / mean[second] * np.where(rng.random(tails.shape) < spikes, 10, 1)
    )
    rate = rng.lognormal(-0.5, 1, n) * 2 ** np.outer(second, truth) * noise
    reads = rng.poisson(depth * rng.lognormal(0, 0.4, (len(second), 1)) * rate)
    return anndata.AnnData(reads), second, truth


CASES = {
    "2 v 2, depth 30": ((2, 2), 30, {}),
    "4 v 4, depth 2": ((4, 4), 2, {}),
    "4 v 4, depth 30": ((4, 4), 30, {}),
    "4 v 4, depth 10,000": ((4, 4), 10_000, {}),
    "50 v 50, depth 30": ((50, 50), 30, {}),
    "100 v 100, depth 0.3": ((100, 100), 0.3, {}),
    "4 v 4, 100 windows": ((4, 4), 30, {"n": 100}),
    "4 v 4, hardly any variation": ((4, 4), 30, {"variation": 0.01}),
    "4 v 4, much variation": ((4, 4), 30, {"variation": 0.6}),
    "4 v 4, 30% gain": ((4, 4), 30, {"share": 0.3, "gains": 1}),
    "4 v 4, 30% gain, depth 3": ((4, 4), 3, {"share": 0.3, "gains": 1}),
    "30 v 30, 30% gain": ((30, 30), 30, {"share": 0.3, "gains": 1}),
    "20 v 4": ((20, 4), 30, {}),
    "6 v 2": ((6, 2), 30, {}),
    "20 v 4 that vary twice as much": ((20, 4), 30, {"wilder": 2}),
    "4 v 4, 1 cell in 200 is a spike": ((4, 4), 30, {"spikes": 0.005}),
    "20 v 20, 1 cell in 200 is a spike": ((20, 20), 30, {"spikes": 0.005}),
}


def outcome(counts, second, truth):
    results = DifferentialMethylation(reads_mean="methylated").fit(counts, second).results_
    logs = np.log((counts.X + 0.5) / counts.X.sum(1, keepdims=True))
    rival = benjamini_hochberg(stats.ttest_ind(logs[second == 0], logs[second == 1]).pvalue) <= 0.05
    differs = pd.Series(truth != 0, results.index)
    ours = metrics.call_rates(differs, results["differs"])
    theirs = metrics.call_rates(differs, pd.Series(rival, results.index))
    held = (results["lower"] <= truth) & (truth <= results["upper"])
    return {
        "found": ours["sensitivity"],
        "FDR": ours["fdr"],
        "interval holds": held[results["pvalue"].notna()].mean(),
        "t-test: found": theirs["sensitivity"],
        "t-test: FDR": theirs["fdr"],
    }


def reads_only_sweep(runs=5):
    for name, (sizes, depth, changes) in CASES.items():
        seeds = map(np.random.default_rng, range(100, 100 + runs))
        rows = [outcome(*study(rng, sizes, depth, **changes)) for rng in seeds]
        yield {"case": name, **pd.DataFrame(rows).mean().round(2)}


TABLES = [reads_only_sweep]
