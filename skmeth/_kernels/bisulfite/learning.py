"""Learn the chain by EM: first from all samples, then for each on its own."""

from hashlib import blake2b
from itertools import cycle
from typing import NamedTuple

import numpy as np

from skmeth._kernels.bisulfite.chain import DISTANCES, FAR, N_CHAIN_STATES, Chain, expected_counts
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, Pairs, Reads, tabulate_reads
from skmeth._kernels.posterior import BIN_LEVELS, BIN_WIDTHS

_MIN_STEPS = 40
_MAX_STEPS = 200
_LEVEL_GAIN = 1e-3  # nats for each site in a step
_BATCH_SITES = 20_000  # a step of EM looks at this many sites, and remembers earlier ones
_DEALT_SITES = 500
_MAX_BATCHES = 10
_OWN_STEPS = 3

# How many sites' worth of belief each row of a chain starts with.
_INITIAL_WEIGHT = 10.0
_SHARED_WEIGHT = 100.0
_FRESH_SHARE = 0.02

_BINARY_DISCORD = 0.1  # of what independent reads would show


class _Batch(NamedTuple):
    key: np.ndarray
    loci: np.ndarray
    reads: Reads


def initial_chain(*, binary: bool = False) -> Chain:
    """The start and prior of (B6): evenly spaced states that persist for a few hundred bases."""
    centres = np.linspace(0, 1, N_CHAIN_STATES)[:, None]
    levels = np.exp(-0.5 * ((np.linspace(0, 1, len(LEVEL_BUMPS)) - centres) / 0.06) ** 2) + 0.002
    if binary:
        levels = np.full(levels.shape, 1e-4)
        levels[:, [0, -1]] += np.hstack([1 - centres, centres])
    near = _rows(np.exp(-np.abs(centres - centres.T) / 0.05))
    stay = 0.95 / (1 + DISTANCES[:, None, None] / 300)
    stay[FAR] = 0
    return Chain(
        stay * near + (1 - stay) / N_CHAIN_STATES, _rows(levels), _rows(np.ones(N_CHAIN_STATES))
    )


def learn_shared(key: np.ndarray, loci: np.ndarray, pairs: Pairs) -> tuple[Chain, bool]:
    """Stepwise EM (B6) on samples x sites, placed end to end; and whether it levelled off."""
    batches = _deal(key, loci, pairs)
    start = chain = initial_chain(binary=_is_binary(key, pairs))
    scores: list[float] = []  # the log-likelihood per site at each step
    turns = cycle(batches)
    # The first steps forget at once, to move fast.
    while len(scores) < _MAX_STEPS and not _is_level(scores, len(batches)):
        batch = next(turns)
        memory, log_likelihood = expected_counts(*batch, chain)
        scores.append(log_likelihood / max(len(batch.key), 1))
        chain = _maximise(memory, start, _INITIAL_WEIGHT)
    # The last ones average over all batches.
    for step in range(len(batches) + 1):
        counts, _ = expected_counts(*next(turns), chain)
        rate = 1 / min(step + 2, len(batches))
        memory = Chain(*((1 - rate) * a + rate * b for a, b in zip(memory, counts, strict=True)))
        chain = _maximise(memory, start, _INITIAL_WEIGHT * rate)
    return chain, _is_level(scores, len(batches))


def _is_binary(key: np.ndarray, pairs: Pairs) -> bool:
    """Whether two reads of a site nearly always agree, as in single cells.

    Few sites of a cell have two reads, so EM would take thousands of steps to find that out.
    """
    n_cells = np.bincount(key.ravel(), minlength=len(pairs.total)) * (pairs.total >= 2)
    total = np.maximum(pairs.total, 2)
    share = pairs.methylated / total
    mean = n_cells @ share / max(n_cells.sum(), 1)
    discordant = n_cells @ (share * (1 - share) * total / (total - 1))
    return bool(discordant + 1 < _BINARY_DISCORD * n_cells.sum() * mean * (1 - mean))


def _deal(key: np.ndarray, loci: np.ndarray, pairs: Pairs) -> list[_Batch]:
    """Deal short runs of covered sites out to the batches, so that each sees every sample."""
    # Samples are ordered by their counts, so that the order in which they came plays no part.
    ranks = [b"".join(blake2b(part[row].data).digest() for part in pairs) for row in key]
    key = key[sorted(range(len(key)), key=ranks.__getitem__)]
    covered = pairs.total[key] > 0
    key, loci = key[covered], np.broadcast_to(loci, key.shape)[covered]
    n_hands = max(-(-len(key) // _BATCH_SITES), 1)
    hand = np.arange(len(key)) // _DEALT_SITES % n_hands
    dealt = (hand == i for i in range(min(n_hands, _MAX_BATCHES)))
    return [_batch(key[mine], loci[mine], pairs) for mine in dealt]


def _batch(key: np.ndarray, loci: np.ndarray, pairs: Pairs) -> _Batch:
    key, reads = tabulate_reads(key, pairs)
    return _Batch(key, loci, reads)


def _is_level(scores: list[float], n_batches: int) -> bool:
    """Whether the last batch gained little since its turn before."""
    if len(scores) + n_batches + 1 < _MIN_STEPS:
        return False
    return (scores[-1] - scores[-1 - n_batches]) / n_batches < _LEVEL_GAIN


def learn_own(key: np.ndarray, loci: np.ndarray, pairs: Pairs, shared: Chain) -> Chain:
    """One sample's chain (B6), from vectors by site, so that it is not shrunk to the others."""
    covered = pairs.total[key] > 0
    batch = _batch(key[covered], loci[covered], pairs)
    chain = shared
    for _ in range(_OWN_STEPS):
        counts = expected_counts(*batch, chain)[0]
        chain = _maximise(counts, shared, _SHARED_WEIGHT)
    return chain


def neighbour_correlation(chain: Chain) -> np.ndarray:
    """For each range of distance short of FAR, the correlation (B7) of two neighbours' levels."""
    mass = chain.levels @ LEVEL_BUMPS * BIN_WIDTHS
    mean, square = mass @ BIN_LEVELS, mass @ BIN_LEVELS**2
    joint = chain.occupancy[:, None] * chain.transitions[:FAR]
    margins = joint.sum(2), joint.sum(1)
    covariance = joint @ mean @ mean - np.prod([p @ mean for p in margins], axis=0)
    return covariance / np.sqrt(np.prod([p @ square - (p @ mean) ** 2 for p in margins], axis=0))


def _maximise(counts: Chain, prior: Chain, weight: float) -> Chain:
    transitions = counts.transitions + weight * prior.transitions
    # Isolated sites are few in a dense genome, so every site has a small say in their prior.
    fresh = counts.transitions[FAR].sum(0) + weight * prior.transitions[FAR, 0]
    transitions[FAR] = fresh + _FRESH_SHARE * counts.occupancy
    levels = counts.levels + weight * prior.levels
    return Chain(*map(_rows, (transitions, levels, counts.occupancy + prior.occupancy)))


def _rows(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)
