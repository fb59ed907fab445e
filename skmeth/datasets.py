"""Seeded simulators. Each returns counts in skmeth's layout, and the truth behind them."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from ._kernels.asm import states
from ._layout import keys
from ._layout.sites import join_names
from ._parameters import check_between, check_option, check_whole

__all__ = [
    "simulate_asm",
    "simulate_groups",
    "simulate_hu2013",
    "simulate_methylseq",
    "simulate_rrbs",
]

Seed: TypeAlias = int | np.random.Generator | None
Levels: TypeAlias = ArrayLike | Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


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
    _check_size(n_snps, n_samples, depth)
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
    snps = _assemble(total, np.cumsum(rng.integers(100, 4000, n_snps)), alt=alt)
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


def simulate_methylseq(
    n_regions: int = 2000,
    n_samples: int = 6,
    depth: float = 50.0,
    *,
    levels: Levels | None = None,
    sites_per_region: int | None = None,
    depth_sd: float = 0.0,
    discordance: float = 0.0,
    size_factors: ArrayLike = 1.0,
    control: str = "shared",
    detection_limit: int = 1,
    random_state: Seed = 0,
) -> tuple[AnnData, pd.DataFrame]:
    """HpaII and MspI tags. The defaults follow Wu et al. (2011), section 3.1.

    Parameters
    ----------
    n_regions, n_samples : int
    depth, depth_sd : float
        The mean MspI tags of a site, and the SD of log depth among sites.
    levels : array or callable, optional
        The true levels, which must broadcast to samples x regions, or ``f(rng, shape)`` to draw
        them. By default they are bimodal, as on a methylation array.
    sites_per_region : int, optional
        By default 77% of regions have two sites and 95% at most five, as in the paper.
    discordance : float
        The SD of log noise, of mean 1, on each HpaII library's depth at each site (section 3.5).
    size_factors : float or array
        They are also stored in ``obs["size_factor"]``; delete that to have them estimated.
    control : {"shared", "per_sample"}
    detection_limit : int
        Smaller counts are written as 0.
    random_state : int, Generator or None

    Returns
    -------
    tags : AnnData
    truth : DataFrame of levels, samples x regions
    """
    _check_size(n_regions, n_samples, depth)
    check_option("control", control, ("shared", "per_sample"))
    rng = np.random.default_rng(random_state)
    truth = _draw_levels(rng, levels, (n_samples, n_regions))
    more = (rng.random(n_regions) > 0.77) * rng.geometric(0.4, n_regions)
    region = np.repeat(np.arange(n_regions), sites_per_region or 2 + more)
    factors = np.broadcast_to(np.asarray(size_factors, float), n_samples)

    site_depth = depth * _noise(rng, depth_sd, region.shape)
    mean = factors[:, None] * site_depth * (1 - truth[:, region])
    hpaii = rng.poisson(mean * _noise(rng, discordance, mean.shape))
    mspi = rng.poisson(site_depth, region.shape if control == "shared" else mean.shape)
    hpaii, mspi = (tags * (tags >= detection_limit) for tags in (hpaii, mspi))

    tags = _assemble(hpaii, 1000 * (region + 1) + 50 * np.arange(len(region)))
    (tags.var if control == "shared" else tags.layers)[keys.MSPI] = mspi.astype(np.int32)
    names = join_names("region", np.arange(n_regions))
    tags.var[keys.REGION] = pd.Categorical.from_codes(region, names)
    tags.obs[keys.SIZE_FACTOR] = factors
    return tags, pd.DataFrame(truth, tags.obs_names, names)


def simulate_rrbs(
    n_sites: int = 10_000,
    n_samples: int = 4,
    depth: ArrayLike = 10.0,
    *,
    levels: Levels | None = None,
    depth_sd: float = 0.6,
    non_conversion: float = 0.0,
    random_state: Seed = 0,
) -> tuple[AnnData, pd.DataFrame]:
    """Bisulfite counts at clustered CpGs.

    Parameters
    ----------
    n_sites, n_samples : int
    depth : float or array
        Mean coverage, for all samples or for each.
    levels : array or callable, optional
        As in :func:`simulate_methylseq`. By default, domains of about a kilobase share a bimodal
        level, with sharp edges; a sample departs in a tenth of them, and sites scatter a little.
    depth_sd : float
        The SD of log coverage among sites.
    non_conversion : float
    random_state : int, Generator or None

    Returns
    -------
    cpgs : AnnData
    truth : DataFrame of levels, samples x sites
    """
    _check_size(n_sites, n_samples, float(np.min(np.asarray(depth))))
    rng, shape = np.random.default_rng(random_state), (n_samples, n_sites)
    gaps = 1 + rng.geometric(np.where(rng.random(n_sites) < 0.9, 1 / 20, 1 / 3000))
    if levels is None:
        domain = np.cumsum(rng.exponential(1000, n_sites) < gaps)
        common, own = (_draw_levels(rng, None, (n, domain[-1] + 1)) for n in (1, n_samples))
        smooth = np.where(rng.random(own.shape) < 0.1, own, common)[:, domain]
        levels = rng.beta(40 * smooth + 0.1, 40 * (1 - smooth) + 0.1)
    truth = _draw_levels(rng, levels, shape)
    total = rng.poisson(np.reshape(depth, (-1, 1)) * _noise(rng, depth_sd, (n_sites,)), shape)
    mc = rng.binomial(total, truth + (1 - truth) * non_conversion)
    cpgs = _assemble(total, np.cumsum(gaps), mc=mc)
    return cpgs, pd.DataFrame(truth, cpgs.obs_names, cpgs.var_names)


def simulate_groups(
    n_sites: int = 5000,
    n_samples: Sequence[int] = (4, 4),
    depth: float | Sequence[float] = 20.0,
    *,
    differing: float = 0.1,
    difference: float = 0.35,
    dispersion: float = 0.04,
    levels: Levels | None = None,
    assay: str = "bisulfite",
    random_state: Seed = 0,
) -> tuple[AnnData, pd.Series]:
    """Groups of samples, named in ``obs["group"]``, of which the last differs at some sites.

    Parameters
    ----------
    n_sites : int
        Sites, or regions of tag counts.
    n_samples, depth : sequence, one for each group
        One depth serves all.
    differing, difference : float
        The share of sites that differ, and by how much, towards the far end of the scale.
    dispersion : float
        The median intraclass correlation of levels among replicates; it varies by site.
    levels : array or callable, optional
        Each site's level in the first group; bimodal by default.
    assay : {"bisulfite", "shared", "per_sample"}
        The last two are tag counts, with that kind of control.
    random_state : int, Generator or None

    Returns
    -------
    counts : AnnData
    truth : Series
        The last group's mean level less the first's.
    """
    check_option("assay", assay, ("bisulfite", "shared", "per_sample"))
    check_between("difference", difference, 0, 0.5, closed=True)
    rng, group = np.random.default_rng(random_state), np.repeat(range(len(n_samples)), n_samples)
    base = np.clip(_draw_levels(rng, levels, (n_sites,)), 1e-4, 1 - 1e-4)
    truth = (rng.random(n_sites) < differing) * np.where(base < 0.5, difference, -difference)
    mean = base + truth * (group == group[-1])[:, None]
    precision = (1 / dispersion - 1) * rng.lognormal(0, 0.7, n_sites)
    own = rng.beta(mean * precision, (1 - mean) * precision)
    depths = np.broadcast_to(np.asarray(depth, float), len(n_samples))[group]
    if assay == "bisulfite":
        counts, drawn = simulate_rrbs(n_sites, len(group), depths, levels=own, random_state=rng)
    else:
        counts, drawn = simulate_methylseq(
            n_sites,
            len(group),
            depths[0],
            levels=own,
            depth_sd=0.5,
            discordance=0.1,
            size_factors=depths / depths[0],
            control=assay,
            random_state=rng,
        )
    counts.obs["group"] = pd.Categorical([f"group{number}" for number in group])
    return counts, pd.Series(truth, drawn.columns, name="difference")


def _check_size(n_sites: int, n_samples: int, depth: float) -> None:
    check_whole("the number of sites", n_sites, 1)
    check_whole("n_samples", n_samples, 1)
    check_between("depth", depth, 0)


def _draw_levels(
    rng: np.random.Generator, levels: Levels | None, shape: tuple[int, ...]
) -> np.ndarray:
    if levels is None:
        kinds = np.array([(1.2, 22), (1.5, 1.5), (10, 1.5)])
        a, b = np.moveaxis(kinds[rng.choice(3, shape, p=[0.45, 0.15, 0.4])], -1, 0)
        return rng.beta(a, b, shape)
    drawn = np.array(
        np.broadcast_to(levels(rng, shape) if callable(levels) else levels, shape), float
    )
    if not ((drawn >= 0) & (drawn <= 1)).all():
        raise ValueError("levels must lie between 0 and 1. Give fractions, not percentages.")
    return drawn


def _noise(rng: np.random.Generator, sd: float, shape: tuple[int, ...]) -> np.ndarray:
    return rng.lognormal(-(sd**2) / 2, sd, shape)


def _assemble(total: np.ndarray, pos: np.ndarray, **layers: np.ndarray) -> AnnData:
    chrom = pd.Categorical.from_codes(np.zeros(len(pos), np.int8), ["chr1"])
    return AnnData(
        total.astype(np.int32),
        obs=pd.DataFrame(index=[f"sample{j}" for j in range(len(total))]),
        var=pd.DataFrame({keys.CHROM: chrom, keys.POS: pos}, join_names("chr1:", pos)),
        layers={key: values.astype(np.int32) for key, values in layers.items()},
    )
