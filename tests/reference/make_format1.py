"""Writes format1.h5ad. Run it with skmeth 0.1.0 installed."""

from pathlib import Path

from sklearn.pipeline import make_pipeline

import skmeth

snps = skmeth.NBMixture().fit_transform(skmeth.datasets.simulate_asm(150, prevalence=0.2)[0])
screen = make_pipeline(skmeth.SiteFilter(min_total=3), skmeth.ASMScreener("published")).fit(snps)
skmeth.annotate(screen, snps).write_h5ad(Path(__file__).with_name("format1.h5ad"))
