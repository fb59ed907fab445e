"""Give a batch's fragments to the alleles of loci: by their bases, or by their HP tags."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from skmeth._genome.cytosines import PLUS
from skmeth._genome.intervals import expand_ranges
from skmeth._kernels.allelic.reads import Calls
from skmeth._kernels.loops import loop
from skmeth.io._alignments import verdicts
from skmeth.io._alignments.allelic.loci import Alleles, Loci
from skmeth.io._alignments.hits import fragment_bases
from skmeth.io._alignments.methylation.genome import Targets
from skmeth.io._alignments.methylation.survey import Caller
from skmeth.io._alignments.records import SAME, A, C, G, T
from skmeth.io._alignments.verdicts import KEPT, METHYLATED, MUTATED
from skmeth.io._alignments.walk import Batch

UNTAGGED, OTHER_BLOCK = "untagged", "other_phase_block"
LOW_BASEQ, CONVERSION, OTHER_ALLELE = "low_baseq", "conversion", "other_allele"

_FRAGMENT_SHIFT = 32  # a call is sorted as one number: its fragment, then its CpG, then its state


class Claims(NamedTuple):
    """Fragments on the alleles of loci, a row for each such pair."""

    locus: np.ndarray
    fragment: np.ndarray
    allele: np.ndarray
    block: np.ndarray  # the phase set; 0 at SNPs

    def take(self, rows: np.ndarray) -> "Claims":
        return Claims._make(values[rows] for values in self)


class Piece(NamedTuple):
    """What is kept of some fragments."""

    calls: Calls
    claims: Claims


class Assigned(NamedTuple):
    piece: Piece
    witnesses: np.ndarray  # of SNPs, from the other strand: twice the target, plus 1 if mutated
    verdicts: np.ndarray  # how many calls had each
    unassigned: Counter[str]
    reads: np.ndarray
    settled: int


class Assigner:
    """The tally of one file's walk."""

    def __init__(
        self, path: str, caller: Caller, cpgs: Targets, loci: Loci, min_baseq: int
    ) -> None:
        self.path = path
        self.caller = caller
        self.cpgs = cpgs
        self.loci = loci
        self.min_baseq = min_baseq
        self.reach = np.maximum.accumulate(loci.last)

    def __call__(self, batch: Batch) -> Assigned:
        reads = batch.reads
        hits = self.caller.calls(batch, self.cpgs)
        numbers = np.empty((2, len(hits)), np.int64)
        totals = np.zeros(len(verdicts.NAMES), np.int64)
        n_calls, n_witnesses = _sift(reads, hits, numbers, totals)
        calls = _by_fragment(numbers[0, :n_calls], reads["fragment"][-1] + 1)
        if self.loci.alleles is None:
            claims, unassigned = self._by_haplotype(reads, calls)
        else:
            claims, unassigned = self._by_base(batch, self.loci.alleles)
        witnesses = numbers[1, :n_witnesses].copy()
        return Assigned(Piece(calls, claims), witnesses, totals, unassigned, reads, batch.settled)

    def _by_base(self, batch: Batch, alleles: Alleles) -> tuple[Claims, Counter[str]]:
        hits = fragment_bases(batch, alleles.places)
        hits = hits[hits["verdict"] == KEPT]
        snp = hits["place"].astype(np.int64)
        ref, alt = alleles.ref[snp], alleles.alt[snp]
        base = np.where(hits["base"] == SAME, ref, hits["base"])
        if self.caller.is_bisulfite:
            # Conversion makes a strand's C read as T, or not, by its methylation. So a C would
            # tell the allele, but only in the methylated reads.
            on_plus = batch.reads["strand"][hits["read"]] == PLUS
            before, after = np.where(on_plus, C, G), np.where(on_plus, T, A)
            base, ref, alt = (np.where(each == before, after, each) for each in (base, ref, alt))
        clear = ref != alt
        good = clear & (hits["quality"] >= np.int64(self.min_baseq))
        known = good & ((base == ref) | (base == alt))
        unassigned = Counter(
            {
                CONVERSION: int((~clear).sum()),
                LOW_BASEQ: int((clear & ~good).sum()),
                OTHER_ALLELE: int((good & ~known).sum()),
            }
        )
        fragment = batch.reads["fragment"][hits["read"]].astype(np.int64)
        claims = Claims(snp, fragment, base == alt, np.zeros(len(snp), np.int64))
        return claims.take(np.flatnonzero(known)), unassigned

    def _by_haplotype(self, reads: np.ndarray, calls: Calls) -> tuple[Claims, Counter[str]]:
        haplotype, block = self._tags(reads)
        calling = np.diff(calls.offsets) > 0
        fragments = np.flatnonzero(calling & (haplotype > 0))
        lowest = calls.cpg[calls.offsets[fragments]]
        order = np.argsort(lowest, kind="stable")
        fragments, lowest = fragments[order], lowest[order]
        highest = calls.cpg[calls.offsets[fragments + 1] - 1]

        # Each locus takes the run of fragments that may touch it, and keeps those that do.
        near = np.arange(0)
        if len(fragments):
            begin = np.searchsorted(self.reach, lowest[0], "right")
            near = np.arange(begin, np.searchsorted(self.loci.first, highest.max(), "right"))
        first, last = self.loci.first[near], self.loci.last[near]
        low = np.searchsorted(np.maximum.accumulate(highest), first)
        rows, offsets = expand_ranges(low, np.maximum(np.searchsorted(lowest, last), low))
        locus = np.repeat(near, np.diff(offsets))
        touches = highest[rows] >= self.loci.first[locus]
        fragment = fragments[rows[touches]]
        claims = Claims(locus[touches], fragment, haplotype[fragment] == 2, block[fragment])
        return claims, Counter({UNTAGGED: int(calling.sum()) - len(fragments)})

    def _tags(self, reads: np.ndarray) -> np.ndarray:
        """Each fragment's haplotype and phase set. It has none if its reads disagree."""
        rows = np.flatnonzero((reads["verdict"] == KEPT) & (reads["haplotype"] != 0))
        fragment = reads["fragment"][rows]
        own = np.array([reads["haplotype"][rows], reads["phase_set"][rows]])
        if (strange := own[0][(own[0] < 1) | (own[0] > 2)]).size:
            raise ValueError(
                f"{self.path} has reads with HP {strange[0]}, and only two haplotypes, 1 and 2, "
                "can be compared. Keep the reads of two, and number them so."
            )
        tags = np.zeros((2, reads["fragment"][-1] + 1), np.int64)
        tags[:, fragment] = own
        tags[0, fragment[(tags[:, fragment] != own).any(0)]] = 0
        return tags


def _by_fragment(numbers: np.ndarray, n_fragments: int) -> Calls:
    numbers.sort(kind="stable")  # which is quick, as only overlapping mates are out of order
    offsets = np.searchsorted(numbers, np.arange(n_fragments + 1) << _FRAGMENT_SHIFT)
    return Calls(offsets, (numbers & 2**_FRAGMENT_SHIFT - 1) >> 1, (numbers & 1).astype(bool))


@loop
def _sift(
    reads: np.ndarray, hits: np.ndarray, numbers: np.ndarray, totals: np.ndarray
) -> tuple[int, int]:
    """Write the calls in the first row of ``numbers``, and the witnesses in the second."""
    n_calls = n_witnesses = 0
    for hit in hits:
        totals[hit.verdict] += 1
        place = np.int64(hit.place)
        if hit.verdict <= METHYLATED:
            # A CpG's two cytosines are neighbouring targets, so the last bit is free for the state.
            fragment = np.int64(reads[hit.read].fragment)
            numbers[0, n_calls] = fragment << _FRAGMENT_SHIFT | place & ~1 | hit.verdict
            n_calls += 1
        elif hit.verdict <= MUTATED:
            numbers[1, n_witnesses] = 2 * place + (hit.verdict == MUTATED)
            n_witnesses += 1
    return n_calls, n_witnesses
