"""The scale on which discordance is searched, and its prior (T16).

A step is asinh(discordance / 0.2): even near 0, and a constant ratio where noise is large.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

MAX_DISCORDANCE = 1.6
_MIN_DISCORDANCE = 0.005
_USUAL_DISCORDANCE = 0.2
_PRIOR_STEPS = 0.6  # the SD of a normal prior around the usual discordance
_STEP_TOLERANCE = 0.05

MAX_STEP = float(np.arcsinh(MAX_DISCORDANCE / _USUAL_DISCORDANCE))


def to_discordance(step: float) -> float:
    """The SD of log noise at a step (T16)."""
    return float(np.hypot(_USUAL_DISCORDANCE * np.sinh(step), _MIN_DISCORDANCE))


def log_prior(step: float) -> float:
    """The log density of a step, up to a constant (T16)."""
    return -float(((step - np.arcsinh(1)) / _PRIOR_STEPS) ** 2) / 2


def best_step(log_likelihood: Callable[[float], float]) -> float:
    """The step, among those that it was called with, of the highest posterior (T16)."""
    result = optimize.minimize_scalar(
        lambda step: -log_likelihood(step) - log_prior(step),
        bounds=(0, MAX_STEP),
        options={"xatol": _STEP_TOLERANCE},
    )
    return result.x


def is_at_bound(step: float) -> bool:
    """Whether the search of (T16) ran into its upper end."""
    return step > MAX_STEP - 2 * _STEP_TOLERANCE
