"""What the counters of alignment files share."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from skmeth._genome.contigs import plain_contig
from skmeth._genome.reference import SAME_REFERENCE
from skmeth.io._alignments.opening import alignments
from skmeth.io._bgzf import is_bgzf
from skmeth.io._files import Paths, named_paths

_GROUP_SAMPLE = re.compile(r"^@RG.*?\tSM:([^\t\r\n]+)", re.MULTILINE)


class Header(NamedTuple):
    path: str
    names: list[str]  # what the sample may be called: its file's name, and its read groups' sample
    contigs: dict[str, str]  # as spelled here, by plain name
    lengths: dict[str, int]  # by plain name
    references: list[tuple[str, int]]  # each contig's name and length, in the file's order
    fasta: str | None
    size: int  # in bytes
    is_bam: bool  # in BGZF blocks, as nearly all are
    is_cram: bool
    has_index: bool

    def check_reference(self, fasta: str, lengths: Mapping[str, int]) -> None:
        """Refuse a reference with a longer contig. A shorter one may be a cut-out of the right."""
        for contig, length in self.lengths.items():
            if lengths.get(contig, 0) > length:
                raise ValueError(
                    f"'{self.contigs[contig]}' has {length} bases in {self.path}, and "
                    f"{lengths[contig]} in {fasta}. {SAME_REFERENCE}."
                )


def read_headers(paths: Paths, fasta: str | None) -> list[Header]:
    return [_read_header(name, path, fasta) for name, path in named_paths(paths).items()]


def check_one_build(headers: Sequence[Header]) -> None:
    """Refuse files whose contigs of one name differ in length."""
    first: dict[str, Header] = {}
    for header in headers:
        for contig, length in header.lengths.items():
            other = first.setdefault(contig, header)
            if other.lengths[contig] != length:
                raise ValueError(
                    f"'{header.contigs[contig]}' has {length} bases in {header.path}, and "
                    f"{other.lengths[contig]} in {other.path}. Align both to one genome build."
                )


def _read_header(name: str, path: str, fasta: str | None) -> Header:
    with alignments(path, fasta) as reads:
        samples = set(_GROUP_SAMPLE.findall(str(reads.header)))
        contigs = {plain_contig(contig): contig for contig in reads.references}
        lengths = dict(zip(map(plain_contig, reads.references), reads.lengths, strict=True))
        references = list(zip(reads.references, reads.lengths, strict=True))
        kind = reads.is_bam and is_bgzf(path), reads.is_cram, reads.has_index()
    if len(contigs) < len(references):
        twice = next(name for name, _ in references if contigs[plain_contig(name)] != name)
        raise ValueError(
            f"{path} has both '{twice}' and '{contigs[plain_contig(twice)]}', which are taken for "
            "one contig. Rename one, here and in the reference."
        )
    if len(samples) > 1:
        raise ValueError(
            f"{path} holds several samples, {sorted(samples)[:5]}. Split it with samtools split, "
            "or give its read groups one SM."
        )
    size = Path(path).stat().st_size
    return Header(path, [name, *samples], contigs, lengths, references, fasta, size, *kind)


def left_out_table(
    tallies: Sequence[Mapping[str, int]], reasons: Sequence[str], prefix: str
) -> pd.DataFrame:
    return pd.DataFrame({prefix + reason: [each[reason] for each in tallies] for reason in reasons})
