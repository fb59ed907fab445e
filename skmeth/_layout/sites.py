"""Names and coordinates of sites, and tables of intervals."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from skmeth._genome.contigs import plain_contig
from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates
from skmeth._genome.intervals import Intervals
from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth._parameters import one_or_many


def table_intervals(table: pd.DataFrame) -> Intervals:
    absent = [key for key in (keys.CHROM, keys.START, keys.END) if key not in table]
    if absent:
        raise ValueError(
            f"The table of intervals lacks {absent}. It needs chrom, start and end "
            "(0-based and half-open, as in BED)."
        )
    if not all(pd.api.types.is_numeric_dtype(table[key]) for key in (keys.START, keys.END)):
        raise ValueError("The table of intervals has text in start or end. Give whole numbers.")
    ordered = (table[keys.START] >= 0) & (table[keys.START] <= table[keys.END])
    bad = table[keys.CHROM].isna() | ~ordered.fillna(False)
    if bad.any():
        row = table[[keys.CHROM, keys.START, keys.END]][bad].iloc[0].tolist()
        raise ValueError(f"The interval {row} does not have a contig and 0 <= start <= end.")
    start, end = (table[key].to_numpy(np.int64) for key in (keys.START, keys.END))
    return Intervals(pd.Categorical(table[keys.CHROM]), start, end)


def require_coordinate_keys(adata: AnnData, chrom_key: str, pos_key: str) -> None:
    """The usual columns may be absent. One that the user named must exist."""
    if (chrom_key, pos_key) != (keys.CHROM, keys.POS):
        for parameter, key in (("chrom_key", chrom_key), ("pos_key", pos_key)):
            if key not in adata.var.columns:
                raise ValueError(
                    f"{parameter}={key!r} is not one of the var columns "
                    f"{list(adata.var.columns)}. Add it, or correct the name."
                )


def find_coordinates(
    adata: AnnData, chrom_key: str = keys.CHROM, pos_key: str = keys.POS
) -> Coordinates | None:
    """None if the usual columns are absent."""
    require_coordinate_keys(adata, chrom_key, pos_key)
    if chrom_key not in adata.var.columns or pos_key not in adata.var.columns:
        return None
    chrom, pos = column(adata.var, chrom_key), column(adata.var, pos_key)
    if not pd.api.types.is_numeric_dtype(pos):
        raise ValueError(f"var['{pos_key}'] holds {pos.dtype} values. Give 1-based integers.")
    bad = chrom.isna() | pos.isna() | (pos < 0) | (pos >= CONTIG_SPAN)
    if bad.any():
        raise ValueError(
            f"Site '{adata.var_names[bad.idxmax()]}' has no valid var['{chrom_key}'] and "
            f"var['{pos_key}']. Give every site a contig and a 1-based position, or drop it."
        )
    return Coordinates.of(chrom, pos)


def find_contigs(adata: AnnData, chrom_key: str, purpose: str) -> pd.Categorical:
    """Each site's or interval's contig."""
    if chrom_key not in adata.var.columns:
        raise ValueError(
            f"{purpose} needs each site's contig in var['{chrom_key}'], and the var columns are "
            f"{list(adata.var.columns)}. Add it, or give its name as chrom_key=."
        )
    return pd.Categorical(column(adata.var, chrom_key)).remove_unused_categories()


def among_contigs(chrom: pd.Categorical, names: Iterable[object]) -> np.ndarray:
    """Whether each site's contig is one of these, however it is spelled."""
    wanted = {plain_contig(name) for name in names}
    named = [plain_contig(name) in wanted for name in chrom.categories]
    return np.array([*named, False])[chrom.codes]


def on_contigs(
    adata: AnnData, names: str | Collection[str], parameter: str, chrom_key: str
) -> np.ndarray:
    """Whether each site is on one of the contigs that a parameter names. Some site must be."""
    wanted = [names] if isinstance(names, str) else one_or_many(names)
    chrom = find_contigs(adata, chrom_key, parameter)
    named = among_contigs(chrom, wanted)
    if not named.any():
        raise ValueError(
            f"{parameter}={names!r} names none of the sites' contigs, such as "
            f"{list(chrom.categories[:5])}. Spell it as they are, or leave it out."
        )
    return named


def require_coordinates(found: Coordinates | None, purpose: str) -> Coordinates:
    if found is None:
        raise ValueError(f"{purpose} needs coordinates: add var['chrom'] and var['pos'] (1-based).")
    return found


def join_names(*parts: object) -> pd.Index:
    """Names such as ``chr1:100``, from columns and the separators between them."""
    columns = [part if isinstance(part, str) else pa.array(part) for part in parts]
    n = max(len(column) for column in columns if not isinstance(column, str))

    def piece(start: int) -> pd.Series:
        texts = [
            c if isinstance(c, str) else c.slice(start, 2**17).cast(pa.string()) for c in columns
        ]
        return pc.binary_join_element_wise(*texts, "").to_pandas(deduplicate_objects=False)

    # In pieces, so that a genome's names are not held as text several times over.
    return pd.Index(pd.concat(map(piece, range(0, max(n, 1), 2**17)), ignore_index=True))


def site_frame(places: Coordinates) -> pd.DataFrame:
    """A ``var`` of ``chrom`` and ``pos``, with each site named by them."""
    chrom, pos = places.chrom.remove_unused_categories(), places.pos
    return pd.DataFrame({keys.CHROM: chrom, keys.POS: pos}, join_names(chrom, ":", pos), copy=False)


def site_places(var: pd.DataFrame) -> Coordinates:
    """The coordinates of a ``var`` that a reader made."""
    return Coordinates.of(var[keys.CHROM], var[keys.POS])


def interval_names(table: pd.DataFrame) -> pd.Index:
    """Names such as ``chr1:100-200``, for a table of intervals."""
    chrom, start, end = table_intervals(table)
    return join_names(chrom.rename_categories(str), ":", start, "-", end)


def check_same_sites(fitted: pd.Index, given: pd.Index) -> None:
    if fitted.equals(given):
        return
    shared = min(len(fitted), len(given))
    differing = np.flatnonzero(np.asarray(fitted[:shared]) != np.asarray(given[:shared]))
    if len(fitted) == len(given) and not len(differing):  # the same names in another type of string
        return
    detail = f"{len(given)} sites were given and {len(fitted)} fitted"
    if len(differing):
        at = differing[0]
        detail += f"; column {at} is '{given[at]}' where it was '{fitted[at]}'"
    raise ValueError(
        f"The sites differ from those at fit: {detail}. Select them with adata[:, fitted.sites_], "
        "or read new files with sites=fitted.sites_."
    )
