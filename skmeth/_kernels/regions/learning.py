"""What a search must know, from some pieces of the genome: s sites of m samples."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.allowance import Ends
from skmeth._kernels.differential.comparison import bias_of
from skmeth._kernels.differential.dispersion import learn_spread
from skmeth._kernels.differential.glm import Trials
from skmeth._kernels.differential.question import Question
from skmeth._kernels.regions.adjustment import adjust_sites
from skmeth._kernels.regions.bulk import Dependence, learn_dependence
from skmeth._kernels.regions.cells import Cells, running_sums, to_cells
from skmeth._kernels.regions.evidence import expected_effects
from skmeth._kernels.regions.labellings import choose_decoys, split_columns, within_pairs
from skmeth._kernels.regions.regression import Layout, fit_windows
from skmeth._kernels.regions.scatter import FIRST_GUESS, learn_bulk, learn_scatter
from skmeth._kernels.regions.search import Search, shared_sites
from skmeth._kernels.regions.tilts import learn_tilts
from skmeth._kernels.regions.windows import SIZES, Reach, Windows, list_windows

TILE_SITES = 12  # about the sites of a typical region
_WINDOWS_OF_A_SIZE = 2500  # hundreds at each common rate, which fix a prior of three parameters


class Sample(NamedTuple):
    """The pieces that are learned from."""

    sites: Trials
    loci: np.ndarray
    tiles: Trials  # the same, pooled over each TILE_SITES


def learn_search(
    sample: Sample,
    question: Question,
    ends: Ends,
    pair: np.ndarray,
    reach: Reach,
    n_decoys: int,
    rng: np.random.Generator,
) -> Search:
    """(G2), (G8) and (G13), with ``n_decoys`` of each family. ``pair`` (m,) numbers the pairs."""
    model = question.model
    shared = shared_sites(sample.sites, question.sides)
    data, loci = sample.sites.take(shared), sample.loci[shared]
    cells = to_cells(data, model)
    spread = learn_spread(sample.tiles, model, question.sides) if question.grouped else model.spread
    weight = _typical_weights(cells, spread)
    columns = split_columns(question, weight)
    tilts = learn_tilts(cells, columns.adjusted, columns.tested, question.scale.log_sd)

    covariates = within_pairs(columns.adjusted, pair)
    trait = np.ascontiguousarray(columns.tested.T[None])
    flips = np.array([False])
    layout = Layout(pair, covariates, trait, flips, question.sides, question.least_covered, spread)
    tiles = sample.tiles.take(shared_sites(sample.tiles, question.sides))
    effects = expected_effects(question, to_cells(tiles, model).rate)
    libraries = np.flatnonzero(~np.isnan(question.scale.log_sd))
    unreplicated = len(libraries) == 2
    reads = Dependence()
    if unreplicated:
        reads = learn_dependence(data, cells, loci, libraries, model.proportion)
    windows = _some_windows(loci, reach, reads)
    sums = running_sums(adjust_sites(tilts.level(cells), covariates))
    fits = fit_windows(sums, windows, layout, FIRST_GUESS, 0.0)
    scale = windows.scale[fits.window]
    scatter = (
        learn_bulk(fits, scale, effects.typical) if unreplicated else learn_scatter(fits, scale)
    )
    bias = bias_of(tilts.level_ends(ends, model), question, len(loci))

    decoys = choose_decoys(columns, question.sides, pair, weight, n_decoys, rng)
    tested = np.ascontiguousarray(np.concatenate([trait, decoys.columns.transpose(0, 2, 1)]))
    layout = layout._replace(tested=tested, flips=np.r_[flips, decoys.flips])
    return Search(
        question=question,
        reach=reach,
        reads=reads,
        layout=layout,
        families=decoys.families,
        bias=bias,
        tilts=tilts,
        effects=effects,
        scatter=scatter,
        to_contrasts=columns.to_contrasts,
    )


def _typical_weights(cells: Cells, spread: np.ndarray) -> np.ndarray:
    """(G4) in an average window. A failed library keeps a speck, so that it can be divided by."""
    exposure = TILE_SITES * cells.worth.mean(0) + 1e-6
    return 1 / (1 / exposure + np.interp(TILE_SITES, SIZES, FIRST_GUESS) * spread)


def _some_windows(loci: np.ndarray, reach: Reach, reads: Dependence) -> Windows:
    windows = list_windows(loci, reach, reads, overlaps=1)
    stride = -(-np.bincount(windows.scale) // _WINDOWS_OF_A_SIZE)
    return windows.take(np.arange(len(windows.scale)) % stride[windows.scale] == 0)
