"""Join data sets of different samples."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.lazy import Matrix, dense
from skmeth._genome.contigs import naming_style
from skmeth._genome.coordinates import ContigNumbers
from skmeth._genome.cytosines import CONTEXTS, STRANDS, Cytosines
from skmeth._layout import keys
from skmeth._layout.allelic import SUMMARIES
from skmeth._layout.annotations import frame
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import join_names
from skmeth._parameters import check_option
from skmeth.io._assemble import (
    absent_value,
    check_sites_agree,
    has_places,
    match_sites,
    take_sites,
)
from skmeth.io._calls.agreement import Agreement, Compared

_COUNTS = (keys.ALT, keys.GENOTYPE, keys.MC, keys.MSPI, *SUMMARIES)
_THE_SAME_EVERYWHERE = (keys.REF, keys.ALT, keys.REGION)


def concat(
    adatas: Iterable[AnnData], *, join: str = "outer", check_agreement: bool = True
) -> AnnData:
    """Join counts of different samples, such as batches that were read apart.

    ``anndata.concat`` drops a control that is kept in ``var``, and fills an absent genotype with
    0, which is a homozygote. This keeps the control, and marks such genotypes as missing.

    Parameters
    ----------
    adatas : iterable of AnnData
        Counts of one assay. Sites are matched by place if all give it, else by name.
    join : {"outer", "inner"}, default="outer"
        Keep the sites of any data set, or only those of all.
    check_agreement : bool, default=True
        Refuse bisulfite counts that disagree on the genome, on merging strands or on the
        modification, as :func:`read_bisulfite` does.

    Returns
    -------
    AnnData
        Dense and in memory, with ``obs``, ``var`` and the layers of counts; what was estimated
        from one batch is left behind. At a site that its data set lacks, a sample has no reads,
        no control tags and genotype -1. Controls that differ go to ``layers["mspi"]``.

    Examples
    --------
    >>> from skmeth import datasets
    >>> snps, _ = datasets.simulate_asm(100)
    >>> joined = concat([snps[:1, :60], snps[1:]])
    >>> int(joined.layers["genotype"][0, -1])
    -1
    """
    check_option("join", join, ("outer", "inner"))
    parts = [] if isinstance(adatas, AnnData) else list(adatas)
    if not parts or not all(isinstance(part, AnnData) for part in parts):
        raise ValueError("Give a list of AnnData objects, as in concat([first, second]).")
    _check_joinable(parts)
    tables = [frame(part.var) for part in parts]
    if check_agreement and keys.MC in parts[0].layers and all(map(has_places, tables)):
        _check_calls_agree(parts, tables)
    var = union_of_sites(tables, "the data sets")
    columns = [match_sites(table, var) for table in tables]
    if join == "inner":
        shared = np.all([at >= 0 for at in columns], axis=0)
        var = var[shared]
        columns = [at[shared] for at in columns]

    def joined(key: str) -> np.ndarray:
        pieces = zip(parts, columns, strict=True)
        return np.vstack([take_sites(_matrix(p, key), at, absent_value(key)) for p, at in pieces])

    layers = {key: joined(key) for key in _count_keys(parts[0])}
    total = layers.pop(keys.TOTAL, None)
    var = var.drop(columns=keys.MSPI, errors="ignore")
    if keys.MSPI in layers and (layers[keys.MSPI] == layers[keys.MSPI][0]).all():
        var[keys.MSPI] = layers.pop(keys.MSPI)[0]
    return new_anndata(total, _stacked([frame(part.obs) for part in parts]), var, layers=layers)


def _count_keys(adata: AnnData) -> list[str]:
    found = [key for key in _COUNTS if key in adata.layers]
    if keys.MSPI in adata.var.columns and keys.MSPI not in found:
        found.append(keys.MSPI)
    return found if adata.X is None else [keys.TOTAL, *found]


def _matrix(adata: AnnData, key: str) -> np.ndarray:
    matrix: Matrix
    if key == keys.TOTAL:
        matrix = adata.X
    elif key in adata.layers:
        matrix = adata.layers[key]
    else:
        return np.broadcast_to(frame(adata.var)[key].to_numpy(), adata.shape)
    values = dense(matrix[:].compute() if hasattr(matrix, "compute") else matrix[:])
    return values.astype(np.int8) if key == keys.GENOTYPE else values


def _check_joinable(parts: Sequence[AnnData]) -> None:
    for number, part in enumerate(parts, 1):
        if _count_keys(part) != _count_keys(parts[0]):
            raise ValueError(
                f"Data set {number} has {_count_keys(part)}, and the first {_count_keys(parts[0])}."
                " Join counts of one assay."
            )
        if part.raw is not None:
            raise ValueError(f"Data set {number} has a .raw, which cannot be joined. Delete it.")
    check_distinct_samples([part.obs_names for part in parts], "data set")


def _check_calls_agree(parts: Sequence[AnnData], tables: Sequence[pd.DataFrame]) -> None:
    agreement, contigs = Agreement(None), ContigNumbers()
    for number, (part, var) in enumerate(zip(parts, tables, strict=True), 1):
        places = contigs.number(var[keys.CHROM], var[keys.POS])
        order = np.argsort(places.loci, kind="stable")
        strand, context = (
            pd.Index(names).get_indexer(pd.Index(var.get(key, [None] * len(var))))[order]
            for key, names in ((keys.STRAND, STRANDS), (keys.CONTEXT, CONTEXTS))
        )
        obs, total = frame(part.obs), _matrix(part, keys.TOTAL)
        codes = {code for each in obs.get(keys.MODIFICATION, ()) for code in str(each).split("+")}
        agreement.add(
            Compared(
                name=f"data set {number}",
                loci=places.loci[order],
                cytosines=Cytosines(strand, context),
                depth=total.sum() / max(np.count_nonzero(total), 1),
                formats=set(obs.get(keys.FORMAT, ())),
                modifications=sorted(codes - {""}),
                styles=Counter(map(naming_style, pd.unique(var[keys.CHROM].astype(str)))),
                contig=str(var[keys.CHROM].iloc[0]),
            )
        )


def check_distinct_samples(names: Iterable[pd.Index], kind: str) -> None:
    repeated = [name for name, n in Counter(n for each in names for n in each).items() if n > 1]
    if repeated:
        raise ValueError(
            f"Sample '{repeated[0]}' is in more than one {kind}. Give each its own name; "
            "pool_replicates can then add them up."
        )


def union_of_sites(tables: Sequence[pd.DataFrame], what: str) -> pd.DataFrame:
    """One ``var`` of the sites of several, in order of first appearance."""
    if len({has_places(table) for table in tables}) > 1:
        raise ValueError(f"Only some of {what} have chrom and pos. Give them to all, or to none.")
    var = tables[0].copy()
    for number, table in enumerate(tables[1:], 2):
        at = match_sites(var, table)
        known = at >= 0
        _check_same_genome(var, table, known, f"number {number} of {what}")
        check_sites_agree(table[known], var.iloc[at[known]], what, _THE_SAME_EVERYWHERE)
        for key in table.columns.difference(var.columns, sort=False):
            var[key] = table[key].reset_index(drop=True).reindex(match_sites(table, var)).array
        var = _stacked([var, table[~known]])
    if has_places(var) and len(var) > len(tables[0]):
        chrom = pd.Categorical(var[keys.CHROM], pd.Index(var[keys.CHROM].unique().tolist()))
        named_by_place = var.index == join_names(chrom.astype(str), ":", var[keys.POS])
        var[keys.CHROM] = ContigNumbers().number(chrom, var[keys.POS]).chrom
        var.index = var.index.where(
            ~named_by_place, join_names(var[keys.CHROM], ":", var[keys.POS])
        )
    return var


def _check_same_genome(var: pd.DataFrame, new: pd.DataFrame, known: np.ndarray, what: str) -> None:
    if min(len(var), len(new)) >= 100 and not known.any():
        raise ValueError(
            f"No site of {what} is among the others': '{new.index[0]}' against '{var.index[0]}'. "
            "Use one genome build, and one set of contig names."
        )


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Rows end to end. Categories stay categories, and a flag is False where it is absent."""
    tables = [table for table in tables if len(table)]
    kinds = {key: str(dtype) for table in tables for key, dtype in table.dtypes.items()}
    categorical = [key for key, kind in kinds.items() if kind == "category"]
    flags = [key for key, kind in kinds.items() if kind == "bool"]
    filled = []
    for table in tables:
        table = table.astype({key: object for key in categorical if key in table})
        filled.append(table.assign(**{str(key): False for key in flags if key not in table}))
    joined = pd.concat(filled)
    for key in joined.columns[joined.dtypes == np.dtype(object)]:
        # Numbers in one table and words in another: h5ad cannot hold both in a column.
        if pd.api.types.infer_dtype(joined[key]).startswith("mixed"):
            joined[key] = joined[key].map(str, na_action="ignore").astype("category")
    return joined.astype(dict.fromkeys(categorical, "category"))
