"""Where each sample's values sit in a table, long or wide."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from skmeth.io._tables.fields import (
    AFTER_A_SAMPLE,
    FIELDS,
    ROW_NAMES,
    is_geometry,
    may_describe_sites,
    plain_name,
)
from skmeth.io._tables.table import Rows, Table
from skmeth.io._values import one_label

UNNAMED = ""  # the sample of a table that names none

_ROWS_TO_TELL = 10  # with fewer, counts may be 1, 2, 3 or add up to another column by chance


class Cells(NamedTuple):
    """Where values sit in a table. Those of a field are taken as its columns x the rows."""

    samples: pd.Index
    sample: np.ndarray  # broadcasts to that shape: a row in a long table, a column in a wide one
    columns: dict[str, list[str]]
    others: Sequence[str] = ()  # columns of a wide table that describe its sites

    def describe(self, bad: np.ndarray, rows: Rows) -> str:
        """The first cell of a mask."""
        column, row = divmod(int(bad.argmax()), bad.shape[1])
        sample = self.samples[np.broadcast_to(self.sample, bad.shape)[column, row]]
        return f"for sample '{sample}' at site '{rows.name(row)}'"


def locate_cells(
    table: Table,
    fields: Sequence[str],
    details: Sequence[str],
    *,
    samples: Sequence[str] | None = None,
    could_be_sample: Callable[[pa.ChunkedArray], bool] | None = None,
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
        return _long_cells(table, fields, one_label(UNNAMED, table.n_rows))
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
    return Cells(sample.categories, sample.codes[None], columns)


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
    others = [name for name in rest if name not in names and name != ROW_NAMES]
    _refuse_renamed_twins(table, others, {name for each in columns.values() for name in each})
    return Cells(names, np.arange(len(names))[:, None], columns, others)


def _refuse_renamed_twins(table: Table, others: Sequence[str], used: set[str]) -> None:
    """R and pandas tell two columns of one name apart by a number, which would hide a sample."""
    for name in others:
        original = re.sub(r"\.+\d+$", "", name)
        if original in used and _has_field(original):
            raise ValueError(
                f"{table.name} has both '{original}' and '{name}', as if two samples had one name. "
                "Give each sample a name of its own."
            )


def _has_field(column: str) -> bool:
    return any(_sample_of(column, names) for names in FIELDS.values())


def _sample_like(
    table: Table, names: Collection[str], could_be_sample: Callable[[pa.ChunkedArray], bool] | None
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
