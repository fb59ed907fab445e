"""The chain's posteriors as masses on their nodes, for a cohort to weigh anew."""

import numpy as np

from skmeth._kernels.bisulfite.chain import (
    N_CHAIN_STATES,
    Chain,
    like_next_to_like,
    mix_rows,
    state_densities,
    weigh_states,
)
from skmeth._kernels.bisulfite.reads import Reads
from skmeth._kernels.lanes import N_LANES, each, load, store, total
from skmeth._kernels.loops import loop
from skmeth._kernels.posterior import N_NODES, largest


def posterior_masses(
    key: np.ndarray, context: np.ndarray, reads: Reads, chain: Chain
) -> np.ndarray:
    """Sites x N_NODES of (B5), from sites x states probabilities."""
    terms = np.empty(N_CHAIN_STATES, np.float32)
    by_state = np.empty((N_NODES // N_LANES, N_CHAIN_STATES, N_LANES), np.float32)
    masses = np.empty((len(key), len(by_state), N_LANES), np.float32)
    order, densities = like_next_to_like(key), state_densities(chain)
    _fill_masses(
        order, key, context, densities, reads.window, reads.weight, terms, by_state, masses
    )
    return masses.reshape(len(key), N_NODES)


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
    row = -1
    for i in order:
        if key[i] != row:
            row = key[i]
            peak = largest(weight[row])
            for q in range(N_NODES):
                store(terms, weigh_states(window[row], weight[row, q] / peak, densities, q))
                for k in range(N_CHAIN_STATES):
                    by_state[q // N_LANES, k, q % N_LANES] = terms[k]
        sums = each(0)
        for part in range(len(by_state)):
            mass = mix_rows(context[i], by_state[part])
            store(masses[i, part], mass)
            sums = sums + mass
        scale = each(1 / total(sums))
        for part in range(len(by_state)):
            store(masses[i, part], load(masses[i, part]) * scale)
