"""From the calls on reads to each allele's histogram of read levels."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.numerics import compiled

N_BINS = 6  # 0%, 20%, ... 100%; finer bins found no more in real reads, and cost two layers each
STEPS = N_BINS - 1
PERCENT = 100
# Of two calls on one read. It only sets weights: 0.15 and 0.3 found as much in real reads.
_CORRELATION = 0.25


class Calls(NamedTuple):
    """Read i has the calls ``offsets[i]:offsets[i + 1]``, by ascending CpG."""

    offsets: np.ndarray
    cpg: np.ndarray  # its number along the contig
    methylated: np.ndarray


class Members(NamedTuple):
    """Locus i has the reads ``offsets[i]:offsets[i + 1]``, and the CpGs ``first[i]:last[i]``."""

    offsets: np.ndarray
    read: np.ndarray
    allele: np.ndarray  # 0 or 1
    first: np.ndarray
    last: np.ndarray


class Tally(NamedTuple):
    histogram: np.ndarray  # alleles x bins x loci: reads by level
    percent: np.ndarray  # alleles x loci: the level in percent, times the reads
    squares: np.ndarray  # the same: 100 times the sum of squares about that level


def tally_reads(calls: Calls, members: Members) -> Tally:
    """(H1), (H2) for one sample. A read counts only at the CpGs that another read has too."""
    n_loci = len(members.first)
    out = Tally(np.zeros((2, N_BINS, n_loci), np.int64), *np.zeros((2, 2, n_loci), np.int64))
    most_reads = np.diff(members.offsets).max(initial=0)
    most_cpgs = (members.last - members.first).max(initial=0)
    _tally(
        *(np.ascontiguousarray(each, np.int64) for each in (calls.offsets, calls.cpg, *members)),
        np.ascontiguousarray(calls.methylated, bool),
        np.empty((2, most_reads), np.int64),
        np.empty((2, most_reads)),
        np.empty((2, most_cpgs)),
        *out,
    )
    return out


@compiled
def _tally(
    call_offsets: np.ndarray,
    cpg: np.ndarray,
    offsets: np.ndarray,
    read: np.ndarray,
    allele: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    methylated: np.ndarray,
    spans: np.ndarray,
    by_read: np.ndarray,
    by_cpg: np.ndarray,
    histogram: np.ndarray,
    percent: np.ndarray,
    squares: np.ndarray,
) -> None:
    begin, end = spans[0], spans[1]
    weight, excess = by_read[0], by_read[1]
    depth, events = by_cpg[0], by_cpg[1]
    for locus in range(len(first)):
        origin, n_cpgs = first[locus], last[locus] - first[locus]
        start, n_members = offsets[locus], offsets[locus + 1] - offsets[locus]
        for site in range(n_cpgs):
            depth[site] = events[site] = 0.0
        n_calling = 0
        for i in range(n_members):
            stop = call_offsets[read[start + i] + 1]
            begin[i] = call = _first_from(cpg, call_offsets[read[start + i]], stop, origin)
            while call < stop and cpg[call] < last[locus]:
                depth[cpg[call] - origin] += 1
                events[cpg[call] - origin] += methylated[call]
                call += 1
            end[i] = call
            n_calling += call > begin[i]

        n_reads = all_calls = all_events = 0
        all_weight = 0.0
        for i in range(n_members):
            n_calls, above_others = 0, 0.0
            for call in range(begin[i], end[i]):
                site, own = cpg[call] - origin, methylated[call]
                if depth[site] > 1:
                    above_others += own - (events[site] - own) / (depth[site] - 1)
                    n_calls += 1
                    all_events += own
            excess[i] = (1 - 1 / max(n_calling, 1)) * above_others / max(n_calls, 1)
            weight[i] = n_calls / (1 + (n_calls - 1) * _CORRELATION)
            n_reads += n_calls > 0
            all_calls += n_calls
            all_weight += weight[i]
        if n_reads == 0:
            continue

        pooled = all_events / all_calls
        for side in range(2):
            n_own, own_weight, own_excess = 0, 0.0, 0.0
            for i in range(n_members):
                if allele[start + i] == side and weight[i] > 0:
                    level = pooled + excess[i] * weight[i] * n_reads / all_weight
                    histogram[side, _round_share(level, STEPS), locus] += 1
                    n_own += 1
                    own_weight += weight[i]
                    own_excess += weight[i] * excess[i]
            if n_own == 0:
                continue
            mean, scatter = own_excess / own_weight, 0.0
            for i in range(n_members):
                scatter += (allele[start + i] == side) * (weight[i] * (excess[i] - mean)) ** 2
            percent[side, locus] = _round_share(pooled + mean, PERCENT * n_own)
            squares[side, locus] = _round_share(scatter * n_own / own_weight**2, PERCENT * n_own)


@compiled
def _round_share(share: float, whole: int) -> int:
    """Halves are common, as 3 of 6 CpGs is. The nudge keeps rounding errors from deciding them."""
    return int(whole * min(max(share, 0.0), 1.0) + 0.5 + 1e-7)


@compiled
def _first_from(values: np.ndarray, low: int, high: int, wanted: int) -> int:
    """Where the ascending ``values[low:high]`` reach ``wanted``."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low
