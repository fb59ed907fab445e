"""The two terms of a cell's likelihood, computed once for each distinct count.

Both are multiplied by reads + 1, which keeps them near 1 at any depth.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

from skmeth._kernels.asm import catalogue, dna
from skmeth._kernels.asm.catalogue import (
    ANY,
    AVERAGES,
    FULL,
    N_DOSES,
    N_SPLITS,
    OFF,
    TO_ALT,
    TO_REF,
)
from skmeth._kernels.asm.parameters import N_NODES, Parameters
from skmeth._kernels.distributions import log_choose, nb_logpmf, nb_mean_score, nb_size_score
from skmeth._kernels.numerics import distinct
from skmeth._kernels.rows import zero_rows

STRAY = 1e-6  # the chance of a count, or of a split, that owes nothing to the model
_STEPS = 25  # per e-fold; counts up to this many are exact
_SWAMPED = -200.0  # a log term that STRAY swamps; exp is slow where it underflows


def coarsen(counts: np.ndarray) -> np.ndarray:
    """Round large counts to steps of 4%, so that deep data have few distinct ones: (A11)."""
    index, (values,) = distinct(counts)
    steps = np.rint(_STEPS * np.log(np.maximum(values, 1)))
    return np.where(values > _STEPS, np.rint(np.exp(steps / _STEPS)), values).astype(int)[index]


class DepthTable(NamedTuple):
    """By key."""

    chance: np.ndarray  # keys x (doses and ANY) x nodes
    stray: np.ndarray  # the part of that which is not the negative binomial's
    reads: np.ndarray
    rising: np.ndarray  # keys x doses: the term of (C4) in both count and size
    share_on: float


class DepthSums(NamedTuple):
    """Sums of the posterior that a cell's reads came from the negative binomial of a dose and node.

    The scores (C4) are linear in these, so that no derivative need be kept by key.
    """

    cells: np.ndarray  # people x doses x nodes
    reads: np.ndarray  # the same, with each cell times its count
    rising: np.ndarray  # doses x nodes, with each cell times its term of that name
    share_on: np.ndarray  # by person: the derivative by that share

    @classmethod
    def zeros(cls, n_people: int) -> Self:
        cells, reads = zero_rows(2, n_people, N_DOSES, N_NODES)
        return cls(cells, reads, zero_rows(N_DOSES, N_NODES), np.zeros(n_people))


class DepthSlopes(NamedTuple):
    log_means: np.ndarray
    log_sizes: np.ndarray
    share_on: float


class Depths:
    """P(reads | dose, enrichment), (A7), for keys that are each a person and a count."""

    def __init__(self, person: np.ndarray, count: np.ndarray) -> None:
        """``key`` numbers the pairs that are given, person by person."""
        counts, of_pair = np.unique(count, return_inverse=True)
        pairs, self.key = np.unique(person * len(counts) + of_pair, return_inverse=True)
        person, self._of_key = np.divmod(pairs, len(counts))
        self._edges = np.searchsorted(person, np.arange(person[-1] + 2))
        self._counts = counts.astype(float)
        self._count = self._counts[self._of_key]

    def table(self, at: Parameters) -> DepthTable:
        means, sizes, on = at.means(), at.dose_sizes(), at.share_on()
        counts = self._counts[:, None, None]
        # log NB(n | mean) = log NB(n | 1) + n * slope(mean) + intercept(mean)
        at_one = (nb_logpmf(counts, 1.0, sizes) + np.log((1 - STRAY) * (counts + 1)))[self._of_key]
        change = np.log1p(means / sizes) - np.log1p(1 / sizes)
        slope, intercept = np.log(means) - change, -sizes * change
        stray = STRAY / (self._count + 2)
        chance = zero_rows(len(stray), N_DOSES + 1, N_NODES)
        for j, own in enumerate(map(slice, self._edges, self._edges[1:])):  # each fits the cache
            terms = self._count[own, None, None] * slope[j] + intercept[j] + at_one[own]
            terms = np.exp(np.maximum(terms, _SWAMPED)) + stray[own, None, None]
            chance[own, :N_DOSES] = terms
            chance[own, ANY] = on * terms[:, FULL] + (1 - on) * terms[:, OFF]
        rising = (special.digamma(counts + sizes) - special.digamma(sizes))[self._of_key, :, 0]
        return DepthTable(chance, stray, self._count, rising, on)


def depth_slopes(at: Parameters, sums: DepthSums) -> DepthSlopes:
    """The derivatives by the terms of (A7), with (C4)."""
    means, sizes = at.means(), at.dose_sizes()
    cells, reads = sums.cells, sums.reads
    by_means = cells * nb_mean_score(reads / np.maximum(cells, 1e-300), means, sizes)
    by_sizes = (cells * nb_size_score(np.zeros(1), means, sizes)).sum((0, 2))
    by_sizes += sizes[:, 0] * sums.rising.sum(1)
    by_sizes -= (reads / (1 + means / sizes)).sum((0, 2))
    return DepthSlopes(by_means, by_sizes, sums.share_on.sum())


class SplitSlopes(NamedTuple):
    shares: np.ndarray
    error_noise: np.ndarray
    noise: np.ndarray


_IS_HOMOZYGOUS = np.isin(np.arange(N_SPLITS), [catalogue.ALL_REF, catalogue.ALL_ALT]).astype(int)
# How the log odds of each split's REF share follow those of the bias and of a homozygote's error.
_FOLLOWS = np.column_stack([1 - _IS_HOMOZYGOUS, np.zeros(N_SPLITS)])
_FOLLOWS[[catalogue.ALL_REF, catalogue.ALL_ALT], 1] = -1, 1
_WITH_AVERAGES = np.hstack([np.eye(N_SPLITS), AVERAGES.T])


class Splits:
    """P(REF reads | reads, split), (A8), for keys of a person, a DNA share and two counts."""

    def __init__(
        self,
        person: np.ndarray,
        dna_code: np.ndarray,
        ref: np.ndarray,
        alt: np.ndarray,
        fraction: float | None,
    ) -> None:
        """``fraction`` is the one strength of ASM, if it is not to be learned."""
        group, (self._person, codes) = distinct(person, dna_code)
        offset, variance = np.zeros((2, N_SPLITS))
        strengths = catalogue.STRENGTHS if fraction is None else special.logit(fraction)
        offset[TO_REF], offset[TO_ALT] = strengths, -strengths
        offset[[catalogue.NUDGED_REF, catalogue.NUDGED_ALT]] = catalogue.NUDGE, -catalogue.NUDGE
        variance[[*TO_REF, *TO_ALT]] = catalogue.STRENGTH_SD**2 if fraction is None else 0
        alt_odds, dna_variance = dna.decode(codes)
        self._offset = offset - np.outer(alt_odds, 1 - _IS_HOMOZYGOUS)  # groups x splits
        variance = variance + np.outer(dna_variance, 1 - _IS_HOMOZYGOUS)
        self._blur = variance * special.expit(self._offset) * special.expit(-self._offset)
        # The beta-binomial is three gamma functions, of one count each.
        self._gammas = [_Gamma(group, count) for count in (ref, alt, ref + alt)]
        self._constant = log_choose(ref + alt, alt) + np.log((1 - STRAY) * (ref + alt + 1))

    def shapes(self, at: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Groups x splits: the two parameters of the beta distribution."""
        odds = self._offset + _FOLLOWS @ at.shares
        noise = np.where(_IS_HOMOZYGOUS, at.error_noise, at.noise[self._person, None])
        precision = 1 / (np.exp(noise) + self._blur)
        return special.expit(odds) * precision, special.expit(-odds) * precision

    def table(self, at: Parameters) -> np.ndarray:
        """Keys x (splits, and the averages over strengths)."""
        a, b = self.shapes(at)
        ref, alt, both = self._gammas
        terms = ref.log_rising(a)
        terms += alt.log_rising(b)
        terms -= both.log_rising(a + b)
        terms += self._constant[:, None]
        table = np.exp(np.maximum(terms, _SWAMPED, out=terms), out=terms) @ _WITH_AVERAGES
        table += STRAY
        return table

    def slopes(self, at: Parameters, table: np.ndarray, by_table: np.ndarray) -> SplitSlopes:
        """From the derivatives by ``table``."""
        mass = by_table @ _WITH_AVERAGES.T
        mass *= table[:, :N_SPLITS] - STRAY
        a, b = self.shapes(at)
        ref, alt, both = self._gammas
        by_both = both.slope(a + b, mass)
        by_log_a, by_log_b = a * (ref.slope(a, mass) - by_both), b * (alt.slope(b, mass) - by_both)
        by_odds = ((by_log_a * b - by_log_b * a) / (a + b)).sum(0)
        by_noise = -(by_log_a + by_log_b) * (a + b)
        by_person = np.bincount(self._person, by_noise @ (1 - _IS_HOMOZYGOUS), len(at.noise))
        return SplitSlopes(
            shares=by_odds @ _FOLLOWS,
            error_noise=(by_noise @ _IS_HOMOZYGOUS).sum() * np.exp(at.error_noise),
            noise=by_person * np.exp(at.noise),
        )


class _Gamma:
    """log Gamma(count + shape) - log Gamma(shape), for keys of a group and a count.

    Shapes are groups x splits.
    """

    def __init__(self, group: np.ndarray, count: np.ndarray) -> None:
        self._of_key, (self._group, count) = distinct(group, count)
        self._count = count[:, None]

    def log_rising(self, shape: np.ndarray) -> np.ndarray:
        """Keys x splits."""
        return self._difference(special.gammaln, shape).take(self._of_key, axis=0)

    def slope(self, shape: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """The derivative by each shape of the sum that keys x splits ``mass`` weighs."""
        by_count = _sum_rows(mass, self._of_key) * self._difference(special.digamma, shape)
        return _sum_rows(by_count, self._group)

    def _difference(self, func: np.ufunc, shape: np.ndarray) -> np.ndarray:
        return func(self._count + shape[self._group]) - func(shape)[self._group]


def _sum_rows(values: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The sum of the rows of each label."""
    return sparse.csc_array((np.ones(len(label)), label, np.arange(len(label) + 1))) @ values
