"""The formats of methylation calls, as rows of one table, and how to tell them apart."""

import re
from pathlib import Path
from typing import NamedTuple

from skmeth.io._text import TextFile


class Format(NamedTuple):
    """Columns count from 0. Two of methylated, unmethylated, total and share give the counts."""

    name: str
    row: str  # a pattern of the fields: i(nteger), f(loat), s(trand), c(ontext), b(ase), or any
    pos: int = 1
    shift: int = 0  # what makes the position 1-based
    chrom: int = 0
    methylated: int | None = None
    unmethylated: int | None = None
    total: int | None = None
    share: int | None = None
    whole: int = 1  # what the share is out of
    complement: int | None = None  # the unmethylated share, which then says what the whole is
    exact_up_to: float = float("inf")  # the depth at which a rounded share loses the count
    strand: int | None = None
    context: int | None = None
    centred: bool = False  # the context is forward-strand bases on both sides
    code: int | None = None  # of the modification, where each has its own row
    header: str = ""  # one of its column names, if those are needed to recognise it

    @property
    def columns(self) -> list[int]:
        used = self.chrom, self.pos, self.methylated, self.unmethylated, self.total, self.share
        more = self.complement, self.strand, self.context, self.code
        return sorted({column for column in (*used, *more) if column is not None})


# fmt: off
FORMATS = (
    Format("dss", ".iii", total=2, methylated=3, header="x"),
    Format("methylkit", "..isiff", pos=2, chrom=1, strand=3, total=4, share=5, complement=6),
    Format("bsmap", ".iscfiiff", strand=2, context=3, centred=True, total=5, methylated=6),
    Format("bsmap", ".isc..ii....", strand=2, context=3, centred=True, methylated=6, total=7),
    Format("cytosine_report", ".isiic.(...)?", strand=2, methylated=3, unmethylated=4, context=5),
    Format("allc", ".iscii.?", strand=2, context=3, methylated=4, total=5),
    Format("cgmap", ".bi..fii", pos=2, strand=1, context=3, methylated=6, total=7),
    Format("modkit", ".ii.isii.if" + "i" * 7, shift=1, code=3, strand=5, total=9, methylated=11),
    Format("bedmethyl", ".ii.isii.if(c..)?", shift=1, strand=5, total=9, share=10,
           whole=100, exact_up_to=49),
    Format("bismark", ".iifii", methylated=4, unmethylated=5),
    Format("bedgraph", ".iifii", shift=1, methylated=4, unmethylated=5),
    Format("biscuit", ".iifi.?", shift=1, share=3, total=4, exact_up_to=1000),
    Format("biscuit", ".iibc..fi.?", shift=1, strand=3, context=4, share=7, total=8,
           exact_up_to=1000),
)
# fmt: on
NAMES = tuple(dict.fromkeys(each.name for each in FORMATS))

_NUMBER = r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?"
_FIELDS = {
    "i": _NUMBER,
    "f": rf"({_NUMBER}%?|\.|nan?)",
    "s": r"[-+.*fr]",
    "c": r"[a-z]{2,}",
    "b": "[cg]",
    ".": r"[^\t]*",
}


def _fits(form: Format, row: list[str]) -> bool:
    pattern = re.sub("[ifscb.]", lambda kind: f"(?:{_FIELDS[kind[0]]}\t)", form.row)
    return bool(re.fullmatch(pattern, "".join(f"{field}\t" for field in row), re.IGNORECASE))


def has_header(file: TextFile) -> bool:
    return not any(re.fullmatch(_NUMBER, field) for field in file.rows[0][1:])


def candidates(file: TextFile, name: str | None) -> list[Format]:
    """The formats that a file may be in: one, or the two that differ only in their coordinates."""
    header = [field.lower() for field in file.rows[0]] if has_header(file) else []
    rows = file.rows[bool(header) :]
    if not rows:
        raise ValueError(f"{file.path} has no rows of calls. Check the step that wrote it.")
    fitting = [
        form
        for form in FORMATS
        if _fits(form, rows[0]) and (form.name == name if name else form.header in [*header, ""])
    ]
    if not fitting:
        advice = (
            "A file of levels alone has no counts"
            if len(rows[0]) == 4
            else "For a table of several samples, use read_bisulfite_table"
        )
        raise ValueError(
            f"{file.path} is not in {f'the {name} format' if name else 'a known format'}: its "
            f"first row is {rows[0]}. {advice}; the formats are {', '.join(NAMES)}."
        )
    if name == "bedgraph" and rows[0][1] == rows[0][2]:
        raise ValueError(f"{file.path} has start = end, so is 1-based. Use format='bismark'.")
    if fitting[0].name != "bismark" or name:
        return fitting[:1]

    bismark, bedgraph = fitting[:2]
    width = {float(row[2]) - float(row[1]) for row in rows if _fits(bismark, row)}
    file_name = Path(file.path).name.lower()
    if width == {0} or (width == {1} and "merged_cpg" in file_name):
        return [bismark]
    if width != {1} or ".zero." in file_name or any("track" in line for line in file.preamble):
        return [bedgraph]
    return [bismark, bedgraph]
