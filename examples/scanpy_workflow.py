"""From counts to principal components, and on into scanpy. Needs scanpy."""

import scanpy

import skmeth

cpgs, _ = skmeth.datasets.simulate_groups(n_sites=3000, n_samples=(8, 8), depth=(15, 2))
cpgs = skmeth.annotate(skmeth.MethylationPCA(5).fit(cpgs), cpgs)
scanpy.pl.pca(cpgs, color="group", annotate_var_explained=True, show=False)

scores = scanpy.get.obs_df(cpgs, ["group"], obsm_keys=[("X_pca", 0), ("X_pca", 1)])
print(cpgs)
print(scores.groupby("group", observed=True).mean().round(2))
