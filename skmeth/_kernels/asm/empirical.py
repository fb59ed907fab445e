"""The empirical model at its fitted parameters, and the probability of ASM."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from skmeth._kernels.asm import catalogue, states
from skmeth._kernels.asm.learning import learn_people
from skmeth._kernels.asm.likelihood import Likelihood, Mapper
from skmeth._kernels.asm.parameters import Parameters
from skmeth._kernels.asm.states import HET, Alleles, Posterior

_IN_SOME = catalogue.OF_KIND[:, catalogue.IN_SOME]
_VARIABLE = catalogue.OF_KIND[:, catalogue.VARIABLE]


class EmpiricalModel(NamedTuple):
    parameters: Parameters
    allele_fraction: float | None  # the one strength of ASM, if it is not learned

    def for_people(self, cells: Alleles, mapper: Mapper) -> tuple[Self, list[str]]:
        """The model with these people's own parameters, and what went wrong in learning them."""
        fit = learn_people(cells, self.parameters, self.allele_fraction, mapper)
        return self._replace(parameters=fit.parameters), fit.problems

    def join(self, other: Any) -> Self:
        """For these people, and then those of another model of this kind."""
        return self._replace(parameters=self.parameters.join(other.parameters))

    def overdispersion(self) -> np.ndarray:
        """By person: the rho of (A8)."""
        return special.expit(self.parameters.noise)

    def posterior(self, cells: Alleles) -> Posterior:
        """The log-likelihood (A10), and each SNP's probabilities of ASM, (A12)."""
        likelihood = Likelihood(cells, self.allele_fraction)
        value, by_state = likelihood.posterior(self.parameters)
        shown = _shown(self.parameters, by_state, likelihood.genotype)
        by_kind = shown @ catalogue.OF_KIND
        joint = states.asm_probabilities(by_kind[:, : len(states.JOINT)], likelihood.genotype)
        p_ref, p_alt = (joint + shown[:, _IN_SOME].T).take(likelihood.pattern, axis=1)

        # ASM of either allele, as in imprinting, is shared out as the heterozygotes lean.
        het = cells.genotype == HET
        n_het = het.sum(0)
        lean = (np.sign(2 * cells.alt - cells.total) * het).sum(0)
        to_each = by_kind[likelihood.pattern, catalogue.EITHER] / np.maximum(2 * n_het, 1)
        return Posterior(value, p_ref + to_each * (n_het - lean), p_alt + to_each * (n_het + lean))


def _shown(at: Parameters, posterior: np.ndarray, genotype: np.ndarray) -> np.ndarray:
    """SNPs x SNP states: the posterior, less the part in which no cell shows the state, (A12).

    The reads are then those of a variable SNP, whose posterior therefore gives that part.
    """
    none_at_all = np.exp(special.log_expit(at.departure) @ (genotype >= 0))
    no_het = np.exp(np.log1p(-catalogue.SOME * special.expit(-at.departure)) @ (genotype == HET))
    weights = at.state_weights()
    plain, sloped = (posterior[:, _VARIABLE] / weights[_VARIABLE]).T
    unseen = np.column_stack([none_at_all * plain, none_at_all * sloped, no_het * plain])
    serves = np.array([~catalogue.SLOPED & ~_IN_SOME, catalogue.SLOPED, _IN_SOME])
    shown = unseen @ (serves * -weights)
    shown += posterior
    return np.maximum(shown, 0, out=shown)
