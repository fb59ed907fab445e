"""scikit-learn estimators, on AnnData, for DNA-methylation sequencing counts."""

from typing import TYPE_CHECKING

from skmeth._lazy import lazy_names

if TYPE_CHECKING:
    from skmeth import datasets, design, io, metrics, model_selection, plotting, qc
    from skmeth._assays.dna_shares import add_dna_shares
    from skmeth._assays.replicates import pool_replicates
    from skmeth._estimators.allelic.estimator import AllelicMethylation
    from skmeth._estimators.annotate import annotate
    from skmeth._estimators.asm.screener import ASMScreener
    from skmeth._estimators.bisulfite.levels import RRBSQuantifier
    from skmeth._estimators.components.estimator import MethylationPCA
    from skmeth._estimators.differential.regions import DifferentialRegions
    from skmeth._estimators.differential.sites import DifferentialMethylation
    from skmeth._estimators.masks.contigs import ContigFilter
    from skmeth._estimators.masks.depth import DepthMask
    from skmeth._estimators.masks.snps import SNPMask
    from skmeth._estimators.mixture.estimators import NBMixture, PoissonMixture
    from skmeth._estimators.site_filter import SiteFilter
    from skmeth._estimators.tags.binary import BinaryQuantifier
    from skmeth._estimators.tags.levels import BayesMethylSeq
    from skmeth._estimators.tags.proportion import TPEQuantifier

__version__ = "0.4.0"
__all__ = [
    "ASMScreener",
    "AllelicMethylation",
    "BayesMethylSeq",
    "BinaryQuantifier",
    "ContigFilter",
    "DepthMask",
    "DifferentialMethylation",
    "DifferentialRegions",
    "MethylationPCA",
    "NBMixture",
    "PoissonMixture",
    "RRBSQuantifier",
    "SNPMask",
    "SiteFilter",
    "TPEQuantifier",
    "add_dna_shares",
    "annotate",
    "datasets",
    "design",
    "io",
    "metrics",
    "model_selection",
    "plotting",
    "pool_replicates",
    "qc",
]
_HOMES = {
    "ASMScreener": "_estimators.asm.screener",
    "AllelicMethylation": "_estimators.allelic.estimator",
    "BayesMethylSeq": "_estimators.tags.levels",
    "BinaryQuantifier": "_estimators.tags.binary",
    "ContigFilter": "_estimators.masks.contigs",
    "DepthMask": "_estimators.masks.depth",
    "DifferentialMethylation": "_estimators.differential.sites",
    "DifferentialRegions": "_estimators.differential.regions",
    "MethylationPCA": "_estimators.components.estimator",
    "NBMixture": "_estimators.mixture.estimators",
    "PoissonMixture": "_estimators.mixture.estimators",
    "RRBSQuantifier": "_estimators.bisulfite.levels",
    "SNPMask": "_estimators.masks.snps",
    "SiteFilter": "_estimators.site_filter",
    "TPEQuantifier": "_estimators.tags.proportion",
    "add_dna_shares": "_assays.dna_shares",
    "annotate": "_estimators.annotate",
    "datasets": None,
    "design": None,
    "io": None,
    "metrics": None,
    "model_selection": None,
    "plotting": None,
    "pool_replicates": "_assays.replicates",
    "qc": None,
}

if not TYPE_CHECKING:  # or a misspelt name would pass the type checker
    __getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
