"""Intervals from BED files, and from tables with a header."""

import os
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from skmeth._layout import keys
from skmeth.io._files import PathLike
from skmeth.io._tables.table import Source, Table, read_table
from skmeth.io._text import TextFile, is_comment, open_text
from skmeth.io._values import labels

_BED_COLUMNS = (keys.CHROM, keys.START, keys.END, keys.NAME)
_BED12_COLUMNS = (
    *_BED_COLUMNS, "score", keys.STRAND, "thickStart", "thickEnd", "itemRgb", "blockCount",
    "blockSizes", "blockStarts",
)  # fmt: skip
_POSITION = re.compile(r"\d[\d.,]*(e\+\d+)?", re.IGNORECASE)


def read_intervals(source: Source, *, details: Sequence[str] = ()) -> pd.DataFrame:
    """``chrom``, ``start`` and ``end``, 0-based and half-open, and ``name`` where there is one.

    ``details`` are further columns of BED12, which are kept as text if the file has them.
    """
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"{source!r} is not a set of intervals. Give a BED file or a DataFrame.")
    table = read_interval_table(source, _BED12_COLUMNS if details else _BED_COLUMNS)
    intervals = interval_columns(table)
    if name := table.find("region") or table.find("site"):
        intervals[keys.NAME] = labels(table.data[name])
    return intervals.assign(
        **{key: labels(table.data[key]) for key in details if key in table.data}
    )


def read_interval_table(path: PathLike, bed_columns: Sequence[str] = _BED_COLUMNS) -> Table:
    """A BED file's first columns, or all those of a table with a header."""
    file = open_text(path)
    first = file.rows[0]
    if len(first) == 9 and all(field.isdigit() for field in first[3:5]) and not first[1].isdigit():
        raise ValueError(f"{path} is a GTF or GFF. Convert the features that you want to BED.")
    if not any(_POSITION.fullmatch(field) for field in first[1:3]):
        return read_table(path)
    if len(first) < 3:
        raise ValueError(f"{path} has {len(first)} columns. BED has chrom, start and end.")
    return Table(str(path), _bed_columns(file, bed_columns[: len(first)]), {})


def _bed_columns(file: TextFile, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    columns = file.first_columns(len(names))
    chrom = labels(columns[0])
    comments = [name for name in chrom.categories if is_comment(f"{name} ")]
    data = ~np.asarray(chrom.isin(comments))
    return {name: values.filter(data) for name, values in zip(names, columns, strict=True)}


def interval_columns(table: Table) -> pd.DataFrame:
    """A table's intervals. They are as in BED, unless a ``width`` shows them to be R's."""
    chrom = table.contigs()
    start = table.numbers(table.require("start"))
    end = table.numbers(table.require("end"))
    if "width" in table.data and (table.numbers("width") == end - start + 1).all():
        start = start - 1
    return pd.DataFrame({keys.CHROM: chrom, keys.START: start, keys.END: end})
