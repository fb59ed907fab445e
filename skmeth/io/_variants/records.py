"""The records of a VCF or BCF, many at a time, as columns of text."""

import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skmeth._extras import require
from skmeth.io._files import PathLike, existing
from skmeth.io._text import opened
from skmeth.io._values import elements, for_each, labels, one_label, whole_numbers

VCF_OPENING, BCF_OPENING = b"##fileformat=VCF", b"BCF\x02"
CHROM, POS, ID, REF, ALT, _QUAL, FILTER, _INFO, _FORMAT = range(9)

_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO"]
_FIRST_CALL = _FORMAT + 1
_FIELDS_AT_ONCE = 2**18  # Python's share of the work is then small, and so is the memory
_GENOTYPE = re.compile(r"[/|]?(\d+|\.)([/|](\d+|\.))*")
# Imputation servers mark in FILTER the SNPs that were on the array.
_PASSING = frozenset(("PASS", ".", "GENOTYPED", "GENOTYPED_ONLY"))


class Records:
    """Some records. What they hold for each sample is given as records x samples."""

    def __init__(self, path: str, fields: pa.ListArray, n_samples: int) -> None:
        self.path = path
        self.fields = fields
        self.shape = len(fields), n_samples

    def where(self, chosen: np.ndarray) -> "Records":
        return Records(self.path, self.fields.filter(chosen), self.shape[1])

    def text(self, column: int) -> pa.Array:
        return pc.list_element(self.fields, column)

    def labels(self, column: int) -> pd.Categorical:
        return labels(self.text(column))

    def positions(self) -> np.ndarray:
        return whole_numbers(self.text(POS), f"{self.path}, column POS,")

    def passed(self) -> np.ndarray:
        return for_each(self.labels(FILTER), _passes, bool)

    def calls_passed(self) -> np.ndarray:
        if not self.have("FT").any():
            return np.ones(self.shape, bool)
        verdicts = labels(self.format_field("FT").fill_null("."))
        return for_each(verdicts, _passes, bool).reshape(self.shape)

    def have(self, tag: str) -> np.ndarray:
        """Whether each record lists a field in its FORMAT."""
        return self._rank(tag) >= 0

    def format_field(self, tag: str) -> pa.Array:
        """Each call's text, record by record; null if it has none, as it may leave out its last."""
        return elements(self._calls, np.repeat(self._rank(tag), self.shape[1]))

    @cached_property
    def genotypes(self) -> pd.Categorical:
        """Each call's GT, record by record."""
        calls = labels(self.format_field("GT").fill_null("."))
        if strange := [call for call in calls.categories if not _GENOTYPE.fullmatch(call)]:
            bad = np.reshape(calls == strange[0], self.shape).sum(axis=1) > 0
            self.refuse(bad, f"has the genotype '{strange[0]}'")
        return calls

    def refuse(self, bad: np.ndarray, fault: str) -> None:
        """Raise for the first bad record, if there is one."""
        if bad.any():
            opening = " ".join(self.fields[int(bad.argmax())].as_py()[:ALT])[:60]
            raise _unreadable(self.path, f"the record '{opening}' {fault}")

    def _rank(self, tag: str) -> np.ndarray:
        def rank(tags: str) -> int:
            return tags.split(":").index(tag) if tag in tags.split(":") else -1

        return for_each(self._formats, rank, int)

    @cached_property
    def _formats(self) -> pd.Categorical:
        return self.labels(_FORMAT) if self.shape[1] else one_label("", self.shape[0])

    @cached_property
    def _calls(self) -> pa.ListArray:
        at = self.fields.offsets.to_numpy()[:-1, None] + np.arange(self.shape[1]) + _FIRST_CALL
        calls = pc.split_pattern(self.fields.values.take(at.ravel()), ":")
        listed = for_each(self._formats, lambda tags: tags.count(":") + 1, int)
        given = np.diff(calls.offsets.to_numpy()).reshape(self.shape).max(axis=1, initial=0)
        self.refuse(given > listed, "has a call with more fields than its FORMAT")
        return calls


class Vcf(NamedTuple):
    samples: pd.Index
    batches: Iterator[Records]


@contextmanager
def open_vcf(path: PathLike) -> Iterator[Vcf]:
    path = existing(path)
    with opened(path) as stream:
        is_bcf = stream.read(len(BCF_OPENING)) == BCF_OPENING
    with closing(_bcf_lines(path) if is_bcf else _vcf_lines(path)) as lines:
        samples = _samples(path, lines)
        yield Vcf(samples, _batches(path, lines, len(samples)))


def _vcf_lines(path: str) -> Generator[bytes, None, None]:
    with opened(path) as stream:
        yield from io.BufferedReader(stream, 2**20)


def _bcf_lines(path: str) -> Generator[bytes, None, None]:
    """As htslib writes them, which is many times as fast as asking it for each sample."""
    try:
        with require("pysam").VariantFile(path) as bcf:
            yield from str(bcf.header).encode().splitlines()
            yield from map(str.encode, map(str, bcf))
    except (OSError, ValueError) as error:
        raise _unreadable(path, f"{error}; htslib has printed what it found") from error


def _samples(path: str, lines: Iterator[bytes]) -> pd.Index:
    """Read the header."""
    if not next(lines, b"").startswith(VCF_OPENING):
        raise _unreadable(path, f"it does not start with {VCF_OPENING.decode()}")
    last = next((line for line in lines if line.strip() and not line.startswith(b"##")), b"#")
    names = _split(path, [last])[0].as_py()
    if names[:_FORMAT] != _COLUMNS or names[_FORMAT:_FIRST_CALL] not in ([], ["FORMAT"]):
        raise _unreadable(path, f"its header does not end with the line {' '.join(_COLUMNS)}")
    samples = pd.Index(names[_FIRST_CALL:], dtype=object)
    if samples.has_duplicates or "" in samples:
        raise _unreadable(path, "its samples do not have distinct names")
    return samples


def _batches(path: str, lines: Iterator[bytes], n_samples: int) -> Iterator[Records]:
    while some := list(islice(lines, _FIELDS_AT_ONCE // (_FIRST_CALL + n_samples) + 1)):
        records = Records(path, _split(path, some), n_samples)
        width = np.diff(records.fields.offsets.to_numpy())
        misfits = width != _FIRST_CALL + n_samples if n_samples else width < len(_COLUMNS)
        records.refuse(misfits, "does not have the columns of the header")
        if len(width):
            yield records


def _split(path: str, lines: list[bytes]) -> pa.ListArray:
    """The fields of each line that is not blank."""
    try:
        text = pa.array(lines, pa.binary()).cast(pa.string())
    except pa.ArrowInvalid as error:
        raise _unreadable(path, "it is not in UTF-8") from error
    text = pc.ascii_rtrim_whitespace(text)
    return pc.split_pattern(text.filter(pc.not_equal(text, "")), "\t")


def _passes(status: str) -> bool:
    return _PASSING.issuperset(status.split(";"))


def _unreadable(path: str, fault: str) -> ValueError:
    return ValueError(
        f"{path} cannot be read as VCF or BCF ({fault}). It needs a whole header, and the same "
        "tab-separated columns in every record."
    )
