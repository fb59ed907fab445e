"""The empirical ASM model: its parameters, its likelihood and the gradient of that.

For sample j at a SNP with joint state (s0, s1, s2) and enrichment e::

    reads       ~ NB(background_j + dose * signal_j * e, size)
    REF | reads ~ BetaBinomial(share, overdispersion)

The state of the sample's genotype sets the dose and the share, unless the cell departs from it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from skmeth._kernels.asm.states import ALT_ASM, HET, HOM_ALT, HOM_REF, JOINT, REF_ASM, Alleles
from skmeth._kernels.asm.sweep import N_DOSES, N_NODES, sweep
from skmeth._kernels.distributions import log_choose, nb_logpmf, nb_mean_score, nb_size_score
from skmeth._kernels.numerics import distinct

# Log enrichment is `spread` x Z. Its density is normal, bent by a skewness term, a kurtosis
# term, and a slope for ASM states, which need not be equally common at every enrichment.
Z = np.linspace(-3.5, 4.0, N_NODES)
IS_ASM = (JOINT == REF_ASM).all(1) | (JOINT == ALT_ASM).all(1)
_BENDS = np.stack(
    np.broadcast_arrays((Z**3 - 3 * Z) / 6, (Z**4 - 6 * Z**2) / 24, IS_ASM[:, None] * Z)
)

_OFF, _HALF, _FULL = range(N_DOSES)
_ALL_REF, _BALANCED, _ALL_ALT, _MOSTLY_REF, _MOSTLY_ALT = range(5)  # kinds of allele split
DEPARTURES = ("switched_off", "switched_on", "one_allele", "false_heterozygote", "false_homozygote")


def _cell_types() -> tuple[np.ndarray, np.ndarray]:
    """P(dose, split | genotype, state) for a conforming cell, and its slope in each departure."""

    def even(doses: list[int], splits: list[int]) -> np.ndarray:
        table = np.zeros((N_DOSES, 5))
        table[np.ix_(doses, splits)] = 1
        return table / table.sum()

    splits = {HOM_REF: _ALL_REF, HET: _BALANCED, HOM_ALT: _ALL_ALT}
    own = np.zeros((3, 4, N_DOSES, 5))
    for g, split in splits.items():
        own[g, 0], own[g, 3 if g == HET else 1] = even([_OFF], [split]), even([_FULL], [split])
    own[HET, 1], own[HET, 2] = even([_HALF], [_MOSTLY_REF]), even([_HALF], [_MOSTLY_ALT])
    slopes = np.zeros((len(DEPARTURES), *own.shape))
    for g, split in splits.items():
        others = [other for other in splits.values() if other != split]
        slopes[0, g] = even([_OFF], [split]) - own[g]
        slopes[1, g] = even([_FULL], [split]) - own[g]
        slopes[3 if g == HET else 4, g] = even([_OFF, _FULL], others) - own[g]
    slopes[2, HET] = even([_HALF], [_MOSTLY_REF, _MOSTLY_ALT]) - own[HET]
    return own, slopes


_OWN, _SLOPES = _cell_types()

# The logit of each split's REF share, from those of (bias, allele fraction, homozygote error).
_SHARES = np.array([[0, 0, -1], [1, 0, 0], [0, 0, 1], [1, 1, 0], [1, -1, 0]])
_IS_HOMOZYGOUS = np.array([1, 0, 1, 0, 0])


class Parameters(NamedTuple):
    """The parameters on the scale they are fitted on. A gradient has the same fields."""

    states: np.ndarray  # 16 logits of prevalence
    departures: np.ndarray  # log rates, as in DEPARTURES
    shares: np.ndarray  # logits: REF share without ASM, ASM allele share, homozygote error
    overdispersions: np.ndarray  # logits of rho: heterozygotes, homozygotes
    sizes: np.ndarray  # log NB sizes: unmethylated, methylated
    dose: np.ndarray  # log dose of one allele
    spread: np.ndarray  # log SD of log enrichment
    bends: np.ndarray  # as in _BENDS
    background: np.ndarray  # log mean of each library where unmethylated
    signal: np.ndarray  # log of what methylation adds to that, at enrichment 1

    def flat(self) -> np.ndarray:
        return np.concatenate(self)

    def like(self, flat: np.ndarray) -> "Parameters":
        return Parameters(*np.split(flat, np.cumsum([len(part) for part in self[:-1]])))

    def node_weights(self) -> np.ndarray:
        """P(enrichment node | joint state)."""
        return special.softmax(np.tensordot(self.bends, _BENDS, 1) - Z**2 / 2, axis=1)

    def prior(self) -> np.ndarray:
        return special.softmax(self.states)[:, None] * self.node_weights()

    def cell_types(self) -> np.ndarray:
        return _OWN + np.tensordot(np.exp(self.departures), _SLOPES, 1)

    def enriched(self) -> np.ndarray:
        """Samples x doses x nodes: the mean reads that methylation adds."""
        doses = np.array([0, np.exp(self.dose[0]), 1])
        return np.exp(self.signal)[:, None, None] * doses[:, None] * np.exp(np.exp(self.spread) * Z)

    def means(self) -> np.ndarray:
        return np.exp(self.background)[:, None, None] + self.enriched()

    def dose_sizes(self) -> np.ndarray:
        return np.exp(self.sizes)[[0, 1, 1], None]

    def beta_shapes(self) -> tuple[np.ndarray, np.ndarray]:
        logit, precision = _SHARES @ self.shares, np.exp(-self.overdispersions)[_IS_HOMOZYGOUS]
        return special.expit(logit) * precision, special.expit(-logit) * precision

    def chain_rule(
        self, d_prior: np.ndarray, d_types: np.ndarray, d_means: np.ndarray, d_sizes: np.ndarray
    ) -> "Parameters":
        """A gradient from derivatives by log prior, cell types, log means and log dose sizes."""
        by_state = d_prior.sum(1)
        surplus = d_prior - by_state[:, None] * self.node_weights()
        by_enriched = d_means * self.enriched() / self.means()
        return Parameters(
            states=by_state - by_state.sum() * special.softmax(self.states),
            departures=np.exp(self.departures) * np.tensordot(_SLOPES, d_types, 4),
            shares=np.zeros(3),
            overdispersions=np.zeros(2),
            sizes=np.array([d_sizes[_OFF], d_sizes[_HALF] + d_sizes[_FULL]]),
            dose=by_enriched[:, _HALF].sum()[None],
            spread=np.exp(self.spread) * (by_enriched @ Z).sum(),
            bends=np.tensordot(_BENDS, surplus, 2),
            background=(d_means - by_enriched).sum((1, 2)),
            signal=by_enriched.sum((1, 2)),
        )


class Likelihood:
    """The likelihood of a set of SNPs, whose cells are keyed once so that terms are look-ups."""

    def __init__(self, cells: Alleles) -> None:
        called = cells.genotype >= 0
        key, (genotype, n, k) = distinct(
            cells.genotype + 1, cells.total * called, cells.alt * called
        )
        self.key_genotype = genotype - 1
        # Shallow SNPs repeat each other, and are computed on once.
        self.pattern, rows = distinct(*key)
        self.copies, self.allele_key = np.bincount(self.pattern), np.column_stack(rows)
        self.genotype = self.key_genotype[self.allele_key]
        self.depth_key, (self.sample, self.count) = distinct(
            np.arange(len(key)), n[self.allele_key]
        )
        member = sparse.eye_array(len(key), format="csc")[:, self.sample]
        self.by_sample = sparse.vstack([member, member * self.count])  # sums cells, then reads
        self.log_choose = log_choose(n, k)
        # The beta-binomial is three gamma functions of one count each.
        self.split_counts = [distinct(count) for count in (n - k, k, n)]
        uses = (self.copies[:, None] * (self.genotype >= 0)).ravel()
        self.depth_uses = np.bincount(self.depth_key.ravel(), uses)
        self.allele_uses = np.bincount(self.allele_key.ravel(), uses)

    def posterior(self, parameters: Parameters) -> tuple[float, np.ndarray]:
        """The log-likelihood, and each SNP's posterior over the 16 joint states."""
        value, _, _, (posterior, *_) = self._sweep(parameters, differentiate=False)
        return value, posterior[self.pattern]

    def gradient(self, parameters: Parameters) -> tuple[float, Parameters]:
        """The log-likelihood and its gradient."""
        value, depth, split, (_, d_depth, d_allele, d_prior) = self._sweep(parameters, True)

        # Both negative binomial scores are linear in what depends on sample and count together.
        means, sizes = parameters.means(), parameters.dose_sizes()
        mass = d_depth * depth
        cells, reads = (self.by_sample @ mass.reshape(len(mass), -1)).reshape(2, *means.shape)
        average = reads / np.maximum(cells, 1e-300)
        d_means = cells * nb_mean_score(average, means, sizes)
        rising = special.digamma(self.count[:, None] + sizes.T) - special.digamma(sizes.T)
        d_sizes = (cells * nb_size_score(np.zeros(1), means, sizes)).sum((0, 2))
        d_sizes += sizes[:, 0] * (mass.sum(2) * rising).sum(0)
        d_sizes -= (reads / (1 + means / sizes)).sum((0, 2))

        types = parameters.cell_types()
        d_types, d_split = np.empty_like(types), np.zeros_like(split)
        for g in range(3):
            rows = self.key_genotype == g
            d_types[g] = np.tensordot(d_allele[rows], split[rows], (0, 0))
            d_split[rows] = np.tensordot(d_allele[rows], types[g], 2) * split[rows]
        a, b = parameters.beta_shapes()
        d_ref, d_alt, d_all = (
            (terms * d_split).sum(0) for terms in self._rising(special.digamma, a, b)
        )
        d_log_a, d_log_b = a * (d_ref - d_all), b * (d_alt - d_all)

        gradient = parameters.chain_rule(d_prior, d_types, d_means, d_sizes)._replace(
            shares=(d_log_a * b - d_log_b * a) / (a + b) @ _SHARES,
            overdispersions=-np.bincount(_IS_HOMOZYGOUS, d_log_a + d_log_b),
        )
        return value, gradient

    def _rising(self, func: np.ufunc, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        """func(count + shape) - func(shape) for the REF, ALT and all reads of each allele key."""
        return [
            (func(counts[:, None] + shape) - func(shape))[index]
            for (index, (counts,)), shape in zip(self.split_counts, (a, b, a + b), strict=True)
        ]

    def _sweep(
        self, parameters: Parameters, differentiate: bool
    ) -> tuple[float, np.ndarray, np.ndarray, list[np.ndarray]]:
        means, sizes = parameters.means(), parameters.dose_sizes()
        # log NB(n | mean) = log NB(n | 1) + n * slope(mean) + intercept(mean)
        change = np.log1p(means / sizes) - np.log1p(1 / sizes)
        depth = (np.log(means) - change)[self.sample] * self.count[:, None, None]
        depth -= (sizes * change)[self.sample]
        depth += nb_logpmf(self.count[:, None, None], 1.0, sizes)
        depth_scale = depth.max((1, 2))
        np.exp(np.maximum(depth - depth_scale[:, None, None], -200, out=depth), out=depth)

        ref, alt, both = self._rising(special.gammaln, *parameters.beta_shapes())
        split = ref + alt - both
        split_scale = split.max(1)
        split = np.exp(np.maximum(split - split_scale[:, None], -200))
        allele = np.empty((len(split), 4, N_DOSES))
        for g, types in enumerate(parameters.cell_types()):
            rows = self.key_genotype == g
            allele[rows] = np.tensordot(split[rows], types, (1, 2))

        keys = self.genotype, self.depth_key, self.allele_key, self.copies
        evidence, *rest = sweep(*keys, depth, allele, parameters.prior(), differentiate)
        value = self.copies @ evidence + self.depth_uses @ depth_scale
        return value + self.allele_uses @ (split_scale + self.log_choose), depth, split, rest
