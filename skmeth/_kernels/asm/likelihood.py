"""The likelihood of the empirical model, and its gradient."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from skmeth._kernels.asm.parameters import Parameters, Slopes
from skmeth._kernels.asm.states import HET, Alleles
from skmeth._kernels.asm.sweep import Keys, Terms, TermSlopes, sweep
from skmeth._kernels.asm.tables import Depths, DepthSums, Splits, coarsen, depth_slopes
from skmeth._kernels.numerics import distinct

_WRONG_OF = np.array([1, 0, 1])  # each reported genotype's place in `Parameters.wrong`
_N_PARTS = 4  # that threads share; fixed, so that sums do not depend on the threads
_FEW_PEOPLE = 8  # among more, SNPs are seldom alike

# Like `map`, but it may use threads.
Mapper: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Likelihood:
    """The likelihood of a set of SNPs, whose cells are keyed once so that terms are look-ups.

    SNPs whose cells are all alike are one pattern, which is computed on once.
    """

    pattern: np.ndarray  # by SNP
    genotype: np.ndarray  # people x patterns

    def __init__(
        self, cells: Alleles, allele_fraction: float | None, weights: np.ndarray | None = None
    ) -> None:
        """Each SNP stands for ``weights`` SNPs; by default for itself."""
        called = cells.genotype >= 0
        ref, alt = coarsen((cells.total - cells.alt) * called), coarsen(cells.alt * called)
        dna = cells.dna * (cells.genotype == HET)
        own = np.arange(len(called))[:, None]
        key, (person, genotype, dna, ref, alt) = distinct(own, cells.genotype + 1, dna, ref, alt)
        reads = coarsen(ref + alt)
        self._splits = Splits(person, dna, ref, alt, allele_fraction)
        self._depths = Depths(person, reads)

        self.pattern, split_key = _patterns(key, reads)
        self._keys = Keys(
            (genotype - 1).astype(np.int8)[split_key],
            self._depths.key[split_key],
            split_key,
            np.bincount(self.pattern, weights).astype(float),
        )
        self.genotype = np.ascontiguousarray(self._keys.genotype.T)
        scale = np.log1p(ref + alt) + np.log1p(reads)  # that of the tables
        self._log_scale = (self._keys.copies @ scale[split_key]).sum()

    def posterior(self, at: Parameters) -> tuple[float, np.ndarray]:
        """The log-likelihood, and patterns x SNP states: the posterior."""
        evidence, posterior = sweep(self._keys, self._terms(at))
        return self._keys.copies @ evidence - self._log_scale, posterior

    def gradient(self, at: Parameters, mapper: Mapper = map) -> tuple[float, Parameters]:
        """The log-likelihood (A10) and its gradient."""
        terms = self._terms(at)

        def sweep_part(keys: Keys) -> tuple[float, TermSlopes]:
            by = TermSlopes.zeros(terms)
            return keys.copies @ sweep(keys, terms, by).log_likelihood, by

        pieces = (np.array_split(field, _N_PARTS) for field in self._keys)
        parts = [Keys(*part) for part in zip(*pieces, strict=True)]
        values, slopes = zip(*mapper(sweep_part, parts), strict=True)
        depths, *others = zip(*slopes, strict=True)
        by = TermSlopes(DepthSums(*map(_add, zip(*depths, strict=True))), *map(_add, others))

        gradient = at.chain_rule(Slopes(by.prior, by.keep, *depth_slopes(at, by.depth)))
        gradient = gradient._replace(
            wrong=np.bincount(_WRONG_OF, by.wrong * terms.wrong * (1 - terms.wrong)),
            **self._splits.slopes(at, terms.split, by.split)._asdict(),
        )
        return sum(values) - self._log_scale, gradient

    def _terms(self, at: Parameters) -> Terms:
        return Terms(
            depth=self._depths.table(at),
            split=self._splits.table(at),
            keep=at.keep(),
            wrong=special.expit(at.wrong)[_WRONG_OF],
            prior=at.prior(),
        )


def _patterns(key: np.ndarray, reads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From people x SNPs of keys, and their ``reads``: each SNP's pattern, and their keys."""
    if len(key) <= _FEW_PEOPLE:
        pattern, rows = distinct(*key)
        return pattern, np.column_stack(rows)
    # The tables of many people outgrow the cache, and SNPs of like depth use the same rows.
    order = np.argsort(reads[key].sum(0), kind="stable")
    return np.argsort(order), key.T[order].copy(order="C")


def _add(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Their sum, in the first."""
    for part in parts[1:]:
        np.add(parts[0], part, out=parts[0])
    return parts[0]
