"""From alignments and genotypes to allele counts."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.contigs import plain_contig
from skmeth._genome.coordinates import Coordinates
from skmeth._genome.reference import letters
from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import site_places
from skmeth._parameters import check_whole
from skmeth.io._alignments.headers import (
    Header,
    check_one_build,
    in_processes,
    left_out_table,
    read_headers,
)
from skmeth.io._alignments.opening import check_index
from skmeth.io._alignments.pileup import ALLELE_REASONS, Filters, Snps, pile_up
from skmeth.io._assemble import Sites, assemble, check_sites_agree, match_sites, site_table
from skmeth.io._fasta import read_reference
from skmeth.io._files import PathLike, Paths, existing
from skmeth.io._tables.cells import UNNAMED
from skmeth.io._tables.sheets import overlaid, with_sample_sheet
from skmeth.io._tables.table import Source, read_table
from skmeth.io._variants.genotypes import (
    Genotypes,
    check_reads_match,
    read_genotypes,
    require_snp_columns,
    snp_rows,
)
from skmeth.io._variants.people import match_people
from skmeth.io._variants.vcf import is_vcf

_SNPS_PER_JOB = 20_000


class _Job(NamedTuple):
    sample: int
    columns: np.ndarray
    snps: dict[str, Snps]  # the same, by contig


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
        From a file's sample name to the name of its genotypes. By default they are matched by a
        ``person`` column of ``obs``, the file's name, its read groups' ``SM``, or the start of
        either; never by order.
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

    Examples
    --------
    >>> import pathlib, tempfile, pysam
    >>> snps = pd.DataFrame({"chrom": ["1"], "pos": 2, "ref": "A", "alt": "G", "anna": "0/1"})
    >>> lines = ["@SQ SN:1 LN:9", "a 0 1 1 60 2M * 0 0 TA II", "b 0 1 1 60 2M * 0 0 TG II"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sam, bam = pathlib.Path(folder, "anna.sam"), f"{folder}/anna.bam"
    ...     _ = sam.write_text("\\n".join(lines).replace(" ", "\\t"))
    ...     _ = pysam.sort("--write-index", "-o", bam, str(sam))
    ...     counts = count_alleles(bam, snps)
    >>> counts.X.tolist(), counts.layers["alt"].tolist()
    ([[2]], [[1]])
    """
    check_whole("min_mapq", min_mapq, 0)
    check_whole("min_baseq", min_baseq, 0)
    fasta = None if fasta is None else existing(fasta)
    headers = read_headers(bams, fasta)
    check_one_build(headers)
    known = _snps_to_count(variants, sites, heterozygous=heterozygous)
    var = known.var.copy()
    if fasta is not None:
        var[keys.CPG] = _changes_cpg(var, fasta, headers)
    sheet = with_sample_sheet(pd.DataFrame(index=[header.names[0] for header in headers]), obs)
    names = [[*header.names, header.path] for header in headers]
    person = match_people(names, known.obs_names, people, sheet)
    for header in headers:
        check_index(header.path, fasta)

    filters = Filters(min_mapq, min_baseq, keep_duplicates, proper_pairs)
    jobs = [job for j, header in enumerate(headers) for job in _jobs(j, header, var)]
    arguments = [(headers[job.sample].path, fasta, job.snps, filters) for job in jobs]
    ref, alt = np.zeros((2, len(headers), len(var)), np.int32)
    genotype = np.full(ref.shape, keys.MISSING, np.int8)
    tallies = [Counter[str]() for _ in headers]
    for job, pile in zip(jobs, in_processes(pile_up, arguments, n_jobs), strict=True):
        cells = job.sample, job.columns
        ref[cells] = pile.ref
        alt[cells] = pile.alt
        genotype[cells] = known.layers[keys.GENOTYPE][person[job.sample], job.columns]
        tallies[job.sample].update(pile.left_out)
    if not (ref.any() or alt.any()):
        raise ValueError(
            f"No read in {headers[0].path} or the others counts for a SNP; left out: "
            f"{dict(sum(tallies, Counter()))}. Check the genome build and the read filters."
        )

    samples = left_out_table(tallies, ALLELE_REASONS, keys.LEFT_OUT_PREFIX).set_axis(sheet.index)
    if any(known.obs_names):
        samples.insert(0, keys.PERSON, pd.Series(known.obs_names[person], sheet.index, "category"))
    samples = overlaid(samples, sheet)
    layers: dict[str, np.ndarray] = {keys.ALT: alt, keys.GENOTYPE: genotype}
    adata = assemble(ref + alt, layers, samples, var, sites, None)
    adata.uns[keys.VARIANTS_LEFT_OUT] = known.uns[keys.VARIANTS_LEFT_OUT]
    if check_genotypes:
        check_reads_match(adata)
    return adata


def _changes_cpg(var: pd.DataFrame, fasta: str, headers: list[Header]) -> np.ndarray:
    reference = read_reference(fasta)
    for header in headers:
        header.check_reference(fasta, reference.lengths)
    return reference.changes_cpg(site_places(var), letters(var[keys.REF]), letters(var[keys.ALT]))


def _snps_to_count(variants: Genotypes, sites: Sites | None, *, heterozygous: bool) -> AnnData:
    """The genotypes at the SNPs to count; ``uns`` has how many other variants there were."""
    known = _all_heterozygous(variants) if heterozygous else read_genotypes(variants)
    require_snp_columns(known.var, variants)
    if not (known.layers[keys.GENOTYPE] >= 0).any():
        name = "The table" if isinstance(variants, pd.DataFrame | AnnData) else variants
        raise ValueError(
            f"{name} has no genotypes. Give a file that has, or, if it lists SNPs at which every "
            "sample is heterozygous, use heterozygous=True."
        )
    keep = known.var[[keys.REF, keys.ALT]].isin(list("ACGT")).all(axis=1).to_numpy()
    left_out = Counter(known.uns.get(keys.VARIANTS_LEFT_OUT, {}))
    left_out["not_a_snp"] += int((~keep).sum())
    if sites is not None:
        at = match_sites(known.var, site_table(sites), "sites=")
        wanted = np.isin(np.arange(known.n_vars), at)
        left_out["not_in_sites"] = int((keep & ~wanted).sum())
        keep = keep & wanted
    known = known[:, keep].copy()
    known.uns[keys.VARIANTS_LEFT_OUT] = dict(+left_out)
    return known


def _all_heterozygous(variants: Genotypes) -> AnnData:
    if isinstance(variants, AnnData) or is_vcf(variants):
        listed = read_genotypes(variants)
        var, uns = listed.var, dict(listed.uns)
    else:
        var, uns = snp_rows(read_table(variants)), {}
        first = var[~var.index.duplicated()]
        check_sites_agree(var, first.loc[var.index], "two rows of the list")
        var = first
    layers = {keys.GENOTYPE: np.ones((1, len(var)), np.int8)}
    return new_anndata(None, pd.DataFrame(index=[UNNAMED]), var.copy(), layers=layers, uns=uns)


def _jobs(sample: int, header: Header, var: pd.DataFrame) -> list[_Job]:
    """Batches of the SNPs on a file's contigs."""
    places = site_places(var)
    pos = places.pos
    by_contig = {
        contig: rows[np.argsort(pos[rows], kind="stable")]
        for contig, rows in places.by_contig().items()
        if plain_contig(contig) in header.contigs
    }
    if not by_contig:
        raise ValueError(
            f"{header.path} has none of the SNPs' contigs: {list(header.contigs.values())[:3]} "
            f"against {list(places.contigs[:3])}. Use the same genome build for both."
        )
    for contig, rows in by_contig.items():
        length = header.lengths[plain_contig(contig)]
        if pos[rows[-1]] > length:
            raise ValueError(
                f"SNP {places.name(rows[-1])} lies beyond the {length} bases of its "
                f"contig in {header.path}. Use the same genome build for both."
            )
    columns = np.concatenate(list(by_contig.values()))
    ref, alt = np.asarray(var[keys.REF]), np.asarray(var[keys.ALT])
    jobs = []
    for start in range(0, len(columns), _SNPS_PER_JOB):
        batch = columns[start : start + _SNPS_PER_JOB]
        snps = {}
        for contig, rows in Coordinates(places.contigs, places.loci[batch]).by_contig().items():
            here = batch[rows]
            sites = Snps((pos[here] - 1).tolist(), "".join(ref[here]), "".join(alt[here]))
            snps[header.contigs[plain_contig(contig)]] = sites
        jobs.append(_Job(sample, batch, snps))
    return jobs
