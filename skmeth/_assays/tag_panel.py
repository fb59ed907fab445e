"""The regions that tag libraries are calibrated on, and which libraries cannot be."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skmeth._assays.libraries import Survey, nothing_to_fit, survey_and_take
from skmeth._blocks.tasks import Block, join_columns
from skmeth._kernels.numerics import subsample
from skmeth._kernels.tags.depths import DepthFit, Sites, infer_depths, learn_depths
from skmeth._kernels.tags.detection import MAX_DETECTION_LIMIT, find_detection_limit
from skmeth._kernels.tags.size_factors import MIN_REGIONS
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions, sum_regions
from skmeth._parameters import check_whole
from skmeth._warnings import warn_about_samples

_PANEL_REGIONS = 5000


class Panel(NamedTuple):
    """A bounded choice of assayed regions, the same for every library."""

    regions: np.ndarray  # their places among the assayed ones
    members: np.ndarray
    offsets: np.ndarray
    limit: int  # a count of 0 means fewer than this
    # Sites chosen before regions without control tags were dropped, which would bias depths.
    control_sites: np.ndarray

    def read(self, counts: Counts) -> Block:
        """The counts on the panel. The same pass gives the survey, so ask for that afterwards."""
        return survey_and_take(counts, self.members).chosen

    def learn_depths(self, counts: Counts, mspi: np.ndarray) -> DepthFit:
        """The distribution of depths in a control, whose tags on the panel are ``mspi``."""
        if counts.has_shared_control:
            mspi = counts.matrices[keys.MSPI][0, self.control_sites].astype(np.int64)
        return learn_depths(mspi, self.limit)

    def sites(self, hpaii: np.ndarray, mspi: np.ndarray, depths: DepthFit) -> Sites:
        """One library on the regions that its control covers."""
        assayed = sum_regions(mspi, self.offsets) > 0
        lengths = np.diff(self.offsets)
        used = np.repeat(assayed, lengths)
        offsets = np.r_[0, np.cumsum(lengths[assayed])]
        return infer_depths(hpaii[used], mspi[used], offsets, depths.prior, self.limit)


def choose_panel(
    counts: Counts, regions: Regions, detection_limit: int | str | None, random_state: int | None
) -> tuple[Regions, Panel]:
    """The regions that were assayed, and a panel of them."""
    assayed = _assayed_regions(counts, regions)
    chosen = subsample(len(assayed), _PANEL_REGIONS, random_state)
    of_all = regions.select(subsample(len(regions), _PANEL_REGIONS, random_state))
    panel = Panel(chosen, *assayed.select(chosen).explicit(), 1, of_all.explicit()[0])
    hpaii = panel.read(counts)[keys.TOTAL]
    if detection_limit == "auto":
        detection_limit = find_detection_limit(hpaii)
    elif detection_limit is not None:
        check_whole("detection_limit", detection_limit, 1, MAX_DETECTION_LIMIT)
    return assayed, panel._replace(limit=int(detection_limit or 1))


def failed_libraries(counts: Counts, found: Survey) -> np.ndarray:
    """Those without a control, or with no tag at more sites than methylation could explain."""
    failed = found.failed(min_cells=MIN_REGIONS)
    warn_about_samples(counts.samples[failed], "no tags, so left out as failed.")
    return failed


def _assayed_regions(counts: Counts, regions: Regions) -> Regions:
    """Drop the regions that a shared control never covers."""
    if not counts.has_shared_control:
        return regions
    control = replace(counts, matrices={keys.MSPI: counts.matrices[keys.MSPI]})
    (mspi,) = join_columns(control.map(dict))[keys.MSPI]  # checked, and not yet with all the rest
    if not mspi.any():
        raise nothing_to_fit(counts, keys.MSPI)
    members, offsets = regions.explicit()
    covered = sum_regions(mspi[members], offsets) > 0
    if not covered.any():
        raise ValueError("No region has control tags. Check the regions against the sites.")
    return regions if covered.all() else regions.select(np.flatnonzero(covered))
