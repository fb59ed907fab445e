"""The names of contigs."""

import re
from collections.abc import Iterable

_CHROMOSOME = re.compile(r"\d+[A-Za-z]?|[XYZW]|[IVX]+")
_NUMBERED = "numbered"


def plain_contig(name: object) -> str:
    """The spelling that ``chr1`` and ``1``, or ``chrM`` and ``MT``, have in common."""
    text = str(name)
    text = text[3:] if text[:3].lower() == "chr" else text
    return "MT" if text in ("M", "Mt") else text


def is_chromosome(name: object) -> bool:
    """Whether a name is plainly a nuclear chromosome's, such as ``chr1``, ``2L`` or ``X``."""
    return bool(_CHROMOSOME.fullmatch(plain_contig(name)))


def sex_chromosomes(names: Iterable[object]) -> set[str]:
    """The plain names of those among an assembly's contigs. In yeast, X is the tenth."""
    plain = {plain_contig(name) for name in names}
    return plain & ({"Y", "Z", "W"} if plain & {"IX", "XI"} else {"X", "Y", "Z", "W"})


def naming_style(name: object) -> str:
    """What the contigs of one assembly share: ``chr1`` and ``chr2`` do, ``NC_000001.11`` not."""
    return _NUMBERED if is_chromosome(name) else re.sub(r"\d+", "", plain_contig(name))
