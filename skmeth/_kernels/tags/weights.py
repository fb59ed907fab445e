"""Weights of fixed components, and the evidence for them, in many small problems at once."""

from typing import NamedTuple

import numpy as np

_MAX_NEWTON_STEPS = 100
_NEGLIGIBLE_GAIN = 0.01  # nats that a further step would gain
_HOPELESS = 30.0  # nats behind the best problem, even after three times the gain in sight
_MAX_FALL = 0.9  # of a weight in one step, which keeps it positive


class WeightFit(NamedTuple):
    weights: np.ndarray  # problems x components
    log_evidence: np.ndarray  # problems
    converged: bool


def fit_weights(
    likelihood: np.ndarray,
    sizes: np.ndarray,
    pseudo_counts: np.ndarray,
    start: np.ndarray | None = None,
) -> WeightFit:
    """Newton's method for the weights, and Laplace's for the evidence (T14).

    ``likelihood`` is problems x classes x components, ``sizes`` the regions in each class, and
    ``pseudo_counts`` components or problems x components. The problems are rival accounts of the
    same regions, so one that falls hopelessly behind is left where it is. To ``start`` from the
    weights of like problems saves steps, but makes the evidence depend on them by some 0.3 nats.
    """
    n_problems, _, n_components = likelihood.shape
    pseudo = np.broadcast_to(pseudo_counts, (n_problems, n_components))
    weights = np.full(pseudo.shape, 1 / n_components) if start is None else start.copy()
    value, curvature = np.zeros(n_problems), np.empty((n_problems, n_components, n_components))
    prior_mass = pseudo.sum(1)
    # The same approximation without data, so that the prior integrates to exactly 1.
    baseline = (pseudo * np.log(pseudo / prior_mass[:, None]) - np.log(pseudo) / 2).sum(1)
    baseline -= np.log1p(sizes.sum() / prior_mass) / 2

    active = np.arange(n_problems)
    for _ in range(_MAX_NEWTON_STEPS):
        step = _step(likelihood, sizes, pseudo[active], weights[active])
        weights[active] = step.weights
        value[active] = step.value - baseline[active]
        curvature[active] = step.curvature
        hopeful = value[active] + 3 * step.gain + _HOPELESS > value.max()
        goes_on = hopeful & (step.gain > _NEGLIGIBLE_GAIN)
        if not goes_on.all():
            active, likelihood = active[goes_on], likelihood[goes_on]
        if not len(active):
            break
    return WeightFit(weights, value - np.linalg.slogdet(curvature).logabsdet / 2, not len(active))


class _Step(NamedTuple):
    weights: np.ndarray
    value: np.ndarray  # the log posterior before the Newton step
    gain: np.ndarray  # twice what that step promises
    curvature: np.ndarray


def _step(
    likelihood: np.ndarray, sizes: np.ndarray, pseudo: np.ndarray, weights: np.ndarray
) -> _Step:
    """One step of EM, which is safe far from the top, and one of Newton's in the log weights."""
    total = sizes.sum() + pseudo.sum(1, keepdims=True)
    marginal = (likelihood @ weights[..., None])[..., 0]
    expected = weights * ((sizes / marginal)[:, None] @ likelihood)[:, 0]
    weights = (expected + pseudo) / total

    marginal = (likelihood @ weights[..., None])[..., 0]
    scaled = likelihood * (np.sqrt(sizes) / marginal)[..., None]
    expected = weights * (np.sqrt(sizes) @ scaled)
    gradient = expected + pseudo - total * weights
    curvature = (scaled.transpose(0, 2, 1) @ scaled) * weights[:, None] * weights[..., None]
    diagonal = np.arange(weights.shape[1])
    curvature[:, diagonal, diagonal] += np.maximum(total * weights - expected, pseudo)

    change = np.linalg.solve(curvature, gradient[..., None])[..., 0]
    moved = weights * (1 + np.maximum(change, -_MAX_FALL))
    return _Step(
        weights=moved / moved.sum(1, keepdims=True),
        value=np.log(marginal) @ sizes + (pseudo * np.log(weights)).sum(1),
        gain=(change * gradient).sum(1),
        curvature=curvature,
    )
