"""Methylation by allele, simulated call by call."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._kernels.allelic.reads import Calls, Members, Tally, tally_reads
from skmeth._layout import keys
from skmeth._layout.allelic import Layers
from skmeth._layout.sites import interval_names, join_names
from skmeth._parameters import check_between, check_option, check_whole
from skmeth.datasets._common import Seed, check_size, draw_levels, noise

_SPACING, _TILE_BASES = 5000, 500  # loci are independent, so they lie too far apart to be joined
_PEOPLE_SD = 0.05  # of a locus's level
# Of reads' levels: from all or nothing, as in mixed cells, to alike.
_LOG_CONCENTRATIONS = math.log(0.3), math.log(30)
_MARGIN = 0.02  # no allele's level comes closer to 0 or 1
_DIFFERENCES = 0.2, 0.9
_PENETRANCE = 0.9  # the share of people in whom other ASM shows
_BASE_ERROR = 0.005  # the share of reads on the wrong allele


class _Alleles(NamedTuple):
    """Of one person; each is haplotypes x loci."""

    allele: np.ndarray
    level: np.ndarray
    depth: np.ndarray


def simulate_allelic_methylation(
    n_loci: int = 2000,
    n_samples: int = 12,
    depth: float = 10.0,
    *,
    loci: str = "snps",
    prevalence: float = 0.1,
    follows_allele: float = 0.5,
    n_cpgs: int = 12,
    coverage: float = 0.7,
    ref_bias: float = 0.1,
    genotype_errors: float = 0.01,
    phase_switches: float = 0.02,
    random_state: Seed = 0,
) -> tuple[AnnData, pd.DataFrame]:
    """Reads on two alleles in a cohort, with ASM that follows the allele and ASM that does not.

    The calls on a read share its level. People differ, CpGs differ, and so does the spread of the
    reads between loci. ASM is a difference of 0.2 to 0.9.

    Parameters
    ----------
    n_loci, n_samples : int
        Each sample is a person.
    depth : float
        The mean number of reads on a haplotype.
    loci : {"snps", "tiles"}
        At tiles, reads go by haplotypes, whose order means nothing, and the SNP is unseen.
    prevalence : float
        The share of loci that are prone to ASM.
    follows_allele : float
        The share of those at which it follows the allele. At the rest it follows the parent.
    n_cpgs : int
        In a locus.
    coverage : float
        The share of them that a read calls: about 0.7 for long reads, and 0.2 for short ones.
    ref_bias : float
        The share of ALT reads that are lost in mapping.
    genotype_errors : float
        At SNPs, the share of genotypes that are replaced by another.
    phase_switches : float
        At tiles, the share of cells near a switch, where up to half of the reads are mistagged.
    random_state : int, Generator or None

    Returns
    -------
    loci : AnnData
        As from :func:`skmeth.io.count_allelic_methylation`.
    truth : DataFrame with one row per locus
        Whether any of these people has ``asm``; its ``kind`` (``"allele"``, ``"other"`` or
        ``"none"``); and the ``difference``: ALT less REF, or one parent's allele less the other's.

    Examples
    --------
    >>> from skmeth import datasets
    >>> loci, truth = datasets.simulate_allelic_methylation(100, n_samples=3)
    >>> loci.shape, list(truth)
    ((3, 100), ['asm', 'kind', 'difference'])
    """
    check_size(n_loci, n_samples, depth)
    check_option("loci", loci, ("snps", "tiles"))
    check_whole("n_cpgs", n_cpgs, 1)
    shares = {
        "prevalence": prevalence,
        "follows_allele": follows_allele,
        "coverage": coverage,
        "ref_bias": ref_bias,
        "genotype_errors": genotype_errors,
        "phase_switches": phase_switches,
    }
    for name, share in shares.items():
        check_between(name, share, 0, 1, closed=True)

    rng = np.random.default_rng(random_state)
    asm = rng.random(n_loci) < prevalence
    follows = rng.random(n_loci) < follows_allele
    difference = asm * rng.uniform(*_DIFFERENCES, n_loci) * rng.choice([-1, 1], n_loci)
    lowest = _MARGIN + abs(difference) / 2
    middle = lowest + (1 - 2 * lowest) * draw_levels(rng, None, (n_loci,))
    frequency = rng.uniform(0.1, 0.9, n_loci)
    concentration = np.exp(rng.uniform(*_LOG_CONCENTRATIONS, n_loci))
    cpg_lean = rng.uniform(-0.5, 0.5, (n_loci, n_cpgs))
    cpg_lean -= cpg_lean.mean(1, keepdims=True)
    locus_depth = depth * noise(rng, 0.2, (n_loci,))

    layers = Layers(n_samples, n_loci)
    shown = np.zeros(n_loci, bool)
    for sample in range(n_samples):
        allele = rng.random((2, n_loci)) < frequency
        imprint = np.outer([-0.5, 0.5], rng.random(n_loci) < _PENETRANCE)
        shift = difference * np.where(follows, allele - 0.5, imprint)
        shown |= shift[0] != shift[1]
        level = rng.normal(middle, _PEOPLE_SD).clip(lowest, 1 - lowest) + shift
        own = _Alleles(allele, level, locus_depth * (1 - ref_bias * allele))
        if loci == "snps":
            genotype = allele.sum(0)
            wrong = rng.random(n_loci) < genotype_errors
            genotype = (genotype + wrong * rng.integers(1, 3, n_loci)) % 3
            mistaken = np.full(n_loci, _BASE_ERROR)
        else:
            genotype, first = np.ones(n_loci), rng.random(n_loci) < 0.5
            own = own._replace(allele=np.stack([first, ~first]))
            mistaken = (rng.random(n_loci) < phase_switches) * rng.uniform(0, 0.5, n_loci)
        tally = _sequence(rng, own, mistaken, concentration, cpg_lean, coverage)
        layers.put(sample, slice(None), tally)
        layers.named[keys.GENOTYPE][sample] = genotype

    obs = pd.DataFrame(index=[f"sample{j}" for j in range(n_samples)])
    var = _loci(n_loci, loci)
    kind = np.where(shown, np.where(follows, "allele", "other"), "none")
    difference = np.where(shown, difference, 0)
    truth = pd.DataFrame({"asm": shown, "kind": kind, "difference": difference}, var.index)
    return AnnData(layers.total, obs=obs, var=var, layers=layers.named), truth


def _sequence(
    rng: np.random.Generator,
    person: _Alleles,
    mistaken: np.ndarray,
    concentration: np.ndarray,
    cpg_lean: np.ndarray,
    coverage: float,
) -> Tally:
    """Draw one person's reads and their calls, and tally them as those of a BAM are."""
    n_loci, n_cpgs = cpg_lean.shape
    n_reads = rng.poisson(person.depth)
    locus, haplotype = np.divmod(np.repeat(np.arange(2 * n_loci), n_reads.T.ravel()), 2)
    mean = person.level[haplotype, locus]
    level = rng.beta(mean * concentration[locus], (1 - mean) * concentration[locus])
    allele = person.allele[haplotype, locus] ^ (rng.random(len(locus)) < mistaken[locus])

    read, cpg = np.nonzero(rng.random((len(locus), n_cpgs)) < coverage)
    room = (level * (1 - level))[read]
    methylated = rng.random(len(read)) < level[read] + room * cpg_lean[locus[read], cpg]
    calls = Calls(np.searchsorted(read, np.arange(len(locus) + 1)), cpg, methylated)
    first, last = np.zeros(n_loci, int), np.full(n_loci, n_cpgs)
    offsets = np.r_[0, np.cumsum(n_reads.sum(0))]
    return tally_reads(calls, Members(offsets, np.arange(len(locus)), allele, first, last))


def _loci(n_loci: int, loci: str) -> pd.DataFrame:
    chrom = pd.Categorical.from_codes(np.zeros(n_loci, np.int8), pd.Index(["chr1"]))
    at = _SPACING * np.arange(1, n_loci + 1)
    if loci == "snps":
        return pd.DataFrame({keys.CHROM: chrom, keys.POS: at}, join_names("chr1:", at))
    table = pd.DataFrame({keys.CHROM: chrom, keys.START: at, keys.END: at + _TILE_BASES})
    return table.set_axis(interval_names(table))
