"""The one parser of methylation calls."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from skmeth._genome.coordinates import CONTIG_SPAN, ContigNumbers, Coordinates
from skmeth._genome.intervals import covers
from skmeth._layout.sites import table_intervals
from skmeth.io._calls.formats import Format, candidates, has_header
from skmeth.io._fasta import Reference
from skmeth.io._text import TextFile, decimals, labels, open_text, refuse, whole_numbers

CONTEXTS = ("CG", "CHG", "CHH")
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_MINUS, _UNSTRANDED = ("-", "R", "G"), (".", "*")


class Options(NamedTuple):
    format: str | None
    contexts: Collection[str] | None  # None: all
    modifications: Collection[str]
    merge_strands: bool
    regions: pd.DataFrame | None
    reference: Reference | None


class Calls(NamedTuple):
    """One file's covered sites, by ascending locus."""

    places: Coordinates
    methylated: np.ndarray
    total: np.ndarray
    format: str
    approximate: bool


def read_calls(path: str, options: Options) -> Calls:
    file = open_text(path)
    form = _settle(file, candidates(file, options.format), options.reference)
    contigs, parts, seen = ContigNumbers(), [], 0
    for batch in file.batches(has_header(file), form.columns):
        seen += len(batch[form.pos])
        parts.append(_parse(batch, form, path, contigs, options))
    loci, methylated, total, variant = (np.concatenate(each) for each in zip(*parts, strict=True))
    del parts
    if not len(loci):
        kind = (
            ""
            if options.contexts is None
            else f"{'/'.join(options.contexts)} ".replace("CG ", "CpG ")
        )
        raise ValueError(
            f"{path} holds no {kind}reads: none of its {seen} rows is covered and of the context, "
            "modification and regions asked for. Change those, or leave the file out."
        )
    if not (loci[1:] > loci[:-1]).all():
        loci, methylated, total = _combine(path, contigs.names, loci, methylated, total, variant)
    approximate = bool(total.max() > form.exact_up_to)
    return Calls(Coordinates(contigs.names, loci), methylated, total, form.name, approximate)


def _settle(file: TextFile, forms: list[Format], reference: Reference | None) -> Format:
    """Rows of width 1 are merged Bismark CpGs if the reference has a C at their 1-based start."""
    if len(forms) == 1:
        return forms[0]
    if reference is None:
        raise ValueError(
            f"{file.path} may be Bismark's merged CpGs, which are 1-based, or a 0-based bedGraph "
            "(MethylDackel, BISCUIT, Bismark --zero_based). Say format='bismark' or "
            "format='bedgraph', or give fasta=."
        )
    chrom, start, *_ = zip(*file.rows[has_header(file) :], strict=False)
    starts = whole_numbers(pa.array(start), file.path)
    bases = reference.around(Coordinates.of(pd.Series(chrom), starts), 1)
    return forms[0] if (bases[:, 1:] == [b"C", b"G"]).all(1).mean() > 0.8 else forms[1]


def _parse(
    batch: dict[int, pa.Array], form: Format, path: str, contigs: ContigNumbers, options: Options
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Loci, counts, and a number for each row's strand and modification."""

    def whole(column: int | None) -> np.ndarray:
        assert column is not None
        return whole_numbers(batch[column], f"{path}, column {column + 1},")

    chrom, pos = labels(batch[form.chrom]), whole(form.pos) + form.shift
    refuse(
        chrom.isna() | (pos >= CONTIG_SPAN), batch[form.pos], path, "Give a contig and a position"
    )
    if form.share is None:
        methylated = whole(form.methylated)
        total = (
            whole(form.total)
            if form.unmethylated is None
            else methylated + whole(form.unmethylated)
        )
    else:
        total, share = (
            whole(form.total),
            decimals(batch[form.share], f"{path}, column {form.share + 1},"),
        )
        out_of = np.array(form.whole)
        if form.complement is not None:  # MethylDackel once wrote fractions here
            out_of = np.where(share + decimals(batch[form.complement], path) > 2, 100, 1)
        total = total * ~np.isnan(share)
        refuse((share < 0) | (share > out_of), batch[form.share], path, "That is not a level")
        methylated = np.rint(np.nan_to_num(share) / out_of * total)
    bad = (methylated > total) | (total >= 2**31)
    refuse(
        bad, batch[form.pos], f"{path} has impossible counts in the row that", "Check the format"
    )

    places = contigs.number(chrom, pos)
    minus, context = _strand_and_context(batch, form, path, places, options)
    keep, variant = total > 0, minus.astype(np.int8)
    if context is not None and options.contexts is not None:
        keep &= np.isin(context, [CONTEXTS.index(each) for each in options.contexts])
    if form.code is not None:
        code = labels(batch[form.code]).map(lambda text: text.partition(",")[0], "ignore")
        number = pd.Index(options.modifications).get_indexer(code)
        keep, variant = keep & (number >= 0), variant + 2 * number.astype(np.int8)
    if options.regions is not None:
        keep &= covers(table_intervals(options.regions), places)
    loci = places.loci
    if options.merge_strands:
        loci = loci - (minus if context is None else minus & (context == 0))
    return (
        loci[keep],
        methylated[keep].astype(np.int32),
        total[keep].astype(np.int32),
        variant[keep],
    )


def _strand_and_context(
    batch: dict[int, pa.Array], form: Format, path: str, places: Coordinates, options: Options
) -> tuple[np.ndarray, np.ndarray | None]:
    """Whether each C is on the minus strand, and its position in CONTEXTS (-1: none of them)."""
    minus, stranded = np.zeros(len(places.loci), bool), False
    if form.strand is not None:
        strand = labels(batch[form.strand])
        marks = strand.categories.str.upper()
        # modkit writes "." for strands that it has combined; others, for those they do not know.
        minus, stranded = marks.isin(_MINUS)[strand.codes], "*" not in marks
    if form.context is not None:
        text = labels(batch[form.context])
        table = [
            [_context(t.upper(), s, form.centred) for t in text.categories] for s in (False, True)
        ]
        return minus, np.array([[*row, -1] for row in table])[minus.astype(int), text.codes]
    if options.reference is not None:
        bases = options.reference.around(places, 2)
        minus = bases[:, 2] == b"G"
        following = np.where(minus[:, None], bases[:, 1::-1] == b"C", bases[:, 3:] == b"G")
        context = np.where(following.any(1), following.argmax(1), 2)
        return minus, np.where(minus | (bases[:, 2] == b"C"), context, -1)
    if options.merge_strands and not stranded:
        raise ValueError(f"{path} does not give strands, so merging them needs fasta=.")
    if options.contexts is not None and list(options.contexts) != ["CG"]:
        raise ValueError(f"{path} does not give contexts, so choosing among them needs fasta=.")
    return minus, None


def _context(text: str, minus: bool, centred: bool) -> int:
    text = {"CPG": "CG", "HCG": "CG"}.get(text, text)
    if centred and len(text) == 5:
        text = text[2::-1].translate(_COMPLEMENT) if minus else text[2:]
    if not text.startswith("C") or text[1:2] in ("N", ""):
        return -1
    return (
        0 if text[1] == "G" else 1 if text[2:3] == "G" else 2 if text[2:3] not in ("N", "") else -1
    )


def _combine(
    path: str,
    contigs: pd.Index,
    loci: np.ndarray,
    methylated: np.ndarray,
    total: np.ndarray,
    variant: np.ndarray,
) -> list[np.ndarray]:
    """Sort rows; drop repeats; add modifications over one coverage; and add strands."""
    minus = variant & 1
    order = np.lexsort((variant, minus, loci))
    loci, methylated, total, variant, minus = (
        v[order] for v in (loci, methylated, total, variant, minus)
    )
    same_site = np.r_[False, loci[1:] == loci[:-1]]
    repeat = same_site & (variant == np.roll(variant, 1))
    for i in np.flatnonzero(
        repeat & ((methylated != np.roll(methylated, 1)) | (total != np.roll(total, 1)))
    )[:1]:
        site = Coordinates(contigs, loci[[i]])
        raise ValueError(
            f"{path} has rows that disagree for {site.chrom[0]}:{site.pos[0]}. "
            "If it joins several samples or runs, give each as a file of its own."
        )
    total = total * ~(same_site & (minus == np.roll(minus, 1)))
    starts = np.flatnonzero(~same_site)
    return [
        loci[starts],
        *(np.add.reduceat(v, starts, dtype=np.int32) for v in (methylated * ~repeat, total)),
    ]
