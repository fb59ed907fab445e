"""How right levels from bisulfite counts are."""

from itertools import pairwise

import inputs
import numpy as np
from measure import DATA
from scipy import stats

import skmeth


def _predictive_coverage(quantifier, kept, rest, rng):
    """How often held-out reads fall in the 95% range that the posterior predicts for them."""
    scored = (kept.X > 0) & (rest.X >= 10)
    n, m = rest.X[scored], rest.layers["mc"][scored]
    # The posterior is taken from its own quantiles, more finely in the tails.
    edges = np.array([0, 0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.96, 0.985, 0.997, 1])
    below = np.zeros(len(n))
    jitter = rng.random(len(n))  # counts are discrete
    for inner, outer in pairwise(edges):
        for end in quantifier.predict_interval(kept, (inner + outer) / 2):
            level = end.to_numpy()[scored]
            below += (
                (outer - inner)
                / 2
                * (stats.binom.cdf(m - 1, n, level) + jitter * stats.binom.pmf(m, n, level))
            )
    return np.mean(np.abs(below - 0.5) <= 0.475)


def bisulfite():
    if not DATA:
        return
    for name, replicates in {
        "rrbs-encode-h1-k562": [(0, 1), (2, 3)],
        "rrbs-dss16": [],
        "wgbs-imr90-chr22": [(0, 1)],
    }.items():
        cpgs, rng = inputs.real_bisulfite(name), np.random.default_rng(100)
        kept, rest = inputs.thinned(cpgs, 5, rng)
        row = {"data": name}
        for model in ("published", "empirical"):
            quantifier = skmeth.RRBSQuantifier(model)
            row[f"{model}: error"] = 1000 * inputs.held_out_error(
                quantifier.fit_transform(kept), kept, rest
            )
        row["held-out reads in the 95% range"] = _predictive_coverage(quantifier, kept, rest, rng)
        for model in ("published", "empirical") if replicates else ():
            levels = skmeth.RRBSQuantifier(model).fit_transform(cpgs).to_numpy()
            one, other = np.array([*replicates, *(pair[::-1] for pair in replicates)]).T
            row[f"{model}: replicate error"] = 1000 * inputs.held_out_error(
                levels[one], cpgs[one], cpgs[other]
            )
        yield row


def bisulfite_windows():
    """How often two technical replicates agree within 1.96 of the SD of their difference."""
    for name in ("rrbs-encode-h1-k562", "wgbs-h1-imr90-chr21") if DATA else ():
        replicates = inputs.real_bisulfite(name)[:2]
        for width in (1000, 10_000):
            row = {"data": name, "window": width}
            for model in ("published", "empirical"):
                fitted = skmeth.RRBSQuantifier(model, width).fit(replicates)
                level, std = (
                    each.to_numpy() for each in fitted.predict(replicates, return_std=True)
                )
                apart = np.abs(level[0] - level[1])
                row[model] = float((apart <= 1.96 * np.hypot(*std))[np.isfinite(apart)].mean())
            yield row


def cohort_on_real_data():
    """The cohort's error over the empirical model's, on thinned reads."""
    names = "rrbs-dss16", "rrbs-encode-h1-k562", "wgbs-arabidopsis-seed", "errbs-aml8"
    for name in names if DATA else ():
        cpgs, rng = inputs.real_bisulfite(name)[:, :10_000].copy(), np.random.default_rng(100)
        kept, rest = inputs.thinned(cpgs, 5, rng)
        cohort, alone = (
            skmeth.RRBSQuantifier(model).fit(kept) for model in ("cohort", "empirical")
        )
        errors = [inputs.held_out_error(q.transform(kept), kept, rest) for q in (cohort, alone)]
        yield {
            "data": name,
            "samples": cpgs.n_obs,
            "error": errors[0] / errors[1],
            "held-out reads in the 95% range": _predictive_coverage(
                cohort, kept[:4], rest[:4], rng
            ),
        }


def cohort_without_relatives():
    """The same for whole reads: one library of each of two cell lines predicts its replicate."""
    for name in ("rrbs-encode-h1-k562", "wgbs-h1-imr90-chr21") if DATA else ():
        cpgs = inputs.real_bisulfite(name)[:, :40_000].copy()
        one, other = cpgs[[0, 2]], cpgs[[1, 3]]
        cohort, alone = (
            inputs.held_out_error(skmeth.RRBSQuantifier(model).fit_transform(one), one, other)
            for model in ("cohort", "empirical")
        )
        yield {"data": name, "error": cohort / alone}


TABLES = [bisulfite, bisulfite_windows, cohort_on_real_data, cohort_without_relatives]
