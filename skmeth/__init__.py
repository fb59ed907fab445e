"""scikit-learn estimators, on AnnData, for DNA-methylation sequencing counts."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from ._estimators.annotate import annotate
from ._estimators.asm import ASMScreener
from ._estimators.binary import BinaryQuantifier
from ._estimators.bisulfite import RRBSQuantifier
from ._estimators.differential import DifferentialMethylation
from ._estimators.mixture import NBMixture, PoissonMixture
from ._estimators.site_filter import SiteFilter
from ._estimators.tags import BayesMethylSeq, TPEQuantifier
from ._layout.replicates import pool_replicates

__version__ = version("skmeth")
__all__ = [
    "ASMScreener",
    "BayesMethylSeq",
    "BinaryQuantifier",
    "DifferentialMethylation",
    "NBMixture",
    "PoissonMixture",
    "RRBSQuantifier",
    "SiteFilter",
    "TPEQuantifier",
    "annotate",
    "pool_replicates",
]

_SUBMODULES = ("datasets", "design", "io", "metrics", "model_selection", "plotting")


def __getattr__(name: str) -> ModuleType:
    """Import a submodule on first use, so that ``import skmeth`` needs no extra."""
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
