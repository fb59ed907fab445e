"""Learn a library's discordance and its prior on levels, given its size factor."""

from functools import cache
from typing import NamedTuple

import numpy as np

from skmeth._kernels.posterior import BIN_WIDTHS, bumps
from skmeth._kernels.tags.cuts import Tabulator, share_out
from skmeth._kernels.tags.depths import Sites
from skmeth._kernels.tags.discordance import best_step, is_at_bound, to_discordance
from skmeth._kernels.tags.genomes import CELL_LEVELS, MODE
from skmeth._kernels.tags.weights import fit_weights

_LEVEL_BUMPS = bumps(16)
_BUMP_PSEUDO_REGIONS = np.full(len(_LEVEL_BUMPS), 1.0)
_SHARED_REGIONS = np.geomspace(10, 10_000, 7)  # what all libraries may be worth against one

# In units of the size factor. Those above 1 are for outliers.
_RELATIVE_CUTS = np.r_[np.maximum(np.linspace(0, 1, 56), 1e-3) ** 2, np.geomspace(1.04, 8, 10)]
_KINDS = MODE.on_cuts(_RELATIVE_CUTS)
_BUMP_MASSES = (_LEVEL_BUMPS * BIN_WIDTHS).reshape(len(_LEVEL_BUMPS), len(CELL_LEVELS), -1).sum(2)
_BUMPS_ON_CUTS = (_BUMP_MASSES @ share_out(1 - CELL_LEVELS, _RELATIVE_CUTS)).T


class LevelEvidence(NamedTuple):
    """What a library's regions say about the prior on levels."""

    likelihood: np.ndarray  # classes x bumps, each row up to a factor
    sizes: np.ndarray  # the regions in each class


class NoiseFit(NamedTuple):
    discordance: float
    at_bound: bool
    evidence: LevelEvidence
    converged: bool


class PriorFit(NamedTuple):
    weights: np.ndarray  # of the bumps
    converged: bool

    @property
    def density(self) -> np.ndarray:
        """On the bins of a prior (C8)."""
        return self.weights @ _LEVEL_BUMPS


def learn_noise(sites: Sites, size_factor: float) -> NoiseFit:
    """The discordance of (T16), from one library's sites."""
    tabulate = Tabulator(sites, size_factor * _RELATIVE_CUTS, size_factor)

    @cache
    def at(step: float) -> tuple[float, NoiseFit]:
        table = tabulate(to_discordance(step))
        fit = fit_weights((table.classes @ _KINDS)[None], table.sizes, MODE.pseudo_regions)
        masses = _KINDS @ fit.weights[0]
        exact = table.log_likelihood(masses) - table.class_log_likelihood(masses)
        evidence = LevelEvidence(table.classes @ _BUMPS_ON_CUTS, table.sizes)
        noise = NoiseFit(to_discordance(step), is_at_bound(step), evidence, fit.converged)
        return fit.log_evidence[0] + exact, noise

    best = best_step(lambda step: at(step)[0])
    return at(best)[1]


def learn_shared_prior(libraries: list[LevelEvidence]) -> PriorFit:
    """The weights of the bumps in all libraries together (T17)."""
    likelihood = np.vstack([each.likelihood for each in libraries])
    sizes = np.concatenate([each.sizes for each in libraries])
    fit = fit_weights(likelihood[None], sizes, _BUMP_PSEUDO_REGIONS)
    return PriorFit(fit.weights[0], fit.converged)


def learn_own_prior(library: LevelEvidence, shared: PriorFit) -> PriorFit:
    """Those of one library, drawn towards all as far as it resembles them (T17).

    So a tumour or a knockout keeps its difference.
    """
    shape = len(_SHARED_REGIONS), *library.likelihood.shape
    pseudo_regions = np.outer(_SHARED_REGIONS, shared.weights)
    fit = fit_weights(np.broadcast_to(library.likelihood, shape), library.sizes, pseudo_regions)
    share = np.exp(fit.log_evidence - fit.log_evidence.max())
    return PriorFit(share @ fit.weights / share.sum(), fit.converged)
