"""The tables that :class:`ASMScreener` reports."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from skmeth._assays.alleles import Libraries, Tissue, cells_by_tissue
from skmeth._blocks.tasks import Block, join_columns
from skmeth._kernels.asm import catalogue
from skmeth._kernels.asm.empirical import EmpiricalModel
from skmeth._kernels.asm.parameters import Parameters
from skmeth._kernels.asm.published import PublishedModel
from skmeth._kernels.asm.states import JOINT, Alleles
from skmeth._kernels.asm.summary import summarise
from skmeth._kernels.asm.tissues import join_tissues, tissue_weights
from skmeth._kernels.distributions import ratio
from skmeth._kernels.fdr import bayesian_qvalues
from skmeth._layout import keys
from skmeth._layout.counts import Counts, counted

Model = PublishedModel | EmpiricalModel

# Each allele has this probability where a quarter of the heterozygotes lean its way.
_BOTH_WAYS = 0.25


class Screen(NamedTuple):
    """Each tissue's model, and its weight in the joint answer."""

    models: list[Model]
    weights: np.ndarray

    @classmethod
    def of(cls, models: list[Model], libraries: Libraries) -> "Screen":
        if len(models) == 1:
            return cls(models, np.ones(1))
        found = (
            model.posterior(cells) for model, cells in zip(models, libraries.cells, strict=True)
        )
        return cls(models, tissue_weights([each.p_ref + each.p_alt for each in found]))

    @property
    def main(self) -> int:
        return int(self.weights.argmax())


def results_table(counts: Counts, screen: Screen, libraries: Libraries, fdr: float) -> pd.DataFrame:
    columns = join_columns(counts.map(partial(_screen_block, screen, libraries.tissues)))
    p_ref, p_alt = columns["p_ref"], columns["p_alt"]
    p_asm = np.minimum(p_ref + p_alt, 1)
    qvalue = bayesian_qvalues(p_asm)
    either = np.minimum(p_ref, p_alt) >= _BOTH_WAYS
    het = columns["n_het"] > 0
    homozygotes = (columns["n_hom_ref"] > 0) | (columns["n_hom_alt"] > 0)

    def labels(codes: np.ndarray, names: list[str]) -> "pd.Categorical[str]":
        codes = np.where(np.isnan(p_asm), -1, codes).astype(np.int8)
        return pd.Categorical.from_codes(codes, pd.Index(names))

    table = {
        "p_asm": p_asm,
        "p_ref": p_ref,
        "p_alt": p_alt,
        "qvalue": qvalue,
        "allele": labels(np.where(either, 2, p_alt > p_ref), ["ref", "alt", "either"]),
        "asm": qvalue <= fdr,
        "evidence": labels(het * (1 + homozygotes), ["homozygotes", "heterozygotes", "both"]),
    }
    return pd.DataFrame(table | columns, counts.sites, copy=False)


def _screen_block(screen: Screen, tissues: list[Tissue], block: Block) -> Block:
    """Each SNP is reported with the allele and the reads of the tissue that says most for it."""
    parts = list(map(_screen_tissue, screen.models, cells_by_tissue(tissues, block)))
    if len(parts) == 1:
        return parts[0]
    own = np.array([part["p_ref"] + part["p_alt"] for part in parts])
    joined, best = join_tissues(own, screen.weights)
    snps = np.arange(len(best))
    columns = {key: np.array([part[key] for part in parts])[best, snps] for key in parts[0]}
    for key in ("p_ref", "p_alt"):
        columns[key] *= joined / np.maximum(own[best, snps], 1e-300)
    return columns


def _screen_tissue(model: Model, cells: Alleles) -> Block:
    posterior = model.posterior(cells)
    summary = summarise(cells, model.overdispersion())
    return {"p_ref": posterior.p_ref, "p_alt": posterior.p_alt, **summary}


def sample_shares(block: Block) -> Block:
    return {keys.ALT_SHARE: ratio(block[keys.ALT], block[keys.TOTAL] * counted(block))}


def library_table(screen: Screen, libraries: Libraries, samples: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame({"person": libraries.person}, samples)
    for number, (model, tissue) in enumerate(zip(screen.models, libraries.tissues, strict=True)):
        if isinstance(model, PublishedModel):
            break
        at, members = model.parameters, tissue.person >= 0
        row = np.unique(tissue.person[members], return_inverse=True)[1]
        columns = {
            "tissue": number,
            "weight": screen.weights[number],
            "background": np.exp(at.background)[row],
            "signal": np.exp(at.signal)[row],
            "overdispersion": model.overdispersion()[row],
            "departs": expit(at.departure)[row],
            "unbalanced": np.nan if tissue.tilts is None else (tissue.tilts > 0).mean(1)[row],
        }
        for key, values in columns.items():
            table.loc[members, key] = values
    return table


def prevalence_table(at: Parameters) -> pd.Series:
    kinds = softmax(at.kinds)
    joint = pd.MultiIndex.from_arrays(list(JOINT.T), names=["s0", "s1", "s2"])
    table = pd.Series(kinds[: len(JOINT)], joint, name="prevalence")
    table.iloc[-1] += kinds[catalogue.NUDGED]  # all methylated, with a little bias
    return table


def strength_table(model: EmpiricalModel) -> pd.Series:
    if model.allele_fraction is None:
        fractions, weights = expit(catalogue.STRENGTHS), softmax(model.parameters.strengths)
    else:
        fractions, weights = np.array([model.allele_fraction]), np.ones(1)
    return pd.Series(weights, pd.Index(fractions, name="allele_fraction"), name="share")


def parameter_table(at: Parameters) -> pd.Series:
    departs = np.median(expit(at.departure))
    kinds = softmax(at.kinds)
    return pd.Series(
        {
            "reference_share": expit(at.shares[0]),
            "allelic_overdispersion": np.median(expit(at.noise)),
            "homozygote_error": expit(at.shares[1]),
            "allele_dose": np.exp(at.doses[0]),
            "log_enrichment_sd": np.exp(at.spread[0]),
            "background_size": np.exp(at.sizes[0]),
            "signal_size": np.exp(at.sizes[1]),
            "switched_off": departs * (1 - at.share_on()),
            "switched_on": departs * at.share_on(),
            "one_allele": kinds[catalogue.IN_SOME] * catalogue.SOME,
            "false_heterozygote": expit(at.wrong[0]),
            "false_homozygote": expit(at.wrong[1]),
            "either_allele": kinds[catalogue.EITHER],
            "variable_snps": kinds[catalogue.VARIABLE],
            "graded_asm": softmax(at.grading)[1],
        }
    )
