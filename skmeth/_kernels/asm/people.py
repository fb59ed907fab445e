"""Whose libraries these are, and their reads added up by person."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from skmeth._kernels.asm.states import HET, Alleles

_MIN_SHARED_SNPS = 30
_MIN_CONCORDANCE = 0.95  # first-degree relatives reach about 0.5 at heterozygous SNPs


def find_people(genotype: np.ndarray) -> np.ndarray:
    """Number libraries x SNPs by person, from the SNPs at which either is heterozygous: (A15)."""
    het, called = (genotype == HET).astype(np.float32), (genotype >= 0).astype(np.float32)
    both = het @ het.T
    # Where only heterozygotes are listed, absence is a difference.
    comparable = np.ones_like(called) if (het == called).all() else called
    one = het @ comparable.T
    either = one + one.T - both
    same = (either >= _MIN_SHARED_SNPS) & (both >= _MIN_CONCORDANCE * either)
    return connected_components(same)[1]


def pool_people(libraries: Alleles, person: np.ndarray) -> Alleles:
    """People x SNPs, by ascending number, as (A15) groups them; a library of person -1 is dropped.

    A SNP that not all of a person's libraries call alike is taken out for that person: its sum
    would be short of a library, and look less methylated than it is.
    """
    if np.array_equal(person, np.arange(len(person))):
        return libraries
    order = np.argsort(person, kind="stable")[np.count_nonzero(person < 0) :]
    starts = np.flatnonzero(np.diff(person[order], prepend=-1))
    lowest = np.minimum.reduceat(libraries.genotype[order], starts)
    highest = np.maximum.reduceat(libraries.genotype[order], starts)
    return Alleles(
        total=np.add.reduceat(libraries.total[order], starts),
        alt=np.add.reduceat(libraries.alt[order], starts),
        genotype=np.where(lowest == highest, lowest, np.int8(-1)),
        dna=np.maximum.reduceat(libraries.dna[order], starts),  # the least certain
    )
