"""Hu et al.'s care of genotypes (section 2.1): replicate arrays and copy number variants."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.intervals import covers, require_common_contig
from skmeth._layout import keys
from skmeth._layout.outputs import copy_sites
from skmeth._layout.sites import find_coordinates, require_coordinates, table_intervals
from skmeth.io._assemble import match_sites, take_sites
from skmeth.io._tables.table import Source, Table
from skmeth.io._text import open_text, opened
from skmeth.io._variants.genotypes import Genotypes, read_genotypes

_PENNCNV = re.compile(
    r"(\S+):(\d+)-(\d+)\s+numsnp=\S+\s+length=\S+\s+state\d,cn=\d+\s+(.+?)\s+startsnp="
)


def drop_discordant(genotypes: Genotypes, *replicates: Genotypes) -> AnnData:
    """Take out the genotypes that replicate arrays disagree on.

    Parameters
    ----------
    genotypes, *replicates : path, DataFrame or AnnData
        As for :func:`read_genotypes`; the first may hold counts too. Samples are matched by name.

    Returns
    -------
    AnnData
        A copy of the first, with genotype -1 where a replicate has another call, counted in
        ``obs["discordant"]``. Hu et al. drop the whole SNP: ``SiteFilter(exclude="discordant")``.
    """
    out = copy_sites(read_genotypes(genotypes))
    genotype, discordant = out.layers[keys.GENOTYPE], np.zeros(out.shape, bool)
    for replicate in map(read_genotypes, replicates):
        rows = replicate.obs_names.get_indexer(_people(out))
        if (rows < 0).all():
            raise ValueError(
                f"The replicate's samples {list(replicate.obs_names[:3])} are none of "
                f"{list(_people(out)[:3])}. Give the same names to both."
            )
        at = match_sites(replicate.var, out.var, "the replicate")
        other = take_sites(replicate.layers[keys.GENOTYPE][rows], at, keys.MISSING)
        discordant |= (other != genotype) & (other >= 0) & (genotype >= 0) & (rows >= 0)[:, None]
    genotype[discordant] = keys.MISSING
    out.obs["discordant"], out.var["discordant"] = discordant.sum(1), discordant.any(0)
    return out


def mask_cnvs(adata: AnnData, cnvs: Source | Mapping[str, Source]) -> AnnData:
    """Take out each sample's genotypes inside its copy number variants, which mimic ASM.

    Parameters
    ----------
    adata : AnnData
        Genotypes or allele counts, with coordinates.
    cnvs : path, DataFrame or {sample: either}
        PennCNV calls, or intervals as in BED, with the sample in a fourth column. Those without
        one apply to all samples, or in a mapping to its key. Copy-neutral calls are masked too.

    Returns
    -------
    AnnData
        A copy, with genotype -1 inside CNVs, counted in ``obs["in_cnv"]``. Hu et al. drop the
        whole SNP: ``SiteFilter(exclude="in_cnv")``.
    """
    out = copy_sites(read_genotypes(adata))
    places = require_coordinates(find_coordinates(out), "Masking CNVs")
    if isinstance(cnvs, Mapping):
        table = pd.concat([_read_cnvs(source).assign(sample=name) for name, source in cnvs.items()])
    else:
        table = _read_cnvs(cnvs)
    require_common_contig(table_intervals(table), places)
    masked, matched = np.zeros(out.shape, bool), False
    for name, intervals in table.groupby("sample", observed=True):
        # PennCNV names a sample by the path of its signal file.
        file = PurePosixPath(str(name).replace("\\", "/"))
        names = [name, file.name, file.stem]
        rows = out.obs_names.isin(names) | _people(out).isin(names) | (name == "")
        if rows.any():
            masked[rows] |= covers(table_intervals(intervals), places)
            matched = True
    if not matched:
        raise ValueError(
            f"The CNVs are of {list(table['sample'].unique()[:3])}, none of which is among "
            f"{list(out.obs_names[:3])}. Rename them, or give {{sample: file}}."
        )
    out.layers[keys.GENOTYPE][masked] = keys.MISSING
    out.obs["in_cnv"], out.var["in_cnv"] = masked.sum(1), masked.any(0)
    return out


def _people(adata: AnnData) -> pd.Index:
    return pd.Index(adata.obs["person"].astype(str)) if "person" in adata.obs else adata.obs_names


def _read_cnvs(source: Source) -> pd.DataFrame:
    fields = [keys.CHROM, keys.START, keys.END, "sample"]
    if not isinstance(source, pd.DataFrame):
        file = open_text(source)
        if "numsnp=" in " ".join(file.rows[-1]):
            return pd.DataFrame(_penncnv(file.path), columns=fields)
        if len(file.rows[0]) >= 3 and file.rows[0][1].isdigit():  # BED has no header
            used = range(min(len(file.rows[0]), 4))
            batches = [
                {fields[i]: v.to_pandas() for i, v in b.items()} for b in file.batches(False, used)
            ]
            source = pd.concat(map(pd.DataFrame, batches), ignore_index=True)
    table = Table(source)
    sample = table.find("sample")
    return pd.DataFrame(
        {
            keys.CHROM: table.text(table.require("chrom")),
            **{key: table.numbers(table.require(key)) for key in (keys.START, keys.END)},
            "sample": table.text(sample) if sample else "",
        }
    )


def _penncnv(path: str) -> list[tuple[str, int, int, str]]:
    with opened(path) as stream:
        lines = stream.read().decode("utf-8-sig").splitlines()
    calls = []
    for number, line in enumerate(lines, 1):
        if call := _PENNCNV.match(line):
            calls.append((call[1], int(call[2]) - 1, int(call[3]), call[4]))  # both ends inclusive
        elif line.strip():
            raise ValueError(
                f"{path}, line {number}, is not a PennCNV call: {line[:60]!r}. Mend it."
            )
    return calls
