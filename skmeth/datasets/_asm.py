"""Enrichment reads at SNPs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._kernels.asm import states
from skmeth._layout import keys
from skmeth._parameters import check_between
from skmeth.datasets._common import Seed, assemble, check_size


def simulate_asm(
    n_snps: int = 10_000,
    n_samples: int = 4,
    depth: float = 10.0,
    *,
    prevalence: float = 0.02,
    methylated: float = 0.4,
    background: float = 0.5,
    library_sd: float = 0.3,
    enrichment_sd: float = 0.6,
    sizes: tuple[float, float] = (20.0, 10.0),
    allele_dose: float = 0.5,
    allele_fraction: float | Sequence[float] = 0.92,
    reference_share: float = 0.52,
    overdispersion: float = 0.015,
    homozygote_error: float = 0.005,
    personal: float = 0.01,
    genotype_error: float = 0.001,
    graded: float = 0.0,
    random_state: Seed = 0,
) -> tuple[AnnData, pd.Series]:
    """Enrichment reads at SNPs, with the unevenness of real libraries.

    Parameters
    ----------
    n_snps, n_samples : int
        Every SNP shows both alleles among the samples.
    depth, background : float
        Mean reads of a typical methylated and of an unmethylated site.
    prevalence, methylated : float
        The share of SNPs that are ASM, and of the others that are methylated.
    library_sd, enrichment_sd : float
        SDs of the log size of libraries and of the log enrichment of sites.
    sizes : two floats
        Negative binomial sizes of unmethylated and methylated counts; infinite for Poisson.
    allele_dose : float
        The signal with one allele methylated, relative to that with two.
    allele_fraction : float or sequence of float
        That allele's share of the reads. Of several, each SNP draws one.
    reference_share, overdispersion : float
        The mean and the beta-binomial rho of a heterozygote's REF share without ASM.
    homozygote_error, personal, genotype_error : float
        The shares of a homozygote's reads on the other allele, of cells whose methylation is
        switched whatever their genotype, and of genotypes replaced by another.
    graded : float
        The share of ASM in which the weaker allele has a signal of its own, as ``allele_fraction``
        implies. In the rest it has none.
    random_state : int, Generator or None

    Returns
    -------
    snps : AnnData
    truth : bool Series
        Whether each SNP is ASM.

    Examples
    --------
    >>> snps, truth = simulate_asm(1000, n_samples=3, allele_fraction=[0.7, 0.8, 0.95])
    >>> snps.shape
    (3, 1000)
    """
    check_size(n_snps, n_samples, depth)
    check_between("prevalence", prevalence, 0, 1, closed=True)
    rng = np.random.default_rng(random_state)
    shape = n_samples, n_snps
    genotype = _genotypes(rng, shape)
    het = genotype == states.HET

    patterns = np.array([states.UNMETHYLATED, states.METHYLATED, states.REF_ASM, states.ALT_ASM])
    weights = np.r_[(1 - prevalence) * np.array([1 - methylated, methylated]), [prevalence / 2] * 2]
    kind = rng.choice(4, n_snps, p=weights)
    is_asm = kind >= 2
    state = patterns[kind, genotype]
    switched = rng.random(shape) < personal
    state = np.where(switched, (state == 0) * np.where(het, states.BOTH_ALLELES, 1), state)
    one_allele = het & np.isin(state, [states.REF_ONLY, states.ALT_ONLY])

    strengths = rng.spawn(1)[0]  # a stream of their own, so that all else stays as they vary
    fraction = strengths.choice(np.atleast_1d(allele_fraction), n_snps)
    weaker = (is_asm & (strengths.random(n_snps) < graded)) * (1 - fraction) / fraction
    dose = np.where(one_allele, allele_dose, state > 0)
    dose = dose + (1 - dose) * weaker * ~switched

    signal = (depth - background) * rng.lognormal(0, enrichment_sd, n_snps)
    mean = (background + dose * signal) * rng.lognormal(0, library_sd, (n_samples, 1))
    size = np.minimum(sizes, 1e12)[(dose > 0).astype(int)]
    total = rng.poisson(rng.gamma(size, mean / size))
    share = np.choose(state, [reference_share, fraction, 1 - fraction, reference_share])
    if overdispersion:
        precision = 1 / overdispersion - 1
        share = rng.beta(share * precision, (1 - share) * precision)
    alt_share = np.choose(genotype, [homozygote_error, 1 - share, 1 - homozygote_error])
    alt = rng.binomial(total, alt_share)

    wrong = (rng.random(shape) < genotype_error) * rng.integers(1, 3, shape)
    snps = assemble(total, np.cumsum(rng.integers(100, 4000, n_snps)), alt=alt)
    snps.layers[keys.GENOTYPE] = ((genotype + wrong) % 3).astype(np.int8)
    return snps, pd.Series(is_asm, snps.var_names, name="asm")


def _genotypes(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Samples x SNPs in Hardy-Weinberg proportions, drawn until each SNP shows both alleles."""
    genotype = np.zeros(shape, np.int8)
    while (redraw := (genotype == 0).all(0) | (genotype == 2).all(0)).any():
        frequency = rng.beta(2, 2, redraw.sum())
        genotype[:, redraw] = rng.binomial(2, frequency, (shape[0], redraw.sum()))
    return genotype


def simulate_hu2013(
    n_snps: int = 10_000,
    n_samples: int = 4,
    depth: float = 7.0,
    *,
    prevalence: float = 0.155,
    overdispersed: bool = False,
    random_state: Seed = 0,
) -> tuple[AnnData, pd.Series]:
    """The simulation of Hu et al. (2013), section 3.2.

    Parameters
    ----------
    n_snps, n_samples : int
    depth : float
        Their lambda_M or mu_M.
    prevalence : float
        The share of SNPs that are ASM; all others are concordant. Their table of state patterns is
        not reproduced, and the default is the share that their Table 3 implies.
    overdispersed : bool
        Draw negative binomial counts, not Poisson ones.
    random_state : int, Generator or None

    Returns
    -------
    snps : AnnData
    truth : bool Series
        Whether each SNP is ASM.

    Examples
    --------
    >>> snps, truth = simulate_hu2013(1000)
    >>> snps.shape
    (4, 1000)
    """
    return simulate_asm(
        n_snps,
        n_samples,
        depth,
        prevalence=prevalence,
        library_sd=0,
        enrichment_sd=0,
        sizes=(100, 3) if overdispersed else (np.inf, np.inf),
        allele_dose=1,
        allele_fraction=0.9,
        reference_share=0.5,
        overdispersion=0,
        homozygote_error=0.1,
        personal=0,
        genotype_error=0,
        random_state=random_state,
    )
