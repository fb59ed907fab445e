"""The bases that a VCF's alleles change, and who carries them."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from skmeth._genome.coordinates import Coordinates
from skmeth._genome.intervals import expand_ranges
from skmeth.io._files import PathLike
from skmeth.io._tables.cells import UNNAMED
from skmeth.io._values import labels
from skmeth.io._variants.records import ALT, CHROM, REF, Records, open_vcf

DELETED, INSERTED = b"-", b"+"  # in place of a new base; an insertion follows its position
_SEQUENCE = re.compile("[ACGTN]+")
_CHANGE = np.dtype([("locus", np.int64), ("ref", "S1"), ("alt", "S1"), ("allele", np.int32)])


class Changes(NamedTuple):
    """One row for each base of the reference that an allele changes."""

    loci: np.ndarray  # in the numbering of the sites' contigs
    ref: np.ndarray
    alt: np.ndarray
    carriers: sparse.csr_array  # changes x people
    people: pd.Index  # one without a name stands for everyone, if the file has no samples


def read_changes(path: PathLike, sites: Coordinates, reach: int) -> Changes:
    """Those within ``reach`` bases of a site, from records and calls that passed their filters."""
    ascending = np.sort(sites.loci)
    contigs: dict[str, None] = {}
    is_shared = False
    with open_vcf(path) as vcf:
        people = vcf.samples if len(vcf.samples) else pd.Index([UNNAMED], dtype=object)
        tables = [np.empty(0, _CHANGE)]
        carriers = [sparse.csr_array((0, len(people)), dtype=bool)]
        for records in vcf.batches:
            chrom = records.labels(CHROM)
            contigs |= dict.fromkeys(chrom.categories)
            loci = sites.locate(chrom, records.positions())
            is_shared |= bool((loci >= 0).any())
            ends = loci + pc.binary_length(records.text(REF)).to_numpy()
            first, last = np.searchsorted(ascending, [loci - reach, ends + reach])
            near = (loci >= 0) & (first < last) & records.passed()
            if near.any():
                table, who = _changes(records.where(near), loci[near])
                tables.append(table)
                carriers.append(who)
    if not is_shared:
        raise ValueError(
            f"No variant of {path} is on a contig of the sites: {list(contigs)[:3]} against "
            f"{list(sites.contigs[:3])}. Use the same genome build and contig names for both."
        )
    table = np.concatenate(tables)
    matrix = sparse.csr_array(sparse.vstack(carriers, "csr"))
    return Changes(table["locus"], table["ref"], table["alt"], matrix, people)


def _changes(records: Records, loci: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Rows of ``_CHANGE`` for the alleles that someone carries, and their carriers."""
    # Each distinct pair of REF and ALT is worked out once, and SNPs have few.
    pairs = labels(pc.binary_join_element_wise(records.text(REF), records.text(ALT), ","))
    by_pair = [_pair_changes(*pair.upper().split(",")) for pair in pairs.categories]
    bounds = np.cumsum([0, *map(len, by_pair)])
    rows, offsets = expand_ranges(bounds[:-1][pairs.codes], bounds[1:][pairs.codes])
    record = np.repeat(np.arange(len(loci)), np.diff(offsets))
    table = np.array([change for each in by_pair for change in each], _CHANGE)[rows]
    table["locus"] += loci[record]
    carriers = _carriers(records, record, table["allele"])
    carried = carriers.any(axis=1)
    return table[carried], sparse.csr_array(carriers[carried])


def _pair_changes(ref: str, *alts: str) -> list[tuple[int, bytes, bytes, int]]:
    """Rows of ``_CHANGE``, counted from the start of REF, for each ALT that is spelled out."""
    spelled = ((number, alt) for number, alt in enumerate(alts, 1) if _SEQUENCE.fullmatch(alt))
    return [(*change, number) for number, alt in spelled for change in _changed_bases(ref, alt)]


def _carriers(records: Records, record: np.ndarray, allele: np.ndarray) -> np.ndarray:
    """Whether each person carries each of some alleles, given by record and number."""
    if not records.shape[1]:
        return np.ones((len(record), 1), bool)
    records.refuse(~records.have("GT"), "has samples, and no GT for them")
    calls = records.genotypes
    numbers = [str(number) for number in range(allele.max(initial=0) + 1)]
    alleles = [re.split("[/|]", call) for call in calls.categories]
    holds = np.array([[number in each for each in alleles] for number in numbers])
    codes = calls.codes.reshape(records.shape)
    return holds[allele[:, None], codes[record]] & records.calls_passed()[record]


def _changed_bases(ref: str, alt: str) -> list[tuple[int, bytes, bytes]]:
    """Each one's offset in REF, with what it was and what it becomes."""
    old, new = ref.encode(), alt.encode()
    if len(old) == len(new):
        return [(i, old[i : i + 1], new[i : i + 1]) for i in range(len(old)) if old[i] != new[i]]
    # The end is trimmed first, and never the first base, so that an indel stays where it was put.
    tail = _shared_start(old[:0:-1], new[:0:-1])
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    head = _shared_start(old, new)
    if head == len(old):
        return [(head - 1, old[-1:], INSERTED)]
    return [(i, old[i : i + 1], DELETED) for i in range(head, len(old))]


def _shared_start(one: bytes, other: bytes) -> int:
    shorter = min(len(one), len(other))
    return next((i for i in range(shorter) if one[i] != other[i]), shorter)
