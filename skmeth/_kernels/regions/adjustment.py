"""Take the effects that are not tested out of each site, before sites are pooled."""

import numpy as np

from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.information import RIDGE, Rows, factorise
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.regions.cells import Cells, to_cells
from skmeth._kernels.regions.tilts import Tilts

_SLOPE_SD = 0.2  # of a rate, for one SD of a covariate: as between tissues at a region that differs


def adjusted_cells(
    data: Trials, model: Regression, tilts: Tilts, covariates: np.ndarray, batch: np.ndarray
) -> list[Cells]:
    """(G1), (G2) and (G18), in parts that fit the cache however many the samples are."""
    levelled = (tilts.level(to_cells(part, model)) for part in data.batches())
    return [adjust_sites(cells, covariates, batch) for cells in levelled]


def adjust_sites(cells: Cells, covariates: np.ndarray, batch: np.ndarray) -> Cells:
    """(G18): the cells less each site's regression on ``covariates`` (c, m) and a ``batch`` (m,).

    A window's fit removes their mean effect. But that effect varies from site to site, and where
    the groups cover different sites, the rest of it would pass for a difference.
    """
    c, m = covariates.shape
    if not (c or batch.any()) or not len(cells.rate):
        return cells
    order = np.argsort(batch, kind="stable")
    by_site, row = cells.cover.merge(kinds=np.argsort(order))
    matrix = np.column_stack([np.ones(m), covariates.T * np.sqrt(m)])
    rows = Rows.of(by_site, batch[order], matrix[order])

    weight = np.bincount(row, cells.worth / cells.cover.repeat(cells.noise))
    on_batches = (np.bincount(batch) / m / _SLOPE_SD**2)[rows.strata.sample]
    on_slopes = np.r_[RIDGE, np.full(c, 1 / _SLOPE_SD**2)]
    information = factorise(rows, weight, 1 + c, on_batches, on_slopes)
    score = rows.sums(weight * np.bincount(row, cells.residual), 1 + c)
    fitted = rows.predict(*information.solve(information.whiten(score)))
    fitted -= by_site.repeat(by_site.sum(weight * fitted) / by_site.sum(weight))
    return cells._replace(residual=cells.residual - fitted.take(row))
