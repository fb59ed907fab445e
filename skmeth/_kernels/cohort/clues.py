"""What a sample's relatives and its own neighbouring sites say of a site: (K18) to (K20).

None of it comes from the sample's own reads at that site.
"""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.bisulfite.chain import DISTANCES, FAR
from skmeth._kernels.cohort.evidence import WHOLE_RANGE, Readings, Scale
from skmeth._kernels.cohort.relatives import Relatives
from skmeth._kernels.fading import around
from skmeth._kernels.loops import loop

# In units of a read's variance.
_SCATTER = np.float32(0.02)  # of like samples' levels
LEAST_UNIT = np.float32(0.02)

_OUTLIER = np.float32(8)  # the squared error, in SDs, that leaves a relative a quarter of its say
_ROBUST_STEPS = 4
_NEAR, _FAR = 60.0, 600.0  # the bases over which neighbours fade
_RUN_FADING = 0.85  # from site to site, however sparse they are
_FOLLOWING_READS = 4.0  # the prior belief that a sample follows its relatives
_SITE_READS = 5.0  # at most what a neighbouring site is worth, and where a site half stands alone
_WORST_MISFIT = 16.0  # in squared SDs
_LEAST_VARIANCE = 1e-4  # of a prior's angle
_TINY = np.float32(1e-20)  # so that no reads give 0, and not NaN

# The first coefficients of the doubts of (K20). Where a sample misfits its relatives at the sites
# around, its scatter grows in proportion, and so do its odds of leaving them.
FIRST_VARIANCE = np.array([0, 0, 0, 0, 0.3, 0.3, 0, 0, 0.3, 0.5])
FIRST_LEAVE = np.array([-2, 0, 0, 0, 0.3, 0.3, 0, 0, 0.3, 0.5])


class Clues(NamedTuple):
    """By site. The matrices have a column for each coefficient of (K21)."""

    known: np.ndarray  # whether any relative has reads
    level: np.ndarray  # the relatives'
    noise: np.ndarray  # its sampling variance, in units of a read's
    angle: np.ndarray  # that level's
    least_variance: np.ndarray  # of the sample's angle about it: that noise, and any drift
    scatter: np.ndarray  # a first guess at the rest of that variance
    shifts: np.ndarray
    doubts: np.ndarray

    def at(self, index: np.ndarray | slice) -> "Clues":
        return Clues(*(part[index] for part in self))


class _Consensus(NamedTuple):
    """(K18), by site."""

    mean: np.ndarray
    robust_mean: np.ndarray
    reads: np.ndarray
    noise: np.ndarray  # the mean's sampling variance, in units of a read's
    spread: np.ndarray  # the relatives' squared errors about it, over those of like samples


class _Neighbours(NamedTuple):
    """(K19), by site."""

    drift: np.ndarray  # how far the sample lies from its relatives, as an angle
    unseen: np.ndarray  # from 0 to 1: how little the sample's reads say of that
    misfit: np.ndarray  # its squared errors about them, over those of like samples
    level: np.ndarray  # of the relatives, this site included


def gather_clues(
    own: Readings,
    prior: np.ndarray,
    cohort: Readings,
    relatives: Relatives,
    gaps: np.ndarray,
    scale: Scale,
) -> Clues:
    """(K20), from one sample's sites, its prior masses, and the bases before each site."""
    theirs = _consensus(cohort, relatives, scale)
    unit = np.maximum(scale.unit(theirs.mean), 0) + LEAST_UNIT
    near, far = (_neighbours(own, theirs, unit, np.exp(-gaps / reach)) for reach in (_NEAR, _FAR))
    run = _neighbours(own, theirs, unit, along_runs(gaps, _RUN_FADING))

    angle = scale.angle(theirs.mean)
    nodes = scale.angle(WHOLE_RANGE)
    expected = prior @ nodes
    variance = np.maximum(prior @ nodes**2 - expected**2, _LEAST_VARIANCE)
    thin = _SITE_READS / (_SITE_READS + theirs.reads)
    shifts = [
        np.ones_like(angle),
        angle - nodes.mean(),
        thin * (angle - nodes.mean()),
        scale.angle(theirs.robust_mean) - angle,
        thin * (scale.angle(near.level) - angle),
        thin * (scale.angle(far.level) - angle),
        expected - angle,
        thin * (expected - angle),
        near.drift,
        far.drift,
        run.drift,
    ]
    # Each is near 0 at a usual site, and varies by about 1.
    doubts = [
        np.ones_like(angle),
        np.log(theirs.spread),
        np.log(unit / 0.1),
        np.log(variance / 0.05),
        np.log(near.misfit),
        np.log(far.misfit),
        5 * abs(far.drift),
        3 * abs(expected - angle),
        np.log(run.misfit),
        5 * abs(run.drift),
    ]
    return Clues(
        known=theirs.reads > 0,
        level=theirs.mean,
        noise=theirs.noise,
        angle=angle,
        least_variance=theirs.noise / 4 + run.drift**2,
        scatter=(_SCATTER / 4 * (1 + 3 * far.unseen)).astype(np.float32),
        shifts=np.array(shifts, np.float32).T,
        doubts=np.array(doubts, np.float32).T,
    )


def along_runs(gaps: np.ndarray, fading: float) -> np.ndarray:
    """The fading for (K19) from each site to the next: a constant, but for where a chain breaks."""
    return fading * (gaps < DISTANCES[FAR])


def _neighbours(
    own: Readings, theirs: _Consensus, unit: np.ndarray, fading: np.ndarray
) -> _Neighbours:
    say = own.reads / (1 + own.reads * (theirs.noise + _SCATTER)) * (theirs.reads > 0)
    residual = (own.level - theirs.mean) / np.sqrt(unit)
    squares = np.minimum(say * residual**2, _WORST_MISFIT)
    worth = theirs.reads / (1 + theirs.reads / _SITE_READS)
    terms = np.array([say, say * residual, say > 0, squares, worth, worth * theirs.mean])
    says, pulls, n_sites, misfits, worths, levels = around(terms, fading)
    return _Neighbours(
        drift=pulls / (says + _FOLLOWING_READS) / 2,
        unseen=_FOLLOWING_READS / (says + _FOLLOWING_READS),
        misfit=(misfits + 1) / (n_sites + 1),
        level=(levels + worth * theirs.mean) / (worths + worth + _TINY),
    )


def _consensus(cohort: Readings, relatives: Relatives, scale: Scale) -> _Consensus:
    """All is float32, so that the loop over sites is vectorised."""
    n_sites, weight = cohort.level.shape[1], relatives.weight.astype(np.float32)
    level, reads = map(np.ascontiguousarray, cohort)
    centre = np.zeros(n_sites, np.float32)
    sharpness = np.zeros(n_sites, np.float32)  # 0 at first, for a plain mean
    for turn in range(1 + _ROBUST_STEPS):
        sums = np.zeros((5, n_sites), np.float32)
        total, moment, variance, squares, count = sums
        _add_relatives(level, reads, relatives.rows, weight, centre, sharpness, *sums)
        centre = moment / (total + _TINY)
        sharpness = 1 / (np.maximum(scale.unit(centre), 0) + LEAST_UNIT)
        if turn == 0:
            mean, worth, noise = centre, total, variance / (total**2 + _TINY)
        if turn == 1:
            spread = (squares + 1) / (count + 1)
    return _Consensus(mean, centre, worth, noise, spread)


@loop
def _add_relatives(
    level: np.ndarray,
    reads: np.ndarray,
    rows: np.ndarray,
    weight: np.ndarray,
    centre: np.ndarray,
    sharpness: np.ndarray,
    total: np.ndarray,
    moment: np.ndarray,
    variance: np.ndarray,
    squares: np.ndarray,
    count: np.ndarray,
) -> None:
    one = np.float32(1)
    for r in range(len(rows)):
        other = rows[r]
        for i in range(len(centre)):
            precision = reads[other, i] / (one + _SCATTER * reads[other, i])
            distance = level[other, i] - centre[i]
            error = precision * sharpness[i] * distance * distance
            trust = one / (one + error / _OUTLIER)
            say = weight[r] * precision * trust * trust
            total[i] += say
            moment[i] += say * level[other, i]
            variance[i] += say * say / (reads[other, i] + _TINY)
            squares[i] += weight[r] * error * trust
            count[i] += weight[r] * np.float32(precision > 0)
