"""Methylation by allele, as its model sees it: people, and each allele's reads by level."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._blocks.tasks import Block
from skmeth._kernels.allelic.reads import N_BINS, PERCENT
from skmeth._kernels.allelic.samples import Reads
from skmeth._kernels.asm.states import HET
from skmeth._layout import keys
from skmeth._layout.allelic import SUMMARIES
from skmeth._layout.checks import BadCountError
from skmeth._layout.counts import counted


class People(NamedTuple):
    """An order of the samples that keeps a person's together, and each one's person in it."""

    order: np.ndarray
    person: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, block: Block) -> "People":
        """Order them by their counts, so that the same decoys are dealt however they came."""
        contents = np.array([block[key].sum(1) for key in SUMMARIES])
        by_contents = np.lexsort(contents)
        person = pd.factorize(labels[by_contents])[0]
        return cls(by_contents[np.argsort(person, kind="stable")], np.sort(person))

    def reads(self, block: Block) -> Reads:
        genotype = block[keys.GENOTYPE][self.order]
        summaries = np.empty((len(SUMMARIES), *genotype.shape), np.int64)
        for row, key in zip(summaries, SUMMARIES, strict=True):
            block[key].take(self.order, axis=0, out=row, mode="clip")
        if not (known := counted(block)[self.order]).all():
            summaries *= known
        histogram = summaries[: 2 * N_BINS].reshape(2, N_BINS, *genotype.shape)
        n_reads = histogram.sum(1)
        level_sum, squares, (local_squares,) = np.split(summaries[2 * N_BINS :] / PERCENT, [2, 4])
        return Reads(
            histogram,
            n_reads,
            level_sum,
            squares,
            local_squares,
            tested=(genotype == HET) & n_reads.all(0),
            homozygous=(genotype != HET) & n_reads.any(0),
            person=self.person,
        )


def check_layers_agree(block: Block, first_locus: int) -> None:
    """Refuse layers that were not changed together, as when only ``X`` was scaled or masked."""
    on_allele = (block[keys.TOTAL] - block[keys.ALT], block[keys.ALT])
    for n_reads, bins, key in zip(on_allele, keys.READS_BY_LEVEL, keys.LEVEL_SUMS, strict=True):
        binned = sum(block[each] for each in bins)
        wrong = ((binned != n_reads) | (block[key] > PERCENT * n_reads)) & counted(block)
        if wrong.any():
            raise BadCountError(
                f"The layers '{bins[0]}' to '{bins[-1]}' and '{key}' do not fit the allele's reads",
                first_locus + int(wrong.any(0).argmax()),
                "Keep the counts as they were read; to leave a cell out, set its genotype to -1",
            )
