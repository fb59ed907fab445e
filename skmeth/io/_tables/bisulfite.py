"""Bisulfite counts of many samples in one table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._layout import keys
from skmeth.io._assemble import Sites, assemble
from skmeth.io._tables.table import Source, Table


def read_bisulfite_table(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    sites: Sites | None = None,
    obs: Source | None = None,
) -> AnnData:
    """Read bisulfite counts from one table, as exported from R.

    Parameters
    ----------
    source : path or DataFrame
        Long, with ``sample``, ``methylated`` and ``total``; or wide, with columns such as
        ``liver.meth`` and ``liver.total``. A missing count is no coverage.
    columns, sites, obs
        As for :func:`read_allele_counts`.

    Examples
    --------
    >>> table = pd.DataFrame({"chr": ["chr1"], "pos": [100], "a.meth": [3], "a.total": [4]})
    >>> read_bisulfite_table(table).layers["mc"].tolist()
    [[3]]
    """
    table = Table(source, columns)
    cells, rows = table.cells(["methylated", "total"]), table.sites()
    mc, total = table.part_and_total(cells, rows, "methylated")
    var, found = table.spread(cells, rows, {keys.MC: mc, keys.TOTAL: total})
    covered = (found[keys.MC] >= 0) & (found[keys.TOTAL] >= 0)
    samples = pd.DataFrame(index=pd.Index([name or "sample" for name in cells.samples]))
    layers = {keys.MC: np.where(covered, found[keys.MC], 0)}
    return assemble(np.where(covered, found[keys.TOTAL], 0), layers, samples, var, sites, obs)
