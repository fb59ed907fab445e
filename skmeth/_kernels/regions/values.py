"""Each of m samples' value in each window, from running sums along s sites."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.cover import Cover
from skmeth._kernels.differential.trials import TYPICAL_DISPERSION
from skmeth._kernels.loops import loop
from skmeth._kernels.regions.cells import Cells

# Windows lie side by side in a tile, as samples are too few to fill a vector unit. With a power of
# two, the rows of a tile would compete for the same lines of the cache.
LANES = 136
_LINE = 8  # numbers in a line of the cache


class Sums(NamedTuple):
    """Running sums, so that any window is a difference of two.

    Those by sample are kept at so few sites that they take no more room than the cells do.
    """

    starts: np.ndarray  # (s + 1,) and (c,), as in a Cover
    sample: np.ndarray
    terms: np.ndarray  # (3, c): weights, weighted residuals, and their variances
    stride: int
    by_sample: np.ndarray  # (s // stride + 1, 3, m): row i sums the sites before i * stride
    by_site: np.ndarray  # (3, s + 1): weights, weighted rates and weighted noise


class Batch(NamedTuple):
    """Some n windows."""

    edges: np.ndarray  # (n, 2): the first site of each, and that after its last
    repeats: np.ndarray  # (n,), as in Windows
    scatter: np.ndarray  # (n,): the variance between replicates


class Tiles(NamedTuple):
    """Room for the windows of a batch, in t tiles. A row without a sample has no weight."""

    value: np.ndarray  # (t, m, LANES)
    weight: np.ndarray
    share: np.ndarray  # of each value's variance that is scatter
    sample: np.ndarray  # whose each row is, if they are packed
    height: np.ndarray  # (t,): the rows in use
    packed: bool  # the samples with reads take the first rows; else each has its own

    @classmethod
    def empty(cls, t: int, m: int, *, packed: bool) -> "Tiles":
        value, weight, share = lanes(3, t, m)
        sample, height = np.zeros((t, m, LANES), np.uint32), np.zeros(t, np.int64)
        return cls(value, weight, share, sample, height, packed)

    def clear(self) -> None:
        self.weight[:, : self.height.max()] = 0
        self.height[:] = 0


def lanes(*shape: int) -> np.ndarray:
    """Zeros (*shape, LANES) for (G5). They start at a line of the cache, so no vector spans two."""
    size = math.prod(shape) * LANES
    room = np.zeros(size + _LINE)
    first = -room.ctypes.data // room.itemsize % _LINE
    return room[first : first + size].reshape(*shape, LANES)


def running_sums(parts: Sequence[Cells]) -> Sums:
    """The sums in (G3), over the sites of all the ``parts`` in turn."""
    cover = Cover.join([cells.cover for cells in parts])
    terms = np.empty((3, len(cover.sample)))
    cuts = np.cumsum([len(cells.residual) for cells in parts[:-1]], dtype=np.int64)
    by_site = [np.zeros((3, 1))]
    for cells, own in zip(parts, np.split(terms, cuts, axis=1), strict=True):
        discount = 1 / (1 + TYPICAL_DISPERSION * cells.exposure)
        np.divide(cells.exposure * discount, cells.cover.repeat(cells.noise), out=own[0])
        np.multiply(own[0], cells.residual, out=own[1])
        np.multiply(own[0], discount, out=own[2])
        total = cells.cover.sum(own[0])
        by_site.append(np.array([total, total * cells.rate, total * cells.noise]))

    stride = max(len(cover) * cover.n_samples // max(len(cover.sample), 1), 1)
    starts, sample = cover.starts.view(np.uint64), cover.sample.view(np.uint64)
    by_sample = np.zeros((len(cover) // stride + 1, 3, cover.n_samples))
    _accumulate(starts[::stride].copy(), sample, terms, by_sample)
    return Sums(starts, sample, terms, stride, by_sample, np.hstack(by_site).cumsum(1))


@loop
def _accumulate(starts: np.ndarray, sample: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    for i in range(1, len(starts)):
        for t in range(len(terms)):
            for j in range(out.shape[2]):
                out[i, t, j] = out[i - 1, t, j]
            for c in range(starts[i - 1], starts[i]):
                out[i, t, sample[c]] += terms[t, c]


@loop
def fill_tiles(
    sums: Sums,
    batch: Batch,
    spread: np.ndarray,
    side: np.ndarray,
    ends: np.ndarray,
    tiles: Tiles,
    counts: np.ndarray,
) -> None:
    """(G3) and the weights of (G4), for samples of a ``spread`` and a ``side`` (m,).

    Adds to ``counts`` (n, sides + 1) each side's samples, and the sum of their shares of scatter.
    ``ends`` (2, 3, m) is scratch.
    """
    edges, stride = batch.edges, sums.stride
    for i in range(len(edges)):
        for end in range(2):
            edge = edges[i, end]
            stored = edge // stride if stride > 1 else edge  # a division is slow
            reached = stored * stride
            if i > 0 and reached <= edges[i - 1, end] <= edge:  # the last window's sums are nearer
                reached = edges[i - 1, end]
            else:
                for t in range(3):
                    for j in range(len(spread)):
                        ends[end, t, j] = sums.by_sample[stored, t, j]
            for c in range(sums.starts[reached], sums.starts[edge]):
                for t in range(3):
                    ends[end, t, sums.sample[c]] += sums.terms[t, c]

        tile, lane = i // LANES, i % LANES
        row = -1
        shares = 0.0
        for j in range(len(spread)):
            total = ends[1, 0, j] - ends[0, 0, j]
            if total > 0:
                each = 1 / total
                sampling = (ends[1, 2, j] - ends[0, 2, j]) * each * each
                own = batch.scatter[i] * spread[j]
                weight = 1 / (sampling * batch.repeats[i] + own)
                if tiles.packed:
                    row += 1
                    tiles.sample[tile, row, lane] = j
                else:
                    row = j
                tiles.value[tile, row, lane] = (ends[1, 1, j] - ends[0, 1, j]) * each
                tiles.weight[tile, row, lane] = weight
                tiles.share[tile, row, lane] = own * weight
                counts[i, side[j]] += 1
                shares += own * weight
        counts[i, -1] = shares
        if row >= tiles.height[tile]:
            tiles.height[tile] = row + 1
