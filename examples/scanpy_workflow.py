"""From counts to levels, and on into scanpy. Needs scanpy."""

import scanpy

import skmeth

cpgs, _ = skmeth.datasets.simulate_groups(n_sites=3000, n_samples=(8, 8), depth=15)
levels = skmeth.annotate(skmeth.RRBSQuantifier(impute=True).fit(cpgs), cpgs)
scanpy.pp.pca(levels, n_comps=5)

levels.obs[["PC1", "PC2"]] = levels.obsm["X_pca"][:, :2]
print(levels)
print(levels.obs.groupby("group", observed=True)[["PC1", "PC2"]].mean().round(2))
