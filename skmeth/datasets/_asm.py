"""Enrichment reads at SNPs."""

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
    allele_fraction: float = 0.92,
    reference_share: float = 0.52,
    overdispersion: float = 0.015,
    homozygote_error: float = 0.005,
    personal: float = 0.01,
    genotype_error: float = 0.001,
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
    allele_dose, allele_fraction : float
        With one allele methylated: the signal relative to two, and that allele's share of reads.
    reference_share, overdispersion : float
        The mean and the beta-binomial rho of a heterozygote's REF share without ASM.
    homozygote_error, personal, genotype_error : float
        The shares of a homozygote's reads on the other allele, of cells whose methylation is
        switched whatever their genotype, and of genotypes replaced by another.
    random_state : int, Generator or None

    Returns
    -------
    snps : AnnData
    truth : bool Series
        Whether each SNP is ASM.
    """
    check_size(n_snps, n_samples, depth)
    check_between("prevalence", prevalence, 0, 1, closed=True)
    rng, shape = np.random.default_rng(random_state), (n_samples, n_snps)
    genotype = np.zeros(shape, np.int8)
    while (redraw := (genotype == 0).all(0) | (genotype == 2).all(0)).any():
        genotype[:, redraw] = rng.binomial(
            2, rng.beta(2, 2, redraw.sum()), (n_samples, redraw.sum())
        )

    patterns = np.array([states.UNMETHYLATED, states.METHYLATED, states.REF_ASM, states.ALT_ASM])
    weights = np.r_[(1 - prevalence) * np.array([1 - methylated, methylated]), [prevalence / 2] * 2]
    kind = rng.choice(4, n_snps, p=weights)
    state, het = patterns[kind, genotype], genotype == states.HET
    state = np.where(rng.random(shape) < personal, (state == 0) * (1 + 2 * het), state)
    one_allele = het & (state % 3 > 0)

    signal = (depth - background) * rng.lognormal(0, enrichment_sd, n_snps)
    mean = background + np.where(one_allele, allele_dose, state > 0) * signal
    mean *= rng.lognormal(0, library_sd, (n_samples, 1))
    size = np.minimum(sizes, 1e12)[np.minimum(state, 1)]
    total = rng.poisson(rng.gamma(size, mean / size))
    share = np.array([reference_share, allele_fraction, 1 - allele_fraction, reference_share])[
        state
    ]
    if overdispersion:
        share = rng.beta(*(part * (1 / overdispersion - 1) for part in (share, 1 - share)))
    alt = rng.binomial(
        total, np.choose(genotype, [homozygote_error, 1 - share, 1 - homozygote_error])
    )

    wrong = (rng.random(shape) < genotype_error) * rng.integers(1, 3, shape)
    snps = assemble(total, np.cumsum(rng.integers(100, 4000, n_snps)), alt=alt)
    snps.layers[keys.GENOTYPE] = ((genotype + wrong) % 3).astype(np.int8)
    return snps, pd.Series(kind >= 2, snps.var_names, name="asm")


def simulate_hu2013(
    n_snps: int = 10_000,
    n_samples: int = 4,
    depth: float = 7.0,
    *,
    prevalence: float = 0.155,
    overdispersed: bool = False,
    random_state: Seed = 0,
) -> tuple[AnnData, pd.Series]:
    """The simulation of Hu et al. (2013), section 3.2, as :func:`simulate_asm` returns it.

    ``depth`` is their lambda_M or mu_M. Their table of state patterns is not reproduced: the
    default prevalence is the one that their Table 3 implies, and all other SNPs are concordant.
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
