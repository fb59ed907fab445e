"""Refuse files of calls that cannot be of one study: the one table would hide that they differ."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from skmeth._genome.contigs import naming_style
from skmeth._genome.coordinates import Coordinates, find_loci
from skmeth._genome.cytosines import BOTH, CG, MINUS, PLUS, UNSTATED, Cytosines, in_contexts

_OR_SKIP = "If this is as it should be, give check_agreement=False"

_PROBES = 20_000  # sites of a file that are looked up in another
_ENOUGH = 100  # sites, or matches, from which a share is trusted
_DEEP = 5  # mean reads at a site, from which a library holds most sites that its assay can see
_CHANCE_SHIFTS = (-17, -13, -11, -7, 7, 11, 13, 17)  # beyond a CpG's partner, within a read


class Merging(IntEnum):
    """The evidence that a file's CpGs hold both strands. Three steps apart, files disagree."""

    SHOWN_APART = -2
    BY_FORMAT_APART = -1
    UNKNOWN = 0
    SEEMS_MERGED = 1
    SAID_MERGED = 2


class Sites(NamedTuple):
    """Ascending loci, on contigs that are numbered alike for all files."""

    name: str
    loci: np.ndarray
    strand: np.ndarray
    deep: bool


class Compared(NamedTuple):
    """What is compared of a file, or of a data set. Arrays are by ascending locus."""

    name: str
    loci: np.ndarray
    cytosines: Cytosines
    depth: float  # the mean reads of a covered site
    formats: set[str]
    modifications: Sequence[str]
    styles: Counter[str]  # of its contigs' names
    contig: str  # one of those names


class Agreement:
    """Takes each source in turn, and compares it with the largest so far."""

    def __init__(
        self, expected: Coordinates | None, *, any_merging: bool = False, any_codes: bool = False
    ) -> None:
        self._any_merging, self._any_codes = any_merging, any_codes
        self._merging: dict[Merging, str] = {}
        self._codes: dict[tuple[str, ...], str] = {}
        self._styles: dict[str, Counter[str]] = {}
        self._largest: Sites | None = None
        if expected is not None:
            self._styles["sites="] = Counter(map(naming_style, expected.contigs))
            loci = np.sort(expected.loci)
            strand = np.full(len(loci), UNSTATED, np.int8)
            self._largest = Sites("sites=", loci, strand, deep=False)

    def add(self, calls: Compared) -> None:
        self._check_styles(calls)
        if calls.modifications and not self._any_codes:
            self._check_codes(calls)
        if not len(calls.loci):
            return
        if not self._any_merging:
            self._check_merging(calls)
        sites = Sites(calls.name, calls.loci, calls.cytosines.strand, deep=calls.depth >= _DEEP)
        largest = self._largest or sites
        smaller, self._largest = sorted([sites, largest], key=lambda each: len(each.loci))
        if smaller is not self._largest:
            _check_places(smaller, self._largest)

    def _check_styles(self, calls: Compared) -> None:
        styles = +calls.styles
        for path, theirs in self._styles.items():
            if _commonest(styles) not in theirs and _commonest(theirs) not in styles:
                raise ValueError(
                    f"{calls.name} names its contigs otherwise than {path}, as in "
                    f"'{calls.contig}'. Rename them, or align all samples to one "
                    f"reference. {_OR_SKIP}."
                )
        if all(_commonest(styles) != _commonest(theirs) for theirs in self._styles.values()):
            self._styles[calls.name] = styles

    def _check_codes(self, calls: Compared) -> None:
        self._codes.setdefault(tuple(calls.modifications), calls.name)
        if len(self._codes) > 1:
            found = " and ".join(f"{path} has {list(codes)}" for codes, path in self._codes.items())
            raise ValueError(
                f"The files have different modification codes: {found}. 'C' is all modifications "
                "together; to read it beside files with 5mC and 5hmC, give modification="
                "('m', 'h', 'C'). Else call all samples in one way."
            )

    def _check_merging(self, calls: Compared) -> None:
        self._merging.setdefault(_merging(calls), calls.name)
        merged, apart = max(self._merging), min(self._merging)
        if merged - apart >= 3:
            raise ValueError(
                f"{self._merging[merged]} has the strands of each CpG merged, and "
                f"{self._merging[apart]} has them apart. Give merge_strands=True, with fasta= if "
                "a file does not give its strands."
            )


def _commonest(styles: Counter[str]) -> str:
    return styles.most_common(1)[0][0]


def _merging(calls: Compared) -> Merging:
    cpg = in_contexts(calls.cytosines.context, [CG])
    strand, loci = calls.cytosines.strand[cpg], calls.loci[cpg]
    if not cpg.any():
        return Merging.UNKNOWN
    if (strand == BOTH).any():
        return Merging.SAID_MERGED
    # Merged CpGs are never neighbours. With both strands, a deep library has half as many pairs
    # as sites.
    neighbours = np.count_nonzero(np.diff(loci) == 1)
    if (strand == MINUS).any() or neighbours >= 0.1 * len(loci):
        return Merging.SHOWN_APART
    deep = calls.depth >= _DEEP
    if not neighbours and len(loci) >= 2 * _ENOUGH and (deep or (strand == PLUS).all()):
        return Merging.SEEMS_MERGED
    return Merging.BY_FORMAT_APART if calls.formats - {"dss"} else Merging.UNKNOWN


def _check_places(smaller: Sites, larger: Sites) -> None:
    """On one build, a file's sites meet another's far more often than they do once moved."""
    step = max(len(smaller.loci) // _PROBES, 1)
    probes, strand = smaller.loci[::step], smaller.strand[::step]

    def matches(shift: int) -> int:
        return int(find_loci(larger.loci, probes + shift)[1].sum())

    at, found = find_loci(larger.loci, probes)
    ours, theirs = (_cytosine_strand(each) for each in (strand[found], larger.strand[at[found]]))
    stated = (ours != UNSTATED) & (theirs != UNSTATED)
    opposite = np.count_nonzero(stated & (ours != theirs))
    same, beside = matches(0), max(matches(-1), matches(1))
    chance = np.mean([matches(shift) for shift in _CHANCE_SHIFTS])
    both = f"{smaller.name} and {larger.name}"

    is_stranded = (strand != UNSTATED).all() and (larger.strand != UNSTATED).all()
    are_partners = is_stranded and not stated.any() and MINUS in (strand[0], larger.strand[0])
    # Eight standard errors, as sites come several to a read.
    shifted = beside - same > max(same / 2, 8 * np.sqrt(beside + same)) and beside > 2 * chance
    if shifted and not are_partners:
        raise ValueError(
            f"{both} have their sites one base apart, so one is 0-based and was read as 1-based, "
            f"or the reverse. Give fasta= to find which. {_OR_SKIP}."
        )
    near = max(same, beside)
    by_chance = chance >= _ENOUGH / 5 and near < min(1.5 * chance, len(probes) / 2)
    too_few = smaller.deep and larger.deep and len(probes) >= _ENOUGH and near < len(probes) / 10
    if by_chance or too_few:
        raise ValueError(
            f"{both} share only {same / len(probes):.1%} of the first's sites, so seem to be of "
            f"different genome builds. Give fasta= to find which is of another. {_OR_SKIP}."
        )
    if opposite > 0.2 * stated.sum():
        raise ValueError(
            f"{both} put {opposite} of {stated.sum()} shared sites on opposite strands, so one is "
            f"0-based or of another genome build. Give fasta= to find which. {_OR_SKIP}."
        )


def _cytosine_strand(strand: np.ndarray) -> np.ndarray:
    """A merged CpG sits at its plus-strand C."""
    return np.where(strand == BOTH, PLUS, strand)
