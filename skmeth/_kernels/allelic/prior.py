"""Which forms ASM takes, and how common it is, by the spread of the reads at and near a locus."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.allelic.likelihood import FOLLOWS_ALLELE, PATTERNS, STRENGTHS, Likelihood
from skmeth._kernels.numerics import Maximum, Objective, maximise, subsample

_TYPICAL_VARIANCE, _LEAST_VARIANCE = 0.1, 0.01  # the second is about what binning adds or hides
_NEARBY = 10  # loci on either side: as tiles, several times the length of most ASM

# The line that a few loci are judged by: ASM at 2% of typical loci, far more where reads differ
# widely, and no matter what the neighbours' do.
FEATURES = ("intercept", "spread", "spread_local", "spread_adjacent", "spread_nearby", "departure")
_LINE = np.array([-4.0, 3.0, 0.0, 0.0, 0.0, 0.0])
_LINE_SD = np.array([1.5, 1.0, 1.0, 1.0, 1.0, 1.0])
# A line that was fitted to a locus favours it over its decoys. So each fold of the loci takes the
# line of the others. Folds are made of runs, as neighbours share reads.
_FOLDS, _RUN = 10, 100
_LINE_LOCI = 50_000  # that lines are learned from
# Log odds. A locus that outranks others on its prior alone has decoys that do so too.
_HIGHEST_PRIOR = 2.0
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
    """1 and u of (H9), by locus."""
    return np.stack([np.ones(len(variance)), _on_log_scale(variance)])


def all_features(
    variance: np.ndarray, local_variance: np.ndarray, level: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """The ``FEATURES`` of (H9), by locus. ``order`` puts the loci along the genome."""
    one, spread = own_features(variance)
    local = _on_log_scale(local_variance) - spread
    adjacent = _mean_around(spread, order, 1) - spread
    departure = _on_log_scale((level - _mean_around(level, order, _NEARBY)) ** 2)
    departure -= _on_log_scale(_LEAST_VARIANCE)  # so that it is about 0 at a typical locus
    return np.stack([one, spread, local, adjacent, _mean_around(spread, order, _NEARBY), departure])


def _on_log_scale(variance: np.ndarray | float) -> np.ndarray:
    return np.log((variance + _LEAST_VARIANCE) / _TYPICAL_VARIANCE)


def _mean_around(values: np.ndarray, order: np.ndarray, reach: int) -> np.ndarray:
    up_to = np.r_[0, np.cumsum(values[order])]
    rank = np.arange(len(order))
    low, high = np.maximum(rank - reach, 0), np.minimum(rank + reach + 1, len(order))
    around = np.empty(len(order))
    around[order] = (up_to[high] - up_to[low]) / (high - low)
    return around


def folds(order: np.ndarray) -> np.ndarray:
    """Each locus's fold for (H10). ``order`` puts the loci along the genome."""
    fold = np.empty(len(order), np.int8)
    fold[order] = np.arange(len(order)) // _RUN % _FOLDS
    return fold


def prior_log_odds(lines: np.ndarray, features: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """The eta of (H9), by locus, from the line of each fold."""
    linear = np.einsum("lf,fl->l", lines[fold], features)
    return -np.logaddexp(-linear, -_HIGHEST_PRIOR)


def learn_prior(
    likelihood: Likelihood, features: np.ndarray, *, has_alleles: bool
) -> tuple[Prior, bool]:
    """Maximise (H10) over the line and the forms, and say whether that converged.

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


def learn_lines(
    log_factor: np.ndarray, features: np.ndarray, fold: np.ndarray, seed: int
) -> tuple[np.ndarray, bool]:
    """Maximise (H10) over the line alone, without each fold in turn, given log Bayes factors."""
    some = subsample(len(fold), _LINE_LOCI, seed)
    training = (some[fold[some] != number] for number in range(_FOLDS))
    fits = [_learn_line(log_factor[rows], features.take(rows, axis=1)) for rows in training]
    return np.array([fit.x for fit in fits]), all(fit.converged for fit in fits)


def _learn_line(log_factor: np.ndarray, features: np.ndarray) -> Maximum:
    def objective(line: np.ndarray) -> tuple[float, np.ndarray]:
        return _line_terms(line, features, log_factor)[:2]

    return _maximise(objective, _LINE, len(log_factor))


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
