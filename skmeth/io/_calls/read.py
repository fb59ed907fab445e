"""Many files of methylation calls, as one AnnData."""

from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData

from skmeth._blocks.lazy import Matrix
from skmeth._blocks.threads import in_threads
from skmeth._extras import require
from skmeth._genome.coordinates import ContigNumbers, Coordinates, find_loci
from skmeth._genome.cytosines import CONTEXTS, STRANDS, UNSTATED, Cytosines, as_categories
from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import site_frame, table_intervals
from skmeth._layout.storage import physical_memory
from skmeth._parameters import check_option, check_whole
from skmeth.io._assemble import Sites, has_places, site_table
from skmeth.io._calls.agreement import Agreement, Compared
from skmeth.io._calls.formats import NAMES
from skmeth.io._calls.options import ANY_ON_CYTOSINE, Options, wanted_contexts, wanted_modifications
from skmeth.io._calls.parse import Calls, read_calls
from skmeth.io._fasta import read_reference
from skmeth.io._files import PathLike, Paths, named_paths
from skmeth.io._tables.intervals import read_intervals
from skmeth.io._tables.sheets import overlaid, with_sample_sheet
from skmeth.io._tables.table import Source
from skmeth.io._writers.zarr import check_replaceable, write_zarr

_CELLS_PER_WRITE = 2**24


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
    wanted = None if sites is None else _wanted_sites(sites)
    if store is not None:
        check_replaceable(store)
    options = Options(
        format,
        wanted_contexts(context),
        wanted_modifications(modification),
        haplotype,
        merge_strands,
        None if regions is None else table_intervals(read_intervals(regions)),
        None if fasta is None else read_reference(fasta),
    )
    files = in_threads(partial(read_calls, options=options), list(named.values()), n_jobs, "file")

    # Parsed files wait on disk, so that memory holds little but the result.
    with TemporaryDirectory(dir=None if store is None else Path(store).resolve().parent) as folder:
        gathered = _gather(files, Path(folder), wanted, options if check_agreement else None)
        pa.default_memory_pool().release_unused()
        spills, loci = gathered.spills, gathered.places.loci
        var = site_frame(gathered.places) if wanted is None else wanted
        _add_cytosines(var, spills, loci)
        samples = overlaid(gathered.files.set_axis(samples.index), samples)
        if store is None:
            total, methylated = _rows_in_memory(spills, loci)
            return new_anndata(total, samples, var, layers={keys.MC: methylated})
        total, methylated = _lazy_rows(spills, loci)
        with require("dask").config.set(scheduler="synchronous"):
            write_zarr(new_anndata(total, samples, var, layers={keys.MC: methylated}), store)
    del var, gathered, loci
    return anndata.experimental.read_lazy(store)


def _wanted_sites(sites: Sites) -> pd.DataFrame:
    var = site_table(sites)
    if not has_places(var):
        raise ValueError(f"sites= must be named as chr1:100, but one is '{var.index[0]}'.")
    return var


class _Gathered(NamedTuple):
    places: Coordinates  # of the result's columns
    spills: list[Path]  # each file's arrays, by ascending locus
    files: pd.DataFrame  # what goes to obs


def _gather(
    files: Iterable[Calls], folder: Path, wanted: pd.DataFrame | None, to_check: Options | None
) -> _Gathered:
    contigs = ContigNumbers()
    fixed = None if wanted is None else contigs.number(wanted[keys.CHROM], wanted[keys.POS])
    agreement = None
    if to_check is not None:
        any_codes = ANY_ON_CYTOSINE in (to_check.modifications or ())
        agreement = Agreement(fixed, any_merging=to_check.merge_strands, any_codes=any_codes)
    union, any_site = np.empty(0, np.int64), False
    spills, described = [], []
    for number, calls in enumerate(files):
        own = contigs.number(calls.places.chrom, calls.places.pos).loci
        order = slice(None) if (own[1:] > own[:-1]).all() else np.argsort(own, kind="stable")
        own = own[order]
        if agreement is not None:
            agreement.add(_compared(calls, own, order))
        spills.append(folder / str(number))
        _spill(spills[-1], own, calls, order)
        described.append((calls.format, calls.approximate, "+".join(calls.modifications)))
        if fixed is None:
            union = np.sort(np.concatenate([union, own]), kind="stable")
            union = union[np.diff(union, prepend=-1) > 0]
            any_site = bool(len(union))
        elif len(own) and not any_site:
            any_site = bool(find_loci(own, fixed.loci)[1].any())
    if not any_site:
        asked = "regions=" if fixed is None else "sites="
        raise ValueError(
            f"No site of {calls.path}, or of any other file, is in {asked}. Use the same genome "
            "build and contig names for both."
        )
    table = pd.DataFrame(described, columns=[keys.FORMAT, keys.APPROXIMATE, keys.MODIFICATION])
    if not table[keys.MODIFICATION].any():
        del table[keys.MODIFICATION]
    return _Gathered(fixed or Coordinates(contigs.names, union), spills, table)


def _compared(calls: Calls, loci: np.ndarray, order: slice | np.ndarray) -> Compared:
    return Compared(
        name=calls.path,
        loci=loci,
        cytosines=Cytosines(*(codes[order] for codes in calls.cytosines)),
        depth=calls.total.sum() / max(len(loci), 1),
        formats={calls.format},
        modifications=calls.modifications,
        styles=calls.styles,
        contig=calls.places.contigs[0],
    )


def _spill(path: Path, loci: np.ndarray, calls: Calls, order: slice | np.ndarray) -> None:
    """Save a file's arrays: the loci and counts, and the strands and contexts that it knows."""
    arrays = {keys.POS: loci, keys.TOTAL: calls.total[order], keys.MC: calls.methylated[order]}
    for key, codes in zip((keys.STRAND, keys.CONTEXT), calls.cytosines, strict=True):
        if (codes >= 0).any():
            arrays[key] = codes[order]
    try:
        path.mkdir()
        for key, values in arrays.items():
            np.save(path / key, values)
    except OSError as error:
        raise OSError(
            f"Parsed files cannot be kept in {path.parent.parent} ({error}). If that disk is full, "
            "free some space, or choose another with TMPDIR or store=."
        ) from error


def _saved(spill: Path, key: str) -> np.ndarray:
    return np.load(spill / f"{key}.npy")


def _add_cytosines(var: pd.DataFrame, spills: list[Path], loci: np.ndarray) -> None:
    """Each site's strand and context, from the first file that knows them."""
    for key, names in ((keys.STRAND, STRANDS), (keys.CONTEXT, CONTEXTS)):
        knowing = [spill for spill in spills if (spill / f"{key}.npy").exists()]
        if not knowing:
            continue
        codes = np.full(len(loci), UNSTATED, np.int8)
        for spill in knowing:
            unknown = np.flatnonzero(codes < 0)
            at, found = find_loci(_saved(spill, keys.POS), loci[unknown])
            codes[unknown[found]] = _saved(spill, key)[at[found]]
        var[key] = as_categories(codes, names)


def _rows_in_memory(spills: list[Path], loci: np.ndarray) -> np.ndarray:
    if 8 * len(spills) * len(loci) > physical_memory():
        raise MemoryError(
            f"{len(spills)} samples x {len(loci)} sites do not fit in memory. "
            "Give store=, the path of a zarr store to write them to."
        )
    return _rows(spills, loci)


def _rows(spills: list[Path], loci: np.ndarray) -> np.ndarray:
    """Coverage and methylated reads: 2 x samples x sites."""
    out = np.zeros((2, len(spills), len(loci)), np.int32)
    ascending = (loci[1:] > loci[:-1]).all()
    for j, spill in enumerate(spills):
        own = _saved(spill, keys.POS)
        if ascending or not len(own):  # a single cell's few sites are then looked up, not all
            at, found = find_loci(loci, own)
            rows, columns = np.flatnonzero(found), at[found]
        else:
            at, found = find_loci(own, loci)
            rows, columns = at[found], np.flatnonzero(found)
        out[0, j, columns] = _saved(spill, keys.TOTAL)[rows]
        out[1, j, columns] = _saved(spill, keys.MC)[rows]
    return out


def _lazy_rows(spills: list[Path], loci: np.ndarray) -> tuple[Matrix, Matrix]:
    dask, array = require("dask"), require("dask.array")
    step = max(_CELLS_PER_WRITE // len(loci), 1)
    shared = dask.delayed(loci)
    groups = [spills[i : i + step] for i in range(0, len(spills), step)]
    parts = [
        array.from_delayed(dask.delayed(_rows)(group, shared), (2, len(group), len(loci)), np.int32)
        for group in groups
    ]
    # Estimators read all samples of a few sites at once, so a cohort gets narrower chunks.
    width = int(np.clip(_CELLS_PER_WRITE // 4 // len(spills), 2**14, 2**18))
    both = array.concatenate(parts, axis=1).rechunk({2: width})
    return both[0], both[1]
