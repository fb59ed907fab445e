"""The reads behind each SNP's probability."""

import numpy as np

from skmeth._kernels.asm.states import HET, HOM_ALT, HOM_REF, Alleles
from skmeth._kernels.distributions import ratio, wilson_interval


def summarise(cells: Alleles, overdispersion: np.ndarray) -> dict[str, np.ndarray]:
    """By SNP: the heterozygotes' ALT share with its 95% interval (A13), people and reads.

    ``cells`` are people x SNPs, and ``overdispersion`` is by person.
    """
    total, alt, genotype = cells.total, cells.alt, cells.genotype
    het = genotype == HET
    worth = het / (1 + (total - 1) * overdispersion[:, None])  # of a read, beside a lone one
    effective = (worth * total).sum(0)
    share = ratio((worth * alt).sum(0), effective)
    lower, upper = wilson_interval(share, effective, 0.95)
    return {
        "alt_share": share,
        "alt_share_lower": lower,
        "alt_share_upper": upper,
        "n_hom_ref": (genotype == HOM_REF).sum(0, np.int32),
        "n_het": (genotype == HET).sum(0, np.int32),
        "n_hom_alt": (genotype == HOM_ALT).sum(0, np.int32),
        "reads_hom_ref": (total * (genotype == HOM_REF)).sum(0),
        "reads_het_ref": ((total - alt) * het).sum(0),
        "reads_het_alt": (alt * het).sum(0),
        "reads_hom_alt": (total * (genotype == HOM_ALT)).sum(0),
    }
