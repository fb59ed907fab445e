"""One file of methylation calls, as the sites that were asked for."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skmeth._genome.contigs import naming_style
from skmeth._genome.coordinates import ContigNumbers, Coordinates
from skmeth._genome.cytosines import (
    BOTH,
    CG,
    CONTEXTS,
    MINUS,
    UNSTATED,
    Cytosines,
    in_contexts,
)
from skmeth._genome.intervals import covers
from skmeth.io._calls.columns import Columns, haplotype_of, modification_code, split_groups
from skmeth.io._calls.options import ANY_ON_CYTOSINE, METHYL, ON_CYTOSINE, Options
from skmeth.io._calls.recognise import CallFile, recognise
from skmeth.io._calls.reference_check import ReferenceCheck

_SITES_TO_TELL = 1000  # from this many, a file's spacing and its levels show what it is


class Rows(NamedTuple):
    loci: np.ndarray
    methylated: np.ndarray
    total: np.ndarray
    strand: np.ndarray
    context: np.ndarray
    modification: np.ndarray  # a position among those asked for

    def take(self, chosen: np.ndarray) -> "Rows":
        return Rows(*(values[chosen] for values in self))


class Calls(NamedTuple):
    """One file's covered sites, by ascending locus."""

    path: str
    places: Coordinates
    methylated: np.ndarray
    total: np.ndarray
    cytosines: Cytosines
    format: str
    approximate: bool
    modifications: list[str]  # the codes that were read; none if the format has no codes
    styles: Counter[str]  # rows, also outside the regions, by the way their contig is named
    notes: Mapping[str, object]  # more for obs


def read_calls(path: str, options: Options) -> Calls:
    file = recognise(path, options)
    parser = _Parser(file, options)
    batches = file.text.batches(file.form.columns, header=file.has_header)
    parts = [parser.parse(Columns(file, batch)) for batch in batches]
    rows = Rows(*(np.concatenate(each) for each in zip(*parts, strict=True)))
    del parts
    parser.finish()
    if not (rows.loci[1:] > rows.loci[:-1]).all():
        rows = _one_row_each(file, Coordinates(parser.contigs.names, rows.loci), rows)
    if options.merge_strands:
        rows.strand[in_contexts(rows.context, [CG]) & (rows.strand != UNSTATED)] = BOTH
    _check_complete(file, rows, options)
    return Calls(
        path,
        Coordinates(parser.contigs.names, rows.loci),
        rows.methylated,
        rows.total,
        Cytosines(rows.strand, rows.context),
        file.form.name,
        approximate=bool(rows.total.max(initial=0) > file.form.exact_up_to),
        modifications=[code for code in parser.codes if code in parser.codes_seen],
        styles=parser.styles,
        notes={},
    )


class _Parser:
    """Takes a file's batches in turn, and keeps what is needed to judge the file as a whole."""

    def __init__(self, file: CallFile, options: Options) -> None:
        self.file = file
        self.path = file.text.path
        self.options = options
        self.codes = _choose_modifications(file, options.modifications)
        self.haplotype = _choose_haplotype(file, options.haplotype)
        self.contigs = ContigNumbers()
        self.codes_seen: set[str] = set()
        self.styles: Counter[str] = Counter()
        self.n_rows = 0
        self.check: ReferenceCheck | None = None
        if options.reference is not None and ON_CYTOSINE.issuperset(self.codes):
            self.check = ReferenceCheck(options.reference)

    def parse(self, columns: Columns) -> Rows:
        self.n_rows += columns.n_rows
        if self.file.form.group is not None:
            columns = split_groups(columns)
        chrom = columns.contigs()
        places = self.contigs.number(chrom, columns.positions())
        methylated, total = columns.counts(check_level=self.options.format is None)
        modification = columns.modifications(self.codes)
        keep = (total > 0) & (modification >= 0)
        keep &= columns.on_track(self.haplotype, only=self.haplotype != self.options.haplotype)
        strand, context = self._cytosines(columns, places, total * keep)
        if self.options.contexts is not None:
            keep &= in_contexts(context, self.options.contexts)

        per_contig = np.bincount(chrom.codes[keep], minlength=len(chrom.categories))
        for name, n in zip(chrom.categories, per_contig, strict=True):
            self.styles[naming_style(name)] += int(n)
        if self.file.form.code is not None:
            self.codes_seen.update(self.codes[i] for i in np.unique(modification[keep]))

        loci = places.loci
        if self.options.merge_strands:
            loci = loci - ((strand == MINUS) & in_contexts(context, [CG]))
        if self.options.regions is not None:
            keep &= covers(self.options.regions, Coordinates(places.contigs, loci))
        counts = methylated.astype(np.int32), total.astype(np.int32)
        rows = Rows(loci, *counts, strand, context, modification)
        return rows if keep.all() else rows.take(keep)

    def _cytosines(self, columns: Columns, places: Coordinates, reads: np.ndarray) -> Cytosines:
        """What the file states, and else what the reference does."""
        strand = columns.strands()
        context = columns.contexts(strand)
        if self.check is not None:
            return self.check.complete(Cytosines(strand, context), places, reads)
        if self.options.merge_strands and (strand == UNSTATED).any():
            raise ValueError(f"{self.path} does not give strands, so merging them needs fasta=.")
        if self.options.contexts not in (None, [CG]) and (context == UNSTATED).any():
            raise ValueError(
                f"{self.path} does not give contexts, so choosing among them needs fasta=."
            )
        return Cytosines(strand, context)

    def finish(self) -> None:
        if self.check is not None:
            self.check.judge(self.path)
        if self.styles.total():
            return
        contexts = [CONTEXTS[i].replace("CG", "CpG") for i in self.options.contexts or ()]
        asked = ["of the context"] if contexts else []
        if self.file.form.code is not None:
            found = sorted(_opening_codes(self.file))
            asked.append(f"of the modification {self.codes} (its first rows have {found})")
        if self.file.form.haplotype is not None:
            asked.append("on the haplotype")
        kind = f"{'/'.join(contexts)} reads".strip()
        raise ValueError(
            f"{self.path} holds no {kind}: none of its {self.n_rows} rows is "
            f"{' and '.join(['covered', *asked])}. Ask for what it has, or leave the file out."
        )


def _opening_codes(file: CallFile) -> set[str]:
    column = file.form.code
    return set() if column is None else {modification_code(row[column]) for row in file.opening}


def _choose_modifications(file: CallFile, wanted: list[str] | None) -> list[str]:
    if wanted is None:
        found = _opening_codes(file)
        return [ANY_ON_CYTOSINE] if ANY_ON_CYTOSINE in found and METHYL not in found else [METHYL]
    if file.form.code is None and not {METHYL, ANY_ON_CYTOSINE} & set(wanted):
        raise ValueError(
            f"{file.text.path} is in the {file.form.name} format, which has no codes, so cannot "
            f"give modification={wanted}. Leave that out."
        )
    asked_and_found = _opening_codes(file) & set(wanted)
    if ANY_ON_CYTOSINE in asked_and_found and len(asked_and_found) > 1:
        raise ValueError(
            f"{file.text.path} has the code 'C', which already holds the other modifications in "
            f"modification={wanted}. Ask for it or for them."
        )
    return wanted


def _choose_haplotype(file: CallFile, wanted: int | None) -> int | None:
    """A file of one haplotype alone is read as it is."""
    column = file.form.haplotype
    if column is None and wanted is not None:
        raise ValueError(
            f"{file.text.path} has no rows by haplotype, so cannot give haplotype={wanted}. "
            "Leave that out."
        )
    if column is None or wanted is not None:
        return wanted
    found = [haplotype_of(row[column]) for row in file.opening]
    return None if None in found else found[0]


def _one_row_each(file: CallFile, places: Coordinates, rows: Rows) -> Rows:
    """Sort rows; drop repeats; add modifications over one coverage; and add strands."""
    minus = rows.strand == MINUS
    order = np.lexsort((rows.modification, minus, rows.loci))
    rows, minus = rows.take(order), minus[order]
    same_site = _as_before(rows.loci)
    same_cytosine = same_site & _as_before(minus)
    if file.form.group is not None:  # a read that ends inside a group is listed in a shorter one
        same_cytosine[:] = False
    repeat = same_cytosine & _as_before(rows.modification)
    clash = repeat & ~(_as_before(rows.methylated) & _as_before(rows.total))
    if clash.any():
        raise ValueError(
            f"{file.text.path} has rows that disagree for {places.name(order[clash.argmax()])}. "
            "If it joins several samples or runs, give each as a file of its own."
        )
    cytosines, sites = np.flatnonzero(~same_cytosine), np.flatnonzero(~same_site)
    coverage = np.zeros_like(rows.total)
    coverage[cytosines] = np.maximum.reduceat(rows.total, cytosines)
    total = np.add.reduceat(coverage, sites, dtype=np.int32)
    methylated = np.add.reduceat(rows.methylated * ~repeat, sites, dtype=np.int32)
    if (methylated > total).any():
        site = places.name(order[sites[(methylated > total).argmax()]])
        raise ValueError(
            f"{file.text.path} has more modified reads than reads at {site}, so its codes overlap. "
            "Ask for one modification."
        )
    first = rows.take(sites)
    both = np.logical_or.reduceat(minus, sites) & ~minus[sites]
    strand = np.where(both, BOTH, first.strand).astype(np.int8)
    return first._replace(methylated=methylated, total=total, strand=strand)


def _as_before(values: np.ndarray) -> np.ndarray:
    return np.r_[False, values[1:] == values[:-1]]


def _check_complete(file: CallFile, rows: Rows, options: Options) -> None:
    """Refuse the files whose faults leave no mark but in their rows as a whole."""
    if len(rows.loci) < _SITES_TO_TELL:
        return
    path = file.text.path
    if file.form.name == "bsmap" and options.format is None and rows.methylated.all():
        raise ValueError(
            f"{path} has no unmethylated site: BSMAP leaves those out unless run with -z, which "
            "inflates every level. Rerun it; to read the file as it is, say format='bsmap'."
        )
    unstated = options.contexts is not None and (rows.context == UNSTATED).all()
    if unstated and _spaced_as_all_cytosines(rows.loci):
        raise ValueError(
            f"{path} has too many sites for CpGs alone, and does not give their contexts, as after "
            "Bismark's --CX. Give fasta= to choose among them, or context=None to keep all."
        )


def _spaced_as_all_cytosines(loci: np.ndarray) -> bool:
    """Of the gaps between a genome's cytosines, 20-30% are 2, and under a quarter are over 5.

    Between those of its CpGs, even in islands, under 4% are 2, and 40% or more are over 5.
    """
    gaps = np.diff(loci)
    return bool((gaps == 1).mean() > 0.2 and (gaps == 2).mean() > 0.12 and (gaps > 5).mean() < 0.3)
