"""Learn from a sample of a file's reads what kind it is, and how it is to be read."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skmeth._blocks.threads import in_threads
from skmeth._genome.contigs import plain_contig
from skmeth._genome.cytosines import MINUS, PLUS, UNSTATED
from skmeth._genome.reference import SAME_REFERENCE, check_holds
from skmeth._genome.spans import Spans
from skmeth._kernels.reads import ReadCalls, biased_ends, least_confidence
from skmeth._layout import keys
from skmeth._warnings import warn
from skmeth.io._alignments import verdicts
from skmeth.io._alignments.axis import Extent
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.methylation.bisulfite import BisulfiteCaller
from skmeth.io._alignments.methylation.comparison import compare, mend_strands
from skmeth.io._alignments.methylation.genome import Genome, Targets, are_cut_sites
from skmeth.io._alignments.methylation.mbias import calls_by_cycle, mbias_table
from skmeth.io._alignments.methylation.mm_tags import CERTAIN, codes_in
from skmeth.io._alignments.methylation.modifications import TagCaller, calls_only_cpgs
from skmeth.io._alignments.methylation.rules import Rules, letter_code, modified_base, trimmed_ends
from skmeth.io._alignments.records import ABSENT, IS_DUPLICATE, REVERSE, five_prime_ends
from skmeth.io._alignments.sampling import first_reads, sample_reads
from skmeth.io._calls.options import ANY_ON_CYTOSINE, METHYL

Caller: TypeAlias = BisulfiteCaller | TagCaller

BISULFITE, MODBAM = "bisulfite_bam", "modbam"

# These hold some 100,000 cytosines in CHH, which give a conversion rate to within 0.001.
_READS_COMPARED = 10_000
_MAX_MISLABELLED = 0.002  # such reads look wholly methylated, so levels are off by at most this
# Of aligned bases, old nanopore reads differ at under 10%, and a wrong reference at about 60%.
_MAX_DIFFERING = 0.25
_FEWEST_BASES = 50  # to judge a reference or a conversion by
# Under a quarter of CHH is methylated even in plants, and all of it looks so without conversion.
_MIN_CONVERSION = 0.5
_POOR_CONVERSION = 0.9
# In RRBS, most reads start at a cut site, or half with one mate or a sheared end. By chance, under
# a tenth do, even within CpG islands.
_MIN_AT_CUT = 0.25
_CLIPPED_AT_CUT = 3  # bases that trimming may have taken from a read's start
_MANY_DUPLICATES = 0.75  # sheared libraries seldom have so many, and amplicons nearly always
_MAX_BAD_TAGS = 0.5


class Survey(NamedTuple):
    caller: Caller
    format: str
    codes: list[str]  # that count as methylated; none for bisulfite
    notes: dict[str, object]  # for obs
    mbias: pd.DataFrame | None


class _Sample(NamedTuple):
    """Reads from all over a file."""

    header: Header
    batches: list[Batch]
    few: np.ndarray  # of those reads
    comparison: np.ndarray  # of the few with the genome


def survey_file(header: Header, genome: Genome, rules: Rules, n_jobs: int | None = 1) -> Survey:
    """Refuse a file that is of the wrong kind or genome, before any is read whole."""
    filters = Filters(rules.min_mapq, True, rules.proper_pairs)
    batches = sample_reads(header, genome.axis, filters, n_jobs)
    if not batches:
        raise ValueError(
            f"{header.path} has no aligned read that passes min_mapq={rules.min_mapq} and "
            f"proper_pairs={rules.proper_pairs}. Check that it is aligned, or relax those."
        )
    extent = Extent(genome.axis, header)
    n_converted = n_tagged = 0
    for batch in batches:
        extent.add(batch.reads)
        n_converted += int((batch.reads["strand"] != UNSTATED).sum())
        n_tagged += int((batch.reads["mm_at"] != ABSENT).sum())
    check_holds(genome.name, genome.lengths, extent.last_positions(), header.path)
    if not (n_converted or n_tagged):
        raise ValueError(
            f"{header.path} has neither the strand tags of a bisulfite aligner (XG, YD or ZS) nor "
            "MM and ML tags. Align converted reads with Bismark, DRAGEN, bwa-meth, BISCUIT or "
            "BSMAP; for long reads, keep the tags with samtools fastq -T MM,ML and minimap2 -y."
        )
    sample = _compared(header, batches, genome, n_jobs)
    _check_reference(sample, genome)
    learn = _of_tags if n_tagged > n_converted else _of_bisulfite
    return learn(sample, genome, rules, n_jobs)


def _compared(
    header: Header, batches: list[Batch], genome: Genome, n_jobs: int | None = 1
) -> _Sample:
    stride = max(sum(len(batch.reads) for batch in batches) // _READS_COMPARED, 1)
    few = [Batch(batch.data, batch.reads[::stride].copy()) for batch in batches]
    comparison = np.concatenate(list(in_threads(partial(compare, bases=genome.bases), few, n_jobs)))
    return _Sample(header, batches, np.concatenate([batch.reads for batch in few]), comparison)


def _check_reference(sample: _Sample, genome: Genome) -> None:
    aligned, differing = (sample.comparison[key].sum() for key in ("aligned", "differing"))
    if aligned >= _FEWEST_BASES and differing > _MAX_DIFFERING * aligned:
        raise ValueError(
            f"{genome.name} contradicts {sample.header.path}: {differing / aligned:.0%} of the "
            f"reads' bases differ from it. {SAME_REFERENCE}."
        )


def _notes(trim: np.ndarray, *, is_digest: bool) -> dict[str, object]:
    return {keys.RRBS: is_digest, **dict(zip(keys.TRIMMED, trim.ravel().tolist(), strict=True))}


def _of_bisulfite(sample: _Sample, genome: Genome, rules: Rules, n_jobs: int | None) -> Survey:
    path = sample.header.path
    if not {METHYL, ANY_ON_CYTOSINE} & set(map(letter_code, rules.modifications or [METHYL])):
        raise ValueError(
            f"{path} has bisulfite reads, which cannot give modification={rules.modifications}. "
            "Leave that out."
        )
    mislabelled = mend_strands(sample.few, sample.comparison) / len(sample.few)
    conversion = _checked_conversion(sample, genome, rules)
    is_digest = _share_at_cut_sites(sample.few, genome) > _MIN_AT_CUT
    keep_duplicates = is_digest if rules.keep_duplicates is None else rules.keep_duplicates
    duplicates = np.mean(sample.few["flag"] & IS_DUPLICATE > 0)
    if rules.keep_duplicates is None and not is_digest and duplicates > _MANY_DUPLICATES:
        warn(
            f"{duplicates:.0%} of the reads of {path} are flagged as duplicates, and are left out. "
            "If they are of amplicons or a digest, give keep_duplicates=True; else False."
        )
    untrimmed = BisulfiteCaller(
        Filters(rules.min_mapq, keep_duplicates, rules.proper_pairs),
        rules.min_baseq,
        trim=trimmed_ends(0),
        mates=rules.mates,
        mask_snps=rules.mask_snps,
        drop_filled_in=is_digest and rules.trim is None,
        check_strands=mislabelled > _MAX_MISLABELLED,
        bases=genome.bases,
    )
    cpgs = genome.cpgs_under([batch.reads for batch in sample.batches])
    by_cycle = partial(calls_by_cycle, caller=untrimmed, cpgs=cpgs)
    parts = in_threads(by_cycle, sample.batches, n_jobs)
    calls = ReadCalls(*map(np.concatenate, zip(*parts, strict=True)))
    trim = (
        biased_ends(calls, is_digest=is_digest) if rules.trim is None else trimmed_ends(rules.trim)
    )
    notes = {keys.CONVERSION: conversion, **_notes(trim, is_digest=is_digest)}
    return Survey(replace(untrimmed, trim=trim), BISULFITE, [], notes, mbias_table(calls, trim))


def _checked_conversion(sample: _Sample, genome: Genome, rules: Rules) -> float:
    path = sample.header.path
    if rules.spike_in is not None:
        sample = _spike_in(sample.header, genome, rules)
    own = sample.few["strand"][:, None] == [PLUS, MINUS]
    total = sample.comparison["chh"][own].sum()
    if total < _FEWEST_BASES:
        return np.nan
    conversion = sample.comparison["chh_converted"][own].sum() / total
    found = f"{conversion:.0%} of its cytosines in CHH read as T"
    if conversion < _MIN_CONVERSION:
        raise ValueError(
            f"{path} was not converted: only {found}. Give bisulfite or EM-seq reads. Those of "
            "TAPS and 5-base kits, which convert the methylated cytosines, are not supported."
        )
    if conversion < _POOR_CONVERSION:
        warn(
            f"{path} may be poorly converted, which inflates every level: only {found}. If these "
            "are methylated, as in plants and neurons, name an unmethylated contig as spike_in=."
        )
    return float(conversion)


def _spike_in(header: Header, genome: Genome, rules: Rules) -> _Sample:
    """The reads of the unmethylated contig."""
    contig = plain_contig(rules.spike_in)
    if contig not in header.contigs or contig not in genome.lengths:
        raise ValueError(
            f"spike_in={rules.spike_in!r} is not a contig of both {header.path} and {genome.name}."
        )
    number = [genome.axis.numbers[contig]]
    start = genome.axis.origins[number]
    within = Spans(start, start + genome.axis.lengths[number])
    filters = Filters(rules.min_mapq, True, rules.proper_pairs)
    batches = first_reads(header, genome.axis, filters, within)
    if not batches:
        raise ValueError(f"{header.path} has no read on spike_in={rules.spike_in!r}. Leave it out.")
    sample = _compared(header, batches, genome)
    mend_strands(sample.few, sample.comparison)
    return sample


def _share_at_cut_sites(reads: np.ndarray, genome: Genome) -> float:
    start, _ = five_prime_ends(reads)
    reverse = reads["flag"] & REVERSE > 0
    # A read begins with the last three bases of the site.
    whole = np.where(reverse, start - 3, start - 1)
    window = genome.bases.around(whole, _CLIPPED_AT_CUT, 3 + _CLIPPED_AT_CUT)
    at_cut = np.zeros(len(reads), bool)
    for clipped in range(_CLIPPED_AT_CUT + 1):
        first = _CLIPPED_AT_CUT + np.where(reverse, clipped, -clipped)
        at_cut |= are_cut_sites(np.take_along_axis(window, first[:, None] + np.arange(4), axis=1))
    return float(at_cut.mean())


def _of_tags(sample: _Sample, genome: Genome, rules: Rules, n_jobs: int | None) -> Survey:
    path, batches = sample.header.path, sample.batches
    marks = codes_in(batches)
    default = ANY_ON_CYTOSINE if ANY_ON_CYTOSINE in marks and METHYL not in marks else METHYL
    asked = list(dict.fromkeys(map(letter_code, rules.modifications or [default])))
    found = [code for code in asked if code in marks]
    if not found:
        raise ValueError(
            f"{path} has no calls of the modification {asked}: its MM tags have {sorted(marks)}. "
            "Ask for what it has with modification=."
        )
    has_ml = any((batch.reads["ml_at"] != ABSENT).any() for batch in batches)
    if not has_ml and rules.min_probability != 0:
        raise ValueError(
            f"{path} has MM tags but no ML tags, so every base that a basecaller lists would count "
            "as modified. Keep both with samtools fastq -T MM,ML; or, if its MM tags list only the "
            "modified bases, give min_probability=0."
        )
    caller = TagCaller(
        Filters(rules.min_mapq, bool(rules.keep_duplicates), rules.proper_pairs),
        asked,
        min_probability=0,
        trim=trimmed_ends(rules.trim),
        merge_strands=rules.merge_strands,
        mask_snps=rules.mask_snps,
        only_cpgs=False,
    )
    on_cytosine = modified_base(asked) == "C"
    if on_cytosine and all(marks[code] == {""} for code in found):  # as in early HiFi files
        caller = replace(caller, only_cpgs=calls_only_cpgs(batches, caller, genome))
    cpgs = genome.cpgs_under([batch.reads for batch in batches]) if on_cytosine else None
    weigh = partial(_confidence, caller=caller, genome=genome, cpgs=cpgs)
    confidence = np.concatenate(list(in_threads(weigh, batches, n_jobs)))
    _check_tags(path, np.concatenate([batch.reads["verdict"] for batch in batches]))
    least = least_confidence(confidence) if rules.min_probability is None else rules.min_probability
    notes = {keys.MIN_PROBABILITY: float(least), **_notes(caller.trim, is_digest=False)}
    return Survey(replace(caller, min_probability=least), MODBAM, found, notes, None)


def _confidence(
    batch: Batch, caller: TagCaller, genome: Genome, cpgs: Targets | None
) -> np.ndarray:
    """Of the calls at all CpGs, or at all of another base, so that no choice of sites moves it."""
    spans = Spans.joining(batch.reads["start"], batch.reads["end"])
    targets = cpgs or genome.targets(modified_base(caller.codes), None, spans)
    hits, odds = caller.weighed_calls(batch, targets)
    return odds["confidence"][hits["verdict"] <= verdicts.METHYLATED] / CERTAIN


def _check_tags(path: str, verdict: np.ndarray) -> None:
    bad, good = (verdict == verdicts.BAD_TAGS).sum(), (verdict == verdicts.KEPT).sum()
    if bad > _MAX_BAD_TAGS * (bad + good):
        raise ValueError(
            f"The MM and ML tags of {path} do not fit {bad} of {bad + good} reads. If those were "
            "trimmed or hard-clipped after basecalling, align them whole, or use modkit repair."
        )
