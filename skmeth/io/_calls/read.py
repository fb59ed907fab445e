"""Many files of methylation calls, as one AnnData."""

from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData

from skmeth._blocks.threads import in_threads
from skmeth._extras import require
from skmeth._genome.coordinates import ContigNumbers, Coordinates
from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import join_names
from skmeth._layout.storage import physical_memory
from skmeth._parameters import check_option
from skmeth.io._assemble import Sites, site_table, with_sample_sheet
from skmeth.io._calls.formats import NAMES
from skmeth.io._calls.parse import CONTEXTS, Calls, Options, read_calls
from skmeth.io._fasta import Reference
from skmeth.io._files import PathLike, Paths, named_paths
from skmeth.io._tables.table import Source
from skmeth.io._writers.zarr import check_replaceable, write_zarr

_CELLS_PER_WRITE = 2**24


def read_bisulfite(
    paths: Paths,
    *,
    format: str | None = None,
    context: str | Collection[str] | None = "CG",
    modification: str | Collection[str] = ("m", "C"),
    merge_strands: bool = False,
    regions: pd.DataFrame | None = None,
    fasta: PathLike | None = None,
    sites: Sites | None = None,
    obs: Source | None = None,
    store: PathLike | None = None,
    n_jobs: int | None = -1,
) -> AnnData:
    """Read methylation calls, one file for each sample, plain or gzipped.

    Parameters
    ----------
    paths : path, paths or {sample: path}
    format : str, optional
        ``"bismark"`` (coverage), ``"cytosine_report"``, ``"bedgraph"`` (MethylDackel, and other
        0-based files of six columns), ``"bedmethyl"`` (ENCODE), ``"modkit"``, ``"methylkit"``,
        ``"allc"``, ``"cgmap"``, ``"biscuit"``, ``"bsmap"`` or ``"dss"``. By default recognised.
    context : {"CG", "CHG", "CHH"}, several of them or None, default="CG"
        None keeps all. A file that does not give contexts is kept whole, unless there is a FASTA.
    modification : str or several, default=("m", "C")
        modkit's codes that count as methylated. ``("m", "h")`` is what bisulfite sees.
    merge_strands : bool, default=False
        Add each CpG's minus strand to its plus strand. Needs strands in the file, or a FASTA.
    regions : DataFrame, optional
        Keep the sites within these intervals (``chrom``, ``start``, ``end``).
    fasta : path, optional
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
        ``obs`` has each file's ``format``, and whether its counts are ``approximate``, having been
        recovered from a rounded level.
    """
    check_option("format", format, (None, *NAMES))
    contexts = None if context is None else _listed(context)
    for each in contexts or ():
        check_option("context", each, CONTEXTS)
    named = named_paths(paths)
    samples = with_sample_sheet(pd.DataFrame(index=pd.Index(list(named))), obs)
    if store is not None:
        check_replaceable(store)
    reference = None if fasta is None else Reference(fasta)
    options = Options(format, contexts, _listed(modification), merge_strands, regions, reference)
    files = in_threads(partial(read_calls, options=options), list(named.values()), n_jobs, "file")

    # Parsed files wait on disk, so that memory holds little but the result.
    with TemporaryDirectory(dir=None if store is None else Path(store).resolve().parent) as folder:
        spills = [Path(folder, f"{i}.npy") for i in range(len(named))]
        places, var, described = _gather(files, list(named.values()), spills, sites)
        pa.default_memory_pool().release_unused()
        var = _name_sites(places) if var is None else var
        samples = described.set_axis(samples.index).assign(**samples)
        if store is None:
            if 8 * len(spills) * len(var) > physical_memory():
                raise MemoryError(
                    f"{len(spills)} samples x {len(var)} sites do not fit in memory. "
                    "Give store=, the path of a zarr store to write them to."
                )
            total, methylated = _rows(spills, places.loci)
            return new_anndata(total, samples, var, layers={keys.MC: methylated})
        total, methylated = _lazy_rows(spills, places.loci)
        with require("dask").config.set(scheduler="synchronous"):
            write_zarr(new_anndata(total, samples, var, layers={keys.MC: methylated}), store)
    del var
    return anndata.experimental.read_lazy(store)


def _listed(value: str | Collection[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(dict.fromkeys(value))


def _gather(
    files: Iterable[Calls], paths: list[str], spills: list[Path], sites: Sites | None
) -> tuple[Coordinates, pd.DataFrame | None, pd.DataFrame]:
    """Spill each file. Return the result's places, the ``var`` of ``sites``, and the formats."""
    contigs, loci, var = ContigNumbers(), np.empty(0, np.int64), None
    if sites is not None:
        var = site_table(sites)
        if keys.POS not in var:
            raise ValueError(f"sites= must be named as chr1:100, but one is '{var.index[0]}'.")
        loci = contigs.number(pd.Categorical(var[keys.CHROM]), var[keys.POS].to_numpy()).loci
    described = []
    for calls, path, spill in zip(files, paths, spills, strict=True):
        own = contigs.number(calls.places.chrom, calls.places.pos).loci
        order = slice(None) if (own[1:] > own[:-1]).all() else np.argsort(own, kind="stable")
        own = own[order]
        with spill.open("wb") as file:
            for values in (own, calls.total[order], calls.methylated[order]):
                np.save(file, values)
        described.append((calls.format, calls.approximate))
        if var is None:
            loci = np.sort(np.concatenate([loci, own]), kind="stable")
            loci = loci[np.r_[True, loci[1:] != loci[:-1]]]
        elif not _find(own, loci)[1].any():
            raise ValueError(f"No site of {path} is in sites=. Use the same genome build for both.")
    return (
        Coordinates(contigs.names, loci),
        var,
        pd.DataFrame(described, columns=["format", "approximate"]),
    )


def _name_sites(places: Coordinates) -> pd.DataFrame:
    chrom, pos = places.chrom.remove_unused_categories(), places.pos
    return pd.DataFrame({keys.CHROM: chrom, keys.POS: pos}, join_names(chrom, ":", pos), copy=False)


def _find(own: np.ndarray, loci: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    at = np.minimum(np.searchsorted(own, loci), len(own) - 1)
    return at, own[at] == loci


def _rows(spills: list[Path], loci: np.ndarray) -> np.ndarray:
    """Coverage and methylated reads: 2 x samples x sites."""
    out = np.empty((2, len(spills), len(loci)), np.int32)
    for j, spill in enumerate(spills):
        with spill.open("rb") as file:
            at, found = _find(np.load(file), loci)
            for layer in out:
                layer[j] = np.load(file)[at] * found
    return out


def _lazy_rows(spills: list[Path], loci: np.ndarray) -> tuple[Any, Any]:
    dask, array = require("dask"), require("dask.array")
    step, shared = max(_CELLS_PER_WRITE // len(loci), 1), dask.delayed(loci)
    groups = [spills[i : i + step] for i in range(0, len(spills), step)]
    parts = [
        array.from_delayed(dask.delayed(_rows)(group, shared), (2, len(group), len(loci)), np.int32)
        for group in groups
    ]
    # Estimators read all samples of a few sites at once, so a cohort gets narrower chunks.
    width = int(np.clip(_CELLS_PER_WRITE // 4 // len(spills), 2**14, 2**18))
    both = array.concatenate(parts, axis=1).rechunk({2: width})
    return both[0], both[1]
