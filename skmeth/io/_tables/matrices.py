"""From the cells of a table to samples x sites matrices."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._layout import keys
from skmeth._layout.outputs import with_storable_names
from skmeth.io._tables.cells import UNNAMED, Cells
from skmeth.io._tables.fields import (
    ROW_NAMES,
    plain_name,
)
from skmeth.io._tables.table import Table
from skmeth.io._values import ABSENT, labels, numbers_or_labels

MAX_CELLS = 2**31
_ONE_FOR_A_SITE = [keys.REF, keys.ALT, keys.REGION, keys.STRAND, keys.ID]


class Spread(NamedTuple):
    """The distinct sites, and samples x sites matrices, ``ABSENT`` where the table is silent."""

    var: pd.DataFrame
    matrices: dict[str, np.ndarray]


def part_and_total(
    table: Table, cells: Cells, rows: pd.DataFrame, field: str, complement: str
) -> tuple[np.ndarray, np.ndarray]:
    """A count and the total that holds it, each ``ABSENT`` if either is missing.

    The total is the sum of the count and its complement, if the table has that.
    """
    part = table.numbers(*cells.columns[field], missing_ok=True)
    if complement in cells.columns:
        rest = table.numbers(*cells.columns[complement], missing_ok=True)
        total = np.where(rest == ABSENT, ABSENT, part + rest)
    elif "total" in cells.columns:
        total = table.numbers(*cells.columns["total"], missing_ok=True)
    else:
        raise table.lacks("total")
    absent = (part == ABSENT) | (total == ABSENT)
    impossible = (part > total) & ~absent
    if impossible.any():
        raise ValueError(
            f"{table.name} has more reads in '{field}' than in 'total' "
            f"{cells.describe(int(impossible.argmax()), rows)}. The total must hold all reads."
        )
    return np.where(absent, ABSENT, part), np.where(absent, ABSENT, total)


def spread(
    table: Table, cells: Cells, rows: pd.DataFrame, values: Mapping[str, np.ndarray]
) -> Spread:
    """Place each of ``values``, which has an entry for each cell, in a matrix."""
    site, _ = pd.factorize(rows.index)
    first = ~rows.index.duplicated()
    var = rows[first].copy()
    if not first.all():
        _check_sites_agree(table, rows, site)
    shape = len(cells.samples), len(var)
    if shape[0] * shape[1] > MAX_CELLS:
        raise ValueError(
            f"{table.name} has {shape[0]} samples x {shape[1]} sites, over the limit of 2**31 "
            "cells. Check the sample column, or read a chromosome at a time."
        )
    at = cells.sample, site[cells.row]
    if (cells.samples == UNNAMED).all():
        _refuse_hidden_samples(table, cells, at[0] * len(var) + at[1], rows)
    matrices = {}
    for field, column in values.items():
        matrices[field] = np.full(shape, ABSENT, column.dtype)
        matrices[field][at] = column
        overwritten = matrices[field][at] != column
        if overwritten.any():
            raise ValueError(
                f"{table.name} has rows that disagree "
                f"{cells.describe(int(overwritten.argmax()), rows)}. Keep one, or tell them apart "
                "in a column 'sample'."
            )
    for name in cells.others:
        # In var, start and end are 0-based, which those of a table need not be.
        key = f"table_{name}" if name in (keys.START, keys.END, *var.columns) else name
        var[key] = numbers_or_labels(table.data[name].filter(first))
    return Spread(with_storable_names(var), matrices)


def _refuse_hidden_samples(
    table: Table, cells: Cells, cell: np.ndarray, rows: pd.DataFrame
) -> None:
    """Where no column names samples, one that tells a site's rows apart may do so unseen."""
    number, distinct = pd.factorize(cell)
    if len(distinct) == len(cell):
        return
    first = np.unique(number, return_index=True)[1][number]
    read = table.site_columns() | {name for names in cells.columns.values() for name in names}
    for name in (name for name in table.data if name not in read and name != ROW_NAMES):
        codes = labels(table.data[name]).codes
        differs = codes != codes[first]
        if differs.any():
            raise ValueError(
                f"{table.name} has rows for site '{rows.index[differs][0]}' that differ in "
                f"'{name}'. If that column names samples, call it 'sample'; else keep one row."
            )


def _check_sites_agree(table: Table, rows: pd.DataFrame, site: np.ndarray) -> None:
    first = np.flatnonzero(~rows.index.duplicated())
    for field in rows.columns.intersection(_ONE_FOR_A_SITE):
        if field == keys.ID and plain_name(table.require("site")) not in ("id", "name"):
            continue  # only these may turn out to name people
        codes = pd.Categorical(rows[field]).codes
        differs = codes != codes[first][site]
        if differs.any():
            hint = " If that column names samples, call it 'sample'." if field == keys.ID else ""
            raise ValueError(
                f"{table.name} gives site '{rows.index[differs][0]}' more than one {field}. "
                f"Keep one, or drop the site.{hint}"
            )


def spread_by_strand(
    table: Table,
    cells: Cells,
    rows: pd.DataFrame,
    values: Mapping[str, np.ndarray],
    combine: Callable[[np.ndarray], np.ndarray],
) -> Spread:
    """The same, where a site may have a row for each strand.

    ``combine`` takes samples x strands x sites to samples x sites. ``var["strand"]`` is "." at a
    site that had several.
    """
    column = table.find("strand")
    if column is None:
        return spread(table, cells, rows, values)
    strand = pd.Series(labels(table.data[column]), rows.index)
    if len(strand.cat.categories) > len("+-.*"):
        raise ValueError(f"{table.where(column)} does not hold strands. Rename it.")
    if rows.index.is_unique:
        return spread(table, cells, rows.assign(**{keys.STRAND: strand}), values)
    code, marks = pd.factorize(strand, use_na_sentinel=False)
    each = cells.sample.astype(int) * len(marks) + code[cells.row]
    apart = cells._replace(samples=cells.samples.repeat(len(marks)), sample=each)
    var, matrices = spread(table, apart, rows, values)
    site, _ = pd.factorize(rows.index)
    seen = np.zeros((len(marks), len(var)), bool)
    seen[code, site] = True
    only = np.asarray(marks, object)[seen.argmax(axis=0)]
    var[keys.STRAND] = pd.Categorical(np.where(seen.sum(axis=0) > 1, ".", only))
    shape = len(cells.samples), len(marks), len(var)
    return Spread(var, {field: combine(each.reshape(shape)) for field, each in matrices.items()})


def sample_frame(table: Table, cells: Cells, default: str) -> pd.DataFrame:
    """``obs``, with the person of each sample if a long table gives it."""
    obs = pd.DataFrame(index=pd.Index([name or default for name in cells.samples]))
    if table.find("sample") and (name := table.find("person")):
        person = pd.Series(labels(table.data[name]))
        obs[keys.PERSON] = one_for_each_sample(table.where(name), person, cells).array
    return obs


def one_for_each_sample(what: str, values: pd.Series, cells: Cells) -> pd.Series:
    by_sample = values.groupby(cells.sample)
    if by_sample.nunique().max() > 1:
        raise ValueError(f"{what} varies within a sample. Give one value for each.")
    return by_sample.first()
