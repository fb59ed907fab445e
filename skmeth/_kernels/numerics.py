"""Numerical tools that the kernels share."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
Bounds = Sequence[tuple[float, float]] | np.ndarray

_PLATEAU = 4  # steps; a single short one is common after the curvature has been misjudged


def distinct(*arrays: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Number the distinct tuples of non-negative integers, so that each is computed on once.

    Returns each cell's number, in the arrays' common shape, and the tuples by number.
    """
    arrays = tuple(np.broadcast_arrays(*arrays))
    sizes = [int(values.max(initial=0)) + 1 for values in arrays]
    key, span = arrays[0].ravel().astype(np.int64, copy=False), sizes[0]
    for values, size in zip(arrays[1:], sizes[1:], strict=True):
        flat = values.ravel()
        if span * size >= 2**62:  # renumber both sides, or the joint key would overflow
            (key, before), (flat, now) = pd.factorize(key), pd.factorize(flat)
            span, size = len(before), len(now)
        key, span = key * size + flat, span * size
    if (
        len(sizes) <= 32 and math.prod(sizes) <= key.size
    ):  # few enough to number by look-up, which beats hashing
        present = np.bincount(key) > 0
        tuples = np.unravel_index(np.flatnonzero(present), sizes)
        return (np.cumsum(present) - 1)[key].reshape(arrays[0].shape), list(tuples)
    index, seen = pd.factorize(key, size_hint=2**10)
    example = np.empty(len(seen), np.int64)
    example[index] = np.arange(len(index))
    return index.reshape(arrays[0].shape), [values.ravel()[example] for values in arrays]


def subsample(n: int, size: int, random_state: int | None) -> np.ndarray:
    """At most ``size`` of ``n`` positions, in order."""
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(random_state).choice(n, size, replace=False))


class Maximum(NamedTuple):
    x: np.ndarray
    value: float
    n_iter: int
    converged: bool  # it ended at the top, not at the limit on steps
    at_lower: np.ndarray  # whether each parameter that was free to move ended on that bound
    at_upper: np.ndarray


def maximise(
    objective: Objective,
    start: np.ndarray,
    bounds: Bounds,
    information: np.ndarray | float = 1.0,
    *,
    tol: float,
    min_gain: float = 0.0,
    max_iter: int = 500,
) -> Maximum:
    """Maximise a log-likelihood, given with its gradient, by L-BFGS.

    ``information`` is a guess at the curvature along each parameter. Steps are taken in units
    of the standard errors that it implies, and stop once the gradient is below ``tol`` in them,
    or once several steps in a row gain less than ``min_gain`` each.
    """
    scale = np.sqrt(information) * np.ones(len(start))
    limits = np.asarray(bounds, float)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(scaled / scale)
        return -value, -gradient / scale

    losses: list[float] = []

    def stop_on_a_plateau(intermediate_result: optimize.OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        if len(losses) > _PLATEAU and losses[-1 - _PLATEAU] - losses[-1] < _PLATEAU * min_gain:
            raise StopIteration

    result = optimize.minimize(
        loss,
        np.clip(start, *limits.T) * scale,
        jac=True,
        method="L-BFGS-B",
        bounds=limits * scale[:, None],
        callback=stop_on_a_plateau if min_gain else None,
        options={"maxiter": max_iter, "gtol": tol, "ftol": 1e-14, "maxcor": 30},
    )
    x = result.x / scale
    low, high = limits.T
    free = low < high
    # Rounding ends a line search, with an error status, once no step gains: that is a top too.
    converged = result.status != 1 and bool(np.isfinite(result.fun))
    return Maximum(
        x, -result.fun, result.nit, converged, free & np.isclose(x, low), free & np.isclose(x, high)
    )
