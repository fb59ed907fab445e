"""Fit the empirical model by marginal likelihood: the climb to the top of (A20)."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.asm import catalogue, dna
from skmeth._kernels.asm.likelihood import Likelihood, Mapper
from skmeth._kernels.asm.parameters import Parameters
from skmeth._kernels.asm.priors import (
    SCATTER,
    Prior,
    Priors,
    all_priors,
    gather,
    new_people_priors,
    shared_prior,
)
from skmeth._kernels.asm.states import HET, Alleles
from skmeth._kernels.asm.truncation import Truncation
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.numerics import Maximum, maximise

_Term = Callable[[Parameters], tuple[float, Parameters]]  # a value, and its gradient


# More people pin a SNP's enrichment far more finely than its nodes are spaced. A climb would spend
# its steps on fitting the nodes to the SNPs, so their distribution is learned from this many.
_PANEL_PEOPLE = 50
_LEAST_SIGNAL = 0.1  # of its reads, in the start of a library that shows none
_PILOT_CELLS = 12_000
_PILOT_STEPS, _MAX_CLIMB_STEPS = (15, 40), 300
_TOLERANCE = 0.15  # standard errors
_MIN_GAIN, _MIN_GAIN_A_PERSON = 0.02, 0.004  # nats a step; each person brings four parameters
_PLAIN_SNPS = 6000  # enough to pin the parameters that every SNP speaks of
_TELLING = 0.05  # the chance of being other than plain, from which a SNP is always learned from

# On these upper bounds the data lie outside the model. The others are models in their own right.
_TROUBLE = {
    "wrong": "A fifth or more of the genotypes look wrong: check for swapped samples.",
    "shares": "Reads lean to one allele throughout: check REF, ALT and the genotypes.",
    "noise": "Allele shares are too noisy for the model: remove duplicates.",
    "spread": "Sites differ more in depth than the model allows: mask the repeats.",
}
_MAX_LEAN = 0.2  # of heterozygotes as a whole: the bound on the bias, which ASM could stand in for


class Fit(NamedTuple):
    parameters: Parameters
    problems: list[str]


def learn(
    cells: Alleles,
    mixture: Mixture,
    allele_fraction: float | None,
    *,
    overdispersed: bool,
    mapper: Mapper = map,
) -> Fit:
    """All parameters, from people x SNPs, starting from a mixture's fit: (A20)."""
    priors_of = partial(all_priors, mixture, allele_fraction, overdispersed=overdispersed)
    return _Climber(allele_fraction, mapper).fit(cells, priors_of, _PILOT_STEPS)


def learn_people(
    cells: Alleles, fitted: Parameters, allele_fraction: float | None, mapper: Mapper = map
) -> Fit:
    """The parameters of new people x SNPs, with all else as fitted: (A20)."""
    priors_of = partial(new_people_priors, fitted)
    return _Climber(allele_fraction, mapper).fit(cells, priors_of, pilot_steps=())


def _panel(cells: Alleles) -> np.ndarray:
    """Some people, evenly spaced by how much they have to say."""
    ranked = np.argsort(((cells.total + 1) * (cells.genotype >= 0)).sum(1), kind="stable")
    return ranked[np.linspace(0, len(ranked) - 1, _PANEL_PEOPLE).astype(int)]


def _extend(at: Parameters, panel: np.ndarray, cells: Alleles, plain: np.ndarray) -> Parameters:
    """From the fit of a panel to a start for all people, by their reads at its ``plain`` SNPs."""
    called = cells.genotype >= 0
    off, on = (((cells.total * called) @ plain + 1) / (called @ plain + 1)).T
    background, signal = np.log([off, np.maximum(on - off, _LEAST_SIGNAL * on)])
    _, noise, departure = at.typical
    return at._replace(
        background=background + np.median(at.background - background[panel]),
        signal=signal + np.median(at.signal - signal[panel]),
        noise=np.full(len(called), noise),
        departure=np.full(len(called), departure),
    )


def _plain_chances(cells: Alleles, at: Parameters, allele_fraction: float | None) -> np.ndarray:
    """SNPs x 2: the posterior that everyone is unmethylated, and that everyone is methylated."""
    likelihood = Likelihood(cells, allele_fraction)
    _, by_state = likelihood.posterior(at)
    return (by_state @ catalogue.OF_KIND[:, catalogue.PLAIN])[likelihood.pattern]


def _thinning(cells: Alleles, at: Parameters, allele_fraction: float | None) -> np.ndarray | None:
    """Weights by SNP, most of them 0, that spend the climb on the SNPs that may be unusual."""
    n_snps = cells.total.shape[1]
    if n_snps <= _PLAIN_SNPS:
        return None
    unusual = 1 - _plain_chances(cells, at, allele_fraction).sum(1)
    chance = np.minimum(_PLAIN_SNPS / n_snps + unusual / _TELLING, 1)
    # A systematic sample along the SNPs by depth, which makes its depths those of the whole.
    order = np.argsort(cells.total.sum(0), kind="stable")
    weights = np.empty(n_snps)
    weights[order] = np.diff(np.rint(np.cumsum(chance[order])), prepend=0) / chance[order]
    return weights


class _Climber(NamedTuple):
    allele_fraction: float | None
    mapper: Mapper

    def fit(
        self,
        cells: Alleles,
        priors_of: Callable[[Alleles], Priors],
        pilot_steps: tuple[int, ...],
    ) -> Fit:
        """Find a start from some of the people or some of the SNPs, and climb from there."""
        priors = priors_of(cells)
        terms: list[_Term] = []
        if len(cells.total) > _PANEL_PEOPLE:
            panel = _panel(cells)
            some = cells.of_people(panel)
            at = self.fit(some, priors_of, pilot_steps).parameters
            at = _extend(at, panel, cells, _plain_chances(some, at, self.allele_fraction))
            priors |= {name: Prior.around(getattr(at, name), 0) for name in ("spread", "bends")}
            terms.append(partial(_anchor, at.signal, _information(cells, at).signal))
        else:
            at = gather(priors, "centre")
            called = np.flatnonzero((cells.genotype >= 0).any(0))
            pilot = cells.take(called[:: math.ceil(len(called) * len(cells.total) / _PILOT_CELLS)])
            # Curvature depends on where the climb has got to, so it is gauged anew for each leg.
            for max_iter in pilot_steps:
                at = _climb(pilot, self._terms(pilot, None), at, priors, max_iter).parameters
        terms += self._terms(cells, _thinning(cells, at, self.allele_fraction))
        return _climb(cells, terms, at, priors, _MAX_CLIMB_STEPS)

    def _terms(self, cells: Alleles, weights: np.ndarray | None) -> list[_Term]:
        """Those of (A20), but for the normal priors."""
        weights = np.ones(cells.total.shape[1]) if weights is None else weights
        kept = np.flatnonzero(weights)
        likelihood = Likelihood(cells.take(kept), self.allele_fraction, weights[kept])
        terms: list[_Term] = [partial(likelihood.gradient, mapper=self.mapper), shared_prior]
        truncation = Truncation(cells)
        return [*terms, truncation.gradient] if truncation.applies else terms


def _anchor(
    signal: np.ndarray, information: np.ndarray, at: Parameters
) -> tuple[float, Parameters]:
    """Hold the mean signal near its start, as to move it is to move every node."""
    shift = np.average(at.signal - signal, weights=information)
    return -information.sum() * shift**2 / 2, at.zeros()._replace(signal=-information * shift)


def _climb(
    cells: Alleles, terms: list[_Term], start: Parameters, priors: Priors, max_iter: int
) -> Fit:
    centre = gather(priors, "centre").flat()
    precision = np.concatenate(
        [np.full(len(priors[name].centre), priors[name].sd ** -2.0) for name in start._fields]
    )

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        at = start.like(flat)
        value = -precision @ (flat - centre) ** 2 / 2
        gradient = -precision * (flat - centre)
        for term in terms:
            part, slope = term(at)
            value, gradient = value + part, gradient + slope.flat()
        return value, gradient

    found = maximise(
        objective,
        start.flat(),
        np.column_stack([gather(priors, end).flat() for end in ("low", "high")]),
        _information(cells, start).flat() + precision,
        tol=_TOLERANCE,
        min_gain=max(_MIN_GAIN, _MIN_GAIN_A_PERSON * len(cells.total)),
        max_iter=max_iter,
    )
    return Fit(start.like(found.x), _problems(found, start, cells))


def _problems(found: Maximum, shape: Parameters, cells: Alleles) -> list[str]:
    troubled = {name: ends.any() for name, ends in shape.like(found.at_upper)._asdict().items()}
    seen = (cells.genotype == HET) & (cells.total > 0)
    lean = cells.alt[seen] / cells.total[seen] - special.expit(dna.decode(cells.dna[seen])[0])
    troubled["shares"] |= abs(lean.sum()) > _MAX_LEAN * len(lean) + 2 * np.sqrt(len(lean))
    problems = [text for name, text in _TROUBLE.items() if troubled[name]]
    if not found.converged:
        problems.append(f"It stopped after {found.n_iter} steps, so probabilities are rough.")
    return problems


def _information(cells: Alleles, at: Parameters) -> Parameters:
    """Rough curvatures of the log-likelihood. They set the speed of the climb, not its end.

    The factors match finite differences on simulations of 4 to 400 people, within a few fold.
    """
    called = (cells.genotype >= 0).sum(1)
    n_snps, n_cells = cells.total.shape[1], called.sum()
    per_cell = np.exp([at.background, at.signal])
    per_cell = 0.4 * per_cell / (1 + per_cell / np.exp(at.sizes)[:, None])
    depth = per_cell[1].mean()
    kinds = special.softmax(at.kinds)
    prevalence = at.state_weights() @ catalogue.IS_ASM
    departs = special.expit(at.departure)
    background = 1.4 * called * per_cell[0] + 2
    signal = 0.9 * called * per_cell[1] + 2
    # Many people pin a SNP to one node, and the spread then moves their means as the signal does.
    spread = np.exp(2 * at.spread)
    by_spread = n_snps / (1 + 1 / (spread * depth * len(called))) ** 2 + 0.2 * spread * signal.sum()
    return Parameters(
        kinds=0.5 * n_snps * kinds + 0.5,
        strengths=0.2 * n_snps * prevalence * special.softmax(at.strengths),
        grading=np.full(2, 0.05 * n_snps * prevalence),
        wrong=n_cells * special.expit(at.wrong) * [0.15, 0.25],
        switched_on=np.array([0.1 * called @ departs]),
        shares=depth * n_cells * np.array([0.3, 3 * np.exp(at.shares[1])]),
        error_noise=np.array([0.0002 * n_cells]),
        sizes=n_cells * (0.2 * (per_cell.mean(1) / 0.4 / np.exp(at.sizes)) ** 2 + [0.002, 0]),
        doses=n_cells * prevalence * depth * np.array([0.25, 0.01]),
        spread=by_spread,
        bends=n_snps * at.bend_variances() * [0.4, 0.4, prevalence],
        typical=len(called) / SCATTER[:, 0] ** 2,
        background=background,
        signal=signal,
        noise=0.06 * called / (1 + 0.4 / np.exp(at.noise + at.signal)) ** 2 + 10,
        departure=0.35 * called * departs * (1 - departs) + 2,
    )
