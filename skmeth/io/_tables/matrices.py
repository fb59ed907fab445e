"""From the cells of a table to samples x sites matrices."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._genome.coordinates import distinct_loci
from skmeth._layout import keys
from skmeth._layout.outputs import with_storable_names
from skmeth.io._tables.cells import UNNAMED, Cells
from skmeth.io._tables.fields import ROW_NAMES, plain_name
from skmeth.io._tables.table import Rows, Table
from skmeth.io._values import ABSENT, labels, numbers_or_labels

MAX_CELLS = 2**31
_ONE_FOR_A_SITE = [keys.REF, keys.ALT, keys.REGION, keys.STRAND, keys.ID]


class Spread(NamedTuple):
    """The distinct sites, and samples x sites matrices, ``ABSENT`` where the table is silent."""

    var: pd.DataFrame
    matrices: dict[str, np.ndarray]


def part_and_total(
    table: Table, cells: Cells, rows: Rows, field: str, complement: str
) -> tuple[np.ndarray, np.ndarray]:
    """A count and the total that holds it, each ``ABSENT`` if either is missing.

    The total is the sum of the count and its complement, if the table has that.
    """
    part = table.counts(cells.columns[field], missing_ok=True)
    if complement in cells.columns:
        rest = table.counts(cells.columns[complement], missing_ok=True)
        total = np.where(rest == ABSENT, ABSENT, part + rest)
    elif "total" in cells.columns:
        total = table.counts(cells.columns["total"], missing_ok=True)
    else:
        raise table.lacks("total")
    absent = (part == ABSENT) | (total == ABSENT)
    impossible = (part > total) & ~absent
    if impossible.any():
        raise ValueError(
            f"{table.name} has more reads in '{field}' than in 'total' "
            f"{cells.describe(impossible, rows)}. The total must hold all reads."
        )
    part[absent] = total[absent] = ABSENT
    return part, total


def spread(table: Table, cells: Cells, rows: Rows, values: Mapping[str, np.ndarray]) -> Spread:
    """Place each of ``values``, which has an entry for each cell, in a matrix."""
    _check_sites_agree(table, rows)
    var = rows.var()
    shape = len(cells.samples), len(var)
    if shape[0] * shape[1] > MAX_CELLS:
        raise ValueError(
            f"{table.name} has {shape[0]} samples x {shape[1]} sites, over the limit of 2**31 "
            "cells. Check the sample column, or read a chromosome at a time."
        )
    at = np.multiply(cells.sample, len(var), dtype=np.intp) + rows.site
    filled = np.zeros(shape[0] * shape[1], bool)
    filled[at] = True
    has_repeats = np.count_nonzero(filled) < at.size
    if has_repeats and (cells.samples == UNNAMED).all():
        _refuse_hidden_samples(table, cells, at[0], rows)
    matrices = {}
    for field, given in values.items():
        matrix = np.full(len(filled), ABSENT, given.dtype)
        matrix[at] = given
        if has_repeats and (overwritten := matrix[at] != given).any():
            raise ValueError(
                f"{table.name} has rows that disagree {cells.describe(overwritten, rows)}. Keep "
                "one, or tell them apart in a column 'sample'."
            )
        matrices[field] = matrix.reshape(shape)
    for name in cells.others:
        # In var, start and end are 0-based, which those of a table need not be.
        key = f"table_{name}" if name in (keys.START, keys.END, *var.columns) else name
        var[key] = numbers_or_labels(table.data[name].take(rows.first))
    return Spread(with_storable_names(var), matrices)


def _refuse_hidden_samples(table: Table, cells: Cells, cell: np.ndarray, rows: Rows) -> None:
    """Where no column names samples, one that tells a site's rows apart may do so unseen."""
    number, first = distinct_loci(cell)
    of_cells = rows._replace(site=number, first=first)
    read = table.site_columns() | {name for names in cells.columns.values() for name in names}
    for name in (name for name in table.data if name not in read and name != ROW_NAMES):
        if (row := of_cells.first_dissent(labels(table.data[name]))) is not None:
            raise ValueError(
                f"{table.name} has rows for site '{rows.name(row)}' that differ in "
                f"'{name}'. If that column names samples, call it 'sample'; else keep one row."
            )


def _check_sites_agree(table: Table, rows: Rows) -> None:
    for field in (field for field in rows.details if field in _ONE_FOR_A_SITE):
        if field == keys.ID and plain_name(table.require("site")) not in ("id", "name"):
            continue  # only these may turn out to name people
        if (row := rows.first_dissent(rows.details[field])) is not None:
            hint = " If that column names samples, call it 'sample'." if field == keys.ID else ""
            raise ValueError(
                f"{table.name} gives site '{rows.name(row)}' more than one {field}. "
                f"Keep one, or drop the site.{hint}"
            )


def spread_by_strand(
    table: Table,
    cells: Cells,
    rows: Rows,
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
    strand = labels(table.data[column])
    if len(strand.categories) > len("+-.*"):
        raise ValueError(f"{table.where(column)} does not hold strands. Rename it.")
    if rows.are_distinct:
        stranded = rows._replace(details=rows.details | {keys.STRAND: strand})
        return spread(table, cells, stranded, values)
    code, marks = pd.factorize(pd.Series(strand), use_na_sentinel=False)
    each = cells.sample.astype(int) * len(marks) + code
    apart = cells._replace(samples=cells.samples.repeat(len(marks)), sample=each)
    var, matrices = spread(table, apart, rows, values)
    seen = np.zeros((len(marks), len(var)), bool)
    seen[code, rows.site] = True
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
    by_sample = values.groupby(cells.sample[0])
    if by_sample.nunique().max() > 1:
        raise ValueError(f"{what} varies within a sample. Give one value for each.")
    return by_sample.first()
