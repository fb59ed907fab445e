"""Delimited text, as tools write it and as people save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from skmeth._layout.spellings import MISSING_SPELLINGS
from skmeth.io._files import PathLike, existing

_PEEK_BYTES = 2**20
_PEEK_LINES = 200
_SEPARATORS = ("\t", ";", ",", "|", " ")
_COMMENT = re.compile(r'"?(#|track\s|browser\s|sep=)')
MISSING = list(MISSING_SPELLINGS)


class TextFile(NamedTuple):
    """A file whose opening has been looked at. ``rows`` start with its header, if it has one."""

    path: str
    separator: str
    preamble: list[str]
    rows: list[list[str]]

    def batches(self, header: bool, columns: Sequence[int]) -> Iterator[dict[int, pa.Array]]:
        """Some columns, as text with nulls for what is missing, less the empty rows."""
        skip, width = len(self.preamble) + header, len(self.rows[min(1, len(self.rows) - 1)])
        if len(self.rows) == header:
            return
        parse = _split_on_blanks if self.separator == " " else _split_on_separator
        with opened(self.path) as stream:
            for batch in parse(stream, self.separator, skip, width, columns):
                if all(each.null_count for each in batch):
                    filled = np.any([each.is_valid().to_numpy(False) for each in batch], axis=0)
                    batch = [each.filter(filled) for each in batch]
                if len(batch[0]):
                    yield dict(zip(columns, batch, strict=True))


def _split_on_separator(
    stream: pa.NativeFile, separator: str, skip: int, width: int, columns: Sequence[int]
) -> Iterator[list[pa.Array]]:
    names = [str(i) for i in range(width)]

    def misfit(row: arrow_csv.InvalidRow) -> str:
        return "error" if row.text.strip(" \t,;") and not _COMMENT.match(row.text) else "skip"

    reader = arrow_csv.open_csv(
        stream,
        arrow_csv.ReadOptions(use_threads=False, skip_rows=skip, column_names=names),
        arrow_csv.ParseOptions(delimiter=separator, invalid_row_handler=misfit),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[i] for i in columns],
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    for batch in reader:
        yield batch.columns


def _split_on_blanks(
    stream: pa.NativeFile, separator: str, skip: int, width: int, columns: Sequence[int]
) -> Iterator[list[pa.Array]]:
    """Runs of spaces and tabs, which Arrow's parser does not know."""
    options = {"dtype": str, "keep_default_na": False, "na_values": [""], "chunksize": 2**16}
    for chunk in pd.read_csv(stream, sep=r"\s+", skiprows=skip, names=range(width), **options):
        short = chunk[width - 1].isna()
        if short.any():
            row = " ".join(chunk[short].iloc[0].dropna())
            raise pa.ArrowInvalid(f"Expected {width} columns: {row}")
        yield [pa.array(chunk[i].to_numpy(object), pa.string()) for i in columns]


@contextmanager
def opened(path: str) -> Iterator[pa.NativeFile]:
    try:
        with pa.input_stream(path, "gzip" if path.lower().endswith("gz") else "detect") as stream:
            yield stream
    except (OSError, UnicodeError, pa.ArrowInvalid, pd.errors.ParserError, csv.Error) as error:
        raise ValueError(
            f"{path} cannot be read as a table ({str(error).strip()[:200]}). If it is truncated, "
            "copy it again; else save it as UTF-8 text with the same columns in every row, and "
            "let its name end in .gz only if it is compressed. From Excel, choose CSV UTF-8."
        ) from error


def open_text(path: PathLike) -> TextFile:
    """Find a file's separator, and where its table starts."""
    path = existing(path)
    with opened(path) as stream:
        opening = stream.read(_PEEK_BYTES)
        if len(opening) == _PEEK_BYTES:
            opening = opening[: opening.rfind(b"\n")]
        lines = [line.rstrip("\n") for line in io.StringIO(opening.decode("utf-8-sig"), None)]
        content = [line for line in lines if line.strip(' \t,;"') and not _COMMENT.match(line)]
        if not content:
            raise ValueError(f"{path} is empty. Check the step that wrote it.")
        separator = _find_separator(content[:_PEEK_LINES])
        width = int(np.median([len(_fields(line, separator)) for line in content[:_PEEK_LINES]]))
        start = next((i for i, line in enumerate(lines) if _opens_table(line, separator, width)), 0)
        rows = (_fields(line, separator) for line in lines[start + 1 :][:_PEEK_LINES])
        body = [row for row in rows if any(row) and not row[0].startswith("#")]
        return TextFile(path, separator, lines[:start], [_fields(lines[start], separator), *body])


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [field.strip() for field in next(reader, [])]


def _find_separator(lines: list[str]) -> str:
    """The first that splits the later lines, which are past any title."""
    body = lines[len(lines) // 2 :]
    if all("\t" in line and re.search(r"\t\d+( [\d.]+){8}$", line) for line in body):
        return " "  # modkit once wrote tabs, and spaces from the tenth column on
    return next((s for s in _SEPARATORS if np.median([s in line for line in body]) >= 0.5), "\t")


def _opens_table(line: str, separator: str, width: int) -> bool:
    """Titles fill few cells. A header may be a comment, or lack a name for R's row names."""
    fields = _fields(line, separator)
    filled = sum(map(bool, fields))
    if separator == " " or _COMMENT.match(line):
        is_track = line.startswith(("track", "browser"))
        return width - (separator == " ") <= filled <= width and not is_track
    return filled > width / 2


def whole_numbers(values: pa.Array, what: str, *, missing_ok: bool = False) -> np.ndarray:
    """Counts or positions, with -1 for what is missing. ``what`` names the file and column."""
    try:
        numbers = values.cast(pa.int64())
    except pa.ArrowInvalid:  # such as 12.0 or 1e+05
        text = pc.utf8_trim_whitespace(values.cast(pa.string()))
        # 1.000 and 1,000 are one or a thousand, depending on who saved them.
        grouped = pc.match_substring_regex(text, r"^[1-9]\d{0,2}([.,' ]\d{3})+$")
        refuse(grouped, text, what, "Save numbers without thousands separators")
        floats = decimals(text, what)
        bad = ~np.isnan(floats) & ((floats != np.rint(floats)) | (np.abs(floats) > 2**53))
        refuse(bad, text, what, "Give whole numbers: raw counts, not normalised values")
        numbers = pa.array(floats, from_pandas=True).cast(pa.int64())
    if not missing_ok and numbers.null_count:
        refuse(numbers.is_null(), values, what, "Fill it in, or drop the row")
    if (pc.min(numbers).as_py() or 0) < 0:
        refuse(pc.less(numbers, 0), values, what, "It cannot be negative")
    return numbers.fill_null(-1).to_numpy()


def decimals(values: pa.Array, what: str) -> np.ndarray:
    """Numbers with a decimal point or comma; NaN for what is missing."""
    try:
        return values.cast(pa.float64()).to_numpy(False)
    except pa.ArrowInvalid:
        text = pc.replace_substring(pc.utf8_trim(values, " %\t"), ",", ".")
        text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
        numeric = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        refuse(pc.invert(numeric), values, what, "Give a number")
        return text.cast(pa.float64()).to_numpy(False)


def labels(values: pa.Array) -> pd.Categorical:
    """Text without surrounding blanks, by order of first appearance."""
    raw = values.cast(pa.string()).dictionary_encode()
    trimmed = pc.utf8_trim_whitespace(raw.dictionary).dictionary_encode()
    codes = trimmed.indices.take(raw.indices).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(codes, trimmed.dictionary.to_pandas(), validate=False)


def refuse(bad: pa.Array | np.ndarray, values: pa.Array, what: str, fix: str) -> None:
    at = pc.index(pa.array(bad), True).as_py()
    if at >= 0:
        found = values[at].as_py()
        raise ValueError(f"{what} has {'an empty cell' if found is None else repr(found)}. {fix}.")
