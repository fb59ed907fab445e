"""The passes over all the counts: to choose cells to learn from, to find loadings, to project."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skmeth._assays.residuals import Residuals
from skmeth._blocks.tasks import Task
from skmeth._kernels.components.cells import Cells, pool
from skmeth._kernels.components.loadings import Model, Tally, sweep
from skmeth._kernels.components.scores import Projection, project
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions

T = TypeVar("T")

_THINNING = 0.8  # of the regions, each time that their cells are too many
_PART_CELLS = 2**18  # a thread's share of a step of learning
_RUN = 16  # neighbours share reads, so halves take turns by so many regions


class Piece(NamedTuple):
    """A block's regions, and what the fit knows of them."""

    first: int
    offsets: np.ndarray
    means: np.ndarray | None  # of their sites; None at fit
    loadings: np.ndarray | None

    @property
    def regions(self) -> np.ndarray:
        return self.first + np.arange(len(self.offsets) - 1)


class Loadings(NamedTuple):
    means: np.ndarray  # of each region's sites in turn
    loadings: np.ndarray  # regions x (1 + components)


@dataclass(frozen=True)
class Passes:
    counts: Counts
    assay: Residuals
    regions: Regions

    def choose(self, max_cells: int, rng: np.random.Generator) -> list[Cells]:
        """The cells of a random share of the regions, in parts that no block has shaped."""
        lots = rng.random(len(self.regions))
        share, n_cells = 1.0, 0
        held: list[tuple[np.ndarray, Cells]] = []  # the lots of some regions, and their cells
        for regions, cells in self._map(_list_cells):
            chosen = (lots[regions] < share) & (cells.sizes > 1) & (cells.unit > 0)
            held.append((lots[regions][chosen], cells.select(chosen)))
            n_cells += cells.sizes[chosen].sum()
            while n_cells > max_cells:
                share *= _THINNING
                for i, (own, part) in enumerate(held):
                    held[i] = own[own < share], part.select(own < share)
                n_cells = sum(len(part.sample) for _, part in held)
        return _in_parts(Cells.join([part for _, part in held]))

    def load(self, model: Model) -> tuple[Loadings, Tally, np.ndarray]:
        """Every region's loadings; their sums; and each sample's signature."""
        means, total = [], None
        loadings = np.empty((len(self.regions), 1 + model.scores.shape[1]))
        signatures = np.zeros(len(model.scores), np.uint64)
        for regions, found, sums, signed in self._map(partial(_load, model)):
            means.append(found.means)
            loadings[regions] = found.loadings
            total = sums if total is None else total.plus(sums)
            signatures += signed
        assert total is not None
        return Loadings(np.concatenate(means), loadings), total, signatures

    def project(self, known: Loadings) -> tuple[Projection, np.ndarray]:
        """The sums that place each sample, and its signature."""
        results = self._map(_project, known)
        total, signatures = next(results)
        for sums, signed in results:
            total, signatures = total.plus(sums), signatures + signed
        return total, signatures

    def _map(
        self, func: Callable[[Cells, Piece, int], T], known: Loadings | None = None
    ) -> Iterator[T]:
        tasks = []
        region = site = 0
        for task in self.regions.tasks(self.counts, self.assay.block_width(self.counts)):
            piece = Piece(region, task.detail, None, None)
            if known is not None:
                piece = piece._replace(
                    means=known.means[site : site + task.detail[-1]],
                    loadings=known.loadings[region : region + task.width],
                )
            tasks.append(Task(task.columns, task.width, piece))
            region, site = region + task.width, site + task.detail[-1]
        work = partial(_pool_and_call, func, self.assay, len(self.counts.samples))
        return self.assay.map(self.counts, work, tasks)


def _in_parts(cells: Cells) -> list[Cells]:
    edges = np.searchsorted(cells.starts, np.arange(0, len(cells.sample), _PART_CELLS))
    edges = np.unique([*edges, len(cells.sizes)])
    return [cells.span(first, last) for first, last in pairwise(edges)]


def _pool_and_call(
    func: Callable[[Cells, Piece, int], T],
    assay: Residuals,
    n_samples: int,
    block: Any,
    piece: Piece,
) -> T:
    means = assay.means(block) if piece.means is None else piece.means
    cells = pool(assay.about(block, means), piece.offsets, n_samples)
    return func(cells, piece._replace(means=means), n_samples)


def _list_cells(cells: Cells, piece: Piece, n_samples: int) -> tuple[np.ndarray, Cells]:
    return piece.regions, cells


def _load(
    model: Model, cells: Cells, piece: Piece, n_samples: int
) -> tuple[np.ndarray, Loadings, Tally, np.ndarray]:
    assert piece.means is not None
    loadings, sums = sweep(cells, model)
    return piece.regions, Loadings(piece.means, loadings), sums, _sign(cells, piece, n_samples)


def _project(cells: Cells, piece: Piece, n_samples: int) -> tuple[Projection, np.ndarray]:
    assert piece.loadings is not None
    sums = project(cells, piece.loadings, piece.regions // _RUN % 2, n_samples)
    return sums, _sign(cells, piece, n_samples)


def _sign(cells: Cells, piece: Piece, n_samples: int) -> np.ndarray:
    """A checksum of each sample's cells, which adds up over blocks in any order."""
    bits = np.column_stack([cells.value, cells.reads]).view(np.uint64)[:, 0]
    signatures = np.zeros(n_samples, np.uint64)
    np.add.at(signatures, cells.sample, bits * cells.spread(2 * piece.regions + 1).view(np.uint64))
    return signatures
