"""The likelihood of the empirical model, its gradient, and the probability of ASM."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from skmeth._kernels.asm import catalogue, states
from skmeth._kernels.asm.parameters import Parameters, Slopes
from skmeth._kernels.asm.states import HET, Alleles, Posterior
from skmeth._kernels.asm.sweep import Keys, Terms, sweep
from skmeth._kernels.asm.tables import Depths, Splits, coarsen
from skmeth._kernels.numerics import distinct

_WRONG_OF = np.array([1, 0, 1])  # each reported genotype's place in `Parameters.wrong`
_N_PARTS = 4  # that threads share; fixed, so that sums do not depend on the threads

# Like `map`, but it may use threads.
Mapper: TypeAlias = Callable[
    [Callable[[Keys], tuple[float, Terms]], Sequence[Keys]], Iterable[tuple[float, Terms]]
]


class EmpiricalModel(NamedTuple):
    parameters: Parameters
    allele_fraction: float | None  # the one strength of ASM, if it is not learned

    def posterior(self, cells: Alleles) -> Posterior:
        """The log-likelihood (A10), and each SNP's probabilities of ASM, (A12)."""
        at = self.parameters
        value, by_state = Likelihood(cells, self.allele_fraction).posterior(at)
        genotype = cells.genotype
        shown = _shown(at, by_state, genotype)
        by_kind = shown @ catalogue.OF_KIND
        p_ref, p_alt = states.asm_probabilities(by_kind[:, : len(states.JOINT)], genotype)
        to_ref, to_alt = shown[:, catalogue.OF_KIND[:, catalogue.IN_SOME]].T

        # ASM of either allele, as in imprinting, is shared out as the heterozygotes lean.
        het = genotype == HET
        lean = np.sign(2 * cells.alt - cells.total)
        to_each = by_kind[:, catalogue.EITHER] / np.maximum(2 * het.sum(0), 1)
        to_ref += to_each * ((1 - lean) * het).sum(0)
        to_alt += to_each * ((1 + lean) * het).sum(0)
        return Posterior(value, p_ref + to_ref, p_alt + to_alt)


def _shown(at: Parameters, posterior: np.ndarray, genotype: np.ndarray) -> np.ndarray:
    """SNPs x SNP states: the posterior, less the part in which no cell shows the state, (A12).

    The reads are then those of a variable SNP, whose posterior therefore gives that part.
    """
    in_some = catalogue.OF_KIND[:, catalogue.IN_SOME]
    none_at_all = np.exp(special.log_expit(at.departure) @ (genotype >= 0))
    no_het = np.exp(np.log1p(-catalogue.SOME * special.expit(-at.departure)) @ (genotype == HET))
    weights, variable = at.state_weights(), catalogue.OF_KIND[:, catalogue.VARIABLE]
    plain, sloped = (posterior[:, variable] / weights[variable]).T
    unseen = np.column_stack([none_at_all * plain, none_at_all * sloped, no_het * plain])
    serves = np.array([~catalogue.SLOPED & ~in_some, catalogue.SLOPED, in_some])
    return np.maximum(posterior - unseen @ (serves * weights), 0)


class Likelihood:
    """The likelihood of a set of SNPs, whose cells are keyed once so that terms are look-ups."""

    def __init__(
        self, cells: Alleles, allele_fraction: float | None, weights: np.ndarray | None = None
    ) -> None:
        """Each SNP stands for ``weights`` SNPs; by default for itself."""
        called = cells.genotype >= 0
        ref, alt = coarsen((cells.total - cells.alt) * called), coarsen(cells.alt * called)
        dna = cells.dna * (cells.genotype == HET)
        own = np.arange(len(called))[:, None]
        key, (person, genotype, dna, ref, alt) = distinct(own, cells.genotype + 1, dna, ref, alt)
        self._splits = Splits(person, dna, ref, alt, allele_fraction)
        reads = coarsen(ref + alt)
        depth_of_key, (person, count) = distinct(person, reads)
        self._depths = Depths(person, count, len(called))

        # Shallow SNPs repeat each other, and are computed on once.
        self._pattern, rows = distinct(*key)
        split_key = np.column_stack(rows)
        self._keys = Keys(
            (genotype - 1)[split_key].astype(np.int8),
            depth_of_key[split_key],
            split_key,
            np.bincount(self._pattern, weights).astype(float),
        )
        scale = np.log1p(ref + alt) + np.log1p(reads)  # that of the tables
        self._log_scale = self._keys.copies @ scale[split_key].sum(1)

    def posterior(self, at: Parameters) -> tuple[float, np.ndarray]:
        """The log-likelihood, and SNPs x SNP states: the posterior."""
        terms = self._terms(at, self._depths.modelled(at), self._splits.modelled(at))
        evidence, posterior = sweep(self._keys, terms, Terms(*(each[:0] for each in terms)))
        return self._keys.copies @ evidence - self._log_scale, posterior[self._pattern]

    def gradient(self, at: Parameters, mapper: Mapper = map) -> tuple[float, Parameters]:
        """The log-likelihood (A10) and its gradient."""
        depths, splits = self._depths.modelled(at), self._splits.modelled(at)
        terms = self._terms(at, depths, splits)

        def sweep_part(keys: Keys) -> tuple[float, Terms]:
            by = Terms(*map(np.zeros_like, terms))
            return keys.copies @ sweep(keys, terms, by)[0], by

        pieces = (np.array_split(field, _N_PARTS) for field in self._keys)
        parts = [Keys(*part) for part in zip(*pieces, strict=True)]
        values, slopes = zip(*mapper(sweep_part, parts), strict=True)
        by = Terms(*(np.sum(each, axis=0) for each in zip(*slopes, strict=True)))

        gradient = at.chain_rule(
            Slopes(by.prior, by.keep, *self._depths.slopes(at, depths, by.depth))
        )
        gradient = gradient._replace(
            wrong=np.bincount(_WRONG_OF, by.wrong * terms.wrong * (1 - terms.wrong)),
            **self._splits.slopes(at, splits, by.split)._asdict(),
        )
        return sum(values) - self._log_scale, gradient

    def _terms(self, at: Parameters, depths: np.ndarray, splits: np.ndarray) -> Terms:
        return Terms(
            depth=self._depths.table(at, depths),
            split=self._splits.table(splits),
            keep=at.keep(),
            wrong=special.expit(at.wrong)[_WRONG_OF],
            prior=at.prior(),
        )
