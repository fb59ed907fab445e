"""Find an assay's counts in an AnnData."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.columns import Matrix
from skmeth._layout import keys, storage
from skmeth._layout.annotations import column
from skmeth._layout.counts import Counts
from skmeth._layout.once import once

_CONTENT = {
    keys.TOTAL: "the reads",
    keys.DNA_SHARE: "the expected_alt_share (or use a var column, for one person)",
    keys.ALT: "the reads on the ALT allele",
    keys.GENOTYPE: "copies of the ALT allele",
    keys.MC: "the methylated reads",
    keys.CONTROL: "the control's reads (or use a var column, for one shared control)",
    keys.MSPI: "the MspI tags (or use a var column, for one shared control)",
}
_MAY_BE_IN_VAR = {keys.CONTROL, keys.DNA_SHARE, keys.DNA_SHARE_SD, keys.MSPI}


def find_counts(
    adata: object,
    layer: str | None,
    *,
    required: Mapping[str, str] | None = None,
    optional: Mapping[str, str] | None = None,
    n_jobs: int | None = None,
) -> Counts:
    """Gather ``X`` (or ``layer``) and the other matrices, given as role: key.

    An optional matrix may be absent only under its usual key: one that the user gave must exist.
    """
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData of samples x sites, got {type(adata).__name__}. "
            "The readers in skmeth.io make one from tables and files."
        )
    if 0 in adata.shape:
        raise ValueError(
            f"The data have {adata.n_obs} samples and {adata.n_vars} sites. "
            "Check the selection or filter that came before."
        )
    optional = optional or {}
    needed = {role: key for role, key in optional.items() if key != role} | dict(required or {})
    matrices, labels = {}, {}
    if layer is not None:
        needed[keys.TOTAL] = layer
    elif adata.X is None:
        raise ValueError("X is empty. Put the reads there, or name their layer with layer=.")
    else:
        matrices[keys.TOTAL], labels[keys.TOTAL] = adata.X, "X"

    shared = set()
    for role, key in {**optional, **needed}.items():
        if key in adata.layers:
            matrices[role], labels[role] = adata.layers[key], f"layers['{key}']"
        elif role in _MAY_BE_IN_VAR and key in adata.var.columns:
            matrices[role] = column(adata.var, key).to_numpy()[np.newaxis]
            labels[role] = f"var['{key}']"
            shared.add(role)
        elif role in needed:
            raise _missing(adata, role, key)
    matrices = {
        role: once(labels[role], [adata], partial(storage.fetch, matrix))
        for role, matrix in matrices.items()
    }
    return Counts(matrices, labels, adata.obs_names, adata.var_names, n_jobs, frozenset(shared))


def find_any_counts(
    X: AnnData,
    layer: str | None,
    *,
    mc_layer: str,
    control: str,
    alt_layer: str,
    genotype_layer: str,
    also: tuple[str, ...] = (),
    n_jobs: int | None,
) -> Counts:
    """The matrices of whichever assay ``X`` holds, and the layers in ``also`` that it has."""
    named = {keys.MC: mc_layer, keys.MSPI: control, keys.ALT: alt_layer}
    optional = named | {keys.GENOTYPE: genotype_layer} | {key: key for key in also}
    counts = find_counts(X, layer, optional=optional, n_jobs=n_jobs)
    found = [counts.labels[role] for role in named if role in counts.matrices]
    if len(found) > 1:
        raise ValueError(f"{' and '.join(found)} belong to different assays. Keep one of them.")
    return counts


def has_key(adata: object, key: str) -> bool:
    """Whether this is a layer or a ``var`` column."""
    return isinstance(adata, AnnData) and (key in adata.layers or key in adata.var.columns)


def _missing(adata: AnnData, role: str, key: str) -> ValueError:
    hint = other_assay(adata) if key == role != keys.GENOTYPE else ""
    present = [name for name in adata.layers if name is not None]
    return ValueError(
        f"layers['{key}'] is missing; the layers are {present}. It should hold "
        f"{_CONTENT[role]}. Add it, or give its name to the estimator.{hint}"
    )


def other_assay(adata: AnnData) -> str:
    """A sentence on what the data are for, if their layers show it."""
    if keys.LEVEL_SUMS[0] in adata.layers:
        return " Counts of methylation by allele are for AllelicMethylation."
    users = {keys.MC: "RRBSQuantifier", keys.ALT: "ASMScreener", keys.MSPI: "BayesMethylSeq"}
    found = (
        f" Counts with layers['{key}'] are for {users[key]}."
        for key in users
        if key in adata.layers
    )
    return next(found, "")


def array_counts(matrix: Matrix, n_jobs: int | None = None) -> Counts:
    """The counts of a bare samples x sites matrix."""
    samples, sites = map(pd.RangeIndex, matrix.shape)
    return Counts({keys.TOTAL: storage.fetch(matrix)}, {keys.TOTAL: "X"}, samples, sites, n_jobs)
