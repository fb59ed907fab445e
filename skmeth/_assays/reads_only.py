"""Counts that have no control: enrichment in windows, and the tags of one enzyme."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from anndata import AnnData

from skmeth._assays.libraries import nothing_to_fit
from skmeth._assays.tags import Anchors, SizeFactor, anchor_counts
from skmeth._assays.trials import Assay, AssaySettings
from skmeth._blocks.tasks import Block
from skmeth._kernels.differential.question import Scale
from skmeth._kernels.differential.sizes import robust_sizes
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.numerics import subsample
from skmeth._layout import keys
from skmeth._layout.annotations import per_sample
from skmeth._layout.counts import Counts, counted
from skmeth._layout.finding import find_counts
from skmeth._layout.regions import sum_regions
from skmeth._warnings import warn_about_samples

METHYLATED, UNMETHYLATED = "methylated", "unmethylated"

_SIZING_SITES = 20_000  # they fix a size within half a percent
_SIZING_CELLS = 2**22  # so hundreds of libraries have fewer, over which their errors average out
_FEWEST_SIZING_SITES = 1000  # shallower ones are added to make up so many
_TOO_FEW_SITES = 30  # fewer do not show which fold change is the commonest


class Tally(NamedTuple):
    """What one pass over the counted cells shows."""

    of_samples: np.ndarray  # their reads
    of_sites: np.ndarray
    n_with_reads: np.ndarray  # each site's samples


@dataclass(frozen=True)
class ReadsOnly(Assay):
    """Reads, of which a library has its size times the site's rate."""

    sizes: np.ndarray  # in reads; NaN for a library that failed

    def trials(self, block: Block, bounds: np.ndarray, sides: np.ndarray) -> Trials:
        whole = sum_regions((~counted(block)).astype(np.int64), bounds) == 0
        covered = whole & self.usable[:, None]
        log_sizes = np.log(np.nan_to_num(self.sizes / np.nanmean(self.sizes), nan=1))
        offset = np.broadcast_to(log_sizes[:, None], covered.shape)
        return Trials.of(sum_regions(block[keys.TOTAL], bounds) * covered, covered, offset)


def find_reads(
    X: AnnData, layer: str | None, *, mc_layer: str, control: str, n_jobs: int | None
) -> Counts:
    """The reads, which must have nothing beside them that shows a level."""
    optional = {keys.MC: mc_layer, keys.MSPI: control, keys.GENOTYPE: keys.GENOTYPE}
    counts = find_counts(X, layer, optional=optional, n_jobs=n_jobs)
    for role in (keys.MC, keys.MSPI):
        if role in counts.matrices:
            raise ValueError(
                f"reads_mean is for counts without a control, and these have {counts.labels[role]},"
                " from which levels are compared. Drop it."
            )
    return counts


def tally_reads(counts: Counts) -> Tally:
    of_samples, of_sites, n_with_reads = zip(*counts.map(_tally_block), strict=True)
    if not np.any(of_samples):
        raise nothing_to_fit(counts, keys.TOTAL)
    return Tally(np.sum(of_samples, axis=0), np.concatenate(of_sites), np.concatenate(n_with_reads))


def _tally_block(block: Block) -> Tally:
    reads = block[keys.TOTAL] * counted(block)
    return Tally(reads.sum(1), reads.sum(0), (reads > 0).sum(0, np.int32))


def read_libraries(
    X: AnnData,
    counts: Counts,
    tally: Tally,
    settings: AssaySettings,
    reads_mean: str,
    sides: np.ndarray,
) -> ReadsOnly:
    if settings.non_conversion is not None or settings.detection_limit not in ("auto", None):
        raise ValueError(
            "non_conversion and detection_limit are not for counts without a control. Drop them."
        )
    totals = tally.of_samples
    alive = totals > 0
    warn_about_samples(counts.samples[~alive], "no reads, so left out as failed.")
    sizes = _given_sizes(X, counts, totals, settings.size_factor, settings.anchors)
    if sizes is None:
        sizes = np.ones(len(totals))
        sizes[alive] = _estimated_sizes(counts, tally.of_sites, alive, sides, settings.random_state)
    bad = alive & ~(np.isfinite(sizes) & (sizes > 0))
    if bad.any():
        raise ValueError(
            f"The size of the library '{counts.samples[bad][0]}' is {sizes[bad][0]}. Give a "
            "positive size_factor, or anchors at which it has reads."
        )
    sizes = np.where(alive, sizes * totals.sum() / sizes[alive].sum(), np.nan)
    rises = reads_mean == METHYLATED
    scale = Scale(float(not rises), float(rises), np.where(alive, 0, np.nan), floor_is_known=True)
    return ReadsOnly(scale, binomial=False, proportion=False, sizes=sizes)


def _given_sizes(
    X: AnnData, counts: Counts, totals: np.ndarray, setting: SizeFactor, anchors: Anchors
) -> np.ndarray | None:
    """Those that need no model, on any scale, or None if they are to be estimated."""
    if anchors is not None:
        return anchor_counts(X, counts, anchors, setting)[keys.TOTAL].sum(1).astype(float)
    if setting is None and keys.SIZE_FACTOR in X.obs.columns:
        setting = keys.SIZE_FACTOR
    if isinstance(setting, str) and setting == "total":
        return totals.astype(float)
    return None if setting is None else per_sample(X, setting, "size_factor")


def _estimated_sizes(
    counts: Counts,
    totals: np.ndarray,
    alive: np.ndarray,
    sides: np.ndarray,
    random_state: int | None,
) -> np.ndarray:
    rank = min(_FEWEST_SIZING_SITES, len(totals))
    # Sites of under a read for each sample hardly show whether they differ.
    least = np.clip(np.partition(totals, -rank)[-rank], 1, alive.sum())
    deep = np.flatnonzero(totals >= least)
    if len(deep) < _TOO_FEW_SITES:
        raise ValueError(
            f"Only {len(deep)} sites have reads, too few to tell library sizes from differences. "
            "Give each library's reads in the whole genome as size_factor=, or name sites that "
            "cannot differ with anchors=."
        )
    n_sites = int(np.clip(_SIZING_CELLS // len(alive), _FEWEST_SIZING_SITES, _SIZING_SITES))
    block = counts.take(deep[subsample(len(deep), n_sites, random_state)])
    mask = counted(block)[alive]
    return robust_sizes(block[keys.TOTAL][alive] * mask.astype(float), mask, sides[alive])
