"""The two terms of a cell's likelihood, computed once for each distinct count.

Both are multiplied by reads + 1, which keeps them near 1 at any depth.
"""

from typing import NamedTuple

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
from skmeth._kernels.asm.parameters import Parameters
from skmeth._kernels.distributions import log_choose, nb_logpmf, nb_mean_score, nb_size_score
from skmeth._kernels.numerics import distinct

STRAY = 1e-6  # the chance of a count, or of a split, that owes nothing to the model
_STEPS = 25  # per e-fold; counts up to this many are exact
_SWAMPED = -200.0  # a log term that STRAY swamps; exp is slow where it underflows


def coarsen(counts: np.ndarray) -> np.ndarray:
    """Round large counts to steps of 4%, so that deep data have few distinct ones: (A11)."""
    index, (values,) = distinct(counts)
    steps = np.rint(_STEPS * np.log(np.maximum(values, 1)))
    return np.where(values > _STEPS, np.rint(np.exp(steps / _STEPS)), values).astype(int)[index]


class DepthSlopes(NamedTuple):
    log_means: np.ndarray
    log_sizes: np.ndarray
    share_on: float


class Depths:
    """P(reads | dose, enrichment), (A7), for keys that are each a person and a count."""

    def __init__(self, person: np.ndarray, count: np.ndarray, n_people: int) -> None:
        self.person, self.count = person, count
        member = sparse.eye_array(n_people, format="csc")[:, person]
        self._sums = sparse.vstack([member, member * count])  # over cells, then over their reads

    def modelled(self, at: Parameters) -> np.ndarray:
        """Keys x doses x nodes: the negative binomial part."""
        means, sizes = at.means(), at.dose_sizes()
        count = self.count[:, None, None]
        # log NB(n | mean) = log NB(n | 1) + n * slope(mean) + intercept(mean)
        change = np.log1p(means / sizes) - np.log1p(1 / sizes)
        terms = (np.log(means) - change)[self.person] * count
        terms -= (sizes * change)[self.person]
        terms += nb_logpmf(count, 1.0, sizes) + np.log((1 - STRAY) * (count + 1))
        np.maximum(terms, _SWAMPED, out=terms)
        return np.exp(terms, out=terms)

    def table(self, at: Parameters, modelled: np.ndarray) -> np.ndarray:
        """Keys x (doses and ANY) x nodes."""
        table = np.empty((len(modelled), N_DOSES + 1, modelled.shape[2]))
        np.add(modelled, STRAY / (self.count[:, None, None] + 2), out=table[:, :N_DOSES])
        table[:, ANY] = at.share_on() * table[:, FULL] + (1 - at.share_on()) * table[:, OFF]
        return table

    def slopes(self, at: Parameters, modelled: np.ndarray, by_table: np.ndarray) -> DepthSlopes:
        """From the derivatives by ``table``, with (C4)."""
        mass = by_table[:, :N_DOSES] * modelled
        if_on, if_off = by_table[:, ANY] * modelled[:, FULL], by_table[:, ANY] * modelled[:, OFF]
        mass[:, FULL] += at.share_on() * if_on
        mass[:, OFF] += (1 - at.share_on()) * if_off

        # Both scores are linear in what depends on person and count together.
        means, sizes = at.means(), at.dose_sizes()
        cells, reads = (self._sums @ mass.reshape(len(mass), -1)).reshape(2, *means.shape)
        by_means = cells * nb_mean_score(reads / np.maximum(cells, 1e-300), means, sizes)
        rising = special.digamma(self.count[:, None] + sizes.T) - special.digamma(sizes.T)
        by_sizes = (cells * nb_size_score(np.zeros(1), means, sizes)).sum((0, 2))
        by_sizes += sizes[:, 0] * (mass.sum(2) * rising).sum(0)
        by_sizes -= (reads / (1 + means / sizes)).sum((0, 2))
        return DepthSlopes(by_means, by_sizes, if_on.sum() - if_off.sum())


class SplitSlopes(NamedTuple):
    shares: np.ndarray
    error_noise: np.ndarray
    noise: np.ndarray


_IS_HOMOZYGOUS = np.isin(np.arange(N_SPLITS), [catalogue.ALL_REF, catalogue.ALL_ALT]).astype(int)
# How the log odds of each split's REF share follow those of the bias and of a homozygote's error.
_FOLLOWS = np.column_stack([1 - _IS_HOMOZYGOUS, np.zeros(N_SPLITS)])
_FOLLOWS[[catalogue.ALL_REF, catalogue.ALL_ALT], 1] = -1, 1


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
        self._counts = [distinct(group, count) for count in (ref, alt, ref + alt)]
        self._group = group
        self._constant = log_choose(ref + alt, alt) + np.log((1 - STRAY) * (ref + alt + 1))

    def shapes(self, at: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Groups x splits: the two parameters of the beta distribution."""
        odds = self._offset + _FOLLOWS @ at.shares
        noise = np.where(_IS_HOMOZYGOUS, at.error_noise, at.noise[self._person, None])
        precision = 1 / (np.exp(noise) + self._blur)
        return special.expit(odds) * precision, special.expit(-odds) * precision

    def modelled(self, at: Parameters) -> np.ndarray:
        """Keys x splits: the beta-binomial part."""
        ref, alt, both = self._rising(special.gammaln, at)
        return np.exp(np.maximum(ref + alt - both + self._constant[:, None], _SWAMPED))

    def table(self, modelled: np.ndarray) -> np.ndarray:
        """Keys x (splits, and the averages over strengths)."""
        return np.hstack([modelled, modelled @ AVERAGES.T]) + STRAY

    def slopes(self, at: Parameters, modelled: np.ndarray, by_table: np.ndarray) -> SplitSlopes:
        """From the derivatives by ``table``."""
        mass = (by_table[:, :N_SPLITS] + by_table[:, N_SPLITS:] @ AVERAGES) * modelled
        ref, alt, both = self._rising(special.digamma, at)
        a, b = (shape[self._group] for shape in self.shapes(at))
        by_log_a, by_log_b = mass * a * (ref - both), mass * b * (alt - both)
        by_odds = ((by_log_a * b - by_log_b * a) / (a + b)).sum(0)
        by_noise = -(by_log_a + by_log_b) * (a + b)
        by_person = np.bincount(
            self._person[self._group], by_noise @ (1 - _IS_HOMOZYGOUS), len(at.noise)
        )
        return SplitSlopes(
            shares=by_odds @ _FOLLOWS,
            error_noise=(by_noise @ _IS_HOMOZYGOUS).sum() * np.exp(at.error_noise),
            noise=by_person * np.exp(at.noise),
        )

    def _rising(self, func: np.ufunc, at: Parameters) -> list[np.ndarray]:
        """Keys x splits: func(count + shape) - func(shape), for REF, ALT and all reads."""
        a, b = self.shapes(at)
        return [
            (func(count[:, None] + shape[group]) - func(shape)[group])[index]
            for (index, (group, count)), shape in zip(self._counts, (a, b, a + b), strict=True)
        ]
