"""What a search must know, from some pieces of the genome: s sites of m samples."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.allowance import Ends
from skmeth._kernels.differential.comparison import bias_of
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.dispersion import learn_spread
from skmeth._kernels.differential.pooling import shared_sites
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.regions.adjustment import adjusted_cells
from skmeth._kernels.regions.bulk import Dependence, learn_dependence
from skmeth._kernels.regions.cells import to_cells
from skmeth._kernels.regions.evidence import expected_effects
from skmeth._kernels.regions.labellings import choose_decoys, covariates_of, split_columns
from skmeth._kernels.regions.regression import Fits, Layout, fit_windows
from skmeth._kernels.regions.scatter import FIRST_GUESS, learn_bulk, learn_scatter
from skmeth._kernels.regions.search import Search
from skmeth._kernels.regions.tilts import Tilts, Totals, learn_tilts
from skmeth._kernels.regions.values import running_sums
from skmeth._kernels.regions.windows import SIZES, Reach, Windows, list_windows

TILE_SITES = 12  # about the sites of a typical region
_WINDOWS_OF_A_SIZE = 2500  # hundreds at each common rate, which fix a prior of three parameters
_SITES_AT_ONCE = 4 * SIZES[-1]  # so that few are summed twice, for the windows that straddle a cut


class Sample(NamedTuple):
    """The pieces that are learned from."""

    sites: Trials  # those that more than one side covers
    loci: np.ndarray
    tiles: Trials  # all sites, pooled over each TILE_SITES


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
    data, loci = sample.sites, sample.loci
    totals = Totals.of(to_cells(part, model) for part in data.batches())
    spread = learn_spread(sample.tiles, model, question.sides) if question.grouped else model.spread
    weight = _typical_weights(totals.worth / len(loci), spread)
    columns = split_columns(question, weight)
    tilts = learn_tilts(totals, columns, question.scale.log_sd)

    covariates = covariates_of(columns)
    batch = np.zeros_like(pair) if pair.any() else model.stratum
    trait = np.ascontiguousarray(columns.tested.T[None])
    flips = np.array([False])
    layout = Layout(
        model.stratum, covariates, trait, flips, question.sides, question.least_covered, spread
    )
    tiles = sample.tiles.take(shared_sites(sample.tiles, question.sides))
    effects = expected_effects(question, to_cells(tiles, model).rate)
    unreplicated = np.count_nonzero(~np.isnan(question.scale.log_sd)) == 2
    reads = Dependence()
    if unreplicated:
        reads = learn_dependence(data, to_cells(data, model), loci, model.proportion)
    windows = _some_windows(loci, reach, reads)
    fits, scale = _fit_in_parts(data, model, windows, layout, tilts, batch)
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
        batch=batch,
        families=decoys.families,
        bias=bias,
        tilts=tilts,
        effects=effects,
        scatter=scatter,
        to_contrasts=columns.to_contrasts,
    )


def _fit_in_parts(
    data: Trials,
    model: Regression,
    windows: Windows,
    layout: Layout,
    tilts: Tilts,
    batch: np.ndarray,
) -> tuple[Fits, np.ndarray]:
    """The windows' fits and scales, with running sums over only a part of the sites at a time."""
    fits, scales = [], []
    part = windows.first // _SITES_AT_ONCE
    for own in (windows.take(part == each) for each in np.unique(part)):
        first = own.first.min()
        some = data.take(slice(first, own.last.max()))
        sums = running_sums(adjusted_cells(some, model, tilts, layout.covariates, batch))
        own = own._replace(first=own.first - first, last=own.last - first)
        fits.append(fit_windows(sums, own, layout, FIRST_GUESS, 0.0))
        scales.append(own.scale[fits[-1].window])
    return Fits(*map(np.concatenate, zip(*fits, strict=True))), np.concatenate(scales)


def _typical_weights(worth: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """(G4) in an average window. A failed library keeps a speck, so that it can be divided by."""
    exposure = TILE_SITES * worth + 1e-6
    return 1 / (1 / exposure + np.interp(TILE_SITES, SIZES, FIRST_GUESS) * spread)


def _some_windows(loci: np.ndarray, reach: Reach, reads: Dependence) -> Windows:
    windows = list_windows(loci, reach, reads, overlaps=1)
    stride = -(-np.bincount(windows.scale) // _WINDOWS_OF_A_SIZE)
    return windows.take(np.arange(len(windows.scale)) % stride[windows.scale] == 0)
