"""The chain's posteriors as masses on their nodes, for a cohort to weigh anew."""

import numpy as np

from skmeth._kernels.bisulfite.chain import (
    N_CHAIN_STATES,
    Chain,
    like_next_to_like,
    state_densities,
    weigh_states,
)
from skmeth._kernels.bisulfite.reads import Reads
from skmeth._kernels.loops import loop
from skmeth._kernels.posterior import N_NODES, largest
from skmeth._kernels.rows import as_rows, row_sum, zero_rows


def posterior_masses(
    key: np.ndarray, context: np.ndarray, reads: Reads, chain: Chain
) -> np.ndarray:
    """Sites x N_NODES of (B5), from sites x states probabilities."""
    terms = zero_rows(1, N_CHAIN_STATES, dtype=np.float32)
    by_state = zero_rows(N_CHAIN_STATES, N_NODES, dtype=np.float32)
    masses = np.empty((len(key), N_NODES), np.float32)
    order, densities = like_next_to_like(key), state_densities(chain)
    _fill_masses(
        order, key, context, densities, reads.window, reads.weight, terms, by_state, masses
    )
    return masses


@loop
def _fill_masses(
    order: np.ndarray,
    key: np.ndarray,
    context: np.ndarray,
    densities: np.ndarray,
    window: np.ndarray,
    weight: np.ndarray,
    terms: np.ndarray,
    by_state: np.ndarray,
    masses: np.ndarray,
) -> None:
    by_node, row = as_rows(by_state, N_NODES), -1
    for i in order:
        if key[i] != row:
            row = key[i]
            peak = largest(weight[row])
            for q in range(N_NODES):
                share = weight[row, q] / peak
                as_rows(terms, N_CHAIN_STATES)[0] = weigh_states(window[row], share, densities, q)
                for k in range(N_CHAIN_STATES):
                    by_state[k, q] = terms[0, k]
        mass = context[i, 0] * by_node[0]
        for k in range(1, N_CHAIN_STATES):
            mass += context[i, k] * by_node[k]
        as_rows(masses, N_NODES)[i] = mass * (1 / row_sum(mass))
