"""Score loci and their decoys, tell the kinds apart, and say which samples have the ASM."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.allelic.decoys import Scores, deal
from skmeth._kernels.allelic.homozygotes import dose_ratios
from skmeth._kernels.allelic.likelihood import (
    FOLLOWS_ALLELE,
    PATTERNS,
    WITHOUT,
    Cells,
    Likelihood,
    likelihood,
    log_normalisers,
    log_ratios,
)
from skmeth._kernels.allelic.prior import Prior
from skmeth._kernels.allelic.samples import Reads, spread, tested_cells


class Evidence(NamedTuple):
    """All that is known of some loci, each of which has a tested cell."""

    cells: Cells
    normalisers: np.ndarray
    variance: np.ndarray
    dose: np.ndarray

    @classmethod
    def of(cls, reads: Reads) -> "Evidence":
        cells = tested_cells(reads)
        variance = spread(cells)
        return cls(cells, log_normalisers(cells), variance, dose_ratios(reads, variance))

    def likelihood(self) -> Likelihood:
        """Of heterozygotes and homozygotes together."""
        relative, log_scale = likelihood(self.cells, self.normalisers)
        return Likelihood(relative * self.dose, log_scale)


def score_loci(evidence: Evidence, prior: Prior, seeds: np.ndarray) -> tuple[Scores, np.ndarray]:
    """The log Bayes factors of (H9): of the reads as they are, and as each row of seeds deals them.

    Also returns the probability that ASM, if there is any, follows the allele.
    """
    weights = evidence.dose * prior.forms

    def score(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        relative, log_scale = likelihood(cells, evidence.normalisers)
        return np.log(np.einsum("lps,lps->l", weights, relative)) + log_scale, relative

    found, relative = score(evidence.cells)
    by_pattern = np.einsum("lps,lps->lp", weights, relative)
    decoys = np.array([score(deal(evidence.cells, row))[0] for row in seeds])
    scores = Scores(found, decoys, weights.sum((1, 2)))
    return scores, by_pattern[:, FOLLOWS_ALLELE].sum(1) / by_pattern.sum(1)


def carrier_probabilities(reads: Reads, prior: Prior) -> np.ndarray:
    """(H13), samples x loci: that a sample has ASM, if any has. Each must be its own person."""
    evidence = Evidence.of(reads)
    cells = evidence.cells
    relative, log_scale = likelihood(cells, evidence.normalisers)
    weights = evidence.dose * prior.forms
    nobody = WITHOUT ** np.diff(cells.offsets)[:, None]
    unconditioned = relative + (np.exp(-log_scale)[:, None] * nobody / (1 - nobody))[..., None]
    forms = weights * unconditioned / np.einsum("lps,lps->l", weights, relative)[:, None, None]

    own, locus = log_ratios(cells, evidence.normalisers), cells.locus
    probability = np.zeros(len(own))
    for pattern, log_odds in enumerate(np.log(PATTERNS / WITHOUT[:, None])):
        has = special.expit(np.logaddexp(own[:, 0] + log_odds[0], own[:, 1] + log_odds[1]))
        probability += np.einsum("cs,cs->c", forms[locus, pattern], has)
    out = np.zeros(reads.tested.shape)
    out.T[reads.tested.T] = probability
    return out
