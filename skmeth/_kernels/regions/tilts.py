"""A library's shift over the whole genome, which is no region's doing."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.allowance import Z_95, Ends
from skmeth._kernels.differential.glm import Regression
from skmeth._kernels.distributions import ratio
from skmeth._kernels.regions.cells import Cells

_MAX_TILT = 0.25  # in log odds: 0.06 at a level of one half; more is taken as biology
_MAX_ERRORS = 4.0  # a gap between groups of more standard errors is not the libraries' alone


class Tilts(NamedTuple):
    """In log odds for bisulfite, and in the log of the rate for tags."""

    of_sample: np.ndarray  # (m,)
    of_trait: np.ndarray  # (k,): the effect that taking them away removes

    def level(self, cells: Cells) -> Cells:
        """The cells without their libraries' tilts."""
        return cells._replace(residual=cells.residual - np.outer(cells.noise, self.of_sample))

    def level_ends(self, ends: Ends, model: Regression) -> Ends:
        """The same of each library's lowest and highest rates."""
        return Ends(*(end - self.of_sample * end * (1 - end * model.proportion) for end in ends))


def learn_tilts(
    cells: Cells, adjusted: np.ndarray, tested: np.ndarray, log_sd: np.ndarray
) -> Tilts:
    """(G2), from s sites, and the model's ``adjusted`` (m, p) and ``tested`` (m, k) columns.

    A wrong size factor is a tilt too, so its SD ``log_sd`` (m,) widens the limits.
    """
    doubt = Z_95 * np.nan_to_num(log_sd)
    worth = cells.worth
    tilt = ratio(np.einsum("ij,ij->j", worth, cells.residual), cells.noise @ worth)
    known = np.isfinite(tilt)
    matrix = np.column_stack([adjusted, tested])[known]
    solver = np.linalg.pinv(matrix)
    of_trait = solver[-tested.shape[1] :]
    gap = of_trait @ tilt[known]

    freedom = known.sum() - np.linalg.matrix_rank(matrix)
    most = np.full(len(gap), _MAX_TILT)
    if freedom > 0:
        variance = ((tilt[known] - matrix @ (solver @ tilt[known])) ** 2).sum() / freedom
        most = _MAX_ERRORS * np.sqrt(variance * (of_trait**2).sum(1))
    most += np.abs(of_trait) @ doubt[known]
    tilt -= tested @ (gap - np.clip(gap, -most, most))
    tilt = np.clip(tilt - np.nanmedian(tilt), -_MAX_TILT - doubt, _MAX_TILT + doubt)
    return Tilts(np.nan_to_num(tilt), of_trait @ tilt[known])
