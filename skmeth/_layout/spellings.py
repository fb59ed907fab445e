"""How people and programs spell numbers, missing values and keys."""

import numpy as np
import pandas as pd

# Not "None", "-" or "Na", which are ordinary labels: no treatment, a genotype, sodium.
MISSING_SPELLINGS = (
    *("", ".", "?", "NA", "na", "N/A", "N/a", "n/a", "N.A.", "n.a.", "<NA>", "#N/A", "#NA"),
    *("NaN", "nan", "NAN", "-nan", "NULL", "Null", "null"),
)

# An exponent needs its sign, or the well 1E3 would be a thousand.
NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]\d+)?"
# A thousand or more where the mark groups digits, and less where it is the decimal mark.
GROUPED = r"[-+]?[1-9]\d{0,2}(?:[.,' ]\d{3})+"
# A leading zero, or more digits than a float holds, shows digits to be an identifier.
CODE = r"0\d+|\d{16,}"


def is_missing(values: pd.Series) -> np.ndarray:
    """Which values are NaN or None, or text that spells a missing value."""
    spelled = as_text(values).isin(MISSING_SPELLINGS)
    return values.isna().to_numpy() | spelled.to_numpy()


def as_text(values: pd.Series) -> pd.Series:
    """Each value as a string, without surrounding blanks."""
    return pd.Series([str(value).strip() for value in values], values.index, dtype=object)


def mostly_numbers(text: pd.Series) -> bool:
    return bool(2 * text.str.fullmatch(f"{NUMBER}|{GROUPED}").sum() >= len(text))


def read_amounts(text: pd.Series, what: str) -> np.ndarray:
    """Text as numbers, or an error that quotes the first value that is not plainly one."""
    as_labels = "or, if these are labels, put a letter before each"
    stray = text[~text.str.fullmatch(rf"{NUMBER}|{GROUPED}|\d+\.?\d*e\d+")]
    if len(stray):
        raise ValueError(
            f"{what} has {stray.iloc[0]!r} where numbers are expected. Write it as a plain "
            f"number; {as_labels}."
        )
    unclear = ambiguous_numbers(text)
    if len(unclear):
        raise ValueError(
            f"{what} has {unclear.iloc[0]!r}, which can be read in two ways. Write numbers with "
            "a decimal point and without thousands separators."
        )
    numbers = text.str.replace(",", ".").astype(float)
    twins = text[numbers.duplicated().to_numpy() & ~text.duplicated().to_numpy()]
    twins = twins[~twins.str.fullmatch(r"[-+]?\d+([.,]0+)?")]  # 2 and 2.0 are one
    if len(twins):
        raise ValueError(
            f"{what} has {twins.iloc[0]!r}, and the same number spelled otherwise. Spell them "
            f"alike; {as_labels}."
        )
    return numbers.to_numpy()


def ambiguous_numbers(text: pd.Series) -> pd.Series:
    """Those such as 1,200, unless the rest of the column shows its comma to be a decimal mark."""
    grouped = text.str.fullmatch(GROUPED)
    comma, point = text.str.contains(","), text.str.contains(".", regex=False)
    decimal_comma = (comma & ~grouped).any()
    malformed = grouped & ~text.str.fullmatch(NUMBER)
    return text[malformed | (grouped & (point if decimal_comma else comma))]


def storable_name(name: str) -> str:
    """HDF5 and zarr take a slash in a key for a folder, so ``mg/kg`` becomes ``mg_kg``."""
    return name.replace("/", "_").replace("\\", "_")
