"""The chain's posteriors as masses on their nodes, for a cohort to weigh anew."""

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.bisulfite.chain import Chain
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, Reads
from skmeth._kernels.numerics import compiled


def posterior_masses(
    key: np.ndarray, context: np.ndarray, reads: Reads, chain: Chain
) -> np.ndarray:
    """Sites x N_NODES of (B5), from sites x states probabilities."""
    densities = np.ascontiguousarray((chain.levels @ LEVEL_BUMPS).T, np.float32)
    return _masses(key, context, densities, reads.window, reads.weight)


@compiled
def _masses(
    key: np.ndarray,
    context: np.ndarray,
    densities: np.ndarray,
    window: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    n_nodes, n_states = weight.shape[1], context.shape[1]
    by_state = np.empty((len(weight), n_states, n_nodes), np.float32)
    for row in range(len(weight)):
        peak = weight[row].max()
        for q in range(n_nodes):
            at = posterior.prior_bin(window[row, 0], window[row, 1], q)
            for k in range(n_states):
                by_state[row, k, q] = densities[at, k] * weight[row, q] / peak
    mass = np.zeros((len(key), n_nodes), np.float32)
    for i, row in enumerate(key):
        for k in range(n_states):
            for q in range(n_nodes):
                mass[i, q] += context[i, k] * by_state[row, k, q]
        total = mass[i].sum()
        for q in range(n_nodes):
            mass[i, q] /= total
    return mass
