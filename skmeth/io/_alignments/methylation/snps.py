"""Sites that a sample's SNPs destroy, and that would look unmethylated."""

import numpy as np
import pandas as pd

from skmeth._genome.coordinates import find_loci
from skmeth._genome.cytosines import CG, PLUS, UNSTATED, from_reference
from skmeth._genome.reference import letters
from skmeth._kernels.loops import step
from skmeth._kernels.reads import is_variant
from skmeth._layout import keys
from skmeth._layout.sites import site_places
from skmeth.io._alignments.axis import OFF_AXIS
from skmeth.io._alignments.methylation.genome import CONTEXT_REACH, Genome, Targets
from skmeth.io._alignments.records import SAME, C, G, base_at
from skmeth.io._alignments.verdicts import INTACT, MUTATED


@step
def breaks_cpg(data: np.ndarray, read: np.record, offset: int, strand: int, context: int) -> bool:
    """Whether a read lacks the CpG that the reference has here, or has one that it lacks.

    Conversion spares the G of a strand's CpG, so this holds for bisulfite reads too.
    """
    beside = offset + 1 if strand == PLUS else offset - 1
    if context == UNSTATED or not 0 <= beside < read.length:
        return False
    base = base_at(data, read.bases_at, beside)
    return (base != SAME) & ((base == (G if strand == PLUS else C)) != (context == CG))


def shown_by_reads(targets: Targets, counts: np.ndarray) -> np.ndarray:
    """Whether the other strand's reads show each target to be lost, from targets x verdicts."""
    suspects = np.flatnonzero(counts[:, MUTATED])
    shown = suspects[is_variant(counts[suspects, MUTATED], counts[suspects, INTACT])]
    in_cpg = shown[targets.context[shown] == CG]  # which is lost whole
    lost = np.zeros(len(counts), bool)
    lost[shown] = lost[in_cpg + np.where(targets.strand[in_cpg] == PLUS, 1, -1)] = True
    return lost


def listed(genome: Genome, targets: Targets, var: pd.DataFrame, carried: np.ndarray) -> np.ndarray:
    """Whether the ``carried`` among some SNPs replace each target, or change its context."""
    at = genome.axis.locate(site_places(var))
    used = carried & (at != OFF_AXIS)
    at, alt = at[used], letters(var[keys.ALT])[used]
    lost = np.zeros(len(targets.strand), bool)
    for distance in range(-CONTEXT_REACH, CONTEXT_REACH + 1):
        target, found = find_loci(targets.places.at, at - distance)
        target = target[found]
        if distance:
            window = genome.bases.around(at[found] - distance, CONTEXT_REACH, CONTEXT_REACH)
            window[:, CONTEXT_REACH + distance] = alt[found]
            context = targets.context[target]
            target = target[(context != UNSTATED) & (context != from_reference(window).context)]
        lost[target] = True
    return lost
