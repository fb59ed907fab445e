"""The summaries of a block of bisulfite counts."""

from typing import NamedTuple

import numpy as np

from skmeth._assays.bisulfite import add_reads, list_cells
from skmeth._blocks.overlaps import Overlap
from skmeth._blocks.tasks import Block, spans
from skmeth._kernels import posterior
from skmeth._kernels.bisulfite.chain import Chain, chain_posterior
from skmeth._kernels.bisulfite.published import proportion
from skmeth._kernels.bisulfite.reads import tabulate_reads
from skmeth._layout import keys

# Deep counts are nearly all distinct, and each takes over a kilobyte of a table.
_TABLE_ROWS = 2**16


class Own(NamedTuple):
    """What is learned of each sample from its own counts."""

    chain: Chain
    linkage: float


def proportions(
    rates: np.ndarray, probability: float | None, block: Block, offsets: np.ndarray
) -> Block:
    pooled = add_reads(block, offsets)
    return proportion(pooled[keys.MC], pooled[keys.TOTAL], rates[:, None], probability)


def smooth(
    learned: list[Own],
    rates: np.ndarray,
    impute: np.ndarray,
    probability: float | None,
    block: Block,
    overlap: Overlap,
) -> Block:
    key, pairs = list_cells(block, rates)
    out = posterior.empty_summaries(*key.shape)
    loci = overlap.loci
    n_together = len(key) if len(pairs.total) <= _TABLE_ROWS else 1
    for samples in spans(len(key), n_together):
        rows, reads = tabulate_reads(key[samples], pairs)
        for j, row in enumerate(rows, samples.start):
            chain, linkage = learned[j]
            chain_posterior(
                row,
                loci,
                reads,
                chain,
                out[j],
                linkage=linkage,
                impute=impute[j],
                probability=probability,
            )
    if keys.MC not in block:
        for_all_reads(out, block, pairs.total[key])
    return posterior.by_field(out[:, overlap.core])


def for_all_reads(summaries: np.ndarray, block: Block, effective: np.ndarray) -> None:
    """Spread a region's likelihood over all its reads' outcomes, as the proportion's score is."""
    summaries[..., posterior.LOG_LIKELIHOOD] += np.log((1 + effective) / (1 + block[keys.TOTAL]))
