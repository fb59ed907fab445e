"""Search one piece of the genome, of s sites and m samples, with the trait and with each decoy."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.allowance import Bias
from skmeth._kernels.differential.pooling import shared_sites
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.regions.adjustment import adjusted_cells
from skmeth._kernels.regions.bulk import Dependence
from skmeth._kernels.regions.candidates import Candidates
from skmeth._kernels.regions.cells import Cells
from skmeth._kernels.regions.edges import FREE, Profile, Seeds, grow
from skmeth._kernels.regions.evidence import (
    Effects,
    beyond_libraries,
    effect_size,
    uncertainty,
    weigh,
)
from skmeth._kernels.regions.regression import Fits, Layout, fit_sites, fit_windows
from skmeth._kernels.regions.scatter import Scatter
from skmeth._kernels.regions.significance import LEAST_SCORE
from skmeth._kernels.regions.tilts import Tilts
from skmeth._kernels.regions.values import Sums, running_sums
from skmeth._kernels.regions.windows import (
    BROAD_SITES,
    OVERLAPS,
    Reach,
    Windows,
    list_windows,
    spanning,
)

_LEAST_SQUARES = 5.0  # a window that explains fewer is not scored, which spares 97% of them
_SURE_SCORE = 7.0  # chance gives about one region of this score in 10,000 sites
_FILL = 0.25  # of a typical effect: the sites between a block's parts must differ by so much


class Search(NamedTuple):
    """What is learned from many sites to search each piece. It is small, as workers get it."""

    question: Question
    reach: Reach
    reads: Dependence
    layout: Layout
    batch: np.ndarray  # (m,): the strata, unless they are pairs
    families: np.ndarray
    bias: Bias
    tilts: Tilts
    effects: Effects
    scatter: Scatter
    to_contrasts: np.ndarray  # (k, k), from the effects
    keeps_all: bool = False  # of the trait's regions, however weak


def search_piece(data: Trials, loci: np.ndarray, search: Search) -> Candidates:
    """The regions (G11) of every labelling, from the counts at ``loci`` (s,)."""
    shared = shared_sites(data, search.question.sides)
    sites, loci = np.flatnonzero(shared), loci[shared]
    model, covariates = search.question.model, search.layout.covariates
    cells = adjusted_cells(data.take(shared), model, search.tilts, covariates, search.batch)
    windows = list_windows(loci, search.reach, search.reads, OVERLAPS)
    working = search.scatter.working
    least = 0.0 if search.keeps_all else _LEAST_SQUARES
    sums = running_sums(cells)
    fits = fit_windows(sums, windows, search.layout, working, least)
    score = _score(fits, windows.scale[fits.window], search)

    best_first = np.flatnonzero(_is_kept(score, fits.labelling, search))
    best_first = best_first[np.lexsort([-score[best_first], fits.labelling[best_first]])]
    fits, score = fits.take(best_first), score[best_first]
    windows = windows.take(fits.window)
    seeds = _seeds(fits, windows, score, search)
    cpg = np.cumsum(np.diff(loci, prepend=loci[:1]) != 1)  # its two strands count as one site
    starts = np.searchsorted(fits.labelling, np.arange(len(search.layout.tested) + 1))
    parts = []
    for labelling, profile in enumerate(_profiles(cells, loci, search)):
        own = slice(starts[labelling], starts[labelling + 1])
        owner = grow(Seeds(*(each[own] for each in seeds)), profile)
        padded = np.concatenate([[FREE], owner, [FREE]])
        bounds = np.flatnonzero(padded[1:] != padded[:-1])
        first, last = bounds[:-1], bounds[1:]
        # A window whose evidence is that of a site or two, as at a SNP, has shrunk to those.
        kept = (owner[first] != FREE) & (cpg[last - 1] - cpg[first] + 1 >= search.reach.min_sites)
        first, last = first[kept], last[kept]
        parts.append([own.start + owner[first], first, last])

    seed, first, last = np.concatenate(parts, axis=1)
    fits, score = fits.take(seed), score[seed]
    # A broad window may owe its score to a better region in it, and what it fills in must not.
    broad = np.flatnonzero(np.isfinite(seeds.least_fill[seed]))
    if len(broad):
        alone = spanning(first[broad], last[broad], loci, search.reads)
        own_score = _score_of(alone, fits.labelling[broad], sums, search)
        score[broad] = np.minimum(score[broad], own_score)
    found = Candidates(
        fits.labelling,
        sites[first],
        sites[last - 1] + 1,
        score,
        fits.effect,
        *uncertainty(fits, windows.scale[seed], search.scatter),
    )
    return found.take(_is_kept(score, fits.labelling, search))


def _is_kept(score: np.ndarray, labelling: np.ndarray, search: Search) -> np.ndarray:
    of_panel = search.keeps_all & (labelling == 0) & np.isfinite(score)
    return (score >= LEAST_SCORE) | of_panel


def _score_of(windows: Windows, labelling: np.ndarray, sums: Sums, search: Search) -> np.ndarray:
    """Each window's score under one labelling; -inf if too few samples are covered."""
    fits = fit_windows(sums, windows, search.layout, search.scatter.working, 0.0)
    fits = fits.take(fits.labelling == labelling[fits.window])
    score = np.full(len(labelling), -np.inf)
    score[fits.window] = _score(fits, windows.scale[fits.window], search)
    return score


def _seeds(fits: Fits, windows: Windows, score: np.ndarray, search: Search) -> Seeds:
    n_sites = windows.last - windows.first
    sure = score >= _SURE_SCORE
    least_fill = np.where(sure & (n_sites >= BROAD_SITES), _FILL * search.effects.typical, np.inf)
    max_gap = search.reach.gap(n_sites)
    return Seeds(windows.first, windows.last, fits.effect, fits.noise, max_gap, least_fill, sure)


def _score(fits: Fits, scale: np.ndarray, search: Search) -> np.ndarray:
    size = effect_size(fits.effect, fits.information)
    true = fits.labelling == 0
    size[true] = beyond_libraries(
        fits.take(true),
        search.question,
        search.to_contrasts,
        search.bias,
        search.tilts,
        search.effects,
    )
    return weigh(fits, scale, size, search.scatter, search.effects)


def _profiles(parts: list[Cells], loci: np.ndarray, search: Search) -> list[Profile]:
    """Each labelling's test of each site. All have one noise, so that no site counts double."""
    alike = (running_sums([cells._replace(noise=np.ones(len(cells.noise)))]) for cells in parts)
    tests = [fit_sites(sums, search.layout, search.scatter.working) for sums in alike]
    score, information = np.concatenate(tests, axis=2)
    return [Profile(*arrays, loci) for arrays in zip(score, information, strict=True)]
