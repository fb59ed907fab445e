"""The reference genome, one contig at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skmeth._extras import require
from skmeth._genome.contigs import plain_contig
from skmeth._genome.coordinates import Coordinates
from skmeth._layout import keys
from skmeth.io._files import PathLike, existing


def contigs(fasta: PathLike) -> Iterator[tuple[str, bytes]]:
    """Each name and upper-case sequence. No index is needed, so none is written beside the file."""
    path = existing(fasta)
    try:
        with require("pysam").FastxFile(path, persist=False) as records:
            empty = True
            for record in records:
                empty = False
                yield record.name, record.sequence.encode("ascii").upper()
        if empty:
            raise ValueError("it has no sequence")
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as FASTA ({error}). Give a whole one.") from error


class Reference:
    """Looks up the bases around sites. It holds the genome in memory, a byte for each base."""

    def __init__(self, fasta: PathLike) -> None:
        self.path = str(fasta)
        self._bases = {plain_contig(name): np.frombuffer(s, "S1") for name, s in contigs(fasta)}

    def around(self, places: Coordinates, reach: int) -> np.ndarray:
        """Sites x (2 reach + 1) bases, centred on each site; N off the reference."""
        if not any(plain_contig(name) in self._bases for name in places.contigs):
            raise ValueError(
                f"{self.path} has none of the contigs {list(places.contigs[:3])}, only such as "
                f"{list(self._bases)[:3]}. Give the reference that the reads were aligned to."
            )
        out, pos = np.full((len(places.loci), 2 * reach + 1), b"N"), places.pos
        for name, rows in pd.Series(pos).groupby(places.chrom, observed=True).indices.items():
            bases = self._bases.get(plain_contig(name), np.array([b"N"]))
            for column in range(out.shape[1]):
                at = pos[rows] - 1 + column - reach
                out[rows, column] = np.where(
                    (at >= 0) & (at < len(bases)), bases.take(at, mode="clip"), b"N"
                )
        return out

    def around_snps(self, var: pd.DataFrame, reach: int) -> np.ndarray:
        """The same, once the SNPs' REF alleles are seen to agree with the reference."""
        bases = self.around(Coordinates.of(var[keys.CHROM], var[keys.POS]), reach)
        wrong = (bases[:, reach] != letters(var[keys.REF])) & (bases[:, reach] != b"N")
        for i in np.flatnonzero(wrong)[:1]:
            raise ValueError(
                f"{self.path} contradicts the REF allele of {wrong.sum()} SNPs: it has "
                f"{bases[i, reach].decode()} at {var.index[i]}, not {var[keys.REF].iloc[i]}. "
                "Use one genome build for both, with REF on the forward strand."
            )
        return bases


def letters(alleles: pd.Series) -> np.ndarray:
    return np.asarray(alleles, "S1")


def changes_cpg(var: pd.DataFrame, reference: Reference) -> np.ndarray:
    """Whether one allele of each SNP is part of a CpG that the other lacks."""
    before, _, after = reference.around_snps(var, 1).T
    alleles = np.stack([letters(var[keys.REF]), letters(var[keys.ALT])])
    return (((alleles == b"C") & (after == b"G")) | ((alleles == b"G") & (before == b"C"))).any(0)
