"""From alignments of a restriction digest to tag counts."""

import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.progress import with_progress
from skmeth._blocks.threads import in_threads
from skmeth._genome.coordinates import Coordinates, find_loci
from skmeth._genome.excerpts import SCAN_BASES
from skmeth._genome.motifs import read_cut_site
from skmeth._genome.reference import check_holds
from skmeth._genome.spans import Spans
from skmeth._layout import keys
from skmeth._layout.sites import site_frame
from skmeth._parameters import check_whole
from skmeth.io._alignments.axis import Axis, Extent
from skmeth.io._alignments.batches import Batch
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.headers import Header, check_one_build, left_out_table, read_headers
from skmeth.io._alignments.records import IS_SUPPLEMENTARY, REVERSE, five_prime_ends
from skmeth.io._alignments.verdicts import (
    KEPT,
    READ_REASONS,
    SUPPLEMENTARY,
    UNMAPPED,
    by_name,
    count_verdicts,
    overrule,
)
from skmeth.io._alignments.walk import walk
from skmeth.io._assemble import Sites, assemble
from skmeth.io._fasta.read import open_reference
from skmeth.io._files import PathLike, Paths, existing
from skmeth.io._tables.table import Source

_ENZYME = re.compile(r"(^|[._\- ])(hpaii|hpa2|mspi|msp1)(?=$|[._\- ])", re.IGNORECASE)

# By chance, 1 read in 256 starts at a four-base site. In a digest most do, or half if one end of
# each fragment was sheared or cut by another enzyme.
_MIN_ON_SITE = 0.02

_REASONS = (*READ_REASONS, "supplementary", "off_site", "weaker_strand")


class _Digest(NamedTuple):
    """A reference's cut sites."""

    fasta: str
    motif: str
    cuts: Coordinates  # where forward tags start
    overhang: int  # how far beyond that reverse tags end
    lengths: dict[str, int]  # of the contigs, by plain name


class _Ends(NamedTuple):
    """The tags of a batch."""

    site: np.ndarray
    reverse: np.ndarray
    reads: np.ndarray
    left_out: dict[str, int]


class _Library(NamedTuple):
    tags: pd.Series  # by number of cut site
    left_out: Counter[str]


def count_tags(
    hpaii: Paths,
    mspi: Paths | None,
    fasta: PathLike,
    *,
    motif: str = "C^CGG",
    min_mapq: int = 20,
    sites: Sites | None = None,
    obs: Source | None = None,
    n_jobs: int | None = -1,
) -> AnnData:
    """Count the reads that start at each cut site, and keep the larger strand, as Wu et al. do.

    Each mate of a pair is a tag of its own end. Duplicates count, since cut reads share a start.

    Parameters
    ----------
    hpaii : path, paths or {sample: path}
        BAM or CRAM files of the methylation-sensitive digest; they need no index.
    mspi : path, paths, {sample: path} or None
        One control for all samples, or one for each. Those are matched by name, less any
        "HpaII" and "MspI" in it, or by their read groups' ``SM``; never by order.
    fasta : path
        The reference that the reads were aligned to.
    motif : str, default="C^CGG"
        The enzyme's palindromic site in IUPAC letters, with ``^`` at the cut.
    min_mapq : int, default=20
        The least mapping quality of a tag.
    sites, obs
        As for :func:`read_allele_counts`.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Returns
    -------
    AnnData
        The sites with any tag, each at the first base after its cut. ``obs`` has for each reason
        the reads ``left_out_...``, and the same for the control.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> lines = ["@SQ SN:1 LN:8", "a 0 1 4 60 3M * 0 0 CGG III", "b 0 1 4 60 3M * 0 0 CGG III"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fasta, sam = pathlib.Path(folder, "a.fa"), pathlib.Path(folder, "liver.sam")
    ...     _ = fasta.write_text(">1\\nAACCGGAA\\n")
    ...     _ = sam.write_text("\\n".join(lines).replace(" ", "\\t"))
    ...     count_tags(sam, None, fasta).to_df()
           1:4
    liver    2
    """
    check_whole("min_mapq", min_mapq, 0)
    fasta = existing(fasta)
    digests = read_headers(hpaii, fasta)
    controls = [] if mspi is None else read_headers(mspi, fasta)
    headers = [*digests, *controls]
    check_one_build(headers)
    shared = len(controls) == 1
    partner = [0 if shared else _control_of(each, controls) for each in digests if controls]
    digest = _cut(fasta, motif, n_jobs)
    for header in headers:
        header.check_reference(fasta, digest.lengths)

    axis = Axis(headers)
    files = with_progress(headers, len(headers), "file")
    libraries = [_tags(header, axis, digest, min_mapq, n_jobs) for header in files]
    counts = pd.concat([each.tags for each in libraries], axis=1).sort_index()
    if counts.empty:
        raise ValueError(f"No read is left in {digests[0].path} or the others. Lower min_mapq.")
    var = site_frame(digest.cuts._replace(loci=digest.cuts.loci[counts.index]))
    matrix = counts.fillna(0).to_numpy(np.int32).T

    n = len(digests)
    tallies = [each.left_out for each in libraries]
    samples = left_out_table(tallies[:n], _REASONS, keys.LEFT_OUT_PREFIX)
    layers = {}
    if controls:
        of_controls = [tallies[n + i] for i in partner]
        prefix = f"{keys.MSPI}_{keys.LEFT_OUT_PREFIX}"
        samples = samples.join(left_out_table(of_controls, _REASONS, prefix))
        if shared:
            var[keys.MSPI] = matrix[n]
        else:
            layers[keys.MSPI] = matrix[n:][partner]
    samples.index = pd.Index([header.names[0] for header in digests])
    return assemble(matrix[:n].copy(), layers, samples, var, sites, obs)


def _control_of(digest: Header, controls: list[Header]) -> int:
    def bare(name: str) -> str:
        return _ENZYME.sub("", name).strip("._- ")

    for name in map(bare, digest.names):
        matching = [i for i, control in enumerate(controls) if name in map(bare, control.names)]
        if len(matching) == 1:
            return matching[0]
    raise ValueError(
        f"{digest.path} matches no single control among {[c.names[0] for c in controls[:5]]}. "
        "Give both as {sample: path}."
    )


def _cut(fasta: str, motif: str, n_jobs: int | None) -> _Digest:
    site, reference = read_cut_site(motif), open_reference(fasta)

    def starts(piece: Spans) -> np.ndarray:
        excerpt = reference.by_locus.excerpt(piece.widened(len(site.letters)))
        loci = excerpt.place(site.starts_in(excerpt.letters))
        return loci[piece.hold(loci)]

    found = list(in_threads(starts, reference.by_locus.known.pieces(SCAN_BASES), n_jobs))
    if not sum(map(len, found)):
        raise ValueError(f"{fasta} has no {motif} site. Check the motif and the reference.")
    cuts = Coordinates(reference.contigs, np.concatenate(found) + site.anchor)
    return _Digest(fasta, motif, cuts, len(site.letters) - 2 * site.anchor, reference.lengths)


def _tags(
    header: Header, axis: Axis, digest: _Digest, min_mapq: int, n_jobs: int | None
) -> _Library:
    """The larger strand's tags at each cut site. All other reads are left out."""
    at = axis.locate(digest.cuts)
    order = np.argsort(at, kind="stable")
    tally = partial(_tally, cuts=at[order], overhang=digest.overhang)
    by_strand = np.zeros((len(at), 2), np.int64)
    left_out: Counter[str] = Counter()
    extent = Extent(axis, header)
    for ends in walk(header, axis, tally, Filters(min_mapq), join_mates=False, n_jobs=n_jobs):
        np.add.at(by_strand.ravel(), 2 * order[ends.site] + ends.reverse, 1)
        left_out.update(ends.left_out)
        extent.add(ends.reads)
    check_holds(digest.fasta, digest.lengths, extent.last_positions(), header.path)
    on_site = int(by_strand.sum())
    n_reads = on_site + left_out["off_site"]
    if on_site < _MIN_ON_SITE * n_reads:
        raise ValueError(
            f"{'Hardly any' if on_site else 'No'} read in {header.path} starts at a {digest.motif} "
            f"site of {digest.fasta} ({on_site} of {n_reads}). Check the motif, that barcodes were "
            "trimmed, and that this is the reference and genome build that it was aligned to."
        )
    tags = np.maximum(*by_strand.T)
    left_out["weaker_strand"] = on_site - int(tags.sum())
    return _Library(pd.Series(tags[tags > 0], np.flatnonzero(tags)), left_out)


def _tally(batch: Batch, cuts: np.ndarray, overhang: int) -> _Ends:
    verdict = batch.reads["verdict"]
    objections = {
        UNMAPPED: batch.reads["n_operations"] == 0,
        SUPPLEMENTARY: batch.reads["flag"] & IS_SUPPLEMENTARY > 0,
    }
    overrule(verdict, objections)
    reads = batch.reads.compress(verdict == KEPT)
    reverse = reads["flag"] & REVERSE > 0
    aligned, unclipped = five_prime_ends(reads)
    site = np.full(len(reads), -1)
    # A clipped start is an error in the first bases, or a barcode; the aligned start has priority.
    for end in (unclipped, aligned):
        cut = end - overhang * reverse
        at, found = find_loci(cuts, cut)
        site = np.where(found & (cut >= 0), at, site)
    hit = site >= 0
    left_out = by_name(count_verdicts(verdict)) | {"off_site": int((~hit).sum())}
    return _Ends(site[hit], reverse[hit], reads, left_out)
