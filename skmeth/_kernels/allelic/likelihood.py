"""Which reads are on which allele, given their levels and how many each allele has."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.allelic.reads import N_BINS, STEPS
from skmeth._kernels.loops import step, unrolled_loop

# Log odds ratios of being on ALT, for a methylated against an unmethylated read. If reads are all
# or nothing, the first is a difference of 0.24; if they have an SD of 0.1, the last is one of 0.13.
STRENGTHS = np.array([1.0, 2.0, 4.0, 8.0, 16.0])

# Rows are patterns of ASM: the shares of heterozygotes with more methylation on ALT, and on REF.
PATTERNS = np.array(
    [
        [0.90, 0.02],  # it follows ALT
        [0.02, 0.90],  # it follows REF
        [0.45, 0.45],  # either way in nearly all, as under imprinting
        [0.22, 0.22],  # in half, as on the X, or near a common variant that is not this SNP
        [0.05, 0.05],  # in a few
    ]
)
FOLLOWS_ALLELE = PATTERNS[:, 0] != PATTERNS[:, 1]
WITHOUT = 1 - PATTERNS.sum(1)

_N_STRENGTHS, _N_PATTERNS = len(STRENGTHS), len(PATTERNS)
_EXACT_READS = 64  # the product of this many weights still fits a float
_WEIGHTS = np.exp(np.outer(np.arange(N_BINS) / STEPS - 0.5, STRENGTHS))  # bins x strengths
_POWERS = _WEIGHTS[:, None] ** np.arange(_EXACT_READS + 1)[:, None]
_SUBSETS = np.array(
    [[float(math.comb(n, k)) for k in range(_EXACT_READS + 1)] for n in range(_EXACT_READS + 1)]
)
# Steps of a search for log t by halving. The last is small enough for 2,000 reads.
_STRIDES = np.exp(np.outer(0.5 ** np.arange(2, 13), STRENGTHS))
_MOST_NATS = 300.0  # of one person; with the next constant, this keeps products finite
_RESCALE_AT = 1e100


class Cells(NamedTuple):
    """Heterozygous samples with reads on both alleles: by locus, and within it by person."""

    offsets: np.ndarray  # locus i has the cells offsets[i]:offsets[i + 1]
    ends_person: np.ndarray  # whether this is a person's last cell at the locus
    pooled: np.ndarray  # cells x bins: the reads of both alleles
    n_alt: np.ndarray
    alt_steps: np.ndarray  # the sum of the bins of the reads on ALT

    @property
    def locus(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @property
    def excess(self) -> np.ndarray:
        """By how much the levels of the reads on ALT exceed one half, in sum."""
        return self.alt_steps / STEPS - self.n_alt / 2


class Likelihood(NamedTuple):
    """The ratio to no ASM is ``relative`` x exp(``log_scale``)."""

    relative: np.ndarray  # loci x patterns x strengths
    log_scale: np.ndarray  # by locus


def log_normalisers(cells: Cells) -> np.ndarray:
    """(H4), cells x directions x strengths. They are the same however the reads are dealt."""
    out = np.empty((len(cells.n_alt), 2, _N_STRENGTHS))
    n_reads = cells.pooled.sum(1)
    room = np.empty((_EXACT_READS + 1, _N_STRENGTHS))
    _log_mean_products(cells.pooled, n_reads, cells.n_alt, room, out)
    if (deep := n_reads > _EXACT_READS).any():
        out[deep] = _log_bounds(cells.pooled[deep], cells.n_alt[deep])
    return out


def _log_bounds(pooled: np.ndarray, n_alt: np.ndarray) -> np.ndarray:
    """(H5): never less than (H4), or a ratio could average more than 1."""
    n_ref = pooled.sum(1) - n_alt
    out, variance = np.zeros((2, len(n_alt), 2, _N_STRENGTHS))
    _tilt(pooled, n_ref, n_alt, np.empty((2, _N_STRENGTHS)), out, variance)
    log_subsets = -np.log(n_ref + n_alt + 1) - special.betaln(n_ref + 1, n_alt + 1)
    return out + np.log(special.i0e(variance)) - log_subsets[:, None, None]


def log_ratios(cells: Cells, normalisers: np.ndarray) -> np.ndarray:
    """(H3), cells x directions x strengths; the first direction is more methylation on ALT."""
    return cells.excess[:, None, None] * np.array([STRENGTHS, -STRENGTHS]) - normalisers


def likelihood(cells: Cells, normalisers: np.ndarray) -> Likelihood:
    """(H6), over the people of each locus; 0 where there are none."""
    n_loci = len(cells.offsets) - 1
    out = Likelihood(np.zeros((n_loci, _N_PATTERNS, _N_STRENGTHS)), np.zeros(n_loci))
    room = np.zeros((2, _N_STRENGTHS)), np.empty(_N_PATTERNS)
    _multiply_people(cells.offsets, cells.ends_person, cells.excess, normalisers, *room, *out)
    return out


@unrolled_loop
def _tilt(
    pooled: np.ndarray,
    n_ref: np.ndarray,
    n_alt: np.ndarray,
    room: np.ndarray,
    out: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Find the t of (H5), and add up the log of its first two factors, and its variance."""
    t, expected = room[0], room[1]
    for cell in range(len(n_alt)):
        for direction in range(2):
            for k in range(_N_STRENGTHS):
                t[k] = n_alt[cell] / n_ref[cell]
            for stride in range(len(_STRIDES)):
                for k in range(_N_STRENGTHS):
                    expected[k] = 0.0
                for level in range(N_BINS):
                    for k in range(_N_STRENGTHS):
                        odds = t[k] * _WEIGHTS[abs(direction * STEPS - level), k]
                        expected[k] += pooled[cell, level] * odds / (1 + odds)
                for k in range(_N_STRENGTHS):
                    factor = _STRIDES[stride, k]
                    t[k] *= factor if expected[k] < n_alt[cell] else 1 / factor
            for k in range(_N_STRENGTHS):
                out[cell, direction, k] = -n_alt[cell] * math.log(t[k])
                for level in range(N_BINS):
                    if pooled[cell, level]:
                        odds = t[k] * _WEIGHTS[abs(direction * STEPS - level), k]
                        out[cell, direction, k] += pooled[cell, level] * math.log(1 + odds)
                        variance[cell, direction, k] += pooled[cell, level] * odds / (1 + odds) ** 2


@unrolled_loop
def _log_mean_products(
    pooled: np.ndarray, n_reads: np.ndarray, n_alt: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    """(H4) exactly, in the cells that have few enough reads. ``sums`` is room to work in."""
    for cell in range(len(n_alt)):
        on_alt, on_ref = n_alt[cell], n_reads[cell] - n_alt[cell]
        if n_reads[cell] > _EXACT_READS:
            continue
        _sum_products(pooled[cell], n_reads[cell], min(on_alt, on_ref), sums)
        excess = 0.0
        for level in range(N_BINS):
            excess += pooled[cell, level] * (level / STEPS - 0.5)
        subsets = _SUBSETS[n_reads[cell], on_alt]
        for k in range(_N_STRENGTHS):
            out[cell, 0, k] = math.log(sums[on_alt, k] / subsets)
            # To weigh the reads on ALT down is to weigh those on REF up.
            out[cell, 1, k] = math.log(sums[on_ref, k] / subsets) - STRENGTHS[k] * excess


@step
def _sum_products(histogram: np.ndarray, n_reads: int, fewer: int, sums: np.ndarray) -> None:
    """``sums[m, k]`` adds up the products of the weights of every m reads, at strength k.

    Only the sizes ``fewer`` and ``n_reads - fewer`` are completed.
    """
    # The bin with the most reads has a closed form, and the next is needed at two sizes only.
    most = next_most = N_BINS
    for level in range(N_BINS):
        if most == N_BINS or histogram[level] > histogram[most]:
            most, next_most = level, most
        elif next_most == N_BINS or histogram[level] > histogram[next_most]:
            next_most = level
    seen = histogram[most]
    for size in range(n_reads + 1):
        for k in range(_N_STRENGTHS):
            sums[size, k] = _SUBSETS[seen, size] * _POWERS[most, size, k]
    for level in range(N_BINS):
        for _ in range(0 if level in (most, next_most) else histogram[level]):
            seen += 1
            for size in range(min(seen, n_reads - fewer), 0, -1):
                # Unsigned indices spare the test for negative ones.
                here, below = np.uint64(size), np.uint64(size - 1)
                for k in range(_N_STRENGTHS):
                    sums[here, k] += _POWERS[level, 1, k] * sums[below, k]
    n_last = histogram[next_most]
    for size in range(n_reads - fewer, fewer - 1, -max(n_reads - 2 * fewer, 1)):
        for taken in range(1, min(n_last, size) + 1):
            ways = _SUBSETS[n_last, taken]
            for k in range(_N_STRENGTHS):
                sums[size, k] += ways * _POWERS[next_most, taken, k] * sums[size - taken, k]


@unrolled_loop
def _multiply_people(
    offsets: np.ndarray,
    ends_person: np.ndarray,
    excess: np.ndarray,
    normalisers: np.ndarray,
    own: np.ndarray,  # zeros, for the log ratios of the present person
    nobody: np.ndarray,  # by pattern, for the chance that no person so far has ASM
    relative: np.ndarray,
    log_scale: np.ndarray,
) -> None:
    for locus in range(len(log_scale)):
        scale = 1.0
        for pattern in range(_N_PATTERNS):
            nobody[pattern] = 1.0
        for cell in range(offsets[locus], offsets[locus + 1]):
            for k in range(_N_STRENGTHS):
                own[0, k] += STRENGTHS[k] * excess[cell] - normalisers[cell, 0, k]
                own[1, k] -= STRENGTHS[k] * excess[cell] + normalisers[cell, 1, k]
            if not ends_person[cell]:
                continue

            # `relative` holds the terms in which somebody has ASM.
            largest = 0.0
            for k in range(_N_STRENGTHS):
                on_alt = math.exp(min(max(own[0, k], -_MOST_NATS), _MOST_NATS))
                on_ref = math.exp(min(max(own[1, k], -_MOST_NATS), _MOST_NATS))
                own[0, k] = own[1, k] = 0.0
                for pattern in range(_N_PATTERNS):
                    has = PATTERNS[pattern, 0] * on_alt + PATTERNS[pattern, 1] * on_ref
                    value = relative[locus, pattern, k] * (has + WITHOUT[pattern])
                    relative[locus, pattern, k] = value = value + scale * nobody[pattern] * has
                    largest = max(largest, value)
            for pattern in range(_N_PATTERNS):
                nobody[pattern] *= WITHOUT[pattern]
            if largest > _RESCALE_AT:
                scale /= largest
                log_scale[locus] += math.log(largest)
                for pattern in range(_N_PATTERNS):
                    for k in range(_N_STRENGTHS):
                        relative[locus, pattern, k] /= largest

        if offsets[locus + 1] > offsets[locus]:
            for pattern in range(_N_PATTERNS):
                for k in range(_N_STRENGTHS):
                    relative[locus, pattern, k] /= 1 - nobody[pattern]
