"""Each region's loadings given the samples' scores, and what they say of those: (K5) to (K7)."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.components.cells import Cells
from skmeth._kernels.loops import loop, step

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
    doubt: np.ndarray  # the same: what the loadings' uncertainty adds to it in a step of EM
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


def sweep(cells: Cells, model: Model) -> tuple[np.ndarray, Tally]:
    """Regions x (1 + components) means and loadings (K6), and the sums (K7)."""
    design = np.column_stack([np.ones(len(model.scores)), model.scores])
    # Symmetric matrices are kept as their upper triangles, in rows long enough to vectorise.
    row, column = np.triu_indices(design.shape[1])
    unpack = np.zeros((design.shape[1],) * 2, np.int64)
    unpack[row, column] = unpack[column, row] = np.arange(len(row))
    outer = np.ascontiguousarray(design[:, row] * design[:, column])

    (n_samples, size), n_pairs = design.shape, len(row)
    loadings = np.zeros((len(cells.unit), size))
    pull, products = np.zeros((n_samples, size)), np.zeros((n_samples, 2 * n_pairs))
    squares, freedom = np.zeros((2, n_samples, 2))
    weight, moments, chance = np.zeros(n_samples), np.zeros(n_pairs), np.zeros((2, n_pairs))
    room = np.empty(n_pairs), np.empty((size, size)), np.empty(size), np.empty(2 * n_pairs)
    sums = pull, products, squares, freedom, weight, moments, chance
    log_likelihood = _sweep(
        *cells, design, outer, unpack, model.sampling, float(model.scatter), *room, loadings, *sums
    )
    information, doubt = products[:, unpack], products[:, n_pairs + unpack]
    return loadings, Tally(
        gradient=(pull - np.einsum("jab,jb->ja", doubt, design))[:, 1:],
        information=information[:, 1:, 1:],
        doubt=doubt[:, 1:, 1:],
        squares=squares,
        freedom=freedom,
        weight=weight,
        n_cells=len(cells.sample),
        units=cells.unit.sum(),
        cell_units=cells.unit @ cells.sizes,
        moments=moments[unpack[1:, 1:]],
        chance=chance[:, unpack[1:, 1:]],
        log_likelihood=log_likelihood,
    )


@loop
def _sweep(
    starts: np.ndarray,
    unit: np.ndarray,
    sample: np.ndarray,
    value: np.ndarray,
    reads: np.ndarray,
    design: np.ndarray,
    outer: np.ndarray,
    unpack: np.ndarray,
    sampling: np.ndarray,
    scatter: float,
    packed: np.ndarray,
    matrix: np.ndarray,  # a region's precision, and then its covariance
    vector: np.ndarray,
    own: np.ndarray,  # its loadings' products, and their covariance
    loadings: np.ndarray,
    pull: np.ndarray,
    products: np.ndarray,
    squares: np.ndarray,
    freedom: np.ndarray,
    weights: np.ndarray,
    moments: np.ndarray,
    chance: np.ndarray,
) -> float:
    size, n_pairs = design.shape[1], outer.shape[1]
    log_likelihood = 0.0
    for region in range(len(unit)):
        u = unit[region]
        for p in range(n_pairs):
            packed[p] = 0
        for a in range(size):
            vector[a] = 0
        for cell in range(starts[region], starts[region + 1]):
            j = sample[cell]
            weight = 1 / (sampling[j] / reads[cell] + scatter)
            for p in range(n_pairs):
                packed[p] += weight * outer[j, p]
            for a in range(size):
                vector[a] += weight * value[cell] * design[j, a]
        for a in range(size):
            for b in range(size):
                matrix[a, b] = packed[unpack[a, b]]
            matrix[a, a] += 1 if a else _NO_PRIOR
        log_likelihood -= u * _invert(matrix) / 2
        for a in range(size):
            for b in range(size):
                loadings[region, a] += matrix[a, b] * vector[b]
            log_likelihood -= loadings[region, a] ** 2 / 2 if a else 0
            for b in range(a + 1):
                own[unpack[a, b]] = loadings[region, a] * loadings[region, b]
                own[n_pairs + unpack[a, b]] = u * matrix[a, b]
                packed[unpack[a, b]] = matrix[a, b] * (1 if a == b else 2)

        found = modelled = 0.0
        for cell in range(starts[region], starts[region + 1]):
            j = sample[cell]
            weight = 1 / (sampling[j] / reads[cell] + scatter)
            fit = leverage = 0.0
            for a in range(size):
                fit += design[j, a] * loadings[region, a]
            for p in range(n_pairs):
                leverage += packed[p] * outer[j, p]
            error, free = value[cell] - fit, 1 - weight * leverage
            for a in range(size):
                pull[j, a] += weight * error * loadings[region, a]
            for p in range(2 * n_pairs):
                products[j, p] += weight * own[p]
            for part, share in ((SAMPLING, 1 - weight * scatter), (SCATTER, weight * scatter)):
                squares[j, part] += share * weight * error**2
                freedom[j, part] += share * u * free
            weights[j] += weight
            found += (weight * error) ** 2
            modelled += weight * free
            log_likelihood += (u * np.log(weight) - weight * error**2) / 2
        for p in range(n_pairs):
            moments[p] += own[p] + own[n_pairs + p]
            chance[0, p] += found * own[p]
            chance[1, p] += modelled * own[p]
    return log_likelihood


@step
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
