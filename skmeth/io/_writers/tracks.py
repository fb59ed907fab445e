"""Results as tracks for bedtools and genome browsers."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData
from pyarrow import csv

from skmeth._blocks.lazy import dense
from skmeth._genome.coordinates import Coordinates
from skmeth._layout import keys
from skmeth._layout.annotations import column, site_mask
from skmeth._layout.outputs import require_annotated
from skmeth.io._files import PathLike, replacing


def write_bed(
    adata: AnnData, path: PathLike, *, only: str | None = None, score: str | None = None
) -> None:
    """Write sites or regions as sorted BED6.

    Parameters
    ----------
    adata : AnnData
        From :func:`skmeth.annotate`, with coordinates.
    path : path
        Compressed if it ends in ``.gz``. A failed write leaves an existing file whole.
    only : str, optional
        A boolean ``var`` column, such as ``"asm"`` or ``"differs"``, of the rows to write.
    score : str, optional
        A ``var`` column from -1 to 1, such as ``"p_asm"``, whose size is scaled to 0-1000.
        BED scores have no sign; :func:`write_bedgraph` keeps it.
    """
    require_annotated(adata)
    keep = np.ones(adata.n_vars, bool) if only is None else site_mask(adata, only, "only")
    size = np.zeros(adata.n_vars) if score is None else np.abs(np.nan_to_num(_values(adata, score)))
    if size.max() > 1:
        raise ValueError(f"var['{score}'] reaches {size.max()}. Give a score from -1 to 1.")
    names = pc.replace_substring_regex(pa.array(adata.var_names), r'[\s"]', "_")
    fields = {
        "name": names,
        "score": np.rint(1000 * size).astype(int),
        "strand": pa.repeat(".", len(size)),
    }
    _write(_intervals(adata, keep, fields), path)


def write_bedgraph(
    adata: AnnData,
    path: PathLike,
    *,
    sample: str | None = None,
    layer: str | None = None,
    var: str | None = None,
) -> None:
    """Write one sample's levels, or one ``var`` column, as sorted bedGraph, less any NaN.

    Parameters
    ----------
    adata, path
        As for :func:`write_bed`.
    sample, layer : str, optional
        Whose values to write, from ``X`` or from a layer such as ``"std"``.
    var : str, optional
        Instead, a column such as ``"p_asm"`` or ``"difference"``.
    """
    require_annotated(adata, levels=sample is not None and layer is None)
    if var is not None and sample is None:
        values = _values(adata, var)
    elif var is None and sample in adata.obs_names and (layer is None or layer in adata.layers):
        matrix = adata.X if layer is None else adata.layers[layer]
        row = matrix[[adata.obs_names.get_loc(sample)]]
        values = dense(row.compute() if hasattr(row, "compute") else row)[0]
    else:
        raise ValueError(
            f"Give either var=, or sample= as one of {list(adata.obs_names[:5])} and, if wanted, "
            f"layer= as one of {[key for key in adata.layers if key]}."
        )
    table = _intervals(adata, np.isfinite(values), {"value": values.astype(np.float32)})
    chrom, start, end = (table[key].to_numpy() for key in (keys.CHROM, keys.START, keys.END))
    for i in np.flatnonzero((chrom[1:] == chrom[:-1]) & (start[1:] < end[:-1]))[:1]:
        raise ValueError(
            f"Regions overlap at {chrom[i]}:{start[i + 1]}, which bedGraph forbids. Use write_bed."
        )
    _write(table, path)


def _values(adata: AnnData, key: str) -> np.ndarray:
    values = column(adata.var, key) if key in adata.var.columns else None
    if values is None or not pd.api.types.is_numeric_dtype(values):
        raise ValueError(
            f"'{key}' is not a numeric column among {list(adata.var.columns)}. "
            "Give the AnnData from skmeth.annotate."
        )
    return values.to_numpy(float, na_value=np.nan)


def _intervals(adata: AnnData, keep: np.ndarray, fields: Mapping[str, object]) -> pa.Table:
    present = set(adata.var.columns)
    if {keys.CHROM, keys.START, keys.END} <= present:
        start, end = _values(adata, keys.START), _values(adata, keys.END)
    elif {keys.CHROM, keys.POS} <= present:
        start, end = _values(adata, keys.POS) - 1, _values(adata, keys.POS)
    else:
        raise ValueError(
            "A track needs coordinates: var['chrom'], with 'pos' or 'start' and 'end'."
        )
    chrom = pd.Categorical(column(adata.var, keys.CHROM)).rename_categories(str)
    spaced = chrom.categories.str.contains(r'[\s"]')[chrom.codes]
    for name in adata.var_names[keep & (chrom.isna() | spaced | ~(start >= 0))]:
        raise ValueError(f"'{name}' has no place that BED can hold. Mend it, or leave it out.")
    rows = np.flatnonzero(keep)
    rows = rows[np.argsort(Coordinates.of(chrom[rows], start[rows]).loci, kind="stable")]
    table = pa.table(
        {keys.CHROM: pa.array(chrom).cast(pa.string()), keys.START: start, keys.END: end, **fields}
    )
    table = table.take(rows)
    for i, key in enumerate((keys.START, keys.END), 1):
        table = table.set_column(i, key, table[key].cast(pa.int64()))
    return table


def _write(table: pa.Table, path: PathLike) -> None:
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with replacing(path) as draft, pa.output_stream(str(draft)) as out:
        csv.write_csv(table, out, options)
