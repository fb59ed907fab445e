"""Check a block of counts, and say where it is wrong."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from skmeth._blocks.tasks import Columns
from skmeth._layout import keys

MAX_COUNT = 2**53  # the largest whole number that a float holds exactly
_RAW = "Give raw read counts, not normalised or transformed values"


class BadCountError(ValueError):
    """A bad cell, known by position: a Dask worker does not hold the names of the sites."""

    def __init__(self, problem: str, position: int, fix: str) -> None:
        super().__init__(problem, position, fix)

    def __str__(self) -> str:
        problem, position, fix = self.args
        return f"{problem} in column {position}. {fix}."

    def naming(self, sites: pd.Index) -> str:
        problem, position, fix = self.args
        return f"{problem} at site '{sites[position]}'. {fix}."


def checked_block(
    raw: Mapping[str, np.ndarray], labels: Mapping[str, str], samples: pd.Index, columns: Columns
) -> dict[str, np.ndarray]:
    """Return the block contiguous, with counts as integers, or raise at its first bad cell."""

    def refuse(role: str, bad: np.ndarray, problem: str, fix: str) -> None:
        if bad.any():
            row, col = np.argwhere(bad)[0]
            who = f" for sample '{samples[row]}'" if len(bad) == len(samples) else ""
            found = f"{problem}: {labels[role]} has {raw[role][row, col]}{who}"
            raise BadCountError(found, int(np.r_[columns][col]), fix)

    block: dict[str, np.ndarray] = {}
    for role, values in raw.items():
        if values.dtype.kind not in "iufb":
            raise ValueError(f"{labels[role]} holds {values.dtype} values. Give it as numbers.")
        if role == keys.GENOTYPE:
            unknown = (values != 0) & (values != 1) & (values != 2) & (values != keys.MISSING)
            refuse(
                role, unknown, "Unknown genotype", "Give copies of ALT (0, 1, 2), or -1 for none"
            )
            block[role] = np.ascontiguousarray(values, np.int8)
            continue
        if role in (keys.DNA_SHARE, keys.DNA_SHARE_SD):
            fix = "Give the share of the DNA that has the ALT allele, from 0 to 1, or NaN"
            refuse(role, (values < 0) | (values > 1), "Not a share", fix)
            block[role] = np.ascontiguousarray(values, float)
            continue
        if not values.min(initial=0) >= 0:  # the least is found faster than a mask is made
            refuse(role, values < 0, "Negative values in data", _RAW)
        if values.dtype.kind == "f":
            fix = (
                "Give counts, not levels. Write 0 for no reads; at a SNP that was not counted, "
                "also set the genotype to -1"
            )
            refuse(role, ~np.isfinite(values), "NaN or infinite count", fix)
            refuse(role, values != np.rint(values), "Fractional count", _RAW)
        if values.dtype.itemsize >= (4 if values.dtype.kind == "f" else 8):
            refuse(role, values > MAX_COUNT, "Count above 2**53", _RAW)
        block[role] = np.ascontiguousarray(values, np.int64)
    for role, kind in ((keys.ALT, "ALT"), (keys.MC, "methylated")):
        if role in block:
            fix = f"{labels[keys.TOTAL]} must hold all reads, the {kind} ones included"
            refuse(role, block[role] > block[keys.TOTAL], f"More {kind} reads than reads", fix)
    return block
