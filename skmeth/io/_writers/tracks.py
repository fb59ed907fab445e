"""Results as tracks for bedtools and genome browsers."""

import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData
from pyarrow import csv

from skmeth._blocks.columns import dense
from skmeth._blocks.lazy import is_lazy
from skmeth._genome.coordinates import Coordinates, as_categorical
from skmeth._genome.intervals import contents
from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth._layout.outputs import require_annotated
from skmeth._layout.sites import site_places, table_intervals
from skmeth._layout.spellings import storable_name
from skmeth.io._files import PathLike, write_text

_PLACES = (keys.CHROM, keys.POS, keys.START, keys.END)
_REGIONS = (keys.TESTED_REGION, keys.REGION_START, keys.REGION_END)
_ROWS_PER_WRITE = 2**18


def write_bed(
    adata: AnnData | pd.DataFrame,
    path: PathLike,
    *,
    only: str | None = None,
    score: str | None = None,
) -> None:
    """Write sites or regions as sorted BED6.

    Parameters
    ----------
    adata : AnnData or DataFrame
        From :func:`skmeth.annotate`, or an estimator's ``results_``, with coordinates. If regions
        were tested, a row is a region.
    path : path
        Ends in ``.bed``. With ``.gz`` or ``.bgz`` after that, it is BGZF, ready for tabix. A failed
        write leaves an existing file whole.
    only : str, optional
        A boolean column, such as ``"asm"`` or ``"differs"``, of the rows to write.
    score : str, optional
        A column from -1 to 1, such as ``"p_asm"``, whose size is scaled to 0-1000. A row that was
        not tested has ".". BED scores have no sign; :func:`write_bedgraph` keeps it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> results = pd.DataFrame({"chrom": "chr1", "start": 0, "end": 50, "p": 0.9}, ["island"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "called.bed")
    ...     write_bed(results, path, score="p")
    ...     path.read_text().split()
    ['chr1', '0', '50', 'island', '900', '.']
    """
    rows = _tested_rows(adata, [key for key in (only, score) if key is not None])
    if only is not None:
        if not rows[only].isin([0, 1]).all():
            raise ValueError(f"only={only!r} is not a column of True and False. Give such a one.")
        rows = rows[rows[only].to_numpy(bool)]
    size = np.zeros(len(rows)) if score is None else np.abs(_numbers(rows, score))
    if (size > 1).any():
        raise ValueError(f"'{score}' reaches {np.nanmax(size)}. Give a score from -1 to 1.")
    scores = pa.array(np.rint(1000 * size), from_pandas=True).cast(pa.int64()).cast(pa.string())
    names = pa.array(rows.index.astype(str), pa.string())
    fields = {
        "name": pc.replace_substring_regex(names, r'[\s"]', "_"),
        "score": scores.fill_null("."),
        "strand": pa.repeat(".", len(rows)),
    }
    write_text(path, _lines(_track(rows, fields)), (".bed", ".bed6", ".tsv"))


def write_bedgraph(
    adata: AnnData | pd.DataFrame,
    path: PathLike,
    *,
    sample: str | None = None,
    layer: str | None = None,
    var: str | None = None,
) -> None:
    """Write one sample's levels, or one column of results, as sorted bedGraph, less any NaN.

    Parameters
    ----------
    adata
        As for :func:`write_bed`.
    path : path
        Ends in ``.bedGraph``, ``.bg`` or ``.bdg``; else as for :func:`write_bed`.
    sample, layer : str, optional
        Whose values to write, from ``X`` or from a layer such as ``"std"``.
    var : str, optional
        Instead, a column of ``var`` or of the DataFrame, such as ``"p_asm"`` or ``"difference"``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> results = pd.DataFrame({"chrom": ["chr1"], "pos": 100, "difference": -0.25})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "difference.bedGraph")
    ...     write_bedgraph(results, path, var="difference")
    ...     path.read_text().split()
    ['chr1', '99', '100', '-0.25']
    """
    track = value_track(adata, sample, layer, var)
    write_text(path, _lines(track), (".bedgraph", ".bg", ".bdg", ".bed", ".tsv"))


def value_track(
    adata: AnnData | pd.DataFrame, sample: str | None, layer: str | None, var: str | None
) -> pa.Table:
    """Sorted intervals that do not overlap, each with a ``value``."""
    if var is not None and sample is None and layer is None:
        rows = _tested_rows(adata, [var])
        values = _numbers(rows, var)
    elif var is None and isinstance(adata, AnnData):
        values = _sample_values(adata, sample, layer)
        rows = _columns(adata, [], _PLACES)
    else:
        raise ValueError("Give either var=, or an AnnData with sample= and, if wanted, layer=.")
    known = np.isfinite(values)
    track = _track(rows[known], {"value": pa.array(values[known].astype(np.float32))})
    same_contig = pc.equal(track[keys.CHROM][1:], track[keys.CHROM][:-1])
    overlaps = pc.and_(same_contig, pc.less(track[keys.START][1:], track[keys.END][:-1]))
    if (at := pc.index(overlaps, True).as_py()) >= 0:
        raise ValueError(
            f"Regions overlap at {track[keys.CHROM][at]}:{track[keys.START][at + 1]}, which "
            "bedGraph and bigWig forbid. Use write_bed."
        )
    return track


def _sample_values(adata: AnnData, sample: str | None, layer: str | None) -> np.ndarray:
    require_annotated(adata, levels=sample is not None and layer is None)
    if sample not in adata.obs_names or (layer is not None and layer not in adata.layers):
        raise ValueError(
            f"Give either var=, or sample= as one of {list(adata.obs_names[:5])} and, if wanted, "
            f"layer= as one of {[key for key in adata.layers if key]}."
        )
    matrix = adata.X if layer is None else adata.layers[layer]
    row = matrix[[adata.obs_names.get_loc(sample)]]
    return dense(row.compute() if is_lazy(row) else row)[0]


def _columns(
    source: AnnData | pd.DataFrame, required: Sequence[str], optional: Sequence[str]
) -> pd.DataFrame:
    """A few columns of a table, or of a ``var`` that may be lazy."""
    if isinstance(source, pd.DataFrame):
        table, names = source, source.index
    elif hasattr(source, "results_"):
        raise TypeError("Give the estimator's results_, or the AnnData from skmeth.annotate.")
    else:
        require_annotated(source)
        table, names = source.var, source.var_names
    found = {key: column(table, key).array for key in optional if key in table.columns}
    for key in required:
        stored = key if key in table.columns else storable_name(key)
        if stored not in table.columns:
            raise ValueError(
                f"'{key}' is not one of the columns {list(table.columns)}. Give the AnnData from "
                "skmeth.annotate, or an estimator's results_."
            )
        found[key] = column(table, stored).array
    return pd.DataFrame(found, names, copy=False)


def _tested_rows(source: AnnData | pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Places and the wanted columns: of each site, or of each region if those were tested."""
    sites = _columns(source, wanted, (*_PLACES, *_REGIONS))
    if not set(_REGIONS) <= set(sites.columns):
        return sites
    if isinstance(source, AnnData) and keys.OVERLAPPING_REGIONS in source.uns:
        regions = _columns(source.uns[keys.OVERLAPPING_REGIONS], wanted, _PLACES)
        # The AnnData may have been cut down since, to a chromosome for instance.
        held = contents(table_intervals(regions), site_places(sites))
        return regions[held.last > held.first]
    sites = sites[sites[keys.TESTED_REGION].notna().to_numpy()]
    regions = sites.drop_duplicates([keys.TESTED_REGION, *wanted])
    if regions[keys.TESTED_REGION].duplicated().any():
        raise ValueError(
            f"{list(wanted)} vary within the tested regions. To write sites, delete the column "
            f"'{keys.TESTED_REGION}'."
        )
    edges = {keys.START: regions[keys.REGION_START], keys.END: regions[keys.REGION_END]}
    return regions.assign(**edges).set_index(keys.TESTED_REGION)


def _numbers(rows: pd.DataFrame, key: str) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(rows[key]):
        raise ValueError(f"'{key}' is not a numeric column: it holds {rows[key].dtype} values.")
    return rows[key].to_numpy(float, na_value=np.nan)


def _track(rows: pd.DataFrame, fields: dict[str, pa.Array]) -> pa.Table:
    """Each row's interval and further fields, sorted by contig and start."""
    if {keys.CHROM, keys.START, keys.END} <= set(rows.columns):
        start, end = _numbers(rows, keys.START), _numbers(rows, keys.END)
    elif {keys.CHROM, keys.POS} <= set(rows.columns):
        end = _numbers(rows, keys.POS)
        start = end - 1
    else:
        raise ValueError("A track needs coordinates: 'chrom', with 'pos' or 'start' and 'end'.")
    chrom = as_categorical(rows[keys.CHROM]).rename_categories(str)
    spaced = [name for name in chrom.categories if re.search(r'[\s"]', name)]
    placeless = chrom.isna() | chrom.isin(spaced) | ~((start >= 0) & (start <= end))
    if placeless.any():
        raise ValueError(
            f"'{rows.index[placeless][0]}' has no place that BED can hold. Mend it, or drop it."
        )
    places = {
        keys.CHROM: pa.array(chrom).cast(pa.string()),
        keys.START: start.astype(np.int64),
        keys.END: end.astype(np.int64),
    }
    order = np.argsort(Coordinates.of(chrom, start).loci, kind="stable")
    return pa.table(places | fields).take(order)


def _lines(track: pa.Table) -> Iterator[bytes]:
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    for batch in track.to_batches(_ROWS_PER_WRITE):
        text = io.BytesIO()
        csv.write_csv(batch, text, options)
        yield text.getvalue()
