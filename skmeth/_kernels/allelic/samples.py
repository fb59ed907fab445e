"""Many samples' reads at many loci, and what the models take from them."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.allelic.likelihood import Cells
from skmeth._kernels.allelic.reads import N_BINS, STEPS

# An allele with more reads is scaled down to this many, which bounds the time. They still show a
# difference of 0.1 between reads that are all or nothing.
MOST_READS = 1000

_POWERS = np.arange(N_BINS, dtype=float) ** np.arange(3)[:, None]


class Reads(NamedTuple):
    """The samples of a person are neighbours. A cell without a genotype has no reads."""

    histogram: np.ndarray  # alleles x bins x samples x loci
    n_reads: np.ndarray  # alleles x samples x loci
    level_sum: np.ndarray  # the same
    squares: np.ndarray  # the same
    local_squares: np.ndarray  # samples x loci
    tested: np.ndarray  # the same: heterozygous, with reads on both alleles
    homozygous: np.ndarray  # the same: homozygous, with reads
    person: np.ndarray  # by sample, ascending from 0

    @property
    def testable(self) -> np.ndarray:
        """By locus, whether it has a tested cell."""
        return np.asarray(self.tested.any(0))

    def where(self, kept: np.ndarray) -> "Reads":
        """At the loci in a mask."""
        return self if kept.all() else self.at(np.flatnonzero(kept))

    def at(self, loci: np.ndarray) -> "Reads":
        *by_locus, person = self
        return Reads._make([*(values.take(loci, axis=-1) for values in by_locus), person])

    def by_person(self, values: np.ndarray) -> np.ndarray:
        """Add up the samples of each person, along the first axis."""
        if self.person[-1] + 1 == len(self.person):
            return values
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.person, prepend=-1)))

    def n_people(self, cells: np.ndarray) -> np.ndarray:
        """By locus, the people with any cell in this mask."""
        return np.count_nonzero(self.by_person(cells), axis=0)


def tested_cells(reads: Reads) -> Cells:
    """The cells that (H3) applies to."""
    locus, sample = np.nonzero(reads.tested.T)
    n_loci = reads.tested.shape[1]
    histogram = reads.histogram.reshape(2, N_BINS, -1).take(sample * n_loci + locus, axis=-1)
    if reads.n_reads.max(initial=0) > MOST_READS:
        up_to = histogram.cumsum(1)
        kept = np.rint(up_to * np.minimum(MOST_READS / up_to[:, -1:], 1)).astype(np.int64)
        histogram = np.diff(kept, axis=1, prepend=0)
    owner = locus * len(reads.person) + reads.person[sample]
    return Cells(
        offsets=np.r_[0, np.cumsum(reads.tested.sum(0))],
        ends_person=np.diff(owner, append=-1) != 0,
        pooled=np.ascontiguousarray((histogram[0] + histogram[1]).T),
        n_alt=histogram[1].sum(0),
        alt_steps=np.einsum("b,bc->c", np.arange(N_BINS), histogram[1]),
    )


def spread(cells: Cells) -> np.ndarray:
    """The variance v of (H9), by locus: among a heterozygote's reads, whatever their alleles."""
    n_loci, locus = len(cells.offsets) - 1, cells.locus
    n_reads, first, second = _POWERS @ cells.pooled.T.astype(float)
    squares = np.bincount(locus, (second - first**2 / n_reads).clip(0), n_loci)
    return squares / np.bincount(locus, n_reads, n_loci) / STEPS**2


def mean_level(cells: Cells) -> np.ndarray:
    """The level m of (H9), by locus: of the heterozygotes' reads, whatever their alleles."""
    n_reads, steps = np.add.reduceat(_POWERS[:2] @ cells.pooled.T, cells.offsets[:-1], axis=1)
    return steps / n_reads / STEPS


def local_spread(reads: Reads) -> np.ndarray:
    """The variance l of (H9), by locus: that of the heterozygotes' reads which is only here."""
    n_reads = (reads.n_reads.sum(0) * reads.tested).sum(0)
    return (reads.local_squares * reads.tested).sum(0) / n_reads
