"""A library's shift over the whole genome, which is no region's doing."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.allowance import Z_95, Ends
from skmeth._kernels.differential.design import Regression, solver, within_strata
from skmeth._kernels.distributions import ratio
from skmeth._kernels.regions.cells import Cells
from skmeth._kernels.regions.labellings import Columns

_MAX_TILT = 0.25  # in log odds: 0.06 at a level of one half; more is taken as biology
_MAX_ERRORS = 4.0  # a gap between groups of more standard errors is not the libraries' alone


class Tilts(NamedTuple):
    """In log odds for bisulfite, and in the log of the rate for tags."""

    of_sample: np.ndarray  # (m,)
    of_trait: np.ndarray  # (k,): the effect that taking them away removes

    def level(self, cells: Cells) -> Cells:
        """The cells without their libraries' tilts."""
        tilt = cells.cover.repeat(cells.noise) * self.of_sample.take(cells.cover.sample)
        return cells._replace(residual=cells.residual - tilt)

    def level_ends(self, ends: Ends, model: Regression) -> Ends:
        """The same of each library's lowest and highest rates."""
        return Ends(*(end - self.of_sample * end * (1 - end * model.proportion) for end in ends))


class Totals(NamedTuple):
    """Each sample's sums (m,) over its cells."""

    worth: np.ndarray
    residual: np.ndarray  # weighted by that, as is the noise
    noise: np.ndarray

    @classmethod
    def of(cls, parts: Iterable[Cells]) -> "Totals":
        sums = []
        for cells in parts:
            cover, worth = cells.cover, cells.worth
            terms = worth, worth * cells.residual, worth * cover.repeat(cells.noise)
            sums.append([cover.by_sample(each) for each in terms])
        return cls(*np.sum(sums, axis=0))


def learn_tilts(totals: Totals, columns: Columns, log_sd: np.ndarray) -> Tilts:
    """(G2), from the ``totals`` of many sites, and the model's ``columns``.

    A wrong size factor is a tilt too, so its SD ``log_sd`` (m,) widens the limits.
    """
    doubt = Z_95 * np.nan_to_num(log_sd)
    tested = columns.tested
    tilt = ratio(totals.residual, totals.noise)
    known = np.isfinite(tilt)
    matrix, stratum = np.column_stack([columns.adjusted, tested])[known], columns.stratum[known]
    to_slopes, rank = solver(matrix, stratum)
    of_trait = to_slopes[-tested.shape[1] :]
    gap = of_trait @ tilt[known]

    freedom = known.sum() - rank
    most = np.full(len(gap), _MAX_TILT)
    if freedom > 0:
        rest = tilt[known] - matrix @ (to_slopes @ tilt[known])
        variance = (within_strata(rest[:, None], stratum) ** 2).sum() / freedom
        most = _MAX_ERRORS * np.sqrt(variance * (of_trait**2).sum(1))
    most += np.abs(of_trait) @ doubt[known]
    tilt -= tested @ (gap - np.clip(gap, -most, most))
    tilt = np.clip(tilt - np.nanmedian(tilt), -_MAX_TILT - doubt, _MAX_TILT + doubt)
    return Tilts(np.nan_to_num(tilt), of_trait @ tilt[known])
