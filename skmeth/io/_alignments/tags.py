"""From alignments of a restriction digest to tag counts."""

import re
from collections import Counter

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates
from skmeth._layout import keys
from skmeth._layout.sites import join_names
from skmeth._parameters import check_whole
from skmeth.io._alignments.headers import Header, in_processes, left_out_table, read_header
from skmeth.io._alignments.pileup import TAG_REASONS, Filters, five_prime_ends
from skmeth.io._assemble import Sites, assemble
from skmeth.io._fasta import contigs
from skmeth.io._files import PathLike, Paths, existing, named_paths
from skmeth.io._tables.table import Source

_IUPAC = {base: base for base in "ACGT"} | {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT"}
_IUPAC |= {"M": "AC", "B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT"}
_COMPLEMENT = str.maketrans("ACGTRYSWKMBDHVN", "TGCAYRSWMKVHDBN")
_ENZYME = re.compile(r"(^|[._\- ])(hpaii|hpa2|mspi|msp1)(?=$|[._\- ])", re.IGNORECASE)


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
    motif : str, default="C^CGG"
        The enzyme's palindromic site in IUPAC letters, with ``^`` at the cut.
    min_mapq : int, default=20
    sites, obs
        As for :func:`read_allele_counts`.
    n_jobs : int, default=-1
        Processes; -1 uses all cores.

    Returns
    -------
    AnnData
        The sites with any tag, each at the first base after its cut. ``obs`` has for each reason
        the reads ``left_out_...``, and the same for the control.
    """
    check_whole("min_mapq", min_mapq, 0)
    fasta = existing(fasta)
    digests = [read_header(*named, fasta) for named in named_paths(hpaii).items()]
    controls = (
        [] if mspi is None else [read_header(*named, fasta) for named in named_paths(mspi).items()]
    )
    shared = len(controls) == 1
    partner = [0 if shared else _control_of(digest, controls) for digest in digests if controls]
    cuts, overhang = _cut_sites(fasta, motif)

    jobs = [(header.path, fasta, Filters(min_mapq)) for header in (*digests, *controls)]
    libraries, tallies = [], []
    for (path, *_), (ends, tally) in zip(
        jobs, in_processes(five_prime_ends, jobs, n_jobs), strict=True
    ):
        libraries.append(_tags(ends, cuts, overhang, tally))
        tallies.append(tally)
        if len(libraries[-1]) == 0 and (tally["off_site"] or len(jobs) == 1):
            raise ValueError(
                f"No read in {path} starts at a {motif} site of {fasta}. Check the motif, that "
                "barcodes were trimmed, and that this is the reference it was aligned to."
            )
    counts = pd.concat(libraries, axis=1).sort_index().fillna(0).astype(np.int32)
    if counts.empty:
        raise ValueError(f"No read is left in {digests[0].path} or the others. Lower min_mapq.")
    found = Coordinates(cuts.contigs, cuts.loci[counts.index])
    var = pd.DataFrame({keys.CHROM: found.chrom, keys.POS: found.pos + 1})
    var.index = join_names(var[keys.CHROM], ":", var[keys.POS])

    n, matrix, layers = len(digests), counts.to_numpy().T, {}
    samples = left_out_table(tallies[:n], TAG_REASONS, "left_out_")
    if controls:
        samples = samples.join(
            left_out_table([tallies[n + i] for i in partner], TAG_REASONS, "mspi_left_out_")
        )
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


def _cut_sites(fasta: str, motif: str) -> tuple[Coordinates, int]:
    """Where forward tags start (0-based), and how far beyond that reverse tags end."""
    letters = motif.upper().replace("^", "")
    if (
        motif.count("^") != 1
        or not set(letters) <= set(_IUPAC)
        or letters != letters.translate(_COMPLEMENT)[::-1]
    ):
        raise ValueError(
            f"motif={motif!r} is not valid. Give a palindrome with its cut, as in C^CGG."
        )
    # Ends are repaired, so tags on both strands hold the overhang, whichever way it points.
    start = min(motif.index("^"), len(letters) - motif.index("^"))
    pattern = re.compile(f"(?={''.join(f'[{_IUPAC[letter]}]' for letter in letters)})".encode())
    names, loci = [], []
    for number, (name, sequence) in enumerate(contigs(fasta)):
        at = np.fromiter((hit.start() for hit in pattern.finditer(sequence)), np.int64)
        names.append(name)
        loci.append(number * CONTIG_SPAN + at + start)
    if not sum(map(len, loci)):
        raise ValueError(f"{fasta} has no {motif} site. Check the motif and the reference.")
    return Coordinates(pd.Index(names), np.concatenate(loci)), len(letters) - 2 * start


def _tags(
    ends: dict[str, Counter[tuple[bool, int, int]]],
    cuts: Coordinates,
    overhang: int,
    tally: Counter[str],
) -> pd.Series:
    """The larger strand's tags, by number of cut site; all other reads are added to ``tally``."""
    rows = [(contig, *end, n) for contig, counts in ends.items() for end, n in counts.items()]
    table = pd.DataFrame(rows, columns=["contig", "reverse", "end", "clipped", "n"])
    reverse, end, clipped, n = table.iloc[:, 1:].to_numpy(np.int64).T
    loci = cuts.locate(table["contig"], end - overhang * reverse)
    site = np.full(len(loci), -1)
    # A clipped start is an error in the first bases, or a barcode; the aligned start has priority.
    for candidate in (loci + (2 * reverse - 1) * clipped, loci):
        at = np.minimum(np.searchsorted(cuts.loci, candidate), len(cuts.loci) - 1)
        site = np.where(cuts.loci[at] == candidate, at, site)
    hit = site >= 0
    tags = pd.Series(n[hit]).groupby([site[hit], reverse[hit]]).sum().groupby(level=0).max()
    tally.update(off_site=int(n[~hit].sum()), weaker_strand=int(n[hit].sum() - tags.sum()))
    return tags
