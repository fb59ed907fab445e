"""ASM and methylation levels from simulated data, with the results held against the truth."""

from skmeth import ASMScreener, BayesMethylSeq, RRBSQuantifier, TPEQuantifier, datasets, metrics

snps, is_asm = datasets.simulate_asm(n_snps=12_000, n_samples=4)
print(f"Allele-specific methylation: {is_asm.sum()} of {snps.n_vars} SNPs, screened at a 5% FDR")
for model in ("published", "empirical"):
    calls = ASMScreener(model=model, fdr=0.05).fit_predict(snps)
    rates = metrics.call_rates(is_asm, calls)
    print(
        f"  {model:10} {calls.sum():4} calls, {rates.fdr:4.0%} false, {rates.sensitivity:.0%} found"
    )

tags, truth = datasets.simulate_methylseq(n_regions=4000, depth=20)
print("\nMethylation levels from 20 tags per site: root mean squared error")
for name, quantifier in [
    ("TPE", TPEQuantifier()),
    ("published", BayesMethylSeq(model="published")),
    ("empirical", BayesMethylSeq()),
]:
    print(f"  {name:10} {metrics.level_error(truth, quantifier.fit_transform(tags)) ** 0.5:.3f}")

cpgs, truth = datasets.simulate_rrbs(n_sites=20_000, depth=5)
print("\nMethylation levels from 5 bisulfite reads per site: root mean squared error")
for model in ("published", "empirical"):
    levels = RRBSQuantifier(model=model).fit_transform(cpgs)
    print(f"  {model:10} {metrics.level_error(truth, levels) ** 0.5:.3f}")
