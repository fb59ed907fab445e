"""Methylation levels from restriction tags, as plain proportions."""

from functools import partial

import numpy as np
from anndata import AnnData

from skmeth._assays.tags import (
    size_factors,
)
from skmeth._blocks.tasks import Block
from skmeth._estimators.quantifier import (
    Plan,
)
from skmeth._estimators.tags.base import REFERENCE, TAG_PARAMETERS, TagQuantifier
from skmeth._kernels.tags import levels
from skmeth._kernels.tags.levels import Tags
from skmeth._layout import keys


class TPEQuantifier(TagQuantifier):
    __doc__ = f"""The truncated proportional estimate of Wu et al. (2011), section 2.3.

    A region's level is max(0, 1 - HpaII tags / (size factor x MspI tags)). Reads ``X`` (HpaII
    tags), and ``var["mspi"]`` for a shared control or ``layers["mspi"]`` for one per sample.

    Parameters
    ----------
    {TAG_PARAMETERS}

    References
    ----------
    {REFERENCE}

    Examples
    --------
    >>> from skmeth import TPEQuantifier, datasets
    >>> tags, truth = datasets.simulate_methylseq(500, n_samples=2)
    >>> TPEQuantifier().fit_transform(tags).shape
    (2, 500)
    """

    def _plan(self, X: AnnData, probability: float | None) -> Plan[np.ndarray]:
        counts = self._fitted_counts(X)
        libraries = self._libraries(X, counts)
        work = partial(_proportions, size_factors(libraries), self.detection_limit_)
        return Plan(counts, work, self._regions.tasks(counts))


def _proportions(factors: np.ndarray, limit: int, block: Block, offsets: np.ndarray) -> Block:
    tags = Tags.usable(block[keys.TOTAL], block[keys.MSPI], offsets, limit)
    return {"level": levels.proportions(tags, factors)}
