"""Condition the likelihood on a filter that dropped the SNPs with few reads.

Without that, the missing unmethylated SNPs make the background look like a weak signal.
"""

import numpy as np

from skmeth._kernels.asm.catalogue import ANY, CELLS, DOSE, FULL, N_DOSES, OFF
from skmeth._kernels.asm.parameters import Parameters, Slopes
from skmeth._kernels.asm.states import Alleles

_MAX_TERMS = 2000  # people x reads; a higher floor is left out of the model, for its cost
_MIN_AT_FLOOR = 3  # a filter leaves several SNPs at the least total, and chance leaves one
_MIN_KEPT = 1e-5  # the rule below is no more exact than this


class Truncation:
    """P(a SNP has at least the smallest total present), (A14), with genotypes as they occur."""

    def __init__(self, cells: Alleles) -> None:
        called = cells.genotype >= 0
        totals = (cells.total * called).sum(0)[called.any(0)]
        floor = int(totals.min())
        self._n_snps = len(totals)
        filtered = floor > 0 and int(np.count_nonzero(totals == floor)) >= _MIN_AT_FLOOR
        self.applies = filtered and floor * len(called) <= _MAX_TERMS
        if not self.applies:
            return
        frequency = np.bincount(cells.genotype[called], minlength=3) / (len(called) * len(totals))
        self._uncalled = 1 - frequency.sum()
        self._called = frequency.sum()
        # SNP states x cell states: the chance that a cell is in each.
        self._cell_states = frequency @ (CELLS[..., None] == np.arange(len(DOSE)))
        # P(total < floor) is the coefficient of z**(floor - 1) in pgf(z) / (1 - z). The
        # trapezoid rule on a circle extracts it to 1e-7 (Abate and Whitt 1992).
        turn = np.exp(1j * np.pi * (np.arange(floor) + 0.5) / floor)
        self._z = 10 ** (-3.5 / floor) * turn
        self._rule = self._z ** (1 - floor) / (1 - self._z) / floor

    def gradient(self, at: Parameters) -> tuple[float, Parameters]:
        """What conditioning on (A14) adds to the log-likelihood, and the gradient of that."""
        on = at.share_on()
        mixes = np.eye(N_DOSES + 1, N_DOSES)  # each dose, ANY too, in terms of the plain ones
        mixes[ANY, [FULL, OFF]] = on, 1 - on
        change = mixes[DOSE] - mixes[ANY]
        shown = at.keep()[:, None] * self._cell_states  # people x SNP states x cell states
        doses = self._called * mixes[ANY] + shown @ change  # people x SNP states x doses

        sizes = at.dose_sizes()[..., None]
        drift = at.means()[..., None] * (1 - self._z)
        log_pgf = -sizes * np.log(1 + drift / sizes)  # people x doses x nodes x z
        pgf = np.exp(log_pgf).reshape(*log_pgf.shape[:2], -1)
        cells = doses @ pgf + (self._uncalled + 1e-100)  # people x SNP states x (nodes, z)
        terms = cells.prod(0) * (at.prior()[..., None] * self._rule).reshape(len(CELLS), -1)
        kept = max(1 - terms.real.sum(), _MIN_KEPT)

        terms *= self._n_snps / kept
        by_cells = terms / cells
        by_doses = (by_cells @ pgf.transpose(0, 2, 1)).real
        by_log_pgf = (doses.transpose(0, 2, 1) @ by_cells * pgf).reshape(log_pgf.shape)
        slope = drift / (1 + drift / sizes)
        in_any = self._called - shown @ (DOSE != ANY)
        slopes = Slopes(
            log_prior=terms.real.reshape(len(CELLS), -1, len(self._z)).sum(-1),
            keep=(by_doses @ change.T * self._cell_states).sum(1),
            log_means=-(by_log_pgf * slope).real.sum(-1),
            log_sizes=(by_log_pgf * (log_pgf + slope)).real.sum((0, 2, 3)),
            share_on=(in_any * (by_doses[..., FULL] - by_doses[..., OFF])).sum(),
        )
        return -self._n_snps * np.log(kept), at.chain_rule(slopes)
