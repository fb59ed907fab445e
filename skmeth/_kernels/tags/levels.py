"""Levels of a block of regions, for all libraries, under each model.

Tags are samples x sites, with one row of MspI tags if the control is shared.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels import posterior
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.tags import published
from skmeth._kernels.tags.depth_prior import depth_table
from skmeth._kernels.tags.depths import infer_depths
from skmeth._kernels.tags.detection import hidden_tags, leaves_level_open
from skmeth._kernels.tags.empirical import empirical_posterior
from skmeth._kernels.tags.size_factors import SizeFactorFit, widen


class Tags(NamedTuple):
    hpaii: np.ndarray
    mspi: np.ndarray
    offsets: np.ndarray
    limit: int

    @classmethod
    def usable(cls, hpaii: np.ndarray, mspi: np.ndarray, offsets: np.ndarray, limit: int) -> "Tags":
        """Both as samples x sites, less the sites whose control is under the limit (T23)."""
        mspi = np.broadcast_to(mspi, hpaii.shape).copy()
        return cls(hpaii * (mspi > 0) if limit > 1 else hpaii, mspi, offsets, limit)

    def by_region(self, values: np.ndarray) -> np.ndarray:
        """Sums, samples x regions, as in (T2)."""
        return np.add.reduceat(values, self.offsets[:-1], axis=1)

    def are_open(self, factors: np.ndarray) -> np.ndarray:
        """Samples x regions: whether tags under the limit could move the level much (T23)."""
        hidden = self.by_region(hidden_tags(self.hpaii, self.limit) * (self.mspi > 0))
        return leaves_level_open(hidden, self.by_region(self.mspi), factors[:, None])


class LibraryModel(NamedTuple):
    """One library's parameters in the empirical model."""

    size_factor: SizeFactorFit
    depths: Mixture
    discordance: float
    prior: np.ndarray  # the density of levels


def proportions(tags: Tags, factors: np.ndarray) -> np.ndarray:
    """Samples x regions of (T2), from each sample's size factor."""
    hpaii, mspi = tags.by_region(tags.hpaii), tags.by_region(tags.mspi)
    level = published.truncated_proportion(hpaii, mspi, factors[:, None])
    if tags.limit > 1:
        level[tags.are_open(factors)] = np.nan
    return level


def published_summaries(tags: Tags, factors: list[SizeFactorFit], probability: float) -> np.ndarray:
    """Samples x regions x SUMMARY of (T6), widened by (T21)."""
    out = posterior.empty_summaries(len(factors), len(tags.offsets) - 1)
    values = np.array([factor.value for factor in factors])
    for j in np.flatnonzero(~np.isnan(values)):
        out[j] = published.hierarchical_posterior(
            tags.hpaii[j], tags.mspi[j], tags.offsets, values[j], depth_table(), probability
        )
        widen(out[j], factors[j].log_sd, probability)
    out[tags.are_open(values)] = np.nan
    return out


def empirical_summaries(
    tags: Tags, models: list[LibraryModel | None], probability: float
) -> np.ndarray:
    """Samples x regions x SUMMARY of (T12), widened by (T21); NaN for a sample without a model."""
    out = posterior.empty_summaries(len(models), len(tags.offsets) - 1)
    for j, model in enumerate(models):
        if model is not None:
            sites = infer_depths(
                tags.hpaii[j], tags.mspi[j], tags.offsets, model.depths, tags.limit
            )
            out[j] = empirical_posterior(
                sites, model.size_factor.value, model.discordance, model.prior, probability
            )
            widen(out[j], model.size_factor.log_sd, probability)
    out[tags.by_region(tags.mspi) == 0] = np.nan
    return out
