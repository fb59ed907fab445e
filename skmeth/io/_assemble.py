"""The last step of every reader: ``sites=``, ``obs=``, and the AnnData."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from skmeth._genome.coordinates import as_categorical, distinct_loci, find_loci
from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import site_places
from skmeth.io._tables.sheets import with_sample_sheet
from skmeth.io._tables.table import Source
from skmeth.io._values import narrow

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
        at = _rows_of(here.loci, here.locate(wanted[keys.CHROM], wanted[keys.POS]), have.index)
    else:
        if have.index.has_duplicates:
            raise _twice(have.index[have.index.duplicated()][0])
        at = have.index.get_indexer(wanted.index)
        if keys.ID in wanted:
            at = np.where(at < 0, have.index.get_indexer(pd.Index(wanted[keys.ID])), at)
    if what and (at < 0).all():
        raise ValueError(
            f"No site matches {what}: '{wanted.index[0]}' against '{have.index[0]}'. Use the same "
            "genome build, with 1-based positions."
        )
    return at


def _rows_of(known: np.ndarray, loci: np.ndarray, names: pd.Index) -> np.ndarray:
    if not len(known):
        return np.full(len(loci), -1)
    check_distinct_sites(known, names.__getitem__)
    order = np.argsort(known, kind="stable")
    at, found = find_loci(known[order], loci)
    return np.where(found, order[at], -1)


def check_distinct_sites(loci: np.ndarray, name_of: Callable[[int], object]) -> None:
    number, first = distinct_loci(loci)
    if len(first) < len(loci):
        raise _twice(name_of(int((number != np.arange(len(loci))).argmax())))


def _twice(site: object) -> ValueError:
    return ValueError(f"Site '{site}' occurs twice. Keep one.")


def take_sites(matrix: np.ndarray, at: np.ndarray, absent: float) -> np.ndarray:
    taken = np.take(matrix, at, axis=-1)
    np.copyto(taken, matrix.dtype.type(absent), where=at < 0)
    return taken


def absent_value(layer: str) -> int:
    """What a layer holds at a site that was not read: no reads, and no genotype."""
    return keys.MISSING if layer == keys.GENOTYPE else 0


def check_sites_agree(
    one: pd.DataFrame,
    other: pd.DataFrame,
    at: np.ndarray,
    what: str,
    fields: Collection[str] = _ALLELES,
) -> None:
    """Refuse two ``var`` that give a site different alleles. ``at`` is its row in ``other``."""
    for key in (key for key in fields if key in one and key in other):
        ours, theirs = as_categorical(one[key]), as_categorical(other[key])
        expected = take_sites(theirs.codes, at, -1)
        as_theirs = np.append(theirs.categories.get_indexer(ours.categories), -1)[ours.codes]
        differs = (ours.codes >= 0) & (expected >= 0) & (as_theirs != expected)
        if differs.any():
            raise sites_disagree(one.index[differs.argmax()], key, what)


def sites_disagree(site: str, key: str, what: str) -> ValueError:
    kind = f"{key.upper()} allele" if key in _ALLELES else key
    return ValueError(
        f"Site '{site}' has another {kind} in each of {what}. Count all samples in one way, "
        "against one genome build and one VCF."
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
    layers = {key: narrow(matrix) for key, matrix in layers.items()}
    return new_anndata(narrow(total), with_sample_sheet(samples, obs), var, layers=layers)
