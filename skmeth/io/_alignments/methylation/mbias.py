"""Methylation by position in the read, which shows the artefacts of a library's ends (M-bias)."""

import numpy as np
import pandas as pd

from skmeth._kernels.loops import loop
from skmeth._kernels.reads import ReadCalls
from skmeth._layout import keys
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.methylation.bisulfite import BisulfiteCaller
from skmeth.io._alignments.methylation.genome import Targets
from skmeth.io._alignments.records import SECOND, from_ends
from skmeth.io._alignments.verdicts import METHYLATED

_LONGEST_CURVE = 300  # bases from an end: the longest reads of short-read sequencers


def calls_by_cycle(batch: Batch, caller: BisulfiteCaller, cpgs: Targets) -> ReadCalls:
    """The calls of reads that were not joined to their mates."""
    batch.reads["verdict"] = caller.filters.verdicts(batch.reads)
    hits = caller.calls(batch, cpgs)
    hits = hits.compress(hits["verdict"] <= METHYLATED)
    mate = batch.reads["flag"][hits["read"]] & SECOND > 0
    before, after = np.empty((2, len(hits)), np.int64)
    _measure(batch.reads, hits, before, after)
    site = hits["place"].astype(np.int64) >> 1
    return ReadCalls(site, mate, before, after, hits["verdict"] == METHYLATED)


def mbias_table(calls: ReadCalls, trim: np.ndarray) -> pd.DataFrame:
    """A row for each mate, end and distance from it that has calls."""
    shape = 2, 2, _LONGEST_CURVE
    total, methylated = np.zeros((2, np.prod(shape)), np.int64)
    for end, distance in enumerate((calls.before, calls.after)):
        near = distance < _LONGEST_CURVE
        cell = (2 * calls.mate[near] + end) * _LONGEST_CURVE + distance[near]
        total += np.bincount(cell, minlength=len(total))
        methylated += np.bincount(cell[calls.methylated[near]], minlength=len(total))
    cells = np.flatnonzero(total)
    mate, side, distance = np.unravel_index(cells, shape)
    columns = {
        keys.READ: mate + 1,
        keys.READ_END: np.array([5, 3])[side],
        keys.POS: distance + 1,
        keys.MC: methylated[cells],
        keys.TOTAL: total[cells],
        keys.KEPT: distance >= trim[mate, side],
    }
    return pd.DataFrame(columns)


@loop
def _measure(reads: np.ndarray, hits: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
    for k in range(len(hits)):
        before[k], after[k] = from_ends(reads[hits[k].read], hits[k].offset)
