"""What the counters of alignment files share."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs

from skmeth._blocks.progress import with_progress
from skmeth._genome.contigs import plain_contig
from skmeth.io._alignments.pileup import alignments

T = TypeVar("T")


class Header(NamedTuple):
    path: str
    names: list[str]  # what the sample may be called: its file's name, and its read groups' sample
    contigs: dict[str, str]  # as spelled here, by plain name
    indexed: bool


def read_header(name: str, path: str, fasta: str | None) -> Header:
    with alignments(path, fasta) as reads:
        samples = {group["SM"] for group in reads.header.to_dict().get("RG", ()) if "SM" in group}
        contigs = {plain_contig(contig): contig for contig in reads.references}
        indexed = reads.has_index()
    if len(samples) > 1:
        raise ValueError(
            f"{path} holds several samples, {sorted(samples)[:5]}. Split it with samtools split, "
            "or give its read groups one SM."
        )
    return Header(path, [name, *samples], contigs, indexed)


def in_processes(
    func: Callable[..., T], jobs: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[T]:
    """pysam holds the GIL, so threads would not help."""
    parallel = Parallel(min(effective_n_jobs(n_jobs), len(jobs)), return_as="generator")
    yield from with_progress(parallel(delayed(func)(*job) for job in jobs), len(jobs), "job")


def left_out_table(
    tallies: Sequence[Counter[str]], reasons: Sequence[str], prefix: str
) -> pd.DataFrame:
    return pd.DataFrame({prefix + reason: [each[reason] for each in tallies] for reason in reasons})
