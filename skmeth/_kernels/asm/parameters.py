"""The parameters of the empirical model, the terms that they give, and the chain rule back."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.asm import catalogue
from skmeth._kernels.asm.catalogue import FULL, N_DOSES, OFF, ONE_MILD, ONE_STRONG

# Log enrichment is `spread` x NODES. Its density is normal, bent by a skewness term, a kurtosis
# term, and a slope for ASM states, which need not be equally common at every enrichment.
N_NODES = 24
NODES = np.linspace(-3.5, 4.0, N_NODES)
_BENDS = np.stack(
    np.broadcast_arrays(
        (NODES**3 - 3 * NODES) / 6,
        (NODES**4 - 6 * NODES**2) / 24,
        catalogue.SLOPED[:, None] * NODES,
    )
)
_IS_METHYLATED = (np.arange(N_DOSES) != OFF).astype(int)
_FACTORS = {
    "kinds": catalogue.OF_KIND,
    "strengths": catalogue.OF_STRENGTH,
    "grading": catalogue.OF_GRADING,
}
_OWN = ("background", "signal", "noise", "departure")  # the parameters that each person has


@dataclass
class Slopes:
    """Derivatives of a log-likelihood by the terms of :class:`Parameters`."""

    log_prior: np.ndarray  # SNP states x nodes
    keep: np.ndarray  # people x cell states
    log_means: np.ndarray  # people x doses x nodes
    log_sizes: np.ndarray  # doses
    share_on: float


class Parameters(NamedTuple):
    """The parameters on the scale they are fitted on. A gradient has the same fields."""

    kinds: np.ndarray  # logits of the kinds of SNP
    strengths: np.ndarray  # logits of the strengths of ASM
    grading: np.ndarray  # logits: the weaker allele is off, or has its dose
    wrong: np.ndarray  # logits of a wrong genotype: reported heterozygous, reported homozygous
    switched_on: np.ndarray  # logit of the share of dose ANY that is FULL
    shares: np.ndarray  # logits: REF share without ASM, a homozygote's error
    error_noise: np.ndarray  # logit of rho, the overdispersion of a homozygote's errors
    sizes: np.ndarray  # log NB sizes: unmethylated, methylated
    doses: np.ndarray  # log dose of a heterozygote: strong ASM, mild ASM
    spread: np.ndarray  # log SD of log enrichment
    bends: np.ndarray  # as in _BENDS
    typical: np.ndarray  # the centres of `signal - background`, `noise` and `departure`
    background: np.ndarray  # log mean of each person where unmethylated
    signal: np.ndarray  # log of what methylation adds to that, at enrichment 1
    noise: np.ndarray  # logit of rho for its heterozygotes
    departure: np.ndarray  # logit of the share of its cells that ignore their SNP's state

    def flat(self) -> np.ndarray:
        return np.concatenate(self)

    def like(self, flat: np.ndarray) -> "Parameters":
        edges = accumulate(map(len, self), initial=0)
        return Parameters(*(flat[start:stop] for start, stop in pairwise(edges)))

    def zeros(self) -> "Parameters":
        return self.like(np.zeros_like(self.flat()))

    def state_weights(self) -> np.ndarray:
        """P(SNP state), (A5)."""
        log_weights = [
            takes @ special.log_softmax(getattr(self, name)) for name, takes in _FACTORS.items()
        ]
        return catalogue.SHARE * np.exp(sum(log_weights))

    def node_weights(self) -> np.ndarray:
        """SNP states x nodes: P(enrichment | state), (A6)."""
        return special.softmax(np.tensordot(self.bends, _BENDS, 1) - NODES**2 / 2, axis=1)

    def bend_variances(self) -> np.ndarray:
        """The variance of each term of (A6) that a bend multiplies, in a state of ASM."""
        state = catalogue.SLOPED.argmax()
        weights, terms = self.node_weights()[state], _BENDS[:, state]
        return terms**2 @ weights - (terms @ weights) ** 2

    def prior(self) -> np.ndarray:
        """SNP states x nodes: (A5) times (A6)."""
        return self.state_weights()[:, None] * self.node_weights()

    def keep(self) -> np.ndarray:
        """People x cell states: the chance that a cell shows its state, in (A9)."""
        return np.outer(special.expit(-self.departure), catalogue.PENETRANCE)

    def join(self, other: "Parameters") -> "Parameters":
        """These people, and then those of ``other``."""
        return self._replace(**{n: np.r_[getattr(self, n), getattr(other, n)] for n in _OWN})

    def share_on(self) -> float:
        return float(special.expit(self.switched_on[0]))

    def enriched(self) -> np.ndarray:
        """People x doses x nodes: the mean reads that methylation adds, in (A7)."""
        doses = np.zeros(N_DOSES)
        doses[list(catalogue.WEAKER_ALLELE_DOSES)] = list(catalogue.WEAKER_ALLELE_DOSES.values())
        doses[[ONE_STRONG, ONE_MILD]] = np.exp(self.doses)
        doses[FULL] = 1
        enrichment = np.exp(np.exp(self.spread) * NODES)
        return np.exp(self.signal)[:, None, None] * doses[:, None] * enrichment

    def means(self) -> np.ndarray:
        """People x doses x nodes, (A7)."""
        return np.exp(self.background)[:, None, None] + self.enriched()

    def dose_sizes(self) -> np.ndarray:
        """Doses x 1: the sizes in (A7)."""
        return np.exp(self.sizes)[_IS_METHYLATED, None]

    def chain_rule(self, by: Slopes) -> "Parameters":
        """The gradient, with zeros for the parameters that ``by`` does not speak of."""
        by_state = by.log_prior.sum(1)
        logits = {}
        for name, takes in _FACTORS.items():
            taken = by_state @ takes
            logits[name] = taken - taken.sum() * special.softmax(getattr(self, name))
        surplus = by.log_prior - by_state[:, None] * self.node_weights()
        by_enriched = by.log_means * self.enriched() / self.means()
        on = self.share_on()
        return self.zeros()._replace(
            **logits,
            switched_on=np.array([by.share_on * on * (1 - on)]),
            sizes=np.bincount(_IS_METHYLATED, by.log_sizes),
            doses=by_enriched[:, [ONE_STRONG, ONE_MILD]].sum((0, 2)),
            spread=np.exp(self.spread) * (by_enriched @ NODES).sum(),
            bends=np.tensordot(_BENDS, surplus, 2),
            background=(by.log_means - by_enriched).sum((1, 2)),
            signal=by_enriched.sum((1, 2)),
            departure=-special.expit(self.departure) * (by.keep * self.keep()).sum(1),
        )
