"""What a sample's relatives and its own neighbouring sites say of a site: (K18) to (K20).

None of it comes from the sample's own reads at that site.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.cohort.evidence import Readings, Scale, node_levels
from skmeth._kernels.cohort.relatives import Relatives
from skmeth._kernels.numerics import compiled

_SCATTER = np.float32(0.02)  # of like samples' levels, in units of a read's variance
_LEAST_UNIT = np.float32(0.02)
_OUTLIER = np.float32(
    8
)  # the squared error, in SDs, at which a relative keeps a quarter of its say
_ROBUST_STEPS = 4
_REACHES = (60.0, 600.0)  # bases
_NEIGHBOUR_PRIOR = 4.0  # reads that say that a sample follows its relatives


class Clues(NamedTuple):
    """By site. The matrices have a column for each coefficient of (K21)."""

    known: np.ndarray  # whether any relative has reads
    angle: np.ndarray  # the relatives' level
    log_variance: np.ndarray  # a first guess at its error
    shifts: np.ndarray
    doubts: np.ndarray

    def at(self, index: np.ndarray | slice) -> "Clues":
        return Clues(*(part[index] for part in self))


def gather_clues(
    own: Readings,
    prior: np.ndarray,
    cohort: Readings,
    relatives: Relatives,
    gaps: np.ndarray,
    scale: Scale,
) -> Clues:
    """(K20), from one sample's sites, its prior masses, and the bases before each site."""
    weight = relatives.weight.astype(np.float32)
    plain, robust, reads, spread = _consensus(
        *cohort, relatives.index, weight, scale is Scale.BINOMIAL
    )
    known = reads > 0
    noise = 1 / np.maximum(reads, 1e-3)
    unit = scale.unit(plain) + _LEAST_UNIT
    angle = scale.angle(plain)

    nodes = scale.angle(node_levels(np.array([[0, 1]])))[0]
    expected = prior @ nodes
    own_variance = np.maximum(prior @ nodes**2 - expected**2, 1e-4)

    say = own.reads / (1 + own.reads * (noise + _SCATTER)) * known
    residual = (own.level - plain) / (2 * np.sqrt(unit))
    misfit = np.minimum(4 * say * residual**2, 16)
    worth = reads / (1 + 0.2 * reads)
    sums = [
        _around(
            np.array([say, say * residual, say > 0, misfit, worth, worth * plain]),
            np.exp(-gaps / reach),
        )
        for reach in _REACHES
    ]
    drift = [s[1] / (s[0] + _NEIGHBOUR_PRIOR) for s in sums]
    smooth = [scale.angle((s[5] + worth * plain) / (s[4] + worth + 1e-9)) - angle for s in sums]
    misfits = [np.log((s[3] + 1) / (s[2] + 1)) for s in sums]
    gate = noise / (noise + 0.1)
    shifts = [
        np.ones_like(angle),
        angle - 0.7,
        scale.angle(robust) - angle,
        *drift,
        *smooth,
        expected - angle,
    ]
    shifts += [gate * each for each in shifts]
    near = relatives.distance[0] if len(relatives.distance) else 1.0
    doubts = [
        np.ones_like(angle),
        np.full_like(angle, np.log(near / 0.005)),
        np.log(noise + _SCATTER) + 2,
        gate,
        np.log(spread),
        np.log(unit) + 2,
        np.log(own_variance) + 3,
        *misfits,
        *(5 * abs(each) for each in drift),
        5 * abs(smooth[0]),
        3 * abs(expected - angle),
        5 * abs(shifts[2]),
    ]
    return Clues(
        known,
        angle,
        np.log((noise + _SCATTER) / 4),
        np.array(shifts, np.float32).T,
        np.array(doubts, np.float32).T,
    )


@compiled
def _consensus(
    level: np.ndarray, reads: np.ndarray, index: np.ndarray, weight: np.ndarray, binomial: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """(K18): the relatives' mean, their robust mean, its reads, and their spread about it."""
    n_sites = level.shape[1]
    one, tiny = np.float32(1), np.float32(1e-20)
    mean = np.zeros(n_sites, np.float32)
    sharpness = np.zeros(n_sites, np.float32)  # 0 at first, for a plain mean
    plain, worth, spread = mean.copy(), mean.copy(), mean.copy()
    for step in range(1 + _ROBUST_STEPS):
        total, moment = np.zeros(n_sites, np.float32), np.zeros(n_sites, np.float32)
        squares, count = total.copy(), total.copy()
        for r, other in enumerate(index):
            for i in range(n_sites):
                precision = reads[other, i] / (one + _SCATTER * reads[other, i])
                error = precision * sharpness[i] * (level[other, i] - mean[i]) ** 2
                trust = one / (one + error / _OUTLIER)
                say = weight[r] * precision * trust * trust
                total[i] += say
                moment[i] += say * level[other, i]
                squares[i] += weight[r] * error * trust
                count[i] += weight[r] * (precision > 0)
        for i in range(n_sites):
            mean[i] = moment[i] / (total[i] + tiny)
            unit = (one - mean[i]) * (mean[i] if binomial else one)
            sharpness[i] = one / (max(unit, 0) + _LEAST_UNIT)
            if step == 0:
                plain[i], worth[i] = mean[i], total[i]
            if step == 1:
                spread[i] = (squares[i] + one) / (count[i] + one)
    return plain, mean, worth, spread


@compiled
def _around(values: np.ndarray, fading: np.ndarray) -> np.ndarray:
    """(K19): for each row, the fading sums over all other sites."""
    sums = np.zeros_like(values)
    for row in range(len(values)):
        carried = 0.0
        for i in range(1, len(fading)):
            carried = (carried + values[row, i - 1]) * fading[i]
            sums[row, i] = carried
        carried = 0.0
        for i in range(len(fading) - 1, 0, -1):
            carried = (carried + values[row, i]) * fading[i]
            sums[row, i - 1] += carried
    return sums
