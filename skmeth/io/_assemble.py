"""The last step of every reader: ``sites=``, ``obs=``, and the AnnData."""

import os
from collections.abc import Collection, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import site_places
from skmeth.io._tables.sheets import with_sample_sheet
from skmeth.io._tables.table import Source

Sites: TypeAlias = Collection[str] | AnnData

_ALLELES = (keys.REF, keys.ALT)


def site_table(sites: Sites) -> pd.DataFrame:
    """A ``sites=`` parameter as a ``var``, with the coordinates that it has or that name it."""
    if isinstance(sites, str | os.PathLike | pd.DataFrame) or not len(sites):
        raise ValueError("sites= must list site names, such as a fitted estimator's sites_.")
    names = getattr(sites, "var_names", sites)
    names = names if isinstance(names, pd.Index) else pd.Index(list(names))
    if isinstance(sites, AnnData) and {keys.CHROM, keys.POS} <= set(sites.var.columns):
        columns = {key: column(sites.var, key).array for key in (keys.CHROM, keys.POS)}
        return pd.DataFrame(columns, names)
    names = names.astype(str)
    parts = pc.extract_regex(pa.array(names), r"^(?P<chrom>.+):(?P<pos>\d+)$")
    if parts.null_count:
        return pd.DataFrame(index=names)
    chrom = pc.struct_field(parts, "chrom").dictionary_encode().to_pandas().array
    pos = pc.struct_field(parts, "pos").cast(pa.int64()).to_numpy()
    return pd.DataFrame({keys.CHROM: chrom, keys.POS: pos}, names)


def has_places(var: pd.DataFrame) -> bool:
    return keys.CHROM in var and keys.POS in var


def match_sites(have: pd.DataFrame, wanted: pd.DataFrame, what: str | None = None) -> np.ndarray:
    """For each wanted site its row in ``have``, or -1: by place if both tell it, else by name.

    If ``what`` names the sites, it is an error for none to match.
    """
    if has_places(have) and has_places(wanted):
        here = site_places(have)
        loci = here.locate(wanted[keys.CHROM], wanted[keys.POS])
        at = _rows_of(pd.Index(here.loci), pd.Index(loci), have)
    else:
        at = _rows_of(have.index, wanted.index, have)
        if keys.ID in wanted:
            at = np.where(at < 0, have.index.get_indexer(pd.Index(wanted[keys.ID])), at)
    if what and (at < 0).all():
        raise ValueError(
            f"No site matches {what}: '{wanted.index[0]}' against '{have.index[0]}'. Use the same "
            "genome build, with 1-based positions."
        )
    return at


def _rows_of(known: pd.Index, wanted: pd.Index, var: pd.DataFrame) -> np.ndarray:
    if known.has_duplicates:
        raise ValueError(f"Site '{var.index[known.duplicated()][0]}' occurs twice. Keep one.")
    return known.get_indexer(wanted)


def take_sites(matrix: np.ndarray, at: np.ndarray, absent: float) -> np.ndarray:
    return np.where(at >= 0, matrix[..., at], matrix.dtype.type(absent))


def absent_value(layer: str) -> int:
    """What a layer holds at a site that was not read: no reads, and no genotype."""
    return keys.MISSING if layer == keys.GENOTYPE else 0


def check_sites_agree(
    one: pd.DataFrame, other: pd.DataFrame, what: str, fields: Collection[str] = _ALLELES
) -> None:
    """Refuse two ``var`` of the same sites that give one of them different alleles."""
    for key in (key for key in fields if key in one and key in other):
        ours, theirs = np.asarray(one[key], object), np.asarray(other[key], object)
        differs = pd.notna(ours) & pd.notna(theirs) & (ours != theirs)
        if differs.any():
            kind = f"{key.upper()} allele" if key in _ALLELES else key
            raise ValueError(
                f"Site '{one.index[differs][0]}' has another {kind} in each of {what}. Count all "
                "samples in one way, against one genome build and one VCF."
            )


def assemble(
    total: np.ndarray,
    layers: Mapping[str, np.ndarray],
    samples: pd.DataFrame,
    var: pd.DataFrame,
    sites: Sites | None,
    obs: Source | None,
) -> AnnData:
    """At a wanted site that was not read, counts are 0 and genotypes are missing."""
    if sites is not None:
        wanted = site_table(sites)
        at = match_sites(var, wanted, "sites=")
        total = take_sites(total, at, 0)
        layers = {key: take_sites(matrix, at, absent_value(key)) for key, matrix in layers.items()}
        known = var.reset_index(drop=True).reindex(at).set_axis(wanted.index)
        for key in var.select_dtypes([bool, "integer"]).columns:
            known[key] = take_sites(var[key].to_numpy(), at, 0)
        for key in wanted.columns:
            known[key] = wanted[key].array
        var = known
    layers = {key: _narrow(matrix) for key, matrix in layers.items()}
    return new_anndata(_narrow(total), with_sample_sheet(samples, obs), var, layers=layers)


def _narrow(counts: np.ndarray) -> np.ndarray:
    fits = counts.dtype.itemsize > 4 and counts.max(initial=0) <= np.iinfo(np.int32).max
    return counts.astype(np.int32) if fits else counts
