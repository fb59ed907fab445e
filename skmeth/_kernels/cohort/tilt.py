"""The cohort as a second measurement of a level, which may be beside the point: (K21) to (K24)."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from skmeth._kernels.cohort.clues import FIRST_LEAVE, FIRST_VARIANCE, Clues
from skmeth._kernels.cohort.evidence import WHOLE_RANGE, Evidence, Scale, node_levels
from skmeth._kernels.numerics import maximise
from skmeth._kernels.tags.detection import CLEAR_OF_LIMIT

_LEAST_VARIANCE = 0.012**2  # of an angle: that of half the widest gap between nodes
_HIDDEN_RANGE = 3.0  # the SDs in the range of angles that a detection limit hides
_LEAST_LEAVE = 0.002
_MAX_LOG = 20.0  # of a factor on the variance, so that a wild step cannot overflow
_FAINTEST = np.float32(-60)  # nats, so that float32 does not underflow
_SHIFT_SD = 0.5  # of the other coefficients' SD

# Rough guesses at what a cell says of its forecast's angle, log variance and log odds of leaving.
_INFORMATION = 20.0, 0.04, 0.02
_TOLERANCE = 0.1  # standard errors
_LEVEL_GAIN = 1e-4  # nats for each cell in a step


class Coefficients(NamedTuple):
    shift: np.ndarray
    variance: np.ndarray
    leave: np.ndarray

    @classmethod
    def first(cls, clues: Clues) -> "Coefficients":
        """The relatives' level as it is, from which one cell in eight departs."""
        return cls(np.zeros(clues.shifts.shape[1]), FIRST_VARIANCE, FIRST_LEAVE)


class _Nodes(NamedTuple):
    """Sites x N_NODES, or what broadcasts to that: (K22)."""

    mass: np.ndarray
    centre: np.ndarray  # the angle that the cohort should show, at each level
    variance: np.ndarray  # what a common error adds to its own


class Case(NamedTuple):
    """Cells whose relatives have reads, with all that no coefficient changes."""

    clues: Clues
    posterior: _Nodes
    prior: _Nodes

    @classmethod
    def of(cls, evidence: Evidence, clues: Clues, scale: Scale) -> "Case":
        if evidence.hidden_cut.any():
            clues = _near_a_limit(clues, evidence.hidden_cut)
        angles = scale.angle(node_levels(evidence.window))
        whole = scale.angle(WHOLE_RANGE)
        none = np.zeros((len(angles), 1), np.float32)
        posterior, prior = (
            _Nodes(evidence.posterior, angles, none),
            _Nodes(evidence.prior, whole, none),
        )
        if not evidence.common_error.any():
            return cls(clues, posterior, prior)
        # The sample's own tags show part of the control's error, which the cohort has too.
        level, reads = (part[:, None] for part in evidence.readings)
        error = evidence.common_error[:, None].astype(np.float32)
        common = error * (1 - angles) ** 2 / 4
        seen = 4 * reads * common / (4 * reads * common + 1)
        centre = angles + seen * (scale.angle(level) - angles)
        return cls(
            clues,
            posterior._replace(centre=centre, variance=(1 - seen) * common),
            prior._replace(variance=error * (1 - whole) ** 2 / 4),
        )


def _near_a_limit(clues: Clues, hidden_cut: np.ndarray) -> Clues:
    """(K26). The relatives' hidden tags were guessed, and all by the same guess."""
    reach = CLEAR_OF_LIMIT * hidden_cut
    hidden = np.clip(reach - (1 - clues.level), 0, hidden_cut)
    return clues._replace(least_variance=clues.least_variance + hidden / _HIDDEN_RANGE**2)


class _Forecast(NamedTuple):
    angle: np.ndarray
    scatter: np.ndarray  # the part of the variance that is learned
    variance: np.ndarray
    leave: np.ndarray


def _forecast(clues: Clues, coefficients: Coefficients) -> _Forecast:
    """(K21)."""
    factor = np.exp(np.clip(clues.doubts @ coefficients.variance, -_MAX_LOG, _MAX_LOG))
    scatter = clues.scatter * factor
    return _Forecast(
        angle=(clues.angle + clues.shifts @ coefficients.shift).astype(np.float32),
        scatter=scatter,
        variance=(clues.least_variance + scatter + _LEAST_VARIANCE).astype(np.float32),
        leave=special.expit(clues.doubts @ coefficients.leave),
    )


class _Tilted(NamedTuple):
    mass: np.ndarray  # sums to 1
    log_total: np.ndarray
    pull: np.ndarray  # the error over its variance
    precision: np.ndarray

    def slopes(self) -> np.ndarray:
        """Of ``log_total``: by the forecast's angle, and by its variance."""
        by_variance = np.einsum("iq,iq->i", self.mass, self.pull**2 - self.precision) / 2
        return np.array([-np.einsum("iq,iq->i", self.mass, self.pull), by_variance])


def _tilt(nodes: _Nodes, forecast: _Forecast) -> _Tilted:
    precision = 1 / (nodes.variance + forecast.variance[:, None])
    error = forecast.angle[:, None] - nodes.centre
    pull = error * precision
    mass = np.float32(-0.5) * error * pull
    peak = mass.max(1)
    mass -= peak[:, None]
    np.exp(np.maximum(mass, _FAINTEST, out=mass), out=mass)
    mass *= nodes.mass
    mass *= np.sqrt(precision)
    total = mass.sum(1)
    mass /= total[:, None]
    return _Tilted(mass, np.log(total) + peak, pull, precision)


def _weigh(leave: np.ndarray, posterior: _Tilted, prior: _Tilted) -> tuple[np.ndarray, np.ndarray]:
    """(K23): the gain in log-likelihood, and the chance that the cell follows its relatives."""
    leave = _LEAST_LEAVE + (1 - 2 * _LEAST_LEAVE) * leave
    follows = np.log1p(-leave) + posterior.log_total - prior.log_total
    gain = np.logaddexp(np.log(leave), follows)
    return gain, np.exp(follows - gain)


def cohort_posterior(case: Case, coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
    """Sites x N_NODES masses (K23), and each site's gain in log-likelihood."""
    forecast = _forecast(case.clues, coefficients)
    posterior, prior = _tilt(case.posterior, forecast), _tilt(case.prior, forecast)
    gain, follows = _weigh(forecast.leave, posterior, prior)
    follows = follows.astype(np.float32)[:, None]
    return follows * posterior.mass + (1 - follows) * case.posterior.mass, gain


def total_gain(case: Case, coefficients: Coefficients) -> tuple[float, np.ndarray]:
    """The sum of the gains (K23), and its gradient by the coefficients, end to end."""
    forecast = _forecast(case.clues, coefficients)
    posterior, prior = _tilt(case.posterior, forecast), _tilt(case.prior, forecast)
    gain, follows = _weigh(forecast.leave, posterior, prior)
    by_angle, by_variance = follows * (posterior.slopes() - prior.slopes())
    span = 1 - 2 * _LEAST_LEAVE
    leave = _LEAST_LEAVE + span * forecast.leave
    by_leave = (1 - follows) / leave - follows / (1 - leave)
    gradient = np.r_[
        by_angle @ case.clues.shifts,
        by_variance * forecast.scatter @ case.clues.doubts,
        by_leave * span * forecast.leave * (1 - forecast.leave) @ case.clues.doubts,
    ]
    return gain.sum(), gradient


def learn_coefficients(
    cases: list[Case], prior: Coefficients, sd: float
) -> tuple[Coefficients, bool]:
    """The maximum of (K24), drawn towards ``prior``, and whether it was reached."""
    centre = np.concatenate(prior)
    edges = np.cumsum([len(part) for part in prior])[:-1]
    precision = np.full(len(centre), sd**-2)
    precision[: edges[0]] /= _SHIFT_SD**2
    n_cells = sum(len(case.clues.angle) for case in cases)
    information = np.diag(precision)
    for case in cases:
        shifts, doubts = case.clues.shifts.astype(float), case.clues.doubts.astype(float)
        columns = zip(_INFORMATION, (shifts, doubts, doubts), strict=True)
        information += linalg.block_diag(*(guess * each.T @ each for guess, each in columns))
    # The clues go together, so steps are taken along directions that do not.
    steps = linalg.inv(linalg.cholesky(information))

    def objective(position: np.ndarray) -> tuple[float, np.ndarray]:
        change = steps @ position
        coefficients = Coefficients(*np.split(centre + change, edges))
        value, gradient = -precision @ change**2 / 2, -precision * change
        for case in cases:
            gain, slope = total_gain(case, coefficients)
            value, gradient = value + gain, gradient + slope
        return value, gradient @ steps

    bounds = np.tile([-np.inf, np.inf], (len(centre), 1))
    top = maximise(
        objective, np.zeros(len(centre)), bounds, tol=_TOLERANCE, min_gain=_LEVEL_GAIN * n_cells
    )
    return Coefficients(*np.split(centre + steps @ top.x, edges)), top.converged
