"""Add up technical replicates."""

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import survey
from skmeth._blocks.tasks import Block
from skmeth._kernels.numerics import subsample
from skmeth._kernels.tags.detection import find_detection_limit
from skmeth._layout import keys
from skmeth._layout.annotations import frame, per_sample, sample_column
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts
from skmeth._layout.outputs import new_anndata
from skmeth._parameters import check_option

_SEARCHED_SITES = 20_000  # a floor is plain from a few hundred


def pool_replicates(adata: AnnData, by: str, *, detection_limit: str | None = "auto") -> AnnData:
    """Add up the tag or bisulfite counts of technical replicates.

    Size factors are added too, as Wu et al. do; with a control for each replicate, they are
    averaged by the controls' depths. For allele counts, use ``ASMScreener(person=...)``.

    Parameters
    ----------
    adata : AnnData
        In the default layout.
    by : str
        An ``obs`` column that is the same for replicates.
    detection_limit : "auto" or None, default="auto"
        ``"auto"`` refuses tags whose small counts were written as 0, since their sums would lack
        tags without showing it. None adds them as they are.

    Returns
    -------
    AnnData
        One row for each value of ``by``, with the ``obs`` columns on which replicates agree.

    Examples
    --------
    >>> import skmeth
    >>> tags, _ = skmeth.datasets.simulate_methylseq(100, n_samples=3, size_factors=[1, 0.5, 2])
    >>> tags.obs["library"] = ["a", "a", "b"]
    >>> skmeth.pool_replicates(tags, "library").obs["size_factor"].to_dict()
    {'a': 1.5, 'b': 2.0}
    """
    check_option("detection_limit", detection_limit, ("auto", None))
    counts = find_counts(adata, None, optional={keys.MC: keys.MC, keys.MSPI: keys.MSPI})
    if keys.GENOTYPE in adata.layers:
        raise ValueError(
            "These are allele counts. Pool them with ASMScreener(person=...), or those of "
            "bisulfite and long reads with AllelicMethylation(person=...)."
        )
    group, names = pd.factorize(sample_column(adata, by, "by").astype(str))
    if detection_limit is not None and keys.MC not in counts.matrices:
        _refuse_floors(counts, np.bincount(group)[group] > 1)
    roles = [role for role in counts.matrices if role not in counts.shared]
    member = (group == np.arange(len(names))[:, None]).astype(np.int64)

    def add(block: Block) -> Block:
        return {role: member @ block[role] for role in roles}

    layers = counts.fill(add, dict.fromkeys(roles, np.int64), keep_lazy=True, n_rows=len(names))
    grouped = frame(adata.obs).groupby(group)
    obs = (
        grouped.first()
        .loc[:, grouped.nunique(dropna=False).max() == 1]
        .set_axis(names.rename(None))
    )
    if keys.SIZE_FACTOR in adata.obs.columns:
        factors = per_sample(adata, keys.SIZE_FACTOR, "size_factor")
        weights = member.astype(float)
        if keys.MSPI in roles:
            weights *= survey(counts).totals[keys.MSPI]
            weights /= np.maximum(weights.sum(1, keepdims=True), 1)
        obs[keys.SIZE_FACTOR] = np.where(weights > 0, weights * factors, 0).sum(1)
    return new_anndata(layers.pop(keys.TOTAL), obs, frame(adata.var, copy=True), layers=layers)


def _refuse_floors(counts: Counts, added: np.ndarray) -> None:
    """Look for a limit in each library that is to be added, and in all of them together."""
    sites = subsample(len(counts.sites), _SEARCHED_SITES, 0)
    tags = counts.take(sites)[keys.TOTAL][added]
    limit = max(map(find_detection_limit, [tags, *tags]))
    if limit > 1:
        raise ValueError(
            f"Counts under {limit} were written as 0, so sums of replicates would lack tags and "
            "look too methylated. Keep the replicates apart and average their levels, or count "
            "again without a floor. If there is no floor, give detection_limit=None."
        )
