"""Take the effects that are not tested out of each site, before sites are pooled."""

import numpy as np

from skmeth._kernels.regions.cells import Cells

_SLOPE_SD = 0.2  # of a rate, for one SD of a covariate: as between tissues at a region that differs


def adjust_sites(cells: Cells, covariates: np.ndarray) -> Cells:
    """(G18): the cells less each site's own regression on the ``covariates`` (c, m).

    A window's fit removes their mean effect. But that effect varies from site to site, and where
    the groups cover different sites, the rest of it would pass for a difference.
    """
    c, m = covariates.shape
    if not c or not len(cells.rate):
        return cells
    values = covariates.T * np.sqrt(m)
    weight = cells.worth / cells.noise[:, None]
    total = weight.sum(1, keepdims=True)
    mean = weight @ values / total
    products = (values[:, :, None] * values[:, None, :]).reshape(m, -1)
    information = (weight @ products).reshape(-1, c, c) + np.eye(c) / _SLOPE_SD**2
    information -= total[:, :, None] * mean[:, :, None] * mean[:, None, :]
    weighted = weight * cells.residual
    score = weighted @ values - weighted.sum(1, keepdims=True) * mean
    slope = np.linalg.solve(information, score[:, :, None])[:, :, 0]
    fitted = slope @ values.T - np.einsum("ic,ic->i", slope, mean)[:, None]
    return cells._replace(residual=cells.residual - fitted)
