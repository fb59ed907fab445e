"""Allele counts that another tool made."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.coordinates import ContigNumbers
from skmeth._layout import keys
from skmeth._layout.sites import join_names
from skmeth._parameters import check_option
from skmeth.io._assemble import Sites, assemble, match_sites, take_sites
from skmeth.io._files import Paths, named_paths
from skmeth.io._tables.table import Source, Table
from skmeth.io._variants.genotypes import (
    HETEROZYGOUS,
    LEFT_OUT,
    Genotypes,
    check_reads_match,
    match_sample,
    parse_genotypes,
    read_genotypes,
    snp_rows,
)
from skmeth.io._variants.vcf import Variants, is_vcf, read_vcf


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
        From sample to the name of its genotypes, where the names do not match.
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
    var, samples, genotype, depths, left_out = parts[0] if len(parts) == 1 else _join(parts)

    if isinstance(genotypes, str) and genotypes == HETEROZYGOUS:
        genotype = np.ones_like(genotype)
    elif genotypes is not None:
        known = read_genotypes(genotypes, alleles=alleles)
        rows = [
            match_sample([(people or {}).get(s, s)], known.obs_names, "A count") for s in samples
        ]
        at = match_sites(known.var, var, "the genotypes")
        _check_alleles(var[at >= 0], known.var.iloc[at[at >= 0]], "the counts and the genotypes")
        genotype = take_sites(known.layers[keys.GENOTYPE][rows], at, keys.MISSING)
    if (genotype == keys.MISSING).all():
        first = "The table" if isinstance(source, pd.DataFrame) else next(iter(named.values()))
        raise ValueError(
            f"{first} has no genotypes. Add them, give genotypes= a VCF or table, or, if only "
            "heterozygous SNPs were counted, genotypes='heterozygous'."
        )
    counted = (depths >= 0).all(0)
    if absent == "unknown":
        genotype = np.where(counted, genotype, np.int8(keys.MISSING))
    ref, alt = depths * counted
    layers = {keys.ALT: alt, keys.GENOTYPE: genotype}
    adata = assemble(ref + alt, layers, pd.DataFrame(index=samples), var, sites, obs)
    adata.uns[LEFT_OUT] = left_out
    if check_genotypes:
        check_reads_match(adata)
    return adata


def _read_one(
    name: str, source: Source, columns: Mapping[str, str] | None, alleles: Source | None
) -> Variants:
    if is_vcf(source):
        variants = read_vcf(source, with_depths=True)
        if (variants.depths < 0).all():
            raise ValueError(f"{source} has no AD field. Count its SNPs with count_alleles.")
        return variants
    table = Table(source, columns)
    cells = table.cells(["alt_count", "ref_count", "total", "genotype"])
    rows = snp_rows(table)
    if "ref_count" in cells.columns:
        ref, alt = (
            table.numbers(*cells.columns[f], missing_ok=True) for f in ("ref_count", "alt_count")
        )
    elif "total" in cells.columns:
        alt, total = table.part_and_total(cells, rows, "alt_count")
        ref = np.where(total >= 0, total - alt, -1)
    else:
        raise table.lacks("ref_count")
    genotype = np.full(len(alt), keys.MISSING, np.int8)
    if "genotype" in cells.columns:
        genotype = parse_genotypes(table, cells, rows, alleles)
    var, found = table.spread(cells, rows, {"ref": ref, "alt": alt, "genotype": genotype})
    samples = pd.Index([sample or name for sample in cells.samples])
    return Variants(var, samples, found["genotype"], np.stack([found["ref"], found["alt"]]), {})


def _join(parts: list[Variants]) -> Variants:
    """Several files' samples, on the union of their sites."""
    samples = pd.Index(np.concatenate([part.samples for part in parts]))
    for name in samples[samples.duplicated()]:
        raise ValueError(f"Sample '{name}' is in more than one file. Join those files first.")
    var = parts[0].var
    for part in parts[1:]:
        at = match_sites(var, part.var)
        _check_alleles(part.var[at >= 0], var.iloc[at[at >= 0]], "two of the files")
        var = pd.concat([var, part.var[at < 0]])
    if keys.CHROM in var:
        chrom = (
            ContigNumbers()
            .number(
                pd.Categorical.from_codes(*pd.factorize(var[keys.CHROM].astype(str))), var[keys.POS]
            )
            .chrom
        )
        var = var.assign(**{keys.CHROM: chrom}).set_axis(join_names(chrom, ":", var[keys.POS]))
    placed = [(part, match_sites(part.var, var)) for part in parts]
    genotype = np.vstack([take_sites(part.genotype, at, -1) for part, at in placed])
    depths = np.hstack([take_sites(part.depths, at, -1) for part, at in placed])
    left_out = sum((Counter(part.left_out) for part in parts), Counter())
    return Variants(var, samples, genotype, depths, dict(left_out))


def _check_alleles(one: pd.DataFrame, other: pd.DataFrame, what: str) -> None:
    for key in {keys.REF, keys.ALT} & set(one) & set(other):
        for site in one.index[np.asarray(one[key]) != np.asarray(other[key])]:
            raise ValueError(
                f"SNP '{site}' has another {key.upper()} allele in each of {what}. "
                "Count all samples against one VCF."
            )
