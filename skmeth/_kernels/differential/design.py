"""The model matrix X of docs/methods/differential.md, whose intercepts are never written out."""

from typing import NamedTuple

import numpy as np

ROUNDING = 1e-8  # what may be left of a column, of values near 1, that others explain


class Regression(NamedTuple):
    """What all sites' regressions share."""

    stratum: np.ndarray  # (m,) numbers from 0: the samples of each have an intercept, as pairs do
    matrix: np.ndarray  # samples x the other columns, of which the tested are the last
    scenarios: np.ndarray  # scenarios x tested columns: where rates are reported
    members: np.ndarray  # scenarios x samples: whose covariates each one's rate is averaged over
    spread: np.ndarray  # each sample's dispersion, as a share of the site's
    binomial: bool  # else negative binomial
    proportion: bool  # a rate is expit of the linear predictor; else its exponential

    @property
    def n_tested(self) -> int:
        return self.scenarios.shape[1]

    @property
    def n_covariates(self) -> int:
        return self.matrix.shape[1] - self.n_tested


def within_strata(
    columns: np.ndarray, stratum: np.ndarray, weight: np.ndarray | None = None
) -> np.ndarray:
    """(D22): ``columns`` (..., m, p) less the mean of each ``stratum`` (m,), by ``weight`` (m,)."""
    weight = np.ones(len(stratum)) if weight is None else weight
    share = weight / np.bincount(stratum, weight)[stratum]
    by_sample = np.moveaxis(columns * share[:, None], -2, 0)
    means = np.zeros((stratum.max(initial=0) + 1, *by_sample.shape[1:]))
    np.add.at(means, stratum, by_sample)
    return columns - np.moveaxis(means[stratum], 0, -2)


def solver(matrix: np.ndarray, stratum: np.ndarray) -> tuple[np.ndarray, int]:
    """(D22): what takes values (m,) to their least-squares slopes (p,), and the rank of X."""
    left, sizes, right = np.linalg.svd(within_strata(matrix, stratum), full_matrices=False)
    kept = sizes > ROUNDING
    return right[kept].T / sizes[kept] @ left[:, kept].T, len(np.unique(stratum)) + int(kept.sum())
