"""Tell a file's format from its fields, header and coordinates, or ask."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from skmeth._genome.coordinates import Coordinates
from skmeth._genome.cytosines import CG, CHG, UNSTATED, context_code
from skmeth._genome.reference import Reference
from skmeth.io._calls.formats import FORMATS, NAMES, PLAIN_NUMBER, Format
from skmeth.io._calls.options import Options
from skmeth.io._tables.fields import FIELDS, plain_name
from skmeth.io._text import TextFile, open_text
from skmeth.io._values import decimals, whole_numbers

_HEADINGS = {
    "total": (*FIELDS["total"], "n", "reads", "nreads", "numreads", "ctcount", "totalc"),
    "methylated": (*FIELDS["methylated"], "x", "m", "countmethylated", "nmod", "modcount"),
    "unmethylated": (*FIELDS["unmethylated"], "u", "countunmethylated", "unmodcount"),
}
# As MethylDackel's track line and files, and Bismark's files, state a context.
_STATED_CONTEXT = re.compile(
    r" (CpG|CHG|CHH)(?: merged)? methylation levels"
    r"|_(CpG|CHG|CHH)\.(?:bedGraph|methylKit)"
    r"|^(CpG|CHG|CHH)_context_"
)


class CallFile(NamedTuple):
    """A file, and what its opening says about all of its rows."""

    text: TextFile
    form: Format
    has_header: bool
    merged: bool
    context: int

    @property
    def opening(self) -> list[list[str]]:
        return [row for row in self.text.rows[self.has_header :] if self.form.fits(row)]


def recognise(path: str, options: Options) -> CallFile:
    text = open_text(path).without_row_names()
    has_header = not any(re.fullmatch(PLAIN_NUMBER, field) for field in text.rows[0][1:])
    header = text.rows[0] if has_header else []
    rows = text.rows[has_header:]
    if not rows:
        raise ValueError(f"{path} has no rows of calls. Check the step that wrote it.")
    forms = _by_fields(path, header, rows, options.format)
    rows = [row for row in rows if any(form.fits(row) for form in forms)]
    widths = _widths(path, rows) if any(form.widths for form in forms) else set()
    forms = _by_widths(path, forms, widths)
    forms = [form for form in forms if not form.general] or forms[-1:]
    _check_header(path, header, forms[0])
    form = _settle(text, forms, rows, options.reference)
    if form.whole is None:
        form = form._replace(whole=_percent_or_fraction(text, form, has_header=has_header))
    bases = max(widths) + 1 - form.shift if any(form.widths) else 1
    merged = form.merged or bases > 1
    context = _stated_context(text, {2: CG, 3: CHG}.get(bases, CG if merged else UNSTATED))
    return CallFile(text, form, has_header, merged, context)


def _by_fields(
    path: str, header: list[str], rows: list[list[str]], name: str | None
) -> list[Format]:
    """The formats that fit the most rows. A few bad ones are left for the parser to name."""
    last_heading = next((plain_name(heading) for heading in reversed(header) if heading), "")
    if name is None:
        forms = [form for form in FORMATS if form.last_heading in ("", last_heading)]
    else:
        forms = [form for form in FORMATS if form.name == name]
        forms = [form for form in forms if form.last_heading == last_heading] or forms
    forms = [form for form in forms if any(map(form.fits, rows[:3]))]
    fitting = [sum(map(form.fits, rows)) for form in forms]
    if 2 * max(fitting, default=0) < len(rows):
        advice = "For a table with named columns, use read_bisulfite_table"
        if len(rows[0]) == 4:
            advice = "A file of levels alone has no counts, and DSS text needs its header"
        raise ValueError(
            f"{path} is not in {f'the {name} format' if name else 'a known format'}: its first "
            f"row is {rows[0]}. {advice}; the formats are {', '.join(NAMES)}."
        )
    return [form for form, n in zip(forms, fitting, strict=True) if n == max(fitting)]


def _widths(path: str, rows: list[list[str]]) -> set[int]:
    start, end = (
        whole_numbers(pa.array([row[i] for row in rows]), f"{path}, column {i + 1},")
        for i in (1, 2)
    )
    return set((end - start).tolist())


def _by_widths(path: str, forms: list[Format], widths: set[int]) -> list[Format]:
    fitting = [form for form in forms if not form.widths or widths <= set(form.widths)]
    if fitting:
        return fitting
    if widths == {0}:
        raise ValueError(
            f"{path} has start = end, so is 1-based, which the {forms[0].name} format is not. For "
            "Bismark's coverage, use format='bismark'; else name the columns, and use "
            "read_bisulfite_table."
        )
    raise ValueError(
        f"{path} has the columns of the {forms[0].name} format, but end - start is "
        f"{sorted(widths)[-3:]}, not one of {list(forms[0].widths)}. Give calls of single "
        "cytosines; for a table with named columns, use read_bisulfite_table."
    )


def _settle(
    text: TextFile, forms: list[Format], rows: list[list[str]], reference: Reference | None
) -> Format:
    """Six columns one base wide are Bismark's merged CpGs, or 0-based. Others must be named."""
    by_name = {form.name: form for form in forms}
    if len(by_name) == 1:
        return forms[0]
    choices = " or ".join(f"format='{name}'" for name in by_name)
    if set(by_name) != {"bismark", "bedgraph"}:
        raise ValueError(f"{text.path} fits more than one format. Say {choices}.")
    file_name = Path(text.path).name.lower()
    if ".zero." in file_name or any(line.startswith("track") for line in text.preamble):
        return by_name["bedgraph"]
    if "merged_cpg" in file_name:
        return by_name["bismark"]
    if reference is None:
        raise ValueError(
            f"{text.path} may be Bismark's merged CpGs, which are 1-based, or a 0-based bedGraph "
            f"(MethylDackel, BISCUIT, Bismark --zero_based). Say {choices}, or give fasta=."
        )
    starts = whole_numbers(pa.array([row[1] for row in rows]), text.path)
    places = Coordinates.of(pd.Series([row[0] for row in rows]), starts)
    is_cpg = (reference.around(places, 1)[:, 1:] == [b"C", b"G"]).all(axis=1)
    # In a 0-based file, only the rows of the minus strand start at a CpG.
    merged = is_cpg.sum() > 0.8 * reference.has(places).sum()
    return by_name["bismark" if merged else "bedgraph"]


def _check_header(path: str, header: list[str], form: Format) -> None:
    """Refuse a header that names a column for another thing than the format has there."""
    if len(header) <= max(form.columns):
        return
    roles = dict.fromkeys(form.total[:2], "total" if len(form.total) == 1 else "unmethylated")
    if form.methylated is not None:
        roles[form.methylated] = "methylated"
    for column, role in roles.items():
        heading = plain_name(header[column])
        if any(heading in names for other, names in _HEADINGS.items() if other != role):
            raise ValueError(
                f"{path} calls column {column + 1} '{header[column]}', where the {form.name} "
                f"format has the {role} reads. Read it by its header, with read_bisulfite_table."
            )
    if plain_name(header[form.pos]) in FIELDS["start"] and not form.widths and not form.shift:
        raise ValueError(
            f"{path} has '{header[form.pos]}' where the {form.name} format has a 1-based position. "
            "If it is 1-based, rename it to pos; if it is 0-based, as in BED, add 1 as well."
        )


def _percent_or_fraction(text: TextFile, form: Format, *, has_header: bool) -> int:
    """100, unless a level shows itself to be a fraction: as a percent, it is not even one read."""
    assert form.level is not None
    for batch in text.batches([form.level, *form.total], header=has_header):
        level = decimals(batch[form.level], f"{text.path}, column {form.level + 1},")
        total = decimals(batch[form.total[0]], f"{text.path}, column {form.total[0] + 1},")
        if (level > 1).any():
            return 100
        if ((level * total > 0) & (np.rint(level / 100 * total + 0.05) == 0)).any():
            return 1
    return 100


def _stated_context(text: TextFile, otherwise: int) -> int:
    for line in (*text.preamble, Path(text.path).name):
        if found := _STATED_CONTEXT.search(line):
            return context_code(next(name for name in found.groups() if name))
    return otherwise
