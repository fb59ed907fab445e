"""From a batch of a file's columns to counts, strands, contexts and codes."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from skmeth._genome.coordinates import CONTIG_SPAN
from skmeth._genome.cytosines import (
    BOTH,
    COMPLEMENT,
    MINUS,
    UNSTATED,
    context_code,
    context_codes,
    strand_codes,
)
from skmeth.io._calls.options import CODES
from skmeth.io._calls.recognise import CallFile
from skmeth.io._text import Batch
from skmeth.io._values import decimals, labels, refuse, refuse_totals, whole_numbers

# Levels are written as whole percents, which some tools truncate, or with two decimals.
_LEVEL_TOLERANCE = 0.0101
_ALL_READS = ("total", "*")


class ReadCounts(NamedTuple):
    methylated: np.ndarray
    total: np.ndarray


class Columns:
    """Some rows of a file of calls."""

    def __init__(self, file: CallFile, batch: Batch) -> None:
        self.file = file
        self.form = file.form
        self.batch = batch
        self.n_rows = len(batch[file.form.pos])

    def _where(self, column: int) -> str:
        return f"{self.file.text.path}, column {column + 1},"

    def _whole(self, column: int) -> np.ndarray:
        return whole_numbers(self.batch[column], self._where(column))

    def _decimals(self, column: int) -> np.ndarray:
        return decimals(self.batch[column], self._where(column))

    def _refuse_rows(self, bad: np.ndarray, problem: str, fix: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            fields = " ".join(str(values[row].as_py()) for values in self.batch.values())
            raise ValueError(f"{self.file.text.path} has {problem}, in the row '{fields}'. {fix}.")

    def contigs(self) -> pd.Categorical:
        chrom = labels(self.batch[self.form.chrom])
        self._refuse_rows(np.asarray(chrom.isna()), "no contig", "Fill it in, or drop the row")
        refuse_totals(chrom.categories, self.file.text.path)
        return chrom

    def positions(self) -> np.ndarray:
        pos = self._whole(self.form.pos) + self.form.shift
        outside = (pos == 0) | (pos >= CONTIG_SPAN)
        self._refuse_rows(outside, "no 1-based position", "If the file is 0-based, add 1 to each")
        return pos

    def counts(self, *, check_level: bool) -> ReadCounts:
        form = self.form
        numbers = {column: self._whole(column) for column in form.total}
        total = np.sum(list(numbers.values()), axis=0)
        if form.called is not None:  # the share was truncated
            total = -(-total * self._whole(form.called) // 1000)
        if form.methylated is None:
            return self._from_level(total)
        shared = form.methylated in numbers
        methylated = numbers[form.methylated] if shared else self._whole(form.methylated)
        impossible = (methylated > total) | (total > np.iinfo(np.int32).max)
        if form.unmethylated is not None:  # methylKit rounds both, and has reads that are neither
            impossible |= methylated + self._whole(form.unmethylated) > total + 1
        self._refuse_rows(impossible, "impossible counts", "Check the format")
        if form.level is not None and check_level:
            self._check_level(self._decimals(form.level), methylated, total)
        return ReadCounts(methylated, total)

    def _from_level(self, total: np.ndarray) -> ReadCounts:
        form = self.form
        assert form.level is not None
        level = self._decimals(form.level)
        whole = np.array(form.whole)
        if form.complement is not None:  # MethylDackel once wrote fractions here
            whole = np.where(level + self._decimals(form.complement) > 2, 100, 1)
        outside = (level < 0) | (level > whole)
        refuse(outside, self.batch[form.level], self._where(form.level), "That is not a level")
        self._refuse_rows(total > np.iinfo(np.int32).max, "impossible counts", "Check the format")
        self._refuse_rows(np.isnan(level) & (total > 0), "reads but no level", "Fill it in")
        return ReadCounts(np.rint(np.nan_to_num(level) / whole * total).astype(np.int64), total)

    def _check_level(self, level: np.ndarray, methylated: np.ndarray, total: np.ndarray) -> None:
        """Formats with as many columns differ in what the counts are, which the level shows."""
        share = methylated / np.maximum(total, 1)
        off = np.minimum(np.abs(level / 100 - share), np.abs(level - share))
        self._refuse_rows(
            (off > _LEVEL_TOLERANCE) & (total > 0),
            f"a level that its counts do not give in the {self.form.name} format",
            "If a column is the total, or they are in another order, name the columns and use "
            "read_bisulfite_table. If this is the last row, the file is truncated. To trust the "
            f"counts, say format='{self.form.name}'",
        )

    def strands(self) -> np.ndarray:
        if self.form.strand is None:
            return np.full(self.n_rows, BOTH if self.file.merged else UNSTATED, np.int8)
        marks = labels(self.batch[self.form.strand])
        strand = strand_codes(marks)
        if self.form.dot_is_both:
            strand[strand == UNSTATED] = BOTH
        if self.file.merged:
            strand[strand != MINUS] = BOTH
        return strand

    def contexts(self, strand: np.ndarray) -> np.ndarray:
        form = self.form
        if form.context is not None:
            texts = labels(self.batch[form.context])
            return _centred_contexts(texts, strand) if form.centred else context_codes(texts)
        if form.code is None:
            return np.full(self.n_rows, self.file.context, np.int8)
        codes = labels(self.batch[form.code])
        stated = [self._motif_context(code) for code in codes.categories]
        return np.array([*stated, UNSTATED], np.int8)[codes.codes]

    def _motif_context(self, code: str) -> int:
        """modkit writes ``m,CHH,0``: the modification, a motif, and where in it the base is."""
        if "," not in code:
            return self.file.context
        _, motif, offset = [*code.split(",", 2), ""][:3]
        if not offset.isdigit():
            raise ValueError(
                f"{self.file.text.path} has the code '{code}', so holds the patterns of both "
                "strands, from modkit pileup-hemi. Give the output of modkit pileup."
            )
        return context_code(motif[int(offset) :])

    def modifications(self, wanted: list[str]) -> np.ndarray:
        """Each row's position in ``wanted``, or -1."""
        if self.form.code is None:
            return np.zeros(self.n_rows, np.int8)
        codes = labels(self.batch[self.form.code])
        plain = pd.Index([modification_code(code) for code in codes.categories])
        return np.array([*pd.Index(wanted).get_indexer(plain), -1], np.int8)[codes.codes]

    def on_track(self, haplotype: int | None, *, only: bool) -> np.ndarray:
        """The rows of the reference's bases on a haplotype, or of all reads together.

        With ``only``, the file seemed to hold nothing else, and must not.
        """
        keep = np.ones(self.n_rows, bool)
        if self.form.haplotype is not None:
            tracks = labels(self.batch[self.form.haplotype])
            keep = np.array([*(haplotype_of(t) == haplotype for t in tracks.categories), False])
            keep = keep[tracks.codes]
            if only:
                self._refuse_rows(~keep, "several haplotypes", "Choose one with haplotype=")
        if self.form.insertion is not None:
            keep &= self._whole(self.form.insertion) == 0
        return keep


def modification_code(text: str) -> str:
    code = text.partition(",")[0]
    return CODES.get(code, code)


def haplotype_of(track: str) -> int | None:
    """None for the rows of all reads."""
    if track.lower() in _ALL_READS:
        return None
    number = track.lower().removeprefix("hap")
    return int(number) if number.isdigit() else -1


def _centred_contexts(texts: pd.Categorical, strand: np.ndarray) -> np.ndarray:
    """BSMAP gives five forward-strand bases around the site; BSMAPz, the context's name."""
    forward = [text[2:] if len(text) == 5 else text for text in texts.categories]
    reverse = [
        text[2::-1].upper().translate(COMPLEMENT) if len(text) == 5 else text
        for text in texts.categories
    ]
    on_plus, on_minus = (
        np.array([*map(context_code, side), UNSTATED], np.int8)[texts.codes]
        for side in (forward, reverse)
    )
    return np.where(strand == MINUS, on_minus, on_plus)


def split_groups(columns: Columns) -> Columns:
    """nanopolish calls close CpGs as a group, and counts a read once for each. Give each a row."""
    form, batch = columns.form, columns.batch
    assert form.group is not None
    assert form.methylated is not None
    path = columns.file.text.path
    sizes = whole_numbers(batch[form.group[0]], f"{path}, column {form.group[0] + 1},")
    offsets: list[int] = []
    for size, sequence in zip(sizes, batch[form.group[1]].to_pylist(), strict=True):
        starts = [hit.start() for hit in re.finditer("CG", (sequence or "").upper())]
        if size > 1 and len(starts) != size:
            raise ValueError(
                f"{path} has a group of {size} sites whose sequence, {sequence}, has {len(starts)} "
                "CpGs. Give frequencies of CpG methylation, or make them with --split-groups."
            )
        offsets += [start - starts[0] for start in starts] if size > 1 else [0] * size
    rows = np.repeat(np.arange(len(sizes)), sizes)
    split = {column: values.take(rows) for column, values in batch.items()}
    split[form.pos] = pa.array(whole_numbers(split[form.pos], path) + offsets)
    for column in (form.total[0], form.methylated):
        reads, remainder = np.divmod(whole_numbers(split[column], path), sizes[rows])
        what = f"{path}, column {column + 1},"
        refuse(remainder > 0, split[column], what, "It should be a multiple of the group's size")
        split[column] = pa.array(reads)
    return Columns(columns.file, split)
