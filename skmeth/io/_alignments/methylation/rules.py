"""What the user asked of every file's reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from skmeth._parameters import check_between, check_option, check_whole, one_or_many

Trim: TypeAlias = int | Sequence[int] | None

# The base of each code in the SAM specification. A base's own letter is any modification of it.
_BASES = {"C": "mhfcC", "T": "gebT", "A": "aA", "G": "oG"}
_BASE_OF = {code: base for base, codes in _BASES.items() for code in codes}
# The specification's ChEBI numbers for those codes.
CHEBI = {"m": 27551, "h": 76792, "f": 76794, "c": 76793, "g": 16964}
CHEBI |= {"e": 80961, "b": 17477, "a": 28871, "o": 44605}
_CHEBI_NUMBER = re.compile("[0-9]{1,12}")


@dataclass(frozen=True)
class Rules:
    """The parameters of ``count_methylation``. What is None is learned from each file."""

    modifications: list[str] | None = None
    merge_strands: bool = False
    mask_snps: bool = True
    min_probability: float | None = None
    trim: Trim = None
    mates: str = "better"
    min_mapq: int = 10
    min_baseq: int = 10
    keep_duplicates: bool | None = None
    proper_pairs: bool = True
    spike_in: str | None = None

    def __post_init__(self) -> None:
        check_whole("min_mapq", self.min_mapq, 0, 255)
        check_whole("min_baseq", self.min_baseq, 0, 255)
        check_option("mates", self.mates, ("better", "first", "bismark"))
        check_option("keep_duplicates", self.keep_duplicates, (None, True, False))
        if self.min_probability is not None:
            check_between("min_probability", self.min_probability, 0, 1, closed=True)
        trimmed_ends(self.trim)
        modified_base(self.modifications)


def trimmed_ends(trim: Trim) -> np.ndarray:
    """Mates x (5', 3'): the bases to leave out."""
    values = [0] if trim is None else one_or_many(trim)  # type: ignore[arg-type]
    if len(values) not in (1, 4):
        raise ValueError(
            f"trim={trim!r} is not valid. Give one number, or four: the start and the end of read "
            "1, then of read 2."
        )
    for value in values:
        check_whole("trim", value, 0, 2**31)
    return np.resize(np.array(values, np.int64), (2, 2))


def letter_code(code: str) -> str:
    """A modification's letter, if it is given by a ChEBI number and has one."""
    return next((letter for letter, number in CHEBI.items() if str(number) == code), code)


def modified_base(modifications: list[str] | None) -> str:
    """The one base that bears the modifications. A number without a letter is taken for C's."""
    codes = [letter_code(code) for code in modifications or "m"]
    bases = {"C" if _CHEBI_NUMBER.fullmatch(code) else _BASE_OF.get(code) for code in codes}
    base = bases.pop()
    if bases or base is None:
        raise ValueError(
            f"modification={modifications} is not valid. Give codes of one base, such as 'm' for "
            "5mC, ('m', 'h') for 5mC and 5hmC, or 'a' for 6mA."
        )
    return base
