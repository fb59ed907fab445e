"""Values along the genome as bigWig."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._extras import require
from skmeth._genome.contigs import plain_contig
from skmeth._layout import keys
from skmeth.io._files import PathLike, replacing
from skmeth.io._tables.table import Table, read_table
from skmeth.io._text import open_text
from skmeth.io._writers.tracks import value_track

_SUFFIXES = (".bw", ".bigwig")
_LONGEST = 2**32 - 1  # the format's positions have 32 bits
_ROWS_AT_ONCE = 2**16


def write_bigwig(
    adata: AnnData | pd.DataFrame,
    path: PathLike,
    chrom_sizes: Mapping[str, int] | pd.Series | PathLike,
    *,
    sample: str | None = None,
    layer: str | None = None,
    var: str | None = None,
) -> None:
    """Write one sample's levels, or one column of results, as bigWig, less any NaN.

    It needs the ``bigwig`` extra.

    Parameters
    ----------
    adata, sample, layer, var
        As for :func:`write_bedgraph`.
    path : path
        Ends in ``.bw`` or ``.bigWig``. A failed write leaves an existing file whole.
    chrom_sizes : mapping, Series or path
        The length of each contig, or a ``chrom.sizes`` or ``.fai`` file of the same genome build.
        Contigs are written as it spells them, with ``chr`` or without.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> results = pd.DataFrame({"chrom": ["chr1"], "pos": 100, "difference": -0.25})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "difference.bw")
    ...     write_bigwig(results, path, {"chr1": 5000}, var="difference")
    ...     path.read_bytes()[:4].hex()
    '26fc8f88'
    """
    library = require("pybigtools")
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{path} would be a bigWig file. End it in .bw or .bigWig.")
    sizes = _read_sizes(chrom_sizes)
    track = value_track(adata, sample, layer, var).to_pandas(strings_to_categorical=True)
    track = _on_genome(track[track[keys.END] > track[keys.START]], sizes)
    with replacing(path) as draft:
        # It knows the format by a lower-case suffix.
        named = draft.with_suffix(_SUFFIXES[0])
        library.open(str(named), "w").write(sizes, _rows(track))
        named.rename(draft)


def _read_sizes(source: Mapping[str, int] | pd.Series | PathLike) -> dict[str, int]:
    if isinstance(source, str | os.PathLike):
        names, lengths = open_text(source).first_columns(2)
        table = Table(str(source), {keys.CHROM: names, "length": lengths}, {})
    else:
        table = read_table(pd.DataFrame(dict(source).items(), columns=[keys.CHROM, "length"]))
    sizes = dict(zip(table.contigs(), table.numbers("length").tolist(), strict=True))
    if len(sizes) < table.n_rows or max(sizes.values()) > _LONGEST:
        raise ValueError(
            f"chrom_sizes must name each contig once, with at most {_LONGEST:,} bases."
        )
    return sizes


def _on_genome(track: pd.DataFrame, sizes: Mapping[str, int]) -> pd.DataFrame:
    """The track in the genome's own spelling. A window that overhangs its contig ends with it."""
    if track.empty:
        raise ValueError("There are no values to write, and a bigWig file cannot be empty.")
    chrom = track[keys.CHROM].cat.remove_unused_categories()
    spelling = {plain_contig(name): name for name in sizes}
    names = [n if n in sizes else spelling.get(plain_contig(n)) for n in chrom.cat.categories]
    if None in names:
        raise ValueError(
            f"chrom_sizes has no contig '{chrom.cat.categories[names.index(None)]}'. Give the "
            "sizes of the genome that the reads were aligned to, or drop that contig."
        )
    length = np.array([sizes[str(name)] for name in names])[chrom.cat.codes]
    beyond = np.flatnonzero(track[keys.START] >= length)
    if len(beyond):
        name, start = track[[keys.CHROM, keys.START]].iloc[beyond[0]]
        raise ValueError(
            f"{name}:{start + 1} lies beyond its contig's {length[beyond[0]]:,} bases in "
            "chrom_sizes. Give those of the same genome build."
        )
    places = {
        keys.CHROM: chrom.cat.rename_categories(names).cat.reorder_categories(
            sorted(map(str, names))
        ),
        keys.END: np.minimum(track[keys.END], length),
    }
    return track.assign(**places).sort_values(keys.CHROM, kind="stable")


def _rows(track: pd.DataFrame) -> Iterator[tuple[str, int, int, float]]:
    for first in range(0, len(track), _ROWS_AT_ONCE):
        part = track.iloc[first : first + _ROWS_AT_ONCE]
        yield from zip(*(part[key].to_list() for key in part.columns), strict=True)
