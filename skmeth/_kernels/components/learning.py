"""Learn the samples' scores and noise from cells that are held in memory: (K8) to (K10)."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from skmeth._kernels.components.cells import Cells
from skmeth._kernels.components.loadings import SAMPLING, SCATTER, Model, Tally

_FIRST_SCATTER = 0.05
_NOISE_STEPS = 4
_LEAST_VARIANCE = 1e-6  # so that identical samples, or a million reads, can be solved for
_SAMPLING_RANGE = 1 / 8, 2  # of a sample's sampling variance over the median
_PRIOR_FREEDOM = 1.0  # what the median is worth against a sample's own: about ten cells

_SCORE_VARIANCE = 1.0  # no level varies by more than a read does
_LEAST_EXCESS = 0.01  # of a component's variance over the noise's, as EM cannot leave 0
_EIGEN_TOLERANCE = 1e-3
_MAX_ROUNDS = 50
_MAX_LEAP = 30.0  # steps of EM
_LEVEL_GAIN = 1e-4  # nats for each cell in a round


def learn_model(
    parts: Sequence[Cells],
    tally: Callable[[Model], Tally],
    n_samples: int,
    n_components: int,
    rng: np.random.Generator,
) -> tuple[Model, bool]:
    """The maximum of (K5), and whether it was reached. ``tally`` sweeps all ``parts``."""
    model = Model(np.zeros((n_samples, 0)), np.ones(n_samples), _FIRST_SCATTER)
    for _ in range(_NOISE_STEPS):
        model = _with_new_noise(model, tally(model))
    model = model._replace(scores=_first_scores(parts, model, n_components, rng))

    def step(model: Model, sums: Tally) -> Model:
        return _with_new_scores(_with_new_noise(model, sums), sums)

    sums = tally(model)
    for _ in range(_MAX_ROUNDS):
        before = sums.log_likelihood
        once = step(model, sums)
        between = tally(once)
        twice = step(once, between)
        leap = _extrapolate(model, once, twice)
        model = step(leap, tally(leap))
        sums = tally(model)
        if not sums.log_likelihood >= between.log_likelihood:
            model, sums = twice, tally(twice)
        if sums.log_likelihood - before < _LEVEL_GAIN * sums.cell_units:
            return model, True
    return model, False


def _extrapolate(*models: Model) -> Model:
    """Where three successive steps of EM are heading (Varadhan and Roland 2008)."""
    n_samples = len(models[0].scores)
    unit = np.sqrt(np.mean(models[0].scores ** 2) + _LEAST_VARIANCE)
    start, once, twice = (
        np.r_[np.log(each.scatter), np.log(each.sampling), each.scores.ravel() / unit]
        for each in models
    )
    move, bend = once - start, twice - 2 * once + start
    length = np.clip(np.sqrt(move @ move / (bend @ bend + 1e-300)), 1, _MAX_LEAP)
    end = start + 2 * length * move + length**2 * bend
    noise = np.exp(np.clip(end[: 1 + n_samples], *np.log([_LEAST_VARIANCE, 1 / _LEAST_VARIANCE])))
    return Model(unit * end[1 + n_samples :].reshape(n_samples, -1), noise[1:], noise[0])


def _first_scores(
    parts: Sequence[Cells], model: Model, n_components: int, rng: np.random.Generator
) -> np.ndarray:
    """(K8). Where reads are few, this is already near the top, and EM would crawl there."""
    n_samples = len(model.scores)
    matrices, totals = [], np.zeros(n_samples)
    squared_weight = 0.0
    for cells in parts:
        weight = 1 / (model.sampling[cells.sample] / cells.reads + model.scatter)
        by_region = cells.sums(weight)
        centred = cells.value - cells.spread(cells.sums(weight * cells.value) / by_region)
        entries = weight * centred, cells.sample, cells.starts.astype(np.int32)
        matrices.append(sparse.csr_array(entries, (len(by_region), n_samples)))
        totals += np.bincount(cells.sample, weight * cells.spread(cells.unit), n_samples)
        squared_weight += cells.unit @ by_region**2
    scale = np.divide(1, np.sqrt(totals), np.zeros(n_samples), where=totals > 0)

    def covariance(vector: np.ndarray) -> np.ndarray:
        return scale * sum(matrix.T @ (matrix @ (scale * vector)) for matrix in matrices)

    # The start is drawn by region, so that the order of the samples plays no part.
    start = scale * sum(matrix.T @ rng.normal(size=matrix.shape[0]) for matrix in matrices)
    if not start.any():
        return np.zeros((n_samples, n_components))
    operator = LinearOperator((n_samples, n_samples), covariance, dtype=float)
    values, vectors = eigsh(operator, n_components, v0=start, tol=_EIGEN_TOLERANCE)
    excess = np.maximum(values - 1, _LEAST_EXCESS)
    return scale[:, None] * vectors * np.sqrt(excess * totals.sum() ** 2 / squared_weight)


def _with_new_scores(model: Model, sums: Tally) -> Model:
    """(K9)."""
    prior = np.eye(model.scores.shape[1]) * sums.cell_units / sums.n_cells / _SCORE_VARIANCE
    slope = sums.gradient - model.scores @ prior
    curvature = sums.information + sums.doubt + prior
    scores = model.scores + np.linalg.solve(curvature, slope[..., None])[..., 0]
    scores -= np.average(scores, axis=0, weights=sums.weight)
    return model._replace(scores=scores @ np.linalg.cholesky(sums.moments / sums.units))


def _with_new_noise(model: Model, sums: Tally) -> Model:
    """(K10)."""
    squares = model.sampling * sums.squares[:, SAMPLING]
    freedom = sums.freedom[:, SAMPLING]
    usual = np.median(squares[freedom > 0] / freedom[freedom > 0])
    usual = max(usual, _LEAST_VARIANCE)
    sampling = (squares + _PRIOR_FREEDOM * usual) / (freedom + _PRIOR_FREEDOM)
    scatter = model.scatter * sums.squares[:, SCATTER].sum() / sums.freedom[:, SCATTER].sum()
    return model._replace(
        sampling=np.clip(sampling, *np.multiply(usual, _SAMPLING_RANGE)),
        scatter=max(scatter, _LEAST_VARIANCE),
    )
