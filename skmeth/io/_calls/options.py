"""What the user asked of every file of calls."""

from collections.abc import Collection
from typing import NamedTuple

from skmeth._genome.cytosines import CONTEXTS
from skmeth._genome.intervals import Intervals
from skmeth._genome.reference import Reference
from skmeth._parameters import check_option

# The codes of the SAM specification, by the names that modbam2bed writes.
CODES = {"5mC": "m", "5hmC": "h", "5fC": "f", "5caC": "c", "modC": "C", "6mA": "a", "4mC": "21839"}
METHYL, ANY_ON_CYTOSINE = "m", "C"
ON_CYTOSINE = frozenset(CODES.values()) - {CODES["6mA"]}


class Options(NamedTuple):
    format: str | None
    contexts: list[int] | None  # None: all
    modifications: list[str] | None  # None: 5mC, or what the file has in its place
    haplotype: int | None
    merge_strands: bool
    regions: Intervals | None
    reference: Reference | None


def wanted_contexts(context: str | Collection[str] | None) -> list[int] | None:
    if context is None:
        return None
    for each in _listed(context, "context"):
        check_option("context", each, CONTEXTS)
    return [CONTEXTS.index(each) for each in _listed(context, "context")]


def wanted_modifications(modification: str | Collection[str] | None) -> list[str] | None:
    if modification is None:
        return None
    codes = (CODES.get(each, each) for each in _listed(modification, "modification"))
    return list(dict.fromkeys(codes))


def _listed(value: str | Collection[str], parameter: str) -> list[str]:
    values = [value] if isinstance(value, str) or not isinstance(value, Collection) else value
    if not len(values):
        raise ValueError(f"{parameter} is empty. Give at least one, or None.")
    return [str(each) for each in values]
