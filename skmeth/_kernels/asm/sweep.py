"""The inner loop of the empirical model: sum out states and site enrichment, SNP by SNP.

Whatever depends on the enrichment is a row, with a value for each of its nodes.
"""

from typing import NamedTuple, Self

import numpy as np

from skmeth._kernels.asm.catalogue import ANY, CELLS, DOSE, FIRST, FULL, N_DOSES, OFF, SPLIT
from skmeth._kernels.asm.parameters import N_NODES
from skmeth._kernels.asm.tables import DepthSums, DepthTable
from skmeth._kernels.loops import step, unrolled_loop
from skmeth._kernels.rows import as_rows, floor_log2, power_of_two, row_max, row_sum, zero_rows

# A cell's likelihood is above 1e-25 or so. Products of this many stay within the range of a float.
_CELLS_PER_RESCALING = 8
_TINY = 1e-100  # beside the likeliest state; arithmetic is slow on what is about to underflow
_UNLIKELY = 1e-7  # a posterior that adds nothing to a gradient
_N_CELL_STATES, _N_SNP_STATES = len(DOSE), len(CELLS)
_LOG_2 = np.log(2)


class Keys(NamedTuple):
    """SNPs x people, but for the last."""

    genotype: np.ndarray
    depth: np.ndarray  # each cell's row in the table of that name
    split: np.ndarray
    copies: np.ndarray  # how many SNPs each row stands for


class Terms(NamedTuple):
    """What the likelihood is made of."""

    depth: DepthTable
    split: np.ndarray  # keys x splits; split g is that of genotype g without ASM
    keep: np.ndarray  # people x cell states
    wrong: np.ndarray  # by reported genotype
    prior: np.ndarray  # SNP states x nodes


class TermSlopes(NamedTuple):
    """The derivatives of a log-likelihood by its terms, and by the log of ``prior``."""

    depth: DepthSums
    split: np.ndarray
    keep: np.ndarray
    wrong: np.ndarray
    prior: np.ndarray

    @classmethod
    def zeros(cls, terms: Terms) -> Self:
        return cls(
            DepthSums.zeros(len(terms.keep)), *(zero_rows(*each.shape) for each in terms[1:])
        )


class Swept(NamedTuple):
    """By SNP."""

    log_likelihood: np.ndarray
    posterior: np.ndarray  # SNPs x SNP states


class _Room(NamedTuple):
    """For the work on one SNP."""

    product: np.ndarray  # cell states x nodes: the likelihood of the cells of that genotype
    joint: np.ndarray  # SNP states x nodes
    belief: np.ndarray  # cell states x nodes: the posterior
    likely: np.ndarray  # by cell state, whether it has any
    by_dose: np.ndarray  # doses and ANY x nodes: the derivatives by one cell's chance of its reads


def sweep(keys: Keys, terms: Terms, by: TermSlopes | None = None) -> Swept:
    """Each SNP's log-likelihood, (A10), and its posterior. The gradient is added to ``by``."""
    n_snps = len(keys.copies)
    out = Swept(np.empty(n_snps), np.empty((n_snps, _N_SNP_STATES)))
    room = _Room(
        product=zero_rows(_N_CELL_STATES, N_NODES),
        joint=zero_rows(_N_SNP_STATES, N_NODES),
        belief=zero_rows(_N_CELL_STATES, N_NODES),
        likely=np.empty(_N_CELL_STATES, bool),
        by_dose=zero_rows(N_DOSES + 1, N_NODES),
    )
    # Empty slopes in place of None, for which the loop would be compiled a second time.
    none = TermSlopes(DepthSums.zeros(0), *(each[:0] for each in terms[1:]))
    _sweep(keys, terms, room, out, by or none)
    return out


@unrolled_loop
def _sweep(keys: Keys, terms: Terms, room: _Room, out: Swept, by: TermSlopes) -> None:
    product, joint = as_rows(room.product, N_NODES), as_rows(room.joint, N_NODES)
    prior, by_prior = as_rows(terms.prior, N_NODES), as_rows(by.prior, N_NODES)
    belief = as_rows(room.belief, N_NODES)
    for i in range(len(keys.copies)):
        log_scale = _multiply_cells(keys, terms, i, room.product)
        total = 0.0
        for k in range(_N_SNP_STATES):
            joint[k] = prior[k] * product[CELLS[k, 0]] * product[CELLS[k, 1]] * product[CELLS[k, 2]]
            out.posterior[i, k] = mass = row_sum(joint[k])
            total += mass
        out.log_likelihood[i] = np.log(total) + log_scale
        for k in range(_N_SNP_STATES):
            out.posterior[i, k] /= total
        if not len(by.prior):
            continue

        for t in range(_N_CELL_STATES):
            belief[t], room.likely[t] = 0.0, False
        for k in range(_N_SNP_STATES):
            if out.posterior[i, k] >= _UNLIKELY:
                share = joint[k] * (keys.copies[i] / total)
                by_prior[k] += share
                for g in range(3):
                    belief[CELLS[k, g]] += share
                    room.likely[CELLS[k, g]] = True
        _add_slopes(keys, terms, i, room, by)


@step
def _weights(terms: Terms, j: int, g: int, s: int, t: int) -> tuple[float, float]:
    """In (A9), what multiplies the chance of a cell's reads at its state's dose, and at ANY."""
    right, keep = 1 - terms.wrong[g], terms.keep[j, t]
    ignored = right * (1 - keep) * terms.split[s, g] + terms.wrong[g] * _other_splits(terms, g, s)
    return right * keep * terms.split[s, SPLIT[t]], ignored


@step
def _other_splits(terms: Terms, g: int, s: int) -> float:
    """The chance of a cell's alleles if its genotype is not the reported g."""
    return (terms.split[s, (g + 1) % 3] + terms.split[s, (g + 2) % 3]) / 2


@step
def _multiply_cells(keys: Keys, terms: Terms, i: int, out: np.ndarray) -> float:
    """Cell states x nodes: the product over SNP i's cells, over a factor whose log is returned."""
    product, depth = as_rows(out, N_NODES), as_rows(terms.depth.chance, N_NODES)
    for t in range(_N_CELL_STATES):
        product[t] = 1.0
    doublings = 0 * product[0]  # that have been taken out of the product
    seen = 0
    for j in range(keys.genotype.shape[1]):
        g, d, s = keys.genotype[i, j], keys.depth[i, j], keys.split[i, j]
        if g < 0:
            continue
        if seen and seen % _CELLS_PER_RESCALING == 0:
            for each in range(3):  # at each node, bring each genotype's likeliest state near 1
                peak = product[FIRST[each]]
                for t in range(FIRST[each], FIRST[each + 1]):
                    peak = max(peak, product[t])
                doublings += floor_log2(peak)
                for t in range(FIRST[each], FIRST[each + 1]):
                    product[t] = product[t] * power_of_two(0 - floor_log2(peak)) + _TINY
        seen += 1
        at_any = depth[d, ANY]
        for t in range(FIRST[g], FIRST[g + 1]):
            shown, ignored = _weights(terms, j, g, s, t)
            product[t] *= shown * depth[d, DOSE[t]] + ignored * at_any
    most = row_max(doublings)
    for t in range(FIRST[1]):
        product[t] *= power_of_two(max(doublings - most, -1023))
    return most * _LOG_2


@step
def _add_slopes(keys: Keys, terms: Terms, i: int, room: _Room, by: TermSlopes) -> None:
    """Share out the belief in SNP i's cell states among the terms of its cells."""
    depth, split = as_rows(terms.depth.chance, N_NODES), terms.split
    belief, by_dose = as_rows(room.belief, N_NODES), as_rows(room.by_dose, N_NODES)
    for j in range(keys.genotype.shape[1]):
        g, d, s = keys.genotype[i, j], keys.depth[i, j], keys.split[i, j]
        if g < 0:
            continue
        right, at_any = 1 - terms.wrong[g], depth[d, ANY]
        by_any = 0 * at_any
        by_all_ignored = by_departed = by_right = 0.0
        for t in range(FIRST[g], FIRST[g + 1]):
            if not room.likely[t]:
                continue
            shown, ignored = _weights(terms, j, g, s, t)
            at_dose, keep = depth[d, DOSE[t]], terms.keep[j, t]
            by_cell = belief[t] / (shown * at_dose + ignored * at_any)
            by_dose[DOSE[t]] += by_cell * shown
            by_any += by_cell * ignored
            by_shown, by_ignored = row_sum(by_cell * at_dose), row_sum(by_cell * at_any)
            if_shown, if_ignored = by_shown * split[s, SPLIT[t]], by_ignored * split[s, g]
            by.split[s, SPLIT[t]] += by_shown * right * keep
            by.keep[j, t] += right * (if_shown - if_ignored)
            by_right += keep * if_shown + (1 - keep) * if_ignored
            by_departed += (1 - keep) * by_ignored
            by_all_ignored += by_ignored
        by_dose[ANY] += by_any
        by.wrong[g] += by_all_ignored * _other_splits(terms, g, s) - by_right
        by.split[s, g] += by_departed * right
        by.split[s, (g + 1) % 3] += by_all_ignored * terms.wrong[g] / 2
        by.split[s, (g + 2) % 3] += by_all_ignored * terms.wrong[g] / 2
        _add_depth_sums(terms.depth, j, d, room.by_dose, by.depth)


@step
def _add_depth_sums(table: DepthTable, j: int, d: int, slopes: np.ndarray, sums: DepthSums) -> None:
    """Move the ``slopes`` of a cell with key d into the sums of its person j."""
    chance, by_dose = as_rows(table.chance, N_NODES), as_rows(slopes, N_NODES)
    cells, reads = as_rows(sums.cells, N_NODES), as_rows(sums.reads, N_NODES)
    rising = as_rows(sums.rising, N_NODES)
    sums.share_on[j] += row_sum(by_dose[ANY] * (chance[d, FULL] - chance[d, OFF]))
    by_dose[FULL] += by_dose[ANY] * table.share_on
    by_dose[OFF] += by_dose[ANY] * (1 - table.share_on)
    by_dose[ANY] = 0.0
    for dose in range(N_DOSES):
        if row_max(by_dose[dose]) == 0:  # as most are among many people; it spares the cache
            continue
        mass = by_dose[dose] * (chance[d, dose] - table.stray[d])
        cells[j, dose] += mass
        reads[j, dose] += mass * table.reads[d]
        rising[dose] += mass * table.rising[d, dose]
        by_dose[dose] = 0.0
