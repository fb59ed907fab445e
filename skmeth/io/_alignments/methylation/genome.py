"""The reference along an axis, and the bases of it at which calls are counted."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from skmeth._blocks.threads import in_threads
from skmeth._genome.coordinates import Coordinates
from skmeth._genome.cytosines import CG, COMPLEMENT, MINUS, PLUS, UNSTATED, from_reference
from skmeth._genome.excerpts import SCAN_BASES, Excerpt, Layout
from skmeth._genome.spans import Spans
from skmeth._layout.storage import physical_memory
from skmeth.io._alignments.axis import OFF_AXIS, Axis
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.hits import Places
from skmeth.io._fasta.read import open_reference

# RRBS cuts C^CGG (MspI), and at times T^CGA (TaqI).
CUT_SITES = (b"CCGG", b"TCGA")
CONTEXT_REACH = 2  # bases on either side of a cytosine that set its context
_TARGET_BYTES = 29  # its place, its kind, its share of the bins, and its counters


class Targets(NamedTuple):
    """Bases of one strand each. A CpG's two cytosines are both here, one after the other."""

    places: Places
    strand: np.ndarray  # PLUS or MINUS
    context: np.ndarray  # UNSTATED for a base that is not C
    in_cut_site: np.ndarray  # whether it is of the CpG in one of CUT_SITES


class _Found(NamedTuple):
    """Targets before they are binned."""

    at: np.ndarray
    strand: np.ndarray
    context: np.ndarray
    in_cut_site: np.ndarray


class Genome:
    """The contigs that some files were aligned to. Their bases are read where they are needed."""

    def __init__(self, fasta: str, headers: Sequence[Header], n_jobs: int | None = 1) -> None:
        self.name = fasta
        self.axis = Axis(headers)
        self.reference = open_reference(fasta)
        self.lengths = self.reference.lengths
        for header in headers:
            header.check_reference(fasta, self.lengths)
        origins, sizes = np.zeros((2, len(self.reference.sizes)), np.int64)
        for contig, number in self.reference.numbers.items():
            if contig in self.axis.numbers:
                origins[number] = self.axis.origins[self.axis.numbers[contig]]
                sizes[number] = self.lengths[contig]
        self.bases = Layout(self.reference.read, origins, sizes)
        self._n_jobs = n_jobs
        self._all_cpgs: Targets | None = None

    def has(self, places: Coordinates) -> np.ndarray:
        """Whether each place is on both the reference and the contigs of the reads."""
        return self.reference.has(places) & (self.axis.locate(places) != OFF_AXIS)

    def targets(self, base: str, contexts: list[int] | None, within: Spans | None) -> Targets:
        """The places that have a base on either strand. Only cytosines have contexts."""
        if (base, contexts) == ("C", [CG]):
            return self.cpgs(within)
        return self._scan(partial(_bases_in, base=base, contexts=contexts), within)

    def cpgs(self, within: Spans | None) -> Targets:
        found = self._scan(_cpgs_in, within)
        if within is None:
            self._all_cpgs = found
        return found

    def cpgs_under(self, reads: Sequence[np.ndarray]) -> Targets:
        """At least those that some tables of reads span."""
        start, end = (np.concatenate([each[key] for each in reads]) for key in ("start", "end"))
        return self._all_cpgs or self.cpgs(Spans.joining(start, end))

    def _scan(self, find: Callable[[Excerpt, Spans], _Found], within: Spans | None) -> Targets:
        """A CpG is found by its C, and is taken whole if either of its bases is ``within``."""

        def scan(piece: Spans) -> _Found:
            found = find(self.bases.excerpt(piece.widened(CONTEXT_REACH + 1)), piece)
            if within is None:
                return found
            partner = found.at + (found.context == CG) * np.where(found.strand == PLUS, 1, -1)
            keep = within.hold(found.at) | within.hold(partner)
            return _Found(*(values[keep] for values in found))

        scanned = self.bases.known if within is None else within.widened(1)
        parts = [_Found(*(np.empty(0, dtype) for dtype in (np.int64, np.int8, np.int8, bool)))]
        room = physical_memory() // _TARGET_BYTES
        for found in in_threads(scan, scanned.pieces(SCAN_BASES), self._n_jobs):
            parts.append(found)
            room -= len(found.at)
            if room < 0:
                raise MemoryError(
                    f"{self.name} has more sites of this kind than fit in memory. Count some "
                    "contigs at a time with regions=, or ask for fewer with context=."
                )
        at, strand, context, in_cut_site = map(np.concatenate, zip(*parts, strict=True))
        del parts
        return Targets(Places.of(at), strand, context, in_cut_site)


def are_cut_sites(windows: np.ndarray) -> np.ndarray:
    """From places x four letters."""
    words = windows.view(np.uint32)[:, 0]
    return np.any([words == site for site in np.frombuffer(b"".join(CUT_SITES), np.uint32)], axis=0)


def _cpgs_in(excerpt: Excerpt, piece: Spans) -> _Found:
    """Far faster than finding the context of every cytosine."""
    letters = excerpt.letters
    index, at = _held(excerpt, piece, (letters[:-1] == ord("C")) & (letters[1:] == ord("G")))
    in_cut_site = np.repeat(are_cut_sites(excerpt.windows(index - 1, 4)), 2)
    strand = np.tile(np.array([PLUS, MINUS], np.int8), len(at))
    at = np.column_stack([at, at + 1]).ravel()
    return _Found(at, strand, np.full(len(at), CG, np.int8), in_cut_site)


def _bases_in(excerpt: Excerpt, piece: Spans, base: str, contexts: list[int] | None) -> _Found:
    letters = excerpt.letters
    is_base = (letters == ord(base)) | (letters == ord(base.translate(COMPLEMENT)))
    index, at = _held(excerpt, piece, is_base)
    if base != "C":
        strand = np.where(letters[index] == ord(base), PLUS, MINUS).astype(np.int8)
        return _Found(at, strand, np.full(len(at), UNSTATED, np.int8), np.zeros(len(at), bool))
    strand, context = from_reference(excerpt.windows(index - CONTEXT_REACH, 2 * CONTEXT_REACH + 1))
    in_cut_site = are_cut_sites(excerpt.windows(index - 1 - (strand == MINUS), 4))
    keep = slice(None) if contexts is None else np.isin(context, contexts)
    return _Found(at[keep], strand[keep], context[keep], in_cut_site[keep])


def _held(excerpt: Excerpt, piece: Spans, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices and the places of the chosen letters, less those in the margins of the piece."""
    index = np.flatnonzero(chosen)
    at = excerpt.place(index)
    keep = piece.hold(at)
    return index[keep], at[keep]
