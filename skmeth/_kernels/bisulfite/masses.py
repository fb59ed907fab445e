"""The chain's posteriors as masses on their nodes, for a cohort to weigh anew."""

import numpy as np

from skmeth._kernels.bisulfite.chain import Chain, mix_states, weigh_states
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, Reads
from skmeth._kernels.numerics import compiled


def posterior_masses(
    key: np.ndarray, context: np.ndarray, reads: Reads, chain: Chain
) -> np.ndarray:
    """Sites x N_NODES of (B5), from sites x states probabilities."""
    densities = np.ascontiguousarray((chain.levels @ LEVEL_BUMPS).T, np.float32)
    by_key = np.argsort(key.astype(np.uint16), kind="stable")  # like next to like
    return _masses(by_key, key, context, densities, reads.window, reads.weight)


@compiled
def _masses(
    by_key: np.ndarray,
    key: np.ndarray,
    context: np.ndarray,
    densities: np.ndarray,
    window: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    n_nodes, n_states = weight.shape[1], context.shape[1]
    by_state = np.empty((n_states, n_nodes), np.float32)
    mass = np.empty(n_nodes, np.float32)
    masses = np.empty((len(key), n_nodes), np.float32)
    row = -1
    for i in by_key:
        if key[i] != row:
            row = key[i]
            weigh_states(window[row], weight[row], densities, by_state)
        mix_states(context, i, by_state, mass)
        total = mass.sum()
        for q in range(n_nodes):
            masses[i, q] = mass[q] / total
    return masses
