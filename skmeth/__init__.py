"""scikit-learn estimators, on AnnData, for DNA-methylation sequencing counts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, design, io, metrics, model_selection, plotting
    from ._estimators.annotate import annotate
    from ._estimators.asm import ASMScreener
    from ._estimators.binary import BinaryQuantifier
    from ._estimators.bisulfite import RRBSQuantifier
    from ._estimators.differential import DifferentialMethylation
    from ._estimators.mixture import NBMixture, PoissonMixture
    from ._estimators.site_filter import SiteFilter
    from ._estimators.tags import BayesMethylSeq, TPEQuantifier
    from ._layout.replicates import pool_replicates

__version__ = "0.1.0"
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
    "datasets",
    "design",
    "io",
    "metrics",
    "model_selection",
    "plotting",
    "pool_replicates",
]

# Each name is imported on first use, so that a worker process loads only what it runs.
_HOMES = {
    "ASMScreener": "_estimators.asm",
    "BayesMethylSeq": "_estimators.tags",
    "BinaryQuantifier": "_estimators.binary",
    "DifferentialMethylation": "_estimators.differential",
    "NBMixture": "_estimators.mixture",
    "PoissonMixture": "_estimators.mixture",
    "RRBSQuantifier": "_estimators.bisulfite",
    "SiteFilter": "_estimators.site_filter",
    "TPEQuantifier": "_estimators.tags",
    "annotate": "_estimators.annotate",
    "pool_replicates": "_layout.replicates",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
