"""Degner et al.'s (2009) correction for reads that map better with one allele than the other."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData

from skmeth._genome.contigs import plain_contig
from skmeth._layout import keys
from skmeth._layout.outputs import copy_sites
from skmeth._parameters import check_between, check_whole
from skmeth.io._alignments.pileup import alignments
from skmeth.io._fasta import Reference, contigs, letters
from skmeth.io._files import PathLike, existing, replacing
from skmeth.io._variants.genotypes import Genotypes, read_genotypes

_COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
_LINE = 60
_NAME = re.compile(r"^(.+):(\d+):(ref|alt):")  # of a simulated read


def write_masked_reference(fasta: PathLike, variants: Genotypes, path: PathLike) -> None:
    """Write the reference with each SNP replaced by a base that is neither of its alleles.

    Both alleles then cost one mismatch. Align the real and the simulated reads to this file, but
    give the original to :func:`count_alleles`.
    """
    var = _snps(variants)
    Reference(fasta).around_snps(var, 0)
    bases = np.array([b"A", b"C", b"G", b"T"])[:, None]
    third = bases[
        ((bases != letters(var[keys.REF])) & (bases != letters(var[keys.ALT]))).argmax(0), 0
    ]
    rows = var.groupby(np.asarray(var[keys.CHROM].map(plain_contig))).indices
    with replacing(path) as draft, pa.output_stream(str(draft)) as out:
        for name, sequence in contigs(fasta):
            masked, here = np.frombuffer(sequence, "S1").copy(), rows.get(plain_contig(name), [])
            masked[var[keys.POS].to_numpy()[here] - 1] = third[here]
            text = masked.tobytes()
            out.write(f">{name}\n".encode())
            out.write(b"".join(text[i : i + _LINE] + b"\n" for i in range(0, len(text), _LINE)))


def write_allele_reads(
    fasta: PathLike, variants: Genotypes, path: PathLike, read_length: int
) -> None:
    """Write as FASTQ every read of this length that covers a SNP, with each allele and strand.

    Align them as the real reads were aligned, and give the result to :func:`flag_mapping_bias`.
    """
    check_whole("read_length", read_length, 2, 1000)
    var, reach = _snps(variants), read_length - 1
    windows, quality = Reference(fasta).around_snps(var, reach), b"I" * read_length
    snps = zip(var[keys.CHROM], var[keys.POS], var[keys.REF], var[keys.ALT], windows, strict=True)
    with replacing(path) as draft, pa.output_stream(str(draft)) as out:
        for chrom, pos, *alleles, window in snps:
            records = []
            for allele, base in zip((keys.REF, keys.ALT), alleles, strict=True):
                window[reach] = base
                for start in range(read_length):
                    read = window[start : start + read_length].tobytes()
                    for strand, text in (("+", read), ("-", read.translate(_COMPLEMENT)[::-1])):
                        name = f"{chrom}:{pos}:{allele}:{start}:{strand}".encode()
                        records.append(b"@%b\n%b\n+\n%b\n" % (name, text, quality))
            out.write(b"".join(records))


def flag_mapping_bias(
    adata: AnnData,
    aligned: PathLike,
    *,
    min_mapq: int = 20,
    tolerance: float = 0.05,
    fasta: PathLike | None = None,
) -> AnnData:
    """Flag the SNPs whose simulated reads did not map back evenly.

    Parameters
    ----------
    adata : AnnData
        Genotypes or allele counts.
    aligned : path
        SAM, BAM or CRAM of the reads from :func:`write_allele_reads`.
    min_mapq : int, default=20
        As in :func:`count_alleles`.
    tolerance : float, default=0.05
        How far the REF share of the mapped reads may be from one half.
    fasta : path, optional
        For CRAM, the masked reference.

    Returns
    -------
    AnnData
        A copy, with ``var["mapped_ref"]``, ``var["mapped_alt"]`` and ``var["biased"]``, for
        ``SiteFilter(exclude="biased")``. A SNP to which no read maps back is flagged too.
    """
    check_between("tolerance", tolerance, 0, 0.5, closed=True)
    var, path = _snps(adata), existing(aligned)
    places = zip(var[keys.CHROM].map(plain_contig), var[keys.POS].astype(str), strict=True)
    column = {place: i for i, place in enumerate(places)}
    mapped, ours = np.zeros((2, len(var)), int), False
    with alignments(path, None if fasta is None else existing(fasta)) as reads:
        for read in reads.fetch(until_eof=True):
            chrom, pos, allele = (_NAME.findall(read.query_name) or [("", "", "")])[0]
            i = column.get((plain_contig(chrom), pos))
            ours |= i is not None
            if i is None or read.flag & 0x904 or read.mapping_quality < min_mapq:
                continue
            home = plain_contig(read.reference_name) == plain_contig(chrom)
            mapped[int(allele == keys.ALT), i] += home and read.get_overlap(int(pos) - 1, int(pos))
    if not ours:
        raise ValueError(
            f"{path} has no read of these SNPs. Align the file from write_allele_reads."
        )
    out = copy_sites(adata)
    out.var["mapped_ref"], out.var["mapped_alt"] = mapped
    total = mapped.sum(0)
    out.var["biased"] = (total == 0) | (np.abs(mapped[0] - total / 2) > tolerance * total)
    return out


def _snps(variants: Genotypes) -> pd.DataFrame:
    var = read_genotypes(variants).var
    for key in {keys.CHROM, keys.POS, keys.REF, keys.ALT} - set(var):
        raise ValueError(f"The SNPs have no '{key}'. They need chrom, pos, ref and alt.")
    return var
