"""Weighted least squares on m samples' values in each window, for the trait and for its decoys."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.numerics import compiled
from skmeth._kernels.regions.cells import Sums
from skmeth._kernels.regions.windows import Windows

_DEPENDENT = 1e-9  # the share of a column that is left, by rounding, once others explain it


class Layout(NamedTuple):
    """The samples. Pairs are kept apart from the covariates, so that time is linear in them."""

    pair: np.ndarray  # (m,) numbers from 0; all 0 for one intercept
    covariates: np.ndarray  # (c, m)
    tested: np.ndarray  # (d, k, m): the trait's k columns, and then each decoy's
    side: np.ndarray  # (m,)
    least_covered: np.ndarray  # the samples that a window needs on each side
    spread: np.ndarray  # (m,): each one's scatter, as a share of the largest


class Fits(NamedTuple):
    """One row for each window and labelling. Sums of squares are at the working scatter."""

    window: np.ndarray
    labelling: np.ndarray  # 0 is the trait
    effect: np.ndarray  # (rows, k)
    information: np.ndarray  # (rows, k)
    rest: np.ndarray  # the residual sum of squares
    freedom: np.ndarray  # its degrees of freedom
    share_of_rest: np.ndarray  # of the residuals' variance that is scatter, and not sampling
    share_of_effect: np.ndarray  # and of the effect's
    rate: np.ndarray
    noise: np.ndarray

    @property
    def explained(self) -> np.ndarray:
        return np.einsum("ik,ik,ik->i", self.effect, self.effect, self.information)

    def take(self, rows: np.ndarray | slice) -> "Fits":
        return Fits(*(each[rows] for each in self))


def fit_windows(
    sums: Sums, windows: Windows, layout: Layout, scatter: np.ndarray, least: float
) -> Fits:
    """(G4) to (G6), where a labelling explains ``least`` or more. ``scatter`` is by size."""
    n = len(windows.first) * len(layout.tested)
    k = layout.tested.shape[1]
    # Pages that are never written to take no memory, and most rows are not.
    room = Fits(*np.empty((2, n), np.int64), *np.empty((2, n, k)), *np.empty((6, n)))
    return room.take(slice(_fill(sums, windows, layout, scatter, least, room)))


@compiled
def _fill(
    sums: Sums, windows: Windows, layout: Layout, scatter: np.ndarray, least: float, out: Fits
) -> int:
    n_labellings, k, m = layout.tested.shape
    c = len(layout.covariates)
    weight, share = np.empty(m), np.empty(m)
    # Rows: the covariates, the values, and one labelling, each less what the rows before explain.
    basis, norm = np.empty((c + 1 + k, m)), np.empty(c + 1 + k)
    pairs = np.empty((2, layout.pair.max() + 1))
    covered = np.empty(len(layout.least_covered), np.int64)
    row = 0
    for w in range(len(windows.first)):
        first, last = windows.first[w], windows.last[w]
        site_weight = sums.by_site[last, 0] - sums.by_site[first, 0]
        noise = (sums.by_site[last, 2] - sums.by_site[first, 2]) / site_weight
        covered[:] = 0
        pairs[0] = 0.0
        mean_share = 0.0
        for j in range(m):
            total = sums.by_sample[last, 0, j] - sums.by_sample[first, 0, j]
            weight[j] = share[j] = basis[c, j] = 0.0
            if total > 0:
                basis[c, j] = (sums.by_sample[last, 1, j] - sums.by_sample[first, 1, j]) / total
                sampling = (sums.by_sample[last, 2, j] - sums.by_sample[first, 2, j]) / total**2
                own = scatter[windows.scale[w]] * layout.spread[j] * noise
                weight[j] = 1 / (sampling * windows.repeats[w] + own)
                share[j] = own * weight[j]
                mean_share += share[j]
                covered[layout.side[j]] += 1
                pairs[0, layout.pair[j]] += weight[j]
        n_covered = 0
        enough = True
        for side in range(len(covered)):
            n_covered += covered[side]
            enough &= covered[side] >= layout.least_covered[side]
        if not enough:
            continue

        freedom = n_covered - k
        for pair in range(pairs.shape[1]):
            freedom -= pairs[0, pair] > 0
        for a in range(c + 1):
            for j in range(m if a < c else 0):
                basis[a, j] = layout.covariates[a, j]
            norm[a] = _project(basis, norm, a, -1, weight, layout.pair, pairs)
            freedom -= a < c and norm[a] > 0
        if norm[c] < least:
            continue

        for labelling in range(n_labellings):
            explained = of_effect = 0.0
            for b in range(k):
                a = c + 1 + b
                for j in range(m):
                    basis[a, j] = layout.tested[labelling, b, j]
                norm[a] = _project(basis, norm, a, c, weight, layout.pair, pairs)
                score = scattered = 0.0
                for j in range(m):
                    score += weight[j] * basis[a, j] * basis[c, j]
                    scattered += weight[j] * basis[a, j] ** 2 * share[j]
                out.effect[row, b] = score / norm[a]
                out.information[row, b] = norm[a]
                explained += score**2 / norm[a] if norm[a] > 0 else np.nan
                of_effect += scattered / norm[a]
            if explained >= least:
                out.window[row] = w
                out.labelling[row] = labelling
                out.rest[row] = max(norm[c] - explained, 0.0)
                out.freedom[row] = freedom
                out.share_of_rest[row] = mean_share / n_covered
                out.share_of_effect[row] = of_effect / k
                out.rate[row] = (sums.by_site[last, 1] - sums.by_site[first, 1]) / site_weight
                out.noise[row] = noise
                row += 1
    return row


@compiled
def _project(
    basis: np.ndarray,
    norm: np.ndarray,
    a: int,
    skipped: int,
    weight: np.ndarray,
    pair: np.ndarray,
    pairs: np.ndarray,
) -> float:
    """Take from row ``a`` its pairs' means and the rows before it. Returns its sum of squares."""
    m = len(weight)
    before = 0.0
    pairs[1] = 0.0
    for j in range(m):
        pairs[1, pair[j]] += weight[j] * basis[a, j]
        before += weight[j] * basis[a, j] ** 2
    for j in range(m):
        if weight[j] > 0:
            basis[a, j] -= pairs[1, pair[j]] / pairs[0, pair[j]]
    for b in range(a):
        if b != skipped and norm[b] > 0:
            slope = 0.0
            for j in range(m):
                slope += weight[j] * basis[a, j] * basis[b, j] / norm[b]
            for j in range(m):
                basis[a, j] -= slope * basis[b, j]
    after = 0.0
    for j in range(m):
        after += weight[j] * basis[a, j] ** 2
    return after if after > _DEPENDENT * before else 0.0
