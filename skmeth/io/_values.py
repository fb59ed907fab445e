"""Columns of text as numbers and labels, with errors that quote the cell."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skmeth._layout.checks import MAX_COUNT
from skmeth._layout.spellings import CODE, GROUPED, MISSING_SPELLINGS

ABSENT = -1  # a count that the input does not give
_CELLS_TO_TELL = 1000

Column: TypeAlias = pa.Array | pa.ChunkedArray


def whole_numbers(values: Column, what: str, *, missing_ok: bool = False) -> np.ndarray:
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


def narrow(counts: np.ndarray, *, terms: int = 1) -> np.ndarray:
    """In 32 bits, if a sum of so many of the counts fits them."""
    if counts.dtype.itemsize > 4 and counts.max(initial=0) <= np.iinfo(np.int32).max // terms:
        return counts.astype(np.int32)
    return counts


def _whole_from_decimals(values: Column, what: str) -> pa.Array:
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


def decimals(values: Column, what: str) -> np.ndarray:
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


def labels(values: Column) -> pd.Categorical:
    """Text without surrounding blanks, by order of first appearance."""
    raw = values.cast(pa.string()).dictionary_encode()
    raw = raw.combine_chunks() if isinstance(raw, pa.ChunkedArray) else raw
    names, codes = pc.utf8_trim_whitespace(raw.dictionary), raw.indices
    if not names.equals(raw.dictionary):
        trimmed = names.dictionary_encode()
        names, codes = trimmed.dictionary, trimmed.indices.take(codes)
    categories = pd.Index(names.to_pandas(deduplicate_objects=False))
    return pd.Categorical.from_codes(codes.fill_null(-1).to_numpy(), categories, validate=False)


def one_label(text: str, n_rows: int) -> pd.Categorical:
    names: pd.Index = pd.Index([text])
    return pd.Categorical.from_codes(np.zeros(n_rows, np.int8), names)


def upper_case(found: pd.Categorical) -> pd.Categorical:
    """Labels in upper case, with their categories sorted."""
    upper = pd.Categorical(found.categories.str.upper())
    codes = np.append(upper.codes, upper.codes.dtype.type(-1))[found.codes]
    return pd.Categorical.from_codes(codes, upper.categories, validate=False)


def optional_labels(values: Column) -> pd.Categorical:
    """The same, with NaN for every spelling of "missing"."""
    found = labels(values)
    return found.remove_categories([name for name in MISSING_SPELLINGS if name in found.categories])


def numbers_or_labels(values: Column) -> np.ndarray | pd.Categorical:
    """A column that is only carried along: numbers if all are plain ones, and else its text."""
    if not pa.types.is_string(values.type) and not pa.types.is_large_string(values.type):
        return values.to_numpy(zero_copy_only=False)
    text = pc.if_else(pc.is_in(values, pa.array(MISSING_SPELLINGS)), None, values)
    if not pc.any(pc.match_substring_regex(text, f"^({CODE})$")).as_py():
        for kind in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return text.cast(kind).to_numpy(zero_copy_only=False)
    return labels(text)


def mostly(
    values: Column, fits: Callable[[str], object], is_missing: Callable[[str], bool]
) -> bool:
    """Whether at least half of a column's first cells fit, of those that are not missing."""
    texts, counts = pc.value_counts(values[:_CELLS_TO_TELL].cast(pa.string()).drop_null()).flatten()
    cells = zip(map(str.strip, texts.to_pylist()), counts.to_pylist(), strict=True)
    return sum(n if fits(text) else -n for text, n in cells if not is_missing(text)) >= 0


def for_each(texts: pd.Categorical, func: Callable[[str], object], dtype: type) -> np.ndarray:
    """``func`` of each text, computed once for each that is distinct."""
    return np.array([func(text) for text in texts.categories], dtype)[texts.codes]


def elements(lists: pa.ListArray, rank: np.ndarray | int) -> pa.Array:
    """One of each list; null where its rank is negative, or the list is too short."""
    offsets = lists.offsets.to_numpy()
    at = offsets[:-1] + rank
    return lists.values.take(pa.array(at, mask=(at >= offsets[1:]) | (at < offsets[:-1])))


def refuse_totals(names: Iterable[str], source: str) -> None:
    """A spreadsheet's last row of sums would pass for a site or a contig."""
    totals = [name for name in names if name.lower() in ("total", "sum", "grand total")]
    if totals:
        raise ValueError(f"{source} has a row of totals, '{totals[0]}'. Delete it.")


def refuse(bad: Column | np.ndarray, values: Column, what: str, fix: str) -> None:
    """Raise for the first bad cell, if there is one."""
    at = pc.index(pa.array(bad) if isinstance(bad, np.ndarray) else bad, True).as_py()
    if at >= 0:
        found = values[at].as_py()
        raise ValueError(f"{what} has {'an empty cell' if found is None else repr(found)}. {fix}.")
