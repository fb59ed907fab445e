"""The evidence that a window differs, with its scatter integrated out."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential.allowance import Bias, Contrast, library_shift, size_factor_margin
from skmeth._kernels.differential.question import Question
from skmeth._kernels.regions.regression import Fits
from skmeth._kernels.regions.scatter import Scatter, inflation, log_density
from skmeth._kernels.regions.tilts import Tilts
from skmeth._kernels.regions.windows import SIZES

# As multiples of the small difference of (D16), which is 0.04 of the range of the rates.
_NEGLIGIBLE = 0.5
_TYPICAL = 5.0
_LEAST_TYPICAL = 0.05  # where the rates hardly have a range, as in a plant's CHH


class Effects(NamedTuple):
    """The SDs of a difference in rate where nothing differs, and where something does."""

    negligible: float
    typical: float


def expected_effects(question: Question, bias: Bias) -> Effects:
    """The two SDs in (G9)."""
    negligible = _NEGLIGIBLE * bias.small
    if question.min_difference is not None:
        negligible = min(negligible, question.min_difference)
    return Effects(negligible, max(_TYPICAL * bias.small, _LEAST_TYPICAL))


def effect_size(effect: np.ndarray, information: np.ndarray) -> np.ndarray:
    """One size (rows,) for the k effects of each row, as in (G9)."""
    squares = np.einsum("ik,ik,ik->i", effect, effect, information)
    return np.sqrt(squares / np.einsum("ik->i", information))


def beyond_libraries(fits: Fits, question: Question, bias: Bias, tilts: Tilts) -> np.ndarray:
    """(G10): the part (rows,) of the trait's effect that the libraries cannot have made."""
    with_tilts = fits.effect + np.outer(fits.noise, tilts.of_trait)
    size = np.minimum(*(effect_size(each, fits.information) for each in (fits.effect, with_tilts)))
    rows = question.contrast_rows
    # One effect has a direction. Of several, any may be the one that the libraries made.
    directions = [np.sign(fits.effect[:, 0])] if len(rows) == 1 else [1, -1]
    allowed = np.zeros(len(size))
    for weights in rows:
        for direction in directions:
            rates = fits.rate[:, None] + np.outer(direction * size, weights / (weights @ weights))
            contrast = Contrast(np.broadcast_to(weights, rates.shape), np.clip(rates, 0, 1))
            if question.min_difference is None:
                shift = library_shift(contrast, np.asarray(direction), bias)
            else:
                asked = question.min_difference * abs(question.scale.span)
                shift = asked + size_factor_margin(contrast, bias)
            allowed = np.maximum(allowed, shift)
    return np.maximum(size - allowed, 0)


def weigh(
    fits: Fits, scale: np.ndarray, size: np.ndarray, scatter: Scatter, effects: Effects
) -> np.ndarray:
    """(G9): the score (rows,) of windows of each ``scale``, whose effects have this ``size``."""
    k = fits.effect.shape[1]
    log_posterior, error = _given_residuals(fits, scale, scatter)
    differing, alike = (
        _log_sum(log_posterior + log_density(k, k * size**2, error + effect**2))
        for effect in (effects.typical, effects.negligible)
    )
    return differing - alike + np.log(SIZES[scale])


def uncertainty(fits: Fits, scale: np.ndarray, scatter: Scatter) -> tuple[np.ndarray, np.ndarray]:
    """For (G16): the variance of the samples' rates, and 1 over its degrees of freedom (rows,)."""
    log_posterior, error = _given_residuals(fits, scale, scatter)
    posterior = np.exp(log_posterior - _log_sum(log_posterior)[:, None])
    precision = np.einsum("ig,ig->i", posterior, 1 / error)
    per_df = (np.einsum("ig,ig->i", posterior, 1 / error**2) / precision**2 - 1) / 2
    # The scatter at which the effect has its mean precision.
    typical = (posterior / error) @ scatter.grid / precision
    return typical * fits.noise, per_df


def _given_residuals(
    fits: Fits, scale: np.ndarray, scatter: Scatter
) -> tuple[np.ndarray, np.ndarray]:
    """The log posterior of the scatter, but for a constant, and the effect's variance (rows, g)."""
    multiple = (scatter.grid / scatter.working[:, None])[scale]
    likelihood = log_density(fits.freedom, fits.rest, inflation(fits.share_of_rest, multiple))
    error = inflation(fits.share_of_effect, multiple) / fits.information.mean(1, keepdims=True)
    return likelihood + scatter.log_weights(fits, scale), error


def _log_sum(logs: np.ndarray) -> np.ndarray:
    """As scipy's logsumexp, whose checks take five times as long as the sum."""
    top = np.take_along_axis(logs, logs.argmax(1)[:, None], 1)
    return np.log(np.einsum("ig->i", np.exp(logs - top))) + top[:, 0]
