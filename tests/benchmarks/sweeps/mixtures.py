"""The default mixtures beside a plain threshold, in and far outside their assumptions."""

from typing import NamedTuple

import numpy as np
from anndata import AnnData

import skmeth


class Regime(NamedTuple):
    """Enrichment and noise are log-normal, which neither mixture assumes."""

    depth: float = 20  # reads in a methylated window of a typical library
    n_samples: int = 4
    methylated: float | tuple[float, ...] = 0.3  # the share of windows, or each library's
    fold: float = 10
    effect_sd: float = 0.4  # of log enrichment among windows
    gaps: float = 0.0  # the share of windows where no read maps
    pile_ups: float = 0.0  # the share with 300 times the reads

    def __str__(self):
        changed = {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}
        return ", ".join(f"{key} {value}" for key, value in changed.items()) or "standard"


DEPTHS = [Regime(depth) for depth in (0.5, 2, 5, 20, 200, 10_000)]
OTHERS = [
    *(Regime(n_samples=n) for n in (1, 200)),
    *(Regime(depth, methylated=p) for p in (0.01, 0.1, 0.8, 0.95) for depth in (2, 20, 10_000)),
    *(Regime(fold=fold) for fold in (3, 1000)),
    Regime(fold=1000, methylated=0.8),
    *(Regime(effect_sd=sd) for sd in (0, 1)),
    Regime(100, gaps=0.3),
    Regime(pile_ups=0.003),
    Regime(methylated=(0.02, 0.2, 0.5, 0.8)),
    Regime(methylated=(0, 0.3, 0.3, 0.3)),
    Regime(methylated=0),
]


def simulate(regime, rng, n_sites=10_000):
    shape = regime.n_samples, n_sites
    mappable = rng.random(n_sites) >= regime.gaps
    truth = mappable & (rng.random(shape) < np.reshape(regime.methylated, (-1, 1)))
    rate = np.where(truth, rng.lognormal(0, regime.effect_sd, n_sites), 1 / regime.fold)
    rate *= mappable * np.where(rng.random(n_sites) < regime.pile_ups, 300, 1)
    sizes = np.geomspace(0.5, 2, regime.n_samples + 2)[1:-1, None]
    return AnnData(rng.poisson(regime.depth * sizes * rate * rng.lognormal(0, 0.25, shape))), truth


def plain_threshold(reads):
    """More reads than the library's mean."""
    return reads > reads.mean(1, keepdims=True)


def best_threshold_error(reads, truth):
    """That of a threshold for each library that was chosen with the truth in hand."""
    errors = []
    for counts, known in zip(reads, truth, strict=True):
        _, rank = np.unique(counts, return_inverse=True)
        gained = np.cumsum(np.bincount(rank, 2.0 * known - 1)[::-1])
        errors.append((known.sum() - max(gained.max(), 0)) / len(known))
    return float(np.mean(errors))


def errors(regime, seed, n_sites=10_000):
    """The share of cells that each method gets wrong."""
    windows, truth = simulate(regime, np.random.default_rng(seed), n_sites)
    calls = {
        "NBMixture": skmeth.NBMixture().fit(windows).predict(windows),
        "PoissonMixture": skmeth.PoissonMixture().fit(windows).predict(windows),
        "above the mean": plain_threshold(windows.X),
    }
    wrong = {name: float((called != truth).mean()) for name, called in calls.items()}
    return wrong | {"best threshold": best_threshold_error(windows.X, truth)}


def mixtures():
    for regime in DEPTHS + OTHERS:
        yield {"regime": str(regime), **errors(regime, 100)}


TABLES = [mixtures]
