"""Where each sample's values sit in a table, long or wide, and their way into matrices."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from skmeth._layout import keys
from skmeth._layout.outputs import with_storable_names
from skmeth.io._tables.fields import (
    AFTER_A_SAMPLE,
    FIELDS,
    ROW_NAMES,
    is_geometry,
    may_describe_sites,
    plain_name,
)
from skmeth.io._tables.table import Table
from skmeth.io._values import ABSENT, labels, numbers_or_labels

MAX_CELLS = 2**31
UNNAMED = ""  # the sample of a table that names none

_ONE_FOR_A_SITE = [keys.REF, keys.ALT, keys.REGION, keys.STRAND, keys.ID]
_ROWS_TO_TELL = 10  # with fewer, counts may be 1, 2, 3 or add up to another column by chance


class Cells(NamedTuple):
    """Where values sit in a table: for each field, the columns to place end to end."""

    samples: pd.Index
    sample: np.ndarray  # of each value
    row: np.ndarray
    columns: dict[str, list[str]]
    others: Sequence[str] = ()  # columns of a wide table that describe its sites

    def describe(self, index: int, rows: pd.DataFrame) -> str:
        sample, site = self.samples[self.sample[index]], rows.index[self.row[index]]
        return f"for sample '{sample}' at site '{site}'"


class Spread(NamedTuple):
    """The distinct sites, and samples x sites matrices, ``ABSENT`` where the table is silent."""

    var: pd.DataFrame
    matrices: dict[str, np.ndarray]


def locate_cells(
    table: Table,
    fields: Sequence[str],
    details: Sequence[str],
    *,
    samples: Sequence[str] | None = None,
    could_be_sample: Callable[[pa.Array], bool] | None = None,
) -> Cells:
    """Locate per-sample fields, in a long table or in columns such as ``liver.mspi``.

    The first field must be there. With ``could_be_sample``, which tells such a column by its
    values, it may be in columns named by sample alone. ``details`` are the fields of a site that
    the caller reads.
    """
    for field, given in table.given.items():
        if given not in table.data and not per_sample_columns(table, field):
            raise table.lacks(field)
    if table.find(fields[0]) and (owner := table.find("sample") or table.find("person")):
        if samples is not None:
            raise ValueError(
                f"{table.name} is long, and samples= names the columns of a wide table. Read it "
                "all, and select with adata[samples]."
            )
        return _long_cells(table, fields, _sample_labels(table, owner))

    found = {field: named for field in fields if (named := per_sample_columns(table, field))}
    taken = table.site_columns() | {name for named in found.values() for name in named.values()}
    read_once = details if samples else (*fields[:1], *details)
    taken |= {name for field in read_once if (name := table.find(field))}
    rest = [name for name in table.data if name not in taken]
    if samples is None and table.find(fields[0]):
        strays = [*found.get(fields[0], {}).values(), *_sample_like(table, rest, could_be_sample)]
        if strays:
            raise ValueError(
                f"{table.name} has '{table.find(fields[0])}', which is the usual name of one "
                f"sample's {fields[0]} column, beside {strays[:5]}. If all are samples, list "
                "them as samples=; else drop the others."
            )
        return _long_cells(table, fields, labels(pa.repeat(UNNAMED, table.n_rows)))
    if could_be_sample and fields[0] not in found and not table.find("sample"):
        bare = rest if samples else _bare_samples(table, _sample_like(table, rest, could_be_sample))
        found[fields[0]] = {name: name for name in bare}
    elif samples is None and fields[0] in found:
        _refuse_doubtful(table, _sample_like(table, rest, could_be_sample))
    if not found.get(fields[0]):
        raise table.lacks(fields[0])
    return _wide_cells(table, found, samples or _all_samples(found, fields[0]), rest)


def _long_cells(table: Table, fields: Sequence[str], sample: pd.Categorical) -> Cells:
    columns = {field: [name] for field in fields if (name := table.find(field))}
    return Cells(sample.categories, sample.codes, np.arange(table.n_rows), columns)


def _sample_labels(table: Table, name: str) -> pd.Categorical:
    sample = table.text(name)
    twins = sample.categories[sample.categories.str.lower().duplicated()]
    if len(twins):
        raise ValueError(f"{table.name} has '{twins[0]}' in two letter cases. Use one.")
    return sample


def _all_samples(found: Mapping[str, Mapping[str, str]], first: str) -> list[str]:
    """Those with any field, so that one whose first field is misspelt is missed aloud."""
    others = (sample for named in found.values() for sample in named)
    return list(dict.fromkeys([*found[first], *others]))


def _wide_cells(
    table: Table, found: Mapping[str, Mapping[str, str]], samples: Sequence[str], rest: list[str]
) -> Cells:
    names = pd.Index(samples)
    if names.has_duplicates:
        raise ValueError(f"samples= lists '{names[names.duplicated()][0]}' twice. List it once.")
    columns = {}
    for field, named in found.items():
        absent = [sample for sample in names if sample not in named]
        if absent:
            raise ValueError(
                f"{table.name} has no '{field}' column for sample '{absent[0]}' among "
                f"{list(table.data)[:20]}. Add it, or correct the name."
            )
        columns[field] = [named[sample] for sample in names]
    sample = np.repeat(np.arange(len(names)), table.n_rows)
    row = np.tile(np.arange(table.n_rows), len(names))
    others = [name for name in rest if name not in names and name != ROW_NAMES]
    return Cells(names, sample, row, columns, others)


def _sample_like(
    table: Table, names: Collection[str], could_be_sample: Callable[[pa.Array], bool] | None
) -> list[str]:
    if could_be_sample is None:
        return []
    possible = (name for name in names if not is_geometry(name) and name != ROW_NAMES)
    # R calls its row numbers X when it saves a table that it had read with them.
    possible = (name for name in possible if name != "X" or not _counts_rows(table, name))
    return [name for name in possible if could_be_sample(table.data[name])]


def _bare_samples(table: Table, names: list[str]) -> list[str]:
    doubtful = [name for name in names if may_describe_sites(name)]
    if table.n_rows >= _ROWS_TO_TELL:
        doubtful += [name for name in names if _counts_rows(table, name)]
    _refuse_doubtful(table, doubtful)
    return names


def _counts_rows(table: Table, name: str) -> bool:
    first = table.data[name][:20].cast(pa.string()).to_pylist()
    return any(first == [str(i + origin) for i in range(len(first))] for origin in (0, 1))


def _refuse_doubtful(table: Table, names: list[str]) -> None:
    if names:
        raise ValueError(
            f"In {table.name}, {names[:5]} may be samples, or may describe the sites. List the "
            "samples as samples=, and the other columns are kept in var."
        )


def per_sample_columns(table: Table, field: str) -> dict[str, str]:
    """By sample, the columns that are its name with this field's before or after it."""
    accepted = (*FIELDS[field], *AFTER_A_SAMPLE.get(field, ()))
    if field in table.given:
        accepted = (plain_name(table.given[field]),)
    whole_names = {name for names in FIELDS.values() for name in names}
    found: dict[str, str] = {}
    for name in table.data:
        if plain_name(name) in whole_names or name in table.given.values():
            continue
        sample = _sample_of(name, accepted)
        if sample in found:
            raise ValueError(
                f"{table.name} has both '{found[sample]}' and '{name}' for one sample. Say which "
                f"is meant, with columns={{'{field}': ...}}."
            )
        if sample:
            found[sample] = name
    return found


def _sample_of(column: str, field_names: Collection[str]) -> str:
    for gap in re.finditer(r"[._:\- ]+", column):
        before, after = column[: gap.start()], column[gap.end() :]
        if plain_name(after) in field_names:
            return before
        if plain_name(before) in field_names:
            return re.sub(r"^(counts?|reads|tags)[._:\- ]", "", after)
    return ""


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
