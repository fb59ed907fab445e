"""The inner loop of the empirical model: sum out states and site enrichment, SNP by SNP."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.asm.catalogue import ANY, CELLS, DOSE, FIRST, SPLIT
from skmeth._kernels.numerics import compiled

# A cell's likelihood is above 1e-25 or so. Products of this many stay within the range of a float.
_CELLS_PER_RESCALING = 8
_TINY = 1e-100  # beside the likeliest state; arithmetic is slow on what is about to underflow
_UNLIKELY = 1e-7  # a posterior that adds nothing to a gradient


class Keys(NamedTuple):
    """SNPs x people, but for the last."""

    genotype: np.ndarray
    depth: np.ndarray  # each cell's row in the table of that name
    split: np.ndarray
    copies: np.ndarray  # how many SNPs each row stands for


class Terms(NamedTuple):
    """What the likelihood is made of. Its derivatives have the same shapes."""

    depth: np.ndarray  # keys x doses x nodes
    split: np.ndarray  # keys x splits; split g is that of genotype g without ASM
    keep: np.ndarray  # people x cell states
    wrong: np.ndarray  # by reported genotype
    prior: np.ndarray  # SNP states x nodes; the derivative is by its log


@compiled
def _other_splits(terms: Terms, g: int, s: int) -> float:
    """The chance of a cell's alleles if its genotype is not the reported g."""
    return (terms.split[s, (g + 1) % 3] + terms.split[s, (g + 2) % 3]) / 2


@compiled
def _weights(terms: Terms, j: int, g: int, s: int, t: int) -> tuple[float, float]:
    """In (A9), what multiplies the chance of a cell's reads at its state's dose, and at ANY."""
    right, keep = 1 - terms.wrong[g], terms.keep[j, t]
    ignored = right * (1 - keep) * terms.split[s, g] + terms.wrong[g] * _other_splits(terms, g, s)
    return right * keep * terms.split[s, SPLIT[t]], ignored


@compiled
def _rescale(product: np.ndarray, log_scale: np.ndarray, peak: np.ndarray) -> None:
    """At each node, bring each genotype's likeliest state to 1."""
    n_nodes = len(log_scale)
    for g in range(3):
        peak.fill(0.0)
        for t in range(FIRST[g], FIRST[g + 1]):
            for q in range(n_nodes):
                peak[q] = product[t, q] if product[t, q] > peak[q] else peak[q]
        for q in range(n_nodes):
            log_scale[q] += np.log(peak[q])
            peak[q] = 1 / peak[q]
        for t in range(FIRST[g], FIRST[g + 1]):
            for q in range(n_nodes):
                product[t, q] = product[t, q] * peak[q] + _TINY


@compiled
def _multiply_cells(
    keys: Keys, terms: Terms, i: int, product: np.ndarray, log_scale: np.ndarray, room: np.ndarray
) -> float:
    """Cell states x nodes: the product over SNP i's cells, over a factor whose log is returned."""
    n_nodes = len(room)  # not a constant: a loop of known length is unrolled, and not vectorised
    depth = terms.depth
    product.fill(1.0)
    log_scale.fill(0.0)
    seen = 0
    for j in range(keys.genotype.shape[1]):
        g, d, s = keys.genotype[i, j], keys.depth[i, j], keys.split[i, j]
        if g < 0:
            continue
        if seen and seen % _CELLS_PER_RESCALING == 0:
            _rescale(product, log_scale, room)
        seen += 1
        for t in range(FIRST[g], FIRST[g + 1]):
            shown, ignored = _weights(terms, j, g, s, t)
            dose = DOSE[t]
            for q in range(n_nodes):
                product[t, q] *= shown * depth[d, dose, q] + ignored * depth[d, ANY, q]
    if seen <= _CELLS_PER_RESCALING:
        return 0.0
    highest = log_scale.max()
    for q in range(n_nodes):
        scale = np.exp(log_scale[q] - highest)
        for t in range(FIRST[1]):
            product[t, q] *= scale
    return highest


@compiled
def _add_slopes(
    keys: Keys,
    terms: Terms,
    i: int,
    belief: np.ndarray,
    likely: np.ndarray,
    room: np.ndarray,
    by: Terms,
) -> None:
    """Share out ``belief``, the posterior of cell states x nodes, among SNP i's terms."""
    n_nodes, depth, split = len(room), terms.depth, terms.split
    for j in range(keys.genotype.shape[1]):
        g, d, s = keys.genotype[i, j], keys.depth[i, j], keys.split[i, j]
        if g < 0:
            continue
        right = 1 - terms.wrong[g]
        by_any = 0.0
        for t in range(FIRST[g], FIRST[g + 1]):
            if not likely[t]:
                continue
            shown, ignored = _weights(terms, j, g, s, t)
            dose, keep = DOSE[t], terms.keep[j, t]
            by_shown = by_ignored = 0.0
            for q in range(n_nodes):
                room[q] = belief[t, q] / (shown * depth[d, dose, q] + ignored * depth[d, ANY, q])
                by_shown += room[q] * depth[d, dose, q]
                by_ignored += room[q] * depth[d, ANY, q]
            for q in range(n_nodes):
                by.depth[d, dose, q] += room[q] * shown
            for q in range(n_nodes):
                by.depth[d, ANY, q] += room[q] * ignored
            by.split[s, SPLIT[t]] += by_shown * right * keep
            by.split[s, g] += by_ignored * right * (1 - keep)
            if_shown, if_ignored = by_shown * split[s, SPLIT[t]], by_ignored * split[s, g]
            by.keep[j, t] += right * (if_shown - if_ignored)
            by.wrong[g] -= keep * if_shown + (1 - keep) * if_ignored
            by_any += by_ignored
        by.wrong[g] += by_any * _other_splits(terms, g, s)
        by.split[s, (g + 1) % 3] += by_any * terms.wrong[g] / 2
        by.split[s, (g + 2) % 3] += by_any * terms.wrong[g] / 2


@compiled
def sweep(keys: Keys, terms: Terms, by: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Each SNP's log-likelihood, (A10), and SNPs x SNP states: its posterior.

    Unless ``by.prior`` is empty, the derivatives of the summed log-likelihood are added to ``by``.
    """
    n_snps = len(keys.genotype)
    n_states, n_nodes = terms.prior.shape
    evidence, posterior = np.empty(n_snps), np.empty((n_snps, n_states))
    product, belief = np.empty((len(DOSE), n_nodes)), np.empty((len(DOSE), n_nodes))
    joint, likely = np.empty((n_states, n_nodes)), np.empty(len(DOSE), np.bool_)
    log_scale, room = np.empty(n_nodes), np.empty(n_nodes)

    for i in range(n_snps):
        evidence[i] = _multiply_cells(keys, terms, i, product, log_scale, room)
        total = 0.0
        for k in range(n_states):
            a, b, c = CELLS[k, 0], CELLS[k, 1], CELLS[k, 2]
            mass = 0.0
            for q in range(n_nodes):
                joint[k, q] = terms.prior[k, q] * product[a, q] * product[b, q] * product[c, q]
                mass += joint[k, q]
            posterior[i, k] = mass
            total += mass
        evidence[i] += np.log(total)
        for k in range(n_states):
            posterior[i, k] /= total
        if not len(by.prior):
            continue

        belief.fill(0.0)
        likely.fill(False)
        weight = keys.copies[i] / total
        for k in range(n_states):
            if posterior[i, k] < _UNLIKELY:
                continue
            for q in range(n_nodes):
                by.prior[k, q] += joint[k, q] * weight
            for g in range(3):
                t = CELLS[k, g]
                likely[t] = True
                for q in range(n_nodes):
                    belief[t, q] += joint[k, q] * weight
        _add_slopes(keys, terms, i, belief, likely, room, by)
    return evidence, posterior
