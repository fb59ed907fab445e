"""Hu et al.'s Poisson-binomial and NB-binomial models: equations 5 and 7."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from skmeth._kernels.asm.states import HET, HOM_ALT, HOM_REF, Alleles, Posterior, asm_probabilities
from skmeth._kernels.distributions import log_choose
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.numerics import distinct

# Multiples of this add up exactly, so SNPs with the same counts in other samples tie in (C1).
_GRAIN = 2.0**-36


class PublishedModel(NamedTuple):
    """A two- or three-component mixture, Table 2's alpha, and each genotype's Dirichlet d."""

    mixture: Mixture
    allele_fraction: float
    dirichlet: tuple[np.ndarray, ...]

    def for_people(self, cells: Alleles, mapper: object) -> tuple[Self, list[str]]:
        """It has nothing to learn of new people."""
        return self, []

    def join(self, other: object) -> Self:
        return self

    def overdispersion(self) -> np.ndarray:
        """Its alleles are binomial, in everyone."""
        return np.zeros(1)

    def posterior(self, cells: Alleles) -> Posterior:
        """The log-likelihood (A1-2), and each SNP's probabilities of ASM, (A3-4).

        A homozygote's split between alleles is the same in both its states, and is left out.
        """
        index, (counts,) = distinct(cells.total)
        by_component = np.rint(self.mixture.log_components(counts).T / _GRAIN) * _GRAIN

        def reads(genotype: int, component: int) -> np.ndarray:
            return (by_component[component][index] * (cells.genotype == genotype)).sum(0)

        # With two components, the second is also the last: one allele's mean is that of two.
        none, one_allele, full = 0, 1, -1
        het = cells.genotype == HET
        alt = (cells.alt * het).sum(0)
        ref = (cells.total * het).sum(0) - alt
        major, minor = np.log(self.allele_fraction), np.log1p(-self.allele_fraction)
        half_dose = reads(HET, one_allele)
        log_likelihoods = [
            [reads(HOM_REF, none), reads(HOM_REF, full)],
            [
                reads(HET, none) + special.betaln(ref + 1, alt + 1),  # alpha ~ Uniform(0, 1)
                half_dose + ref * major + alt * minor,
                half_dose + ref * minor + alt * major,
                reads(HET, full) + (ref + alt) * np.log(0.5),
            ],
            [reads(HOM_ALT, none), reads(HOM_ALT, full)],
        ]

        split, (n, k) = distinct(cells.total * het, cells.alt * het)
        evidence = log_choose(n, k)[split].sum(0)
        posteriors = []
        for states, d in zip(log_likelihoods, self.dirichlet, strict=True):
            joint = np.array(states) + np.log(d / d.sum())[:, None]
            peak = joint.max(0)
            weight = np.exp(joint - peak)
            evidence += peak + np.log(weight.sum(0))
            posteriors.append(weight / weight.sum(0))
        joint = np.einsum("ai,bi,ci->iabc", *posteriors).reshape(len(evidence), -1)
        return Posterior(evidence.sum(), *asm_probabilities(joint, cells.genotype))
