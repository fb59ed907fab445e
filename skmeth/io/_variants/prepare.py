"""Hu et al.'s care of genotypes (section 2.1): replicate arrays and copy number variants."""

import re
from collections.abc import Mapping
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.columns import dense
from skmeth._genome.intervals import covers, require_common_contig
from skmeth._layout import keys
from skmeth._layout.outputs import copy_sites
from skmeth._layout.sites import find_coordinates, require_coordinates, table_intervals
from skmeth.io._assemble import check_sites_agree, match_sites, take_sites
from skmeth.io._files import sample_name
from skmeth.io._tables.fields import ROW_NAMES
from skmeth.io._tables.intervals import interval_columns, read_interval_table
from skmeth.io._tables.table import Source, Table, read_table
from skmeth.io._text import open_text, opened
from skmeth.io._values import labels
from skmeth.io._variants.genotypes import Genotypes, read_genotypes
from skmeth.io._variants.people import people_of

_OWNER = "sample"
_EVERYONE = ""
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

    Examples
    --------
    >>> import pandas as pd
    >>> first = pd.DataFrame({"SNP": ["rs1", "rs2"], "anna": ["0/1", "0/1"]})
    >>> drop_discordant(first, first.assign(anna=["0/1", "1/1"])).layers["genotype"].tolist()
    [[1, -1]]
    """
    out = copy_sites(read_genotypes(genotypes))
    genotype = np.array(dense(out.layers[keys.GENOTYPE]))
    discordant = np.zeros(out.shape, bool)
    for replicate in map(read_genotypes, replicates):
        owners = {name: _samples_of(name, out) for name in replicate.obs_names}
        _check_owners(
            owners, out, "The replicate", "To leave some out, give read_genotypes(replicate)[names]"
        )
        at = match_sites(replicate.var, out.var, "the replicate")
        check_sites_agree(out.var, replicate.var, at, "the genotypes and the replicate")
        calls = take_sites(dense(replicate.layers[keys.GENOTYPE]), at, keys.MISSING)
        for rows, other in zip(owners.values(), calls, strict=True):
            called = (other != keys.MISSING) & (genotype[rows] != keys.MISSING)
            discordant[rows] |= called & (other != genotype[rows])
    return _without(out, discordant, keys.DISCORDANT)


def mask_cnvs(
    adata: AnnData, cnvs: Source | Mapping[str, Source], *, ignore_others: bool = False
) -> AnnData:
    """Take out each sample's genotypes inside its copy number variants, which mimic ASM.

    Parameters
    ----------
    adata : AnnData
        Genotypes or allele counts, with coordinates.
    cnvs : path, DataFrame or {sample: either}
        PennCNV calls, or intervals as in BED, with the sample or person in a fourth or a named
        column. Those without one apply to all samples, or in a mapping to its key. Copy-neutral
        calls are masked too.
    ignore_others : bool, default=False
        Pass over names that match no sample, as in the calls of a whole cohort. By default such a
        name is refused, since it may be misspelt.

    Returns
    -------
    AnnData
        A copy, with genotype -1 inside CNVs, counted in ``obs["in_cnv"]``. Hu et al. drop the
        whole SNP: ``SiteFilter(exclude="in_cnv")``.

    Examples
    --------
    >>> import pandas as pd
    >>> snps = read_genotypes(pd.DataFrame({"chrom": "1", "pos": [5, 90], "anna": 1, "ben": 1}))
    >>> cnvs = pd.DataFrame({"chrom": ["1"], "start": [0], "end": [50], "person": ["ben"]})
    >>> mask_cnvs(snps, cnvs).layers["genotype"].tolist()
    [[1, 1], [-1, 1]]
    """
    out = copy_sites(read_genotypes(adata))
    places = require_coordinates(find_coordinates(out), "Masking CNVs")
    if isinstance(cnvs, Mapping):
        table = pd.concat([_cnvs_of(str(name), source, out) for name, source in cnvs.items()])
    else:
        table = _read_cnvs(cnvs, out)
    require_common_contig(table_intervals(table), places)
    by_owner = {str(name): rows for name, rows in table.groupby(_OWNER, observed=True)}
    owners = {name: _samples_of(name, out) for name in by_owner}
    if ignore_others and any(rows.any() for rows in owners.values()):
        owners = {name: rows for name, rows in owners.items() if rows.any()}
    _check_owners(owners, out, "The table of CNVs", "If it is of others, give ignore_others=True")
    masked = np.zeros(out.shape, bool)
    for name, rows in owners.items():
        if rows.any():
            masked[rows] |= covers(table_intervals(by_owner[name]), places)
    return _without(out, masked, keys.IN_CNV)


def _without(adata: AnnData, cells: np.ndarray, key: str) -> AnnData:
    genotype = dense(adata.layers[keys.GENOTYPE])
    adata.layers[keys.GENOTYPE] = np.where(cells, np.int8(keys.MISSING), genotype)
    adata.obs[key] = cells.sum(axis=1)
    adata.var[key] = cells.any(axis=0)
    return adata


def _samples_of(name: str, adata: AnnData) -> np.ndarray:
    """A mask of the samples that bear a name, or whose person does."""
    if name == _EVERYONE:
        return np.ones(adata.n_obs, bool)
    ours = adata.obs_names, people_of(adata)
    exact = ours[0].isin([name]) | ours[1].isin([name])
    if exact.any():
        return exact
    # PennCNV names a sample by the path of its signal file, and a VCF may by that of its BAM.
    short = [sample_name(name), PureWindowsPath(name).stem]
    return ours[0].map(sample_name).isin(short) | ours[1].map(sample_name).isin(short)


def _check_owners(owners: Mapping[str, np.ndarray], adata: AnnData, what: str, fix: str) -> None:
    """A name that matches no one may be misspelt, and would leave its sample as it was."""
    strangers = [name for name, rows in owners.items() if not rows.any()]
    if strangers:
        raise ValueError(
            f"{what} names {strangers[:3]}, none of which is among the samples, such as "
            f"{list(adata.obs_names[:3])}. Give the same names to both. {fix}."
        )


def _cnvs_of(name: str, source: Source, adata: AnnData) -> pd.DataFrame:
    """One entry of a mapping, whose key says whose they are."""
    rows = _samples_of(name, adata)
    if not rows.any():
        raise ValueError(
            f"cnvs has the key {[name]}, none of which is among the samples "
            f"{list(adata.obs_names[:3])}. Correct it, or take it out."
        )
    table = _read_cnvs(source, adata)
    for owner in table[_OWNER].unique():
        if owner != _EVERYONE and (_samples_of(owner, adata) & ~rows).any():
            raise ValueError(
                f"The CNVs given for '{name}' hold some of '{owner}'. Give that table by itself."
            )
    return table.assign(**{_OWNER: name})


def _read_cnvs(source: Source, adata: AnnData) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        table = read_table(source)
    else:
        file = open_text(source)
        if "numsnp=" in " ".join(file.rows[-1]):
            columns = [keys.CHROM, keys.START, keys.END, _OWNER]
            return pd.DataFrame(_penncnv(file.path), columns=columns)
        table = read_interval_table(source)
    owner = _owner_column(table, adata)
    names = _EVERYONE if owner is None else np.asarray(table.text(owner))
    return interval_columns(table).assign(**{_OWNER: names})


def _owner_column(table: Table, adata: AnnData) -> str | None:
    """The column that says whose each CNV is: by its heading, else by the names in it."""
    if name := table.find("sample") or table.find("person"):
        return name
    places = {table.find(field) for field in ("chrom", "start", "end")}
    naming = []
    for name in (name for name in table.data if name not in places):
        values = labels(table.data[name]).categories
        if any(_samples_of(value, adata).any() for value in values[:1000] if value != _EVERYONE):
            naming.append(name)
    identifier = table.find("site")  # such as ID, or BED's fourth column
    if identifier in naming:
        return identifier
    numbers = [name for name in naming if labels(table.data[name]).categories.str.isdigit().all()]
    if len(naming) > 1 or numbers:
        raise ValueError(
            f"{table.name} has samples' names in {naming}. Call the column that says whose each "
            "CNV is 'sample'; if none does, drop them."
        )
    if naming:
        return naming[0]
    unset = identifier is None or list(labels(table.data[identifier]).categories) == ["."]
    return None if unset or identifier == ROW_NAMES else identifier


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
