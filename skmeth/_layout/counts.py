"""Find an assay's counts in an AnnData, and survey them."""

import inspect
import warnings
from collections.abc import Mapping
from itertools import takewhile
from traceback import walk_stack
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from . import keys, storage
from .annotations import column
from .blocks import Block, Counts, counted

# An empty library counts as failed once its fellows show that it should have had this many reads.
_EXPECTED_READS = 20

_CONTENT = {
    keys.TOTAL: "the reads",
    keys.ALT: "the reads on the ALT allele",
    keys.GENOTYPE: "copies of the ALT allele",
    keys.MC: "the methylated reads",
    keys.MSPI: "the MspI tags (or use a var column, for one shared control)",
}


def find_counts(
    adata: Any,
    layer: str | None,
    *,
    required: Mapping[str, str] | None = None,
    optional: Mapping[str, str] | None = None,
    n_jobs: int | None = None,
) -> Counts:
    """Gather ``X`` (or ``layer``) and the other matrices, given as role: key."""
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
    wanted = {**(required or {}), **({} if layer is None else {keys.TOTAL: layer})}
    matrices, labels = {}, {}
    if layer is None:
        matrices[keys.TOTAL], labels[keys.TOTAL] = adata.X, "X"
        if matrices[keys.TOTAL] is None:
            raise ValueError("X is empty. Put the reads there, or name their layer with layer=.")
    for role, key in {**(optional or {}), **wanted}.items():
        if key in adata.layers:
            matrices[role], labels[role] = adata.layers[key], f"layers['{key}']"
        elif role == keys.MSPI and key in adata.var.columns:
            matrices[role] = column(adata.var, key).to_numpy()[np.newaxis]
            labels[role] = f"var['{key}']"
        elif role in wanted:
            hint = "" if role in (keys.GENOTYPE, keys.TOTAL) else other_assay(adata)
            present = [name for name in adata.layers if name is not None]
            raise ValueError(
                f"layers['{key}'] is missing; the layers are {present}. It should hold "
                f"{_CONTENT[role]}. Add it, or give its name to the estimator.{hint}"
            )
    matrices = {role: storage.by_column(matrix) for role, matrix in matrices.items()}
    return Counts(matrices, labels, adata.obs_names, adata.var_names, n_jobs)


def other_assay(adata: AnnData) -> str:
    """A sentence on what the data are for, if their layers show it."""
    users = {keys.MC: "RRBSQuantifier", keys.ALT: "ASMScreener", keys.MSPI: "BayesMethylSeq"}
    found = (
        f" Counts with layers['{key}'] are for {users[key]}."
        for key in users
        if key in adata.layers
    )
    return next(found, "")


def array_counts(matrix: storage.Matrix, n_jobs: int | None = None) -> Counts:
    """The counts of a bare samples x sites matrix."""
    samples, sites = map(pd.RangeIndex, matrix.shape)
    return Counts(
        {keys.TOTAL: storage.by_column(matrix)}, {keys.TOTAL: "X"}, samples, sites, n_jobs
    )


class Survey(NamedTuple):
    """What one pass over all the counts shows."""

    totals: Block  # role: each sample's reads
    n_counted: np.ndarray  # each sample's counted cells

    @property
    def failed(self) -> np.ndarray:
        """Libraries with no reads, where those of the others show that this is no chance."""
        reads = self.totals[keys.TOTAL]
        alive = reads > 0
        if not alive.any():
            return alive
        depth = np.median(reads[alive] / self.n_counted[alive])
        return ~alive & (depth * self.n_counted >= _EXPECTED_READS)


def survey(counts: Counts) -> Survey:
    parts = list(counts.map(_survey_block))
    roles = parts[0].totals
    return Survey(
        {role: np.sum([part.totals[role] for part in parts], axis=0) for role in roles},
        np.sum([part.n_counted for part in parts], axis=0),
    )


def _survey_block(block: Block) -> Survey:
    mask = counted(block)
    totals = {keys.TOTAL: np.einsum("ij,ij->i", block[keys.TOTAL], mask)}
    if keys.MSPI in block:
        totals[keys.MSPI] = block[keys.MSPI].sum(1)
    return Survey(totals, np.array([np.count_nonzero(row) for row in mask]))


def require_reads(counts: Counts, found: Survey) -> None:
    for role, totals in found.totals.items():
        if not totals.any():
            raise nothing_to_fit(counts, role)


def nothing_to_fit(counts: Counts, role: str) -> ValueError:
    where = " that has a genotype" if keys.GENOTYPE in counts.matrices else ""
    return ValueError(
        f"{counts.labels[role]} is zero in every cell{where}, so there is nothing to fit. "
        "Check that the reads were counted on the same genome build as the sites."
    )


def warn_about_samples(samples: pd.Index, reason: str) -> None:
    if len(samples):
        modules = (
            frame.f_globals.get("__name__", "") for frame, _ in walk_stack(inspect.currentframe())
        )
        depth = sum(
            1 for _ in takewhile(lambda name: name.startswith(("skmeth.", "sklearn.")), modules)
        )
        warnings.warn(f"{', '.join(map(repr, samples))}: {reason}", UserWarning, depth + 1)


def subsample(n: int, size: int, random_state: int | None) -> np.ndarray:
    """At most ``size`` of ``n`` positions, in order."""
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(random_state).choice(n, size, replace=False))
