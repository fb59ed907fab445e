"""Where a person's own reads show that its DNA is unbalanced, when no input says so.

ASM is local, and a gain or a loss tilts nearly every heterozygous SNP over megabases.
"""

import numpy as np
from scipy import special, stats

from skmeth._kernels.asm import dna
from skmeth._kernels.asm.states import HET, USUAL_NOISE, Alleles
from skmeth._kernels.numerics import distinct

BIN_BASES = 20_000  # wider than most domains of ASM

_PRECISION = 1 / USUAL_NOISE  # of a share
TILTS = np.array([1 / 3, 1 / 5, 1 / 15])  # the rarer allele: in a gain, a high gain, and a loss
_MOST_ASM = 1 / 3  # of the SNPs of a balanced stretch
_MAX_EVIDENCE = 3.0  # nats from one bin, either way, so that a stretch needs five
_ENTER, _LEAVE = 2e-4, 2e-3  # per bin: a few dozen stretches in a genome, of 10 Mb each


def tally_bins(cells: Alleles, bins: np.ndarray, n_bins: int) -> np.ndarray:
    """Tilts x people x bins, from people x SNPs: the log-likelihood ratios of (A22)."""
    person, snp = np.nonzero((cells.genotype == HET) & (cells.total > 1))
    index, (k, n) = distinct(cells.alt[person, snp], cells.total[person, snp])
    tilts = TILTS[:, None]
    tilted = np.logaddexp(_log_chance(k, n, tilts), _log_chance(k, n, 1 - tilts)) - np.log(2)
    balanced = np.logaddexp(
        np.log1p(-_MOST_ASM) + _log_chance(k, n, 0.5), np.log(_MOST_ASM / (n + 1))
    )
    shape = len(cells.total), n_bins
    cell = person * n_bins + bins[snp]
    sums = [np.bincount(cell, each[index], shape[0] * shape[1]) for each in tilted - balanced]
    return np.reshape(sums, (len(TILTS), *shape))


def tilt_codes(tally: np.ndarray) -> np.ndarray:
    """People x bins: the DNA share of (A22) as a code; one half, as uncertain as its tilt."""
    codes = np.zeros(tally.shape[1:], np.int16)
    for tilt, by_person in zip(TILTS, tally, strict=True):  # the strongest has the last word
        rho = (1 - 2 * tilt) ** 2
        code = dna.encode(np.array(0.5), np.sqrt(rho / (1 - rho)) / 2)
        for row, evidence in zip(codes, by_person, strict=True):
            seen = np.flatnonzero(evidence)
            # Where ASM is common, as on a panel of known loci, so are runs of tilted bins.
            tilted, level = (np.count_nonzero(side * evidence > 1) + 1 for side in (1, -1))
            most = min(_MAX_EVIDENCE, np.log((tilted + level) / tilted))
            own = special.expit(np.clip(evidence[seen], -_MAX_EVIDENCE, most))
            row[seen[dna.find_stretches(own, _ENTER, _LEAVE).unbalanced > 0.5]] = code
    return codes


def _log_chance(k: np.ndarray, n: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    return stats.betabinom.logpmf(k, n, _PRECISION * share, _PRECISION * (1 - share))
