"""A cytosine's strand and sequence context, as small numbers."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

# The numbers are positions in these, so that they serve as the codes of categories.
STRANDS = ("+", "-", ".")
PLUS, MINUS, BOTH = range(3)
CONTEXTS = ("CG", "CHG", "CHH")
CG, CHG, CHH = range(3)
UNSTATED = -1
OTHER = -2  # a context that is stated, and is none of CONTEXTS or not known to be one

COMPLEMENT = str.maketrans("ACGTRYSWKMBDHVN", "TGCAYRSWMKVHDBN")

# methylKit writes F and R, and CGmap the reference's base.
_STRAND_MARKS = {"+": PLUS, "F": PLUS, "C": PLUS, "-": MINUS, "R": MINUS, "G": MINUS}
_CONTEXT_PATTERNS = {  # BISCUIT puts H before the context in NOMe-seq; DNMTools writes CXG
    CG: re.compile("H?CP?G.*"),
    CHG: re.compile("H?C[ACTHWYMX]G.*"),
    CHH: re.compile("H?C[ACTHWYM]{2}.*"),
}


class Cytosines(NamedTuple):
    strand: np.ndarray
    context: np.ndarray


def strand_codes(marks: pd.Categorical) -> np.ndarray:
    """``PLUS``, ``MINUS`` or ``UNSTATED``, from a file's marks."""
    known = [_STRAND_MARKS.get(mark.upper(), UNSTATED) for mark in marks.categories]
    return np.array([*known, UNSTATED], np.int8)[marks.codes]


def context_code(text: str) -> int:
    """From a context's name, or from the bases that start at the cytosine, on its own strand."""
    fitting = (code for code, pattern in _CONTEXT_PATTERNS.items() if pattern.match(text.upper()))
    return next(fitting, OTHER)


def context_codes(texts: pd.Categorical) -> np.ndarray:
    return np.array([*map(context_code, texts.categories), OTHER], np.int8)[texts.codes]


def in_contexts(codes: np.ndarray, wanted: list[int]) -> np.ndarray:
    """Whether each cytosine is of a wanted context, or is not said to be of any."""
    return np.any([codes == each for each in (*wanted, UNSTATED)], axis=0)


def from_reference(window: np.ndarray) -> Cytosines:
    """From places x 5 forward-strand bases, centred on each place."""
    plus, minus = window[:, 2] == b"C", window[:, 2] == b"G"
    second_is_g = np.where(minus, window[:, 1] == b"C", window[:, 3] == b"G")
    third_is_g = np.where(minus, window[:, 0] == b"C", window[:, 4] == b"G")
    strand = np.select([plus, minus], [PLUS, MINUS], UNSTATED)
    context = np.select([~(plus | minus), second_is_g, third_is_g], [OTHER, CG, CHG], CHH)
    return Cytosines(strand.astype(np.int8), context.astype(np.int8))


def as_categories(codes: np.ndarray, names: tuple[str, ...]) -> pd.Categorical:
    """Strands or contexts by name, with NaN for those that are not known."""
    categories: pd.Index = pd.Index(names)
    return pd.Categorical.from_codes(np.maximum(codes, UNSTATED), categories)
