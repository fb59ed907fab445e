"""The reference along an axis, and the bases of it at which calls are counted."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skmeth._genome.contigs import plain_contig
from skmeth._genome.cytosines import CG, COMPLEMENT, MINUS, PLUS, UNSTATED, from_reference
from skmeth._genome.reference import Reference
from skmeth._layout.storage import physical_memory
from skmeth.io._alignments.axis import Axis, Spans
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.hits import Places
from skmeth.io._fasta import contigs

_SCAN = 2**20  # bases at a time, which keeps the scan in the cache
_TARGET_BYTES = 28  # its place, its kind, its share of the bins, and its counters


class Targets(NamedTuple):
    """Bases of one strand each. A CpG's two cytosines are both here, one after the other."""

    places: Places
    strand: np.ndarray  # PLUS or MINUS
    context: np.ndarray  # UNSTATED for a base that is not C

    @property
    def cpg_starts(self) -> np.ndarray:
        """The number of each CpG's first cytosine."""
        return np.flatnonzero(self.context == CG)[::2]


class Genome:
    """The contigs that some files were aligned to, at a byte for each base."""

    def __init__(self, fasta: str, headers: Sequence[Header]) -> None:
        self.name = fasta
        self.axis = Axis(headers)
        self.bases = np.zeros(self.axis.size, np.uint8)  # letters; 0 where the FASTA has none
        self.lengths: dict[str, int] = {}  # in the FASTA, by plain name
        views = []
        for name, sequence in contigs(fasta):
            self.lengths[plain_contig(name)] = len(sequence)
            number = self.axis.numbers.get(plain_contig(name))
            if number is not None and len(sequence) <= self.axis.lengths[number]:
                view = self.bases[self.axis.origins[number] :][: len(sequence)]
                view[:] = np.frombuffer(sequence, np.uint8)
                views.append((name, view.data))
        for header in headers:
            header.check_reference(fasta, self.lengths)
        self.reference = Reference(fasta, views)
        known = np.array([self.lengths.get(contig, 0) for contig in self.axis.numbers])
        self._known = Spans(self.axis.origins[known > 0], (self.axis.origins + known)[known > 0])

    def around(self, at: np.ndarray, before: int, after: int) -> np.ndarray:
        """Places x letters."""
        windows = np.lib.stride_tricks.sliding_window_view(self.bases, before + 1 + after)
        return windows[at - before].view("S1")

    @cached_property
    def cpgs(self) -> Targets:
        return self._scan("C", [CG], None)

    def targets(self, base: str, contexts: list[int] | None, within: Spans | None) -> Targets:
        """The places that have a base on either strand. Only cytosines have contexts."""
        if (base, contexts) == ("C", [CG]) and within is None:
            return self.cpgs
        return self._scan(base, contexts, within)

    def _scan(self, base: str, contexts: list[int] | None, within: Spans | None) -> Targets:
        scanned = self._known if within is None else within.widened(1)  # takes in a CpG's C
        parts = [(np.empty(0, np.int64), np.empty(0, np.int8), np.empty(0, np.int8))]
        room = (physical_memory() - self.axis.size) // _TARGET_BYTES
        for start in range(0, self.axis.size, _SCAN):
            spans = scanned.between(start, start + _SCAN)
            if not len(spans.start):
                continue
            if (base, contexts) == ("C", [CG]):
                at, strand, context = self._cpgs_in(spans.start[0], spans.end[-1])
            else:
                at, strand, context = self._bases_in(spans, base)
            keep = np.full(len(at), True)
            if base == "C" and contexts is not None:
                keep &= np.isin(context, contexts)
            if within is not None:
                partner = at + (context == CG) * np.where(strand == PLUS, 1, -1)
                keep &= within.hold(at) | within.hold(partner)
            parts.append((at[keep], strand[keep], context[keep]))
            room -= np.count_nonzero(keep)
            if room < 0:
                raise MemoryError(
                    f"{self.name} has more sites of this kind than fit in memory. Count some "
                    "contigs at a time with regions=, or ask for fewer with context=."
                )
        at, strand, context = map(np.concatenate, zip(*parts, strict=True))
        return Targets(Places.of(at), strand, context)

    def _cpgs_in(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Far faster than finding the context of every cytosine."""
        opens = (self.bases[start:end] == ord("C")) & (self.bases[start + 1 : end + 1] == ord("G"))
        at = np.repeat(start + np.flatnonzero(opens), 2)
        at[1::2] += 1
        strand = np.tile(np.array([PLUS, MINUS], np.int8), len(at) // 2)
        return at, strand, np.full(len(at), CG, np.int8)

    def _bases_in(self, spans: Spans, base: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        letters = self.bases[spans.start[0] : spans.end[-1]]
        is_base = (letters == ord(base)) | (letters == ord(base.translate(COMPLEMENT)))
        at = spans.start[0] + np.flatnonzero(is_base)
        at = at[spans.hold(at)]
        if base == "C":
            return at, *from_reference(self.around(at, 2, 2))
        strand = np.where(self.bases[at] == ord(base), PLUS, MINUS).astype(np.int8)
        return at, strand, np.full(len(at), UNSTATED, np.int8)
