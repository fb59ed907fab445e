"""Optional dependencies."""

from importlib import import_module
from typing import Any

_EXTRAS = {
    "pysam": "bam",
    "deflate": "bam",
    "pybigtools": "bigwig",
    "matplotlib": "plot",
    "dask": "dask",
    "zarr": "dask",
}


def require(module: str) -> Any:
    """Import a module, or name the extra that brings it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        extra = _EXTRAS[package]
        raise ImportError(
            f"This needs {package}, which comes with skmeth's '{extra}' extra. In a checkout, "
            f"run: pip install '.[{extra}]'"
        ) from error
