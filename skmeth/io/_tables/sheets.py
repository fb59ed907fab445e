"""Sample sheets: joined by name, with every value as it was written."""

import os
import re

import numpy as np
import pandas as pd

from skmeth._layout.outputs import with_storable_names
from skmeth._layout.spellings import (
    CODE,
    NUMBER,
    ambiguous_numbers,
    as_text,
    is_missing,
    mostly_numbers,
)
from skmeth.io._files import sample_name
from skmeth.io._tables.fields import ROW_NAMES
from skmeth.io._tables.table import Source, Table, read_table
from skmeth.io._values import labels

# The columns that may differ between the rows of a sheet that has one for each lane or run.
_OF_A_LANE = re.compile(
    r"fastq|fq|lane|run|library|flow_?cell|file|path|url|bam|md5|read|barcode|index|accession"
    r"|^r[12]$",
    re.IGNORECASE,
)


def with_sample_sheet(samples: pd.DataFrame, obs: Source | None) -> pd.DataFrame:
    """``samples`` with a sheet's columns, which replace any of the same name."""
    if obs is None:
        return samples
    if not isinstance(obs, str | os.PathLike | pd.DataFrame):
        raise TypeError(f"obs= cannot be a {type(obs).__name__}. Give a DataFrame or a file.")
    if isinstance(obs, pd.DataFrame) and _is_numbered_by_hand(obs.index):
        obs = obs.set_axis(obs.index.astype(str))
    table = read_table(obs)
    text = pd.DataFrame({name: labels(values) for name, values in table.data.items()}, dtype=object)
    key = _sample_column(table, text, samples.index)
    rows = _rows_by_sample(text[key], samples.index)
    absent = [name for name, found in zip(samples.index, rows, strict=True) if not found]
    if absent:
        raise ValueError(
            f"{table.name} (obs=) has no row for sample '{absent[0]}' in its column '{key}'. Add "
            "one; or, if another column has the names, call it 'sample'; or name the files to "
            "match, as {sample: path}."
        )
    given = _as_given(obs, text) if isinstance(obs, pd.DataFrame) else text
    sheet = pd.DataFrame(index=samples.index)
    for name in given.columns.drop([key, ROW_NAMES], errors="ignore"):
        values = _one_value_each(given[name], rows, samples.index, table.name)
        sheet[name] = (values if isinstance(obs, pd.DataFrame) else _as_written(values)).array
    return overlaid(samples, with_storable_names(sheet))


def overlaid(samples: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
    """The columns of two tables of the same samples. Where both have one, the sheet's counts."""
    joined = samples.copy()
    for name, values in sheet.items():
        joined[name] = values.array
    return joined


def _is_numbered_by_hand(index: pd.Index) -> bool:
    """Whether an index of numbers may name samples: one that counts rows from 0 does not."""
    counts_rows = index.equals(pd.RangeIndex(len(index)))
    return pd.api.types.is_integer_dtype(index) and not counts_rows


def _as_given(obs: pd.DataFrame, text: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame's own columns, on the rows of ``text``, which has none that is wholly empty."""
    given = obs.rename(columns=str)
    if len(given) != len(text):
        given = given.dropna(how="all")
    return given.reset_index(drop=True)


def _sample_column(table: Table, text: pd.DataFrame, samples: pd.Index) -> str:
    """The one called "sample", else the one that holds the samples' names."""
    if name := table.find("sample"):
        return name
    rows = {name: _rows_by_sample(text[name], samples) for name in text.columns}
    best = max(rows, key=lambda name: sum(map(bool, rows[name])))
    rivals = [name for name in rows if all(rows[name]) and rows[name] != rows[best]]
    if rivals:
        raise ValueError(
            f"{table.name} (obs=) has the samples' names in both '{best}' and '{rivals[0]}', on "
            "different rows. Call the right column 'sample'."
        )
    return best


def _rows_by_sample(names: pd.Series, samples: pd.Index) -> list[list[int]]:
    """Each sample's rows: those of its very name, else those that differ by a file's suffixes."""
    exact: dict[str, list[int]] = {}
    stripped: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        if isinstance(name, str):
            exact.setdefault(name, []).append(row)
            if name not in samples:
                stripped.setdefault(sample_name(name), []).append(row)
    rows = []
    for sample in samples:
        short = sample_name(sample)
        rows.append(exact.get(sample) or stripped.get(short) or [])
    return rows


def _one_value_each(
    values: pd.Series, rows: list[list[int]], samples: pd.Index, sheet: str
) -> pd.Series:
    """Each sample's value. Where its lanes have their own, they are listed with semicolons."""
    chosen = values.iloc[[found[0] for found in rows]].reset_index(drop=True)
    if all(len(found) == 1 for found in rows):
        return chosen
    present = ~is_missing(values)
    filled = [[row for row in found if present[row]] or found for found in rows]
    distinct = [list(as_text(values.iloc[found]).unique()) for found in filled]
    several = [i for i, found in enumerate(filled) if present[found[0]] and len(distinct[i]) > 1]
    if not several:
        return values.iloc[[found[0] for found in filled]].reset_index(drop=True)
    if not _OF_A_LANE.search(str(values.name)):
        raise ValueError(
            f"{sheet} has more than one row for sample '{samples[several[0]]}', and they disagree "
            f"on '{values.name}': {distinct[several[0]][:3]}. Keep one, or drop that column."
        )
    listed = pd.Series([";".join(each) for each in distinct])
    return listed.where(present[[found[0] for found in filled]])


def _as_written(text: pd.Series) -> pd.Series:
    """A column of a file: numbers if nothing is lost by that, and else its text.

    Words become categories. Numbers that are unclear stay plain text, so that an estimator that
    uses the column can tell them from labels, and says what is wrong with them.
    """
    text = text.astype(object)
    text = text.mask(is_missing(text))
    present = text.dropna().astype(str)
    if present.empty or not mostly_numbers(present) or present.str.fullmatch(CODE).any():
        return text.astype("category")
    if not _are_plain_numbers(present):
        return text
    return pd.to_numeric(present.str.replace(",", ".")).reindex(text.index)


def _are_plain_numbers(text: pd.Series) -> bool:
    if not text.str.fullmatch(NUMBER).all() or len(ambiguous_numbers(text)):
        return False
    # 1.10 beside 1.2 may be the tenth mouse of a litter; beside 1.25, it is a measurement.
    decimals = text.str.extract(r"[.,](\d+)$")[0].dropna()
    padded = decimals.str.fullmatch(r"\d*[1-9]0+").any()
    return not padded or np.ptp(decimals.str.len().to_numpy()) == 0
