"""The calls on each read of one locus, by allele."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from skmeth._genome.intervals import expand_ranges
from skmeth._layout import keys
from skmeth._parameters import check_whole
from skmeth.io._alignments.allelic.gathering import Finished, Gatherer
from skmeth.io._alignments.allelic.plan import (
    FLANK,
    Plan,
    cpg_places,
    plan_haplotypes,
    plan_snps,
    read_rules,
    regions_of_names,
)
from skmeth.io._alignments.headers import read_headers
from skmeth.io._alignments.methylation.genome import Genome
from skmeth.io._alignments.methylation.inputs import genotypes_by_file
from skmeth.io._alignments.methylation.survey import survey_file
from skmeth.io._files import PathLike, Paths, existing
from skmeth.io._variants.genotypes import Genotypes

_HAPLOTYPES = ("haplotype 1", "haplotype 2")


def read_allelic_calls(
    bam: Paths,
    locus: str,
    variants: Genotypes | None = None,
    *,
    fasta: PathLike,
    flank: int = FLANK,
    people: Mapping[str, str] | None = None,
    **options: object,
) -> pd.DataFrame:
    """Read the call of each fragment at each CpG of one locus, with the fragment's allele.

    These are the calls that :func:`count_allelic_methylation` sums up.
    :func:`skmeth.plotting.reads_by_allele` draws them.

    Parameters
    ----------
    bam : path or {sample: path}
        One file. With an index, little of it is read.
    locus : str
        With ``variants``, a SNP, such as ``"chr1:100"``. Without, any interval, such as
        ``"chr1:100-200"``. The rows of ``results_`` are named so. For a row of ``regions_``
        at SNPs, give its ``peak``.
    variants, fasta, flank, people
        As for :func:`count_allelic_methylation`.
    **options
        Its ``modification`` and its filters of reads and calls.

    Returns
    -------
    DataFrame
        A row for each call: the number of its ``read``, that read's ``allele``, the ``chrom`` and
        the 1-based ``pos`` of the CpG's C, and whether it is ``methylated``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> lines = ["@SQ SN:1 LN:4", "a 0 1 1 60 4M * 0 0 ACGA IIII XG:Z:CT HP:i:2"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fasta, sam = pathlib.Path(folder, "a.fa"), pathlib.Path(folder, "liver.sam")
    ...     _ = fasta.write_text(">1\\nACGA\\n")
    ...     _ = sam.write_text("\\n".join(lines).replace(" ", "\\t"))
    ...     read_allelic_calls(sam, "1:0-4", fasta=fasta)
       read       allele chrom  pos  methylated
    0     0  haplotype 2     1    2        True
    """
    check_whole("flank", flank, 1, 2**31)
    rules = read_rules(**options)
    fasta = existing(fasta)
    header, *others = headers = read_headers(bam, fasta)
    if others:
        raise ValueError(f"{len(headers)} files were given. Read one sample at a time.")
    if variants is None:
        region = regions_of_names(pd.Index([locus]), "locus")
        plan, names = plan_haplotypes(Genome(fasta, headers), rules, region, 1), _HAPLOTYPES
    elif re.search(r":\d+-\d+$", locus):
        raise ValueError(
            f"With variants, locus is one SNP, and {locus} is an interval. For a row of regions_, "
            "give its peak."
        )
    else:
        genotypes = genotypes_by_file(
            variants, headers, people, pd.DataFrame(index=header.names[:1])
        )
        plan = plan_snps(Genome(fasta, headers), rules, genotypes, None, [locus], flank)
        snp = genotypes.var.iloc[plan.loci.row[0]]
        names = f"REF ({snp[keys.REF]})", f"ALT ({snp[keys.ALT]})"

    gatherer = Gatherer(header, survey_file(header, plan.genome, rules), plan)
    tables = [_table(each, plan, names) for each in gatherer.finished_loci(1) if len(each.loci)]
    if not tables or tables[0].empty:
        raise ValueError(
            f"No read of {header.path} has both an allele and a call at {locus}; unassigned: "
            f"{dict(+gatherer.unassigned)}. Check the locus, and the genotypes or the HP tags."
        )
    return tables[0]


def _table(finished: Finished, plan: Plan, names: tuple[str, str]) -> pd.DataFrame:
    _, calls, members = finished
    rows, offsets = expand_ranges(calls.offsets[members.read], calls.offsets[members.read + 1])
    member = np.repeat(np.arange(len(members.read)), np.diff(offsets))
    inside = (calls.cpg[rows] >= members.first[0]) & (calls.cpg[rows] < members.last[0])
    rows, member = rows[inside], member[inside]
    places = plan.genome.axis.coordinates(cpg_places(plan.cpgs)[calls.cpg[rows]])
    return pd.DataFrame(
        {
            "read": pd.factorize(member)[0],
            "allele": pd.Categorical.from_codes(
                members.allele[member].astype(int), pd.Index(names)
            ),
            keys.CHROM: places.chrom.remove_unused_categories(),
            keys.POS: places.pos,
            "methylated": calls.methylated[rows],
        }
    )
