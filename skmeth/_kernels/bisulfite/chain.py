"""A hidden Markov model along each sample's covered sites: (B2) to (B5).

The state is the methylation of a site's neighbourhood, and the site's own level is drawn from
that state's density. One odd site therefore need not break a run, and since transitions are
learned for each range of distance, an edge stays an edge.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, Reads
from skmeth._kernels.loops import loop, step
from skmeth._kernels.numerics import distinct
from skmeth._kernels.posterior import LEVEL, LOG_LIKELIHOOD, LOWER, N_NODES, STD, UPPER
from skmeth._kernels.rows import Row, as_rows, row_sum, zero_rows

N_CHAIN_STATES = 16
_BISECTIONS = N_NODES.bit_length() - 1
_AT_ONCE = 32  # sites whose bisections take turns, so that none waits for its own last step

# Transitions are learned for each range of distances. In the last, the chain starts afresh.
DISTANCES = np.array([0, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 16384])
FAR = len(DISTANCES) - 1
_RANGE_OF = (np.searchsorted(DISTANCES, np.arange(DISTANCES[FAR] + 1), "right") - 1).astype("u1")


class Chain(NamedTuple):
    transitions: np.ndarray  # distances x from x to; at FAR all rows are the same
    levels: np.ndarray  # states x LEVEL_BUMPS: each state's mixing weights
    occupancy: np.ndarray  # the share of sites in each state


class _Passes(NamedTuple):
    """Covered sites x states, but for the last two."""

    forward: np.ndarray  # P(state | reads so far)
    backward: np.ndarray  # P(reads from here on | state), scaled
    context: np.ndarray  # what all other sites say about the state
    predictive: np.ndarray  # P(this site's reads | those before)
    ranges: np.ndarray  # of the distance before each site, and after the last


def _distance_ranges(gaps: np.ndarray) -> np.ndarray:
    """A gap below zero, which is a change of contig, is as far as any."""
    return _RANGE_OF[np.minimum(gaps.view(np.uint64), DISTANCES[FAR].astype(np.uint64))]


def _passes(key: np.ndarray, loci: np.ndarray, emission: np.ndarray, chain: Chain) -> _Passes:
    ranges = np.full(len(key) + 1, FAR, np.uint8)
    ranges[1:-1] = _distance_ranges(np.diff(loci))
    moves = zero_rows(2, *chain.transitions.shape, dtype=np.float32)
    moves[0], moves[1] = chain.transitions, chain.transitions.transpose(0, 2, 1)
    messages = np.empty((2, len(key), N_CHAIN_STATES), np.float32)
    latest = np.full((2, N_CHAIN_STATES), 1 / N_CHAIN_STATES, np.float32)
    context, predictive = np.empty_like(messages[0]), np.empty(len(key))
    _send_messages(key, ranges, emission, moves, latest, messages, context, predictive)
    return _Passes(messages[0], messages[1], context, predictive, ranges)


@loop
def _send_messages(
    key: np.ndarray,
    ranges: np.ndarray,
    emission: np.ndarray,
    moves: np.ndarray,
    latest: np.ndarray,
    messages: np.ndarray,
    context: np.ndarray,
    predictive: np.ndarray,
) -> None:
    """Each step of a pass waits for the last, so the two passes take turns and overlap."""
    emitted, moved = as_rows(emission, N_CHAIN_STATES), as_rows(moves, N_CHAIN_STATES)
    sent, newest = as_rows(messages, N_CHAIN_STATES), as_rows(latest, N_CHAIN_STATES)
    n, one = len(key), np.float32(1)
    for turn in range(n):
        for way in range(2):
            i = n - 1 - turn if way else turn
            distance = ranges[i + way]
            message = latest[way, 0] * moved[way, distance, 0]
            for k in range(1, N_CHAIN_STATES):
                message += latest[way, k] * moved[way, distance, k]
            sent[way, i] = message
            joint = message * emitted[key[i]]
            newest[way] = joint * (one / row_sum(joint))
    for i in range(n):
        forward, backward, own = sent[0, i], sent[1, i], emitted[key[i]]
        predictive[i] = so_far = row_sum(forward * own)
        scale = one / row_sum(forward * own * backward)
        as_rows(context, N_CHAIN_STATES)[i] = forward * backward * scale
        sent[0, i] = forward * own * (one / so_far)
        sent[1, i] = backward * own * scale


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
    passes = _passes(key, loci, emission, chain)
    moves, by_key = np.zeros(chain.transitions.shape, np.float32), np.zeros(emission.shape)
    _tally(key, passes.ranges, passes.forward, passes.backward, passes.context, moves, by_key)
    levels = chain.levels * ((by_key / peak[:, None]).T @ reads.integrals[0])
    log_likelihood = float(np.log(passes.predictive * peak[key]).sum())
    return Chain(moves * chain.transitions, levels, levels.sum(1)), log_likelihood


@loop
def _tally(
    key: np.ndarray,
    ranges: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    context: np.ndarray,
    moves: np.ndarray,
    by_key: np.ndarray,
) -> None:
    moved, after = as_rows(moves, N_CHAIN_STATES), as_rows(backward, N_CHAIN_STATES)
    for i in range(len(key)):
        for k in range(context.shape[1]):
            by_key[key[i], k] += context[i, k]
        for k in range(N_CHAIN_STATES if i else 0):
            moved[ranges[i], k] += forward[i - 1, k] * after[i]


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
    passes = _passes(key[at], loci[at], emission, chain)
    out[at, LOG_LIKELIHOOD] = np.log(passes.predictive) + (np.log(peak) + reads.log_scale)[key[at]]
    # A site's own reads alone, in the place of the context, and scaled like it.
    alone = chain.occupancy / (integrals[0] @ chain.occupancy)[:, None]
    own_moments = (alone * integrals[1:]).sum(2)
    groups = [(at, passes.context, linkage)]
    if impute:
        gaps = np.flatnonzero(~covered)
        groups.append((gaps, _between(loci, gaps, at, passes, chain), 0.0))
    for sites, states, doubt in groups:
        rows = key[sites]
        _mix_moments(sites, rows, states, integrals, own_moments, doubt, reads.centre, out)
        if probability is not None:
            ends = _intervals(rows, states, doubt, alone, reads, chain, probability)
            out[sites, LOWER], out[sites, UPPER] = ends


def chain_context(
    key: np.ndarray, loci: np.ndarray, reads: Reads, chain: Chain
) -> tuple[np.ndarray, np.ndarray]:
    """For every site of one sample, the states' probabilities q of (B5), and the log-likelihood."""
    covered = reads.covered[key]
    at, gaps = np.flatnonzero(covered), np.flatnonzero(~covered)
    _, emission, peak = _emissions(reads, chain)
    passes = _passes(key[at], loci[at], emission, chain)
    context = np.empty((len(key), N_CHAIN_STATES), np.float32)
    context[at], context[gaps] = passes.context, _between(loci, gaps, at, passes, chain)
    log_likelihood = np.full(len(key), np.nan)
    log_likelihood[at] = np.log(passes.predictive * peak[key[at]]) + reads.log_scale[key[at]]
    return context / context.sum(1, keepdims=True), log_likelihood


def state_densities(chain: Chain) -> np.ndarray:
    """Bins x states: each state's density of the level in (B3)."""
    return np.ascontiguousarray((chain.levels @ LEVEL_BUMPS).T, np.float32)


def like_next_to_like(key: np.ndarray) -> np.ndarray:
    """An order of sites in which the terms of (B5) seldom change. 16 bits are sorted by radix."""
    return np.argsort(key.astype(np.uint16), kind="stable")


def _between(
    loci: np.ndarray, gaps: np.ndarray, at: np.ndarray, passes: _Passes, chain: Chain
) -> np.ndarray:
    """What the covered sites ``at`` on either side say about the state of those in ``gaps``."""
    context = np.ones((len(gaps), N_CHAIN_STATES), np.float32)
    transitions = chain.transitions.astype(np.float32)
    after = np.searchsorted(at, gaps)
    sides = (
        (after - 1, 1, passes.forward, transitions),
        (after, -1, passes.backward, transitions.transpose(0, 2, 1)),
    )
    for neighbour, sign, message, moves in sides:
        exists = np.flatnonzero((neighbour >= 0) & (neighbour < len(at)))
        ranges = _distance_ranges(sign * (loci[gaps[exists]] - loci[at[neighbour[exists]]]))
        for distance in np.unique(ranges):
            some = exists[ranges == distance]
            context[some] *= message[neighbour[some]] @ moves[distance]
    context[after == 0] *= transitions[FAR, 0]
    return context


@loop
def _mix_moments(
    sites: np.ndarray,
    rows: np.ndarray,
    context: np.ndarray,
    integrals: np.ndarray,
    own_moments: np.ndarray,
    doubt: float,
    centre: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(sites)):
        site, row = sites[i], rows[i]
        mass = first = second = 0.0
        for k in range(context.shape[1]):
            mass += context[i, k] * integrals[0, row, k]
            first += context[i, k] * integrals[1, row, k]
            second += context[i, k] * integrals[2, row, k]
        shift = first / mass
        variance = second / mass - shift * shift
        own_error = own_moments[1, row] - 2 * shift * own_moments[0, row] + shift * shift
        out[site, LEVEL] = centre[row] + shift
        out[site, STD] = np.sqrt(max((1 - doubt) * variance + doubt * own_error, 0.0))


@step
def weigh_states(window: np.ndarray, share: float, densities: np.ndarray, node: int) -> Row:
    """The states' terms of (B5) at a node, whose weight has this share of the largest."""
    at = posterior.prior_bin(window[0], window[1], node)
    return as_rows(densities, N_CHAIN_STATES)[at] * share


def _intervals(
    rows: np.ndarray,
    context: np.ndarray,
    doubt: float,
    alone: np.ndarray,
    reads: Reads,
    chain: Chain,
    probability: float,
) -> np.ndarray:
    """2 x sites: the ends of (C7), for the mix of contexts in (B17)."""
    ends = np.empty((2, len(rows)))
    _find_ends(
        like_next_to_like(rows),
        rows,
        context,
        np.float32(1 - doubt),
        (doubt * alone).astype(np.float32),
        state_densities(chain),
        reads.window,
        reads.weight,
        np.float32((1 - probability) / 2),
        zero_rows(2, N_NODES + 1, N_CHAIN_STATES, dtype=np.float32),
        zero_rows(_AT_ONCE, N_CHAIN_STATES, dtype=np.float32),
        np.empty(_AT_ONCE, np.int64),
        ends,
    )
    return ends


@loop
def _find_ends(
    order: np.ndarray,
    rows: np.ndarray,
    context: np.ndarray,
    trust: np.float32,
    alone: np.ndarray,
    densities: np.ndarray,
    window: np.ndarray,
    weight: np.ndarray,
    tail: np.float32,
    sums: np.ndarray,
    states: np.ndarray,
    node: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Bisect each state's sums over the nodes: from below for one end, from above for the other."""
    given, own = as_rows(context, N_CHAIN_STATES), as_rows(alone, N_CHAIN_STATES)
    scaled, up_to = as_rows(states, N_CHAIN_STATES), as_rows(sums, N_CHAIN_STATES)
    first, row = 0, -1
    while first < len(order):
        if rows[order[first]] != row:
            row = rows[order[first]]
            _sum_both_ways(window[row], weight[row], densities, sums)
        n = 0
        while n < _AT_ONCE and first + n < len(order) and rows[order[first + n]] == row:
            mixed = trust * given[order[first + n]] + own[row]
            scaled[n] = mixed / (tail * row_sum(mixed * up_to[0, N_NODES]))  # so that a tail has 1
            n += 1
        width = (window[row, 1] - window[row, 0]) / N_NODES
        for way in range(2):
            for i in range(n):
                node[i] = 0
            for power in range(_BISECTIONS):
                half = N_NODES >> (power + 1)
                for i in range(n):
                    node[i] += half * (row_sum(scaled[i] * up_to[way, node[i] + half]) < 1)
            for i in range(n):
                before = row_sum(scaled[i] * up_to[way, node[i]])
                after = row_sum(scaled[i] * up_to[way, node[i] + 1])
                inward = width * (node[i] + (1 - before) / (after - before))
                s = window[row, way] + (-inward if way else inward)
                ends[way, order[first + i]] = posterior.to_level(s)
        first += n


@step
def _sum_both_ways(
    window: np.ndarray, weight: np.ndarray, densities: np.ndarray, sums: np.ndarray
) -> None:
    peak, up_to = posterior.largest(weight), as_rows(sums, N_CHAIN_STATES)
    for way in range(2):
        for turn in range(N_NODES):
            q = N_NODES - 1 - turn if way else turn
            terms = weigh_states(window, weight[q] / peak, densities, q)
            up_to[way, turn + 1] = up_to[way, turn] + terms
