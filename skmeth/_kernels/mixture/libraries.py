"""Each library's own weights and means, near those of the typical library.

A library's parameters, theta, are its log means and then the logits of its weights.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.distributions import nb_mean_score
from skmeth._kernels.mixture.cells import Cells
from skmeth._kernels.mixture.empirical import Membership, Noise, membership

# The SDs of a library about the typical one: in log size, each log mean, and each logit.
_SIZE_SD = 3.0
_MEAN_SD = 0.2
_LOGIT_SD = 1.0

# Cells that every library is taken to have seen in each component, and more in the background.
_PSEUDO_CELLS = 0.5
_PSEUDO_BACKGROUND = 2.0
_PSEUDO_READS = 0.01

_MIN_FOLD = 2.0  # of the last mean over the first
_MIN_FOLD_SD = 0.02  # how sharply, in log, a smaller fold is refused

_STARTING_TILTS = (0, -4, -2, 2, 4)
_BACKGROUND_TILT = -8
BACKGROUND_MARGIN = 0.003  # nats for each cell

_LONGEST_STEP = 1.0  # of Newton's method, in any log mean or logit
_MAX_STEPS = 200
_GAIN = 1e-8  # nats; a step that promises less is the last


class Typical(NamedTuple):
    """What a fit learns, and all that a later library's parameters depend on besides its cells."""

    theta: np.ndarray
    noise: Noise


def unpack(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and means of (M3), each ... x components, from ... x (2 components)."""
    k = theta.shape[-1] // 2
    log_means, logits = theta[..., :k], theta[..., k:]
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True), np.exp(log_means)


def components(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `unpack`, with means sure to ascend, which the prior (M8) only makes very likely."""
    weights, means = unpack(theta)
    return weights, np.maximum.accumulate(means, axis=-1)


def expect(cells: Cells, theta: np.ndarray, noise: Noise) -> Membership:
    """The posterior (M7) of libraries x rows cells, given libraries x (2 components)."""
    weights, means = unpack(theta)
    return membership(cells, weights[..., None], means[..., None], noise)


def scores(cells: Cells, found: Membership) -> np.ndarray:
    """Libraries x (2 components) x rows: each row's gradient of (M3), but for -weights."""
    by_mean = found.share * nb_mean_score(cells.reads[:, None], found.mean, found.size)
    by_mean[:, :1] += found.dropped * found.mean[:, :1] / (1 + found.mean[:, :1] / found.size)
    return np.concatenate([by_mean, found.share], axis=1)


def gradient(cells: Cells, theta: np.ndarray, by_row: np.ndarray) -> np.ndarray:
    """Libraries x (2 components): the gradient of the log-likelihood (M3), from `scores`."""
    weights, _ = unpack(theta)
    total = (by_row @ cells.frequency[..., None])[..., 0]
    total[:, weights.shape[1] :] -= cells.frequency.sum(1, keepdims=True) * weights
    return total


class Prior:
    """The prior (M8) of ... x (2 components) parameters, with its derivatives."""

    def __init__(self, n_components: int) -> None:
        k = self.n_components = n_components
        self.precision = np.zeros((2 * k, 2 * k))
        self.precision[:k, :k] = np.linalg.inv(_SIZE_SD**2 + _MEAN_SD**2 * np.eye(k))
        self.precision[k:, k:] = np.eye(k) / _LOGIT_SD**2
        self.cells = _PSEUDO_CELLS + _PSEUDO_BACKGROUND * (np.arange(k) == 0)
        self.to_gaps = np.diff(np.eye(2 * k)[:k], axis=0)
        self.min_gap = np.log(_MIN_FOLD) / max(k - 1, 1)

    def log_density(self, theta: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each library's value, and its gradient."""
        weights, _ = unpack(theta)
        pull = (centre - theta) @ self.precision
        short = self._shortfall(theta)
        value = 0.5 * (pull * (theta - centre)).sum(-1) - 0.5 * (short**2).sum(-1)
        value += np.log(weights) @ self.cells + _PSEUDO_READS * theta[..., 0]
        slope = pull + short @ self.to_gaps / _MIN_FOLD_SD
        slope[..., 0] += _PSEUDO_READS
        slope[..., self.n_components :] += self.cells - self.cells.sum() * weights
        return value, slope

    def information(self, theta: np.ndarray) -> np.ndarray:
        """Minus the Hessian, but for the pseudo-cells, which count among the cells."""
        is_short = self._shortfall(theta) > 0
        barrier = (self.to_gaps.T * is_short[:, None]) @ self.to_gaps
        return self.precision + barrier / _MIN_FOLD_SD**2

    def is_at_a_limit(self, theta: np.ndarray, n_cells: float) -> bool:
        """Whether only the prior keeps two means apart, or a component from being empty."""
        weights, _ = unpack(theta)
        too_close = self.to_gaps @ theta < self.min_gap + _MIN_FOLD_SD
        members = weights * (n_cells + self.cells.sum()) - self.cells
        return bool(too_close.any() or (members < _PSEUDO_CELLS).any())

    def _shortfall(self, theta: np.ndarray) -> np.ndarray:
        return np.maximum(self.min_gap - theta @ self.to_gaps.T, 0) / _MIN_FOLD_SD


def starting_points(cells: Cells, typical: Typical) -> np.ndarray:
    """Libraries x (2 components): the best of a few guesses under (M8), for libraries x rows.

    Many reads may mean a deep library or a methylated one, so the guesses differ in that.
    """
    prior = Prior(len(typical.theta) // 2)
    guesses = np.array([_tilted(cells, typical, tilt) for tilt in _STARTING_TILTS])
    values, _ = _evaluate(cells, guesses, typical, prior)
    return guesses[values.argmax(0), np.arange(len(cells.reads))]


def _tilted(cells: Cells, typical: Typical, tilt: float) -> np.ndarray:
    """The methylated logits moved by ``tilt``, at the size that gives each library's reads."""
    k = len(typical.theta) // 2
    tilted = typical.theta + tilt * (np.arange(2 * k) > k)
    weights, means = unpack(tilted)
    rate = weights @ means - typical.noise.dropout * weights[0] * means[0]
    reads = (cells.frequency * cells.reads).sum(1)
    exposed = (cells.frequency * cells.scale).sum(1)
    log_size = np.log((reads + 1) / (exposed * rate + 1))
    return tilted + log_size[:, None] * (np.arange(2 * k) < k)


def fit_libraries(cells: Cells, typical: Typical) -> tuple[np.ndarray, np.ndarray]:
    """Libraries x (2 components) at the top of (M3) x (M8), and whether each got there.

    The cells are libraries x rows. No library's result depends on another's.
    """
    top = _climb(cells, starting_points(cells, typical), typical)
    # One population fits about as well at either mean, and is to be background unless it is not.
    doubted = np.flatnonzero(unpack(top.theta)[0][:, 0] < 0.5)
    some = cells.take(doubted)
    other = _climb(some, _tilted(some, typical, _BACKGROUND_TILT), typical)
    is_better = other.value + BACKGROUND_MARGIN * some.frequency.sum(1) > top.value[doubted]
    top.theta[doubted[is_better]] = other.theta[is_better]
    top.converged[doubted[is_better]] = other.converged[is_better]
    return top.theta, top.converged


class _Top(NamedTuple):
    theta: np.ndarray
    value: np.ndarray
    converged: np.ndarray


def _climb(cells: Cells, theta: np.ndarray, typical: Typical) -> _Top:
    """Newton's method on all libraries at once. Each takes its own steps, and stops by itself."""
    prior = Prior(len(typical.theta) // 2)
    best = np.full(len(theta), -np.inf)
    step = np.zeros_like(theta)
    promise = np.full(len(theta), np.inf)
    for _ in range(_MAX_STEPS):
        moving = np.flatnonzero(promise > _GAIN)
        if not len(moving):
            break
        some, trial = cells.take(moving), theta[moving] + step[moving]
        value, found = _evaluate(some, trial, typical, prior)
        next_step, next_promise = _newton_step(some, trial, found, typical, prior)
        gained = value >= best[moving]
        won, lost = moving[gained], moving[~gained]
        theta[won] = trial[gained]
        best[won] = value[gained]
        step[won] = next_step[gained]
        promise[won] = next_promise[gained]
        step[lost] /= 4
        promise[lost] /= 4
    return _Top(theta + step, best, promise <= _GAIN)


def _evaluate(
    cells: Cells, theta: np.ndarray, typical: Typical, prior: Prior
) -> tuple[np.ndarray, Membership]:
    found = expect(cells, theta, typical.noise)
    log_likelihood = (cells.frequency * found.log_kernel[..., 0, :]).sum(-1)
    return log_likelihood + prior.log_density(theta, typical.theta)[0], found


def _newton_step(
    cells: Cells, theta: np.ndarray, found: Membership, typical: Typical, prior: Prior
) -> tuple[np.ndarray, np.ndarray]:
    """An uphill step for each library, and the gain that its slope promises."""
    by_row = scores(cells, found)
    slope = gradient(cells, theta, by_row) + prior.log_density(theta, typical.theta)[1]
    information = _information(cells, theta, found, by_row, prior)
    curvature, axes = np.linalg.eigh(information)
    # Away from a top some curvatures are negative. Their size still gives the length of a step.
    along = np.einsum("lij,li->lj", axes, slope) / np.maximum(np.abs(curvature), 1e-6)
    step = np.einsum("lij,lj->li", axes, along)
    step /= np.maximum(np.abs(step).max(1, keepdims=True) / _LONGEST_STEP, 1)
    return step, (step * slope).sum(1)


def _information(
    cells: Cells, theta: np.ndarray, found: Membership, by_row: np.ndarray, prior: Prior
) -> np.ndarray:
    """Minus the Hessian of the log posterior, by Louis's (1982) identity."""
    weights, _ = unpack(theta)
    reads, frequency = cells.reads[:, None], cells.frequency[:, None]
    drawn = found.share.copy()
    drawn[:, :1] -= found.dropped
    slope = nb_mean_score(reads, found.mean, found.size)
    bend = found.mean * (1 + reads / found.size) / (1 + found.mean / found.size) ** 2

    weighted = by_row * frequency
    information = weighted @ by_row.transpose(0, 2, 1) + prior.information(theta)
    totals = weighted.sum(2)
    k = prior.n_components
    mean, logit = np.arange(k), np.arange(k, 2 * k)
    information[:, mean, mean] += (frequency * drawn * (bend - slope**2)).sum(2)
    information[:, mean, logit] -= totals[:, mean]
    information[:, logit, mean] -= totals[:, mean]
    information[:, logit, logit] -= totals[:, logit]
    n_cells = frequency.sum(2, keepdims=True) + prior.cells.sum()
    information[:, k:, k:] += n_cells * weights[:, None] * (np.eye(k) - weights[..., None])
    return information
