"""Condition the likelihood on a filter that dropped the SNPs with few reads.

Without that, the missing unmethylated SNPs make the background look like a weak signal.
"""

import numpy as np

from skmeth._kernels.asm.empirical import Parameters
from skmeth._kernels.asm.states import JOINT, Alleles

_MAX_TERMS = 2000  # samples x reads; a higher floor is left out of the model


class Truncation:
    """P(a SNP has at least the smallest total present), with genotypes drawn as they occur."""

    def __init__(self, cells: Alleles) -> None:
        called = cells.genotype >= 0
        totals = (cells.total * called).sum(0)[called.any(0)]
        self.n_snps, floor = len(totals), int(totals.min())
        self.applies = 0 < floor * len(called) <= _MAX_TERMS
        self.frequency = np.array([(cells.genotype == g).sum() for g in range(3)])
        self.frequency = self.frequency / (len(called) * self.n_snps)
        if not self.applies:
            return
        # P(total < floor) is the coefficient of z**(floor - 1) in pgf(z) / (1 - z). The
        # trapezoid rule on a circle extracts it to 1e-7 (Abate and Whitt 1992).
        turn = np.exp(1j * np.pi * (np.arange(floor) + 0.5) / floor)
        self.z = 10 ** (-3.5 / floor) * turn
        self.rule = self.z ** (1 - floor) / (1 - self.z) / floor

    def gradient(self, parameters: Parameters) -> tuple[float, Parameters]:
        """What conditioning adds to the log-likelihood, and the gradient of that."""
        types = parameters.cell_types()
        doses = self.frequency @ types.sum(-1)[np.arange(3), JOINT]  # states x doses
        sizes, drift = (
            parameters.dose_sizes()[..., None],
            parameters.means()[..., None] * (1 - self.z),
        )
        log_pgf = -sizes * np.log(1 + drift / sizes)  # samples x doses x nodes x z
        pgf = np.exp(log_pgf).reshape(*log_pgf.shape[:2], -1)
        cells = doses @ pgf + (1 - self.frequency.sum()) + 1e-100  # samples x states x (nodes, z)
        terms = cells.prod(0) * (parameters.prior()[..., None] * self.rule).reshape(len(JOINT), -1)
        kept = max(1 - terms.real.sum(), 1e-5)

        terms *= self.n_snps / kept
        d_cells = terms / cells
        d_doses = (d_cells @ pgf.transpose(0, 2, 1)).real.sum(0)
        d_types = np.zeros_like(types)
        for g, f in enumerate(self.frequency):
            np.add.at(d_types[g], JOINT[:, g], f * d_doses[..., None])
        d_log_pgf = (doses.T @ d_cells * pgf).reshape(log_pgf.shape)
        slope = drift / (1 + drift / sizes)
        return -self.n_snps * np.log(kept), parameters.chain_rule(
            terms.real.reshape(len(JOINT), -1, len(self.z)).sum(-1),
            d_types,
            -(d_log_pgf * slope).real.sum(-1),
            (d_log_pgf * (log_pgf + slope)).real.sum((0, 2, 3)),
        )
