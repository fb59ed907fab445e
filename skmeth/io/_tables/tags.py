"""Tag counts that another tool made."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData

from skmeth._layout import keys
from skmeth._layout.spellings import GROUPED, MISSING_SPELLINGS, NUMBER
from skmeth.io._assemble import Sites, assemble
from skmeth.io._tables.cells import locate_cells, per_sample_columns
from skmeth.io._tables.matrices import one_for_each_sample, sample_frame, spread_by_strand
from skmeth.io._tables.table import Source, read_table
from skmeth.io._values import ABSENT, decimals, mostly, optional_labels

_NUMBER = re.compile(f"{NUMBER}|{GROUPED}")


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
        The samples of a wide table, if it has other columns of numbers. Those are kept in ``var``.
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
    table = read_table(source, columns)
    is_bisulfite = table.find("total") and table.find("methylated")
    if samples is None and (is_bisulfite or per_sample_columns(table, "methylated")):
        raise ValueError(f"{table.name} holds bisulfite counts. Use read_bisulfite_table.")
    cells = locate_cells(
        table,
        ["hpaii", "mspi"],
        ["mspi", "region", "strand", "size_factor"],
        samples=[samples] if isinstance(samples, str) else samples,
        could_be_sample=_holds_numbers,
    )
    rows = table.rows()
    if region := table.find("region"):
        rows.details[keys.REGION] = optional_labels(table.data[region])
    values = {field: table.counts(names) for field, names in cells.columns.items()}
    if "mspi" not in values and (shared := table.find("mspi")):
        values["mspi"] = np.broadcast_to(table.counts([shared]), values["hpaii"].shape)
    var, tags = spread_by_strand(table, cells, rows, values, _larger_strand)

    layers = {}
    if "mspi" in tags:
        control = tags["mspi"].max(axis=0)
        if ((tags["mspi"] == control) | (tags["mspi"] == ABSENT)).all():
            var[keys.MSPI] = control
        else:
            layers[keys.MSPI] = np.maximum(tags["mspi"], 0)
    described = sample_frame(table, cells, "sample")
    if factor := table.find("size_factor"):
        if not table.find("hpaii"):
            raise ValueError(f"{table.where(factor)} is in a wide table. Move it to obs=.")
        factors = pd.Series(decimals(table.data[factor], table.where(factor)))
        described[keys.SIZE_FACTOR] = one_for_each_sample(table.where(factor), factors, cells).array
    return assemble(np.maximum(tags["hpaii"], 0), layers, described, var, sites, obs)


def _holds_numbers(values: pa.ChunkedArray) -> bool:
    return mostly(values, _NUMBER.fullmatch, MISSING_SPELLINGS.__contains__)


def _larger_strand(tags: np.ndarray) -> np.ndarray:
    return tags.max(axis=1)
