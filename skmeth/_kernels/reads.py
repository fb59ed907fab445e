"""What is learned of a library from its reads. The equations are in docs/methods/reads.md."""

from typing import NamedTuple

import numpy as np

_DOUBTFUL_SHARE = 0.1  # of the calls: modkit's choice
_SURE = 0.9  # a call this confident is kept, however many are more so

_END_SHARE, _LONGEST_END = 0.25, 50  # of a read, and in bases: how far an artefact is looked for
_TOLERANCE = 0.05  # of a call's standard deviation: 0.025 at a level of 0.5, and 0.005 at 0.01
_COST_OF_A_BASE = 2.0  # Akaike's, in units of chi-square
_COST_OF_TRIMMING = 8.0  # with the first base's, 3.2 standard errors beyond the tolerance

_VARIANT_PRIOR = 0.01  # about this share of a person's CpG cytosines is T on one allele or both
_HOMOZYGOUS_SHARE = 1 / 3  # of a person's variants
_MISREAD = 0.003  # a base of quality 20 is wrong once in 100, in one of three ways

# A read of 100 bases has about 20 conversions, and errors and SNPs seldom mimic more than one.
_FEWEST_CONVERSIONS, _CONVERSIONS_PER_MIMIC = 5, 4


class ReadCalls(NamedTuple):
    """Bisulfite calls at CpGs, one for each read."""

    site: np.ndarray
    mate: np.ndarray  # 0 or 1
    before: np.ndarray  # bases that were sequenced before it
    after: np.ndarray
    methylated: np.ndarray


def least_confidence(confidence: np.ndarray) -> float:
    """The threshold that leaves out the most doubtful calls (R2)."""
    if not len(confidence):
        return 0.0
    return min(float(np.quantile(confidence, _DOUBTFUL_SHARE, method="lower")), _SURE)


def biased_ends(calls: ReadCalls, *, is_digest: bool) -> np.ndarray:
    """Mates x (5', 3'): how many bases differ from the middle of reads at their sites (R3-R5)."""
    trim = np.zeros((2, 2), np.int64)
    distance = np.minimum(calls.before, calls.after)
    inner = distance >= np.minimum(_END_SHARE * (calls.before + calls.after + 1), _LONGEST_END)
    if not inner.any():
        return trim
    site = np.unique(calls.site, return_inverse=True)[1]
    level = calls.methylated[inner].mean()
    # The ends of a digest lie at cut sites, which are unlike the others. So they borrow nothing.
    prior = 0 if is_digest else 1
    events = np.bincount(site, calls.methylated & inner) + prior * level
    trials = np.bincount(site, inner) + prior
    judged = ~inner & (trials[site] > 0)

    site, end = site[judged], (2 * calls.mate + (calls.after < calls.before))[judged]
    residual = calls.methylated[judged] - events[site] / trials[site]
    cell, n_cells = end * _LONGEST_END + distance[judged], trim.size * _LONGEST_END
    clusters, cluster = np.unique(site * n_cells + cell, return_inverse=True)
    variance = np.bincount(clusters % n_cells, np.bincount(cluster, residual) ** 2, n_cells)
    allowed = _TOLERANCE * np.sqrt(level * (1 - level)) * np.bincount(cell, minlength=n_cells)
    excess = np.maximum(np.abs(np.bincount(cell, residual, n_cells)) - allowed, 0)
    chi_square = np.divide(excess**2, variance, out=np.zeros(n_cells), where=variance > 0)

    gain = np.cumsum(chi_square.reshape(2, 2, -1) - _COST_OF_A_BASE, axis=2)
    return np.where(gain.max(axis=2) > _COST_OF_TRIMMING, gain.argmax(axis=2) + 1, trim)


def is_variant(mutated: np.ndarray, intact: np.ndarray) -> np.ndarray:
    """Whether a cytosine is more likely than not to be T on an allele, given its reads (R6)."""
    wrong, right = np.log(_MISREAD), np.log1p(-_MISREAD)
    heterozygous = np.log1p(-_HOMOZYGOUS_SHARE) + (mutated + intact) * np.log(0.5)
    homozygous = np.log(_HOMOZYGOUS_SHARE) + mutated * right + intact * wrong
    variant = np.log(_VARIANT_PRIOR) + np.logaddexp(heterozygous, homozygous)
    return variant > np.log1p(-_VARIANT_PRIOR) + mutated * wrong + intact * right


def shows_conversion(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether a strand was plainly the converted one, from a read's conversions on each (R7)."""
    return own >= _FEWEST_CONVERSIONS + _CONVERSIONS_PER_MIMIC * other
