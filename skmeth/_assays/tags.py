"""What is learned about each HpaII library, always from its own tags and its control alone."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import LibraryCache, Survey, survey_and_take
from skmeth._assays.tag_panel import Panel, choose_panel, failed_libraries
from skmeth._blocks.tasks import Block
from skmeth._blocks.threads import in_threads
from skmeth._kernels.distributions import ratio
from skmeth._kernels.tags.anchors import anchored_size_factor
from skmeth._kernels.tags.depths import DepthFit
from skmeth._kernels.tags.learning import NoiseFit, learn_noise
from skmeth._kernels.tags.size_factors import (
    MAX_LOG_SD,
    MIN_REGIONS,
    SizeFactorFit,
    estimate_size_factor,
)
from skmeth._layout import keys
from skmeth._layout.annotations import per_sample, site_mask
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions
from skmeth._warnings import warn_about_samples

SizeFactor: TypeAlias = float | str | Mapping[str, float] | pd.Series | None
Anchors: TypeAlias = str | Collection[str] | None

_HOW_TO_GIVE = (
    "Give size factors (HpaII depth over MspI depth) in obs['size_factor'] or as size_factor=, "
    "name unmethylated sites with anchors=, or use size_factor='total' for levels relative to "
    "each library's mean."
)
_WHY_VAGUE = "Too few regions stand out as unmethylated to tell methylation from shallowness."


class Library(NamedTuple):
    """A size factor, NaN if the library cannot be used, and the empirical model's parameters."""

    size_factor: SizeFactorFit = SizeFactorFit()
    is_vague: bool = False  # its size factor was estimated, and the counts do not fix it
    depths: DepthFit | None = None
    noise: NoiseFit | None = None

    @property
    def converged(self) -> bool:
        fits = (self.size_factor, self.depths, self.noise)
        return all(fit.converged for fit in fits if fit is not None)


class Calibrator:
    """Learns about libraries on one panel, and recognises those that it was fitted on."""

    def __init__(self, panel: Panel, *, with_noise: bool) -> None:
        self.panel = panel
        self._with_noise = with_noise
        self._cache: LibraryCache[Library] = LibraryCache()

    def survey(self, counts: Counts) -> Survey:
        """From the pass that reads the panel too."""
        return survey_and_take(counts, self.panel.members).survey

    def calibrate(
        self,
        counts: Counts,
        found: Survey,
        given: list[SizeFactorFit] | None,
        *,
        at_fit: bool,
    ) -> list[Library]:
        """Each library's parameters. At fit, it is an error if none has a size factor."""
        failed = failed_libraries(counts, found)
        if given is not None and not self._with_noise:
            libraries = [Library() if failed[j] else Library(fit) for j, fit in enumerate(given)]
        else:
            libraries = self._learn_all(counts, failed, given, remember=at_fit)
        unknown = np.isnan(size_factors(libraries))
        if at_fit and unknown.all():
            raise ValueError(
                f"No library has a size factor; estimating one takes {MIN_REGIONS} regions with "
                f"tags. {_HOW_TO_GIVE}"
            )
        lacking = counts.samples[unknown & ~failed]
        warn_about_samples(lacking, f"no size factor, so NaN. {_HOW_TO_GIVE}")
        return libraries

    def _learn_all(
        self,
        counts: Counts,
        failed: np.ndarray,
        given: list[SizeFactorFit] | None,
        *,
        remember: bool,
    ) -> list[Library]:
        block = self.panel.read(counts)
        hpaii = block[keys.TOTAL]
        mspi = np.broadcast_to(block[keys.MSPI], hpaii.shape)
        depths_of_control = cache(lambda row: self.panel.learn_depths(counts, mspi[row]))

        def recall(j: int) -> Library:
            factor = None if given is None else given[j]
            if failed[j] or not mspi[j].any() or (factor and np.isnan(factor.value)):
                return Library()
            control = 0 if counts.has_shared_control else j
            key = (hpaii[j], mspi[j], np.array(factor or (), float))
            library = self._cache.recall(
                key, lambda: self._learn(hpaii[j], mspi[j], depths_of_control(control), factor)
            )
            if remember:
                self._cache.remember(key, library)
            return library

        return list(in_threads(recall, range(len(hpaii)), counts.n_jobs, "library"))

    def _learn(
        self, hpaii: np.ndarray, mspi: np.ndarray, depths: DepthFit, given: SizeFactorFit | None
    ) -> Library:
        sites = self.panel.sites(hpaii, mspi, depths)
        factor = given or estimate_size_factor(sites)
        is_vague = given is None and factor.log_sd > MAX_LOG_SD
        library = Library(factor, is_vague, depths)
        if is_vague or np.isnan(factor.value) or not self._with_noise:
            return library
        return library._replace(noise=learn_noise(sites, factor.value))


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
    assayed, panel = choose_panel(counts, regions, detection_limit, random_state)
    given = given_size_factors(X, counts, found, size_factor, anchors, panel.limit)
    libraries = Calibrator(panel, with_noise=False).calibrate(counts, found, given, at_fit=True)
    return MeasuredLibraries(assayed, size_factors(libraries), log_sds(libraries), panel.limit)


def size_factors(libraries: list[Library]) -> np.ndarray:
    return np.array([library.size_factor.value for library in libraries])


def log_sds(libraries: list[Library]) -> np.ndarray:
    return np.array([library.size_factor.log_sd for library in libraries])


def without_vague(libraries: list[Library], samples: pd.Index, *, at_fit: bool) -> list[Library]:
    """Refuse levels to libraries whose size factors the counts do not fix.

    Where that is most of them the fit is refused, as the others may have passed by chance.
    """
    vague = np.array([library.is_vague for library in libraries])
    n_estimated = np.isfinite(size_factors(libraries)).sum()
    if at_fit and vague.sum() > n_estimated / 2:
        raise ValueError(
            f"The counts do not fix the size factors of {vague.sum()} of {n_estimated} libraries, "
            f"such as '{samples[vague][0]}'. {_WHY_VAGUE} {_HOW_TO_GIVE} "
            "DifferentialMethylation can compare groups without them."
        )
    warn_about_samples(samples[vague], f"no size factor, so NaN. {_WHY_VAGUE} {_HOW_TO_GIVE}")
    return [Library() if library.is_vague else library for library in libraries]


def given_size_factors(
    X: AnnData, counts: Counts, found: Survey, setting: SizeFactor, anchors: Anchors, limit: int
) -> list[SizeFactorFit] | None:
    """The size factors that need no model, or None if they are to be estimated."""
    if anchors is not None:
        block = anchor_counts(X, counts, anchors, setting)
        hpaii, mspi = np.broadcast_arrays(block[keys.TOTAL], block[keys.MSPI])
        return [anchored_size_factor(*library, limit) for library in zip(hpaii, mspi, strict=True)]
    if setting is None:
        setting = keys.SIZE_FACTOR if keys.SIZE_FACTOR in X.obs.columns else "anchored"
    if isinstance(setting, str) and setting == "anchored":
        return None
    if isinstance(setting, str) and setting == "total":
        factors = ratio(found.totals[keys.TOTAL], found.totals[keys.MSPI])
    else:
        factors = _stated(X, setting)
    return [SizeFactorFit(factor, 0.0) if factor > 0 else SizeFactorFit() for factor in factors]


def anchor_counts(
    X: AnnData, counts: Counts, anchors: str | Collection[str], size_factor: SizeFactor
) -> Block:
    if size_factor is not None:
        raise ValueError("Give size_factor or anchors, not both.")
    named = site_mask(X, anchors, "anchors")
    if not named.any():
        raise ValueError("anchors names no site. Name some, or use anchors=None.")
    return counts.take(np.flatnonzero(named))


def _stated(X: AnnData, setting: SizeFactor) -> np.ndarray:
    factors = per_sample(X, setting, "size_factor")
    bad = (factors <= 0) | np.isinf(factors)
    if bad.any():
        raise ValueError(
            f"The size factor of sample '{X.obs_names[bad][0]}' is {factors[bad][0]}. Give the "
            "depth of its HpaII library over that of its MspI library, a positive number."
        )
    return factors
