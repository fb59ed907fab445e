"""Hold a file's fragments until all of a locus's have been seen, and then hand it on."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skmeth._genome.intervals import expand_ranges
from skmeth._genome.reference import check_holds
from skmeth._kernels.allelic.reads import Calls, Members
from skmeth._kernels.reads import is_variant
from skmeth._layout import keys
from skmeth.io._alignments import verdicts
from skmeth.io._alignments.allelic import assignment
from skmeth.io._alignments.allelic.assignment import Assigner, Claims, Piece
from skmeth.io._alignments.allelic.loci import contig_bounds
from skmeth.io._alignments.allelic.plan import Plan
from skmeth.io._alignments.axis import Extent
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.methylation.survey import Survey
from skmeth.io._alignments.walk import walk

_HELD_CALLS = 2**19  # before finished loci are handed on: few enough to stay in the cache
_LEFT_OUT = verdicts.NAMES[verdicts.SECONDARY :]


class Finished(NamedTuple):
    """Some loci, with all their fragments."""

    loci: np.ndarray
    calls: Calls
    members: Members


class Gatherer:
    """One walk over one file. ``notes`` is complete once the loci have all been taken."""

    def __init__(self, header: Header, survey: Survey, plan: Plan) -> None:
        self.header = header
        self.survey = survey
        self.plan = plan
        self.verdicts = np.zeros(len(verdicts.NAMES), np.int64)
        self.unassigned = Counter[str]()
        self.done = np.zeros(len(plan.loci.first), bool)
        # CpGs x cytosines x (intact, mutated). Long reads have no witnesses, and never touch it.
        self.witnesses = np.zeros((len(plan.masked), 2, 2), np.int32)
        self.doubted = np.zeros(len(plan.masked), bool)  # by any witness

    @property
    def notes(self) -> dict[str, object]:
        """The file's row of ``obs``."""
        left_out = verdicts.by_name(self.verdicts)
        return {
            keys.FORMAT: self.survey.format,
            **self.survey.notes,
            **{keys.LEFT_OUT_PREFIX + reason: left_out[reason] for reason in _LEFT_OUT},
            **{keys.UNASSIGNED_PREFIX + reason: n for reason, n in self.unassigned.items()},
        }

    def finished_loci(self, n_jobs: int | None) -> Iterator[Finished]:
        plan, header, caller = self.plan, self.header, self.survey.caller
        genome = plan.genome
        tally = Assigner(header.path, caller, plan.cpgs, plan.loci, plan.rules.min_baseq)
        extent = Extent(genome.axis, header)
        held: list[Piece] = []
        n_held, limit = 0, _HELD_CALLS
        for batch in walk(
            header, genome.axis, tally, caller.filters, within=plan.within, n_jobs=n_jobs
        ):
            extent.add(batch.reads)
            self.verdicts += batch.verdicts
            self.unassigned.update(batch.unassigned)
            np.add.at(self.witnesses.reshape(-1), batch.witnesses, np.int32(1))
            self.doubted[batch.witnesses[batch.witnesses & 1 == 1] >> 2] = True
            held.append(batch.piece)
            n_held += len(batch.piece.calls.cpg)
            if n_held > limit:
                finished, waiting = self._part(_joined(held), batch.settled)
                yield finished
                held, n_held = [waiting], len(waiting.calls.cpg)
                limit = _HELD_CALLS + 2 * n_held  # or a deep pile would be gone over many times
        check_holds(genome.name, genome.lengths, extent.last_positions(), header.path)
        if held:
            yield self._part(_joined(held), None)[0]

    def _part(self, piece: Piece, settled: int | None) -> tuple[Finished, Piece]:
        """The loci that no later fragment touches, and what the others need."""
        loci, claims = self.plan.loci, piece.claims
        if self.done[claims.locus].any():
            raise ValueError(
                f"{self.header.path} is not sorted by position, so the reads of a locus cannot be "
                "brought together. Run samtools sort."
            )
        waits = np.zeros(len(claims.locus), bool)
        if settled is not None:
            _, contig_end = contig_bounds(self.plan.genome.axis, np.array(settled))
            waits = (loci.end[claims.locus] > settled) & (loci.start[claims.locus] < contig_end)
        ready = np.flatnonzero(~waits)
        ready = ready[np.argsort(claims.locus[ready], kind="stable")]
        finished = self._finish(piece.calls, claims.take(ready))
        self.done[finished.loci] = True
        return finished, _only(piece.calls, claims.take(np.flatnonzero(waits)))

    def _finish(self, calls: Calls, claims: Claims) -> Finished:
        if self.plan.loci.alleles is None:
            rows = _in_the_main_block(claims)
            self.unassigned[assignment.OTHER_BLOCK] += len(claims.locus) - len(rows)
            claims = claims.take(rows)
        begins = np.flatnonzero(np.diff(claims.locus, prepend=-1))
        loci = claims.locus[begins]
        first, last = self.plan.loci.first[loci], self.plan.loci.last[loci]
        offsets = np.r_[begins, len(claims.locus)]
        members = Members(offsets, claims.fragment, claims.allele, first, last)
        return Finished(loci, self._without_snps(calls), members)

    def _without_snps(self, calls: Calls) -> Calls:
        """Leave out the CpGs that a listed SNP destroys, or one that the other strand shows."""
        lost = self.plan.masked[calls.cpg]
        if self.survey.caller.is_bisulfite:
            rows = np.flatnonzero(self.doubted[calls.cpg])
            counts = self.witnesses[calls.cpg[rows]]
            lost[rows] |= is_variant(counts[..., 1], counts[..., 0]).any(1)
        if not lost.any():
            return calls
        offsets = calls.offsets - np.searchsorted(np.flatnonzero(lost), calls.offsets)
        return Calls(offsets, calls.cpg[~lost], calls.methylated[~lost])


def _joined(pieces: list[Piece]) -> Piece:
    """The pieces' fragments, numbered on from one to the next."""
    n_fragments = n_calls = 0
    offsets, claims = [np.zeros(1, np.int64)], []
    for calls, own in pieces:
        offsets.append(n_calls + calls.offsets[1:])
        claims.append(own._replace(fragment=n_fragments + own.fragment))
        n_fragments += len(calls.offsets) - 1
        n_calls += len(calls.cpg)
    cpg = np.concatenate([piece.calls.cpg for piece in pieces])
    methylated = np.concatenate([piece.calls.methylated for piece in pieces])
    return Piece(
        Calls(np.concatenate(offsets), cpg, methylated),
        Claims._make(map(np.concatenate, zip(*claims, strict=True))),
    )


def _only(calls: Calls, claims: Claims) -> Piece:
    """The claims, with the calls of no other fragments."""
    kept, fragment = np.unique(claims.fragment, return_inverse=True)
    rows, offsets = expand_ranges(calls.offsets[kept], calls.offsets[kept + 1])
    own = Calls(offsets, calls.cpg[rows], calls.methylated[rows])
    return Piece(own, claims._replace(fragment=fragment))


def _in_the_main_block(claims: Claims) -> np.ndarray:
    """The rows of the claims, given by locus, in the phase block with the most of that locus's."""
    changes = (np.diff(claims.block) != 0) & (np.diff(claims.locus) == 0)
    keep = np.ones(len(claims.locus), bool)
    if changes.any():
        rows = np.flatnonzero(np.isin(claims.locus, claims.locus[1:][changes]))
        pairs = np.c_[claims.locus[rows], claims.block[rows]]
        groups, group, size = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
        ranked = np.lexsort((-size, groups[:, 0]))
        largest = ranked[np.diff(groups[ranked, 0], prepend=-1) != 0]
        keep[rows] = np.isin(group.ravel(), largest)
    return np.flatnonzero(keep)
