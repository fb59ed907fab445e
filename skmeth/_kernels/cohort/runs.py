"""Give a sample back its own level, over runs of sites where it clearly departs: (K27), (K28).

A posterior mean is drawn towards the relatives at every site, and that does not average out.
"""

import numpy as np

from skmeth._kernels.cohort.clues import LEAST_UNIT, Clues, along_runs
from skmeth._kernels.cohort.evidence import Evidence, Scale, node_levels
from skmeth._kernels.fading import around

_TEST_FADING = 0.9  # from site to site
_MEND_FADING = 0.7  # shorter, so that the ends of a run are mended too
_CHANCE = 1.5  # the least squared z at which mending starts
_USUAL = 0.7  # the share of a sample's sites that are never mended
_CLEAR = 6.0  # times the start: where mending is full
_STEPS = 3
_TEST_READS, _MEND_READS = 20.0, 5.0  # at most what a site is worth
_PRIOR_READS = 2.0  # that say that nothing needs mending
_LEAST_NOISE = 0.002  # of a read
_MAX_MOVE = 2.0  # posterior SDs in a step
_MAX_LOG_FACTOR = 3.0
_TINY = 1e-12


def departures(evidence: Evidence, clues: Clues, gaps: np.ndarray, scale: Scale) -> np.ndarray:
    """(K27): by site, the squared z of the sample's difference from its relatives around it."""
    own, reads = evidence.readings.level, evidence.readings.reads * clues.known
    mean = np.einsum("iq,iq->i", evidence.posterior, node_levels(evidence.window))
    unit = np.abs(scale.unit((mean + clues.level) / 2)) + _LEAST_NOISE
    say = reads / (1 + reads / _TEST_READS) / np.sqrt(unit + LEAST_UNIT)
    fading = along_runs(gaps, _TEST_FADING)
    difference = _with_neighbours([say * (own - clues.level)], fading)
    noise = _with_neighbours([say**2 * unit * (1 / (reads + _TINY) + clues.noise)], fading**2)
    return (difference**2 / (noise + _TINY))[0]


def usual_departure(squared_z: np.ndarray) -> float:
    """Where mending starts (K27), from a sample's covered sites.

    A sample that departs everywhere takes little from its relatives, and has nothing to mend.
    """
    return max(float(np.quantile(squared_z, _USUAL)), _CHANCE) if len(squared_z) else _CHANCE


def keep_departures(
    mass: np.ndarray, evidence: Evidence, clues: Clues, gaps: np.ndarray, scale: Scale, usual: float
) -> None:
    """Tilt one sample's sites x nodes masses in place, by (K28)."""
    own, reads = evidence.readings
    reads = reads * clues.known
    levels = node_levels(evidence.window)
    mean, variance = _moments(mass, levels)
    gate = np.clip((departures(evidence, clues, gaps, scale) / usual - 1) / (_CLEAR - 1), 0, 1)

    sites = np.flatnonzero(gate)
    levels, tilted = levels[sites], mass[sites]
    say = reads / (1 + reads / _MEND_READS)
    for _ in range(_STEPS):
        terms = [say * (own - mean), say * variance, say]
        missing, room, says = _with_neighbours(terms, along_runs(gaps, _MEND_FADING))[:, sites]
        slope = gate[sites] * missing / (room + _TINY) * says / (says + _PRIOR_READS)
        limit = _MAX_MOVE / np.sqrt(variance[sites] + _TINY)
        slope = np.clip(slope, -limit, limit).astype(np.float32)
        log_factor = slope[:, None] * (levels - mean[sites, None])
        tilted *= np.exp(np.clip(log_factor, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR))
        tilted /= tilted.sum(1, keepdims=True)
        mean[sites], variance[sites] = _moments(tilted, levels)
    mass[sites] = tilted


def _with_neighbours(terms: list[np.ndarray], fading: np.ndarray) -> np.ndarray:
    rows = np.array(terms, float)
    return rows + around(rows, fading)


def _moments(mass: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = np.einsum("iq,iq->i", mass, levels)
    return mean, np.einsum("iq,iq->i", mass, (levels - mean[:, None]) ** 2)
