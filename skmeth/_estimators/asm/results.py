"""The table that :class:`ASMScreener` reports, for either model."""

from functools import partial

import numpy as np
import pandas as pd

from skmeth._blocks.tasks import Block, join_columns
from skmeth._kernels.asm.empirical import Likelihood, Parameters
from skmeth._kernels.asm.people import pool_people
from skmeth._kernels.asm.published import PublishedModel
from skmeth._kernels.asm.states import HET, Alleles, asm_probabilities
from skmeth._kernels.distributions import ratio, wilson_interval
from skmeth._kernels.fdr import bayesian_qvalues
from skmeth._layout import keys
from skmeth._layout.counts import Counts, counted

Model = PublishedModel | Parameters


def alleles(block: Block) -> Alleles:
    return Alleles(block[keys.TOTAL], block[keys.ALT], block[keys.GENOTYPE])


def posterior(model: Model, cells: Alleles) -> tuple[float, np.ndarray]:
    """The log-likelihood, and each SNP's posterior over the joint states."""
    if isinstance(model, PublishedModel):
        return model.posterior(cells)
    return Likelihood(cells).posterior(model)


def screen(
    counts: Counts, model: Model, person: np.ndarray, rho: float, fdr: float
) -> pd.DataFrame:
    columns = join_columns(counts.map(partial(_screen_block, model, person, rho)))
    p_ref, p_alt = columns["p_ref"], columns["p_alt"]
    p_asm = np.minimum(p_ref + p_alt, 1)
    qvalue, untested = bayesian_qvalues(p_asm), np.isnan(p_asm)
    het = columns["n_het"] > 0
    homozygotes = (columns["n_hom_ref"] > 0) | (columns["n_hom_alt"] > 0)

    def labels(codes: np.ndarray, names: list[str]) -> pd.Categorical:
        return pd.Categorical.from_codes(np.where(untested, -1, codes).astype(np.int8), names)

    table = {
        "p_asm": p_asm,
        "p_ref": p_ref,
        "p_alt": p_alt,
        "qvalue": qvalue,
        "allele": labels(p_alt > p_ref, ["ref", "alt"]),
        "asm": qvalue <= fdr,
        "evidence": labels(het * (1 + homozygotes), ["homozygotes", "heterozygotes", "both"]),
    }
    return pd.DataFrame(table | columns, counts.sites, copy=False)


def _screen_block(model: Model, person: np.ndarray, rho: float, block: Block) -> Block:
    cells = pool_people(alleles(block), person)
    p_ref, p_alt = asm_probabilities(posterior(model, cells)[1], cells.genotype)
    hom_ref, het, hom_alt = (cells.genotype == g for g in range(3))

    # Overdispersion makes a person's n reads worth n / (1 + (n - 1) rho) independent ones.
    worth = (cells.genotype == HET) / (1 + (cells.total - 1) * rho)
    effective = (worth * cells.total).sum(0)
    share = ratio((worth * cells.alt).sum(0), effective)
    lower, upper = wilson_interval(share, effective, 0.95)
    return {
        "p_ref": p_ref,
        "p_alt": p_alt,
        "alt_share": share,
        "alt_share_lower": lower,
        "alt_share_upper": upper,
        "n_hom_ref": hom_ref.sum(0, np.int32),
        "n_het": het.sum(0, np.int32),
        "n_hom_alt": hom_alt.sum(0, np.int32),
        "reads_hom_ref": (cells.total * hom_ref).sum(0),
        "reads_het_ref": ((cells.total - cells.alt) * het).sum(0),
        "reads_het_alt": (cells.alt * het).sum(0),
        "reads_hom_alt": (cells.total * hom_alt).sum(0),
    }


def sample_shares(block: Block) -> Block:
    return {keys.ALT_SHARE: ratio(block[keys.ALT], block[keys.TOTAL] * counted(block))}
