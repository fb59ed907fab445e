"""The evidence that a window differs, with its scatter integrated out."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.differential.allowance import Bias, Contrast, library_shift
from skmeth._kernels.differential.question import Question
from skmeth._kernels.distributions import ratio
from skmeth._kernels.regions.regression import Fits
from skmeth._kernels.regions.scatter import Scatter, inflation, log_density
from skmeth._kernels.regions.tilts import Tilts
from skmeth._kernels.regions.windows import SIZES

# As shares of the highest rates, which are near 1 in most genomes.
_TOP = 0.99
_NEGLIGIBLE = 0.02
_TYPICAL = 0.3
_LEAST_TYPICAL = 0.05  # where all rates are low, as in a plant's CHH


class Effects(NamedTuple):
    """The SDs of a difference in rate where nothing differs, and where something does."""

    negligible: float
    typical: float


def expected_effects(question: Question, tile_rates: np.ndarray) -> Effects:
    """The two SDs in (G9), from the pooled rates of some runs of sites."""
    top = float(np.quantile(tile_rates, _TOP))
    negligible = _NEGLIGIBLE * top
    if question.min_difference is not None:
        negligible = min(negligible, question.min_difference)
    return Effects(negligible, max(_TYPICAL * top, _LEAST_TYPICAL))


def effect_size(effect: np.ndarray, information: np.ndarray) -> np.ndarray:
    """One size (rows,) for the k effects of each row, as in (G9)."""
    squares = np.einsum("ik,ik,ik->i", effect, effect, information)
    return np.sqrt(squares / np.einsum("ik->i", information))


def beyond_libraries(
    fits: Fits,
    question: Question,
    to_contrasts: np.ndarray,
    bias: Bias,
    tilts: Tilts,
    effects: Effects,
) -> np.ndarray:
    """(G10): the part (rows,) of the trait's effect that the libraries cannot have made."""
    both = fits.effect, fits.effect + np.outer(fits.noise, tilts.of_trait)
    size = np.minimum(*(effect_size(each, fits.information) for each in both))
    largest = np.minimum(*(_largest(each @ to_contrasts.T, question) for each in both))
    if question.min_difference is None:
        allowed = _by_libraries(fits, largest, question, bias)
        # (D16) doubles the gap to be safe, and a negligible effect is allowed for already.
        allowed = np.maximum(allowed - effects.negligible, allowed / 2)
    else:
        allowed = np.asarray(question.min_difference * abs(question.scale.span))
    return size * np.nan_to_num(ratio(np.maximum(largest - allowed, 0), largest))


def _largest(contrasts: np.ndarray, question: Question) -> np.ndarray:
    """The size of the difference that would be reported."""
    if question.from_first:
        return np.abs(contrasts).max(1)
    return contrasts.max(1, initial=0) - contrasts.min(1, initial=0)


def _by_libraries(fits: Fits, size: np.ndarray, question: Question, bias: Bias) -> np.ndarray:
    rows = question.contrast_rows
    # One effect has a direction. Of several, any may be the one that the libraries made.
    directions = [np.sign(fits.effect[:, 0])] if len(rows) == 1 else [1, -1]
    allowed = np.zeros(len(size))
    bias = bias._replace(log_sd=np.zeros_like(bias.log_sd))  # the tilts have mended size factors
    for weights in rows:
        for direction in directions:
            rates = fits.rate[:, None] + np.outer(direction * size, weights / (weights @ weights))
            contrast = Contrast(np.broadcast_to(weights, rates.shape), np.clip(rates, 0, 1))
            shift = library_shift(contrast, np.asarray(direction), bias)
            allowed = np.maximum(allowed, shift)
    return allowed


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
    evidence = differing - alike
    # Else a broad window would score by its size alone.
    return evidence + np.log(SIZES[scale]) * (evidence > 0)


def uncertainty(fits: Fits, scale: np.ndarray, scatter: Scatter) -> tuple[np.ndarray, np.ndarray]:
    """For (G16): the scatter (rows,), and 1 over its degrees of freedom."""
    log_posterior, error = _given_residuals(fits, scale, scatter)
    posterior = special.softmax(log_posterior.astype(float), axis=0)
    precision = (posterior / error).sum(0)
    per_df = ((posterior / error / error).sum(0) / precision**2 - 1) / 2
    # The scatter at which the effect has its mean precision.
    typical = scatter.grid @ (posterior / error) / precision
    return typical, per_df


def _given_residuals(
    fits: Fits, scale: np.ndarray, scatter: Scatter
) -> tuple[np.ndarray, np.ndarray]:
    """The log posterior of the scatter, but for a constant, and the effect's variance (g, rows)."""
    working = scatter.working[scale]
    variance = inflation(fits.share_of_rest, scatter.grid, working)
    error = inflation(fits.share_of_effect, scatter.grid, working)
    error /= fits.information.mean(1).astype(error.dtype)
    return log_density(fits.freedom, fits.rest, variance) + scatter.log_weights(fits, scale), error


def _log_sum(logs: np.ndarray) -> np.ndarray:
    """As scipy's logsumexp, whose checks take five times as long as the sum."""
    top = logs.max(0)
    return np.log(np.exp(logs - top).sum(0)) + top
