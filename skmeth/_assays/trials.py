"""Turn bisulfite or tag counts into events, trials and offsets, for comparisons of samples.

:func:`read_assay` asks what the assay is. After that, no caller needs to know.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from anndata import AnnData

from skmeth._assays.bisulfite import non_conversion_rates
from skmeth._assays.libraries import Survey, require_reads, survey
from skmeth._assays.tags import Anchors, SizeFactor, measure_libraries
from skmeth._blocks.tasks import Block, Detail, Task, block_width
from skmeth._kernels.differential.cover import Cover
from skmeth._kernels.differential.pooling import pool_sites
from skmeth._kernels.differential.question import Scale
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.distributions import ratio
from skmeth._kernels.tags.detection import CLEAR_OF_LIMIT
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.covered import Covered, is_sparse, map_covered
from skmeth._layout.finding import find_counts
from skmeth._layout.regions import Regions, sum_regions
from skmeth._warnings import warn_about_samples

T = TypeVar("T")

# Sparse blocks are sized by the cells of the first few. If later sites have more, this bounds it.
_WIDEST_SPARSE_BLOCK = 2**14


class AssaySettings(NamedTuple):
    """The parameters of an estimator that describe its libraries."""

    non_conversion: float | str | Mapping[str, float] | None
    size_factor: SizeFactor
    anchors: Anchors
    detection_limit: int | str | None
    max_gap: int
    random_state: int | None


@dataclass(frozen=True)
class Assay(ABC):
    """What a regression needs to know of the libraries. It is small, as workers are sent it."""

    scale: Scale
    binomial: bool  # else events are a negative binomial count
    proportion: bool  # the rate is a share of the trials, and not a multiple of an exposure

    @property
    def usable(self) -> np.ndarray:
        """The libraries that did not fail. Others have no trials."""
        return ~np.isnan(self.scale.log_sd)

    def block_width(self, counts: Counts) -> int:
        return counts.block_width

    def map(
        self, counts: Counts, func: Callable[[Any, Detail], T], tasks: Sequence[Task[Detail]]
    ) -> Iterator[T]:
        """As ``Counts.map_tasks``, with blocks in the form that :meth:`trials` takes."""
        return counts.map_tasks(func, tasks)

    @abstractmethod
    def trials(self, block: Any, bounds: np.ndarray, sides: np.ndarray) -> Trials:
        """Those of a block of whole regions. ``sides`` numbers the groups."""


@dataclass(frozen=True)
class Bisulfite(Assay):
    """Methylated reads of all reads."""

    top_up: np.ndarray  # the share of converted reads that would bring a library to the worst
    cells_per_site: int  # about so many are covered

    def block_width(self, counts: Counts) -> int:
        if not is_sparse(counts):
            return counts.block_width
        return min(block_width(self.cells_per_site), _WIDEST_SPARSE_BLOCK)

    def map(
        self, counts: Counts, func: Callable[[Any, Detail], T], tasks: Sequence[Task[Detail]]
    ) -> Iterator[T]:
        return map_covered(counts, func, tasks)

    def trials(self, block: Covered, bounds: np.ndarray, sides: np.ndarray) -> Trials:
        cover = Cover(block.starts, block.sample.astype(np.int64), len(self.top_up))
        events, trials = block.methylated, block.total
        if self.top_up.any():
            events = events + self.top_up.take(cover.sample) * (trials - events)
        data = Trials.of_cells(cover, events, trials, np.zeros(len(trials)))
        return _pooled(data, np.ones(cover.n_samples), bounds, sides)


@dataclass(frozen=True)
class Tags(Assay):
    """HpaII tags, of which a library has its size factor times 1 - level for each MspI tag."""

    factors: np.ndarray  # 1 for a library that cannot be used
    limit: int  # a count of 0 means fewer than this

    def _usable_cells(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The HpaII tags, and which cells to use.

        Censoring follows depth, so under a limit those are the cells expected to be well above
        it. They are judged by their site as a whole, never by their own outcome.
        """
        hpaii, mspi = block[keys.TOTAL], block[keys.MSPI]
        used = np.broadcast_to(self.usable[:, None], hpaii.shape)
        if self.limit == 1:
            return hpaii, used
        hpaii = np.where(hpaii > 0, hpaii, self.limit // 2)
        used = used & (mspi > 0)
        factors = self.factors[:, None]
        odds = factors * ratio((hpaii * used).sum(0), (factors * mspi * used).sum(0))
        return hpaii, used & (self._expected(hpaii, mspi, odds) >= CLEAR_OF_LIMIT * self.limit)

    @abstractmethod
    def _expected(self, hpaii: np.ndarray, mspi: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """The smaller of the counts that a cell's test rests on, if all samples are alike."""


@dataclass(frozen=True)
class TagsWithOwnControls(Tags):
    """HpaII tags of both kinds of tags: binomial, given their sum."""

    def trials(self, block: Block, bounds: np.ndarray, sides: np.ndarray) -> Trials:
        hpaii, used = self._usable_cells(block)
        both = hpaii + block[keys.MSPI]
        offset = np.broadcast_to(np.log(self.factors)[:, None], both.shape)
        return _pooled(Trials.of(hpaii, both * used, offset), self.factors, bounds, sides)

    def _expected(self, hpaii: np.ndarray, mspi: np.ndarray, odds: np.ndarray) -> np.ndarray:
        return (hpaii + mspi) * np.minimum(odds, 1) / (1 + odds)


@dataclass(frozen=True)
class TagsWithSharedControl(Tags):
    """HpaII tags alone, as the control cancels from a comparison and only sets the scale."""

    def trials(self, block: Block, bounds: np.ndarray, sides: np.ndarray) -> Trials:
        hpaii, used = self._usable_cells(block)
        # So that like is compared with like, a sample has all of a region's sites, or none.
        common = used[self.usable].mean(0) >= 0.5
        control = sum_regions(block[keys.MSPI][0] * common, bounds)
        lacking = sum_regions((common & ~used).astype(int), bounds)
        covered = (lacking == 0) & (control > 0)
        offset = np.log(np.outer(self.factors, np.maximum(control, 1)))
        data = Trials.of(sum_regions(hpaii * common, bounds) * covered, covered, offset)
        return data._replace(control=control.astype(float))

    def _expected(self, hpaii: np.ndarray, mspi: np.ndarray, odds: np.ndarray) -> np.ndarray:
        return odds * mspi


def _pooled(data: Trials, factors: np.ndarray, bounds: np.ndarray, sides: np.ndarray) -> Trials:
    return pool_sites(data, factors, bounds, sides) if len(bounds) - 1 < data.n_sites else data


def find_assay_counts(
    X: AnnData,
    layer: str | None,
    *,
    mc_layer: str,
    control: str,
    n_jobs: int | None,
) -> Counts:
    """The matrices of bisulfite counts or of tag counts, whichever ``X`` holds."""
    either = {keys.MC: mc_layer, keys.MSPI: control}
    counts = find_counts(X, layer, optional=either, n_jobs=n_jobs)
    if len(counts.matrices) != 2:
        raise ValueError(
            f"Expected either methylated reads in layers['{mc_layer}'], or MspI tags in "
            f"layers or var['{control}']. Give counts, not levels, of one of these kinds. Counts "
            "without a control, as of MBD-seq or one enzyme, can only be compared at their sites "
            "or in given regions, by DifferentialMethylation(reads_mean=...)."
        )
    return counts


def refuse_other_assays_settings(
    counts: Counts, non_conversion: object, size_factor: SizeFactor, anchors: Anchors
) -> None:
    if keys.MC in counts.matrices and (size_factor is not None or anchors is not None):
        raise ValueError("size_factor and anchors are for tags, and these are bisulfite counts.")
    if keys.MSPI in counts.matrices and non_conversion is not None:
        raise ValueError("non_conversion is for bisulfite counts, and these are tags. Drop it.")


def read_assay(
    X: AnnData,
    counts: Counts,
    find_regions: Callable[[int | None], Regions],
    settings: AssaySettings,
) -> tuple[Assay, Regions]:
    """Measure the libraries, and find the regions that they assay.

    ``find_regions`` takes the gap that joins sites by default, or None if each stands alone.
    """
    refuse_other_assays_settings(
        counts, settings.non_conversion, settings.size_factor, settings.anchors
    )
    if keys.MC in counts.matrices:
        regions = find_regions(None)
        return _read_bisulfite(X, counts, settings), regions
    return _read_tags(X, counts, find_regions(settings.max_gap), settings)


def _read_bisulfite(X: AnnData, counts: Counts, settings: AssaySettings) -> Assay:
    given = settings.non_conversion
    rates = np.zeros(X.n_obs) if given is None else non_conversion_rates(X, given)
    found, cells_per_site = _survey_until_heard(counts)
    require_reads(counts, found)
    failed = found.failed()
    warn_about_samples(counts.samples[failed], "no reads, so left out as failed.")
    worst = float(rates[~failed].max())
    scale = Scale(
        unmethylated=worst,
        methylated=1.0,
        log_sd=np.where(failed, np.nan, 0),
        floor_is_known=given is not None,
    )
    top_up = (worst - rates) / (1 - rates)
    return Bisulfite(
        scale, binomial=True, proportion=True, top_up=top_up, cells_per_site=cells_per_site
    )


def _survey_until_heard(counts: Counts) -> tuple[Survey, int]:
    """Read only until every library has shown a read, as none of them has then failed.

    Also returns the covered cells of a typical site among those that were read.
    """
    tasks, n_samples = counts.tasks(), len(counts.samples)
    sums = np.zeros((2, n_samples))
    n_done = 0
    while n_done < len(tasks) and not sums.all():
        more = tasks[n_done : 2 * n_done + 1]
        sums += sum(map_covered(counts, partial(_reads_and_cells, n_samples), more))
        n_done += len(more)
    n_sites = sum(task.width for task in tasks[:n_done])
    reads, cells = sums
    return Survey({keys.TOTAL: reads}, np.full(n_samples, n_sites)), int(cells.sum()) // n_sites + 1


def _reads_and_cells(n_samples: int, block: Covered, _: None) -> np.ndarray:
    return np.array([np.bincount(block.sample, each, n_samples) for each in (block.total, None)])


def _read_tags(
    X: AnnData, counts: Counts, regions: Regions, settings: AssaySettings
) -> tuple[Assay, Regions]:
    found = survey(counts)
    require_reads(counts, found)
    libraries = measure_libraries(
        X,
        counts,
        found,
        regions,
        size_factor=settings.size_factor,
        anchors=settings.anchors,
        detection_limit=settings.detection_limit,
        random_state=settings.random_state,
    )
    kind = TagsWithSharedControl if counts.has_shared_control else TagsWithOwnControls
    assay = kind(
        Scale(unmethylated=1.0, methylated=0.0, log_sd=libraries.log_sd, floor_is_known=False),
        binomial=not counts.has_shared_control,
        proportion=False,
        factors=np.nan_to_num(libraries.size_factors, nan=1),
        limit=libraries.limit,
    )
    return assay, libraries.regions
