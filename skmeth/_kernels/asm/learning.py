"""Fit the empirical model by marginal likelihood, under the weak and cautious priors of (A20)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import special
from scipy.special import logit

from skmeth._kernels.asm import catalogue, dna, states
from skmeth._kernels.asm.likelihood import EmpiricalModel, Likelihood, Mapper
from skmeth._kernels.asm.parameters import Parameters
from skmeth._kernels.asm.people import lists_heterozygotes
from skmeth._kernels.asm.states import HET, Alleles
from skmeth._kernels.asm.truncation import Truncation
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.numerics import Maximum, maximise


class _Prior(NamedTuple):
    """A normal prior on the fitted scale, and bounds."""

    low: np.ndarray
    centre: np.ndarray
    high: np.ndarray
    sd: float

    @classmethod
    def of(cls, scale: np.ufunc, sd: float, *rows: tuple[float, float, float]) -> Self:
        """Each row is (lowest, most likely, highest)."""
        low, centre, high = scale(np.array(rows)).T
        return cls(low, centre, high, sd)

    @classmethod
    def around(cls, centre: np.ndarray, reach: float, sd: float = np.inf) -> Self:
        return cls(centre - reach, centre, centre + reach, sd)

    def fixed(self, which: int | slice = slice(None)) -> Self:
        low, high = self.low.copy(), self.high.copy()
        low[which] = high[which] = self.centre[which]
        return self._replace(low=low, high=high)


def _pseudo_snps() -> np.ndarray:
    joint = [tuple(pattern) for pattern in states.JOINT]
    pseudo = np.full(catalogue.N_KINDS, 0.02)
    pseudo[catalogue.PLAIN] = 10
    pseudo[[joint.index(states.REF_ASM), joint.index(states.ALT_ASM)]] = 0.1
    pseudo[[catalogue.VARIABLE, catalogue.NUDGED]] = 0.2
    return pseudo


# With few SNPs the priors decide, so they expect noise.
_PSEUDO_SNPS = _pseudo_snps()
_PRIORS = {
    "kinds": _Prior.around(np.log(_PSEUDO_SNPS), 25),
    "strengths": _Prior.around(np.log([1, 2, 3, 4, 3, 2]), 10, sd=1.5),
    "grading": _Prior.around(np.zeros(2), 10, sd=1.0),
    "wrong": _Prior.of(logit, 1.0, (1e-4, 0.002, 0.2), (1e-5, 0.002, 0.2)),
    "switched_on": _Prior.of(logit, 0.7, (0.02, 0.5, 0.98)),
    "shares": _Prior.of(logit, 0.7, (0.3, 0.5, 0.7), (1e-4, 0.003, 0.2)),
    "error_noise": _Prior.of(logit, 1.0, (1e-4, 0.003, 0.3)),
    "sizes": _Prior.of(np.log, 1.5, (0.1, 10, 1e4), (0.3, 10, 1e4)),
    "doses": _Prior.of(np.log, 0.3, (0.3, 0.55, 1.0), (0.3, 0.65, 1.0)),
    "spread": _Prior.of(np.log, 1.0, (0.02, 0.6, 2.5)),
    "bends": _Prior.around(np.zeros(3), 3, sd=0.5),
}
_NOISE, _DEPARTURE = logit([0.02, 0.04])
_NOISE_RANGE = logit([1e-4, 0.3])
# People scatter about `typical` as Student's t, so that an input or a tumour can lie far out.
_SCATTER, _SCATTER_DF = np.array([[0.5], [0.3], [0.7]]), 3

_PILOT_CELLS, _MIN_PILOT_SNPS = 12_000, 300
_PILOT_STEPS, _MAX_CLIMB_STEPS = (15, 40), 300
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
    model: EmpiricalModel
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
    gain = np.clip(mixture.means[-1] / mixture.means[0] - 1, 10, 1000)  # a filter leaves too little
    typical = np.array([np.log(gain), _NOISE, _DEPARTURE])
    priors = _PRIORS | _person_priors(cells, typical, mixture.weights[-1])
    priors["typical"] = _Prior.around(typical, 10, sd=1.0)
    if not overdispersed:
        priors["sizes"] = _Prior.around(priors["sizes"].high, 0)
    if allele_fraction is not None:
        priors["strengths"] = priors["strengths"].fixed()
    # Without homozygotes to show their errors, a false heterozygote could pass for any strong ASM.
    if lists_heterozygotes(cells.genotype):
        for name in ("wrong", "shares", "error_noise"):
            priors[name] = priors[name].fixed(-1)
    if np.count_nonzero(cells.genotype >= 0, axis=0).max() == 1:  # nobody has anyone to differ from
        priors["departure"] = priors["departure"].fixed()

    model = EmpiricalModel(_field(priors, "centre"), allele_fraction)
    called = np.flatnonzero((cells.genotype >= 0).any(0))
    n_pilot = max(_PILOT_CELLS // len(cells.total), _MIN_PILOT_SNPS)
    pilot = cells.take(called[:: -(-len(called) // n_pilot)])
    # Curvature depends on where the climb has got to, so it is gauged anew for each leg.
    for max_iter in _PILOT_STEPS:
        model = _climb(pilot, None, model, priors, max_iter, mapper).model
    return _climb(cells, _thinning(cells, model), model, priors, _MAX_CLIMB_STEPS, mapper)


def learn_people(cells: Alleles, fitted: EmpiricalModel, mapper: Mapper = map) -> Fit:
    """The parameters of new people x SNPs, with all else as fitted: (A20)."""
    at = fitted.parameters
    methylated = at.state_weights() @ (catalogue.DOSE[catalogue.CELLS] != catalogue.OFF).mean(1)
    priors = {name: _Prior.around(value, 0) for name, value in at._asdict().items()}
    priors |= _person_priors(cells, at.typical, methylated)
    start = fitted._replace(parameters=_field(priors, "centre"))
    return _climb(cells, _thinning(cells, start), start, priors, _MAX_CLIMB_STEPS, mapper)


def _thinning(cells: Alleles, model: EmpiricalModel) -> np.ndarray | None:
    """Weights by SNP, most of them 0, that spend the climb on the SNPs that may be unusual."""
    n_snps = cells.total.shape[1]
    if n_snps <= _PLAIN_SNPS:
        return None
    _, by_state = Likelihood(cells, model.allele_fraction).posterior(model.parameters)
    unusual = by_state @ ~catalogue.IS_PLAIN
    chance = np.minimum(_PLAIN_SNPS / n_snps + unusual / _TELLING, 1)
    # A systematic sample along the SNPs by depth, which makes its depths those of the whole.
    order = np.argsort(cells.total.sum(0), kind="stable")
    weights = np.empty(n_snps)
    weights[order] = np.diff(np.rint(np.cumsum(chance[order])), prepend=0) / chance[order]
    return weights


def _field(priors: dict[str, _Prior], name: str) -> Parameters:
    return Parameters(**{key: getattr(prior, name) for key, prior in priors.items()})


def _person_priors(cells: Alleles, typical: np.ndarray, methylated: float) -> dict[str, _Prior]:
    """Split each person's mean count by a rough gain and share of methylated cells."""
    log_gain, noise, departure = typical
    gain = np.exp(log_gain)
    called = cells.genotype >= 0
    capped = np.minimum(cells.total, 1 + np.quantile(cells.total[called], 0.99)) * called
    n_called = called.sum(1) + 1
    mean = (capped.sum(1) + 0.5) / n_called
    methylated = np.clip(methylated, 0.2, 0.8)
    # Enrichment makes counts uneven, so a person with even ones starts with little signal.
    unevenness = np.maximum((capped * (capped - 1)).sum(1) / n_called / mean**2 - 1, 0) + 0.01
    enriched = gain * methylated / (1 + gain * methylated) * np.sqrt(unevenness / unevenness.max())
    each = np.ones(len(mean))
    low, high = _NOISE_RANGE
    return {
        "background": _Prior.around(np.log(mean * (1 - enriched)), 12, sd=2.0),
        "signal": _Prior.around(np.log(mean * enriched / methylated), 12, sd=2.0),
        "noise": _Prior(low * each, np.clip(noise, low, high) * each, high * each, np.inf),
        "departure": _Prior.around(departure * each, 12),
    }


def _shared_prior(at: Parameters) -> tuple[float, Parameters]:
    """The log prior of the kinds, and of the people about the typical one; with its gradient."""
    log_kinds = special.log_softmax(at.kinds)
    own = np.array([at.signal - at.background, at.noise, at.departure])
    stray = (own - at.typical[:, None]) / _SCATTER
    value = _PSEUDO_SNPS @ log_kinds
    value -= (_SCATTER_DF + 1) / 2 * np.log1p(stray**2 / _SCATTER_DF).sum()
    pull = (_SCATTER_DF + 1) * stray / (_SCATTER_DF + stray**2) / _SCATTER
    return value, at.like(np.zeros_like(at.flat()))._replace(
        kinds=_PSEUDO_SNPS - _PSEUDO_SNPS.sum() * np.exp(log_kinds),
        typical=pull.sum(1),
        background=pull[0],
        signal=-pull[0],
        noise=-pull[1],
        departure=-pull[2],
    )


def _climb(
    cells: Alleles,
    weights: np.ndarray | None,
    start: EmpiricalModel,
    priors: dict[str, _Prior],
    max_iter: int,
    mapper: Mapper,
) -> Fit:
    shape = start.parameters
    centre = _field(priors, "centre").flat()
    precision = np.concatenate(
        [np.full(len(priors[name].centre), priors[name].sd ** -2.0) for name in shape._fields]
    )
    weights = np.ones(cells.total.shape[1]) if weights is None else weights
    kept = np.flatnonzero(weights)
    likelihood = Likelihood(cells.take(kept), start.allele_fraction, weights[kept])
    terms: list[Callable[[Parameters], tuple[float, Parameters]]]
    terms = [partial(likelihood.gradient, mapper=mapper), _shared_prior]
    truncation = Truncation(cells)
    if truncation.applies:
        terms.append(truncation.gradient)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value = -precision @ (flat - centre) ** 2 / 2
        gradient = -precision * (flat - centre)
        for term in terms:
            part, slope = term(shape.like(flat))
            value, gradient = value + part, gradient + slope.flat()
        return value, gradient

    found = maximise(
        objective,
        shape.flat(),
        np.column_stack([_field(priors, end).flat() for end in ("low", "high")]),
        _information(cells, shape).flat() + precision,
        tol=0.25,
        min_gain=0.02,
        max_iter=max_iter,
    )
    model = start._replace(parameters=shape.like(found.x))
    return Fit(model, _problems(found, shape, cells))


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
    """Rough curvatures of the log-likelihood. They set the speed of the climb, not its end."""
    called = (cells.genotype >= 0).sum(1)
    n_snps, n_cells = cells.total.shape[1], called.sum()
    per_cell = np.exp([at.background, at.signal])
    per_cell = 0.4 * per_cell / (1 + per_cell / np.exp(at.sizes)[:, None])
    depth = per_cell[1].mean()
    kinds = special.softmax(at.kinds)
    prevalence = at.state_weights() @ catalogue.IS_ASM
    departs = special.expit(at.departure)
    return Parameters(
        kinds=0.5 * n_snps * kinds + 0.5,
        strengths=0.2 * n_snps * prevalence * special.softmax(at.strengths),
        grading=np.full(2, 0.05 * n_snps * prevalence),
        wrong=0.1 * n_cells * special.expit(at.wrong),
        switched_on=np.array([0.05 * called @ departs]),
        shares=depth * n_cells * np.array([0.1, np.exp(at.shares[1])]),
        error_noise=np.array([0.002 * n_cells]),
        sizes=0.1 * n_cells * (per_cell.mean(1) / 0.4 / np.exp(at.sizes)) ** 2,
        doses=n_cells * prevalence * depth * np.array([0.5, 0.1]),
        spread=0.5 * n_snps / (1 + 1 / (np.exp(2 * at.spread) * depth * len(called))) ** 2,
        bends=n_snps * np.array([0.03, 0.01, prevalence]),
        typical=len(called) / _SCATTER[:, 0] ** 2,
        background=0.5 * called * per_cell[0] + 2,
        signal=0.5 * called * per_cell[1] + 2,
        noise=0.1 * called / (1 + 0.4 / np.exp(at.noise + at.signal)) ** 2 + 10,
        departure=0.1 * called * departs * (1 - departs) + 1,
    )
