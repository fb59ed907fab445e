"""Replicate libraries of one person share that person's wrong genotypes and quirks.

Counted as independent samples, they would confirm each other's errors, so they are pooled.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from skmeth._kernels.asm.states import HET, Alleles

_MIN_SHARED_SNPS = 30
_MIN_CONCORDANCE = 0.95  # first-degree relatives reach about 0.5 at heterozygous SNPs


def find_people(genotype: np.ndarray) -> np.ndarray:
    """Number the samples by person, from the SNPs at which either of two is heterozygous."""
    het, called = (genotype == HET).astype(np.float32), (genotype >= 0).astype(np.float32)
    both, one = het @ het.T, het @ called.T
    either = one + one.T - both
    if (het == called).all():  # where only heterozygotes are listed, absence is a difference
        either = het.sum(1)[:, None] + het.sum(1) - both
    same = (either >= _MIN_SHARED_SNPS) & (both >= _MIN_CONCORDANCE * either)
    return connected_components(same)[1]


def pool_people(cells: Alleles, person: np.ndarray) -> Alleles:
    """Add up each person's reads; a sample of person -1 is dropped.

    A SNP that not all of a person's libraries call alike is taken out for that person: its sum
    would be short of a library, and look less methylated than it is.
    """
    if np.array_equal(person, np.arange(len(person))):
        return cells
    order = np.argsort(person, kind="stable")[(person < 0).sum() :]
    starts = np.flatnonzero(np.diff(person[order], prepend=-1))
    total, alt = (np.add.reduceat(reads[order], starts) for reads in cells[:2])
    low, high = (end.reduceat(cells.genotype[order], starts) for end in (np.minimum, np.maximum))
    return Alleles(total, alt, np.where(low == high, low, np.int8(-1)))
