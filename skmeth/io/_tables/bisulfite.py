"""Bisulfite counts of many samples in one table."""

from collections.abc import Collection, Mapping

import numpy as np
from anndata import AnnData

from skmeth._genome.cytosines import CONTEXTS, as_categories, context_codes
from skmeth._layout import keys
from skmeth.io._assemble import Sites, assemble
from skmeth.io._calls.options import wanted_contexts
from skmeth.io._tables.cells import locate_cells
from skmeth.io._tables.matrices import part_and_total, sample_frame, spread_by_strand
from skmeth.io._tables.table import Source, read_table
from skmeth.io._values import labels


def read_bisulfite_table(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    context: str | Collection[str] | None = "CG",
    sites: Sites | None = None,
    obs: Source | None = None,
) -> AnnData:
    """Read bisulfite counts from one table, as exported from R.

    Parameters
    ----------
    source : path or DataFrame
        Long, with ``sample``, ``methylated`` and ``total`` (or ``unmethylated``); or wide, with
        columns such as ``liver.meth`` and ``liver.total``. A missing count is no coverage. Rows
        for the two strands of one position are added.
    columns, sites, obs
        As for :func:`read_allele_counts`.
    context : {"CG", "CHG", "CHH"}, several of them or None, default="CG"
        The rows to keep, if the table has a ``context`` column. None keeps all.

    Returns
    -------
    AnnData
        With coverage in ``X``, and ``layers["mc"]``. ``var`` has a wide table's other columns.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"chr": ["chr1"], "pos": [100], "a.meth": [3], "a.total": [4]})
    >>> read_bisulfite_table(table).layers["mc"].tolist()
    [[3]]
    """
    contexts = wanted_contexts(context)
    table = read_table(source, columns)
    cells = locate_cells(table, ["methylated", "total", "unmethylated"], ["strand", "context"])
    if "total" in cells.columns:  # which may hold reads that are neither
        cells.columns.pop("unmethylated", None)
    rows = table.rows()
    if stated := table.find("context"):
        codes = context_codes(labels(table.data[stated]))
        rows.details[keys.CONTEXT] = as_categories(codes, CONTEXTS)
    mc, total = part_and_total(table, cells, rows, "methylated", "unmethylated")
    values = {keys.MC: np.maximum(mc, 0), keys.TOTAL: np.maximum(total, 0)}
    var, counts = spread_by_strand(table, cells, rows, values, _add_strands)
    if stated and contexts is not None:
        keep = np.isin(var[keys.CONTEXT].cat.codes, contexts)
        if not keep.any():
            raise ValueError(
                f"{table.where(stated)} has no row of context={context!r}. To keep all rows, give "
                "context=None."
            )
        var = var[keep]
        counts = {key: matrix[:, keep] for key, matrix in counts.items()}
    layers = {keys.MC: np.maximum(counts[keys.MC], 0)}
    samples = sample_frame(table, cells, "sample")
    return assemble(np.maximum(counts[keys.TOTAL], 0), layers, samples, var, sites, obs)


def _add_strands(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts, 0).sum(axis=1)
