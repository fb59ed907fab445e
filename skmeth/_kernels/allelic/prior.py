"""How common ASM is, by the spread of a locus's reads, and which forms it takes."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.allelic.likelihood import FOLLOWS_ALLELE, PATTERNS, Likelihood
from skmeth._kernels.numerics import maximise

_TYPICAL_VARIANCE, _LEAST_VARIANCE = 0.1, 0.01  # the second is about what binning adds or hides

# What a few loci are judged by: ASM at 2% of typical loci, and far more where reads differ widely.
_LINE, _LINE_SD = np.array([-4.0, 3.0]), np.array([1.5, 1.0])
# Pseudo-loci, enough that a chance call does not bend the prior to itself.
_STRENGTH_COUNTS = np.array([1.0, 2.0, 4.0, 2.0, 1.0])
_PATTERN_COUNTS = np.array([2.5, 2.5, 2.5, 1.5, 1.0])


class Prior(NamedTuple):
    line: np.ndarray  # the intercept and the slope of the log odds of ASM
    patterns: np.ndarray
    strengths: np.ndarray

    def log_odds(self, variance: np.ndarray) -> np.ndarray:
        """(H6), by locus."""
        return self.line @ _features(variance)

    @property
    def forms(self) -> np.ndarray:
        """Patterns x strengths, given ASM."""
        return np.outer(self.patterns, self.strengths)


def learn_prior(
    likelihood: Likelihood, variance: np.ndarray, *, has_alleles: bool
) -> tuple[Prior, bool]:
    """Maximise (H6) over tested loci, and say whether that converged.

    ``likelihood`` includes the homozygotes. Without ``has_alleles`` no pattern follows one.
    """
    features = _features(variance)
    allowed = has_alleles | ~FOLLOWS_ALLELE
    relative = likelihood.relative.reshape(len(variance), len(PATTERNS) * len(_STRENGTH_COUNTS))
    pseudo = np.r_[_PATTERN_COUNTS * allowed, _STRENGTH_COUNTS]

    def unpack(x: np.ndarray) -> Prior:
        line, patterns, strengths = np.split(x, [2, 2 + len(PATTERNS)])
        patterns = np.where(allowed, patterns, -np.inf)
        return Prior(line, special.softmax(patterns), special.softmax(strengths))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        prior = unpack(x)
        mixed = relative @ prior.forms.ravel()
        before = prior.line @ features
        after = before + np.log(mixed) + likelihood.log_scale
        p_asm = special.expit(after)
        z = (prior.line - _LINE) / _LINE_SD
        value = (np.logaddexp(0, after) - np.logaddexp(0, before)).sum() - z @ z / 2
        value += special.xlogy(pseudo, np.r_[prior.patterns, prior.strengths]).sum()

        found = prior.forms * ((p_asm / mixed) @ relative).reshape(prior.forms.shape)
        patterns, strengths = np.split(np.r_[found.sum(1), found.sum(0)] + pseudo, [len(PATTERNS)])
        return value, np.r_[
            features @ (p_asm - special.expit(before)) - z / _LINE_SD,
            patterns - patterns.sum() * prior.patterns,
            strengths - strengths.sum() * prior.strengths,
        ]

    start = np.r_[_LINE, np.log(_PATTERN_COUNTS), np.log(_STRENGTH_COUNTS)]
    unbounded = [(-np.inf, np.inf)] * len(start)
    best = maximise(objective, start, unbounded, 1 + len(variance) / 1000, tol=1e-3)
    return unpack(best.x), best.converged


def _features(variance: np.ndarray) -> np.ndarray:
    spread = np.log((variance + _LEAST_VARIANCE) / _TYPICAL_VARIANCE)
    return np.stack([np.ones(len(variance)), spread])
