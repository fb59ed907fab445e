"""From alignments to each allele's reads, summed up by locus."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.progress import with_progress
from skmeth._kernels.allelic.reads import tally_reads
from skmeth._kernels.asm.states import HET
from skmeth._layout import keys
from skmeth._layout.allelic import Layers
from skmeth._layout.outputs import new_anndata
from skmeth._parameters import check_whole
from skmeth._warnings import warn_about_samples
from skmeth.io._alignments.allelic import assignment
from skmeth.io._alignments.allelic.gathering import Gatherer
from skmeth.io._alignments.allelic.loci import tile_table
from skmeth.io._alignments.allelic.plan import (
    FLANK,
    TILE_CPGS,
    Plan,
    named_regions,
    plan_haplotypes,
    plan_snps,
    read_rules,
    regions_of_names,
)
from skmeth.io._alignments.headers import Header, check_one_build, read_headers
from skmeth.io._alignments.methylation.genome import Genome
from skmeth.io._alignments.methylation.inputs import genotypes_by_file
from skmeth.io._alignments.methylation.rules import Rules, Trim
from skmeth.io._alignments.methylation.survey import survey_file
from skmeth.io._assemble import Sites, assemble, site_table
from skmeth.io._files import PathLike, Paths, existing
from skmeth.io._tables.intervals import read_intervals
from skmeth.io._tables.sheets import overlaid, with_sample_sheet
from skmeth.io._tables.table import Source
from skmeth.io._variants.genotypes import Genotypes, check_reads_match


def count_allelic_methylation(
    bams: Paths,
    variants: Genotypes | None = None,
    *,
    fasta: PathLike,
    regions: Source | None = None,
    flank: int = FLANK,
    tile_cpgs: int = TILE_CPGS,
    people: Mapping[str, str] | None = None,
    check_genotypes: bool = True,
    modification: str | Collection[str] | None = None,
    min_probability: float | None = None,
    trim: Trim = None,
    min_mapq: int = Rules.min_mapq,
    min_baseq: int = Rules.min_baseq,
    keep_duplicates: bool | None = None,
    proper_pairs: bool = True,
    spike_in: str | None = None,
    sites: Sites | None = None,
    obs: Source | None = None,
    n_jobs: int | None = -1,
) -> AnnData:
    """Sum up the methylation of each allele's reads, in bisulfite, EM-seq, nanopore or HiFi files.

    With ``variants``, the loci are SNPs, and a fragment goes to the allele that it carries; under
    bisulfite, only if its strand can tell. Homozygotes are counted too. Without, the loci are tiles
    of CpGs or ``regions``, and reads go by their HP tags. CpGs that SNPs destroy are left out.

    Parameters
    ----------
    bams : path, paths or {sample: path}
        BAM or CRAM files that are sorted by position, of the kinds that
        :func:`count_methylation` reads.
    variants : path, DataFrame or AnnData, optional
        As for :func:`read_genotypes`; they need not be phased. Give all the samples' SNPs, and
        choose among them with ``regions`` or ``sites``, so that all can mask CpGs.
    fasta : path
        The reference that the reads were aligned to.
    regions : path or DataFrame, optional
        Intervals, as in BED. With ``variants``, only the SNPs in them are counted. Without, each
        is a locus.
    flank : int, default=500
        A SNP's locus has the CpGs within this many bases.
    tile_cpgs : int, default=12
        The CpGs in a tile. Tiles overlap by half, and depend on the reference alone.
    people, check_genotypes
        As for :func:`count_alleles`.
    modification, min_probability, trim, spike_in
        As for :func:`count_methylation`.
    min_mapq, min_baseq, keep_duplicates, proper_pairs
        The same. ``min_baseq`` holds for the base at a SNP too, in any kind of read.
    sites : names or AnnData, optional
        The loci of an earlier count or a fit, to put these samples on.
    obs : path or DataFrame, optional
        As for :func:`read_bisulfite`.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Returns
    -------
    AnnData
        Samples x loci, in the layout of :doc:`allelic`: all ``regions`` or ``sites``, and else the
        loci with any reads. ``X`` has the fragments on both alleles, and ``layers["alt"]`` those
        on ALT or haplotype 2. Where phase blocks meet, a locus takes the one with the most
        fragments. ``obs`` is as from :func:`count_methylation`, and has for each reason the
        fragments that were ``unassigned_...``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> lines = ["@SQ SN:1 LN:4"]
    >>> lines += [f"r 0 1 1 60 4M * 0 0 {bases} IIII XG:Z:CT" for bases in ("ACGA", "ATGG")]
    >>> snps = pd.DataFrame({"chrom": ["1"], "pos": 4, "ref": "A", "alt": "G", "liver": "0/1"})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fasta, sam = pathlib.Path(folder, "a.fa"), pathlib.Path(folder, "liver.sam")
    ...     _ = fasta.write_text(">1\\nACGA\\n")
    ...     _ = sam.write_text("\\n".join(lines).replace(" ", "\\t"))
    ...     loci = count_allelic_methylation(sam, snps, fasta=fasta)
    >>> loci.X.tolist(), loci.layers["ref_100"].tolist(), loci.layers["alt_0"].tolist()
    ([[2]], [[1]], [[1]])
    """
    check_whole("flank", flank, 1, 2**31)
    check_whole("tile_cpgs", tile_cpgs, 1, 2**31)
    rules = read_rules(
        modification,
        min_probability=min_probability,
        trim=trim,
        min_mapq=min_mapq,
        min_baseq=min_baseq,
        keep_duplicates=keep_duplicates,
        proper_pairs=proper_pairs,
        spike_in=spike_in,
    )
    fasta = existing(fasta)
    headers = read_headers(bams, fasta)
    check_one_build(headers)
    sheet = with_sample_sheet(pd.DataFrame(index=[header.names[0] for header in headers]), obs)
    intervals = None if regions is None else named_regions(read_intervals(regions))
    if variants is None:
        if sites is not None:
            if regions is not None:
                raise ValueError("regions= and sites= both give the loci. Leave one out.")
            intervals = named_regions(regions_of_names(site_table(sites).index, "sites="))
        plan = plan_haplotypes(Genome(fasta, headers, n_jobs), rules, intervals, tile_cpgs)
        layers, notes = _count(headers, plan, n_jobs)
        return _of_haplotypes(layers, plan, intervals, _samples(notes, sheet, layers))

    genotypes = genotypes_by_file(variants, headers, people, sheet)
    plan = plan_snps(Genome(fasta, headers, n_jobs), rules, genotypes, intervals, sites, flank)
    layers, notes = _count(headers, plan, n_jobs)
    layers.named[keys.GENOTYPE][:] = genotypes.layers[keys.GENOTYPE][:, plan.loci.row]
    samples = _samples(genotypes.obs.join(notes.set_axis(sheet.index)), sheet, layers)
    kept = np.flatnonzero(layers.total.any(0) | (sites is not None))
    kept = kept[np.argsort(plan.loci.row[kept])]
    layers.keep(kept)
    var = genotypes.var.iloc[plan.loci.row[kept]].copy()
    adata = assemble(layers.total, layers.named, samples, var, sites, None)
    if check_genotypes:
        check_reads_match(adata)
    return adata


def _count(headers: list[Header], plan: Plan, n_jobs: int | None) -> tuple[Layers, pd.DataFrame]:
    """All files are checked before any is read whole."""
    surveys = [
        survey_file(header, plan.genome, plan.rules, n_jobs)
        for header in with_progress(headers, len(headers), "file")
    ]
    layers = Layers(len(headers), len(plan.loci.first))
    notes = []
    for sample, header in enumerate(with_progress(headers, len(headers), "file")):
        gatherer = Gatherer(header, surveys[sample], plan)
        for loci, calls, members in gatherer.finished_loci(n_jobs):
            layers.put(sample, loci, tally_reads(calls, members))
        untagged = gatherer.unassigned[assignment.UNTAGGED]
        if untagged and plan.within is None and not gatherer.done.any():
            raise ValueError(
                f"No read of {header.path} has an HP tag. Give its genotypes as variants=, or tag "
                "the reads with whatshap haplotag, longphase or HiPhase."
            )
        notes.append(gatherer.notes)
    return layers, pd.DataFrame(notes)


def _samples(notes: pd.DataFrame, sheet: pd.DataFrame, layers: Layers) -> pd.DataFrame:
    empty = layers.total.max(1) == 0
    if empty.all():
        reasons = notes.filter(regex=f"^({keys.LEFT_OUT_PREFIX}|{keys.UNASSIGNED_PREFIX})").sum()
        raise ValueError(
            "No locus has two fragments with an allele and a CpG in common; not counted: "
            f"{reasons[reasons > 0].to_dict()}. Check the genome build, the loci and the filters."
        )
    warn_about_samples(sheet.index[empty], "no reads on the alleles of any locus; see obs.")
    return overlaid(notes.astype({keys.FORMAT: "category"}).set_axis(sheet.index), sheet)


def _of_haplotypes(
    layers: Layers, plan: Plan, regions: pd.DataFrame | None, samples: pd.DataFrame
) -> AnnData:
    if regions is None:
        kept = np.flatnonzero(layers.total.any(0))
        var = tile_table(plan.loci, kept, plan.genome.axis)
    else:
        kept, var = np.full(len(regions), -1), regions
        kept[plan.loci.row] = np.arange(len(plan.loci.row))
    layers.keep(kept)
    layers.named[keys.GENOTYPE][layers.total > 0] = HET
    return new_anndata(layers.total, samples, var, layers=layers.named)
