"""What is learned about each HpaII library, always from its own tags and its control alone."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import Survey, fingerprint
from skmeth._blocks.threads import in_threads
from skmeth._kernels.distributions import ratio
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.numerics import subsample
from skmeth._kernels.posterior import N_BINS
from skmeth._kernels.tags.calibration import MIN_REGIONS, calibrate
from skmeth._kernels.tags.detection import MAX_DETECTION_LIMIT, find_detection_limit
from skmeth._kernels.tags.empirical import infer_depths, learn_depths
from skmeth._layout import keys
from skmeth._layout.annotations import per_sample, site_mask
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions, sum_regions
from skmeth._parameters import check_whole
from skmeth._warnings import warn_about_samples

SizeFactor: TypeAlias = float | str | Mapping[str, float] | pd.Series | None
Anchors: TypeAlias = str | Collection[str] | None

_LEARNING_REGIONS = 5000
_HOW_TO_GIVE = (
    "Give size factors (HpaII depth over MspI depth) in obs['size_factor'] or as size_factor=, "
    "name unmethylated sites with anchors=, or use size_factor='total'."
)


class Library(NamedTuple):
    """A size factor, NaN if the library cannot be used, and the empirical model's parameters."""

    size_factor: float = np.nan
    discordance: float = np.nan
    depths: Mixture | None = None
    likelihood: np.ndarray | None = None  # of the learning regions, until it has given the prior
    prior: np.ndarray = np.full(N_BINS, np.nan)
    log_sd: float = 0.0


class TagDesign(NamedTuple):
    """The regions that every library is calibrated on, and the detection limit (1: none)."""

    members: np.ndarray
    offsets: np.ndarray
    limit: int

    @classmethod
    def of(
        cls,
        counts: Counts,
        regions: Regions,
        limit: int | str | None,
        random_state: int | None,
    ) -> "TagDesign":
        chosen = regions.select(subsample(len(regions), _LEARNING_REGIONS, random_state))
        members, offsets = chosen.explicit()
        if limit == "auto":
            limit = find_detection_limit(counts.take(members)[keys.TOTAL])
        elif limit is not None:
            check_whole("detection_limit", limit, 1, MAX_DETECTION_LIMIT)
        return cls(members, offsets, int(limit or 1))

    def libraries(
        self,
        counts: Counts,
        found: Survey,
        given: np.ndarray | None,
        model: bool,
        known: Mapping[bytes, Library],
    ) -> tuple[list[bytes], list[Library]]:
        """Each library's fingerprint and parameters: with ``model``, all; else its size factor."""
        block = counts.take(self.members)
        hpaii = block[keys.TOTAL]
        mspi = np.broadcast_to(block[keys.MSPI], hpaii.shape)
        factors = np.zeros(len(hpaii)) if given is None else given  # 0: to be estimated
        prints = [fingerprint(*library) for library in zip(hpaii, mspi, factors, strict=True)]
        failed = failed_libraries(counts, found)
        shared = cache(lambda: learn_depths(mspi[0], self.limit))

        def learn(j: int) -> Library:
            if failed[j] or np.isnan(factors[j]):
                return Library()
            if given is not None and not model:
                return Library(given[j])
            if prints[j] in known:
                return known[prints[j]]
            depths = shared() if len(block[keys.MSPI]) == 1 else learn_depths(mspi[j], self.limit)
            return self._calibrate(hpaii[j], mspi[j], depths, factors[j] or None)

        libraries = list(in_threads(learn, range(len(hpaii)), counts.n_jobs, "library"))
        unknown = np.isnan(size_factors(libraries)) & ~failed
        if known or not (unknown | failed).all():  # else the error that follows says more
            warn_about_samples(counts.samples[unknown], f"no size factor, so NaN. {_HOW_TO_GIVE}")
        return prints, libraries

    def _calibrate(
        self, hpaii: np.ndarray, mspi: np.ndarray, depths: Mixture, factor: float | None
    ) -> Library:
        assayed, lengths = sum_regions(mspi, self.offsets) > 0, np.diff(self.offsets)
        seen = assayed & (sum_regions(hpaii, self.offsets) > 0)
        if seen.sum() < MIN_REGIONS if factor is None else not assayed.any():
            return Library()
        used, offsets = np.repeat(assayed, lengths), np.r_[0, np.cumsum(lengths[assayed])]
        fit = calibrate(infer_depths(hpaii[used], mspi[used], offsets, depths, self.limit), factor)
        return Library(fit.size_factor, fit.discordance, depths, fit.likelihood, log_sd=fit.log_sd)


class MeasuredLibraries(NamedTuple):
    """What a comparison of tag libraries needs to know about them."""

    regions: Regions  # those assayed
    size_factors: np.ndarray  # NaN for a library that cannot be used
    log_sd: np.ndarray  # the SD of each one's log; 0 where it was given
    limit: int  # a count of 0 means fewer than this


def measure_libraries(
    X: AnnData,
    counts: Counts,
    found: Survey,
    regions: Regions,
    *,
    size_factor: SizeFactor,
    anchors: Anchors,
    detection_limit: int | str | None,
    random_state: int | None,
) -> MeasuredLibraries:
    """Each library's size factor, however uncertain, and the detection limit."""
    regions = assayed_regions(counts, regions)
    sample = TagDesign.of(counts, regions, detection_limit, random_state)
    given = given_size_factors(X, counts, found, size_factor, anchors)
    _, libraries = sample.libraries(counts, found, given, model=False, known={})
    factors = require_size_factors(libraries)
    log_sd = np.where(np.isnan(factors), np.nan, [library.log_sd for library in libraries])
    return MeasuredLibraries(regions, factors, log_sd, sample.limit)


def assayed_regions(counts: Counts, regions: Regions) -> Regions:
    """Drop the regions that a shared control never covers."""
    if not counts.has_shared_control:
        return regions
    members, offsets = regions.explicit()
    covered = sum_regions(counts.matrices[keys.MSPI][0, members], offsets) > 0
    if not covered.any():
        raise ValueError("No region has control tags. Check the regions against the sites.")
    return regions if covered.all() else regions.select(np.flatnonzero(covered))


def failed_libraries(counts: Counts, found: Survey) -> np.ndarray:
    """Those without a control, or with no tag at more sites than methylation could explain."""
    failed = found.failed(min_cells=MIN_REGIONS)
    warn_about_samples(counts.samples[failed], "no tags, so left out as failed.")
    return failed


def size_factors(libraries: list[Library]) -> np.ndarray:
    return np.array([library.size_factor for library in libraries])


def require_size_factors(libraries: list[Library]) -> np.ndarray:
    factors = size_factors(libraries)
    if np.isnan(factors).all():
        raise ValueError(
            f"No library has a size factor; estimating one takes {MIN_REGIONS} regions with "
            f"tags. {_HOW_TO_GIVE}"
        )
    return factors


def given_size_factors(
    X: AnnData, counts: Counts, found: Survey, setting: SizeFactor, anchors: Anchors
) -> np.ndarray | None:
    """The size factors that need no model, or None if they are to be estimated."""
    if anchors is not None:
        if setting is not None:
            raise ValueError("Give size_factor or anchors, not both.")
        named = site_mask(X, anchors, "anchors")
        if not named.any():
            raise ValueError("anchors names no site. Name some, or use anchors=None.")
        block = counts.take(np.flatnonzero(named))
        return _positive(ratio(block[keys.TOTAL].sum(1), block[keys.MSPI].sum(1)))
    if setting is None:
        setting = keys.SIZE_FACTOR if keys.SIZE_FACTOR in X.obs.columns else "anchored"
    if isinstance(setting, str) and setting == "anchored":
        return None
    if isinstance(setting, str) and setting == "total":
        return _positive(ratio(found.totals[keys.TOTAL], found.totals[keys.MSPI]))
    factors = per_sample(X, setting, "size_factor")
    bad = (factors <= 0) | np.isinf(factors)
    if bad.any():
        raise ValueError(
            f"The size factor of sample '{counts.samples[bad][0]}' is {factors[bad][0]}. Give the "
            "depth of its HpaII library over that of its MspI library, a positive number."
        )
    return factors


def _positive(factors: np.ndarray) -> np.ndarray:
    return np.where(factors > 0, factors, np.nan)
