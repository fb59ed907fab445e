"""Join data sets of different samples."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.columns import Matrix, dense
from skmeth._genome.contigs import naming_style
from skmeth._genome.coordinates import ContigNumbers, as_categorical
from skmeth._genome.cytosines import CONTEXTS, STRANDS, UNSTATED, Cytosines
from skmeth._layout import keys
from skmeth._layout.allelic import SUMMARIES
from skmeth._layout.annotations import frame
from skmeth._layout.outputs import new_anndata
from skmeth._parameters import check_option
from skmeth.io._assemble import absent_value, has_places
from skmeth.io._calls.agreement import Agreement, Compared
from skmeth.io._union import check_distinct_samples, stacked_tables, union_of_sites

_COUNTS = (keys.ALT, keys.GENOTYPE, keys.MC, keys.MSPI, *SUMMARIES)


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
    union = union_of_sites(tables, "the data sets")
    var = union.var
    layers = {
        key: union.stack([_matrix(part, key) for part in parts], absent_value(key))
        for key in _count_keys(parts[0])
    }
    if join == "inner":
        shared = np.bincount(np.concatenate(union.columns)) == len(parts)
        var = var[shared]
        layers = {key: matrix.compress(shared, axis=1) for key, matrix in layers.items()}
    total = layers.pop(keys.TOTAL, None)
    var = var.drop(columns=keys.MSPI, errors="ignore")
    if keys.MSPI in layers and (layers[keys.MSPI] == layers[keys.MSPI][0]).all():
        var[keys.MSPI] = layers.pop(keys.MSPI)[0]
    obs = stacked_tables([frame(part.obs) for part in parts])
    return new_anndata(total, obs, var, layers=layers)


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


def _codes(var: pd.DataFrame, key: str, names: Sequence[str]) -> np.ndarray:
    """Each site's strand or context, as a position among their names."""
    if key not in var:
        return np.full(len(var), UNSTATED, np.int8)
    return as_categorical(var[key]).set_categories(pd.Index(names)).codes


def _check_calls_agree(parts: Sequence[AnnData], tables: Sequence[pd.DataFrame]) -> None:
    agreement, contigs = Agreement(None), ContigNumbers()
    for number, (part, var) in enumerate(zip(parts, tables, strict=True), 1):
        places = contigs.number(var[keys.CHROM], var[keys.POS])
        order = np.argsort(places.loci, kind="stable")
        strand, context = (
            _codes(var, key, names)[order]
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
                styles=Counter(map(naming_style, var[keys.CHROM].unique())),
                contig=str(var[keys.CHROM].iloc[0]),
            )
        )
