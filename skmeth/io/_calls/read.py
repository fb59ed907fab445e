"""Many files of methylation calls, as one AnnData."""

from collections.abc import Collection
from functools import partial

import pandas as pd
from anndata import AnnData

from skmeth._blocks.threads import in_threads
from skmeth._layout.sites import table_intervals
from skmeth._parameters import check_option, check_whole
from skmeth.io._assemble import Sites
from skmeth.io._calls.formats import NAMES
from skmeth.io._calls.options import Options, wanted_contexts, wanted_modifications
from skmeth.io._calls.parse import read_calls
from skmeth.io._calls.stack import stack_calls, wanted_sites
from skmeth.io._fasta.read import open_reference
from skmeth.io._files import PathLike, Paths, named_paths
from skmeth.io._tables.intervals import read_intervals
from skmeth.io._tables.sheets import with_sample_sheet
from skmeth.io._tables.table import Source
from skmeth.io._writers.zarr import check_replaceable


def read_bisulfite(
    paths: Paths,
    *,
    format: str | None = None,
    context: str | Collection[str] | None = "CG",
    modification: str | Collection[str] | None = None,
    haplotype: int | None = None,
    merge_strands: bool = False,
    regions: Source | None = None,
    fasta: PathLike | None = None,
    check_agreement: bool = True,
    sites: Sites | None = None,
    obs: Source | None = None,
    store: PathLike | None = None,
    n_jobs: int | None = -1,
) -> AnnData:
    """Read methylation calls, one file for each sample, plain or gzipped.

    Parameters
    ----------
    paths : path, paths or {sample: path}
        A sample is named by its file, less the usual suffixes.
    format : str, optional
        ``"bismark"`` (coverage), ``"cytosine_report"``, ``"bedgraph"`` (MethylDackel, and other
        0-based files of six columns), ``"bedmethyl"`` (ENCODE), ``"modkit"``, ``"modbam2bed"``,
        ``"minimod"``, ``"nanopolish"``, ``"pb_cpg_tools"``, ``"methbat"``, ``"methylkit"``,
        ``"allc"``, ``"cgmap"``, ``"biscuit"``, ``"bsmap"``, ``"dnmtools"``, ``"wgbs_tools"`` or
        ``"dss"``. By default it is recognised, and each level is checked against its counts.
    context : {"CG", "CHG", "CHH"}, several of them or None, default="CG"
        None keeps all. A file that does not give contexts is kept whole, unless there is a FASTA.
    modification : str or several, optional
        The codes that count as methylated; ``("m", "h")`` is what bisulfite sees. By default
        ``"m"``, which is 5mC; or ``"C"``, all modifications together, if the files have only that.
    haplotype : int, optional
        Read this haplotype's rows, in the formats that have them. By default, those of all reads.
    merge_strands : bool, default=False
        Add each CpG's minus strand to its plus strand. Needs strands in the file, or a FASTA.
    regions : path or DataFrame, optional
        Keep the sites within these intervals: a BED file, or ``chrom``, ``start`` and ``end``.
    fasta : path, optional
        The reference. It supplies strands and contexts, and the calls are checked against it.
        Small contigs that it lacks, such as spike-ins, are kept whole.
    check_agreement : bool, default=True
        Refuse files that differ in contig names, genome build, merging of strands or codes.
    sites, obs
        As for :func:`read_allele_counts`.
    store : path, optional
        Write the counts to this zarr store, a few samples at a time, and return it lazily.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Returns
    -------
    AnnData
        The sites that any sample covers, sorted, with coverage in ``X`` and ``layers["mc"]``.
        ``var`` has the ``strand`` ("." for both) and ``context``, where they are known. ``obs``
        has each file's ``format``, the ``modification`` that was read if it has codes, and whether
        its counts are ``approximate``, having been recovered from a rounded level.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "liver.bismark.cov")
    ...     _ = path.write_text("chr1 100 100 75 3 1")
    ...     cpgs = read_bisulfite(path)
    >>> cpgs.to_df("mc")
           chr1:100
    liver         3
    """
    check_option("format", format, (None, *NAMES))
    if haplotype is not None:
        check_whole("haplotype", haplotype, 0)
    named = named_paths(paths)
    samples = with_sample_sheet(pd.DataFrame(index=pd.Index(list(named))), obs)
    wanted = None if sites is None else wanted_sites(sites)
    if store is not None:
        check_replaceable(store)
    options = Options(
        format,
        wanted_contexts(context),
        wanted_modifications(modification),
        haplotype,
        merge_strands,
        None if regions is None else table_intervals(read_intervals(regions)),
        None if fasta is None else open_reference(fasta),
    )
    files = in_threads(partial(read_calls, options=options), list(named.values()), n_jobs, "file")
    return stack_calls(
        files, samples, wanted, store, agreement=options if check_agreement else None
    )
