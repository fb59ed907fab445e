"""What a genome's levels may look like, before its counts are seen: the priors of (T15)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skmeth._kernels.posterior import BIN_EDGES
from skmeth._kernels.tags.cuts import share_out

_CELL_EDGES = BIN_EDGES[::4]  # calibration needs the levels less finely than a posterior does
CELL_LEVELS = (_CELL_EDGES[1:] + _CELL_EDGES[:-1]) / 2

_OUTLIER_CUTS = 1 / np.linspace(0.005, 0.995, 100)  # over the size factor: Pareto's quantiles
_OUTLIER_PSEUDO_REGIONS = 0.05


class Kind(NamedTuple):
    """A kind of region."""

    masses: np.ndarray  # on CELL_LEVELS
    pseudo_regions: float


class Genome(NamedTuple):
    """The kinds of region in a sort of genome. All have outliers too, as from repeats."""

    kinds: list[Kind]
    log_odds: float
    log_sd: float  # what is unknown about log c, however many the counts

    @property
    def pseudo_regions(self) -> np.ndarray:
        """Of each kind, and last of the outliers."""
        return np.array([*(kind.pseudo_regions for kind in self.kinds), _OUTLIER_PSEUDO_REGIONS])

    def on_cuts(self, cuts: np.ndarray) -> np.ndarray:
        """Cuts x kinds: their masses, and the outliers', on cuts in units of c (T13)."""
        masses = np.array([kind.masses for kind in self.kinds])
        outliers = share_out(_OUTLIER_CUTS, cuts).mean(0)
        return np.vstack([masses @ share_out(1 - CELL_LEVELS, cuts), outliers]).T


def _beta(a: float, b: float, pseudo_regions: float = 0.1) -> Kind:
    return Kind(np.diff(special.betainc(a, b, _CELL_EDGES)), pseudo_regions)


def _spike(root_cut: float) -> Kind:
    """A sharp mode of partly methylated regions, which is rare."""
    masses = np.diff(special.ndtr((root_cut - np.sqrt(1 - _CELL_EDGES)) / 0.04))
    return Kind(masses / masses.sum(), 0.01)


_UNMETHYLATED_MODES = [_beta(1.5, 36, 1.0), _beta(3, 120, 0.05), _beta(2, 16, 0.05)]
_PARTLY_METHYLATED = [_beta(1, 1), _beta(2, 1), _beta(2, 2), _beta(4, 2)]
_METHYLATED_MODES = [
    *(_beta(a, 1) for a in (5, 12, 30, 100, 500)),
    *(_beta(a, b) for a, b in ((8, 2), (16, 2), (16, 3))),
]
_SPIKES = [_spike(root_cut) for root_cut in np.linspace(0.2, 0.85, 11)]
_MOSTLY_FLAT = [_beta(1, 1, 4.0), _beta(2, 1), _beta(2, 2), _beta(8, 2), _beta(30, 1)]

# The highest cuts are a mode of unmethylated regions, the edge of a plateau, or a thinning tail.
MODE = Genome(
    [*_UNMETHYLATED_MODES, *_PARTLY_METHYLATED, *_METHYLATED_MODES, *_SPIKES], 0.0, log_sd=0.03
)
EDGE = Genome(_MOSTLY_FLAT, -3.0, log_sd=0.05)
TAIL = Genome(_METHYLATED_MODES, -3.0, log_sd=0.6)
GENOMES = (MODE, EDGE, TAIL)
