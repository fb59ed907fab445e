"""From alignments and genotypes to allele counts."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.progress import with_progress
from skmeth._genome.contigs import plain_contig
from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates
from skmeth._genome.reference import letters
from skmeth._genome.spans import Spans
from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import site_places
from skmeth._parameters import check_whole
from skmeth.io._alignments import verdicts
from skmeth.io._alignments.axis import OFF_AXIS, Axis
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.headers import Header, check_one_build, left_out_table, read_headers
from skmeth.io._alignments.hits import Places, fragment_bases
from skmeth.io._alignments.opening import check_index
from skmeth.io._alignments.records import BASE_CODES, SAME
from skmeth.io._alignments.walk import walk
from skmeth.io._assemble import Sites, assemble, match_sites, site_table, sites_disagree
from skmeth.io._fasta.read import open_reference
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
from skmeth.io._variants.people import match_people, people_table
from skmeth.io._variants.vcf import is_vcf

_REASONS = (*verdicts.READ_REASONS, "no_base", "same_fragment", "low_baseq", "other_allele")


class _Snps(NamedTuple):
    """The SNPs that are on the axis, in its order."""

    places: Places
    columns: np.ndarray
    ref: np.ndarray
    alt: np.ndarray

    @classmethod
    def of(cls, var: pd.DataFrame, at: np.ndarray) -> "_Snps":
        columns = np.argsort(at, kind="stable")[np.count_nonzero(at == OFF_AXIS) :]
        ref, alt = (BASE_CODES[letters(var[key]).view(np.uint8)] for key in (keys.REF, keys.ALT))
        return cls(Places.of(at[columns]), columns, ref[columns], alt[columns])


class _Pile(NamedTuple):
    """The column of each fragment on each allele, and why each other read did not count."""

    on_ref: np.ndarray
    on_alt: np.ndarray
    left_out: Counter[str]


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
        Threads; -1 uses all cores.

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

    places = site_places(var)
    counted = np.array([_counted_columns(header, places) for header in headers])
    genotype = np.where(counted, known.layers[keys.GENOTYPE][person], keys.MISSING).astype(np.int8)

    axis = Axis(headers)
    snps = _Snps.of(var, axis.locate(places))
    within = Spans.joining(snps.places.at, snps.places.at + 1)
    tally = partial(_tally, snps=snps, min_baseq=min_baseq)
    filters = Filters(min_mapq, keep_duplicates, proper_pairs)
    ref, alt = np.zeros((2, len(headers), len(var)), np.int32)
    tallies = [Counter[str]() for _ in headers]
    for j, header in enumerate(with_progress(headers, len(headers), "file")):
        for pile in walk(header, axis, tally, filters, within=within, n_jobs=n_jobs):
            np.add.at(ref[j], pile.on_ref, np.int32(1))
            np.add.at(alt[j], pile.on_alt, np.int32(1))
            tallies[j].update({reason: pile.left_out[reason] for reason in _REASONS})
    if not (ref.any() or alt.any()):
        raise ValueError(
            f"No read in {headers[0].path} or the others counts for a SNP; left out: "
            f"{dict(sum(tallies, Counter()))}. Check the genome build and the read filters."
        )

    samples = left_out_table(tallies, _REASONS, keys.LEFT_OUT_PREFIX).set_axis(sheet.index)
    samples = overlaid(people_table(person, known.obs_names, sheet.index).join(samples), sheet)
    layers: dict[str, np.ndarray] = {keys.ALT: alt, keys.GENOTYPE: genotype}
    adata = assemble(ref + alt, layers, samples, var, sites, None)
    adata.uns[keys.VARIANTS_LEFT_OUT] = known.uns[keys.VARIANTS_LEFT_OUT]
    if check_genotypes:
        check_reads_match(adata)
    return adata


def _changes_cpg(var: pd.DataFrame, fasta: str, headers: list[Header]) -> np.ndarray:
    reference = open_reference(fasta)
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
        rows = snp_rows(read_table(variants))
        for key in (key for key in (keys.REF, keys.ALT) if key in rows.details):
            if (row := rows.first_dissent(rows.details[key])) is not None:
                raise sites_disagree(rows.name(row), key, "two rows of the list")
        var, uns = rows.var(), {}
    layers = {keys.GENOTYPE: np.ones((1, len(var)), np.int8)}
    return new_anndata(None, pd.DataFrame(index=[UNNAMED]), var.copy(), layers=layers, uns=uns)


def _counted_columns(header: Header, places: Coordinates) -> np.ndarray:
    """Whether each SNP is on a contig of the file."""
    last_positions = places.last_positions()
    if not any(plain_contig(contig) in header.contigs for contig in last_positions):
        raise ValueError(
            f"{header.path} has none of the SNPs' contigs: {list(header.contigs.values())[:3]} "
            f"against {list(places.contigs[:3])}. Use the same genome build for both."
        )
    for contig, last in last_positions.items():
        length = header.lengths.get(plain_contig(contig), last)
        if last > length:
            raise ValueError(
                f"SNP {contig}:{last} lies beyond the {length} bases of its "
                f"contig in {header.path}. Use the same genome build for both."
            )
    known = np.array([plain_contig(contig) in header.contigs for contig in places.contigs])
    return known[places.loci // CONTIG_SPAN]


def _tally(batch: Batch, snps: _Snps, min_baseq: int) -> _Pile:
    hits = fragment_bases(batch, snps.places)
    kept = hits[hits["verdict"] == verdicts.KEPT]
    good = kept[kept["quality"] >= np.int64(min_baseq)]
    place, base = good["place"], good["base"]
    on_ref = place[(base == snps.ref[place]) | (base == SAME)]
    on_alt = place[(base == snps.alt[place])]
    left_out = Counter(verdicts.by_name(verdicts.count_verdicts(hits["verdict"])))
    left_out["low_baseq"] = len(kept) - len(good)
    left_out["other_allele"] = len(good) - len(on_ref) - len(on_alt)
    return _Pile(snps.columns[on_ref], snps.columns[on_alt], left_out)
