"""A library's regions as the cohort model sees them: (K25)."""

import numpy as np

from skmeth._kernels.cohort.evidence import Evidence, Readings, prior_masses
from skmeth._kernels.tags.depths import infer_depths
from skmeth._kernels.tags.empirical import empirical_masses
from skmeth._kernels.tags.levels import LibraryModel, Tags

_USUAL_CUT = 0.5  # at which the noise of depth is turned into tags


def tag_readings(
    tags: Tags, j: int, model: LibraryModel, *, shared: bool
) -> tuple[Readings, np.ndarray]:
    """Library j's readings (K25) by region, and the error that a ``shared`` control gives all."""
    sites = infer_depths(tags.hpaii[j], tags.mspi[j], tags.offsets, model.depths, tags.limit)
    found = np.where(sites.hpaii > 0, sites.hpaii, tags.limit // 2 * (sites.depth > 0))
    terms = [found, tags.mspi[j], sites.depth, sites.depth**2, sites.depth**2 * sites.uncertainty]
    found, control, depth, squares, unsure = tags.by_region(np.array(terms))
    assayed = control > 0
    depth = np.where(assayed, depth, 1)
    error, own_error = unsure / depth**2, model.discordance**2 * squares / depth**2
    if not shared:  # a depth that is drawn towards its prior would err alike in every library
        depth = np.maximum(control, 1)
        own_error += 1 / depth
    exposure = model.size_factor.value * depth
    reads = 1 / (1 / exposure + _USUAL_CUT * own_error)
    return Readings((1 - found / exposure) * assayed, reads * assayed), error * shared


def tag_evidence(
    tags: Tags, j: int, model: LibraryModel, *, shared: bool
) -> tuple[Evidence, np.ndarray]:
    """Library j's regions under (T12), and their log-likelihoods."""
    sites = infer_depths(tags.hpaii[j], tags.mspi[j], tags.offsets, model.depths, tags.limit)
    window, mass, log_likelihood = empirical_masses(
        sites, model.size_factor.value, model.discordance, model.prior
    )
    readings, error = tag_readings(tags, j, model, shared=shared)
    prior = np.broadcast_to(prior_masses(model.prior), mass.shape)
    n_sites, depth = tags.by_region(np.array([sites.depth > 0, sites.depth]))
    hidden_cut = (tags.limit - 1) * n_sites / np.maximum(model.size_factor.value * depth, 1)
    return Evidence(readings.in_use(), error, hidden_cut, window, mass, prior), log_likelihood
