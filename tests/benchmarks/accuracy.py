"""How right the answers are: on simulations with a known truth, and on real data."""

from functools import partial
from itertools import combinations, pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory

import inputs
import numpy as np
import pandas as pd
from measure import DATA, has_r, run_r
from scipy import stats

import skmeth
from skmeth import datasets, io, metrics

SEEDS = range(100, 105)


def best_sensitivity(rank, truth):
    """That of the longest top list (lowest rank first) whose true FDR is at most 5%."""
    hits = np.cumsum(np.asarray(truth)[np.argsort(np.asarray(rank), kind="stable")])
    return hits[hits >= 0.95 * np.arange(1, len(hits) + 1)].max(initial=0) / max(hits[-1], 1)


def asm():
    paper, field = datasets.simulate_hu2013, partial(datasets.simulate_asm, 20_000)
    for name, simulate in {
        "Hu et al., depth 3": partial(paper, depth=3),
        "Hu et al., depth 7": paper,
        "Hu et al., depth 5, 2% ASM": partial(paper, depth=5, prevalence=0.02),
        "uneven, 4 samples": field,
        "uneven, 12 samples": partial(field, 12),
        "uneven, 10% of cells switched": partial(field, 6, 15, personal=0.1),
        "uneven, 1% wrong genotypes": partial(field, 6, 15, genotype_error=0.01),
    }.items():
        rows = []
        for snps, truth in (simulate(random_state=seed) for seed in SEEDS):
            ours, theirs = (
                skmeth.ASMScreener(m).fit(snps).results_ for m in ("empirical", "published")
            )
            rates = metrics.call_rates(truth, ours["asm"])
            rows.append(
                {
                    "empirical: FDR": rates["fdr"],
                    "empirical: sensitivity": rates["sensitivity"],
                    "published: FDR": metrics.call_rates(truth, theirs["asm"])["fdr"],
                    "published: sensitivity at a true 5%": best_sensitivity(
                        -theirs["p_asm"], truth
                    ),
                }
            )
        yield {"simulation": name, **pd.DataFrame(rows).mean().round(3)}


def asm_calibration():
    runs = [datasets.simulate_asm(50_000, random_state=seed) for seed in SEEDS]
    given = pd.concat(
        [skmeth.ASMScreener().fit(x).results_[["p_asm"]].assign(truth=t) for x, t in runs]
    )
    for span, rows in given.groupby(pd.cut(given["p_asm"], [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])):
        yield {
            "P(ASM)": span,
            "SNPs": len(rows),
            "mean": rows["p_asm"].mean(),
            "truly ASM": rows["truth"].mean(),
        }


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


def differential_planted():
    if not (DATA and has_r("DSS")):
        return
    real = inputs.real_bisulfite("rrbs-dss16")
    for plant, per_group in product((_shift, _graft), (2, 4, 8)):
        rows = []
        for rng in map(np.random.default_rng, SEEDS):
            cpgs = _relabelled(real, per_group, rng)
            truth = plant(cpgs, rng)
            covariates = [key for key in ("case", "cell") if cpgs.obs[key].nunique() > 1]
            plain, adjusted = (
                skmeth.DifferentialMethylation(covariates=each)
                .fit(cpgs, cpgs.obs["group"])
                .results_
                for each in (None, covariates)
            )
            row = {
                "FDR": max(
                    metrics.call_rates(truth, each["differs"])["fdr"] for each in (plain, adjusted)
                ),
                "skmeth": best_sensitivity(plain["pvalue"], truth),
                "skmeth, covariates": best_sensitivity(adjusted["pvalue"], truth),
            }
            with TemporaryDirectory() as folder:
                inputs.write_for_bsseq(cpgs, Path(folder))
                cpgs.obs[["group", *covariates]].to_csv(Path(folder, "design.csv"), index=False)
                run_r("dss", folder)
                for name in ("dmltest", "multifactor"):
                    pvalue = pd.read_csv(Path(folder, f"{name}.csv"), index_col=0)["pvalue"]
                    row[f"DSS {name}"] = best_sensitivity(pvalue.reindex(truth.index), truth)
            rows.append(row)
        yield {
            "planted by": plant.__name__[1:],
            "samples": f"{per_group} against {per_group}",
            **pd.DataFrame(rows).mean().round(3),
        }


def differential_null():
    """With min_difference=0, the harder case: the default only makes p-values larger."""

    def summary(name, runs):
        pvalue = pd.concat([run["pvalue"].dropna() for run in runs])
        clean = sum(not run["differs"].any() for run in runs)
        return {
            "no true difference": name,
            "p < 0.05": (pvalue < 0.05).mean(),
            "p < 0.001": (pvalue < 0.001).mean(),
            "runs without a discovery": f"{clean} of {len(runs)}",
        }

    def at_the_ends(rng, shape):
        return np.abs(rng.integers(2, size=shape) - rng.beta(1, 60, shape))

    cases = {"bisulfite": {}, "bisulfite near 0 and 1": {"levels": at_the_ends}}
    cases |= {
        f"tags, {control} control": {"assay": control} for control in ("shared", "per_sample")
    }
    for name, settings in cases.items():
        for n in (2, 5, 50):
            drawn = (
                datasets.simulate_groups(
                    2000, (n, n), (10, 30), differing=0, random_state=s, **settings
                )[0]
                for s in range(100, 160)
            )
            yield summary(
                f"{name}, {n} against {n}",
                [
                    skmeth.DifferentialMethylation(min_difference=0).fit(x, x.obs["group"]).results_
                    for x in drawn
                ],
            )
    if DATA:
        real, rng = inputs.real_bisulfite("rrbs-dss16"), np.random.default_rng(100)
        shuffled = (real.obs.groupby("cell")["case"].transform(rng.permutation) for _ in range(100))
        test = skmeth.DifferentialMethylation(covariates="cell", min_difference=0)
        yield summary("rrbs-dss16, labels permuted", [test.fit(real, y).results_ for y in shuffled])


TABLES = [asm, asm_calibration, tags, epirad, bisulfite, differential_planted, differential_null]
