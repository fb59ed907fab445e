"""Bisulfite counts, as the models see them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from anndata import AnnData

from skmeth._assays.libraries import LibraryCache
from skmeth._blocks.columns import Matrix
from skmeth._blocks.tasks import Block, Task, spans
from skmeth._blocks.threads import in_threads
from skmeth._genome.coordinates import Coordinates
from skmeth._genome.intervals import expand_ranges
from skmeth._kernels.bisulfite.linkage import REGION_LAGS, learn_linkage, pair_sites
from skmeth._kernels.bisulfite.reads import Pairs, list_regions, list_sites, to_grid
from skmeth._kernels.bisulfite.regions import Texture, learn_scatter, pool_sites
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.annotations import per_sample
from skmeth._layout.counts import Counts
from skmeth._layout.covered import take_rows
from skmeth._layout.once import once
from skmeth._layout.regions import Regions, sum_regions

RUN = 1000  # models are learned on runs of so many neighbours, spread over the genome
_TEXTURE_RUNS = 20
_CACHED_CELLS = 2**15  # pooling makes dozens of arrays, which at this size stay in a core's cache
_UNKNOWN_GAP = 50.0  # the bases between a region's sites, where there are no coordinates

# The roles of pooled counts, beside the sum of the reads.
_SHARE_STEP = "share_step"
_DEPTH_STEP = "depth_step"


def non_conversion_rates(X: AnnData, setting: float | str | Mapping[str, float]) -> np.ndarray:
    """Each sample's share of unmethylated cytosines that read as methylated.

    ``setting`` is one number, an ``obs`` column, or a mapping from sample names.
    """
    rates = per_sample(X, setting, "non_conversion")
    bad = ~((rates >= 0) & (rates < 0.5))
    if bad.any():
        raise ValueError(
            f"non_conversion is {rates[bad][0]} for sample '{X.obs_names[bad][0]}'. Give the "
            "share that failed to convert, from 0 to 0.5: 0.01 for a conversion of 99%."
        )
    return rates


def choose_runs(n: int, n_runs: int, random_state: int | None) -> np.ndarray:
    """Ascending positions among ``n``, in runs."""
    runs = subsample(-(-n // RUN), n_runs, random_state)
    positions = (runs[:, None] * RUN + np.arange(RUN)).ravel()
    return positions[positions < n]


def add_reads(block: Block, offsets: np.ndarray) -> Block:
    """The published pooling: a region's reads are added up."""
    return {role: sum_regions(values, offsets) for role, values in block.items()}


def list_cells(block: Block, rates: np.ndarray) -> tuple[np.ndarray, Pairs]:
    """Each cell's row and the distinct rows, of a block of sites or of pooled regions."""
    if _SHARE_STEP in block:
        return list_regions(block[_SHARE_STEP], block[_DEPTH_STEP], rates)
    return list_sites(block[keys.MC], block[keys.TOTAL], rates)


class _Piece(NamedTuple):
    gaps: np.ndarray
    offsets: np.ndarray


class Pooler:
    """Turns the sites of each region into a share, and the independent reads that it is worth."""

    def __init__(
        self,
        regions: Regions,
        counts: Counts,
        coordinates: Coordinates | None,
        random_state: int | None,
    ) -> None:
        members, offsets = regions.explicit()
        self._gaps = np.full(len(members), _UNKNOWN_GAP, np.float32)
        if coordinates:
            region = np.repeat(np.arange(len(regions)), np.diff(offsets))
            members = members[np.lexsort((coordinates.loci[members], region))]
            self._gaps[1:] = np.diff(coordinates.loci[members])
        self._gaps[offsets[:-1]] = np.inf
        self._regions = Regions(regions.names, members, offsets)

        chosen = choose_runs(len(members), _TEXTURE_RUNS, random_state)
        self._chosen_sites = members[chosen]
        self._chosen_gaps = np.where(np.diff(chosen, prepend=-2) > 1, np.inf, self._gaps[chosen])
        self._textures: LibraryCache[Texture] = LibraryCache()
        self.texture(counts, remember=True)

    def texture(self, counts: Counts, *, remember: bool = False) -> Texture:
        """That of each sample, from its own counts."""
        name = "texture", *counts.matrices
        inputs = self, *counts.matrices.values()
        return once(name, inputs, partial(self._find_texture, counts, remember))

    def pool(self, counts: Counts, texture: Texture, chosen: np.ndarray | None = None) -> Counts:
        """A column for each region, or for those at ``chosen``; lazy if the counts are."""
        regions, gaps = self._regions, self._gaps
        if chosen is not None:
            _, offsets = regions.explicit()
            at, _ = expand_ranges(offsets[chosen], offsets[chosen + 1])
            regions, gaps = regions.select(chosen), gaps[at]
        tasks = []
        for task in regions.tasks(counts):
            own, gaps = np.split(gaps, [task.detail[-1]])
            tasks.append(Task(task.columns, task.width, _Piece(own, task.detail)))
        roles = keys.TOTAL, _SHARE_STEP, _DEPTH_STEP
        dtypes = dict.fromkeys(roles, np.int64)
        pooled = counts.fill_tasks(partial(_pool_block, texture), dtypes, tasks, keep_lazy=True)
        labels = dict.fromkeys(roles, counts.labels[keys.TOTAL])
        return replace(counts, matrices=pooled, labels=labels, sites=regions.names)

    def _find_texture(self, counts: Counts, remember: bool) -> Texture:
        rows = take_rows(counts, self._chosen_sites)
        gaps = self._chosen_gaps.astype(float)
        offsets = np.r_[np.flatnonzero(np.isinf(gaps)), len(gaps)]
        pairs = pair_sites(gaps, REGION_LAGS)

        def learn(mc: Matrix, total: Matrix) -> Texture:
            mc, total = mc.toarray(), total.toarray()
            scatter = learn_scatter(mc, total, gaps, offsets)
            return Texture(scatter, learn_linkage(mc[0], total[0], pairs)[None])

        def recall(j: int) -> Texture:
            mc, total = rows[keys.MC][[j]], rows[keys.TOTAL][[j]]
            library = mc.sorted_indices(), total.sorted_indices()
            cells = tuple(part for m in library for part in (m.indices.astype(int), m.data))
            found = self._textures.recall(cells, partial(learn, mc, total))
            if remember:
                self._textures.remember(cells, found)
            return found

        each = in_threads(recall, range(len(counts.samples)), counts.n_jobs, "sample")
        return Texture(*map(np.concatenate, zip(*each, strict=True)))


def _pool_block(texture: Texture, block: Block, piece: _Piece) -> Block:
    total = block[keys.TOTAL]
    gaps = piece.gaps.astype(float)
    pooled = []
    for some in spans(len(total), max(_CACHED_CELLS // len(gaps), 1)):
        own = Texture(*(part[some] for part in texture))
        pooled.append(pool_sites(block[keys.MC][some], total[some], gaps, piece.offsets, own))
    share_step, depth_step = to_grid(*np.concatenate(pooled, axis=1))
    return {
        keys.TOTAL: sum_regions(total, piece.offsets),
        _SHARE_STEP: share_step.astype(np.int64),
        _DEPTH_STEP: depth_step.astype(np.int64),
    }
