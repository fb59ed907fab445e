import numpy as np

import skmeth
from skmeth import datasets, plotting


def test_plots_of_the_screen(ax):
    snps, _ = datasets.simulate_asm(3000, prevalence=0.1)
    snps.var["chrom"] = np.repeat(["chr10", "chr2", "chrX"], 1000)
    screener = skmeth.ASMScreener().fit(snps)
    n_calls = screener.results_["asm"].sum()
    assert plotting.asm_along_genome(skmeth.annotate(screener, snps), ax=ax) is ax
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "10", "X"]
    assert plotting.fdr_curve(screener).lines[1].get_xdata() == n_calls
    with_share = screener.results_.dropna()["asm"].sum()
    assert plotting.allele_share(screener).lines[-1].get_label() == f"ASM ({with_share})"
    assert (
        sum(bar.get_height() for bar in plotting.snp_reads(snps, snps.var_names[3]).patches)
        == snps.X[:, 3].sum()
    )
