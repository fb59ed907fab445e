"""Which forms ASM takes, and how common it is, by the spread of the reads at and near a locus."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.allelic.likelihood import FOLLOWS_ALLELE, PATTERNS, STRENGTHS, Likelihood
from skmeth._kernels.numerics import Maximum, Objective, maximise

_TYPICAL_VARIANCE, _LEAST_VARIANCE = 0.1, 0.01  # the second is about what binning adds or hides
_NEIGHBOURS = 20  # on either side: as tiles, several times the length of most ASM

# The line that a few loci are judged by: ASM at 2% of typical loci, far more where reads differ
# widely, and no matter what the neighbours' do.
_LINE, _LINE_SD = np.array([-4.0, 3.0, 0.0]), np.array([1.5, 1.0, 1.0])
# Pseudo-loci, enough that a chance call does not bend the prior to itself.
_STRENGTH_COUNTS = np.array([1.0, 2.0, 4.0, 2.0, 1.0])
_PATTERN_COUNTS = np.array([2.5, 2.5, 2.5, 1.5, 1.0])


class Prior(NamedTuple):
    """What scattered loci can teach."""

    line: np.ndarray  # the log odds of ASM, on `own_features`
    patterns: np.ndarray
    strengths: np.ndarray

    @property
    def forms(self) -> np.ndarray:
        """Patterns x strengths, given ASM."""
        return np.outer(self.patterns, self.strengths)


def own_features(variance: np.ndarray) -> np.ndarray:
    """1 and u of (H8), by locus."""
    spread = np.log((variance + _LEAST_VARIANCE) / _TYPICAL_VARIANCE)
    return np.stack([np.ones(len(variance)), spread])


def all_features(variance: np.ndarray, order: np.ndarray) -> np.ndarray:
    """1, u and the neighbours' mean u of (H8). ``order`` puts the loci along the genome."""
    features = own_features(variance)
    up_to = np.r_[0, np.cumsum(features[1, order])]
    rank = np.arange(len(order))
    low, high = np.maximum(rank - _NEIGHBOURS, 0), np.minimum(rank + _NEIGHBOURS + 1, len(order))
    around = np.empty(len(order))
    around[order] = (up_to[high] - up_to[low]) / (high - low)
    return np.vstack([features, around])


def learn_prior(
    likelihood: Likelihood, features: np.ndarray, *, has_alleles: bool
) -> tuple[Prior, bool]:
    """Maximise (H9) over the line and the forms, and say whether that converged.

    ``likelihood`` includes the homozygotes. Without ``has_alleles`` no pattern follows one.
    """
    n_features, n_loci = features.shape
    allowed = has_alleles | ~FOLLOWS_ALLELE
    relative = likelihood.relative.reshape(n_loci, len(PATTERNS) * len(STRENGTHS))
    pseudo = np.r_[_PATTERN_COUNTS * allowed, _STRENGTH_COUNTS]

    def unpack(x: np.ndarray) -> Prior:
        line, patterns, strengths = np.split(x, [n_features, n_features + len(PATTERNS)])
        patterns = np.where(allowed, patterns, -np.inf)
        return Prior(line, special.softmax(patterns), special.softmax(strengths))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        prior = unpack(x)
        mixed = relative @ prior.forms.ravel()
        log_factor = np.log(mixed) + likelihood.log_scale
        value, gradient, p_asm = _line_terms(prior.line, features, log_factor)
        value += special.xlogy(pseudo, np.r_[prior.patterns, prior.strengths]).sum()
        found = prior.forms * ((p_asm / mixed) @ relative).reshape(prior.forms.shape)
        patterns, strengths = np.split(np.r_[found.sum(1), found.sum(0)] + pseudo, [len(PATTERNS)])
        return value, np.r_[
            gradient,
            patterns - patterns.sum() * prior.patterns,
            strengths - strengths.sum() * prior.strengths,
        ]

    start = np.r_[_LINE[:n_features], np.log(_PATTERN_COUNTS), np.log(_STRENGTH_COUNTS)]
    best = _maximise(objective, start, n_loci)
    return unpack(best.x), best.converged


def learn_line(log_factor: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, bool]:
    """Maximise (H9) over the line alone, given each locus's log Bayes factor."""

    def objective(line: np.ndarray) -> tuple[float, np.ndarray]:
        return _line_terms(line, features, log_factor)[:2]

    best = _maximise(objective, _LINE, len(log_factor))
    return best.x, best.converged


def _line_terms(
    line: np.ndarray, features: np.ndarray, log_factor: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The terms that depend on the line, their gradient, and each locus's probability of ASM."""
    before = line @ features
    p_asm = special.expit(before + log_factor)
    sd = _LINE_SD[: len(line)]
    z = (line - _LINE[: len(line)]) / sd
    value = (np.logaddexp(0, before + log_factor) - np.logaddexp(0, before)).sum() - z @ z / 2
    return value, features @ (p_asm - special.expit(before)) - z / sd, p_asm


def _maximise(objective: Objective, start: np.ndarray, n_loci: int) -> Maximum:
    information = 1 + n_loci / 1000  # few loci have ASM, and only they tell much
    return maximise(objective, start, [(-np.inf, np.inf)] * len(start), information, tol=1e-3)
