"""Every estimator, with simulated counts of any number of sites and samples for it."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

import skmeth
from skmeth import datasets


@lru_cache(3)
def counts(simulate, n_sites, n_samples):
    """Two groups, of which the samples are also in pairs. Neighbouring cases share them."""
    adata = simulate(n_sites, n_samples)
    adata.obs["group"] = np.arange(n_samples) >= n_samples // 2
    adata.obs["pair"] = pd.Categorical(np.arange(n_samples) % (n_samples // 2))
    return adata


def snps(n_sites, n_samples):
    return datasets.simulate_asm(n_sites, n_samples, random_state=7)[0]


def loci(n_sites, n_samples):
    return datasets.simulate_allelic_methylation(n_sites, n_samples, 6, random_state=7)[0]


def tags(n_sites, n_samples):
    adata, _ = datasets.simulate_methylseq(
        n_sites // 2, n_samples, sites_per_region=2, depth_sd=0.5, random_state=7
    )
    del adata.obs["size_factor"]
    return adata


def cpgs(n_sites, n_samples):
    return datasets.simulate_regions(n_sites, (n_samples // 2,) * 2, random_state=7)[0]


def windows(n_sites, n_samples):
    return anndata.AnnData(cpgs(n_sites, n_samples).X)


class Case(NamedTuple):
    estimator: BaseEstimator
    simulate: Callable

    @property
    def name(self):
        return f"{self.estimator!r}{', tags' if self.is_shared_by_assays else ''}"

    @property
    def is_shared_by_assays(self):
        general = (
            skmeth.DifferentialMethylation | skmeth.DifferentialRegions | skmeth.MethylationPCA
        )
        return self.simulate is tags and isinstance(self.estimator, general)

    def fit(self, adata):
        return clone(self.estimator).fit(adata, adata.obs["group"])


CASES = [
    Case(skmeth.PoissonMixture(), snps),
    Case(skmeth.NBMixture(), snps),
    Case(skmeth.SiteFilter(), snps),
    Case(skmeth.ASMScreener(), snps),
    Case(skmeth.ASMScreener("published"), snps),
    Case(skmeth.AllelicMethylation(), loci),
    Case(skmeth.TPEQuantifier(), tags),
    Case(skmeth.BinaryQuantifier(), tags),
    Case(skmeth.BayesMethylSeq(), tags),
    Case(skmeth.BayesMethylSeq("cohort"), tags),
    Case(skmeth.BayesMethylSeq("published"), tags),
    Case(skmeth.MethylationPCA(3), tags),
    Case(skmeth.DifferentialMethylation(), tags),
    Case(skmeth.DepthMask(3, max_quantile=0.999), cpgs),
    Case(skmeth.ContigFilter(), cpgs),
    Case(skmeth.RRBSQuantifier(), cpgs),
    Case(skmeth.RRBSQuantifier(regions=1000), cpgs),
    Case(skmeth.RRBSQuantifier("cohort"), cpgs),
    Case(skmeth.RRBSQuantifier("published"), cpgs),
    Case(skmeth.MethylationPCA(3), cpgs),
    Case(skmeth.DifferentialMethylation(), cpgs),
    Case(skmeth.DifferentialMethylation(pairs="pair"), cpgs),
    Case(skmeth.DifferentialRegions(), cpgs),
    Case(skmeth.DifferentialRegions(pairs="pair"), cpgs),
    Case(skmeth.DifferentialMethylation(reads_mean="methylated"), windows),
]
