"""Reads dealt at random to the alleles, and the false discovery rates that they show."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.allelic.likelihood import Cells
from skmeth._kernels.allelic.reads import N_BINS
from skmeth._kernels.loops import step, unrolled_loop

TIE = 1e-6  # nats; scores that differ by less are the same but for rounding
_LOWEST = -100.0  # nats; the bound on false calls is of no use long before, and would overflow

# Of a p-value, to weigh decoys by. With few reads, loci that have ASM often have middling p-values.
_POWER = 6
# Neighbours share reads, so chance calls come in runs, which would excuse one another's decoys.
# So this many calls are not excused; and none among this few loci, which one read can span.
_FEW_CALLS, _FEW_LOCI = 5, 100

# Vigna's SplitMix64, which starts a good stream from any number, so that each locus has its own.
_STEP, _MIX, _MIX_AGAIN = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64
)


class Scores(NamedTuple):
    """The log odds of ASM at the tested loci, or their log Bayes factors."""

    found: np.ndarray
    decoys: np.ndarray  # rounds x loci
    expected: np.ndarray  # the mean of exp(decoy), over all ways to deal the reads

    def plus(self, log_odds: np.ndarray) -> "Scores":
        return Scores(
            self.found + log_odds, self.decoys + log_odds, self.expected * np.exp(log_odds)
        )


def deal(cells: Cells, seeds: np.ndarray) -> Cells:
    """A decoy for (H11): the same reads, and as many on ALT, at random. A seed a locus."""
    alt_steps = np.empty_like(cells.alt_steps)
    room = np.empty(N_BINS, np.int64)
    _deal(cells.offsets, cells.pooled, cells.n_alt, seeds.astype(np.uint64), room, alt_steps)
    return cells._replace(alt_steps=alt_steps)


def false_calls(scores: Scores) -> np.ndarray:
    """(H11), by locus: how many loci without ASM are expected to score as high."""
    n_rounds, n_loci = scores.decoys.shape
    excuse = max(1 - _FEW_LOCI / n_loci, 0) * (1 - _null_weights(scores))
    counted = _sum_as_high(scores.decoys, 1 - excuse, scores.found)
    of_calls = _sum_as_high(np.minimum(scores.decoys, scores.found), excuse, scores.found)
    counted += of_calls * np.minimum(_FEW_CALLS / n_as_high(scores.found, scores.found), 1)
    bound = scores.expected.sum() * np.exp(-np.maximum(scores.found, _LOWEST))
    return np.minimum((1 + counted) / n_rounds, bound)


def _null_weights(scores: Scores) -> np.ndarray:
    """By decoy: 1 on average without ASM, and near 0 if the locus beats its other decoys."""
    beats, reaches = scores.decoys > scores.found + TIE, scores.decoys >= scores.found - TIE
    low, high = beats.sum(0) - beats, reaches.sum(0) - reaches + 1
    integral = np.linspace(0, 1, len(beats) + 1) ** (_POWER + 1)
    return len(beats) * (integral[high] - integral[low]) / (high - low)


def _sum_as_high(values: np.ndarray, weights: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The weight of the values that reach each score."""
    order = np.argsort(values, axis=None)
    from_top = np.r_[0, np.cumsum(weights.ravel()[order[::-1]])]
    return from_top[len(order) - _rank(values.ravel()[order], score - TIE)]


def qvalues(score: np.ndarray, n_false: np.ndarray, n_called: np.ndarray) -> np.ndarray:
    """(H12), by locus, from the numbers of false calls and of calls at its own score."""
    order = np.argsort(score)
    qvalue = np.empty(len(score))
    qvalue[order] = np.minimum.accumulate((n_false / n_called)[order])
    return np.minimum(qvalue, 1)


def n_as_high(values: np.ndarray, score: np.ndarray) -> np.ndarray:
    """How many of the values reach each score, as in the denominator of (H12)."""
    return len(values) - _rank(np.sort(values), score - TIE)


def _rank(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """``searchsorted``, which is several times faster on values that are in order."""
    order = np.argsort(values)
    rank = np.empty(len(values), np.int64)
    rank[order] = np.searchsorted(ascending, values[order])
    return rank


@unrolled_loop
def _deal(
    offsets: np.ndarray,
    pooled: np.ndarray,
    n_alt: np.ndarray,
    seeds: np.ndarray,
    up_to: np.ndarray,  # for the reads not yet dealt, in each bin or a lower one
    alt_steps: np.ndarray,
) -> None:
    for locus in range(len(seeds)):
        state = _scramble(seeds[locus])
        for cell in range(offsets[locus], offsets[locus + 1]):
            n_reads = all_steps = 0
            for level in range(N_BINS):
                n_reads += pooled[cell, level]
                all_steps += level * pooled[cell, level]
                up_to[level] = n_reads
            fewer = min(n_alt[cell], n_reads - n_alt[cell])
            steps = 0
            for left in range(n_reads, n_reads - fewer, -1):
                state += _STEP
                pick = np.int64(_scramble(state) >> np.uint64(32)) * left >> 32
                for level in range(N_BINS - 1):
                    beyond = pick >= up_to[level]
                    steps += beyond
                    up_to[level] -= 1 - beyond
            alt_steps[cell] = steps if fewer == n_alt[cell] else all_steps - steps


@step
def _scramble(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * _MIX
    state = (state ^ (state >> np.uint64(27))) * _MIX_AGAIN
    return state ^ (state >> np.uint64(31))
