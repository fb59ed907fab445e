"""The bases that a VCF's alleles change, and who carries them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skmeth._genome.contigs import plain_contig
from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates
from skmeth.io._files import PathLike
from skmeth.io._tables.cells import UNNAMED
from skmeth.io._variants.vcf import format_field, open_vcf, passes

DELETED, INSERTED = b"-", b"+"  # in place of a new base; an insertion follows its position
_SEQUENCE = re.compile("[ACGTN]+")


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
    start_of = {plain_contig(name): i * CONTIG_SPAN for i, name in enumerate(sites.contigs)}
    rows: list[tuple[int, bytes, bytes]] = []
    carriers: list[list[int]] = []
    contigs: dict[str, int | None] = {}
    with open_vcf(path) as vcf:
        people = pd.Index(list(vcf.header.samples) or [UNNAMED], dtype=object)
        for record in vcf:
            if record.chrom not in contigs:
                contigs[record.chrom] = start_of.get(plain_contig(record.chrom))
            if (start := contigs[record.chrom]) is None:
                continue
            locus = start + record.pos
            at = ascending.searchsorted(locus - reach)
            if at == len(ascending) or ascending[at] >= locus + record.rlen + reach:
                continue
            for ref, alt, who in _alleles(str(record).rstrip("\n").split("\t")):
                for offset, old, new in _changed_bases(ref, alt):
                    rows.append((locus + offset, old, new))
                    carriers.append(who)
    if all(start is None for start in contigs.values()):
        raise ValueError(
            f"No variant of {path} is on a contig of the sites: {list(contigs)[:3]} against "
            f"{list(sites.contigs[:3])}. Use the same genome build and contig names for both."
        )
    table = np.array(rows, [("locus", np.int64), ("ref", "S1"), ("alt", "S1")])
    columns = np.fromiter((person for each in carriers for person in each), np.int64)
    bounds = np.cumsum([0, *map(len, carriers)])
    matrix = sparse.csr_array(
        (np.ones(bounds[-1], bool), columns, bounds), (len(rows), len(people))
    )
    return Changes(table["locus"], table["ref"], table["alt"], matrix, people)


def _alleles(fields: list[str]) -> Iterator[tuple[str, str, list[int]]]:
    """REF, and each ALT that is spelled out and that someone carries, with its carriers."""
    ref, alts, _, status = fields[3:7]
    if not passes(status):
        return
    calls = fields[9:]
    tags = fields[8].split(":") if calls else []
    if calls and "GT" not in tags:
        raise ValueError(f"the record at {fields[0]}:{fields[1]} has samples, and no GT for them")
    judged = zip(format_field(calls, tags, "GT"), format_field(calls, tags, "FT"), strict=True)
    carried = [_carried(call) if passes(verdict) else () for call, verdict in judged]
    for number, alt in enumerate(alts.upper().split(","), 1):
        who = [i for i, each in enumerate(carried) if str(number) in each] if calls else [0]
        if who and _SEQUENCE.fullmatch(alt):
            yield ref.upper(), alt, who


@cache
def _carried(call: str) -> tuple[str, ...]:
    return tuple(re.split("[/|]", call))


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
