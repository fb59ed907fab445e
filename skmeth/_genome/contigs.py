"""The names of contigs."""


def plain_contig(name: object) -> str:
    """The spelling that ``chr1`` and ``1``, or ``chrM`` and ``MT``, have in common."""
    text = str(name)
    text = text[3:] if text[:3].lower() == "chr" else text
    return "MT" if text == "M" else text
