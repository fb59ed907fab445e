"""Columns of text as numbers and labels, with errors that quote the cell."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skmeth._layout.checks import MAX_COUNT
from skmeth._layout.spellings import CODE, GROUPED, MISSING_SPELLINGS

ABSENT = -1  # a count that the input does not give


def whole_numbers(values: pa.Array, what: str, *, missing_ok: bool = False) -> np.ndarray:
    """Counts or positions, with ``ABSENT`` for what is missing. ``what`` names the column."""
    try:
        numbers = values.cast(pa.int64())
    except pa.ArrowInvalid:  # such as 12.0 or 1e+05
        numbers = _whole_from_decimals(values, what)
    if not missing_ok and numbers.null_count:
        refuse(numbers.is_null(), values, what, "Fill it in, or drop the row")
    if (pc.min(numbers).as_py() or 0) < 0:
        refuse(pc.less(numbers, 0), values, what, "It cannot be negative")
    return numbers.fill_null(ABSENT).to_numpy()


def _whole_from_decimals(values: pa.Array, what: str) -> pa.Array:
    text = pc.utf8_trim_whitespace(values.cast(pa.string()))
    grouped = pc.match_substring_regex(text, f"^{GROUPED}$")
    refuse(grouped, text, what, "Save numbers without thousands separators")
    # Excel saves a narrow column as it shows it. R writes an exponent only if nothing is lost.
    rounded = pc.match_substring_regex(text, r"^\d[.,]\d{1,2}E\+(0[3-9]|[1-9]\d)$")
    refuse(rounded, text, what, "A spreadsheet has rounded it: save the column with all its digits")
    floats = decimals(text, what)
    bad = ~np.isnan(floats) & ((floats != np.rint(floats)) | (np.abs(floats) > MAX_COUNT))
    refuse(bad, text, what, "Give whole numbers: raw counts, not normalised values")
    return pa.array(floats, from_pandas=True).cast(pa.int64())


def decimals(values: pa.Array, what: str) -> np.ndarray:
    """Numbers with a decimal point or comma; NaN for what is missing."""
    try:
        numbers = values.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.replace_substring(pc.utf8_trim(values, " %\t"), ",", ".")
        text = pc.if_else(pc.is_in(text, pa.array(MISSING_SPELLINGS)), None, text)
        numeric = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        refuse(pc.invert(numeric), values, what, "Give a number")
        numbers = text.cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def labels(values: pa.Array) -> pd.Categorical:
    """Text without surrounding blanks, by order of first appearance."""
    raw = values.cast(pa.string()).dictionary_encode()
    trimmed = pc.utf8_trim_whitespace(raw.dictionary).dictionary_encode()
    codes = trimmed.indices.take(raw.indices).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(codes, trimmed.dictionary.to_pandas(), validate=False)


def optional_labels(values: pa.Array) -> pd.Categorical:
    """The same, with NaN for every spelling of "missing"."""
    found = labels(values)
    return found.remove_categories([name for name in MISSING_SPELLINGS if name in found.categories])


def numbers_or_labels(values: pa.Array) -> np.ndarray | pd.Categorical:
    """A column that is only carried along: numbers if all are plain ones, and else its text."""
    if not pa.types.is_string(values.type) and not pa.types.is_large_string(values.type):
        return values.to_numpy(zero_copy_only=False)
    text = pc.if_else(pc.is_in(values, pa.array(MISSING_SPELLINGS)), None, values)
    if not pc.any(pc.match_substring_regex(text, f"^({CODE})$")).as_py():
        for kind in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return text.cast(kind).to_numpy(zero_copy_only=False)
    return labels(text)


def refuse_totals(names: Iterable[str], source: str) -> None:
    """A spreadsheet's last row of sums would pass for a site or a contig."""
    totals = [name for name in names if name.lower() in ("total", "sum", "grand total")]
    if totals:
        raise ValueError(f"{source} has a row of totals, '{totals[0]}'. Delete it.")


def refuse(bad: pa.Array | np.ndarray, values: pa.Array, what: str, fix: str) -> None:
    """Raise for the first bad cell, if there is one."""
    at = pc.index(pa.array(bad), True).as_py()
    if at >= 0:
        found = values[at].as_py()
        raise ValueError(f"{what} has {'an empty cell' if found is None else repr(found)}. {fix}.")
