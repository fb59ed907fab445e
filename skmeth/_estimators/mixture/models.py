"""What a mixture keeps of its fit, and how that gives the parameters for later samples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skmeth._assays.enrichment import Histogram, Observed, observe
from skmeth._assays.libraries import LibraryCache, nothing_to_fit
from skmeth._blocks.tasks import Block
from skmeth._blocks.threads import serial_blas
from skmeth._estimators.mixture.blocks import EmpiricalScorer, PublishedScorer, Scorer
from skmeth._kernels.mixture.cells import Cells, Control
from skmeth._kernels.mixture.learning import LibraryFits, TypicalFit, learn_libraries
from skmeth._kernels.mixture.libraries import components
from skmeth._kernels.mixture.published import Mixture, MixtureFit, fit_mixture
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._warnings import warn_about_samples

Learner: TypeAlias = Callable[[list[Cells]], TypicalFit]


@dataclass
class Paper:
    """The paper's fit to the pooled counts. The empirical model needs it only for a screener."""

    pooled: Histogram
    n_components: int
    overdispersed: bool
    tol: float
    max_iter: int

    @cached_property
    @serial_blas()  # as in any fit, or the result would depend on when it is first asked for
    def fit(self) -> MixtureFit:
        return fit_mixture(
            *self.pooled,
            self.n_components,
            overdispersed=self.overdispersed,
            tol=self.tol,
            max_iter=self.max_iter,
        )


class PublishedModel:
    """The paper's mixture, the same for every cell."""

    dropout = 0.0
    separate = True

    def __init__(self, fit: MixtureFit, *, overdispersed: bool) -> None:
        self.mixture = fit.mixture
        self.n_iter = fit.n_iter
        self.converged = fit.converged
        self.overdispersed = overdispersed

    def n_parameters(self, n_libraries: int) -> int:
        return (2 + self.overdispersed) * len(self.mixture.means) - 1

    def scorer(self, samples: pd.Index, chosen: Block, failed: np.ndarray) -> Scorer:
        return PublishedScorer(np.where(failed, -1, 0), None, self.mixture)


class PooledModel:
    """The empirical mixture of an array, whose cells are all one library."""

    def __init__(self, fit: TypicalFit, libraries: LibraryFits, *, overdispersed: bool) -> None:
        self.typical = fit.typical
        # Both families are fitted with overdispersion, without which any would be taken for a
        # component. They differ in the density that then shares out the cells.
        self.noise = fit.typical.noise if overdispersed else fit.typical.noise._replace(size=np.inf)
        all_flat = libraries.flat.all()
        weights, means = components(libraries.theta.mean(0) if all_flat else fit.typical.theta)
        self.mixture = Mixture(weights, means, np.full(len(means), self.noise.size))
        self.dropout = self.noise.dropout
        self.separate = fit.separate and not all_flat
        self.n_iter = fit.n_iter
        self.converged = fit.converged
        self.overdispersed = overdispersed

    def n_parameters(self, n_libraries: int) -> int:
        return len(self.typical.theta) + self.overdispersed

    def scorer(self, samples: pd.Index, chosen: Block, failed: np.ndarray) -> Scorer:
        weights, means = self.mixture.weights[:, None], self.mixture.means[:, None]
        return EmpiricalScorer(np.where(failed, -1, 0), None, weights, means, self.noise)


class _Libraries(NamedTuple):
    fits: LibraryFits
    control: Control | None
    lacks_control: np.ndarray


class LibraryModel(PooledModel):
    """The empirical mixture of an AnnData. Each library is placed by its counts at chosen sites."""

    def __init__(
        self,
        counts: Counts,
        chosen: Block,
        exposure: np.ndarray | None,
        learn: Learner,
        *,
        overdispersed: bool,
    ) -> None:
        """``exposure`` is that of the chosen sites."""
        self.exposure = exposure
        observed = observe(chosen, exposure)
        usable = _usable(counts, observed)
        fit, fits = _learn_from_enriched(observed.cells, usable, learn)
        of_usable = LibraryFits(*(part[usable] for part in fits))
        super().__init__(fit, of_usable, overdispersed=overdispersed)
        if not of_usable.flat.all():  # or else the whole fit is reported
            _warn_if_flat(counts.samples[usable & fits.flat])

        self._cache: LibraryCache[_Libraries] = LibraryCache()
        libraries = _Libraries(fits, observed.control, observed.lacks_control)
        self._cache.remember(tuple(chosen.values()), libraries)
        self.converged &= bool(of_usable.converged.all())
        self.table = self._describe(fits.theta, counts.samples)
        self.table.loc[~usable] = np.nan

    def n_parameters(self, n_libraries: int) -> int:
        return n_libraries * (len(self.typical.theta) - 1) + 1 + self.overdispersed

    def scorer(self, samples: pd.Index, chosen: Block, failed: np.ndarray) -> Scorer:
        libraries = self._cache.recall(
            tuple(chosen.values()),
            lambda: self._place(observe(chosen, self.exposure), samples),
        )
        own = np.where(failed | libraries.lacks_control, -1, np.arange(len(failed)))
        weights, means = components(libraries.fits.theta)
        return EmpiricalScorer(own, libraries.control, weights.T, means.T, self.noise)

    def _place(self, observed: Observed, samples: pd.Index) -> _Libraries:
        fits = learn_libraries(observed.cells, self.typical)
        _warn_if_flat(samples[fits.flat & ~observed.lacks_control])
        return _Libraries(fits, observed.control, observed.lacks_control)

    def _describe(self, theta: np.ndarray, samples: pd.Index) -> pd.DataFrame:
        weights, means = components(theta)
        columns = {
            keys.SIZE_FACTOR: np.exp(np.log(means / self.mixture.means).mean(1)),
            "enrichment": means[:, -1] / means[:, 0],
            "methylated": 1 - weights[:, 0],
        }
        return pd.DataFrame(columns, samples)


def _learn_from_enriched(
    cells: list[Cells], usable: np.ndarray, learn: Learner
) -> tuple[TypicalFit, LibraryFits]:
    """Flat libraries would bend the typical one, so once they are known it is learned again."""
    fit = learn([cells[j] for j in np.flatnonzero(usable)])
    fits = learn_libraries(cells, fit.typical)
    enriched = usable & ~fits.flat
    if enriched.any() and fits.flat[usable].any():
        fit = learn([cells[j] for j in np.flatnonzero(enriched)])
        fits = learn_libraries(cells, fit.typical)
    return fit, fits


def _warn_if_flat(samples: pd.Index) -> None:
    warn_about_samples(
        samples,
        "the counts show no enrichment, so every site is taken for background. That suits an input "
        "or a knockout. Otherwise check the capture, or count in wider windows.",
    )


def _usable(counts: Counts, observed: Observed) -> np.ndarray:
    """The libraries to learn from."""
    if observed.lacks_control.all():
        raise nothing_to_fit(counts, keys.CONTROL)
    has_reads = np.array([cells.reads.any() for cells in observed.cells])
    warn_about_samples(
        counts.samples[has_reads & observed.lacks_control],
        "no control reads, so the probabilities are NaN.",
    )
    usable = has_reads & ~observed.lacks_control
    if not usable.any():
        raise ValueError(
            "There are no reads at the sites that were chosen to learn from. Count reads in wider "
            "windows, or drop the empty sites with SiteFilter."
        )
    return usable


Model: TypeAlias = PublishedModel | PooledModel
