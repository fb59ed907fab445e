"""Tables with named columns, from a file or a DataFrame."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from skmeth._genome.coordinates import CONTIG_SPAN, ContigNumbers, distinct_loci
from skmeth._layout import keys
from skmeth._layout.sites import site_frame
from skmeth.io._files import PathLike
from skmeth.io._tables.fields import FIELDS, ROW_NAMES, plain_name
from skmeth.io._text import open_text
from skmeth.io._values import labels, narrow, refuse, refuse_totals, whole_numbers

Source: TypeAlias = PathLike | pd.DataFrame

_NO_START = (
    "A start may be 0-based, as in BED, so it is not taken for one. Give a column 'pos' that is "
    "1-based: start + 1 for BED, or else start renamed"
)


class Rows(NamedTuple):
    """The site of each of a table's rows. A long table has many rows for each."""

    sites: pd.DataFrame  # the distinct ones by first appearance, named by any coordinates
    site: np.ndarray  # of each row
    first: np.ndarray  # each site's first row
    details: dict[str, pd.Categorical]  # by row, what the table says of its site

    @property
    def are_distinct(self) -> bool:
        return len(self.first) == len(self.site)

    def name(self, row: int) -> str:
        return str(self.sites.index[self.site[row]])

    def var(self) -> pd.DataFrame:
        """Each site, with the details of its first row."""
        var = self.sites.copy()
        for key, values in self.details.items():
            var[key] = values[self.first]
        return var

    def first_dissent(self, values: pd.Categorical) -> int | None:
        """The first row whose value is not that of its site's first row."""
        differs = values.codes != values.codes[self.first][self.site]
        return int(differs.argmax()) if differs.any() else None


class Table:
    """Finds columns by field: by ``columns`` (field: name there), else by the usual names."""

    def __init__(
        self, name: str, data: dict[str, pa.ChunkedArray], columns: Mapping[str, str]
    ) -> None:
        self.name = name
        self.data = data
        self.given = dict(columns)
        self.n_rows = len(next(iter(data.values()), ()))
        if not self.n_rows:
            raise ValueError(f"{name} has no rows. Check the step that wrote it.")
        unknown = [field for field in columns if field not in FIELDS]
        if unknown:
            raise ValueError(
                f"columns= maps a field to a column, and '{unknown[0]}' is none of {list(FIELDS)}."
            )
        self._spellings: dict[str, list[str]] = {}
        for column in data:
            if column not in columns.values():
                self._spellings.setdefault(plain_name(column), []).append(column)

    def find(self, field: str) -> str | None:
        if field in self.given:
            return self.given[field] if self.given[field] in self.data else None
        usual = (self._spellings[name] for name in FIELDS[field] if name in self._spellings)
        found = next(usual, [])
        if len(found) > 1:
            raise ValueError(
                f"{self.name} has both {found}. Choose one with columns={{'{field}': ...}}."
            )
        return found[0] if found else None

    def require(self, field: str) -> str:
        if name := self.find(field):
            return name
        raise self.lacks(field)

    def lacks(self, field: str) -> ValueError:
        present = list(self.data)[:20]
        if field in self.given:
            return ValueError(f"{self.name} has no column '{self.given[field]}', only {present}.")
        fix = f"Rename one to '{field}'; the readers of counts also take columns={{'{field}': ...}}"
        if field == "pos" and self.find("start"):
            fix = _NO_START
        if field == "genotype":
            fix += ". For a list of heterozygous SNPs, count_alleles takes heterozygous=True"
        return ValueError(f"{self.name} has no column for '{field}' among {present}. {fix}.")

    def where(self, name: str) -> str:
        return f"{self.name}, column {name!r},"

    def text(self, name: str) -> pd.Categorical:
        values = labels(self.data[name])
        empty = np.asarray(values.isna() | (values == ""))
        refuse(empty, self.data[name], self.where(name), "Fill it in, or drop the row")
        return values

    def numbers(self, name: str) -> np.ndarray:
        return whole_numbers(self.data[name], self.where(name))

    def counts(self, names: Sequence[str], *, missing_ok: bool = False) -> np.ndarray:
        """Columns x rows, in 32 bits if the sum of any two of them fits."""
        # A chunk at a time, which stays in the cache until it is narrow.
        parts = [
            narrow(whole_numbers(chunk, self.where(name), missing_ok=missing_ok), terms=2)
            for name in names
            for chunk in self.data[name].chunks
        ]
        return np.concatenate(parts).reshape(len(names), -1)

    def contigs(self) -> pd.Categorical:
        chrom = self.text(self.require("chrom"))
        refuse_totals(chrom.categories, self.name)
        return chrom

    def rows(self, details: Iterable[str] = ()) -> Rows:
        """Each row's site, and those of some further fields that the table has."""
        label = self.find("site")
        found = {}
        if self.find("pos") or (self.find("chrom") and not label):
            places = ContigNumbers().number(self.contigs(), self._positions())
            site, first = distinct_loci(places.loci)
            sites = site_frame(places._replace(loci=places.loci[first]))
            if label:
                found[keys.ID] = labels(self.data[label])
        else:
            names = self.text(self.require("site"))
            refuse_totals(names[-1:], self.name)
            site, first = distinct_loci(names.codes.astype(np.int64))
            sites = pd.DataFrame(index=pd.Index(np.asarray(names[first])))
        found |= {field: self.text(name) for field in details if (name := self.find(field))}
        return Rows(sites, site, first, found)

    def site_columns(self) -> set[str]:
        """The columns that :meth:`rows` reads."""
        fields = ("site", "chrom", "pos") if self.find("pos") else ("site",)
        return {name for field in fields if (name := self.find(field))}

    def _positions(self) -> np.ndarray:
        name = self.require("pos")
        pos, end = self.counts([name])[0], self.find("end")
        if plain_name(name) in FIELDS["start"] and end and (self.numbers(end) > pos).any():
            raise ValueError(f"{self.where(name)} was given as the position. {_NO_START}.")
        outside = (pos == 0) | (pos >= CONTIG_SPAN)
        refuse(outside, self.data[name], self.where(name), "Give 1-based positions")
        return pos


def read_table(source: Source, columns: Mapping[str, str] | None = None) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table("The table", _from_frame(source), columns or {})
    if isinstance(source, list | tuple | Mapping):
        raise TypeError("Give one table. For files of methylation calls, use read_bisulfite.")
    return Table(str(source), _from_file(source), columns or {})


def _from_frame(frame: pd.DataFrame) -> dict[str, pa.ChunkedArray]:
    frame = frame.rename(columns=str)
    _check_distinct("The table", list(frame.columns))
    if any(frame.index.names) or pd.api.types.is_string_dtype(frame.index):
        names = None if any(frame.index.names) else ROW_NAMES
        frame = frame.reset_index(names=names, allow_duplicates=True)
        frame = frame.loc[:, ~frame.columns.duplicated(keep="last")]
    typed = {
        str(name): values if pd.api.types.is_numeric_dtype(values) else values.astype("string")
        for name, values in frame.dropna(how="all").items()
    }
    table = pa.table(typed)
    return {name: table[name] for name in typed}


def _from_file(path: PathLike) -> dict[str, pa.ChunkedArray]:
    file = open_text(path)
    header, *body = file.rows
    if body and len(body[0]) == len(header) + 1:
        header = ["", *header]
    if body and len(body[0]) != len(header):
        raise ValueError(
            f"{path} has {len(header)} names in its header, but {len(body[0])} fields in the "
            "row below. Give every row the same columns."
        )
    # R and pandas write row names under an empty heading.
    header = [header[0] or ROW_NAMES, *header[1:]]
    _check_distinct(str(path), [name for name in header if name])
    batches = list(file.batches(range(len(header)), header=True))
    data = {}
    for i, name in enumerate(header):
        values = pa.chunked_array([batch[i] for batch in batches], pa.string())
        if name:
            data[name] = values
        elif any(labels(values).categories):
            raise ValueError(f"{path} has no heading on column {i + 1}. Name it, or delete it.")
    return data


def _check_distinct(table: str, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(
                f"{table} has {count} columns named '{name}'. Give it a header of distinct names."
            )
