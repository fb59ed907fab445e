"""Learn from a sample of a file's reads what kind it is, and how it is to be read."""

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skmeth._genome.cytosines import MINUS, PLUS, UNSTATED
from skmeth._genome.reference import SAME_REFERENCE, check_holds
from skmeth._kernels.reads import biased_ends, least_confidence
from skmeth._layout import keys
from skmeth._warnings import warn
from skmeth.io._alignments import verdicts
from skmeth.io._alignments.axis import Extent, Spans
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.methylation.bisulfite import CUT_SITES, BisulfiteCaller
from skmeth.io._alignments.methylation.comparison import compare, mend_strands
from skmeth.io._alignments.methylation.genome import Genome
from skmeth.io._alignments.methylation.mbias import calls_by_cycle, mbias_table
from skmeth.io._alignments.methylation.modifications import (
    CERTAIN,
    TagCaller,
    calls_only_cpgs,
    codes_in,
)
from skmeth.io._alignments.methylation.rules import Rules, letter_code, modified_base, trimmed_ends
from skmeth.io._alignments.records import ABSENT, IS_DUPLICATE, REVERSE, five_prime_ends
from skmeth.io._alignments.sampling import sample_reads
from skmeth.io._alignments.walk import Batch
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
_READS_FOR_CODES = 20  # of each batch


class Survey(NamedTuple):
    caller: Caller
    format: str
    codes: list[str]  # that count as methylated; none for bisulfite
    notes: dict[str, object]  # for obs
    mbias: pd.DataFrame | None


def survey_file(header: Header, genome: Genome, rules: Rules) -> Survey:
    """Refuse a file that is of the wrong kind or genome, before any is read whole."""
    filters = Filters(rules.min_mapq, True, rules.proper_pairs)
    batches = sample_reads(header, genome.axis, filters)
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
    step = max(sum(len(batch.reads) for batch in batches) // _READS_COMPARED, 1)
    few = [Batch(batch.data, batch.reads[::step].copy()) for batch in batches]
    counts = np.concatenate([compare(batch, genome.bases) for batch in few])
    _check_reference(header.path, genome, counts)
    if n_tagged > n_converted:
        return _of_tags(header.path, batches, genome, rules)
    compared = np.concatenate([batch.reads for batch in few])
    return _of_bisulfite(header.path, batches, genome, rules, compared, counts)


def _check_reference(path: str, genome: Genome, counts: np.ndarray) -> None:
    aligned, differing = counts["aligned"].sum(), counts["differing"].sum()
    if aligned >= _FEWEST_BASES and differing > _MAX_DIFFERING * aligned:
        raise ValueError(
            f"{genome.name} contradicts {path}: {differing / aligned:.0%} of the reads' bases "
            f"differ from it. {SAME_REFERENCE}."
        )


def _conversion(path: str, strand: np.ndarray, counts: np.ndarray) -> float:
    """The share of cytosines in CHH that read as T, on each read's own strand."""
    own = strand[:, None] == [PLUS, MINUS]
    total = counts["chh"][own].sum()
    if total < _FEWEST_BASES:
        return np.nan
    conversion = counts["chh_converted"][own].sum() / total
    found = f"{conversion:.0%} of its cytosines in CHH read as T"
    if conversion < _MIN_CONVERSION:
        raise ValueError(
            f"{path} was not converted: only {found}. Give bisulfite or EM-seq reads. Those of "
            "TAPS and 5-base kits, which convert the methylated cytosines, are not supported."
        )
    if conversion < _POOR_CONVERSION:
        warn(
            f"{path} may be poorly converted: only {found}. Unless this tissue methylates CHH, as "
            "plants' and neurons do, its levels are too high."
        )
    return float(conversion)


def _of_bisulfite(
    path: str,
    batches: list[Batch],
    genome: Genome,
    rules: Rules,
    reads: np.ndarray,
    counts: np.ndarray,
) -> Survey:
    """``reads`` are a few from the batches, and ``counts`` their comparison with the genome."""
    if not {METHYL, ANY_ON_CYTOSINE} & set(map(letter_code, rules.modifications or [METHYL])):
        raise ValueError(
            f"{path} has bisulfite reads, which cannot give modification={rules.modifications}. "
            "Leave that out."
        )
    mislabelled = mend_strands(reads, counts) / len(reads)
    conversion = _conversion(path, reads["strand"], counts)
    is_digest = _share_at_cut_sites(reads, genome) > _MIN_AT_CUT
    keep_duplicates = is_digest if rules.keep_duplicates is None else rules.keep_duplicates
    duplicates = np.mean(reads["flag"] & IS_DUPLICATE > 0)
    if rules.keep_duplicates is None and not is_digest and duplicates > _MANY_DUPLICATES:
        warn(
            f"{duplicates:.0%} of the reads of {path} are flagged as duplicates, and are left out. "
            "If they are of amplicons or a digest, give keep_duplicates=True; else False."
        )
    filters = Filters(rules.min_mapq, keep_duplicates, rules.proper_pairs)
    untrimmed = BisulfiteCaller(
        filters,
        rules.min_baseq,
        trim=trimmed_ends(0),
        first_mate=rules.mates == "first",
        mask_snps=rules.mask_snps,
        drop_filled_in=is_digest and rules.trim is None,
        check_strands=mislabelled > _MAX_MISLABELLED,
        genome=genome.bases,
    )
    calls = calls_by_cycle(batches, untrimmed, genome.cpgs)
    trim = (
        biased_ends(calls, is_digest=is_digest) if rules.trim is None else trimmed_ends(rules.trim)
    )
    notes: dict[str, object] = {keys.CONVERSION: conversion, keys.RRBS: is_digest}
    notes |= dict(zip(keys.TRIMMED, trim.ravel().tolist(), strict=True))
    return Survey(replace(untrimmed, trim=trim), BISULFITE, [], notes, mbias_table(calls, trim))


def _share_at_cut_sites(reads: np.ndarray, genome: Genome) -> float:
    start, _ = five_prime_ends(reads)
    reverse = reads["flag"] & REVERSE > 0
    at_cut = np.zeros(len(reads), bool)
    for clipped in range(_CLIPPED_AT_CUT + 1):
        # A read begins with the last three bases of the site.
        first = np.where(reverse, start - 3 + clipped, start - 1 - clipped)
        at_cut |= np.isin(genome.around(first, 0, 3).view("S4")[:, 0], CUT_SITES)
    return float(at_cut.mean())


def _of_tags(path: str, batches: list[Batch], genome: Genome, rules: Rules) -> Survey:
    found = set().union(*(codes_in(batch, _READS_FOR_CODES) for batch in batches))
    default = ANY_ON_CYTOSINE if ANY_ON_CYTOSINE in found and METHYL not in found else METHYL
    asked = dict.fromkeys(map(letter_code, rules.modifications or [default]))
    codes = [code for code in asked if code in found]
    if not codes:
        raise ValueError(
            f"{path} has no calls of the modification {list(asked)}: its MM tags have "
            f"{sorted(found)}. Ask for what it has with modification=."
        )
    base = modified_base(codes)
    caller = TagCaller(
        Filters(rules.min_mapq, bool(rules.keep_duplicates), rules.proper_pairs),
        codes,
        min_probability=0,
        merge_strands=rules.merge_strands,
        mask_snps=rules.mask_snps,
        only_cpgs=False,
    )
    if base == "C":
        caller = replace(caller, only_cpgs=calls_only_cpgs(batches, caller, genome))
    confidence, verdict = [], []
    for batch in batches:
        spans = Spans.joining(batch.reads["start"], batch.reads["end"])
        targets = genome.cpgs if base == "C" else genome.targets(base, None, spans)
        hits, odds = caller.weighed_calls(batch, targets)
        confidence.append(odds["confidence"][hits["verdict"] <= verdicts.METHYLATED])
        verdict.append(batch.reads["verdict"])
    n = verdicts.count_verdicts(np.concatenate(verdict))
    if n[verdicts.BAD_TAGS] > _MAX_BAD_TAGS * (n[verdicts.BAD_TAGS] + n[verdicts.KEPT]):
        raise ValueError(
            f"The MM and ML tags of {path} do not fit its reads: {n[verdicts.BAD_TAGS]} were "
            f"checked and failed, and {n[verdicts.KEPT]} passed. If the reads were trimmed or "
            "hard-clipped after basecalling, align the whole reads, or use modkit repair."
        )
    least = rules.min_probability
    if least is None:
        least = least_confidence(np.concatenate(confidence) / CERTAIN)
    notes: dict[str, object] = {keys.MIN_PROBABILITY: float(least)}
    return Survey(replace(caller, min_probability=least), MODBAM, codes, notes, None)
