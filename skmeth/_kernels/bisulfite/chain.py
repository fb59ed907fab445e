"""A hidden Markov model along each sample's covered sites: (B2) to (B5).

The state is the methylation of a site's neighbourhood, and the site's own level is drawn from
that state's density. One odd site therefore need not break a run, and since transitions are
learned for each range of distance, an edge stays an edge.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, Reads
from skmeth._kernels.numerics import compiled, distinct
from skmeth._kernels.posterior import LEVEL, LOG_LIKELIHOOD, LOWER, STD, UPPER

N_CHAIN_STATES = 16

# Transitions are learned for each range of distances. In the last, the chain starts afresh.
DISTANCES = np.array([0, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 16384])
FAR = len(DISTANCES) - 1
_RANGE_OF = (np.searchsorted(DISTANCES, np.arange(DISTANCES[FAR] + 1), "right") - 1).astype("u1")


class Chain(NamedTuple):
    transitions: np.ndarray  # distances x from x to; at FAR all rows are the same
    levels: np.ndarray  # states x LEVEL_BUMPS: each state's mixing weights
    occupancy: np.ndarray  # the share of sites in each state


@compiled
def _distance_range(a: int, b: int) -> int:
    gap = b - a
    return _RANGE_OF[gap] if 0 <= gap < len(_RANGE_OF) else FAR


@compiled
def _multiply(vector: np.ndarray, i: int, matrices: np.ndarray, k: int, out: np.ndarray) -> None:
    """out = matrices[k] @ vector[i]. Indices, as slices would cost more than the arithmetic."""
    for a in range(len(out)):
        total = np.float32(0)
        for b in range(len(out)):
            total += matrices[k, a, b] * vector[i, b]
        out[a] = total


@compiled
def _passes(
    key: np.ndarray, loci: np.ndarray, emission: np.ndarray, transitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Forward and backward over covered sites.

    Returns P(state | reads so far); P(reads from here on | state), scaled; what all other sites
    say about the state; and P(this site's reads | those before).
    """
    n, n_states = len(key), emission.shape[1]
    forward = np.empty((n, n_states), np.float32)
    backward = np.empty((n, n_states), np.float32)
    context = np.empty((n, n_states), np.float32)
    predictive = np.empty(n)
    arriving = np.ascontiguousarray(transitions.transpose(0, 2, 1))
    message = np.empty(n_states, np.float32)
    for k in range(n_states):
        message[k] = transitions[FAR, 0, k]
    for i in range(n):
        if i:
            _multiply(forward, i - 1, arriving, _distance_range(loci[i - 1], loci[i]), message)
        total = np.float32(0)
        for k in range(n_states):
            context[i, k] = message[k]
            total += message[k] * emission[key[i], k]
        for k in range(n_states):
            forward[i, k] = message[k] * emission[key[i], k] / total
        predictive[i] = total
    message.fill(1)
    for i in range(n - 1, -1, -1):
        if i < n - 1:
            _multiply(backward, i + 1, transitions, _distance_range(loci[i], loci[i + 1]), message)
        total = np.float32(0)
        for k in range(n_states):
            context[i, k] *= message[k]
            total += context[i, k] * emission[key[i], k]
        for k in range(n_states):
            context[i, k] /= total
            backward[i, k] = message[k] * emission[key[i], k] / total
    return forward, backward, context, predictive


def _emissions(reads: Reads, chain: Chain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The integrals by state; the likelihoods over their peaks; and those peaks."""
    integrals = reads.integrals @ chain.levels.T
    peak = integrals[0].max(1)
    integrals /= peak[:, None]
    return integrals, integrals[0].astype(np.float32), peak


def expected_counts(
    key: np.ndarray, loci: np.ndarray, reads: Reads, chain: Chain
) -> tuple[Chain, float]:
    """The E-step for (B6), over vectors of covered sites.

    Returns how often each transition, and each bump in each state, was used; and the
    log-likelihood, less a term that no chain changes.
    """
    _, emission, peak = _emissions(reads, chain)
    moves, by_key, predictive = _tally(key, loci, emission, chain.transitions.astype(np.float32))
    levels = chain.levels * ((by_key / peak[:, None]).T @ reads.integrals[0])
    log_likelihood = float(np.log(predictive * peak[key]).sum())
    return Chain(moves * chain.transitions, levels, levels.sum(1)), log_likelihood


@compiled
def _tally(
    key: np.ndarray, loci: np.ndarray, emission: np.ndarray, transitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    forward, backward, context, predictive = _passes(key, loci, emission, transitions)
    moves = np.zeros(transitions.shape, np.float32)
    by_key = np.zeros(emission.shape)
    n_states = emission.shape[1]
    for i in range(len(key)):
        for k in range(n_states):
            by_key[key[i], k] += context[i, k]
        if i:
            distance = _distance_range(loci[i - 1], loci[i])
            for a in range(n_states):
                before = forward[i - 1, a]
                for b in range(n_states):
                    moves[distance, a, b] += before * backward[i, b]
    return moves, by_key, predictive


def chain_posterior(
    key: np.ndarray,
    loci: np.ndarray,
    reads: Reads,
    chain: Chain,
    out: np.ndarray,
    *,
    linkage: float,
    impute: bool,
    probability: float | None,
) -> None:
    """Write the posteriors (B5) of one sample's vector of sites into ``out``, sites x SUMMARY.

    Uncovered sites are left alone unless ``impute``. ``linkage`` widens SDs and intervals (B17).
    """
    key, (rows,) = distinct(key)
    reads = reads.take(rows)
    covered = reads.covered[key]
    at = np.flatnonzero(covered)
    integrals, emission, peak = _emissions(reads, chain)
    transitions = chain.transitions.astype(np.float32)
    forward, backward, context, predictive = _passes(key[at], loci[at], emission, transitions)
    out[at, LOG_LIKELIHOOD] = np.log(predictive * peak[key[at]]) + reads.log_scale[key[at]]
    # A site's own reads alone, in the place of the context, and scaled like it.
    alone = chain.occupancy / (integrals[0] @ chain.occupancy)[:, None]
    own_moments = (alone * integrals[1:]).sum(2)
    groups = [(at, context, linkage)]
    if impute:
        gaps = np.flatnonzero(~covered)
        after = np.searchsorted(at, gaps)
        between = _between(loci[gaps], after, loci[at], forward, backward, transitions)
        groups.append((gaps, between, 0.0))
    densities = np.ascontiguousarray((chain.levels @ LEVEL_BUMPS).T, np.float32)
    for sites, states, doubt in groups:
        _mix_moments(sites, key, states, integrals, own_moments, doubt, reads.centre, out)
        if probability is not None:
            if doubt:
                states *= np.float32(1 - doubt)
                states += (doubt * alone).astype(np.float32)[key[sites]]
            by_key = np.argsort(key[sites].astype(np.uint16), kind="stable")  # like next to like
            _mix_intervals(
                sites, by_key, key, states, densities, reads.window, reads.weight, probability, out
            )


def chain_context(
    key: np.ndarray, loci: np.ndarray, reads: Reads, chain: Chain
) -> tuple[np.ndarray, np.ndarray]:
    """For every site of one sample, the states' probabilities q of (B5), and the log-likelihood."""
    covered = reads.covered[key]
    at, gaps = np.flatnonzero(covered), np.flatnonzero(~covered)
    _, emission, peak = _emissions(reads, chain)
    transitions = chain.transitions.astype(np.float32)
    context = np.empty((len(key), N_CHAIN_STATES), np.float32)
    forward, backward, context[at], predictive = _passes(key[at], loci[at], emission, transitions)
    after = np.searchsorted(at, gaps)
    context[gaps] = _between(loci[gaps], after, loci[at], forward, backward, transitions)
    log_likelihood = np.full(len(key), np.nan)
    log_likelihood[at] = np.log(predictive * peak[key[at]]) + reads.log_scale[key[at]]
    return context / context.sum(1, keepdims=True), log_likelihood


@compiled
def _between(
    loci: np.ndarray,
    after: np.ndarray,
    covered_loci: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    transitions: np.ndarray,
) -> np.ndarray:
    """What the covered sites on either side say about the state of uncovered ones."""
    n_states = forward.shape[1]
    context = np.empty((len(loci), n_states), np.float32)
    message = np.empty(n_states, np.float32)
    arriving = np.ascontiguousarray(transitions.transpose(0, 2, 1))
    for i, right in enumerate(after):
        distance = _distance_range(covered_loci[right - 1], loci[i]) if right else FAR
        if distance == FAR:
            context[i] = transitions[FAR, 0]
        else:
            _multiply(forward, right - 1, arriving, distance, context[i])
        if right < len(covered_loci):
            distance = _distance_range(loci[i], covered_loci[right])
            _multiply(backward, right, transitions, distance, message)
            for k in range(n_states):
                context[i, k] *= message[k]
    return context


@compiled
def _mix_moments(
    sites: np.ndarray,
    key: np.ndarray,
    context: np.ndarray,
    integrals: np.ndarray,
    own_moments: np.ndarray,
    doubt: float,
    centre: np.ndarray,
    out: np.ndarray,
) -> None:
    for i, site in enumerate(sites):
        row = key[site]
        total = first = second = 0.0
        for k in range(context.shape[1]):
            total += context[i, k] * integrals[0, row, k]
            first += context[i, k] * integrals[1, row, k]
            second += context[i, k] * integrals[2, row, k]
        shift = first / total
        variance = second / total - shift**2
        own_error = own_moments[1, row] - 2 * shift * own_moments[0, row] + shift**2
        out[site, LEVEL] = centre[row] + shift
        out[site, STD] = np.sqrt(max((1 - doubt) * variance + doubt * own_error, 0.0))


@compiled
def weigh_states(
    window: np.ndarray, weight: np.ndarray, densities: np.ndarray, by_state: np.ndarray
) -> None:
    """Write the states x nodes terms of (B5), for one pair of counts."""
    peak = weight.max()
    for q in range(len(weight)):
        at = posterior.prior_bin(window[0], window[1], q)
        for k in range(N_CHAIN_STATES):
            by_state[k, q] = densities[at, k] * weight[q] / peak


@compiled
def mix_states(context: np.ndarray, i: int, by_state: np.ndarray, mass: np.ndarray) -> None:
    """Write the masses (B5) of site i."""
    mass.fill(0)
    for k in range(N_CHAIN_STATES):
        share = context[i, k]
        for q in range(len(mass)):
            mass[q] += share * by_state[k, q]


@compiled
def _mix_intervals(
    sites: np.ndarray,
    by_key: np.ndarray,
    key: np.ndarray,
    context: np.ndarray,
    densities: np.ndarray,
    window: np.ndarray,
    weight: np.ndarray,
    probability: float,
    out: np.ndarray,
) -> None:
    n_nodes = weight.shape[1]  # not the constant: a loop of known length is not vectorised
    by_state = np.empty((N_CHAIN_STATES, n_nodes), np.float32)
    mass = np.empty(n_nodes, np.float32)
    row = -1
    low, high = 0.0, 1.0
    for i in by_key:
        if key[sites[i]] != row:
            row = key[sites[i]]
            low, high = window[row, 0], window[row, 1]
            weigh_states(window[row], weight[row], densities, by_state)
        mix_states(context, i, by_state, mass)
        out[sites[i], LOWER], out[sites[i], UPPER] = posterior.interval(
            low, high, mass, probability
        )
