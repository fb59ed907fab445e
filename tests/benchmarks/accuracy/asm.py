"""How right the screen's calls are."""

from functools import partial

import numpy as np
import pandas as pd
from measure import DATA

import skmeth
from accuracy.common import SEEDS, best_sensitivity
from skmeth import datasets, io, metrics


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


def asm_cancer_line():
    """FAIRE-seq of MDA-MB-134, with the DNA's own shares and BaalChIP's calls."""
    if not DATA:
        return
    path = DATA / "faire-mda134/counts.tsv.gz"
    snps, table = io.read_allele_counts(path, genotypes="heterozygous"), pd.read_table(path)
    snps.var["dna"] = table["gdna_alt_share"].to_numpy()
    theirs = table["baalchip_call"].to_numpy(bool)
    for name, key in (("with the DNA's shares", "dna"), ("without", None)):
        results = skmeth.ASMScreener(expected_alt_share=key).fit(snps).results_
        calls = results["asm"].to_numpy()
        yield {
            "screen": name,
            "calls": calls.sum(),
            f"of BaalChIP's {theirs.sum()}": (calls & theirs).sum(),
            "within 0.1 of the DNA": (
                (results["alt_share"] - snps.var["dna"]).abs()[calls] < 0.1
            ).sum(),
            "median reads at its others": np.median(snps.X.sum(0)[theirs & ~calls]),
        }


TABLES = [asm, asm_calibration, asm_cancer_line]
