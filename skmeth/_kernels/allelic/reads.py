"""From the calls on reads to each allele's histogram of read levels."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.loops import loop, step

N_BINS = 6  # 0%, 20%, ... 100%; finer bins found no more in real reads, and cost two layers each
STEPS = N_BINS - 1
PERCENT = 100
# Of two calls on one read. It only sets weights: 0.15 and 0.3 found as much in real reads.
_CORRELATION = 0.25
# Alleles that share hardly any CpG cannot be compared. Their difference is then understated.
_LEAST_CONTRAST = 0.25
# A read's calls are elsewhere from this many beyond the locus, past which most ASM has ended. Its
# excess there is halved if they are as few as the second number.
_GAP_CALLS, _FEW_CALLS = 24, 10

# What is known of each CpG of the locus in hand, and of each read.
_SITE = np.dtype([("depth", np.int64), ("events", np.int64), ("on_alt", np.int64)])
_READ = np.dtype(
    [
        ("begin", np.int64),  # its calls in the locus
        ("end", np.int64),
        ("allele", np.int64),
        ("weight", float),
        ("excess", float),  # of its methylation, over that of the other reads at the same CpGs
        ("dose", float),  # the same of its allele
        ("far_calls", np.int64),  # elsewhere
        ("far_events", np.int64),
    ]
)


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
    # By locus: the same of all reads, less what sets them apart elsewhere.
    local_squares: np.ndarray


def tally_reads(calls: Calls, members: Members) -> Tally:
    """(H1), (H2) for one sample. A read counts only at the CpGs that another read has too."""
    n_loci = len(members.first)
    shapes = (2, N_BINS, n_loci), (2, n_loci), (2, n_loci), n_loci
    out = Tally._make(np.zeros(shape, np.int64) for shape in shapes)
    events_before = np.zeros(len(calls.methylated) + 1, np.int64)
    np.cumsum(calls.methylated, out=events_before[1:])
    _tally(
        np.ascontiguousarray(calls.offsets, np.int64),
        np.ascontiguousarray(calls.cpg, np.int64),
        np.ascontiguousarray(calls.methylated, bool),
        events_before,
        Members._make(np.ascontiguousarray(each, np.int64) for each in members),
        np.empty(np.diff(members.offsets).max(initial=0), _READ),
        np.empty((members.last - members.first).max(initial=0), _SITE),
        *out,
    )
    return out


@loop
def _tally(
    call_offsets: np.ndarray,
    cpg: np.ndarray,
    methylated: np.ndarray,
    events_before: np.ndarray,
    members: Members,
    reads: np.ndarray,
    sites: np.ndarray,
    histogram: np.ndarray,
    percent: np.ndarray,
    squares: np.ndarray,
    local_squares: np.ndarray,
) -> None:
    offsets, read, allele, first, last = members
    for locus in range(len(first)):
        start, n_reads = offsets[locus], offsets[locus + 1] - offsets[locus]
        for k in range(last[locus] - first[locus]):
            sites[k].depth = sites[k].events = sites[k].on_alt = 0
        n_calling = 0
        for i in range(n_reads):
            own = reads[i]
            begin, stop = call_offsets[read[start + i]], call_offsets[read[start + i] + 1]
            own.allele = allele[start + i]
            own.begin = call = _first_from(cpg, begin, stop, first[locus])
            while call < stop and cpg[call] < last[locus]:
                site = sites[cpg[call] - first[locus]]
                site.depth += 1
                site.events += methylated[call]
                site.on_alt += own.allele
                call += 1
            own.end = call
            n_calling += call > own.begin
            low, high = max(own.begin - _GAP_CALLS, begin), min(own.end + _GAP_CALLS, stop)
            own.far_calls = (low - begin) + (stop - high)
            own.far_events = events_before[low] - events_before[begin]
            own.far_events += events_before[stop] - events_before[high]

        all_calls = all_events = alt_calls = 0
        for i in range(n_reads):
            own = reads[i]
            n_calls, excess, dose = 0, 0.0, 0.0
            for call in range(own.begin, own.end):
                site = sites[cpg[call] - first[locus]]
                if site.depth > 1:
                    per_other = 1 / (site.depth - 1)
                    excess += (site.depth * methylated[call] - site.events) * per_other
                    dose += (site.depth * own.allele - site.on_alt) * per_other
                    n_calls += 1
                    all_events += methylated[call]
            scale = (1 - 1 / max(n_calling, 1)) / max(n_calls, 1)
            own.excess, own.dose = scale * excess, scale * dose
            own.weight = n_calls / (1 + (n_calls - 1) * _CORRELATION)
            all_calls += n_calls
            alt_calls += n_calls * own.allele
        if all_calls:
            pooled, alt_share = all_events / all_calls, alt_calls / all_calls
            _bin_reads(reads, n_reads, pooled, histogram, local_squares, locus)
            _sum_alleles(reads, n_reads, pooled, alt_share, percent, squares, locus)


@step
def _bin_reads(
    reads: np.ndarray,
    n_reads: int,
    pooled: float,
    histogram: np.ndarray,
    local_squares: np.ndarray,
    locus: int,
) -> None:
    """A read's bin must owe nothing to the alleles, or reads could not be dealt between them."""
    n_counted, all_weight, far_calls, far_events = 0, 0.0, 0, 0
    for i in range(n_reads):
        own = reads[i]
        if own.weight > 0:
            n_counted += 1
            all_weight += own.weight
            far_calls += own.far_calls
            far_events += own.far_events
    far_level, scatter = far_events / max(far_calls, 1), 0.0
    for i in range(n_reads):
        own = reads[i]
        if own.weight > 0:
            excess = own.excess * own.weight * n_counted / all_weight
            histogram[own.allele, _round_share(pooled + excess, STEPS), locus] += 1
            far_excess = (own.far_events - own.far_calls * far_level) / (own.far_calls + _FEW_CALLS)
            scatter += (excess - far_excess) ** 2
    local_squares[locus] = _round_share(scatter / n_counted, PERCENT * n_counted)


@step
def _sum_alleles(
    reads: np.ndarray,
    n_reads: int,
    pooled: float,
    alt_share: float,
    percent: np.ndarray,
    squares: np.ndarray,
    locus: int,
) -> None:
    # A step is compiled anew for each constant that it is given, so these are cast.
    means = _means(reads, n_reads, np.int64(0)), _means(reads, n_reads, np.int64(1))
    (n_ref, _, ref_excess, ref_dose), (n_alt, _, alt_excess, alt_dose) = means
    contrast, difference = 1.0, 0.0
    if n_ref and n_alt:
        contrast = max(alt_dose - ref_dose, _LEAST_CONTRAST)
        difference = (alt_excess - ref_excess) / contrast
    for side in range(2):
        n_own, weight, excess, dose = means[side]
        scatter = 0.0
        for i in range(n_reads):
            own = reads[i]
            residual = own.excess - excess - difference * (own.dose - dose)
            scatter += (own.allele == side) * (own.weight * residual) ** 2
        if n_own:
            level = pooled + difference * (side - alt_share)
            variance = scatter * n_own / (weight * contrast) ** 2
            percent[side, locus] = _round_share(level, PERCENT * n_own)
            squares[side, locus] = _round_share(variance, PERCENT * n_own)


@step
def _means(reads: np.ndarray, n_reads: int, side: np.int64) -> tuple[int, float, float, float]:
    """An allele's reads, their weight, and their weighted mean excess and dose."""
    n_own, weight, excess, dose = 0, 0.0, 0.0, 0.0
    for i in range(n_reads):
        own = reads[i]
        if own.allele == side and own.weight > 0:
            n_own += 1
            weight += own.weight
            excess += own.weight * own.excess
            dose += own.weight * own.dose
    return n_own, weight, excess / max(weight, 1), dose / max(weight, 1)


@step
def _round_share(share: float, whole: int) -> int:
    """Halves are common, as 3 of 6 CpGs is. The nudge keeps rounding errors from deciding them."""
    return int(whole * min(max(share, 0.0), 1.0) + 0.5 + 1e-7)


@step
def _first_from(values: np.ndarray, low: int, high: int, wanted: int) -> int:
    """Where the ascending ``values[low:high]`` reach ``wanted``."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low
