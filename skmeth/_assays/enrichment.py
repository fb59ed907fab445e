"""Enrichment counts, as the mixtures see them: reads, each with a factor on its mean."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import Reading, Survey
from skmeth._blocks.tasks import Block
from skmeth._kernels.mixture.cells import (
    Cells,
    Control,
    controlled_scale,
    for_learning,
    learn_control,
)
from skmeth._kernels.numerics import distinct
from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth._layout.counts import counted

_TABLE_LENGTH = 2**16  # larger counts are tallied by sorting, which needs no table


def read_exposure(adata: AnnData, key: object) -> np.ndarray:
    """A ``var`` column, over the mean of its positive values."""
    if not isinstance(key, str) or key not in adata.var.columns:
        found = repr(key) if isinstance(key, str) else f"<{type(key).__name__}>"
        raise ValueError(
            f"exposure={found} is not one of the var columns {list(adata.var.columns)}. "
            "Put each site's length or number of CpGs in var, and give the column's name."
        )
    values = column(adata.var, key)
    if not pd.api.types.is_numeric_dtype(values):
        raise ValueError(f"exposure: var['{key}'] holds {values.dtype} values. Give numbers.")
    exposure = values.to_numpy(float, na_value=np.nan)
    bad = ~np.isfinite(exposure) | (exposure < 0)
    if bad.any():
        raise ValueError(
            f"exposure: var['{key}'] is {exposure[bad][0]} at site '{adata.var_names[bad][0]}'. "
            "Give an amount, not its log, or 0 to leave the site out."
        )
    if not exposure.any():
        raise ValueError(f"exposure: var['{key}'] is 0 at every site. Give lengths or CpGs.")
    return exposure / exposure[exposure > 0].mean()


class Histogram(NamedTuple):
    values: np.ndarray  # the distinct counts, ascending
    frequencies: np.ndarray

    @classmethod
    def of(cls, tallies: Iterable[np.ndarray]) -> "Histogram":
        values, frequencies = np.hstack(list(tallies))
        values, group = np.unique(values, return_inverse=True)
        return cls(values, np.bincount(group, frequencies))


def pooled_histogram(reading: Reading[np.ndarray]) -> Histogram:
    """That of all libraries that did not fail, from a reading with `tally_counts`."""
    found = reading.survey
    values, frequencies = Histogram.of(reading.extras)
    frequencies[values == 0] -= found.n_counted[found.failed()].sum()  # they hold nothing else
    return Histogram(values[frequencies > 0], frequencies[frequencies > 0])


def tally_counts(block: Block) -> np.ndarray:
    """The counts in the counted cells, above their frequencies."""
    reads = block[keys.TOTAL].ravel()
    if keys.GENOTYPE in block:
        reads = reads[counted(block).ravel()]
    if reads.max(initial=0) >= _TABLE_LENGTH:
        return np.array(np.unique(reads, return_counts=True))
    table = np.bincount(reads)
    return np.array([np.flatnonzero(table), table[table > 0]])


def failed_beside(found: Survey, at_fit: Survey) -> np.ndarray:
    """Which libraries failed, judged by those of the fit, so that their batch plays no part."""
    empty = found.totals[keys.TOTAL] == 0
    reads = np.r_[np.zeros(len(empty)), at_fit.totals[keys.TOTAL]]
    together = Survey({keys.TOTAL: reads}, np.r_[found.n_counted, at_fit.n_counted])
    return empty & together.failed()[: len(empty)]


class Observed(NamedTuple):
    """What each library of a block offers for learning."""

    cells: list[Cells]
    control: Control | None  # of arrays, with a value for each library

    @property
    def lacks_control(self) -> np.ndarray:
        if self.control is None:
            return np.zeros(len(self.cells), bool)
        return np.asarray(self.control.mean) == 0


def observe(block: Block, exposure: np.ndarray | None) -> Observed:
    """Each library's counted cells. ``exposure`` is that of the block's sites."""
    mask = _evidence(block, exposure)
    if exposure is None and keys.CONTROL not in block:
        tallies = (
            np.unique(reads[kept], return_counts=True)
            for reads, kept in zip(block[keys.TOTAL], mask, strict=True)
        )
        return Observed([for_learning(Cells.plain(*tally)) for tally in tallies], None)

    exposure = np.ones(mask.shape[1]) if exposure is None else exposure
    prior = None
    if keys.CONTROL in block:
        control = np.broadcast_to(block[keys.CONTROL], mask.shape)
        each = [
            learn_control(c[kept], exposure[kept]) for c, kept in zip(control, mask, strict=True)
        ]
        prior = Control(*np.array(each).T)
    cells = _every_cell(block, exposure, prior)
    return Observed([for_learning(cells.take(j).take(kept)) for j, kept in enumerate(mask)], prior)


class Rows(NamedTuple):
    """A block's cells, with those that are alike on one row."""

    of_cell: np.ndarray  # samples x sites: each cell's row, or -1 if it is no evidence
    library: np.ndarray
    cells: Cells


def tabulate(
    block: Block, exposure: np.ndarray | None, library: np.ndarray, control: Control | None
) -> Rows:
    """``library`` numbers each sample's parameters, and is -1 where it failed."""
    mask = _evidence(block, exposure) & (library >= 0)[:, None]
    if exposure is None and control is None:
        index, (of_row, reads) = distinct(np.maximum(library, 0)[:, None], block[keys.TOTAL])
        index[~mask] = -1
        return Rows(index, of_row, Cells.plain(reads, np.ones(len(reads))))
    index = np.where(mask, mask.cumsum().reshape(mask.shape) - 1, -1)
    cells = _every_cell(block, np.ones(mask.shape[1]) if exposure is None else exposure, control)
    return Rows(index, np.repeat(library, mask.sum(1)), cells.take(mask))


def _evidence(block: Block, exposure: np.ndarray | None) -> np.ndarray:
    return counted(block) if exposure is None else counted(block) & (exposure > 0)


def _every_cell(block: Block, exposure: np.ndarray, prior: Control | None) -> Cells:
    scale, spread = exposure, np.zeros(1)
    if prior is not None:
        by_row = Control(*(np.reshape(part, (-1, 1)) for part in prior))
        scale, spread = controlled_scale(block[keys.CONTROL], exposure, by_row)
    return Cells(*np.broadcast_arrays(block[keys.TOTAL], scale, spread, 1.0))
