"""Tables with named columns, long or wide, from a file or a DataFrame."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from skmeth._layout import keys
from skmeth._layout.sites import join_names
from skmeth.io._files import PathLike
from skmeth.io._text import labels, open_text, refuse, whole_numbers

Source: TypeAlias = PathLike | pd.DataFrame

# Each field's usual names, best first, in lower case and without punctuation.
NAMES = {
    "sample": "sample sampleid samplename library",
    "site": "site siteid locus snp snpid snpname rsid variantid id name marker rowname",
    "chrom": "chrom chr chromosome contig seqnames seqname",
    "pos": "pos position",
    "start": "start chromstart",
    "end": "end chromend stop",
    "strand": "strand",
    "region": "region regionid",
    "ref": "ref refallele reference",
    "alt": "alt altallele alternate alternative",
    "allele_a": "allelea aallele",
    "allele_b": "alleleb ballele",
    "genotype": "genotype gt geno gtype",
    "ref_count": "refcount refcounts refreads refdepth nref",
    "alt_count": "altcount altcounts altreads altdepth nalt",
    "total": "total totalcount totalcounts totalreads depth coverage",
    "methylated": "methylated meth mc methreads numcs",
    "hpaii": "hpaii hpa2 hpaiicount hpaiitags",
    "mspi": "mspi msp1 mspicount mspitags",
    "size_factor": "sizefactor",
}
_IN_WIDE_TABLES = {"ref_count": " ref", "alt_count": " alt"}
_ANY_FIELD = re.compile("|".join([*" ".join(NAMES.values()).split(), r"unnamed\d+|width"]))
MAX_CELLS = 2**31


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


class Cells(NamedTuple):
    """Where values sit in a table: for each field, the columns to place end to end."""

    samples: pd.Index
    sample: np.ndarray  # of each value
    row: np.ndarray
    columns: dict[str, list[str]]


class Table:
    """Finds columns by field: by ``columns`` (field: name there), else by the usual names."""

    def __init__(self, source: Source, columns: Mapping[str, str] | None = None) -> None:
        if isinstance(source, pd.DataFrame):
            self.name, self.data = "The table", _from_frame(source)
        elif isinstance(source, list | tuple):
            raise TypeError("Give one table. For files of methylation calls, use read_bisulfite.")
        else:
            self.name, self.data = str(source), _from_file(source)
        self.n_rows = len(next(iter(self.data.values()), ()))
        if not self.n_rows:
            raise ValueError(f"{self.name} has no rows. Check the step that wrote it.")
        self.given = dict(columns or {})
        for field in self.given.keys() - NAMES.keys():
            raise ValueError(
                f"columns= maps a field to a column, and '{field}' is none of {list(NAMES)}."
            )
        self._by_plain_name = {_plain(name): name for name in reversed(self.data)}
        for field, name in self.given.items():
            if name not in self.data and not self.per_sample(field):
                raise ValueError(f"{self.name} has no column '{name}', only {list(self.data)}.")

    def find(self, field: str) -> str | None:
        if field in self.given:
            return self.given[field] if self.given[field] in self.data else None
        usual = (self._by_plain_name.get(name) for name in NAMES[field].split())
        return next((name for name in usual if name and name not in self.given.values()), None)

    def require(self, field: str) -> str:
        if name := self.find(field):
            return name
        raise self.lacks(field)

    def lacks(self, field: str) -> ValueError:
        return ValueError(
            f"{self.name} has no column for '{field}' among {list(self.data)[:20]}. "
            f"Rename one, or give columns={{'{field}': 'its name'}}."
        )

    def where(self, *names: str) -> str:
        return f"{self.name}, column {' or '.join(map(repr, names[:3]))},"

    def text(self, name: str) -> pd.Categorical:
        values = labels(self.data[name])
        refuse(values.isna(), self.data[name], self.where(name), "Fill it in, or drop the row")
        return values

    def numbers(self, *names: str, missing_ok: bool = False) -> np.ndarray:
        read = (whole_numbers(self.data[n], self.where(n), missing_ok=missing_ok) for n in names)
        return np.concatenate(list(read))

    def part_and_total(
        self, cells: Cells, rows: pd.DataFrame, field: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """A count and the total that holds it, with -1 for what is missing."""
        if "total" not in cells.columns:
            raise self.lacks("total")
        part, total = (self.numbers(*cells.columns[f], missing_ok=True) for f in (field, "total"))
        for i in np.flatnonzero((part > total) & (total >= 0))[:1]:
            raise ValueError(
                f"{self.name} has more reads in '{field}' than in 'total' for sample "
                f"'{cells.samples[cells.sample[i]]}' at '{rows.index[cells.row[i]]}'. The total "
                "must hold all reads."
            )
        return part, total

    def sites(self, details: Iterable[str] = ()) -> pd.DataFrame:
        """Each row's site, named by its coordinates where it has them, and further fields."""
        frame = {field: self.text(name) for field in details if (name := self.find(field))}
        label = self.find("site")
        if self.find("pos") or (self.find("chrom") and not label):
            chrom, pos = self.text(self.require("chrom")), self.numbers(self.require("pos"))
            ids = {"id": labels(self.data[label])} if label else {}
            frame = {keys.CHROM: chrom, keys.POS: pos, **ids, **frame}
            return pd.DataFrame(frame, join_names(chrom, ":", pos))
        names = self.text(self.require("site"))
        if _plain(names[-1]) in ("total", "sum", "grandtotal"):
            raise ValueError(f"{self.name} ends in a row of totals, '{names[-1]}'. Delete it.")
        return pd.DataFrame(frame, pd.Index(np.asarray(names)))

    def cells(
        self, fields: Sequence[str], samples: Sequence[str] | None = None, *, bare: bool = False
    ) -> Cells:
        """Locate per-sample fields, in a long table or in columns such as ``liver.mspi``.

        The first field must be there. With ``bare``, it may be in columns named by sample alone.
        Without samples, a table is one sample, named "".
        """
        rows = np.arange(self.n_rows)
        if self.find(fields[0]):
            columns = {field: [name] for field in fields if (name := self.find(field))}
            if name := self.find("sample"):
                sample = self.text(name)
                for twin in sample.categories[sample.categories.str.lower().duplicated()]:
                    raise ValueError(f"{self.name} has '{twin}' in two letter cases. Use one.")
                return Cells(sample.categories, sample.codes, rows, columns)
            return Cells(pd.Index([""]), np.zeros_like(rows), rows, columns)
        found = {field: named for field in fields if (named := self.per_sample(field))}
        if fields[0] not in found and bare and not self.find("sample"):
            taken = {*self.given.values(), *(n for named in found.values() for n in named.values())}
            others = (name for name in self.data if not _ANY_FIELD.fullmatch(_plain(name)))
            names = [name for name in others if name not in taken and not self._numbers_rows(name)]
            found[fields[0]] = {name: name for name in names}
        if not found.get(fields[0]):
            raise self.lacks(fields[0])
        names = list(samples or found[fields[0]])
        for field, named in found.items():
            for absent in (name for name in names if name not in named):
                raise ValueError(
                    f"{self.name} has no '{field}' column for sample '{absent}'. Add it."
                )
        columns = {field: [named[name] for name in names] for field, named in found.items()}
        sample = np.repeat(np.arange(len(names)), self.n_rows)
        return Cells(pd.Index(names), sample, np.tile(rows, len(names)), columns)

    def _numbers_rows(self, name: str) -> bool:
        """R calls its row numbers X when it saves a table that it had read with them."""
        first = self.data[name][:20].cast(pa.string()).to_pylist() if name == "X" else []
        return first == [str(i + 1) for i in range(min(self.n_rows, 20))]

    def per_sample(self, field: str) -> dict[str, str]:
        """Columns that are a sample's name with this field's before or after it."""
        usual = (NAMES[field] + _IN_WIDE_TABLES.get(field, "")).split()
        accepted = [_plain(self.given[field])] if field in self.given else usual
        taken, found = set(map(self.find, NAMES)), {}
        for name in (name for name in self.data if name not in taken):
            for gap in re.finditer(r"[._:\- ]+", name):
                before, after = name[: gap.start()], name[gap.end() :]
                if _plain(after) in accepted or _plain(before) in accepted:
                    sample = before if _plain(after) in accepted else after
                    found[re.sub(r"^(counts?|reads|tags)[._:\- ]", "", sample)] = name
                    break
        return found

    def spread(
        self, cells: Cells, rows: pd.DataFrame, values: Mapping[str, np.ndarray]
    ) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        """The distinct sites, and samples x sites matrices with -1 where the table is silent."""
        site, _ = pd.factorize(rows.index)
        var = rows[~rows.index.duplicated()]
        for field in rows.columns.intersection([keys.REF, keys.ALT, keys.REGION]):
            differs = rows[field].array != var[field].array[site]
            if differs.any():
                raise ValueError(
                    f"{self.name} gives site '{rows.index[differs][0]}' more than one {field}. "
                    "Keep one, or drop the site."
                )
        shape = len(cells.samples), len(var)
        if shape[0] * shape[1] > MAX_CELLS:
            raise ValueError(
                f"{self.name} has {shape[0]} samples x {shape[1]} sites, over the limit of 2**31 "
                "cells. Check the sample column, or read a chromosome at a time."
            )
        matrices, at = {}, (cells.sample, site[cells.row])
        for field, column in values.items():
            matrices[field] = np.full(shape, -1, column.dtype)
            matrices[field][at] = column
            for i in np.flatnonzero(matrices[field][at] != column)[:1]:
                raise ValueError(
                    f"{self.name} has rows that disagree for sample '{cells.samples[at[0][i]]}' at "
                    f"site '{var.index[at[1][i]]}'. Keep one, or give each its own sample."
                )
        return var, matrices


def _from_frame(frame: pd.DataFrame) -> dict[str, pa.Array]:
    if any(frame.index.names) or pd.api.types.is_string_dtype(frame.index):
        unnamed = not any(frame.index.names)
        frame = frame.reset_index(names="rowname" if unnamed else None, allow_duplicates=True)
        frame = frame.loc[:, ~frame.columns.duplicated(keep="last")]
    frame = frame.dropna(how="all")
    typed = {
        str(name): values if pd.api.types.is_numeric_dtype(values) else values.astype("string")
        for name, values in frame.items()
    }
    table = pa.table(typed)
    return {name: table[name].combine_chunks() for name in typed}


def _from_file(path: PathLike) -> dict[str, pa.Array]:
    file = open_text(path)
    header = file.rows[0]
    if len(file.rows) > 1 and len(file.rows[1]) == len(header) + 1:
        header = ["", *header]
    # R and pandas write row names under an empty heading; other unnamed columns are padding.
    named = {i: name or "rowname" for i, name in enumerate(header) if name or i == 0}
    for name, count in Counter(named.values()).items():
        if count > 1:
            raise ValueError(
                f"{path} has {count} columns named '{name}'. Give it a header of distinct names."
            )
    if len(file.rows) > 1 and len(file.rows[1]) != len(header):
        raise ValueError(
            f"{path} has {len(header)} names in its header, but {len(file.rows[1])} fields in the "
            "row below. Give every row the same columns."
        )
    batches = list(file.batches(True, list(named)))
    return {
        name: pa.chunked_array([batch[i] for batch in batches], pa.string()).combine_chunks()
        for i, name in named.items()
    }
