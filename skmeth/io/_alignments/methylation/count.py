"""From alignments to counts of methylated reads."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.progress import with_progress
from skmeth._genome.cytosines import BOTH, CG, MINUS, Cytosines
from skmeth._genome.reference import check_holds
from skmeth._genome.spans import Spans
from skmeth._kernels.loops import loop
from skmeth._layout import keys
from skmeth.io._alignments import verdicts
from skmeth.io._alignments.axis import Axis, Extent
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.headers import Header, check_one_build, read_headers
from skmeth.io._alignments.methylation import snps
from skmeth.io._alignments.methylation.genome import Genome, Targets
from skmeth.io._alignments.methylation.inputs import (
    check_alleles,
    check_sites,
    genotypes_by_file,
    wanted_spans,
)
from skmeth.io._alignments.methylation.rules import Rules, Trim, modified_base
from skmeth.io._alignments.methylation.survey import Caller, Survey, survey_file
from skmeth.io._alignments.verdicts import METHYLATED, MUTATED, UNMETHYLATED
from skmeth.io._alignments.walk import walk
from skmeth.io._assemble import Sites
from skmeth.io._calls.options import wanted_contexts, wanted_modifications
from skmeth.io._calls.parse import Calls
from skmeth.io._calls.stack import stack_calls, wanted_sites
from skmeth.io._files import PathLike, Paths, existing
from skmeth.io._tables.sheets import overlaid, with_sample_sheet
from skmeth.io._tables.table import Source
from skmeth.io._variants.genotypes import Genotypes
from skmeth.io._writers.zarr import check_replaceable

_REASONS = verdicts.NAMES[verdicts.SECONDARY :]


class _Plan(NamedTuple):
    """What is counted in every file."""

    genome: Genome
    rules: Rules
    targets: Targets
    within: Spans | None
    absorbed: np.ndarray  # whether each target is merged into the one before it


def count_methylation(
    bams: Paths,
    fasta: PathLike,
    *,
    context: str | Collection[str] | None = "CG",
    modification: str | Collection[str] | None = None,
    merge_strands: bool = False,
    regions: Source | None = None,
    variants: Genotypes | None = None,
    people: Mapping[str, str] | None = None,
    mask_snps: bool = True,
    min_probability: float | None = None,
    trim: Trim = None,
    mates: str = "better",
    min_mapq: int = Rules.min_mapq,
    min_baseq: int = Rules.min_baseq,
    keep_duplicates: bool | None = None,
    proper_pairs: bool = True,
    spike_in: str | None = None,
    sites: Sites | None = None,
    obs: Source | None = None,
    store: PathLike | None = None,
    n_jobs: int | None = -1,
) -> AnnData:
    """Count methylation in bisulfite, EM-seq, nanopore or HiFi alignments. A fragment counts once.

    Parameters
    ----------
    bams : path, paths or {sample: path}
        BAM, CRAM or SAM files, from Bismark, DRAGEN, bwa-meth, BISCUIT or BSMAP, or with MM and ML
        tags. They are sorted, or as the aligner wrote them. An index only speeds up ``regions``.
    fasta : path
        The reference that the reads were aligned to.
    context, modification, merge_strands, regions
        As for :func:`read_bisulfite`. Only cytosines have a context.
    variants : path, DataFrame or AnnData, optional
        As for :func:`read_genotypes`. A sample has no reads at a site that its SNPs destroy.
    people : mapping, optional
        As for :func:`count_alleles`.
    mask_snps : bool, default=True
        Leave out a read's call where its own bases break the CpG, and a site where bisulfite reads
        of the other strand show a T.
    min_probability : float, optional
        The least confidence of a call in ML; 0 keeps all. By default, each file's most doubtful
        tenth of calls is left out.
    trim : int or four of them, optional
        The bases to leave out at the start and the end of read 1, then of read 2. By default, in
        bisulfite reads, those that are found to be biased, and those that RRBS fills in.
    mates : {"better", "first", "bismark"}, default="better"
        Where mates overlap, take the better base; or read 1, as DRAGEN does. Bismark also
        leaves out any part of read 2 that lies before the start of read 1.
    min_mapq, min_baseq : int, default=10
        The second is for bisulfite. Reads without base qualities pass it.
    keep_duplicates : bool, optional
        Count reads that are flagged as duplicates. By default, only in RRBS libraries.
    proper_pairs : bool, default=True
        Leave out paired reads that are not flagged as proper pairs.
    spike_in : str, optional
        An unmethylated contig, such as lambda or a plastid, on which to measure the conversion.
    sites, obs, store
        As for :func:`read_bisulfite`.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Returns
    -------
    AnnData
        As from :func:`read_bisulfite`. ``obs`` has for each reason the calls ``left_out_...``,
        the bases ``trimmed_...``, whether the library is ``rrbs``, and its ``conversion`` or its
        ``min_probability``. ``uns["mbias"]`` has the levels along bisulfite reads.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> lines = ["@SQ SN:1 LN:4"]
    >>> lines += [f"r 0 1 1 60 4M * 0 0 {bases} IIII XG:Z:CT" for bases in ("ACGA", "ATGA")]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fasta, sam = pathlib.Path(folder, "a.fa"), pathlib.Path(folder, "liver.sam")
    ...     _ = fasta.write_text(">1\\nACGA\\n")
    ...     _ = sam.write_text("\\n".join(lines).replace(" ", "\\t"))
    ...     cpgs = count_methylation(sam, fasta=fasta)
    >>> cpgs.var_names.tolist(), cpgs.X.tolist(), cpgs.layers["mc"].tolist()
    (['1:2'], [[2]], [[1]])
    """
    rules = Rules(
        modifications=wanted_modifications(modification),
        merge_strands=merge_strands,
        mask_snps=mask_snps,
        min_probability=min_probability,
        trim=trim,
        mates=mates,
        min_mapq=min_mapq,
        min_baseq=min_baseq,
        keep_duplicates=keep_duplicates,
        proper_pairs=proper_pairs,
        spike_in=spike_in,
    )
    contexts = wanted_contexts(context)
    if variants is not None and not mask_snps:
        raise ValueError("variants= serves to mask SNPs, and mask_snps=False. Leave one out.")
    if store is not None:
        check_replaceable(store)
    fasta = existing(fasta)
    headers = read_headers(bams, fasta)
    check_one_build(headers)
    samples = with_sample_sheet(pd.DataFrame(index=[header.names[0] for header in headers]), obs)
    wanted = None if sites is None else wanted_sites(sites)
    within = wanted_spans(Axis(headers), regions, wanted)
    genotypes = None if variants is None else genotypes_by_file(variants, headers, people, samples)

    genome = Genome(fasta, headers, n_jobs)
    if genotypes is not None:
        check_alleles(genotypes.var, genome)
        samples = overlaid(pd.DataFrame(genotypes.obs), samples)
    targets = genome.targets(modified_base(rules.modifications), contexts, within)
    surveys = [
        survey_file(each, genome, rules, n_jobs)
        for each in with_progress(headers, len(headers), "file")
    ]
    if not len(targets.strand):
        place = "" if within is None else " in regions= or sites="
        raise ValueError(
            f"{fasta} has no base{place} of the kind to be counted, on the contigs of "
            f"{headers[0].path}. Use the same genome build for all, and not a converted copy."
        )
    absorbed = (targets.context == CG) & (targets.strand == MINUS) & bool(merge_strands)
    if wanted is not None and regions is None:
        check_sites(wanted, genome, targets.places.at[~absorbed])
    plan = _Plan(genome, rules, targets, within, absorbed)

    def counted() -> Iterator[Calls]:
        for j, header in enumerate(with_progress(headers, len(headers), "file")):
            lost = np.zeros(len(targets.strand), bool)
            if genotypes is not None:
                carried = genotypes.layers[keys.GENOTYPE][j] > 0
                lost = snps.listed(genome, targets, genotypes.var, carried)
            yield _count_file(header, surveys[j], plan, lost, n_jobs)

    uns = _curves(surveys, samples.index)
    return stack_calls(counted(), samples, wanted, store, agreement=None, uns=uns)


def _curves(surveys: list[Survey], samples: pd.Index) -> dict[str, object]:
    curves = {name: each.mbias for name, each in zip(samples, surveys, strict=True)}
    curves = {name: curve for name, curve in curves.items() if curve is not None}
    if not curves:
        return {}
    table = pd.concat(curves, names=[keys.SAMPLE]).reset_index(level=0).reset_index(drop=True)
    return {keys.MBIAS: table.astype({keys.SAMPLE: "category"})}


def _count_file(
    header: Header, survey: Survey, plan: _Plan, lost: np.ndarray, n_jobs: int | None
) -> Calls:
    genome, targets = plan.genome, plan.targets
    counts = np.zeros((len(targets.strand), MUTATED + 1), np.int32)
    totals = np.zeros(len(verdicts.NAMES), np.int64)
    extent = Extent(genome.axis, header)
    tally = partial(_tally, caller=survey.caller, targets=targets)
    filters = survey.caller.filters
    for reads, hits in walk(header, genome.axis, tally, filters, within=plan.within, n_jobs=n_jobs):
        extent.add(reads)
        _add(hits, counts, totals)
    check_holds(genome.name, genome.lengths, extent.last_positions(), header.path)

    if plan.rules.mask_snps:
        lost = lost | snps.shown_by_reads(targets, counts)
    methylated = counts[:, METHYLATED]
    total = counts[:, UNMETHYLATED] + methylated
    totals[verdicts.SNP] += total[lost].sum()
    total[lost] = methylated[lost] = 0
    left_out = {reason: n for reason, n in verdicts.by_name(totals).items() if reason in _REASONS}
    if plan.within is None and not total.any():
        raise ValueError(
            f"No read of {header.path} gives a call; left out: {dict(+Counter(left_out))}. Check "
            "the filters, context= and the reference, or leave the file out."
        )

    strand = targets.strand
    if plan.rules.merge_strands:
        second = np.flatnonzero(plan.absorbed & (total > 0))
        for values in (total, methylated):
            values[second - 1] += values[second]
        total[second] = 0
        strand = np.where(targets.context == CG, np.int8(BOTH), strand)
    covered = np.flatnonzero(total)
    if plan.within is not None:
        covered = covered[plan.within.hold(targets.places.at[covered])]
    return Calls(
        header.path,
        genome.axis.coordinates(targets.places.at[covered]),
        methylated[covered],
        total[covered],
        Cytosines(strand[covered], targets.context[covered]),
        survey.format,
        approximate=False,
        modifications=survey.codes,
        styles=Counter(),
        notes=survey.notes | {keys.LEFT_OUT_PREFIX + reason: n for reason, n in left_out.items()},
    )


def _tally(batch: Batch, caller: Caller, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    return batch.reads, caller.calls(batch, targets)


@loop
def _add(hits: np.ndarray, counts: np.ndarray, totals: np.ndarray) -> None:
    for hit in hits:
        totals[hit.verdict] += 1
        if hit.verdict <= MUTATED:
            counts[hit.place, hit.verdict] += 1
