"""Whose libraries these are, and their reads added up by person."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from skmeth._kernels.asm.states import HET, Alleles

_MIN_SHARED_SNPS = 30
_MIN_CONCORDANCE = 0.95  # first-degree relatives reach about 0.5 at heterozygous SNPs
_MIN_LISTED = 0.8  # the same, in lists that drop some SNPs; relatives reach about 0.6
_MIN_HOMOZYGOTES = 0.1  # of the cells; fewer are strays in a list of heterozygous SNPs
_MIN_COUNTED = 0.8  # of a person's reads; a sum that lacks more would look less methylated


def lists_heterozygotes(genotype: np.ndarray) -> bool:
    """Whether libraries x SNPs are lists of heterozygous SNPs, for (A15)."""
    return bool(np.mean(genotype[genotype >= 0] != HET) < _MIN_HOMOZYGOTES)


def find_people(genotype: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Number libraries x SNPs by person, from the SNPs at which either is heterozygous: (A15)."""
    het = (genotype == HET).astype(np.float32)
    listed = lists_heterozygotes(genotype)
    comparable = np.ones_like(het) if listed else (genotype >= 0).astype(np.float32)
    both = het @ het.T
    one = het @ comparable.T
    either = one + one.T - both
    same = (either >= _MIN_SHARED_SNPS) & (both >= _MIN_CONCORDANCE * either)
    if listed:
        same |= _list_the_same(genotype == HET, total)
    return connected_components(same)[1]


def _list_the_same(het: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Libraries x libraries. A list lacks SNPs with few reads, so only deep ones are compared."""
    reads = (total * het).astype(float)
    shared_reads = reads @ het.T  # of each library, at the SNPs that another lists too
    sure = 2 * np.where(het, total, np.inf).min(1) + 5  # reads well above a list's least
    due, found = np.zeros((2, len(het), len(het)))
    for j, own in enumerate(het):
        scale = shared_reads[:, j] / np.maximum(shared_reads[j], 1)
        expected = np.outer(scale, reads[j, own]) >= sure[:, None]
        due[j] = expected.sum(1)
        found[j] = (expected & het[:, own]).sum(1)
    due, found = due + due.T, found + found.T
    return (due >= 2 * _MIN_SHARED_SNPS) & (found >= _MIN_LISTED * due)


def pool_people(libraries: Alleles, person: np.ndarray, size: np.ndarray) -> Alleles:
    """People x SNPs, by ascending number, as (A15) groups them; a library of person -1 is dropped.

    A SNP is taken out for a person whose libraries call it differently. So is a homozygous one
    that libraries of too small a ``size`` call, since its depth is all that it has to say.
    """
    if np.array_equal(person, np.arange(len(person))):
        return libraries
    order = np.argsort(person, kind="stable")[np.count_nonzero(person < 0) :]
    starts = np.flatnonzero(np.diff(person[order], prepend=-1))
    genotype, size = libraries.genotype[order], size[order, None]
    called = genotype >= 0
    highest = np.maximum.reduceat(genotype, starts)
    lowest = np.minimum.reduceat(np.where(called, genotype, np.int8(2)), starts)
    enough = np.add.reduceat(size * called, starts) >= _MIN_COUNTED * np.add.reduceat(size, starts)
    usable = (lowest == highest) & (enough | (highest == HET))
    return Alleles(
        total=np.add.reduceat(libraries.total[order] * called, starts),
        alt=np.add.reduceat(libraries.alt[order] * called, starts),
        genotype=np.where(usable, highest, np.int8(-1)),
        dna=np.maximum.reduceat(libraries.dna[order] * called, starts),  # the least certain
    )
