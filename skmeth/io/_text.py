"""Delimited text, as tools write it and as people save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from skmeth.io._bgzf import check_whole_bgzf, is_gzip
from skmeth.io._files import PathLike, existing

Batch = dict[int, pa.Array]  # some rows, by column

_PEEK_BYTES = 2**20
_PEEK_LINES = 200
# Of a batch. Python's work is for each column, so a cohort's table must still give it many rows.
_COLUMN_BYTES, _BLOCK_BYTES = 2**15, (2**20, 2**27)
_SEPARATORS = ("\t", ";", ",", "|", " ")
_COMMENT = re.compile(r'"?(#|track\s|browser\s|sep=)')
# Spaces after the colour, whose commas are no separators. modkit once wrote tabs before it.
_SPACED_BEDMETHYL = re.compile(r"\s\d+,\d+,\d+\s+\d+ +[\d.]")

_ALIGNMENTS = (
    "holds alignments (BAM, CRAM or SAM), not a table. Count bisulfite or long reads with "
    "count_methylation, and others with count_alleles or count_tags"
)
_VARIANTS = "is a VCF or BCF, not a table. Give it to read_genotypes or read_allele_counts"
_OTHER_KINDS = {  # by how they open
    (b"BAM\x01", b"CRAM\x02", b"CRAM\x03", b"@HD\t", b"@SQ\t"): _ALIGNMENTS,
    (b"BCF\x02", b"##fileformat=VCF"): _VARIANTS,
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive. Save it as CSV UTF-8",
    (b"\x89HDF",): "is an HDF5 file, not a table. Open it with anndata.read_h5ad",
    (b"\x26\xfc\x8f\x88", b"\xeb\xf2\x89\x87"): "is a bigWig or bigBed. Convert it to text",
}


class TextFile(NamedTuple):
    """A file whose opening has been looked at. ``rows`` start with its header, if it has one."""

    path: str
    separator: str
    preamble: list[str]
    rows: list[list[str]]
    width: int  # the fields of most rows, hidden ones included
    hidden: int = 0  # leading columns that are not in ``rows``, and are not counted

    def first_columns(self, n: int) -> list[pa.ChunkedArray]:
        """The first columns, whole, of a file without a header."""
        batches = list(self.batches(range(n), header=False))
        return [pa.chunked_array([batch[i] for batch in batches]) for i in range(n)]

    def batches(self, columns: Sequence[int], *, header: bool) -> Iterator[Batch]:
        """Some columns, as text with nulls for what is missing, less the empty rows."""
        if len(self.rows) == header:
            return
        if max(columns) + self.hidden >= self.width:
            raise ValueError(
                f"{self.path} has rows of different lengths. Give all the same columns."
            )
        skip = len(self.preamble) + header
        wanted = [column + self.hidden for column in columns]
        with opened(self.path) as stream:
            if self.separator == " ":
                parsed = _split_on_blanks(stream, skip, self.width, wanted)
            else:
                parsed = _split_on_separator(stream, self.separator, skip, self.width, wanted)
            for batch in parsed:
                if all(each.null_count for each in batch):
                    filled = np.any([np.asarray(each.is_valid()) for each in batch], axis=0)
                    batch = [each.filter(filled) for each in batch]
                if len(batch[0]):
                    yield dict(zip(columns, batch, strict=True))

    def without_row_names(self) -> "TextFile":
        """R and pandas write them in a first column, whose heading is empty or left out."""
        header, *body = self.rows
        if not body or (header[0] and len(header) + 1 != len(body[0])):
            return self
        header = header[len(header) + 1 - len(body[0]) :]
        return self._replace(rows=[header, *(row[1:] for row in body)], hidden=1)


def _split_on_separator(
    stream: pa.NativeFile, separator: str, skip: int, width: int, columns: Sequence[int]
) -> Iterator[list[pa.Array]]:
    names = [str(i) for i in range(width)]

    def misfit(row: arrow_csv.InvalidRow) -> str:
        return "error" if row.text.strip(" \t,;") and not is_comment(row.text) else "skip"

    block_bytes = int(np.clip(width * _COLUMN_BYTES, *_BLOCK_BYTES))
    reader = arrow_csv.open_csv(
        stream,
        arrow_csv.ReadOptions(
            use_threads=False, skip_rows=skip, column_names=names, block_size=block_bytes
        ),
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
    stream: pa.NativeFile, skip: int, width: int, columns: Sequence[int]
) -> Iterator[list[pa.Array]]:
    """Runs of spaces and tabs, which Arrow's parser does not know."""
    chunks = pd.read_csv(
        stream,
        sep=r"\s+",
        skiprows=skip,
        names=range(width),
        dtype=str,
        keep_default_na=False,
        na_values=[""],
        chunksize=2**16,
    )
    for chunk in chunks:
        short = chunk[width - 1].isna()
        for _, fields in chunk[short].iterrows():
            row = " ".join(fields.dropna())
            if not is_comment(row):
                raise pd.errors.ParserError(f"Expected {width} columns: {row}")
        yield [pa.array(chunk[i][~short].to_numpy(object), pa.string()) for i in columns]


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


@contextmanager
def opened(path: str) -> Iterator[pa.NativeFile]:
    """A stream of a file's text. Errors in reading it name the file and the cause."""
    check_whole_bgzf(path)
    by_name = "detect" if path.endswith((".bz2", ".zst", ".lz4")) else None
    try:
        with pa.input_stream(path, "gzip" if is_gzip(path) else by_name) as stream:
            yield stream
    except (OSError, UnicodeError, pa.ArrowInvalid, pd.errors.ParserError, csv.Error) as error:
        if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
            raise
        detail = str(error).strip()[:200]
        raise ValueError(f"{path} cannot be read as a table ({detail}). {_fix(error)}.") from error


def _fix(error: Exception) -> str:
    if isinstance(error, OSError):
        return "The archive is truncated or damaged: copy it again"
    if isinstance(error, UnicodeError) or "UTF8" in str(error):
        return "If it is text, save it as UTF-8; from Excel, choose CSV UTF-8"
    return "Give every row the same columns; if that row is the last, the file is truncated"


def open_text(path: PathLike) -> TextFile:
    """Find a file's separator, and where its table starts."""
    path = existing(path)
    with opened(path) as stream:
        opening = stream.read(_PEEK_BYTES)
        for signatures, advice in _OTHER_KINDS.items():
            if opening.startswith(signatures):
                raise ValueError(f"{path} {advice}.")
        if len(opening) == _PEEK_BYTES:
            opening = opening[: max(opening.rfind(b"\n"), opening.rfind(b"\r"))]
        lines, content = _first_lines(opening.decode("utf-8-sig"))
        if not content:
            raise ValueError(f"{path} is empty. Check the step that wrote it.")
        separator = _find_separator(content[: _PEEK_LINES // 5])
        width = median_high(len(_fields(line, separator)) for line in content)
        start = _table_start(lines, separator, width)
        rows = (_fields(line, separator) for line in lines[start + 1 :])
        body = [row for row in rows if _is_data(row, width)]
        first = _fields(lines[start], separator)
        width = median_high(map(len, body or [first]))
        if len(body) == 1:  # which may be the one that is cut short
            width = max(width, len(first))
        return TextFile(path, separator, lines[:start], [first, *body], width)


def _first_lines(text: str) -> tuple[list[str], list[str]]:
    """The opening lines, and those of them that are neither blank nor comments."""
    lines, content = [], []
    for line in io.StringIO(text, newline=None):
        lines.append(line.rstrip("\n"))
        if lines[-1].strip(' \t,;"') and not is_comment(line):
            content.append(lines[-1])
        if len(content) == _PEEK_LINES:
            break
    return lines, content


def _is_data(row: list[str], width: int) -> bool:
    """A row of full width is data even if it starts with #, as a sample's name may."""
    return any(row) and (len(row) == width or not is_comment(" ".join(row)))


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [field.strip() for field in next(reader, [])]


def _find_separator(lines: list[str]) -> str:
    """The first that splits the most lines into equally many fields."""
    later = lines[len(lines) // 2 :]  # past any title
    if all(_SPACED_BEDMETHYL.search(line) for line in later):
        return " "

    def lines_split_alike(separator: str) -> int:
        widths = Counter(len(_fields(line, separator)) for line in lines if separator in line)
        del widths[1]
        return max(widths.values(), default=0)

    best = max(_SEPARATORS[:-1], key=lines_split_alike)
    if 2 * lines_split_alike(best) >= len(lines):
        return best
    return next(
        (s for s in _SEPARATORS if 2 * sum(s in line for line in later) >= len(later)), "\t"
    )


def _table_start(lines: list[str], separator: str, width: int) -> int:
    """Of several comments that are as wide as the table, only the last can be its header."""
    start = None
    for number, line in enumerate(lines):
        if not _opens_table(line, separator, width):
            continue
        if not is_comment(line):
            names_columns = not any(field.isdigit() for field in _fields(line, separator))
            return number if start is None or (names_columns and separator == " ") else start
        start = number
    return start or 0


def _opens_table(line: str, separator: str, width: int) -> bool:
    """Titles fill few cells. A header may be a comment, or lack a name for R's row names."""
    filled = sum(map(bool, _fields(line, separator)))
    if line.startswith(("track", "browser", "##")) and is_comment(line):
        return False
    if is_comment(line):
        return filled == width
    if separator == " ":
        return width - 1 <= filled <= width
    # R and pandas leave the heading of row names empty, which is half of a sheet of one column.
    return filled > width / 2 or (width == 2 and filled == 1 and not _fields(line, separator)[0])
