"""Intervals from BED files, and from tables with a header."""

import pandas as pd

from skmeth._layout import keys
from skmeth.io._files import PathLike
from skmeth.io._tables.table import Table
from skmeth.io._text import labels, open_text

_BED_COLUMNS = (keys.CHROM, keys.START, keys.END, keys.NAME)


def read_intervals(source: PathLike | pd.DataFrame) -> pd.DataFrame:
    """``chrom``, ``start`` and ``end``, 0-based and half-open, and ``name`` where there is one."""
    if isinstance(source, pd.DataFrame):
        return source
    file = open_text(source)
    if not any(field.isdigit() for field in file.rows[0][1:3]):
        table = Table(source)
    else:
        used = range(min(len(file.rows[0]), len(_BED_COLUMNS)))
        batches = [
            pd.DataFrame({_BED_COLUMNS[i]: values.to_pandas() for i, values in batch.items()})
            for batch in file.batches(False, used)
        ]
        table = Table(pd.concat(batches, ignore_index=True))
        table.name = str(source)
    intervals = pd.DataFrame({keys.CHROM: table.text(table.require("chrom"))})
    for key in (keys.START, keys.END):
        intervals[key] = table.numbers(table.require(key))
    if keys.NAME in table.data:
        intervals[keys.NAME] = labels(table.data[keys.NAME])
    return intervals
