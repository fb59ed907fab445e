"""The empirical mixture's density. Components lie along the last axis but one."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.distributions import nb_logpmf, nb_size_score
from skmeth._kernels.mixture.cells import Cells

MAX_DROPOUT = 0.5
_POISSON_SIZE = 1e30  # stands for infinity wherever no gamma function is taken of it


class Noise(NamedTuple):
    """What all libraries share."""

    size: float  # of every component; infinite for Poisson counts
    dropout: float  # the share of the background that can have no reads


class Membership(NamedTuple):
    """The E-step. Arrays are ... x components x rows, or ... x 1 x rows."""

    log_kernel: np.ndarray  # log P(reads), less the terms that do not depend on the means
    share: np.ndarray  # P(component | reads)
    dropped: np.ndarray  # P(dropout | reads), which is a part of the first share
    mean: np.ndarray
    size: np.ndarray


def cell_sizes(spread: np.ndarray, size: float) -> np.ndarray:
    """The size (M6) of cells whose scale is uncertain, in the shape of ``spread``."""
    with np.errstate(divide="ignore"):
        return 1 / ((1 + spread) / size + spread)


def membership(cells: Cells, weights: np.ndarray, means: np.ndarray, noise: Noise) -> Membership:
    """The posterior (M7) of ... x rows cells, given ... x components x (1 or rows) parameters."""
    reads = cells.reads[..., None, :]
    mean = means * cells.scale[..., None, :]
    size = np.minimum(cell_sizes(cells.spread, noise.size), _POISSON_SIZE)[..., None, :]
    joint = np.log(weights) + _log_kernel(reads, mean, size)
    joint[..., 0, :] += np.log1p(-noise.dropout)
    with np.errstate(divide="ignore"):
        empty = np.where(reads == 0, np.log(noise.dropout * weights[..., :1, :]), -np.inf)
    peak = np.maximum(joint.max(-2, keepdims=True), empty)
    share = np.exp(joint - peak)
    dropped = np.exp(empty - peak)
    share[..., :1, :] += dropped
    total = share.sum(-2, keepdims=True)
    return Membership(peak + np.log(total), share / total, dropped / total, mean, size)


def log_density(cells: Cells, found: Membership, noise: Noise) -> np.ndarray:
    """log P(reads) under (M3), in the shape of the cells."""
    at_one = nb_logpmf(cells.reads, 1.0, cell_sizes(cells.spread, noise.size))
    constant = at_one - _log_kernel(cells.reads, 1.0, found.size[..., 0, :])
    return found.log_kernel[..., 0, :] + constant


def noise_gradient(cells: Cells, found: Membership, noise: Noise) -> np.ndarray:
    """The slopes of log (M3) in the log size and the dropout, summed over ... x rows cells."""
    frequency = cells.frequency[..., None, :]
    drawn = frequency * found.share
    drawn[..., :1, :] -= frequency * found.dropped
    by_cell_size = drawn * nb_size_score(cells.reads[..., None, :], found.mean, found.size)
    by_size = (by_cell_size * found.size * (1 + cells.spread[..., None, :])).sum() / noise.size
    by_dropout = (frequency * found.dropped).sum() / noise.dropout
    by_dropout -= drawn[..., 0, :].sum() / (1 - noise.dropout)
    return np.array([by_size, by_dropout])


def component_masses(
    reads: np.ndarray, cells: Cells, weights: np.ndarray, means: np.ndarray, noise: Noise
) -> np.ndarray:
    """Components x reads: the terms of (M3), averaged over the rows of ``cells``.

    The weights and means are components x rows.
    """
    sizes = cell_sizes(cells.spread, noise.size)
    mass = np.exp(nb_logpmf(reads[:, None, None], means * cells.scale, sizes))
    mass[:, 0] = (1 - noise.dropout) * mass[:, 0] + noise.dropout * (reads == 0)[:, None]
    return (weights * mass).mean(2).T


def _log_kernel(reads: np.ndarray, mean: np.ndarray | float, size: np.ndarray) -> np.ndarray:
    return reads * np.log(mean) - (reads + size) * np.log1p(mean / size)
