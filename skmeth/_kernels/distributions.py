"""Count distributions, and their derivatives."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

# Beyond this size a negative binomial is a Poisson to the precision of its gamma functions.
MAX_SIZE = 1e8


def nb_logpmf(count: np.ndarray, mean: ArrayLike, size: ArrayLike) -> np.ndarray:
    """(C3), Poisson where the size is infinite. The arguments broadcast, here and below."""
    mean, poisson = np.asarray(mean), np.isinf(size)
    size = np.where(poisson, 1, size)
    rising = special.gammaln(count + size) - special.gammaln(size) - count * np.log(size)
    constant = np.where(poisson, 0, rising) - special.gammaln(count + 1)
    decay = np.where(poisson, mean, (count + size) * np.log1p(mean / size))
    return constant + count * np.log(mean) - decay


def nb_mean_score(count: np.ndarray, mean: np.ndarray, size: ArrayLike) -> np.ndarray:
    """d nb_logpmf / d log mean, (C4)."""
    return (count - mean) / (1 + mean / size)


def nb_size_score(count: np.ndarray, mean: np.ndarray, size: np.ndarray) -> np.ndarray:
    """d nb_logpmf / d log size, (C4)."""
    rising = special.digamma(count + size) - special.digamma(size)
    return size * (rising - np.log1p(mean / size)) - nb_mean_score(count, mean, size)


def log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    """The log binomial coefficient, as in (A2)."""
    return -np.log1p(n) - special.betaln(k + 1, n - k + 1)


def wilson_interval(
    share: np.ndarray, n: np.ndarray, probability: float
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval for a share of n trials, (C5)."""
    z = special.ndtri(0.5 + probability / 2)
    centre = (n * share + z**2 / 2) / (n + z**2)
    half = z * np.sqrt(n * share * (1 - share) + z**2 / 4) / (n + z**2)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, and NaN where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
