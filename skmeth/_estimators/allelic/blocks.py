"""The work on one block of loci."""

from typing import NamedTuple

import numpy as np

from skmeth._assays.allelic import People, check_layers_agree
from skmeth._blocks.tasks import Block
from skmeth._kernels.allelic.effects import effects, sample_differences
from skmeth._kernels.allelic.evidence import Evidence, carrier_probabilities, score_loci
from skmeth._kernels.allelic.prior import Prior, own_features
from skmeth._kernels.allelic.samples import local_spread, mean_level
from skmeth._layout import keys


class Plan(NamedTuple):
    prior: Prior
    people: People
    are_snps: bool
    n_rounds: int  # of decoys
    seed: int


def score_block(plan: Plan, block: Block, first_locus: int) -> Block:
    """The columns of the results and the decoys, for the loci that can be tested."""
    check_layers_agree(block, first_locus)
    reads = plan.people.reads(block)
    tested = reads.testable
    reads, locus = reads.where(tested), first_locus + np.flatnonzero(tested)
    seeds = plan.seed + plan.n_rounds * locus + np.arange(plan.n_rounds)[:, None]
    evidence = Evidence.of(reads)
    scores, p_allele = score_loci(evidence, plan.prior, seeds)

    n_het, n_hom = reads.n_people(reads.tested), reads.n_people(reads.homozygous)
    by_level = n_het > 1
    if plan.are_snps:
        log_odds = plan.prior.line @ own_features(evidence.variance) + scores.found
        by_level &= (p_allele < 0.5) & (log_odds > 0)
    ref_reads, alt_reads = (reads.n_reads * reads.tested).sum(1)
    return {
        "locus": locus,
        "variance": evidence.variance,
        "local_variance": local_spread(reads),
        "level": mean_level(evidence.cells),
        **scores._asdict(),
        **effects(reads, by_level)._asdict(),
        "by_level": by_level,
        "p_allele": np.where(plan.are_snps & (n_het + n_hom > 1), p_allele, np.nan),
        "n_het": n_het,
        "n_hom": n_hom,
        "ref_reads": ref_reads,
        "alt_reads": alt_reads,
    }


def sample_results(prior: Prior, fdr: float, block: Block, called: np.ndarray) -> Block:
    """Each sample's own difference and call."""
    samples = np.arange(len(block[keys.TOTAL]))
    reads = People(order=samples, person=samples).reads(block)
    loci = called & reads.testable
    calls = np.zeros(reads.tested.shape, bool)
    calls[:, loci] = carrier_probabilities(reads.where(loci), prior) >= 1 - fdr
    return {keys.DIFFERENCE: sample_differences(reads), keys.ASM: calls}
