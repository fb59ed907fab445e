"""What becomes of a read, and of its base at a place, as small numbers."""

from collections.abc import Iterable, Mapping

import numpy as np

# The numbers are positions in NAMES. The first four are tallied by site, and index its counters.
NAMES = (
    "unmethylated",
    "methylated",
    "intact",  # from the other strand, which conversion spares: the cytosine is there
    "mutated",  # from the other strand: it is a T
    "other_strand",  # from the other strand, and says nothing
    "kept",
    "unmapped",
    "secondary",
    "qc_fail",
    "duplicate",
    "improper_pair",
    "low_mapq",
    "supplementary",
    "no_tags",
    "bad_tags",
    "no_base",
    "same_fragment",
    "low_baseq",
    "other_base",
    "no_call",
    "low_probability",
    "read_end",
    "snp",
)
UNMETHYLATED, METHYLATED, INTACT, MUTATED, OTHER_STRAND, KEPT = range(6)
UNMAPPED, SECONDARY, QC_FAIL, DUPLICATE, IMPROPER_PAIR, LOW_MAPQ = range(6, 12)
SUPPLEMENTARY, NO_TAGS, BAD_TAGS, NO_BASE, SAME_FRAGMENT, LOW_BASEQ = range(12, 18)
OTHER_BASE, NO_CALL, LOW_PROBABILITY, READ_END, SNP = range(18, 23)

READ_REASONS = NAMES[UNMAPPED : LOW_MAPQ + 1]


def overrule(verdicts: np.ndarray, objections: Mapping[int, np.ndarray]) -> None:
    """Give each that is ``KEPT`` the first reason that applies to it, if any does."""
    for reason, applies in objections.items():
        rows = np.flatnonzero(applies)
        verdicts[rows[verdicts[rows] == KEPT]] = reason


def count_verdicts(verdicts: np.ndarray) -> np.ndarray:
    return np.bincount(verdicts, minlength=len(NAMES))


def by_name(counts: Iterable[int]) -> dict[str, int]:
    return dict(zip(NAMES, map(int, counts), strict=True))
