"""Each region's loadings given the samples' scores, and what they say of those: (K5) to (K7)."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.components.cells import Cells
from skmeth._kernels.numerics import compiled

_NO_PRIOR = 1e-9  # the precision of a region's mean, so that one without cells can be solved

# Of a cell's variance, the part from sampling and the rest.
SAMPLING, SCATTER = range(2)


class Model(NamedTuple):
    """The samples' side of (K5)."""

    scores: np.ndarray  # samples x components
    sampling: np.ndarray  # by sample: the variance of its reads, over that of independent ones
    scatter: float  # what the components leave, in units of a read's variance


class Tally(NamedTuple):
    """Sums over regions, which add up over blocks."""

    gradient: np.ndarray  # samples x components
    information: np.ndarray  # samples x components x components
    squares: np.ndarray  # samples x (SAMPLING, SCATTER): standardised squared errors
    freedom: np.ndarray  # the same: what the model expects of those
    weight: np.ndarray  # by sample
    n_cells: int
    units: float  # the sum of the regions' variances of a read
    cell_units: float  # the same, of the cells'
    moments: np.ndarray  # components x components: of the loadings
    chance: np.ndarray  # 2 x the same: the gradient's variance as found, and as modelled
    log_likelihood: float

    @property
    def unexplained(self) -> float:
        """The variance of a usual cell about its fit: the harmonic mean of those of (K5)."""
        return self.n_cells / self.weight.sum()

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]


def sweep(cells: Cells, model: Model, *, cautious: bool) -> tuple[np.ndarray, Tally]:
    """Regions x (1 + components) means and loadings (K6), and the sums (K7).

    If ``cautious``, the information includes the loadings' uncertainty, as a step of EM needs.
    """
    design = np.column_stack([np.ones(len(model.scores)), model.scores])
    loadings, *sums = _sweep(*cells, design, model.sampling, model.scatter, float(cautious))
    gradient, information, squares, freedom, weight, moments, chance, log_likelihood = sums
    information = information.reshape(*design.shape, -1)[:, 1:, 1:]
    return loadings, Tally(
        gradient=gradient[:, 1:],
        information=information,
        squares=squares,
        freedom=freedom,
        weight=weight,
        n_cells=len(cells.sample),
        units=cells.unit.sum(),
        cell_units=cells.unit @ cells.sizes,
        moments=moments[1:, 1:],
        chance=chance[:, 1:, 1:],
        log_likelihood=log_likelihood,
    )


@compiled
def _sweep(
    starts: np.ndarray,
    unit: np.ndarray,
    sample: np.ndarray,
    value: np.ndarray,
    reads: np.ndarray,
    design: np.ndarray,
    sampling: np.ndarray,
    scatter: float,
    caution: float,
) -> tuple:
    n_samples, size = design.shape
    loadings = np.zeros((len(starts) - 1, size))
    gradient = np.zeros((n_samples, size))
    information = np.zeros((n_samples, size * size))
    squares = np.zeros((n_samples, 2))
    freedom = np.zeros((n_samples, 2))
    weights = np.zeros(n_samples)
    moments = np.zeros((size, size))
    chance = np.zeros((2, size, size))
    log_likelihood = 0.0

    outer = np.empty((n_samples, size * size))
    for j in range(n_samples):
        for a in range(size * size):
            outer[j, a] = design[j, a // size] * design[j, a % size]
    flat = np.empty(size * size)
    matrix = flat.reshape(size, size)  # a region's precision, and then its covariance
    square = np.empty(size * size)
    vector = np.empty(size)
    for region in range(len(loadings)):
        flat.fill(0)
        vector.fill(0)
        for a in range(size):
            matrix[a, a] = 1 if a else _NO_PRIOR
        for cell in range(starts[region], starts[region + 1]):
            j = sample[cell]
            weight = 1 / (sampling[j] / reads[cell] + scatter)
            for a in range(size * size):
                flat[a] += weight * outer[j, a]
            for a in range(size):
                vector[a] += weight * value[cell] * design[j, a]
        u = unit[region]
        log_likelihood -= u * _invert(matrix) / 2
        for a in range(size):
            for b in range(size):
                loadings[region, a] += matrix[a, b] * vector[b]
        for a in range(size):
            log_likelihood -= loadings[region, a] ** 2 / 2 if a else 0
            for b in range(size):
                product = loadings[region, a] * loadings[region, b]
                moments[a, b] += product + u * matrix[a, b]
                square[a * size + b] = product + caution * u * matrix[a, b]

        found = modelled = 0.0
        for cell in range(starts[region], starts[region + 1]):
            j = sample[cell]
            weight = 1 / (sampling[j] / reads[cell] + scatter)
            error = np.float64(value[cell])
            for a in range(size):
                error -= design[j, a] * loadings[region, a]
            leverage = 0.0
            for a in range(size):
                pull = 0.0
                for b in range(size):
                    pull += matrix[a, b] * design[j, b]
                leverage += weight * pull * design[j, a]
                gradient[j, a] += weight * (loadings[region, a] * error - u * pull)
            for a in range(size * size):
                information[j, a] += weight * square[a]
            for part, share in ((SAMPLING, 1 - weight * scatter), (SCATTER, weight * scatter)):
                squares[j, part] += share * weight * error**2
                freedom[j, part] += share * u * (1 - leverage)
            weights[j] += weight
            found += (weight * error) ** 2
            modelled += weight * (1 - leverage)
            log_likelihood += (u * np.log(weight) - weight * error**2) / 2
        for a in range(size):
            for b in range(size):
                chance[0, a, b] += found * loadings[region, a] * loadings[region, b]
                chance[1, a, b] += modelled * loadings[region, a] * loadings[region, b]
    sums = gradient, information, squares, freedom, weights, moments, chance, log_likelihood
    return (loadings, *sums)


@compiled
def _invert(matrix: np.ndarray) -> float:
    """Invert a positive definite matrix in place, by Gauss and Jordan; its log determinant."""
    size = len(matrix)
    log_determinant = 0.0
    for p in range(size):
        pivot = matrix[p, p]
        log_determinant += np.log(pivot)
        matrix[p, p] = 1
        for b in range(size):
            matrix[p, b] /= pivot
        for a in range(size):
            if a != p:
                factor = matrix[a, p]
                matrix[a, p] = 0
                for b in range(size):
                    matrix[a, b] -= factor * matrix[p, b]
    return log_determinant
