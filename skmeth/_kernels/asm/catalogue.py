"""The states of the empirical model, as tables: the "States" of docs/methods/asm.md.

A genotype's state gives its cells a dose, which scales their reads, and a split between alleles.
A SNP's state is one state for each of the three genotypes.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from skmeth._kernels.asm import states
from skmeth._kernels.asm.states import (
    ALT_ONLY,
    BOTH_ALLELES,
    HET,
    HOM_ALT,
    HOM_REF,
    NEITHER,
    REF_ONLY,
)

# Log odds of the methylated allele's share: 0.70, 0.79, 0.86, 0.91, 0.95 and 0.98.
STRENGTHS = np.array([0.85, 1.3, 1.8, 2.3, 2.9, 3.7])
STRENGTH_SD = 0.25  # half their spacing, so that they merge into a smooth distribution
NUDGE = 0.3  # log odds of a bias that all heterozygotes share and that is no ASM: a share of 0.57
N_STRENGTHS = len(STRENGTHS)

# Doses. ANY is OFF or FULL, at random for each cell.
OFF, FAINT, LOW, MEDIUM, ONE_STRONG, ONE_MILD, FULL, ANY = range(8)
N_DOSES = ANY
WEAKER_ALLELE_DOSES = {FAINT: 0.05, LOW: 0.15, MEDIUM: 0.35}  # (1 - s) / s, for pairs of strengths
_WEAKER_ALLELE = (MEDIUM, MEDIUM, LOW, LOW, FAINT, FAINT)
_ONE_ALLELE = (ONE_MILD, ONE_MILD, ONE_STRONG, ONE_STRONG, ONE_STRONG, ONE_STRONG)

# Splits. The first three are each genotype's without ASM. The last three average the strengths.
ALL_REF, BALANCED, ALL_ALT, NUDGED_REF, NUDGED_ALT = range(5)
TO_REF = range(5, 5 + N_STRENGTHS)
TO_ALT = range(TO_REF.stop, TO_REF.stop + N_STRENGTHS)
N_SPLITS = TO_ALT.stop
ANY_TO_REF, ANY_TO_ALT, TO_EITHER = range(N_SPLITS, N_SPLITS + 3)
_SIDES = np.array([np.isin(np.arange(N_SPLITS), side) / N_STRENGTHS for side in (TO_REF, TO_ALT)])
AVERAGES = np.vstack([_SIDES, _SIDES.mean(0)])  # those three x the others

# Kinds of SNP: the 16 joint states of Hu et al., then four more.
VARIABLE, IN_SOME, EITHER, NUDGED = range(len(states.JOINT), len(states.JOINT) + 4)
N_KINDS = NUDGED + 1
PLAIN = [0, len(states.JOINT) - 1]  # unmethylated, or methylated, in everyone
SOME = 0.5  # the share of heterozygotes that show ASM of the kind IN_SOME


class CellState(NamedTuple):
    genotype: int
    dose: int
    split: int
    penetrance: float = 1.0  # the other cells have dose ANY and their genotype's own split


class SnpState(NamedTuple):
    kind: int
    cells: tuple[CellState, ...]  # by genotype
    share: float = 1.0  # of its kind, before the strength and the grading
    strength: int = -1
    graded: int = -1  # 1 if the weaker allele has a dose of its own, 0 if it is off
    sloped: bool = False  # it has the prior on enrichment of ASM


def _trio(ref_dose: int, het: CellState, alt_dose: int) -> tuple[CellState, ...]:
    return CellState(HOM_REF, ref_dose, ALL_REF), het, CellState(HOM_ALT, alt_dose, ALL_ALT)


def _snp_states() -> list[SnpState]:
    heterozygotes = {
        NEITHER: CellState(HET, OFF, BALANCED),
        REF_ONLY: CellState(HET, ONE_STRONG, ANY_TO_REF),
        ALT_ONLY: CellState(HET, ONE_STRONG, ANY_TO_ALT),
        BOTH_ALLELES: CellState(HET, FULL, BALANCED),
    }
    listed = []
    for kind, pattern in enumerate(map(tuple, states.JOINT)):
        if pattern not in (states.REF_ASM, states.ALT_ASM):
            ref_dose, alt_dose = (FULL if pattern[g] else OFF for g in (HOM_REF, HOM_ALT))
            listed.append(SnpState(kind, _trio(ref_dose, heterozygotes[pattern[HET]], alt_dose)))
            continue
        for k, graded in product(range(N_STRENGTHS), (0, 1)):
            weaker = _WEAKER_ALLELE[k] if graded else OFF
            if pattern == states.REF_ASM:
                cells = _trio(FULL, CellState(HET, _ONE_ALLELE[k], TO_REF[k]), weaker)
            else:
                cells = _trio(weaker, CellState(HET, _ONE_ALLELE[k], TO_ALT[k]), FULL)
            listed.append(SnpState(kind, cells, strength=k, graded=graded, sloped=True))
    # These two are also what any state looks like if no cell shows it.
    for sloped in (False, True):
        cells = _trio(ANY, CellState(HET, ANY, BALANCED), ANY)
        listed.append(SnpState(VARIABLE, cells, share=0.5, sloped=sloped))
    for split in (ANY_TO_REF, ANY_TO_ALT):
        het = CellState(HET, ONE_STRONG, split, SOME)
        listed.append(SnpState(IN_SOME, _trio(ANY, het, ANY), share=0.5))
    listed.append(SnpState(EITHER, _trio(FULL, CellState(HET, FULL, TO_EITHER), FULL)))
    for split in (NUDGED_REF, NUDGED_ALT):
        listed.append(SnpState(NUDGED, _trio(FULL, CellState(HET, FULL, split), FULL), share=0.5))
    return listed


SNP_STATES = _snp_states()
CELL_STATES = sorted({cell for state in SNP_STATES for cell in state.cells})

# The same as arrays. Cell states FIRST[g] to FIRST[g + 1] are those of genotype g.
FIRST = np.searchsorted([cell.genotype for cell in CELL_STATES], range(4))
DOSE = np.array([cell.dose for cell in CELL_STATES])
SPLIT = np.array([cell.split for cell in CELL_STATES])
PENETRANCE = np.array([cell.penetrance for cell in CELL_STATES])
CELLS = np.array([[CELL_STATES.index(cell) for cell in state.cells] for state in SNP_STATES])
SLOPED = np.array([state.sloped for state in SNP_STATES])
SHARE = np.array([state.share for state in SNP_STATES])

# SNP states x options, 1 where a state takes that option.
OF_KIND = np.array([[state.kind] for state in SNP_STATES]) == np.arange(N_KINDS)
OF_STRENGTH = np.array([[state.strength] for state in SNP_STATES]) == np.arange(N_STRENGTHS)
OF_GRADING = np.array([[state.graded] for state in SNP_STATES]) == np.arange(2)
IS_ASM = OF_STRENGTH.any(1)
