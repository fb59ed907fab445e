"""Mask the cells that have too few reads, or too many."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from anndata import AnnData

from skmeth._blocks.tasks import Block
from skmeth._estimators.base import fitting
from skmeth._estimators.masks.base import CellMask
from skmeth._layout import keys
from skmeth._layout.counts import Counts, counted
from skmeth._layout.masking import without_cells
from skmeth._parameters import check_between, check_whole

_TABLED = 2**10  # greater depths are listed singly, which bounds a histogram's table


class DepthMask(CellMask):
    """Mask the cells of extreme depth, which PCR and collapsed repeats make, and shallow cells.

    Each sample is judged by its own depths. For tags that is the depth of the MspI control, since
    few HpaII tags are the signal. Under a shared control the sites are dropped, and so they are
    without a control, where a site's depth is its mean over the samples at fit.

    Parameters
    ----------
    min_depth : int, default=0
        Mask cells with fewer reads. The models weigh each cell by its depth, and need no such rule.
    max_depth : int, optional
        Mask cells with more reads.
    max_quantile : float or None, default=0.999
        Mask cells that are deeper than this quantile of their sample's covered cells.
    layer, mc_layer, control, alt_layer, genotype_layer : str
        Where the reads (None: ``X``) and the assay's other counts are.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    support_ : ndarray of shape (n_sites,)
        Which of ``sites_`` are kept: all, unless sites are dropped in place of cells.

    References
    ----------
    Akalin et al. (2012), Genome Biology 13:R87: methylKit, whose ``filterByCoverage`` is the like.

    Examples
    --------
    >>> from skmeth import DepthMask, datasets
    >>> cpgs, _ = datasets.simulate_rrbs(1000)
    >>> depths = DepthMask(min_depth=5, max_depth=30).fit_transform(cpgs).X
    >>> int(depths[depths > 0].min()), int(depths.max())
    (5, 30)
    """

    def __init__(
        self,
        min_depth: int = 0,
        max_depth: int | None = None,
        max_quantile: float | None = 0.999,
        *,
        layer: str | None = None,
        mc_layer: str = keys.MC,
        control: str = keys.MSPI,
        alt_layer: str = keys.ALT,
        genotype_layer: str = keys.GENOTYPE,
        n_jobs: int | None = -1,
    ) -> None:
        self.min_depth = min_depth
        self.max_depth = max_depth
        self.max_quantile = max_quantile
        self.layer = layer
        self.mc_layer = mc_layer
        self.control = control
        self.alt_layer = alt_layer
        self.genotype_layer = genotype_layer
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Check the counts, and choose the sites where sites are dropped.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
        y : None
            Ignored.

        Returns
        -------
        self
        """
        check_whole("min_depth", self.min_depth, 0)
        if self.max_depth is not None:
            check_whole("max_depth", self.max_depth, max(self.min_depth, 1))
        if self.max_quantile is not None:
            check_between("max_quantile", self.max_quantile, 0.5, 1, closed=True)
        counts = self._begin_fit(X)
        if not self._by_cell:
            depth = np.concatenate(list(counts.map(_site_depths)))
            most = np.inf if self.max_depth is None else self.max_depth
            if self.max_quantile is not None:
                most = min(most, np.quantile(depth[depth > 0], self.max_quantile, method="higher"))
            self._drop((depth < self.min_depth) | (depth > most))
        return self

    def _without_cells(self, X: AnnData, counts: Counts) -> AnnData:
        most = np.full(X.n_obs, np.inf if self.max_depth is None else self.max_depth)
        if self.max_quantile is not None:
            most = np.minimum(most, _quantiles(counts.map(_histograms), X.n_obs, self.max_quantile))
        choose = partial(_out_of_range, self.min_depth, most)
        return without_cells(X, counts, self._layers(), choose, counts.tasks())


def _depths(block: Block) -> np.ndarray:
    return block.get(keys.MSPI, block[keys.TOTAL])


def _site_depths(block: Block) -> np.ndarray:
    return _depths(block).mean(0)


def _out_of_range(least: int, most: np.ndarray, block: Block, _: None) -> np.ndarray:
    depth = _depths(block)
    return (depth < least) | (depth > most[:, None])


class _Histograms(NamedTuple):
    table: np.ndarray  # samples x depths, as far as they go; at _TABLED are the listed cells
    listed: np.ndarray  # the samples and the depths of those, in two rows


def _histograms(block: Block) -> _Histograms:
    depth = _depths(block) * counted(block) if keys.GENOTYPE in block else _depths(block)
    n_depths = min(depth.max(), _TABLED) + 1
    cell = np.minimum(depth, _TABLED)
    cell += n_depths * np.arange(len(depth))[:, None]
    table = np.bincount(cell.ravel(), minlength=n_depths * len(depth)).reshape(-1, n_depths)
    samples, sites = np.nonzero(depth >= _TABLED)
    return _Histograms(table, np.array([samples, depth[samples, sites]]))


def _quantiles(parts: Iterable[_Histograms], n_samples: int, quantile: float) -> np.ndarray:
    """Each sample's, over its covered cells, and rounded up to the depth of one of them."""
    table, listed = np.zeros((n_samples, _TABLED + 1), np.int64), []
    for part in parts:
        table[:, : part.table.shape[1]] += part.table
        listed.append(part.listed)
    samples, depths = np.hstack(listed)
    deep = depths[np.lexsort((depths, samples))]
    ends = np.cumsum(table[:, -1])  # of each sample's run in `deep`

    up_to = table[:, 1:].cumsum(1)
    n_covered = up_to[:, -1]
    rank = np.ceil(quantile * (n_covered - 1)).astype(np.int64)
    found = (up_to > rank[:, None]).argmax(1) + 1
    is_listed = found == _TABLED
    found[is_listed] = deep[(ends - n_covered + rank)[is_listed]]
    return found
