"""The last step of every reader: ``sites=``, ``obs=``, and the AnnData."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from skmeth._genome.coordinates import Coordinates
from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth._layout.outputs import new_anndata
from skmeth.io._tables.table import Source, Table
from skmeth.io._text import MISSING

Sites: TypeAlias = Collection[str] | AnnData


def site_table(sites: Sites) -> pd.DataFrame:
    """A ``sites=`` parameter as a ``var``, with the coordinates that it has or that name it."""
    if isinstance(sites, str) or not len(names := pd.Index(getattr(sites, "var_names", sites))):
        raise ValueError("sites= must list site names, such as a fitted estimator's sites_.")
    if isinstance(sites, AnnData) and {keys.CHROM, keys.POS} <= set(sites.var.columns):
        return pd.DataFrame(
            {key: column(sites.var, key).array for key in (keys.CHROM, keys.POS)}, names
        )
    parts = pc.extract_regex(pa.array(names.astype(str)), r"^(?P<chrom>.+):(?P<pos>\d+)$")
    if parts.null_count:
        return pd.DataFrame(index=names)
    chrom, pos = pc.struct_field(parts, "chrom"), pc.struct_field(parts, "pos")
    chrom = chrom.dictionary_encode().to_pandas().array
    return pd.DataFrame({keys.CHROM: chrom, keys.POS: pos.cast(pa.int64()).to_numpy()}, names)


def match_sites(have: pd.DataFrame, wanted: pd.DataFrame, what: str | None = None) -> np.ndarray:
    """For each wanted site its row in ``have``, or -1: by place if both tell it, else by name.

    If ``what`` names the sites, it is an error for none to match.
    """
    if all(keys.POS in table and keys.CHROM in table for table in (have, wanted)):
        here = Coordinates.of(have[keys.CHROM], have[keys.POS])
        at = pd.Index(here.loci).get_indexer(here.locate(wanted[keys.CHROM], wanted[keys.POS]))
    else:
        at = have.index.get_indexer(wanted.index)
        if "id" in wanted:
            at = np.where(at < 0, have.index.get_indexer(np.asarray(wanted["id"])), at)
    if what and (at < 0).all():
        raise ValueError(
            f"No site matches {what}: '{wanted.index[0]}' against '{have.index[0]}'. Use the same "
            "genome build, with 1-based positions."
        )
    return at


def take_sites(matrix: np.ndarray, at: np.ndarray, absent: int) -> np.ndarray:
    return np.where(at >= 0, matrix[..., at], matrix.dtype.type(absent))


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
        layers = {
            k: take_sites(v, at, keys.MISSING * (k == keys.GENOTYPE)) for k, v in layers.items()
        }
        known = var.reset_index(drop=True).reindex(at).set_axis(wanted.index)
        for key in var.select_dtypes([bool, "integer"]):
            known[key] = take_sites(var[key].to_numpy(), at, 0)
        var = known.assign(**wanted)

    def narrow(counts: np.ndarray) -> np.ndarray:
        fits = counts.dtype.itemsize > 4 and counts.max(initial=0) < 2**31
        return counts.astype(np.int32) if fits else counts

    layers = {key: narrow(values) for key, values in layers.items()}
    return new_anndata(narrow(total), with_sample_sheet(samples, obs), var, layers=layers)


def with_sample_sheet(samples: pd.DataFrame, obs: Source | None) -> pd.DataFrame:
    """Join a sheet by name: its sample column, else the one that holds the samples' names."""
    if obs is None:
        return samples
    table = Table(obs)
    texts = {name: pc.utf8_trim_whitespace(v.cast(pa.string())) for name, v in table.data.items()}
    sheet = pa.table(texts).to_pandas()
    key = table.find("sample") or max(sheet, key=lambda name: samples.index.isin(sheet[name]).sum())
    sheet = sheet[sheet[key].isin(samples.index)].set_index(key).rename_axis(None)
    for name in samples.index.difference(sheet.index):
        raise ValueError(
            f"{table.name} (obs=) has no row for sample '{name}' in its column '{key}'. Add one, "
            "or name the files to match, as {sample: path}."
        )
    for name in sheet.index[sheet.index.duplicated()]:
        raise ValueError(f"{table.name} has more than one row for sample '{name}'. Keep one.")
    sheet = sheet.loc[samples.index].drop(columns="rowname", errors="ignore")
    if isinstance(obs, pd.DataFrame):
        rows = pd.Series(range(table.n_rows), texts[key].to_pandas()).loc[samples.index]
        given = obs.dropna(how="all").iloc[rows].set_axis(samples.index).rename(columns=str)
        return samples.assign(**given.drop(columns=key, errors="ignore"))
    return samples.assign(**{name: _typed(values) for name, values in sheet.items()})


def _typed(text: pd.Series) -> pd.Series:
    """Numbers where all cells are, unless a leading zero shows them to be codes."""
    text = text.mask(text.isin(MISSING))
    present = text.dropna().astype(str)
    if len(present) and present.str.fullmatch(r"-?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?").all():
        return pd.to_numeric(present.str.replace(",", ".")).reindex(text.index)
    return text.astype("category")
