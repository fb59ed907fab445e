"""The comparison of groups on one block of sites, for either assay."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skmeth._blocks.tasks import Block
from skmeth._estimators.differential.design import Trait
from skmeth._kernels.differential.glm import Design
from skmeth._kernels.differential.moderation import (
    DispersionPrior,
    learn_prior,
    learn_spread,
    moderated_comparison,
)
from skmeth._kernels.differential.sites import estimable
from skmeth._kernels.distributions import ratio
from skmeth._layout import keys
from skmeth._layout.regions import sum_regions


class Testable(NamedTuple):
    """The regions of a block that can be tested, regions x samples."""

    events: np.ndarray
    trials: np.ndarray
    rate: np.ndarray  # pooled over samples
    control: np.ndarray
    mask: np.ndarray  # over all regions of the block, as is the next
    n_samples: np.ndarray


class BlockTest(NamedTuple):
    """All that is needed to test a block of sites."""

    design: Design
    trait: Trait
    usable: np.ndarray
    limit: int
    min_samples: int
    min_difference: float

    def trials(
        self, block: Block, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Events and trials, samples x regions, and the tags of a shared control (else 1).

        Under a shared control, a covered cell is one trial.
        """
        pool, ones = partial(sum_regions, offsets=offsets), np.ones(len(offsets) - 1)
        if not self.design.tags:
            return pool(block[keys.MC]), pool(block[keys.TOTAL]), ones
        hpaii, mspi = block[keys.TOTAL], block[keys.MSPI]
        used = self.usable[:, None] & ((mspi > 0) | (self.limit == 1))
        used = np.broadcast_to(used, hpaii.shape)
        if self.limit > 1:
            hpaii = np.where(hpaii > 0, hpaii, self.limit // 2)
            used = used & self._clears_limit(hpaii * used, mspi * used)
        if self.design.binomial:
            return pool(hpaii * used), pool((hpaii + mspi) * used), ones
        # One control must serve all samples, so each has all of a region's sites, or none.
        common = used[self.usable].mean(0) >= 0.5
        control = pool(mspi[0] * common)
        covered = (pool((common & ~used).astype(int)) == 0) & (control > 0)
        return pool(hpaii * common) * covered, covered, control

    def _clears_limit(self, hpaii: np.ndarray, mspi: np.ndarray) -> np.ndarray:
        """Censoring follows depth, so keep the cells that are expected to be well above it.

        They are judged by their site as a whole, never by their own outcome.
        """
        factor = np.exp(self.design.offset)[:, None]
        cut = factor * ratio(hpaii.sum(0), (factor * mspi).sum(0))
        if self.design.binomial:
            return (hpaii + mspi) * np.minimum(cut, 1) / (1 + cut) >= 2 * self.limit
        return cut * mspi >= 2 * self.limit

    def testable(self, block: Block, offsets: np.ndarray) -> Testable:
        *counts, control = self.trials(block, offsets)
        y, n = (np.ascontiguousarray(each.T, float) for each in counts)
        keep = estimable(n, self.design)
        if self.trait.groups is not None:
            member = np.eye(len(self.trait.scenarios))[self.trait.groups.codes]
            keep &= ((n > 0) @ member >= np.minimum(member.sum(0), self.min_samples)).all(1)
        y, trials, control = y[keep], n[keep], control[keep]
        exposure = trials.sum(1) if self.design.binomial else trials @ np.exp(self.design.offset)
        return Testable(y, trials, y.sum(1) / exposure / control, control, keep, (n > 0).sum(1))

    def learn(self, block: Block, offsets: np.ndarray) -> tuple["BlockTest", DispersionPrior]:
        """This test with its groups' relative dispersions, and the prior on sites' dispersions."""
        y, n, rate, *_ = self.testable(block, offsets)
        design = self.design
        if self.trait.groups is not None:
            design = design._replace(spread=learn_spread(y, n, design, self.trait.groups.codes))
        return self._replace(design=design), learn_prior(y, n, rate, design)

    def run(self, prior: DispersionPrior, block: Block, offsets: np.ndarray) -> Block:
        y, n, rate, control, keep, n_samples = self.testable(block, offsets)
        found = moderated_comparison(y, n, rate, self.design, prior)
        levels, centre, margin = found.rates, found.centre, found.margin
        if self.design.tags:  # the rates are 1 - level, times the tags of a shared control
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
