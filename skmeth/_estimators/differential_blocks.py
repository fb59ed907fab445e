"""The comparison of groups on one block of sites, for either assay."""

from typing import NamedTuple

import numpy as np

from .._kernels.differential.glm import Design
from .._kernels.differential.moderation import DispersionPrior, moderated_comparison
from .._kernels.differential.sites import estimable
from .._kernels.distributions import ratio
from .._layout import keys
from .._layout.blocks import Block
from .differential_design import Trait

Sites = tuple[np.ndarray, np.ndarray, np.ndarray]  # events, trials and the pooled rate


class BlockTest(NamedTuple):
    """All that is needed to test a block of sites."""

    design: Design
    trait: Trait
    usable: np.ndarray
    limit: int
    min_samples: int
    min_difference: float

    def trials(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Events and trials, samples x sites. Under a shared control, a cell is one trial."""
        if not self.design.tags:
            return block[keys.MC], block[keys.TOTAL]
        hpaii, mspi = block[keys.TOTAL], block[keys.MSPI]
        covered = self.usable[:, None] & (mspi + hpaii * (self.limit == 1) > 0)
        hpaii = np.where(hpaii > 0, hpaii, self.limit // 2) * covered
        n = (hpaii + mspi if self.design.binomial else 1) * covered
        if self.limit > 1:
            # Censoring follows depth. Keep the cells that are expected to clear the limit well,
            # judged by the site as a whole and not by the cell's own outcome.
            factor = np.exp(self.design.offset)[:, None]
            cut = factor * ratio(hpaii.sum(0), (factor * mspi * covered).sum(0))
            fewest = n * np.minimum(cut, 1) / (1 + cut) if self.design.binomial else cut * mspi
            n = n * (fewest >= 2 * self.limit)
        return hpaii * (n > 0), n

    def testable(self, block: Block) -> tuple[Sites, np.ndarray, np.ndarray]:
        """The testable sites' events, trials and pooled rate; their mask; and covered samples."""
        y, n = (np.ascontiguousarray(each.T, float) for each in self.trials(block))
        keep = estimable(n, self.design)
        if self.trait.groups is not None:
            member = np.eye(len(self.trait.scenarios))[self.trait.groups.codes]
            keep &= ((n > 0) @ member >= np.minimum(member.sum(0), self.min_samples)).all(1)
        y, trials = y[keep], n[keep]
        exposure = trials.sum(1)
        if not self.design.binomial:
            exposure = trials @ np.exp(self.design.offset) * block[keys.MSPI][0, keep]
        return (y, trials, y.sum(1) / exposure), keep, (n > 0).sum(1)

    def run(self, prior: DispersionPrior, block: Block) -> Block:
        sites, keep, n_samples = self.testable(block)
        found = moderated_comparison(*sites, self.design, prior)
        levels, centre, margin = found.rates, found.centre, found.margin
        if self.design.tags:  # the rates are 1 - level, times the tags of a shared control
            control = np.ones(len(levels)) if self.design.binomial else block[keys.MSPI][0, keep]
            noise = 0 if self.design.binomial else 1.96 * centre / np.sqrt(control)
            levels = np.maximum(1 - levels / control[:, None], 0)
            centre, margin = -centre / control, np.hypot(margin, noise) / control
        difference = np.diff(levels)[:, 0] if levels.shape[1] == 2 else np.ptp(levels, axis=1)
        excess = np.maximum(1 - self.min_difference / np.maximum(np.abs(difference), 1e-12), 0)
        columns = {
            "difference": difference / self.trait.unit,
            "lower": np.clip(centre - margin, -1, difference) / self.trait.unit,
            "upper": np.clip(centre + margin, difference, 1) / self.trait.unit,
            "pvalue": found.pvalue(self.design.n_tested, excess),
        }
        if self.trait.groups is not None:
            names = (f"level_{group}" for group in self.trait.groups.categories)
            columns.update(zip(names, levels.T, strict=True))
        columns["dispersion"] = found.dispersion
        table = np.full((len(columns), len(keep)), np.nan)
        table[:, keep] = list(columns.values())
        return {**dict(zip(columns, table, strict=True)), "n_samples": n_samples}
