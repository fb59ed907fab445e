"""What quality control sees of any assay: each library's tallies, and its profile over sites."""

from collections.abc import Container
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmeth._blocks.tasks import Block, Task, spans, take_columns
from skmeth._kernels.allelic.reads import PERCENT
from skmeth._kernels.qc import profiles
from skmeth._kernels.qc.distances import Distances, measure
from skmeth._kernels.qc.profiles import Profiles, Spread
from skmeth._kernels.tags.detection import find_detection_limit
from skmeth._layout import keys
from skmeth._layout.counts import Counts, counted

# 100,000 sites fix a distance within a few percent. Many samples get fewer, to bound the work.
_MOST_SITES, _FEWEST_SITES, _MOST_CELLS = 100_000, 2000, 4_000_000
_CHOICE = 4  # the sites are spread evenly over this many times as many of the best covered
_SPARSE = 0.05  # below this share of covered cells, sparse products are the quicker
_DENSE_COPIES = 4  # counts and tags are worked on all at once, in so many times the memory
_SEARCHED_CELLS = 1_000_000  # for a detection limit


class Tallies(NamedTuple):
    """Each sample's sums over its cells."""

    reads: np.ndarray
    control: np.ndarray  # MspI tags
    n_counted: np.ndarray
    n_covered: np.ndarray
    level_sum: np.ndarray  # over the covered cells; NaN if reads do not show a level
    marker_reads: np.ndarray  # at the sites that show conversion
    marker_methylated: np.ndarray
    several: np.ndarray  # this and the rest are a Spread
    variance: np.ndarray
    lone: np.ndarray
    weight: np.ndarray

    @property
    def spread(self) -> Spread:
        return Spread(self.several, self.variance, self.lone, self.weight)


class Overview(NamedTuple):
    """What one pass over all the counts shows."""

    samples: Tallies
    merit: np.ndarray  # of each site for comparing samples; under 2 if it is of no use


class Roles(NamedTuple):
    """Masks over sites."""

    studied: np.ndarray  # those that the study is about
    compared: np.ndarray  # those of them that samples are compared on
    marker: np.ndarray  # those that are unmethylated, and so show conversion


class Reads(NamedTuple):
    """Each cell's reads, the sum of their levels, and of the squares of those."""

    sums: np.ndarray
    squares: np.ndarray
    reads: np.ndarray


def _shows_levels(roles: Container[str]) -> bool:
    """Whether each read says how methylated it is."""
    return keys.MC in roles or all(key in roles for key in (*keys.LEVEL_SUMS, *keys.SQUARES))


def _levels(block: Block) -> Reads:
    mask = counted(block)
    reads = block[keys.TOTAL] * mask
    if keys.MC in block:
        methylated = block[keys.MC] * mask
        return Reads(methylated, methylated, reads)
    on_allele = (block[keys.TOTAL] - block[keys.ALT], block[keys.ALT])
    sums, squares = np.zeros((2, *reads.shape))
    for n, sum_key, scatter_key in zip(on_allele, keys.LEVEL_SUMS, keys.SQUARES, strict=True):
        own = block[sum_key] / PERCENT
        sums += own
        squares += block[scatter_key] / PERCENT + own**2 / np.maximum(n, 1)
    return Reads(sums * mask, squares * mask, reads)


def overview(counts: Counts, roles: Roles) -> Overview:
    tasks = [
        Task(task.columns, task.width, Roles(*(mask[task.columns] for mask in roles)))
        for task in counts.tasks()
    ]
    total = np.zeros((len(Tallies._fields), len(counts.samples)))
    merits = []
    work = partial(_overview_block, own_controls=_has_own_controls(counts))
    for sums, merit in counts.map_tasks(work, tasks):
        total += sums
        merits.append(merit)
    return Overview(Tallies(*total), np.concatenate(merits))


def _overview_block(
    block: Block, roles: Roles, *, own_controls: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of sums, in the order of :class:`Tallies`, and each site's merit."""
    n = len(block[keys.TOTAL])
    markers = np.zeros((2, n))
    if roles.marker.any():
        markers[:] = [block[role][:, roles.marker].sum(1) for role in (keys.TOTAL, keys.MC)]
    if not roles.studied.all():
        block = take_columns(block, np.flatnonzero(roles.studied))
    mask = counted(block)
    reads = block[keys.TOTAL] * mask if keys.GENOTYPE in block else block[keys.TOTAL]
    control = np.broadcast_to(block.get(keys.MSPI, np.int64(0)), reads.shape)
    covered = (control if keys.MSPI in block else reads) > 0
    level_sum, spread = np.full(n, np.nan), Spread(*np.zeros((len(Spread._fields), n)))
    merit = np.zeros(len(roles.studied), np.float32)
    if _shows_levels(block):
        # Only the covered cells are worked on, which in single cells are few.
        cells = np.flatnonzero(covered)
        sample = cells // max(reads.shape[1], 1)
        levels = _levels({role: values.ravel()[cells] for role, values in block.items()})
        level_sum = np.bincount(sample, levels.sums / levels.reads, n)
        spread = Spread(*(np.bincount(sample, part, n) for part in profiles.spread(*levels)))
        merit[roles.studied] = np.count_nonzero(covered, axis=0)
    elif own_controls:
        merit[roles.studied] = np.count_nonzero(covered, axis=0)
    else:  # to choose sites by who has reads there would make the samples look alike
        merit[roles.studied] = reads.sum(0)
    sums = [reads.sum(1), control.sum(1), mask.sum(1), covered.sum(1), level_sum]
    return np.array([*sums, *markers, *spread], float), merit * roles.compared


def _has_own_controls(counts: Counts) -> bool:
    return keys.MSPI in counts.matrices and not counts.has_shared_control


def compare_samples(counts: Counts, found: Overview) -> Distances:
    """The distances between all samples, on some of the best covered sites."""
    tallies, n = found.samples, len(counts.samples)
    if not _shows_levels(counts.matrices):
        block = counts.take(_choose(found.merit, _DENSE_COPIES * n))
        both = _of_tags(block) if _has_own_controls(counts) else _of_counts(block)
        return measure(Profiles(*(each.astype(np.float32) for each in both)), np.zeros(n))

    best = found.merit[_choose(found.merit, n)]
    covered = best.mean() if len(best) else n
    is_sparse = covered < _SPARSE * n
    sites = _choose(found.merit, covered if is_sparse else n)
    lone = profiles.lone_reads(tallies.spread)
    work = partial(_of_levels, lone.noise, is_sparse=is_sparse)
    parts = zip(*counts.map_tasks(work, _tasks(counts, sites)), strict=True)
    join = partial(sparse.hstack, format="csr") if is_sparse else np.hstack
    return measure(Profiles(*map(join, parts)), lone.error)


def _choose(merit: np.ndarray, cells_per_site: float) -> np.ndarray:
    """The positions of the sites to compare on: at least one, so that no matrix is empty."""
    size = int(np.clip(_MOST_CELLS / cells_per_site, _FEWEST_SITES, _MOST_SITES))
    rank = min(_CHOICE * size, len(merit))
    least = max(np.partition(merit, -rank)[-rank], 2)
    good = np.flatnonzero(merit >= least)
    if not len(good):
        return np.array([merit.argmax()])
    return good if len(good) <= size else good[np.arange(size) * len(good) // size]


def _tasks(counts: Counts, sites: np.ndarray) -> list[Task[None]]:
    parts = (sites[span] for span in spans(len(sites), counts.block_width))
    return [Task(part, len(part), None) for part in parts]


def _of_levels(lone_noise: np.ndarray, block: Block, _: None, *, is_sparse: bool) -> Profiles:
    shape = block[keys.TOTAL].shape
    cells = np.nonzero(block[keys.TOTAL] * counted(block))
    levels = _levels({role: values[cells] for role, values in block.items()})
    found = profiles.of_levels(*levels, lone_noise[cells[0]])
    matrices = (sparse.coo_array((each.astype(np.float32), cells), shape) for each in found)
    return Profiles(*(each.tocsr() if is_sparse else each.toarray() for each in matrices))


def _of_tags(block: Block) -> Profiles:
    hpaii, mspi = block[keys.TOTAL], block[keys.MSPI]
    limit = find_detection_limit(hpaii[:, : _SEARCHED_CELLS // len(hpaii) + 1])
    if limit > 1:  # as in a comparison of groups
        hpaii = np.where(hpaii > 0, hpaii, limit // 2) * (mspi > 0)
    return profiles.of_tags(hpaii, mspi, (hpaii.sum(1) + 1) / (mspi.sum(1) + 1))


def _of_counts(block: Block) -> Profiles:
    return profiles.of_counts(block[keys.TOTAL], counted(block))
