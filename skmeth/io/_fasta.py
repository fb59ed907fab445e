"""The reference genome, from a FASTA file."""

from collections.abc import Iterator

from skmeth._extras import require
from skmeth._genome.reference import Reference
from skmeth.io._bgzf import check_whole_bgzf
from skmeth.io._files import PathLike, existing


def contigs(fasta: PathLike) -> Iterator[tuple[str, bytes]]:
    """Each name and upper-case sequence. No index is needed, so none is written beside the file."""
    path = existing(fasta)
    check_whole_bgzf(path)
    empty = True
    try:
        with require("pysam").FastxFile(path, persist=False) as records:
            for record in records:
                empty = False
                yield record.name, record.sequence.encode("ascii").upper()
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as FASTA ({error}). Give a whole one.") from error
    if empty:
        raise ValueError(f"{path} cannot be read as FASTA: it has no sequence. Check the path.")


def read_reference(fasta: PathLike) -> Reference:
    return Reference(str(fasta), contigs(fasta))
