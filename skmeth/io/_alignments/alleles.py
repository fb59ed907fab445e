"""From alignments and genotypes to allele counts."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.contigs import plain_contig
from skmeth._layout import keys
from skmeth._parameters import check_whole
from skmeth.io._alignments.headers import Header, in_processes, left_out_table, read_header
from skmeth.io._alignments.pileup import ALLELE_REASONS, Filters, Snps, pile_up
from skmeth.io._assemble import Sites, assemble, match_sites, site_table
from skmeth.io._fasta import Reference, changes_cpg
from skmeth.io._files import PathLike, Paths, existing, named_paths
from skmeth.io._tables.table import Source, Table
from skmeth.io._variants.genotypes import (
    LEFT_OUT,
    Genotypes,
    check_reads_match,
    match_sample,
    read_genotypes,
    snp_rows,
)
from skmeth.io._variants.vcf import is_vcf

_SNPS_PER_JOB = 20_000


def count_alleles(
    bams: Paths,
    variants: Genotypes,
    *,
    fasta: PathLike | None = None,
    people: Mapping[str, str] | None = None,
    heterozygous: bool = False,
    min_mapq: int = 20,
    min_baseq: int = 13,
    keep_duplicates: bool = False,
    proper_pairs: bool = True,
    check_genotypes: bool = True,
    sites: Sites | None = None,
    obs: Source | None = None,
    n_jobs: int | None = -1,
) -> AnnData:
    """Count each sample's fragments on the two alleles of every SNP, homozygotes and zeros too.

    Overlapping mates count once. There is no cap on depth, and no BAQ.

    Parameters
    ----------
    bams : path, paths or {sample: path}
        Sorted and indexed BAM or CRAM files, one for each library.
    variants : path, DataFrame or AnnData
        As for :func:`read_genotypes`, with ``chrom``, ``pos``, ``ref`` and ``alt``.
    fasta : path, optional
        The reference; CRAM needs it. REF alleles are checked against it, and ``var["cpg"]``
        flags the SNPs that make or break a CpG.
    people : mapping, optional
        From a file's sample name to the name of its genotypes. By default they are matched by the
        file's name, by its read groups' ``SM``, or by the start of either; never by order.
    heterozygous : bool, default=False
        ``variants`` is a list without genotypes, of SNPs at which every sample is heterozygous.
    min_mapq, min_baseq : int
        Reads without base qualities pass the second.
    keep_duplicates : bool, default=False
        Count reads that are flagged as duplicates.
    proper_pairs : bool, default=True
        Leave out paired reads that are not flagged as proper pairs.
    check_genotypes, sites, obs
        As for :func:`read_allele_counts`.
    n_jobs : int, default=-1
        Processes; -1 uses all cores.

    Returns
    -------
    AnnData
        With ``layers["alt"]`` and ``layers["genotype"]``. ``obs`` has the ``person``, and for each
        reason the reads over SNPs that were ``left_out_...``; ``uns["variants_left_out"]`` has
        the same for variants. On a contig that a file lacks, its genotypes are -1.
    """
    check_whole("min_mapq", min_mapq, 0)
    check_whole("min_baseq", min_baseq, 0)
    fasta = None if fasta is None else existing(fasta)
    headers = [read_header(name, path, fasta) for name, path in named_paths(bams).items()]
    known, left_out = _snps(variants, heterozygous, sites)
    var = known.var.copy()
    if fasta is not None:
        var["cpg"] = changes_cpg(var, Reference(fasta))
    person = [_person(header, known.obs_names, people or {}) for header in headers]

    filters = Filters(min_mapq, min_baseq, keep_duplicates, proper_pairs)
    jobs = [(j, *job) for j, header in enumerate(headers) for job in _jobs(header, var)]
    results = in_processes(
        pile_up, [(headers[j].path, fasta, snps, filters) for j, _, snps in jobs], n_jobs
    )
    ref, alt = np.zeros((2, len(headers), len(var)), np.int32)
    genotype, tallies = np.full(ref.shape, keys.MISSING, np.int8), [Counter[str]() for _ in headers]
    for (j, columns, _), (ref_reads, alt_reads, tally) in zip(jobs, results, strict=True):
        ref[j, columns], alt[j, columns] = ref_reads, alt_reads
        genotype[j, columns] = known.layers[keys.GENOTYPE][person[j], columns]
        tallies[j].update(tally)
    if not (ref.any() or alt.any()):
        raise ValueError(
            f"No read in {headers[0].path} or the others counts for a SNP; left out: "
            f"{dict(sum(tallies, Counter()))}. Check the genome build and the read filters."
        )

    samples = left_out_table(tallies, ALLELE_REASONS, "left_out_")
    samples.index = pd.Index([header.names[0] for header in headers])
    if any(known.obs_names):
        samples.insert(0, "person", pd.Categorical(known.obs_names[person]))
    adata = assemble(ref + alt, {keys.ALT: alt, keys.GENOTYPE: genotype}, samples, var, sites, obs)
    adata.uns[LEFT_OUT] = left_out
    if check_genotypes:
        check_reads_match(adata)
    return adata


def _snps(
    variants: Genotypes, heterozygous: bool, sites: Sites | None
) -> tuple[AnnData, dict[str, int]]:
    """The genotypes at the SNPs to count, and how many other variants there were, by reason."""
    if heterozygous:
        listed = isinstance(variants, AnnData) or is_vcf(variants)
        given = read_genotypes(variants) if listed else None
        var = snp_rows(Table(variants)) if given is None else given.var
        var = var[~var.index.duplicated()]
        layers = {keys.GENOTYPE: np.ones((1, len(var)), np.int8)}
        known = AnnData(
            obs=pd.DataFrame(index=[""]), var=var, layers=layers, uns=given and given.uns
        )
    else:
        known = read_genotypes(variants)
    name = "The table" if isinstance(variants, pd.DataFrame | AnnData) else variants
    for key in {keys.CHROM, keys.POS, keys.REF, keys.ALT} - set(known.var):
        raise ValueError(f"{name} has no '{key}'. Counting needs chrom, pos, ref and alt.")
    if not (known.layers[keys.GENOTYPE] >= 0).any():
        raise ValueError(
            f"{name} has no genotypes. Give a file that has, or, if it lists SNPs at which every "
            "sample is heterozygous, use heterozygous=True."
        )
    keep = known.var[[keys.REF, keys.ALT]].isin(list("ACGT")).all(axis=1).to_numpy()
    left_out = Counter(known.uns.get(LEFT_OUT, {})) + Counter(not_a_snp=int((~keep).sum()))
    if sites is not None:
        wanted = np.isin(
            np.arange(known.n_vars), match_sites(known.var, site_table(sites), "sites=")
        )
        left_out["not_in_sites"], keep = int((keep & ~wanted).sum()), keep & wanted
    return known[:, keep].copy(), dict(+left_out)


def _person(header: Header, genotyped: pd.Index, people: Mapping[str, str]) -> int:
    told = [people[key] for key in (*header.names, header.path) if key in people]
    return match_sample(told[:1] or header.names, genotyped, header.path)


def _jobs(header: Header, var: pd.DataFrame) -> list[tuple[np.ndarray, dict[str, Snps]]]:
    """Batches of the SNPs on a file's contigs: their columns, and the SNPs by contig."""
    if not header.indexed:
        raise ValueError(f"{header.path} has no index. Run samtools sort, then samtools index.")
    chrom = pd.Categorical(var[keys.CHROM])
    spelled = np.array([header.contigs.get(plain_contig(name), "") for name in chrom.categories])
    if not any(spelled[np.unique(chrom.codes)]):
        raise ValueError(
            f"{header.path} has none of the SNPs' contigs: {list(header.contigs.values())[:3]} "
            f"against {list(chrom.categories[:3])}. Use the same genome build for both."
        )
    table = (
        var[[keys.POS, keys.REF, keys.ALT]]
        .reset_index(drop=True)
        .assign(contig=spelled[chrom.codes])
    )
    table = table[table["contig"] != ""].sort_values(["contig", keys.POS])
    batches = (table.iloc[i : i + _SNPS_PER_JOB] for i in range(0, len(table), _SNPS_PER_JOB))
    return [
        (
            batch.index.to_numpy(),
            {
                contig: Snps(
                    (rows[keys.POS] - 1).tolist(), "".join(rows[keys.REF]), "".join(rows[keys.ALT])
                )
                for contig, rows in batch.groupby("contig")
            },
        )
        for batch in batches
    ]
