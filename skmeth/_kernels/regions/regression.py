"""Weighted least squares on m samples' values in each window, for the trait and for its decoys."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.regions.projection import Room, plan_columns, project_tiles
from skmeth._kernels.regions.values import LANES, Batch, Sums, Tiles, fill_tiles, lanes
from skmeth._kernels.regions.windows import Windows

_BATCH_VALUES = 2**14  # those of a batch of windows stay in the cache
_SPARSE = 4  # samples for each that has reads at a site: from here on, packing pays


class Layout(NamedTuple):
    """The samples. Strata are kept apart from the covariates, so that time is linear in them."""

    stratum: np.ndarray  # (m,) numbers from 0; all 0 for one intercept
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

    def take(self, rows: np.ndarray | slice) -> "Fits":
        return Fits(*(each[rows] for each in self))


class _Projected(NamedTuple):
    """All labellings in n windows, which lie in t tiles."""

    score: np.ndarray  # (t, d, k, LANES)
    information: np.ndarray  # the same; 0 where the covered samples cannot tell
    scattered: np.ndarray  # the same: the part of that whose variance is scatter
    explained: np.ndarray  # (t, d, LANES); NaN there
    squares: np.ndarray  # (t * LANES,): of the values, less all that is not tested
    n_adjusted: np.ndarray  # (t * LANES,): the rank of that
    covered: np.ndarray  # (sides, t * LANES)
    shares: np.ndarray  # (t * LANES,): the sum of the samples' shares of scatter
    rate: np.ndarray  # (n,)
    noise: np.ndarray  # (n,)


def fit_windows(
    sums: Sums, windows: Windows, layout: Layout, scatter: np.ndarray, least: float
) -> Fits:
    """(G4) to (G6), where a labelling explains ``least`` or more. ``scatter`` is by size."""
    found = _project(sums, windows, layout, scatter)
    n_covered = found.covered.sum(0)
    freedom = n_covered - found.n_adjusted - layout.tested.shape[1]
    usable = (found.covered >= layout.least_covered[:, None]).all(0) & (freedom >= 0)
    explained = found.explained
    kept = np.flatnonzero(explained >= least)
    tile, labelling, lane = np.unravel_index(kept, explained.shape)
    is_fitted = usable[tile * LANES + lane]
    # Signs for a trait's column that others explain would be signs for its rounding errors.
    is_fitted &= ~layout.flips[labelling] | np.isfinite(explained[tile, 0, lane])
    tile, labelling, lane = tile[is_fitted], labelling[is_fitted], lane[is_fitted]
    window = tile * LANES + lane
    score, information, scattered = (each[tile, labelling, :, lane] for each in found[:3])
    return Fits(
        window=window,
        labelling=labelling,
        effect=score / information,
        information=information,
        rest=np.maximum(found.squares[window] - explained[tile, labelling, lane], 0),
        freedom=freedom[window],
        share_of_rest=found.shares[window] / n_covered[window],
        share_of_effect=(scattered / information).mean(1),
        rate=found.rate[window],
        noise=found.noise[window],
    )


def fit_sites(sums: Sums, layout: Layout, scatter: np.ndarray) -> np.ndarray:
    """(G5) at each site alone: the scores and the information (2, d, s, k), or 0 without any."""
    each = np.arange(len(sums.starts) - 1)
    alone = Windows(each, each + 1, np.zeros_like(each), np.ones(len(each)))
    found = _project(sums, alone, layout, scatter)
    t, d, k, _ = found.score.shape
    is_known = np.isfinite(found.explained)[:, :, None]
    out = np.empty((2, d, t, LANES, k))
    for whole, part in zip(out, found[:2], strict=True):
        np.multiply(part, is_known, out=whole.transpose(1, 0, 3, 2))
    return out.reshape(2, d, t * LANES, k)[:, :, : len(each)]


def _project(sums: Sums, windows: Windows, layout: Layout, scatter: np.ndarray) -> _Projected:
    d, k, m = layout.tested.shape
    c = len(layout.covariates)
    within = sums.by_site.take(windows.last, axis=1) - sums.by_site.take(windows.first, axis=1)
    rate, noise = within[1:] / within[0]
    edges = np.column_stack([windows.first, windows.last])
    every = Batch(edges, windows.repeats, scatter[windows.scale] * noise)
    plan = plan_columns(layout.covariates, layout.tested, layout.flips)

    n_tiles = -(-len(edges) // LANES)
    at_once = max(min(_BATCH_VALUES // (m * LANES), n_tiles), 1)
    # A tile's rows each belong to one stratum, so only samples of the same can change places.
    packed = sums.stride >= _SPARSE and not layout.stratum.any()
    tiles = Tiles.empty(at_once, m, packed=packed)
    ends, room = np.empty((2, 3, m)), Room.empty(plan, layout.stratum)
    counts = np.zeros((n_tiles * LANES, len(layout.least_covered) + 1))
    out, n_strata = lanes(n_tiles, len(plan.columns), 3), lanes(n_tiles)
    explained = lanes(n_tiles, d + 1)
    for first in range(0, n_tiles, at_once):
        own = slice(first, first + at_once)
        span = slice(own.start * LANES, own.stop * LANES)
        batch = Batch(*(each[span] for each in every))
        fill_tiles(sums, batch, layout.spread, layout.side, ends, tiles, counts[span])
        project_tiles(tiles, plan, layout.stratum, room, out[own], explained[own], n_strata[own])
        tiles.clear()

    tests = out[:, c + 1 :].reshape(n_tiles, d, k, 3, LANES)
    return _Projected(
        score=tests[:, :, :, 1],
        information=tests[:, :, :, 0],
        scattered=tests[:, :, :, 2],
        explained=explained[:, :d],
        squares=out[:, c, 0].ravel(),
        n_adjusted=(n_strata + (out[:, :c, 0] > 0).sum(1)).ravel(),
        covered=np.ascontiguousarray(counts.T[:-1]),
        shares=counts[:, -1],
        rate=rate,
        noise=noise,
    )
