"""The weak and cautious priors of (A20), and the bounds on the empirical model's parameters."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special
from scipy.special import logit

from skmeth._kernels.asm import catalogue, states
from skmeth._kernels.asm.parameters import Parameters
from skmeth._kernels.asm.people import lists_heterozygotes
from skmeth._kernels.asm.states import USUAL_NOISE, Alleles
from skmeth._kernels.mixture import Mixture


class Prior(NamedTuple):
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


Priors = dict[str, Prior]  # by the name of the parameter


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
    "kinds": Prior.around(np.log(_PSEUDO_SNPS), 25),
    "strengths": Prior.around(np.log([1, 2, 3, 4, 3, 2]), 10, sd=1.5),
    "grading": Prior.around(np.zeros(2), 10, sd=1.0),
    "wrong": Prior.of(logit, 1.0, (1e-4, 0.002, 0.2), (1e-5, 0.002, 0.2)),
    "switched_on": Prior.of(logit, 0.7, (0.02, 0.5, 0.98)),
    "shares": Prior.of(logit, 0.7, (0.3, 0.5, 0.7), (1e-4, 0.003, 0.2)),
    "error_noise": Prior.of(logit, 1.0, (1e-4, 0.003, 0.3)),
    "sizes": Prior.of(np.log, 1.5, (0.1, 10, 1e4), (0.3, 10, 1e4)),
    "doses": Prior.of(np.log, 0.3, (0.3, 0.55, 1.0), (0.3, 0.65, 1.0)),
    "spread": Prior.of(np.log, 1.0, (0.02, 0.6, 2.5)),
    "bends": Prior.around(np.zeros(3), 3, sd=0.5),
}
_NOISE, _DEPARTURE = logit([USUAL_NOISE, 0.04])
_NOISE_RANGE = logit([1e-4, 0.3])
# People scatter about `typical` as Student's t, so that an input or a tumour can lie far out.
SCATTER, _SCATTER_DF = np.array([[0.5], [0.3], [0.7]]), 3


def all_priors(
    mixture: Mixture, allele_fraction: float | None, cells: Alleles, *, overdispersed: bool
) -> Priors:
    """Those of (A20), for people x SNPs and a mixture's fit to them."""
    gain = np.clip(mixture.means[-1] / mixture.means[0] - 1, 10, 1000)  # a filter leaves too little
    typical = np.array([np.log(gain), _NOISE, _DEPARTURE])
    priors = _PRIORS | _person_priors(cells, typical, mixture.weights[-1])
    priors["typical"] = Prior.around(typical, 10, sd=1.0)
    if not overdispersed:
        priors["sizes"] = Prior.around(priors["sizes"].high, 0)
    if allele_fraction is not None:
        priors["strengths"] = priors["strengths"].fixed()
    # Without homozygotes to show their errors, a false heterozygote could pass for any strong ASM.
    if lists_heterozygotes(cells.genotype):
        for name in ("wrong", "shares", "error_noise"):
            priors[name] = priors[name].fixed(-1)
    if np.count_nonzero(cells.genotype >= 0, axis=0).max() == 1:  # nobody has anyone to differ from
        priors["departure"] = priors["departure"].fixed()
    return priors


def new_people_priors(fitted: Parameters, cells: Alleles) -> Priors:
    """Those of (A20) for the people's own parameters. All others are held as fitted."""
    methylated = fitted.state_weights() @ (catalogue.DOSE[catalogue.CELLS] != catalogue.OFF).mean(1)
    held = {name: Prior.around(value, 0) for name, value in fitted._asdict().items()}
    return held | _person_priors(cells, fitted.typical, methylated)


def gather(priors: Priors, name: str) -> Parameters:
    """One field of every prior of (A20): "low", "centre" or "high"."""
    return Parameters(**{key: getattr(prior, name) for key, prior in priors.items()})


def _person_priors(cells: Alleles, typical: np.ndarray, methylated: float) -> Priors:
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
        "background": Prior.around(np.log(mean * (1 - enriched)), 12, sd=2.0),
        "signal": Prior.around(np.log(mean * enriched / methylated), 12, sd=2.0),
        "noise": Prior(low * each, np.clip(noise, low, high) * each, high * each, np.inf),
        "departure": Prior.around(departure * each, 12),
    }


def shared_prior(at: Parameters) -> tuple[float, Parameters]:
    """The log prior of the kinds, and of the people about the typical one: (A20).

    With its gradient.
    """
    log_kinds = special.log_softmax(at.kinds)
    own = np.array([at.signal - at.background, at.noise, at.departure])
    stray = (own - at.typical[:, None]) / SCATTER
    value = _PSEUDO_SNPS @ log_kinds
    value -= (_SCATTER_DF + 1) / 2 * np.log1p(stray**2 / _SCATTER_DF).sum()
    pull = (_SCATTER_DF + 1) * stray / (_SCATTER_DF + stray**2) / SCATTER
    return value, at.zeros()._replace(
        kinds=_PSEUDO_SNPS - _PSEUDO_SNPS.sum() * np.exp(log_kinds),
        typical=pull.sum(1),
        background=pull[0],
        signal=-pull[0],
        noise=-pull[1],
        departure=-pull[2],
    )
