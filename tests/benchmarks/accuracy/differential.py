"""How right comparisons of groups are."""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import inputs
import numpy as np
import pandas as pd
from measure import DATA, has_r, run_r

import skmeth
from accuracy.common import SEEDS, best_sensitivity
from skmeth import datasets, metrics


def _relabelled(cpgs, per_group, rng):
    """Whole cells of the design, of four samples each, dealt into two groups that cannot differ."""
    cells = [rng.permutation(rows) for rows in cpgs.obs.groupby(["case", "cell"]).indices.values()]
    chosen = np.concatenate(cells[: per_group // 2])
    out = cpgs[chosen].copy()
    out.obs["group"] = np.resize(["a", "b"], out.n_obs)
    return out


def _shift(cpgs, rng):
    """At a tenth of the sites, turn a share of group b's reads towards the far end of the scale."""
    mc, total = cpgs.layers["mc"], cpgs.X
    share = (rng.random(cpgs.n_vars) < 0.1) * rng.uniform(0.15, 0.5, cpgs.n_vars)
    turned = share * (cpgs.obs[["group"]] == "b").to_numpy()
    high = mc.sum(0) > total.sum(0) / 2
    cpgs.layers["mc"] = np.where(
        high, mc - rng.binomial(mc, turned), mc + rng.binomial(total - mc, turned)
    )
    return pd.Series(share > 0, cpgs.var_names)


def _graft(cpgs, rng):
    """At a tenth of the sites, give group b its own counts from a site of another level."""
    level, donor = cpgs.layers["mc"].sum(0) / cpgs.X.sum(0), rng.permutation(cpgs.n_vars)
    apart = np.abs(level - level[donor])
    eligible = (apart > 0.15) & (apart < 0.5)
    chosen = eligible & (rng.random(cpgs.n_vars) < 0.1 / eligible.mean())
    cells = chosen & (cpgs.obs[["group"]] == "b").to_numpy()
    cpgs.X, cpgs.layers["mc"] = (
        np.where(cells, m[:, donor], m) for m in (cpgs.X, cpgs.layers["mc"])
    )
    return pd.Series(chosen, cpgs.var_names)


def _by_dss(cpgs, covariates, truth):
    with TemporaryDirectory() as folder:
        inputs.write_for_bsseq(cpgs, Path(folder))
        cpgs.obs[["group", *covariates]].to_csv(Path(folder, "design.csv"), index=False)
        run_r("dss", folder)
        for name in ("dmltest", "multifactor"):
            pvalue = pd.read_csv(Path(folder, f"{name}.csv"), index_col=0)["pvalue"]
            yield f"DSS {name}", best_sensitivity(pvalue.reindex(truth.index), truth)


def _results(counts, y=None, **parameters):
    y = counts.obs["group"] if y is None else y
    return skmeth.DifferentialMethylation(**parameters).fit(counts, y).results_


def differential_planted():
    if not DATA:
        return
    real = inputs.real_bisulfite("rrbs-dss16")
    for plant, per_group in product((_shift, _graft), (2, 4, 8)):
        rows = []
        for rng in map(np.random.default_rng, SEEDS):
            cpgs = _relabelled(real, per_group, rng)
            truth = plant(cpgs, rng)
            covariates = [key for key in ("case", "cell") if cpgs.obs[key].nunique() > 1]
            plain, adjusted = _results(cpgs), _results(cpgs, covariates=covariates)
            rates = [metrics.call_rates(truth, each["differs"]) for each in (plain, adjusted)]
            row = {
                "FDR": max(each["fdr"] for each in rates),
                "found": rates[0]["sensitivity"],
                "skmeth": best_sensitivity(plain["pvalue"], truth),
                "skmeth, covariates": best_sensitivity(adjusted["pvalue"], truth),
            }
            if has_r("DSS"):
                row.update(_by_dss(cpgs, covariates, truth))
            rows.append(row)
        yield {
            "planted by": plant.__name__[1:],
            "samples": f"{per_group} against {per_group}",
            **pd.DataFrame(rows).mean().round(3),
        }


def _at_the_ends(rng, shape):
    return np.abs(rng.integers(2, size=shape) - rng.beta(1, 60, shape))


def _middling(rng, shape):
    return rng.uniform(0.1, 0.9, shape)


def _null_rates(name, runs):
    pvalue = pd.concat([run["pvalue"].dropna() for run in runs])
    clean = sum(not run["differs"].any() for run in runs)
    return {
        "no true difference": name,
        "p < 0.05": (pvalue < 0.05).mean(),
        "p < 0.001": (pvalue < 0.001).mean(),
        "runs without a discovery": f"{clean} of {len(runs)}",
    }


def differential_null():
    """With min_difference=0, the harder case: the default only makes p-values larger."""
    cases = {
        "bisulfite": {},
        "bisulfite near 0 and 1": {"levels": _at_the_ends},
        "bisulfite, correlation 0.25": {"levels": _middling, "dispersion": 0.25},
        "tags, shared control": {"assay": "shared"},
        "tags, own controls": {"assay": "per_sample"},
    }
    for (name, settings), n in product(cases.items(), (2, 5, 50)):
        runs = []
        for seed in range(100, 160):
            counts, _ = datasets.simulate_groups(
                2000, (n, n), (10, 30), differing=0, random_state=seed, **settings
            )
            runs.append(_results(counts, min_difference=0))
        yield _null_rates(f"{name}, {n} against {n}", runs)
    designs = {
        "8 pairs": {"pairs": "pair"},
        "an interaction, 4 in each cell": {"interaction": "time"},
    }
    for name, design in designs.items():
        runs = []
        for seed in range(100, 160):
            counts, _ = datasets.simulate_groups(
                2000, (8, 8), (10, 30), differing=0, levels=_middling, random_state=seed
            )
            counts.obs = counts.obs.assign(pair=np.tile(range(8), 2), time=np.tile([0, 1], 8))
            runs.append(_results(counts, min_difference=0, **design))
        yield _null_rates(f"bisulfite, {name}", runs)
    if DATA:
        real, rng = inputs.real_bisulfite("rrbs-dss16"), np.random.default_rng(100)
        shuffled = (real.obs.groupby("cell")["case"].transform(rng.permutation) for _ in range(100))
        runs = [_results(real, y, covariates="cell", min_difference=0) for y in shuffled]
        yield _null_rates("rrbs-dss16, labels permuted", runs)


TABLES = [differential_planted, differential_null]
