"""The methylation states of Hu et al.'s Table 1, and which of them are ASM."""

from itertools import product
from typing import NamedTuple

import numpy as np

HOM_REF, HET, HOM_ALT = 0, 1, 2

# A heterozygote's states. A homozygote is unmethylated (0) or methylated (1).
NEITHER, REF_ONLY, ALT_ONLY, BOTH_ALLELES = range(4)
N_STATES = (2, 4, 2)

# The 16 joint states (s0, s1, s2).
JOINT = np.array(list(product(*map(range, N_STATES))))
UNMETHYLATED, METHYLATED = (0, NEITHER, 0), (1, BOTH_ALLELES, 1)
REF_ASM, ALT_ASM = (1, REF_ONLY, 0), (0, ALT_ONLY, 1)

# The overdispersion of a heterozygote's share (rho) that is expected before any is learned.
USUAL_NOISE = 0.02


class Alleles(NamedTuple):
    """Samples x SNPs."""

    total: np.ndarray
    alt: np.ndarray
    genotype: np.ndarray  # copies of ALT; -1 takes the cell out
    dna: np.ndarray  # the code of the DNA's own ALT share; 0 is one half

    def take(self, snps: np.ndarray) -> "Alleles":
        return Alleles(*(part[:, snps] for part in self))

    def of_people(self, rows: np.ndarray) -> "Alleles":
        return Alleles(*(part[rows] for part in self))


class Posterior(NamedTuple):
    log_likelihood: float
    p_ref: np.ndarray  # by SNP, the probability of ASM in which REF is the methylated allele
    p_alt: np.ndarray


def _genotypes_present(genotype: np.ndarray) -> np.ndarray:
    """SNPs x 3: whether any sample has each genotype."""
    return np.stack([(genotype == g).any(0) for g in (HOM_REF, HET, HOM_ALT)], axis=1)


def _matches(states: np.ndarray, pattern: tuple[int, ...], present: np.ndarray) -> np.ndarray:
    """Whether joint states agree with a pattern on the genotypes present (section 2.4)."""
    return ((states == pattern) | ~present).all(-1)


def asm_probabilities(joint: np.ndarray, genotype: np.ndarray) -> np.ndarray:
    """(A4): P(REF-allele ASM) above P(ALT-allele ASM), from SNPs x 16 state posteriors.

    A SNP that shows only one allele cannot be tested, and gets NaN.
    """
    cases = np.array(list(product([False, True], repeat=3)))
    testable = cases[:, HET] | (cases[:, HOM_REF] & cases[:, HOM_ALT])
    case = _genotypes_present(genotype) @ np.array([4, 2, 1])
    probabilities = [
        np.einsum("ij,ij->i", joint, _matches(JOINT, pattern, cases[:, None])[case])
        for pattern in (REF_ASM, ALT_ASM)
    ]
    return np.where(testable[case], probabilities, np.nan)
