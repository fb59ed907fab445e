"""Which of a person's libraries are replicates, and how the evidence of the others is joined.

Replicates share their person's quirks, and would confirm them if counted apart, so they are added
up. An input or another tissue would dilute them, and is screened apart, as a "tissue".
"""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from skmeth._kernels.asm.states import HET, USUAL_NOISE, Alleles

_MAX_DEPTH_NOISE = 0.2  # that of replicates whose counts have a size of 2; an input has over 0.4
_MIN_READS = 5  # for an allele share to be near normal on the arcsine scale
_STANDS_OUT = 1e-3  # the two-sided chance below which a share stands out
_MAX_DISPUTED = 0.15  # of the SNPs that stand out; pooling would lose about so many
_SURE = 4.0  # standard errors
_CERTAIN = 1 - 1e-12  # odds are finite up to here


def find_tissues(libraries: Alleles, person: np.ndarray) -> np.ndarray:
    """Number libraries x SNPs by tissue, or -1 where ``person`` is -1.

    Each person's sets of replicates are matched to those of the person who has most, by (A18).
    """
    people = [_replicates(libraries, person == each) for each in np.unique(person[person >= 0])]
    tissue = np.where(person < 0, -1, 0)
    if max(map(len, people)) == 1:
        return tissue
    model = max(people, key=lambda sets: (len(sets), libraries.total[np.concatenate(sets)].sum()))
    landscapes = _landscapes(libraries, model)
    for sets in people:
        likeness = _landscapes(libraries, sets) @ landscapes.T
        for i, match in zip(*optimize.linear_sum_assignment(-likeness), strict=True):
            tissue[sets[i]] = match
    return tissue


def tissue_weights(p_asm: Sequence[np.ndarray]) -> np.ndarray:
    """Each tissue's share of the ASM that they show, from its probabilities by SNP: (A19)."""
    found = np.array([np.nansum(np.maximum(2 * each - 1, 0)) for each in p_asm]) + 0.5
    return found / found.sum()


def join_tissues(p_asm: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From tissues x SNPs: P(ASM in any), (A19), and the tissue that says most for it."""
    tested = ~np.isnan(p_asm)
    chance = np.minimum(np.nan_to_num(p_asm), _CERTAIN)
    odds = weights[:, None] * chance / (1 - chance)
    total = odds.sum(0)
    joined = np.where(tested.any(0), total / (1 + total), np.nan)
    return joined, np.where(tested, odds, -1).argmax(0)


def _replicates(libraries: Alleles, own: np.ndarray) -> list[list[int]]:
    """A person's libraries, in sets. Each, by depth, joins the first set that it agrees with."""
    rows = np.flatnonzero(own)
    sets: list[list[int]] = []
    for j in rows[np.argsort(-libraries.total[rows].sum(1), kind="stable")]:
        found = next((each for each in sets if _agree(libraries, [j, each[0]])), None)
        if found is None:
            sets.append([j])
        else:
            found.append(j)
    return sets


def _landscapes(libraries: Alleles, sets: list[list[int]]) -> np.ndarray:
    """Sets x twice the SNPs: root depths about their mean, then how far the alleles lean."""
    rows = []
    for members in sets:
        called = (libraries.genotype[members] >= 0).all(0)
        depth = libraries.total[members].sum(0) * called
        n_called = max(called.sum(), 1)
        root = np.sqrt(depth / max(depth.sum() / n_called, 1e-9))
        hets = (libraries.genotype[members] == HET).all(0)
        excess = 2 * libraries.alt[members].sum(0) - depth
        lean = excess / np.sqrt((depth + 1) * (1 + USUAL_NOISE * depth))
        rows.append(np.r_[called * (root - root.sum() / n_called), hets * lean])
    return np.array(rows)


def _agree(libraries: Alleles, pair: list[int]) -> bool:
    total, alt, genotype = libraries.total[pair], libraries.alt[pair], libraries.genotype[pair]
    hets = (genotype == HET).all(0) & (total >= _MIN_READS).all(0)
    called = (genotype >= 0).all(0)
    if 2 * called.sum() < (genotype >= 0).any(0).sum():  # pooling would lose most SNPs
        return False
    return _depths_agree(total[:, called]) and _alleles_agree(total[:, hets], alt[:, hets])


def _depths_agree(total: np.ndarray) -> bool:
    """(A16): the overdispersion of one library's share of the two's reads, by moments."""
    if not total.any(1).all():
        return True
    share = total[0].sum() / total.sum()
    first, both = total[0].astype(float), total.sum(0).astype(float)
    weight = 1 / (1 + _MAX_DEPTH_NOISE * both) ** 2
    pearson = (first - share * both) ** 2 / (share * (1 - share))
    excess = weight * (pearson - both - _MAX_DEPTH_NOISE * both * (both - 1))
    return bool(excess.sum() <= _SURE * np.sqrt(excess @ excess))


def _alleles_agree(total: np.ndarray, alt: np.ndarray) -> bool:
    """(A17): whether the SNPs at which the two differ are few beside those that stand out."""
    if not total.size:
        return True
    angle = 2 * np.arcsin(np.sqrt((alt + 3 / 8) / (total + 3 / 4)))
    variance = 1 / (total + 0.5)
    expected = _STANDS_OUT * total.shape[1]
    disputed = _stand_out(angle[0] - angle[1], variance.sum(0)).sum() - expected
    imbalanced = _stand_out(angle[0], variance[0]) | _stand_out(angle[1], variance[1])
    return bool(disputed <= max(_SURE * np.sqrt(expected + 1), _MAX_DISPUTED * imbalanced.sum()))


def _stand_out(values: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Which lie in the tails, allowing for as much further noise as the bulk of them shows."""
    squares = (values - np.median(values)) ** 2
    noise = max(np.median(squares / special.chdtri(1, 0.5) - variance), 0)
    return squares > special.chdtri(1, _STANDS_OUT) * (variance + noise)
