"""Weighted least squares on m samples' values in each window, for the trait and for its decoys."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.loops import loop, step
from skmeth._kernels.regions.cells import Sums
from skmeth._kernels.regions.windows import Windows

_DEPENDENT = 1e-9  # the share of a column that is left, by rounding, once others explain it
_BATCH = 64  # windows are fitted side by side, as samples are too few to fill a vector unit


class Layout(NamedTuple):
    """The samples. Pairs are kept apart from the covariates, so that time is linear in them."""

    pair: np.ndarray  # (m,) numbers from 0; all 0 for one intercept
    covariates: np.ndarray  # (c, m)
    tested: np.ndarray  # (d, k, m): the trait's k columns, and then each decoy's
    flips: np.ndarray  # (d,): whether those are signs for the trait's columns, once adjusted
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


class _Batch(NamedTuple):
    """Room for b windows. They are the last axis of each array."""

    weight: np.ndarray  # (m, b)
    share: np.ndarray  # (m, b): of each value's variance that is scatter
    pair_weight: np.ndarray  # (pairs, b)
    # The covariates, the values and one labelling, each less what the rows before it explain.
    basis: np.ndarray  # (c + 1 + k, m, b)
    norm: np.ndarray  # (c + 1 + k, b): their sums of squares
    trait: np.ndarray  # (k, m, b): the trait's own rows of the basis
    score: np.ndarray  # (k, b): the labelling's products with the values
    freedom: np.ndarray  # (b,); -1 if too few samples are covered
    mean_share: np.ndarray
    rate: np.ndarray
    noise: np.ndarray
    explained: np.ndarray  # by the labelling; NaN where the covered samples cannot tell
    # Scratch
    covered: np.ndarray  # (sides, b)
    means: np.ndarray  # (pairs, b)
    before: np.ndarray
    slope: np.ndarray

    @classmethod
    def empty(cls, layout: Layout) -> "_Batch":
        _, k, m = layout.tested.shape
        rows = len(layout.covariates) + 1 + k
        pairs, sides = layout.pair.max() + 1, len(layout.least_covered)
        lengths = {"weight": [m], "share": [m], "basis": [rows, m], "norm": [rows], "score": [k]}
        lengths |= {"pair_weight": [pairs], "means": [pairs], "covered": [sides], "trait": [k, m]}
        return cls(*(np.zeros((*lengths.get(name, ()), _BATCH)) for name in cls._fields))


def fit_windows(
    sums: Sums, windows: Windows, layout: Layout, scatter: np.ndarray, least: float
) -> Fits:
    """(G4) to (G6), where a labelling explains ``least`` or more. ``scatter`` is by size."""
    n = len(windows.first) * len(layout.tested)
    k = layout.tested.shape[1]
    # Pages that are never written to take no memory, and most rows are not.
    room = Fits(*np.empty((2, n), np.int64), *np.empty((2, n, k)), *np.empty((6, n)))
    n_rows = _fill_fits(sums, windows, layout, scatter, _Batch.empty(layout), least, room)
    return room.take(slice(n_rows))


def fit_sites(sums: Sums, layout: Layout, scatter: np.ndarray) -> np.ndarray:
    """(G5) at each site alone: the scores and the information (2, d, s, k), or 0 without any."""
    each = np.arange(len(sums.by_site) - 1)
    alone = Windows(each, each + 1, np.zeros_like(each), np.ones(len(each)))
    layout = layout._replace(least_covered=np.zeros_like(layout.least_covered))
    out = np.empty((2, len(layout.tested), len(each), layout.tested.shape[1]))
    _fill_sites(sums, alone, layout, scatter, _Batch.empty(layout), out)
    return out


@loop
def _fill_fits(
    sums: Sums,
    windows: Windows,
    layout: Layout,
    scatter: np.ndarray,
    batch: _Batch,
    least: float,
    out: Fits,
) -> int:
    n_labellings, k, m = layout.tested.shape
    values = len(layout.covariates)
    row = 0
    for start in range(0, len(windows.first), _BATCH):
        n = _load(sums, windows, start, layout, scatter, batch)
        for labelling in range(n_labellings):
            _test(layout, labelling, batch)
            for i in range(n):
                if not (batch.explained[i] >= least and batch.freedom[i] >= 0):
                    continue
                of_effect = 0.0
                for b in range(k):
                    a = values + 1 + b
                    out.effect[row, b] = batch.score[b, i] / batch.norm[a, i]
                    out.information[row, b] = batch.norm[a, i]
                    for j in range(m):
                        leverage = batch.weight[j, i] * batch.basis[a, j, i] ** 2 / batch.norm[a, i]
                        of_effect += leverage * batch.share[j, i]
                out.window[row] = start + i
                out.labelling[row] = labelling
                out.rest[row] = max(batch.norm[values, i] - batch.explained[i], 0.0)
                out.freedom[row] = batch.freedom[i]
                out.share_of_rest[row] = batch.mean_share[i]
                out.share_of_effect[row] = of_effect / k
                out.rate[row] = batch.rate[i]
                out.noise[row] = batch.noise[i]
                row += 1
    return row


@loop
def _fill_sites(
    sums: Sums, alone: Windows, layout: Layout, scatter: np.ndarray, batch: _Batch, out: np.ndarray
) -> None:
    n_labellings, k, _ = layout.tested.shape
    first_tested = len(layout.covariates) + 1
    for start in range(0, len(alone.first), _BATCH):
        n = _load(sums, alone, start, layout, scatter, batch)
        for labelling in range(n_labellings):
            _test(layout, labelling, batch)
            for b in range(k):
                for i in range(n):
                    known = batch.explained[i] >= 0
                    out[0, labelling, start + i, b] = batch.score[b, i] * known
                    out[1, labelling, start + i, b] = batch.norm[first_tested + b, i] * known


@step
def _load(
    sums: Sums, windows: Windows, start: int, layout: Layout, scatter: np.ndarray, batch: _Batch
) -> int:
    """(G3) and (G4) of the windows from ``start``, less the covariates. Returns how many."""
    _, k, m = layout.tested.shape
    values = len(layout.covariates)
    by_sample, by_site = sums
    n = min(_BATCH, len(windows.first) - start)
    batch.covered.fill(0.0)
    batch.pair_weight.fill(0.0)
    for i in range(n):
        first, last = windows.first[start + i], windows.last[start + i]
        site_weight = by_site[last, 0] - by_site[first, 0]
        batch.rate[i] = (by_site[last, 1] - by_site[first, 1]) / site_weight
        batch.noise[i] = (by_site[last, 2] - by_site[first, 2]) / site_weight
        scattered = scatter[windows.scale[start + i]] * batch.noise[i]
        n_covered = shares = 0.0
        for j in range(m):
            total = by_sample[last, 0, j] - by_sample[first, 0, j]
            value = weight = share = 0.0
            if total > 0:
                each = 1 / total
                value = (by_sample[last, 1, j] - by_sample[first, 1, j]) * each
                sampling = (by_sample[last, 2, j] - by_sample[first, 2, j]) * each * each
                own = scattered * layout.spread[j]
                weight = 1 / (sampling * windows.repeats[start + i] + own)
                share = own * weight
                batch.covered[layout.side[j], i] += 1
                n_covered += 1
            batch.basis[values, j, i] = value
            batch.weight[j, i] = weight
            batch.share[j, i] = share
            batch.pair_weight[layout.pair[j], i] += weight
            shares += share
        batch.mean_share[i] = shares / n_covered
        batch.freedom[i] = n_covered - k
        for side, least in enumerate(layout.least_covered):
            if batch.covered[side, i] < least:
                batch.freedom[i] = -1

    for pair in range(len(batch.pair_weight)):
        for i in range(_BATCH):
            batch.freedom[i] -= batch.pair_weight[pair, i] > 0
    for a in range(values):
        _spread(layout.covariates[a], batch.basis[a])
        _project(batch, a, layout)
        for i in range(_BATCH):
            batch.freedom[i] -= batch.norm[a, i] > 0
    _project(batch, values, layout)
    return n


@step
def _test(layout: Layout, labelling: int, batch: _Batch) -> None:
    """(G5): a labelling's scores, and the squares that it explains."""
    values = len(layout.covariates)
    batch.explained.fill(0.0)
    for b in range(layout.tested.shape[1]):
        a = values + 1 + b
        _spread(layout.tested[labelling, b], batch.basis[a])
        if layout.flips[labelling]:
            _multiply(batch.basis[a], batch.trait[b])
        _project(batch, a, layout)
        if labelling == 0:
            batch.trait[b].fill(1.0)
            _multiply(batch.trait[b], batch.basis[a])
        _products(batch.weight, batch.basis[a], batch.basis[values], batch.score[b])
        for i in range(_BATCH):
            norm = batch.norm[a, i]
            batch.explained[i] += batch.score[b, i] ** 2 / norm if norm > 0 else np.nan


@step
def _project(batch: _Batch, a: int, layout: Layout) -> None:
    """Take from row ``a`` its pairs' means and the rows before it, but for the values."""
    weight, row, norm = batch.weight, batch.basis[a], batch.norm[a]
    means, before, slope = batch.means, batch.before, batch.slope
    _products(weight, row, row, before)
    means.fill(0.0)
    for j, pair in enumerate(layout.pair):
        for i in range(_BATCH):
            means[pair, i] += weight[j, i] * row[j, i]
    for pair in range(len(means)):
        _divide(means[pair], batch.pair_weight[pair])
    for j, pair in enumerate(layout.pair):
        for i in range(_BATCH):
            row[j, i] -= means[pair, i]
    for earlier in range(a):
        if earlier != len(layout.covariates):
            _products(weight, row, batch.basis[earlier], slope)
            _divide(slope, batch.norm[earlier])
            for j in range(len(row)):
                for i in range(_BATCH):
                    row[j, i] -= slope[i] * batch.basis[earlier, j, i]
    _products(weight, row, row, norm)
    for i in range(_BATCH):
        norm[i] *= norm[i] > _DEPENDENT * before[i]


@step
def _spread(column: np.ndarray, row: np.ndarray) -> None:
    for j in range(len(column)):
        for i in range(_BATCH):
            row[j, i] = column[j]


@step
def _multiply(row: np.ndarray, other: np.ndarray) -> None:
    for j in range(len(row)):
        for i in range(_BATCH):
            row[j, i] *= other[j, i]


@step
def _products(weight: np.ndarray, one: np.ndarray, other: np.ndarray, out: np.ndarray) -> None:
    out.fill(0.0)
    for j in range(len(weight)):
        for i in range(_BATCH):
            out[i] += weight[j, i] * one[j, i] * other[j, i]


@step
def _divide(sums: np.ndarray, totals: np.ndarray) -> None:
    for i in range(_BATCH):
        sums[i] = sums[i] / totals[i] if totals[i] > 0 else 0.0
