"""X'WX at each of s sites, less its t strata: (D22) in docs/methods/differential.md.

Sites are the last axis of each array, so that one step of the algebra is taken for all at once.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.cover import Cover
from skmeth._kernels.loops import loop, step

RIDGE = 1e-9  # keeps a column that no covered sample determines from dividing by zero


class Coefficients(NamedTuple):
    intercepts: np.ndarray  # (t,)
    slopes: np.ndarray  # (p, s)


@dataclass(frozen=True)
class Rows:
    """The r rows of all sites' model matrices. Each is one of a few kinds, in order of stratum."""

    by_site: Cover  # its samples are the kinds
    by_stratum: Cover  # the same rows, in each stratum of each site
    strata: Cover  # those t strata, by site
    matrix: np.ndarray  # kinds x p

    @classmethod
    def of(cls, by_site: Cover, stratum: np.ndarray, matrix: np.ndarray) -> "Rows":
        """From each kind's ``stratum``, which must not fall, and its row of the ``matrix``."""
        own = stratum.take(by_site.sample)
        opens = np.ones(len(own) + 1, bool)
        opens[1:-1] = own[1:] != own[:-1]
        opens[by_site.starts] = True
        starts = np.flatnonzero(opens)
        before = np.cumsum(opens, dtype=np.int64) - 1
        strata = Cover(before[by_site.starts], own[starts[:-1]], stratum[-1] + 1)
        return cls(by_site, Cover(starts, by_site.sample, len(matrix)), strata, matrix)

    @cached_property
    def columns(self) -> np.ndarray:
        """(p, r)."""
        return self.matrix.T.take(self.by_site.sample, axis=1)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each site's first stratum and each stratum's first row, unsigned for compiled loops."""
        return self.strata.starts.view(np.uint64), self.by_stratum.starts.view(np.uint64)

    def predict(self, intercepts: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """X beta (r,), of as many columns as there are ``slopes``."""
        total = self.by_stratum.repeat(intercepts)
        for column, slope in zip(self.columns, slopes, strict=False):
            total = total + column * self.by_site.repeat(slope)
        return total

    def sums(self, values: np.ndarray, p: int) -> np.ndarray:
        """X' ``values`` (r,) in each stratum (1 + p, t): for its intercept, and for p columns."""
        return self.by_stratum.weigh(values, np.insert(self.matrix[:, :p], 0, 1, axis=1))


class Whitened(NamedTuple):
    """A vector v, in coordinates in which (X'WX)^-1 is the identity."""

    of_strata: np.ndarray  # (t,)
    of_columns: np.ndarray  # (p, s)


class Information(NamedTuple):
    """X'WX, factorised."""

    rows: Rows
    roots: np.ndarray  # (t,), of each stratum's weight
    means: np.ndarray  # (p, t), of the columns in each stratum
    factor: np.ndarray  # (p, p, s): the upper Cholesky factor of what the strata leave

    @classmethod
    def empty(cls, rows: Rows, p: int) -> "Information":
        """Room for a compiled loop, which takes the factor transposed."""
        t, s = len(rows.by_stratum), len(rows.by_site)
        return cls(rows, np.empty(t), np.empty((p, t)), np.zeros((s, p, p)).T)

    @property
    def pivots(self) -> np.ndarray:
        """The roots (p, s) of the information on each column, given those before it."""
        return np.diagonal(self.factor).T

    def whiten(self, sums: np.ndarray) -> Whitened:
        """From a vector in the form (1 + p, t) of ``Rows.sums``."""
        centred = self.rows.strata.sum(sums[1:] - self.means * sums[0])
        for a in range(len(centred)):
            centred[a] /= self.factor[a, a]
            centred[a + 1 :] -= self.factor[a, a + 1 :] * centred[a]
        return Whitened(sums[0] / self.roots, centred)

    def product(self, one: Whitened, other: Whitened) -> np.ndarray:
        """u' (X'WX)^-1 v at each site (s,)."""
        of_strata = self.rows.strata.sum(one.of_strata * other.of_strata)
        return of_strata + (one.of_columns * other.of_columns).sum(0)

    def solve(self, vector: Whitened) -> Coefficients:
        """(X'WX)^-1 v."""
        slopes = vector.of_columns.copy()
        for a in reversed(range(len(slopes))):
            slopes[a] /= self.factor[a, a]
            slopes[:a] -= self.factor[:a, a] * slopes[a]
        explained = (self.means * self.rows.strata.repeat(slopes)).sum(0)
        return Coefficients(vector.of_strata / self.roots - explained, slopes)

    def variances(self) -> np.ndarray:
        """x' (X'WX)^-1 x for each row x (r,)."""
        by_site, by_stratum = self.rows.by_site, self.rows.by_stratum
        centred = self.rows.columns - by_stratum.repeat(self.means)
        for a in range(len(centred)):
            centred[a] /= by_site.repeat(self.factor[a, a])
            centred[a + 1 :] -= by_site.repeat(self.factor[a, a + 1 :]) * centred[a]
        return by_stratum.repeat(self.roots**-2) + (centred**2).sum(0)


def factorise(
    rows: Rows,
    weight: np.ndarray,
    p: int,
    on_strata: np.ndarray | float = RIDGE,
    on_columns: np.ndarray | float = RIDGE,
) -> Information:
    """(D22) for the first p columns, at each row's ``weight`` (r,).

    The precisions of normal priors may be put ``on_strata`` (t,) and ``on_columns`` (p,).
    """
    out = Information.empty(rows, p)
    out.roots[:] = on_strata
    priors = np.full(p, on_columns)
    _factorise(*rows.bounds, rows.columns, weight, priors, out.roots, out.means, out.factor.T)
    return out


@loop
def _factorise(
    strata: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    weight: np.ndarray,
    on_columns: np.ndarray,
    roots: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
) -> None:
    for i in range(len(factors)):
        first, last = strata[i], strata[i + 1]
        factorise_site(first, last, rows, columns, weight, on_columns, roots, means, factors[i])


@step
def factorise_site(
    first: int,
    last: int,
    rows: np.ndarray,
    columns: np.ndarray,
    weight: np.ndarray,
    on_columns: np.ndarray,
    roots: np.ndarray,
    means: np.ndarray,
    factor: np.ndarray,
) -> None:
    """(D22) for the strata ``first:last``, whose ``roots`` hold their priors' precisions at first.

    Writes those, the ``means``, and the lower Cholesky ``factor`` (p, p) of S.
    """
    for t in range(first, last):
        total = roots[t]
        for r in range(rows[t], rows[t + 1]):
            total += weight[r]
        roots[t] = sqrt(total)
        for a in range(len(factor)):
            column = 0.0
            for r in range(rows[t], rows[t + 1]):
                column += weight[r] * columns[a, r]
            means[a, t] = column / total
    for a in range(len(factor)):
        for b in range(a + 1):
            rest = 0.0
            for r in range(rows[first], rows[last]):
                rest += weight[r] * columns[a, r] * columns[b, r]
            for t in range(first, last):
                rest -= roots[t] * roots[t] * means[a, t] * means[b, t]
            for k in range(b):
                rest -= factor[a, k] * factor[b, k]
            if b < a:
                factor[a, b] = rest / factor[b, b]
            else:
                factor[a, a] = sqrt((rest if rest > 0 else 0.0) + on_columns[a])
