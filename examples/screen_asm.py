"""Screen a table of allele counts: python screen_asm.py [counts.tsv]. Without one, simulate."""

import sys

from sklearn.pipeline import make_pipeline

import skmeth
from skmeth import ASMScreener, PoissonMixture, SiteFilter

snps = (
    skmeth.io.read_allele_counts(sys.argv[1]) if sys.argv[1:] else skmeth.datasets.simulate_asm()[0]
)
screener = ASMScreener().fit(snps)
results = screener.results_
print(
    f"{snps.n_obs} samples, {results['p_asm'].count()} testable SNPs, {results['asm'].sum()} called"
)

as_published = make_pipeline(SiteFilter(), PoissonMixture(), ASMScreener(model="published"))
print(f"The paper's procedure calls {as_published.fit_predict(snps).sum()}")

print(f"\nWhat was learned:\n{screener.parameters_.round(3).to_string()}")
columns = ["p_asm", "qvalue", "allele", "evidence", "alt_share", "reads_het_ref", "reads_het_alt"]
print(f"\nThe best SNPs:\n{results.nlargest(10, 'p_asm')[columns].round(3).to_string()}")
