"""Tag counts that another tool made."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._layout import keys
from skmeth.io._assemble import Sites, assemble
from skmeth.io._tables.table import Source, Table
from skmeth.io._text import decimals, labels


def read_tag_counts(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    samples: Sequence[str] | None = None,
    sites: Sites | None = None,
    obs: Source | None = None,
) -> AnnData:
    """Read HpaII tag counts, and their MspI control, from a table.

    Parameters
    ----------
    source : path or DataFrame
        Long, with ``sample``, ``hpaii`` and ``mspi``; or wide, with columns such as
        ``liver.hpaii`` and ``liver.mspi``, or one ``mspi`` column and one named for each sample.
        Sites have ``chrom`` and ``pos``, or a ``site`` name, and may have a ``region``. A row that
        is absent has no tags. With a ``strand`` column, a site counts its larger strand.
    columns : mapping, optional
        From field to the table's column, where the usual names do not serve.
    samples : list of str, optional
        The samples of a wide table, if it has other columns too.
    sites, obs
        As for :func:`read_allele_counts`.

    Returns
    -------
    AnnData
        With ``var["mspi"]`` if all samples have the same control, else ``layers["mspi"]``.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"site": ["s1", "s2"], "MspI": [20, 30], "liver": [18, 2]})
    >>> read_tag_counts(table).var["mspi"].tolist()
    [20, 30]
    """
    table = Table(source, columns)
    if samples is None and (table.find("methylated") or table.per_sample("methylated")):
        raise ValueError(f"{table.name} holds bisulfite counts. Use read_bisulfite_table.")
    cells, rows = table.cells(["hpaii", "mspi"], samples, bare=True), table.sites()
    if region := table.find("region"):
        rows[keys.REGION] = labels(table.data[region])
    values = {field: table.numbers(*names) for field, names in cells.columns.items()}
    if "mspi" not in values and (control := table.find("mspi")):
        values["mspi"] = table.numbers(control)[cells.row]

    names = pd.Index([name or "sample" for name in cells.samples])
    strand = labels(table.data[column]) if (column := table.find("strand")) else None
    if strand is not None:  # each strand of each sample is spread as a sample of its own
        n_strands = len(strand.categories) + 1
        sample = cells.sample.astype(int) * n_strands + strand.codes[cells.row] + 1
        by_strand = cells._replace(samples=names.repeat(n_strands), sample=sample)
    var, found = table.spread(cells if strand is None else by_strand, rows, values)
    tags = {field: m.reshape(len(names), -1, len(var)).max(1) for field, m in found.items()}

    layers = {}
    if "mspi" in tags:
        control = tags["mspi"].max(0)
        if ((tags["mspi"] == control) | (tags["mspi"] < 0)).all():
            var = var.assign(**{keys.MSPI: control})
        else:
            layers[keys.MSPI] = np.maximum(tags["mspi"], 0)
    described = pd.DataFrame(index=names)
    if (factor := table.find("size_factor")) and table.find("sample"):
        given = pd.Series(decimals(table.data[factor], table.where(factor))).groupby(cells.sample)
        if given.nunique().max() > 1:
            raise ValueError(f"{table.where(factor)} varies within a sample. Give one for each.")
        described[keys.SIZE_FACTOR] = given.first().to_numpy()
    return assemble(np.maximum(tags["hpaii"], 0), layers, described, var, sites, obs)
