"""The DNA's own share of the ALT allele: from input reads, and as a code for look-ups."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from skmeth._kernels.loops import loop
from skmeth._kernels.numerics import distinct

# A code holds the log odds in 256 steps, and above them a grade of their variance. 0 is one half.
_ODDS_STEP, _ODDS_CODES = 1 / 32, 256
_MAX_ODDS = 3.9  # a share of 0.98; beyond it an allele is lost, and no ASM can show
_LEAST_VARIANCE, _GRADES_PER_DOUBLING, _MAX_GRADE = 2.0**-11, 2, 30

_BALANCED_PRECISION = 500  # of a diploid SNP's share: an SD of 0.02, as in real genomic reads
_UNBALANCED_SHAPE = 3  # Beta(3, 3) spans gains and losses, from 1:9 to 9:1
_MAX_DOUBT = 0.01  # a SNP is taken as balanced only if it is this sure
_CHAIN_STEPS = 30


def encode(share: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Shares and their SDs, of any shape, as small whole numbers: (A11)."""
    odds = np.clip(special.logit(share), -_MAX_ODDS, _MAX_ODDS)
    variance = (sd / (special.expit(odds) * special.expit(-odds))) ** 2
    doublings = np.log2(np.maximum(variance / _LEAST_VARIANCE, 1))
    grade = np.minimum(np.rint(_GRADES_PER_DOUBLING * doublings), _MAX_GRADE)
    return (np.rint(odds / _ODDS_STEP) % _ODDS_CODES + _ODDS_CODES * grade).astype(np.int16)


def decode(code: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log odds of ALT and their variance, in the shape of ``code``: (A11)."""
    grade, steps = np.divmod(code, _ODDS_CODES)
    odds = ((steps + _ODDS_CODES // 2) % _ODDS_CODES - _ODDS_CODES // 2) * _ODDS_STEP
    return odds, (grade > 0) * _LEAST_VARIANCE * 2 ** (grade / _GRADES_PER_DOUBLING)


class Shares(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray


def estimate_shares(alt: np.ndarray, total: np.ndarray) -> Shares:
    """(A21), from one person's genomic reads at heterozygous SNPs, in the order of the genome.

    Most of most genomes is diploid, and a few reads a SNP say far less than that knowledge. So a
    hidden Markov model finds the stretches that are surely balanced. Elsewhere a SNP has only its
    own reads: pulling it towards one half would leave copy number to be called as ASM.
    """
    # Gains fall on either allele alike, so the overall share is that of mapping bias.
    centre = (alt.sum() + _BALANCED_PRECISION / 2) / (total.sum() + _BALANCED_PRECISION)
    index, (k, n) = distinct(alt, total)
    shapes = _BALANCED_PRECISION * centre, _BALANCED_PRECISION * (1 - centre)
    balanced = stats.betabinom.logpmf(k, n, *shapes)
    unbalanced = stats.betabinom.logpmf(k, n, _UNBALANCED_SHAPE, _UNBALANCED_SHAPE)
    evidence = special.expit(unbalanced - balanced)[index]
    enter = leave = _MAX_DOUBT
    for _ in range(_CHAIN_STEPS):
        found = find_stretches(evidence, enter, leave)
        # One change of each kind is taken as seen, which keeps both rates inside (0, 1).
        enter = (found.entered + 1) / ((1 - found.unbalanced).sum() + 2)
        leave = (found.left + 1) / (found.unbalanced.sum() + 2)
    sure = found.unbalanced <= _MAX_DOUBT
    own = stats.beta(alt + 1, total - alt + 1)
    return Shares(np.where(sure, centre, own.mean()), np.where(sure, 0, own.std()))


class Stretches(NamedTuple):
    """The posterior of the chain, and the numbers of changes that it expects."""

    unbalanced: np.ndarray
    entered: float
    left: float


def find_stretches(own: np.ndarray, enter: float, leave: float) -> Stretches:
    """The chain of (A21): P(unbalanced | all places), from each place's own chance at even odds."""
    belief = own.astype(float)
    return Stretches(belief, *_smooth(belief, enter, leave))


@loop
def _smooth(belief: np.ndarray, enter: float, leave: float) -> tuple[float, float]:
    """Turn each own chance into that given the places up to it, and then given all places."""
    so_far = enter / (enter + leave)
    for i in range(len(belief)):
        so_far = so_far * (1 - leave) + (1 - so_far) * enter
        so_far *= belief[i] / (so_far * belief[i] + (1 - so_far) * (1 - belief[i]))
        belief[i] = so_far
    entered = left = 0.0
    for i in range(len(belief) - 2, -1, -1):
        ahead = belief[i] * (1 - leave) + (1 - belief[i]) * enter
        enters = belief[i + 1] * (1 - belief[i]) * enter / ahead
        leaves = (1 - belief[i + 1]) * belief[i] * leave / (1 - ahead)
        belief[i] = belief[i + 1] - enters + leaves
        entered += enters
        left += leaves
    return entered, left
