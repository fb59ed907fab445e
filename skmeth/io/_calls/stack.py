"""Stack the calls of many samples into one AnnData, in memory or in a store."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData

from skmeth._blocks.columns import Matrix
from skmeth._extras import require
from skmeth._genome.coordinates import ContigNumbers, Coordinates, find_loci
from skmeth._genome.cytosines import CONTEXTS, STRANDS, UNSTATED, Cytosines, as_categories
from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import site_frame
from skmeth._layout.storage import physical_memory
from skmeth.io._assemble import Sites, has_places, site_table
from skmeth.io._calls.agreement import Agreement, Compared
from skmeth.io._calls.options import ANY_ON_CYTOSINE, Options
from skmeth.io._calls.parse import Calls
from skmeth.io._files import PathLike
from skmeth.io._tables.sheets import overlaid
from skmeth.io._writers.zarr import write_zarr

_CELLS_PER_WRITE = 2**24


def stack_calls(
    files: Iterable[Calls],
    samples: pd.DataFrame,
    wanted: pd.DataFrame | None,
    store: PathLike | None,
    *,
    agreement: Options | None,
    uns: Mapping[str, object] | None = None,
) -> AnnData:
    """The ``wanted`` sites, or all that are covered. ``agreement`` is what the files must share."""
    # Parsed files wait on disk, so that memory holds little but the result.
    with TemporaryDirectory(dir=None if store is None else Path(store).resolve().parent) as folder:
        gathered = _gather(files, Path(folder), wanted, agreement)
        pa.default_memory_pool().release_unused()
        spills, loci = gathered.spills, gathered.places.loci
        var = site_frame(gathered.places) if wanted is None else wanted
        _add_cytosines(var, spills, loci)
        samples = overlaid(gathered.files.set_axis(samples.index), samples)
        if store is None:
            total, methylated = _rows_in_memory(spills, loci)
            return new_anndata(total, samples, var, layers={keys.MC: methylated}, uns=uns)
        total, methylated = _lazy_rows(spills, loci)
        with require("dask").config.set(scheduler="synchronous"):
            write_zarr(
                new_anndata(total, samples, var, layers={keys.MC: methylated}, uns=uns), store
            )
    del var, gathered, loci
    return anndata.experimental.read_lazy(store)


def wanted_sites(sites: Sites) -> pd.DataFrame:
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
        codes = "+".join(calls.modifications)
        about = {keys.FORMAT: calls.format, keys.APPROXIMATE: calls.approximate}
        described.append({**about, keys.MODIFICATION: codes, **calls.notes})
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
    table = pd.DataFrame(described)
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
