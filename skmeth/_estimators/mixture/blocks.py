"""A fitted mixture, applied to blocks of sites."""

from dataclasses import dataclass

import numpy as np

from skmeth._assays.enrichment import Rows, tabulate
from skmeth._blocks.tasks import Block
from skmeth._kernels.mixture import Mixture
from skmeth._kernels.mixture.cells import Control
from skmeth._kernels.mixture.empirical import (
    Membership,
    Noise,
    component_masses,
    log_density,
    membership,
)
from skmeth._layout import keys

LABEL = "label"
_CURVE_CELLS = 2000  # a curve is the average over so many cells


@dataclass(frozen=True)
class Scorer:
    """The parameters for some samples. Each method takes a block and its sites' exposure."""

    library: np.ndarray  # each sample's row of parameters, or -1 if it failed
    control: Control | None

    def _shares(self, rows: Rows) -> np.ndarray:
        """Components x rows."""
        raise NotImplementedError

    def _log_density(self, rows: Rows) -> np.ndarray:
        raise NotImplementedError

    def masses(self, rows: Rows, reads: np.ndarray) -> np.ndarray:
        """Components x reads: the share of these cells that is expected to have so many reads."""
        raise NotImplementedError

    def rows(self, block: Block, exposure: np.ndarray | None) -> Rows:
        return tabulate(block, exposure, self.library, self.control)

    def methylated(self, block: Block, exposure: np.ndarray | None) -> Block:
        rows = self.rows(block, exposure)
        return {keys.P_METHYLATED: np.r_[1 - self._shares(rows)[0], np.nan][rows.of_cell]}

    def labels(self, block: Block, exposure: np.ndarray | None) -> Block:
        rows = self.rows(block, exposure)
        return {LABEL: np.r_[self._shares(rows).argmax(0), -1][rows.of_cell]}

    def probabilities(self, block: Block, exposure: np.ndarray | None) -> np.ndarray:
        rows = self.rows(block, exposure)
        table = np.pad(self._shares(rows).T, ((0, 1), (0, 0)), constant_values=np.nan)
        return table.take(rows.of_cell, axis=0)

    def log_likelihood(self, block: Block, exposure: np.ndarray | None) -> np.ndarray:
        """Each sample's sum, above its number of cells."""
        rows = self.rows(block, exposure)
        by_cell = np.r_[self._log_density(rows), 0][rows.of_cell]
        return np.array([by_cell.sum(1), (rows.of_cell >= 0).sum(1)])


@dataclass(frozen=True)
class PublishedScorer(Scorer):
    mixture: Mixture

    def _shares(self, rows: Rows) -> np.ndarray:
        return self.mixture.posterior(rows.cells.reads)[1].T

    def _log_density(self, rows: Rows) -> np.ndarray:
        return self.mixture.posterior(rows.cells.reads)[0]

    def masses(self, rows: Rows, reads: np.ndarray) -> np.ndarray:
        return (np.exp(self.mixture.log_components(reads)) * self.mixture.weights).T


@dataclass(frozen=True)
class EmpiricalScorer(Scorer):
    weights: np.ndarray  # components x libraries, as is the next
    means: np.ndarray
    noise: Noise

    def _membership(self, rows: Rows) -> Membership:
        weights, means = (part.take(rows.library, axis=1) for part in (self.weights, self.means))
        return membership(rows.cells, weights, means, self.noise)

    def _shares(self, rows: Rows) -> np.ndarray:
        return self._membership(rows).share

    def _log_density(self, rows: Rows) -> np.ndarray:
        return log_density(rows.cells, self._membership(rows), self.noise)

    def masses(self, rows: Rows, reads: np.ndarray) -> np.ndarray:
        every = rows.of_cell[rows.of_cell >= 0]
        some = every[:: -(-len(every) // _CURVE_CELLS)]
        weights, means = (part[:, rows.library[some]] for part in (self.weights, self.means))
        return component_masses(reads, rows.cells.take(some), weights, means, self.noise)
