"""Fit the empirical ASM model by marginal likelihood, under weak and cautious priors."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from skmeth._kernels.asm.empirical import IS_ASM, Likelihood, Parameters
from skmeth._kernels.asm.states import JOINT, METHYLATED, UNMETHYLATED, Alleles
from skmeth._kernels.asm.truncation import Truncation
from skmeth._kernels.distributions import MAX_SIZE
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.numerics import maximise


class _Prior(NamedTuple):
    """A normal prior on the fitted scale, and bounds."""

    centre: np.ndarray
    sd: float
    low: np.ndarray
    high: np.ndarray


def _prior(scale: np.ufunc, sd: float, *rows: tuple[float, float, float]) -> _Prior:
    low, centre, high = scale(np.array(rows)).T
    return _Prior(centre, sd, low, high)


# Each row is (lowest, most likely, highest). With few SNPs these decide, so they expect noise.
_PRIORS = {
    "departures": _prior(
        np.log,
        1.0,
        (1e-4, 0.02, 0.3),
        (1e-4, 0.02, 0.3),
        (1e-4, 0.002, 0.2),
        (1e-4, 0.002, 0.1),
        (1e-5, 0.002, 0.1),
    ),
    # An allele share near one half would turn noise into ASM.
    "shares": _prior(logit, 0.7, (0.3, 0.5, 0.7), (0.8, 0.9, 0.99), (1e-4, 0.005, 0.2)),
    "overdispersions": _prior(logit, 1.0, (1e-4, 0.02, 0.3), (1e-4, 0.005, 0.3)),
    "sizes": _prior(np.log, 1.5, (0.1, 10, 1e4), (0.3, 10, 1e4)),
    "dose": _prior(np.log, 0.3, (0.3, 0.55, 1.0)),
    "spread": _prior(np.log, 1.0, (0.02, 0.6, 2.5)),
    "bends": _prior(np.positive, 0.5, (-2, 0, 2), (-2, 0, 2), (-3, 0, 3)),
}
_CONCORDANT = (JOINT == UNMETHYLATED).all(1) | (JOINT == METHYLATED).all(1)
_PSEUDO_SNPS = np.select([_CONCORDANT, IS_ASM], [10.0, 0.1], 0.02)
_CONTRAST_SD = 0.5  # how far a library's log(signal / background) is expected to stray
_PILOT_CELLS, _MIN_PILOT_SNPS = 12_000, 300


def learn(
    cells: Alleles, mixture: Mixture, overdispersed: bool, allele_fraction: float | None
) -> Parameters:
    """All parameters, starting from a mixture's fit."""
    prior = _libraries_prior(cells, mixture.means[-1] / mixture.means[0], mixture.weights[-1])
    prior["states"] = _Prior(np.log(_PSEUDO_SNPS), np.inf, np.full(16, -25), np.full(16, 25))
    prior |= _PRIORS
    if not overdispersed:
        prior["sizes"] = _fixed(np.log([MAX_SIZE / 100] * 2))
    if len(cells.total) == 1:  # one person has nobody to differ from
        centre, sd, low, high = prior["departures"]
        prior["departures"] = _Prior(centre, sd, low, np.r_[low[:3], high[3:]])
    if allele_fraction is not None:
        centre, sd, low, high = prior["shares"]
        given = (np.where([0, 1, 0], logit(allele_fraction), each) for each in (centre, low, high))
        prior["shares"] = _Prior(next(given), sd, *given)

    parameters = Parameters(**{name: each.centre for name, each in prior.items()})
    called = np.flatnonzero((cells.genotype >= 0).any(0))
    step = -(-len(called) // max(_PILOT_CELLS // len(cells.total), _MIN_PILOT_SNPS))
    pilot = Alleles(*(part[:, called[::step]] for part in cells))
    # Curvature depends on where the climb has got to, so it is gauged anew for each leg.
    for part, max_iter in ((pilot, 15), (pilot, 40), (cells, 60)):
        parameters = _climb(part, parameters, prior, max_iter)
    return parameters


def learn_libraries(cells: Alleles, fitted: Parameters) -> Parameters:
    """The background and signal of new samples, with all else as fitted."""
    contrast = np.mean(fitted.signal - fitted.background)
    methylated = (fitted.prior().sum(1) * (JOINT > 0).mean(1)).sum()
    prior = {name: _fixed(value) for name, value in fitted._asdict().items()}
    prior |= _libraries_prior(cells, 1 + np.exp(contrast), methylated)
    start = Parameters(**{name: each.centre for name, each in prior.items()})
    return _climb(cells, start, prior, 100, contrast)


def _fixed(value: np.ndarray) -> _Prior:
    return _Prior(value, np.inf, value, value)


def _libraries_prior(cells: Alleles, fold: float, methylated: float) -> dict[str, _Prior]:
    """Split each library's mean count by a rough fold enrichment and share of methylated cells."""
    called = cells.genotype >= 0
    capped = np.minimum(cells.total, 1 + np.quantile(cells.total[called], 0.99))
    mean = ((capped * called).sum(1) + 0.5) / (called.sum(1) + 1)
    gain = np.clip(fold - 1, 10, 1000)  # a mixture fitted after a filter finds far too little
    background = np.log(mean / (1 + gain * np.clip(methylated, 0.2, 0.8)))
    return {
        name: _Prior(centre, 2.0, centre - 10, centre + 6)
        for name, centre in (("background", background), ("signal", background + np.log(gain)))
    }


def _climb(
    cells: Alleles,
    start: Parameters,
    prior: dict[str, _Prior],
    max_iter: int,
    contrast: float | None = None,
) -> Parameters:
    likelihood, truncation = Likelihood(cells), Truncation(cells)
    ordered = [prior[name] for name in Parameters._fields]
    centre = np.concatenate([each.centre for each in ordered])
    precision = np.concatenate([np.full(len(each.centre), each.sd**-2.0) for each in ordered])
    bounds = np.concatenate([np.column_stack([each.low, each.high]) for each in ordered])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        at = start.like(flat)
        value, gradient = likelihood.gradient(at)
        if truncation.applies:
            correction, slope = truncation.gradient(at)
            value, gradient = value + correction, at.like(gradient.flat() + slope.flat())
        log_prevalence = at.states - np.logaddexp.reduce(at.states)
        stray = at.signal - at.background
        stray = (stray - (stray.mean() if contrast is None else contrast)) / _CONTRAST_SD
        gradient = gradient._replace(
            states=gradient.states + _PSEUDO_SNPS - _PSEUDO_SNPS.sum() * np.exp(log_prevalence),
            signal=gradient.signal - stray / _CONTRAST_SD,
            background=gradient.background + stray / _CONTRAST_SD,
        )
        value += _PSEUDO_SNPS @ log_prevalence - stray @ stray / 2
        value -= precision @ (flat - centre) ** 2 / 2
        return value, gradient.flat() - precision * (flat - centre)

    information = _information(cells, start).flat() + precision
    return start.like(
        maximise(objective, start.flat(), bounds, information, tol=0.25, max_iter=max_iter).x
    )


def _information(cells: Alleles, at: Parameters) -> Parameters:
    """Rough curvatures of the log-likelihood. They set the speed of the climb, not its end."""
    called = (cells.genotype >= 0).sum(1)
    n_snps, n_cells = cells.total.shape[1], called.sum()
    per_cell = np.exp([at.background, at.signal])
    per_cell = 0.4 * per_cell / (1 + per_cell / np.exp(at.sizes)[:, None])
    depth = per_cell[1].mean()
    prevalence = at.prior().sum(1)
    asm_cells = n_cells * prevalence[IS_ASM].sum()
    return Parameters(
        states=0.5 * n_snps * prevalence + 0.5,
        departures=0.1 * n_cells * np.exp(at.departures),
        shares=depth * np.array([0.1 * n_cells, 0.05 * asm_cells, n_cells * np.exp(at.shares[2])]),
        overdispersions=n_cells * np.array([0.005, 0.002]),
        sizes=0.1 * n_cells * (per_cell.mean(1) / 0.4 / np.exp(at.sizes)) ** 2,
        dose=np.array([0.5 * asm_cells * depth]),
        spread=0.5 * n_snps / (1 + 1 / (np.exp(2 * at.spread) * depth * len(called))) ** 2,
        bends=n_snps * np.array([0.03, 0.01, prevalence[IS_ASM].sum()]),
        background=0.5 * called * per_cell[0],
        signal=0.5 * called * per_cell[1],
    )
