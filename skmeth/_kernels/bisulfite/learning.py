"""Learn the chain by EM: first from all samples, then for each on its own."""

import numpy as np

from skmeth._kernels.bisulfite.chain import DISTANCES, FAR, N_STATES, Chain, expected_counts
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, Reads
from skmeth._kernels.posterior import BIN_LEVELS, BIN_WIDTHS

_STEPS = 40
_BATCH_SITES = 20_000  # a step of EM looks at this many sites, and remembers earlier ones
_MAX_BATCHES = 10
_OWN_STEPS = 3

# How many sites' worth of belief each row of a chain starts with.
_INITIAL_WEIGHT = 3.0
_SHARED_WEIGHT = 100.0


def initial_chain() -> Chain:
    """Evenly spaced states that persist for a few hundred bases."""
    centres = np.linspace(0, 1, N_STATES)[:, None]
    levels = np.exp(-0.5 * ((np.linspace(0, 1, len(LEVEL_BUMPS)) - centres) / 0.06) ** 2) + 0.002
    near = _rows(np.exp(-np.abs(centres - centres.T) / 0.05))
    stay = 0.95 / (1 + DISTANCES[:, None, None] / 300)
    stay[FAR] = 0
    return Chain(stay * near + (1 - stay) / N_STATES, _rows(levels), _rows(np.ones(N_STATES)))


def learn_shared(key: np.ndarray, loci: np.ndarray, reads: Reads) -> Chain:
    """Stepwise EM (Cappe and Moulines 2009) on samples x sites, placed end to end."""
    covered = reads.covered[key]
    key, loci = key[covered], np.broadcast_to(loci, key.shape)[covered]
    start = chain = initial_chain()
    n_batches = max(-(-len(key) // _BATCH_SITES), 1)
    # Deal short runs out to the batches, so that each sees every sample.
    batch = np.arange(len(key)) // 500 % n_batches
    batches = [(key[batch == i], loci[batch == i]) for i in range(n_batches)[:_MAX_BATCHES]]
    n_batches, memory = len(batches), start
    for step in range(_STEPS):
        counts = expected_counts(*batches[step % n_batches], reads, chain)
        # Early steps forget at once, to move fast; the last ones average over all batches.
        rate = 1 / min(max(step - _STEPS + n_batches + 3, 1), n_batches)
        memory = Chain(*((1 - rate) * a + rate * b for a, b in zip(memory, counts, strict=True)))
        chain = _maximise(memory, start, _INITIAL_WEIGHT * rate)
    return chain


def learn_own(key: np.ndarray, loci: np.ndarray, reads: Reads, shared: Chain) -> Chain:
    """One sample's chain, so that a tumour or a knockout is not shrunk towards the others."""
    chain, covered = shared, reads.covered[key]
    key, loci = key[covered], loci[covered]
    for _ in range(_OWN_STEPS):
        chain = _maximise(expected_counts(key, loci, reads, chain), shared, _SHARED_WEIGHT)
    return chain


def neighbour_correlation(chain: Chain) -> np.ndarray:
    """For each range of distance short of FAR, the correlation of two neighbours' levels."""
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
    transitions[FAR] = fresh + 0.02 * counts.occupancy
    levels = counts.levels + weight * prior.levels
    return Chain(*map(_rows, (transitions, levels, counts.occupancy + prior.occupancy)))


def _rows(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)
