"""Allele counts that another tool made."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._layout import keys
from skmeth._parameters import check_option
from skmeth.io._assemble import Sites, assemble, check_sites_agree, match_sites, take_sites
from skmeth.io._files import Paths, named_paths
from skmeth.io._tables.cells import locate_cells
from skmeth.io._tables.matrices import part_and_total, sample_frame, spread
from skmeth.io._tables.sheets import with_sample_sheet
from skmeth.io._tables.table import Source, read_table
from skmeth.io._union import check_distinct_samples, union_of_sites
from skmeth.io._values import ABSENT
from skmeth.io._variants.genotypes import (
    HETEROZYGOUS,
    SNP_FIELDS,
    Genotypes,
    check_reads_match,
    parse_genotypes,
    read_genotypes,
    refuse_for_vcf,
    snp_rows,
)
from skmeth.io._variants.people import match_people
from skmeth.io._variants.vcf import is_vcf, read_vcf


class _AlleleCounts(NamedTuple):
    """Matrices are samples x SNPs, with -1 for what the source does not say."""

    obs: pd.DataFrame
    var: pd.DataFrame
    matrices: dict[str, np.ndarray]  # the total, ALT and the genotype
    left_out: dict[str, int]


def read_allele_counts(
    source: Paths | pd.DataFrame,
    *,
    genotypes: Genotypes | None = None,
    people: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    alleles: Source | None = None,
    absent: str = "unknown",
    check_genotypes: bool = True,
    sites: Sites | None = None,
    obs: Source | None = None,
) -> AnnData:
    """Read allele counts from tables, GATK ASEReadCounter output, or a VCF with ``AD``.

    Parameters
    ----------
    source : path, paths, {sample: path} or DataFrame
        A table is long, with ``sample``, ``ref_count`` (or ``total``), ``alt_count`` and
        ``genotype``; or wide, with columns such as ``liver.ref_count``; or of one sample. Sites
        have ``chrom`` and ``pos``, or a ``site`` name.
    genotypes : path, DataFrame, AnnData or "heterozygous", optional
        As for :func:`read_genotypes`, if the counts come without them.
    people : mapping, optional
        From sample to the name of its genotypes, where the names do not match. A ``person``
        column of the table or of ``obs`` serves too.
    columns, alleles
        As for :func:`read_genotypes`.
    absent : {"unknown", "zero"}, default="unknown"
        What a missing count means. Zero reads are evidence of no methylation, so say ``"zero"``
        only if every sample was counted at every site; else the cell gets genotype -1.
    check_genotypes : bool, default=True
        Refuse a sample whose reads contradict its genotypes.
    sites : collection of str or AnnData, optional
        Put the counts on these sites, such as a fitted estimator's ``sites_``.
    obs : path or DataFrame, optional
        A sample sheet, joined by name.

    Returns
    -------
    AnnData
        With ``layers["alt"]`` and ``layers["genotype"]``.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = [("a", "rs1", "0/1", 9, 1), ("b", "rs1", "0/0", 7, 0)]
    >>> table = pd.DataFrame(rows, columns=["sample", "SNP", "GT", "ref_count", "alt_count"])
    >>> read_allele_counts(table).X.tolist()
    [[10], [7]]
    """
    check_option("absent", absent, ("unknown", "zero"))
    named = {"sample": source} if isinstance(source, pd.DataFrame) else named_paths(source)
    parts = [_read_one(name, each, columns, alleles) for name, each in named.items()]
    counts = parts[0] if len(parts) == 1 else _join(parts)
    samples = with_sample_sheet(counts.obs, obs)
    total, alt, genotype = (counts.matrices[key] for key in (keys.TOTAL, keys.ALT, keys.GENOTYPE))

    if isinstance(genotypes, str) and genotypes == HETEROZYGOUS:
        genotype = np.ones_like(genotype)
    elif genotypes is not None:
        known = read_genotypes(genotypes, alleles=alleles)
        names = [(name, "A count") for name in samples.index]
        rows = match_people(names, known.obs_names, people, samples)
        at = match_sites(known.var, counts.var, "the genotypes")
        check_sites_agree(counts.var, known.var, at, "the counts and the genotypes")
        genotype = take_sites(known.layers[keys.GENOTYPE][rows], at, keys.MISSING)
    elif people is not None:
        raise ValueError("people= says whose genotypes= each sample has. Give both, or neither.")
    if (genotype == keys.MISSING).all():
        first = "The table" if isinstance(source, pd.DataFrame) else next(iter(named.values()))
        raise ValueError(
            f"{first} has no genotypes. Add them, give genotypes= a VCF or table, or, if only "
            "heterozygous SNPs were counted, genotypes='heterozygous'."
        )
    if absent == "unknown":
        genotype = np.where(total == ABSENT, np.int8(keys.MISSING), genotype)
    layers = {keys.ALT: np.maximum(alt, 0), keys.GENOTYPE: genotype}
    adata = assemble(np.maximum(total, 0), layers, samples, counts.var, sites, None)
    adata.uns[keys.VARIANTS_LEFT_OUT] = counts.left_out
    if check_genotypes:
        check_reads_match(adata)
    return adata


def _read_one(
    name: str, source: Source, columns: Mapping[str, str] | None, alleles: Source | None
) -> _AlleleCounts:
    if is_vcf(source):
        refuse_for_vcf(source, columns=columns)
        variants = read_vcf(source, with_depths=True)
        ref, alt = variants.depths
        if (ref == ABSENT).all():
            raise ValueError(f"{source} has no AD field. Count its SNPs with count_alleles.")
        total = np.where(ref == ABSENT, ABSENT, ref + alt)
        matrices = {keys.TOTAL: total, keys.ALT: alt, keys.GENOTYPE: variants.genotype}
        obs = pd.DataFrame(index=variants.samples)
        return _AlleleCounts(obs, variants.var, matrices, variants.left_out)
    table = read_table(source, columns)
    cells = locate_cells(table, ["alt_count", "ref_count", "total", "genotype"], SNP_FIELDS)
    rows = snp_rows(table)
    if "ref_count" not in cells.columns and "total" not in cells.columns:
        raise table.lacks("ref_count")
    alt, total = part_and_total(table, cells, rows, "alt_count", "ref_count")
    genotype = np.full(alt.shape, keys.MISSING, np.int8)
    if "genotype" in cells.columns:
        genotype = parse_genotypes(table, cells, rows, alleles)
    values = {keys.TOTAL: total, keys.ALT: alt, keys.GENOTYPE: genotype}
    var, matrices = spread(table, cells, rows, values)
    return _AlleleCounts(sample_frame(table, cells, name), var, matrices, {})


def _join(parts: list[_AlleleCounts]) -> _AlleleCounts:
    """Several files' samples, on the union of their sites."""
    check_distinct_samples([part.obs.index for part in parts], "file")
    union = union_of_sites([part.var for part in parts], "the files")
    matrices = {
        key: union.stack([part.matrices[key] for part in parts], ABSENT)
        for key in parts[0].matrices
    }
    left_out = sum((Counter(part.left_out) for part in parts), Counter[str]())
    return _AlleleCounts(
        pd.concat([part.obs for part in parts]), union.var, matrices, dict(left_out)
    )
