"""The screen beside a binomial test of the heterozygotes' pooled reads."""

import anndata
import numpy as np
import pandas as pd
from accuracy.common import best_sensitivity
from scipy import stats

import skmeth
from skmeth import datasets, metrics

SPREAD = np.linspace(0.7, 0.97, 28)
DEPTHS = (0.5, 3, 20, 200, 10_000)


def simulate(people, depth, seed, n_snps=None, **settings):
    settings = {"prevalence": 0.05, "allele_fraction": SPREAD, "graded": 0.5} | settings
    n_snps = n_snps or int(np.clip(40_000 // people, 1000, 8000))
    return datasets.simulate_asm(
        n_snps, people, depth, background=depth / 25, random_state=seed, **settings
    )


def binomial_test(snps):
    het = snps.layers["genotype"] == 1
    alt, total = (snps.layers["alt"] * het).sum(0), (snps.X * het).sum(0)
    pvalue = np.minimum(2 * stats.binom.cdf(np.minimum(alt, total - alt), total, 0.5), 1)
    z = np.abs(2 * alt - total) / np.sqrt(np.maximum(total, 1))  # p-values underflow, and tie
    return pd.Series(stats.false_discovery_control(pvalue) <= 0.05, snps.var_names), z


def compare(runs):
    """Rates over all of some runs, each a pair of counts and truth."""
    fits = [skmeth.ASMScreener().fit(snps) for snps, _ in runs]
    tests = [binomial_test(snps) for snps, _ in runs]
    truth = pd.concat([truth for _, truth in runs], ignore_index=True)
    calls = pd.concat([fit.results_["asm"] for fit in fits], ignore_index=True)
    ours = metrics.call_rates(truth, calls)
    theirs = metrics.call_rates(truth, pd.concat([each for each, _ in tests], ignore_index=True))
    return {
        "calls": calls.sum(),
        "FDR": ours["fdr"],
        "sensitivity": ours["sensitivity"],
        "binomial: FDR": theirs["fdr"],
        "binomial: sensitivity at a true 5%": best_sensitivity(
            -np.concatenate([z for _, z in tests]), truth
        ),
        "converged": all(fit.converged_ for fit in fits),
    }


def asm_by_depth(people=(1, 4, 30, 200), depths=DEPTHS, seeds=(100, 101), **settings):
    for n in people:
        for depth in depths:
            runs = [simulate(n, depth, seed, **settings) for seed in seeds]
            yield {"people": n, "depth": depth, **compare(runs)}


def apart(seed, n, people):
    """All heterozygous, each with ASM of its own: tissues of one person, or of several."""
    runs = [simulate(1, 60, seed + 1000 * i, 6000, prevalence=0.03) for i in range(n)]
    for snps, _ in runs:
        snps.var_names = runs[0][0].var_names
    snps = anndata.concat([snps for snps, _ in runs], index_unique="-")
    snps.layers["genotype"][:] = 1
    if people:  # each is homozygous at a few SNPs, which tells them apart
        for j in range(n):
            snps.layers["genotype"][j, j::12] = snps.layers["alt"][j, j::12] = 0
    shown = np.array([truth for _, truth in runs]) & (snps.layers["genotype"] == 1)
    return snps, pd.Series(shown.any(0))


def imprinted(seed):
    snps, truth = simulate(12, 30, seed, prevalence=0)
    rng = np.random.default_rng(seed)
    truth[:] = (rng.random(snps.n_vars) < 0.05) & (snps.X.mean(0) > 10)
    cells = truth.to_numpy() & (snps.layers["genotype"] == 1)
    snps.layers["alt"][cells] = rng.binomial(snps.X[cells], rng.choice([0.1, 0.9], cells.sum()))
    return snps, truth & cells.any(0)


def biased(seed):
    """Each SNP has a mapping bias that all people share."""
    snps, truth = simulate(30, 100, seed)
    rng = np.random.default_rng(seed)
    log_odds = 0.1 * rng.standard_t(5, snps.n_vars)
    return thin(rng, snps, np.exp(-np.abs(log_odds)), log_odds < 0), truth


def aneuploid(seed):
    """One person. A fifth of the genome has three copies, and a twentieth has nearly lost one."""
    snps, truth = simulate(1, 200, seed)
    rng = np.random.default_rng(seed)
    weaker = np.repeat(rng.permutation([0.5] * 4 + [0.1] + [1] * 15), snps.n_vars // 20)
    return thin(rng, snps, weaker, rng.random(snps.n_vars) < 0.5), truth


def with_input(seed, *, segments):
    """The same, with an input of 30 reads. Without segments, each SNP has its own copy number."""
    snps, truth = simulate(1, 200, seed)
    rng = np.random.default_rng(seed)
    weaker = np.repeat(rng.permutation([0.5] * 3 + [0.3, 0.1] + [1] * 15), snps.n_vars // 20)
    weaker = weaker if segments else rng.permutation(weaker)
    dna = snps.copy()
    dna.X = rng.poisson(30, snps.shape)
    dna.layers["alt"] = rng.binomial(dna.X, 0.48)
    on_alt = rng.random(snps.n_vars) < 0.5
    return skmeth.add_dna_shares(*(thin(rng, each, weaker, on_alt) for each in (snps, dna))), truth


def thin(rng, snps, keep, on_alt):
    alt = rng.binomial(snps.layers["alt"], np.where(on_alt, keep, 1))
    snps.X = alt + rng.binomial(snps.X - snps.layers["alt"], np.where(on_alt, 1, keep))
    snps.layers["alt"] = alt
    return snps


OTHER_DATA = {
    "5% methylated": lambda seed: simulate(4, 20, seed, methylated=0.05),
    "95% methylated": lambda seed: simulate(4, 20, seed, methylated=0.95),
    "0.3% ASM": lambda seed: simulate(4, 60, seed, 30_000, prevalence=0.003),
    "a third ASM, one person": lambda seed: simulate(1, 60, seed, prevalence=0.33),
    "very uneven sites": lambda seed: simulate(4, 20, seed, enrichment_sd=1.5, sizes=(2, 3)),
    "noisy alleles": lambda seed: simulate(4, 60, seed, overdispersion=0.08),
    "a mapping bias at each SNP": biased,
    "gains and losses, no input": aneuploid,
    "gains and losses, a shallow input": lambda seed: with_input(seed, segments=True),
    "scattered copy numbers, a shallow input": lambda seed: with_input(seed, segments=False),
    "two tissues": lambda seed: apart(seed, 2, people=False),
    "three people, each their own ASM": lambda seed: apart(seed, 3, people=True),
    "imprinting, 12 people": imprinted,
}


def asm_on_other_data(seeds=(100, 101)):
    for name, make in OTHER_DATA.items():
        yield {"data": name, **compare([make(seed) for seed in seeds])}


TABLES = [asm_by_depth, asm_on_other_data]
