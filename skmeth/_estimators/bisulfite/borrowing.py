"""The summaries of a block of bisulfite counts, with a prior from the cohort."""

from typing import NamedTuple

import numpy as np

from skmeth._assays.bisulfite import list_cells
from skmeth._blocks.overlaps import Overlap
from skmeth._blocks.tasks import Block
from skmeth._estimators.bisulfite.blocks import Own, for_all_reads
from skmeth._estimators.cohort import Borrower
from skmeth._kernels import posterior
from skmeth._kernels.bisulfite.chain import Chain, chain_context
from skmeth._kernels.bisulfite.masses import posterior_masses
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, Pairs, Reads, tabulate_reads
from skmeth._kernels.cohort.evidence import Evidence, Readings, prior_masses
from skmeth._kernels.posterior import LEVEL, LOG_LIKELIHOOD, STD


class Loan(NamedTuple):
    """A block's place along the genome, and the cohort at its sites."""

    overlap: Overlap
    cohort: Readings


class Sample(NamedTuple):
    """One sample's sites under its chain."""

    evidence: Evidence
    log_likelihood: np.ndarray
    rows: np.ndarray
    reads: Reads


def read_levels(rates: np.ndarray, block: Block, _: object) -> Block:
    key, pairs = list_cells(block, rates)
    return _readings(pairs).stored().at(key)._asdict()


def chosen_evidence(
    learned: list[Own], rates: np.ndarray, block: Block, loci: np.ndarray, j: int
) -> Evidence:
    (key,), pairs = list_cells({role: m[[j]] for role, m in block.items()}, rates[[j]])
    return _sample(key, pairs, loci, learned[j].chain).evidence


def borrow(
    learned: list[Own],
    borrowers: list[Borrower | None],
    rates: np.ndarray,
    impute: np.ndarray,
    probability: float,
    block: Block,
    loan: Loan,
) -> Block:
    key, pairs = list_cells(block, rates)
    out = posterior.empty_summaries(*key.shape)
    cohort, overlap = loan.cohort.in_use(), loan.overlap
    for j, ((chain, linkage), borrower) in enumerate(zip(learned, borrowers, strict=True)):
        assert borrower is not None
        evidence, log_likelihood, rows, reads = _sample(key[j], pairs, overlap.loci, chain)
        covered = evidence.readings.reads > 0
        wanted = covered | impute[j]
        mass, gain = borrower.posterior(evidence, cohort, overlap.gaps.astype(float), wanted)
        found = posterior.summarise_each(evidence.window, mass, probability)
        if linkage:  # (B17)
            usual = np.tile(chain.occupancy.astype(np.float32), (len(reads.window), 1))
            alone = posterior_masses(np.arange(len(usual)), usual, reads, chain)[rows]
            mass += np.float32(linkage) * (
                np.where(covered[:, None], alone, evidence.posterior) - mass
            )
            level, found = (
                found[:, LEVEL],
                posterior.summarise_each(evidence.window, mass, probability),
            )
            found[:, STD] = np.hypot(found[:, STD], found[:, LEVEL] - level)
            found[:, LEVEL] = level
        found[:, LOG_LIKELIHOOD] = log_likelihood + gain
        out[j, wanted] = found[wanted]
    for_all_reads(out, block, pairs.total[key])
    return posterior.by_field(out[:, overlap.core])


def _readings(pairs: Pairs) -> Readings:
    share = pairs.methylated / np.maximum(pairs.total, 1e-9)
    level = (share - pairs.non_conversion) / (1 - pairs.non_conversion)
    return Readings(level * (pairs.total > 0), pairs.total)


def _sample(key: np.ndarray, pairs: Pairs, loci: np.ndarray, chain: Chain) -> Sample:
    rows, reads = tabulate_reads(key, pairs)
    context, log_likelihood = chain_context(rows, loci, reads, chain)
    evidence = Evidence(
        readings=_readings(pairs).in_use().at(key),
        common_error=np.zeros(len(key), np.float32),
        hidden_cut=np.zeros(len(key), np.float32),
        window=reads.window[rows],
        posterior=posterior_masses(rows, context, reads, chain),
        prior=context @ prior_masses(chain.levels @ LEVEL_BUMPS),
    )
    return Sample(evidence, log_likelihood, rows, reads)
