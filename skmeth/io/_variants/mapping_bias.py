"""Degner et al.'s (2009) correction for reads that map better with one allele than the other."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from skmeth._genome.contigs import plain_contig
from skmeth._genome.coordinates import CONTIG_SPAN
from skmeth._genome.reference import Reference, letters
from skmeth._layout import keys
from skmeth._layout.outputs import copy_sites
from skmeth._layout.sites import site_places
from skmeth._parameters import check_between, check_whole
from skmeth.io._alignments.axis import OFF_AXIS, Axis
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.headers import read_headers
from skmeth.io._alignments.hits import Places, find_hits
from skmeth.io._alignments.records import IS_SUPPLEMENTARY, read_names
from skmeth.io._alignments.verdicts import KEPT
from skmeth.io._alignments.walk import walk
from skmeth.io._fasta.read import open_reference
from skmeth.io._files import PathLike, existing, write_text
from skmeth.io._values import elements, for_each, labels
from skmeth.io._variants.genotypes import Genotypes, read_genotypes, require_snp_columns

_READ_COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
_MASKING_BASES = np.array([b"A", b"C", b"G", b"T"])
_LINE = 60
_BASES_AT_ONCE = _LINE * 2**14


def write_masked_reference(fasta: PathLike, variants: Genotypes, path: PathLike) -> None:
    """Write the reference with each SNP replaced by a base that is neither of its alleles.

    Both alleles then cost one mismatch. Align the real and the simulated reads to this file, but
    give the original to :func:`count_alleles`.

    Parameters
    ----------
    fasta : path
        The reference.
    variants : path, DataFrame or AnnData
        As for :func:`read_genotypes`, with ``chrom``, ``pos``, ``ref`` and ``alt``.
    path : path
        The FASTA to write; BGZF if it ends in ``.gz``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> snps = pd.DataFrame({"chrom": ["1"], "pos": 2, "ref": "A", "alt": "G", "anna": 1})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fasta, masked = pathlib.Path(folder, "a.fa"), pathlib.Path(folder, "masked.fa")
    ...     _ = fasta.write_text(">1\\nTAT\\n")
    ...     write_masked_reference(fasta, snps, masked)
    ...     masked.read_text().split()
    ['>1', 'TCT']
    """
    if Path(path).exists() and Path(path).samefile(existing(fasta)):
        raise ValueError(f"{path} is the reference that is being read. Give another path.")
    var = _snps(variants)
    reference = open_reference(fasta)
    reference.around_snps(site_places(var), letters(var[keys.REF]), 0)
    write_text(path, _masked_contigs(reference, var), (".fa", ".fasta", ".fna", ".fas"))


def _masked_contigs(reference: Reference, var: pd.DataFrame) -> Iterator[bytes]:
    free = (_MASKING_BASES[:, None] != letters(var[keys.REF])) & (
        _MASKING_BASES[:, None] != letters(var[keys.ALT])
    )
    third = _MASKING_BASES[free.argmax(axis=0)]
    loci = reference.locate(site_places(var))
    order = np.argsort(loci, kind="stable")
    loci, third = loci[order], third[order].view(np.uint8)
    for number, (name, size) in enumerate(zip(reference.contigs, reference.sizes, strict=True)):
        yield f">{name}\n".encode()
        for start in range(0, size, _BASES_AT_ONCE):
            end = min(start + _BASES_AT_ONCE, size)
            masked = reference.read(np.array([number]), np.array([start]), np.array([end]))
            first = number * CONTIG_SPAN + start + 1
            here = slice(*np.searchsorted(loci, [first, first + len(masked)]))
            masked[loci[here] - first] = third[here]
            line_ends = np.append(np.arange(_LINE, len(masked), _LINE), len(masked))
            yield np.insert(masked, line_ends, ord("\n")).tobytes()


def write_allele_reads(
    fasta: PathLike, variants: Genotypes, path: PathLike, read_length: int
) -> None:
    """Write as FASTQ every read of this length that covers a SNP, with each allele and strand.

    Align them as the real reads were aligned, and give the result to :func:`flag_mapping_bias`.

    Parameters
    ----------
    fasta, variants
        As for :func:`write_masked_reference`.
    path : path
        The FASTQ to write; BGZF if it ends in ``.gz``.
    read_length : int
        That of the real reads.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> snps = pd.DataFrame({"chrom": ["1"], "pos": 2, "ref": "A", "alt": "G", "anna": 1})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fasta, reads = pathlib.Path(folder, "a.fa"), pathlib.Path(folder, "reads.fq")
    ...     _ = fasta.write_text(">1\\nTAC\\n")
    ...     write_allele_reads(fasta, snps, reads, read_length=2)
    ...     reads.read_text().split()[1::4]
    ['TA', 'TA', 'AC', 'GT', 'TG', 'CA', 'GC', 'GC']
    """
    check_whole("read_length", read_length, 2, 1000)
    var = _snps(variants)
    reference = open_reference(fasta)
    windows = reference.around_snps(site_places(var), letters(var[keys.REF]), read_length - 1)
    write_text(path, _allele_reads(var, windows, read_length), (".fq", ".fastq"))


def _allele_reads(var: pd.DataFrame, windows: np.ndarray, length: int) -> Iterator[bytes]:
    quality = b"I" * length
    snps = var[[keys.CHROM, keys.POS, keys.REF, keys.ALT]].to_numpy()
    for (chrom, pos, ref, alt), window in zip(snps, windows, strict=True):
        records = []
        for allele, base in ((keys.REF, ref), (keys.ALT, alt)):
            window[length - 1] = base
            for start in range(length):
                read = window[start : start + length].tobytes()
                for strand, text in (("+", read), ("-", read.translate(_READ_COMPLEMENT)[::-1])):
                    name = f"{chrom}:{pos}:{allele}:{start}:{strand}".encode()
                    records.append(b"@%b\n%b\n+\n%b\n" % (name, text, quality))
        yield b"".join(records)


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

    Examples
    --------
    Here the read with REF maps back, and the one with ALT does not.

    >>> import pathlib, tempfile
    >>> table = pd.DataFrame({"chrom": ["1"], "pos": 2, "ref": "A", "alt": "G", "anna": 1})
    >>> lines = ["@SQ SN:1 LN:3", "1:2:ref:0:+ 0 1 1 60 2M * 0 0 TA II"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sam = pathlib.Path(folder, "simulated.sam")
    ...     _ = sam.write_text("\\n".join(lines).replace(" ", "\\t"))
    ...     flag_mapping_bias(read_genotypes(table), sam).var["biased"].tolist()
    [True]
    """
    check_between("tolerance", tolerance, 0, 0.5, closed=True)
    check_whole("min_mapq", min_mapq, 0)
    fasta = None if fasta is None else existing(fasta)
    on_ref, on_alt = _mapped_back(_snps(adata), existing(aligned), fasta, min_mapq)
    total = on_ref + on_alt
    out = copy_sites(adata)
    out.var[keys.MAPPED_REF] = on_ref
    out.var[keys.MAPPED_ALT] = on_alt
    out.var[keys.BIASED] = (total == 0) | (np.abs(on_ref - total / 2) > tolerance * total)
    return out


def _mapped_back(var: pd.DataFrame, path: str, fasta: str | None, min_mapq: int) -> np.ndarray:
    """The simulated reads that cover their own SNP: REF and ALT x SNPs."""
    (header,) = read_headers(path, fasta)
    axis = Axis([header])
    at = axis.locate(site_places(var))
    places = zip(map(plain_contig, var[keys.CHROM]), map(str, var[keys.POS]), strict=True)
    columns = {place: column for column, place in enumerate(places)}
    tally = partial(_tally, columns=columns, at=at, snps=Places.of(np.unique(at[at != OFF_AXIS])))
    mapped = np.zeros((2, len(var)), int)
    any_of_ours = False
    for allele, column, has_ours in walk(header, axis, tally, Filters(min_mapq), join_mates=False):
        np.add.at(mapped.reshape(-1), allele * len(var) + column, 1)
        any_of_ours |= has_ours
    if not any_of_ours:
        raise ValueError(
            f"{path} has no read of these SNPs. Align the file from write_allele_reads."
        )
    return mapped


def _tally(
    batch: Batch, columns: Mapping[tuple[str, str], int], at: np.ndarray, snps: Places
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The allele and the SNP of each read that came back, and whether any is of these SNPs."""

    def column_of(place: str) -> int:
        contig, _, pos = place.rpartition(":")
        return columns.get((plain_contig(contig), pos), -1)

    # A name is the SNP's place, the allele, the start and the strand.
    parts = pc.split_pattern(read_names(batch.data, batch.reads), ":", max_splits=3, reverse=True)
    column = for_each(labels(elements(parts, 0)), column_of, int)
    allele = (
        pc.index_in(elements(parts, 1), pa.array([keys.REF, keys.ALT])).fill_null(-1).to_numpy()
    )
    is_ours = (column >= 0) & (allele >= 0)
    hits = find_hits(batch, snps)
    read = hits["read"]
    counts = (hits["verdict"] == KEPT) & (batch.reads["flag"][read] & IS_SUPPLEMENTARY == 0)
    back = read[counts & is_ours[read] & (snps.at[hits["place"]] == at[column[read]])]
    return allele[back].astype(int), column[back], bool(is_ours.any())


def _snps(variants: Genotypes) -> pd.DataFrame:
    var = read_genotypes(variants).var
    require_snp_columns(var, variants)
    return var
