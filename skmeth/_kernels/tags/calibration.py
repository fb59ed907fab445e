"""Learn a library's size factor, discordance and prior on levels from its own tags.

Counts show only cut = c (1 - level). Its distribution is deconvolved from the counting noise,
and c is pinned by the one thing known beforehand: unmethylated regions form its upper mode.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from skmeth._kernels.mixture import mixing_weights
from skmeth._kernels.numerics import Maximum, compiled, maximise
from skmeth._kernels.posterior import BIN_LEVELS, BIN_WIDTHS, bumps, normalised
from skmeth._kernels.tags.empirical import Sites, region_log_likelihood

MIN_REGIONS = 30  # with a control, and with HpaII tags, to estimate a size factor

# Beta shapes of the kinds of region. Only the first, the unmethylated, is sharp near level 0, so
# only it can explain a mode there. Digestion is never complete, and its mean level is 4%.
_KINDS = np.array([(1, 24), (1, 1), (2, 1), (5, 1), (14, 2), (30, 1), (300, 1)])
_KIND_PSEUDO_REGIONS = np.array([3.0, 0.5, 0.5, 0.5, 0.5, 0.5, 0.1])
_KIND_DENSITIES = normalised(
    BIN_LEVELS ** (_KINDS[:, :1] - 1) * (1 - BIN_LEVELS) ** (_KINDS[:, 1:] - 1)
)
LEVEL_BUMPS = bumps(16)
_SHARED_REGIONS = 30  # what the other libraries' prior is worth, in regions of one's own

# Calibration needs the levels less finely than a posterior does.
_ROOT_CUTS = np.sqrt(1 - BIN_LEVELS).reshape(256, -1).mean(1)
_KIND_MASSES, _BUMP_MASSES = (
    (densities * BIN_WIDTHS).reshape(len(densities), 256, -1).sum(2)
    for densities in (_KIND_DENSITIES, LEVEL_BUMPS)
)
_N_CUTS = 64  # likelihoods are tabulated at this many cuts, evenly spaced in their square root
_LOG_SHARES = np.log(np.geomspace(0.1, 1, 14))  # the size factors tried, over the top cut
_MAX_TAGS = 500  # deeper regions are thinned, or their likelihood would fall between two cuts
_NOISE, _LIKELY_NOISE = (0.005, 1.6), 0.15  # bounds on the SD of log noise, and a weak prior


class Calibration(NamedTuple):
    size_factor: float
    discordance: float
    likelihood: np.ndarray  # regions x LEVEL_BUMPS, each row up to a factor
    log_sd: float  # of the size factor


def calibrate(sites: Sites, size_factor: float | None) -> Calibration:
    """Maximise the marginal likelihood, over the size factor too unless it is given."""
    reach = size_factor or _upper_ratio(sites)
    sites = _thinned(sites, reach)
    top = reach if size_factor else 1.5 * reach
    log_cuts = np.log(top) + 2 * np.log(np.maximum(np.linspace(0, 1, _N_CUTS), 1e-3))

    fits = {}

    def loss(sd: float) -> float:
        table, scale = _tabulate(sites, sd**2, log_cuts)
        fit = _fit_kinds(table, np.zeros(1) if size_factor else _LOG_SHARES)
        fits[sd] = table, fit.x[0]
        return np.log(sd / _LIKELY_NOISE) ** 2 / 2 - fit.value - scale

    best = optimize.minimize_scalar(loss, bounds=_NOISE, options={"xatol": 0.03}).x
    table, log_share = fits[best]
    likelihood = table @ _project(_BUMP_MASSES, log_share).T
    log_sd = 0.0 if size_factor else _profile_sd(table)
    return Calibration(size_factor or top * np.exp(log_share), best**2, likelihood, log_sd)


def _profile_sd(table: np.ndarray) -> float:
    """The spread of log c under its profile likelihood."""
    grid = np.linspace(_LOG_SHARES[0], 0, 80)
    tables = (table @ _project(_KIND_MASSES, at).T for at in grid)
    share = special.softmax([mixing_weights(each, _KIND_PSEUDO_REGIONS, 12)[1] for each in tables])
    return float(np.sqrt(share @ (grid - share @ grid) ** 2 + (grid[1] - grid[0]) ** 2 / 12))


def shared_level_weights(likelihoods: list[np.ndarray]) -> np.ndarray:
    """The weights of LEVEL_BUMPS in all libraries together, drawn towards a flat prior."""
    step = -(-sum(map(len, likelihoods)) // 20_000)
    flat = 1 / LEVEL_BUMPS.max(1)
    regions = np.vstack([each[::step] for each in likelihoods])
    return mixing_weights(regions, 10 * flat / flat.sum(), 100)[0]


def own_level_weights(likelihood: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Those of one library, so that a tumour or a knockout is not shrunk towards the others."""
    return mixing_weights(likelihood, _SHARED_REGIONS * shared, 30)[0]


def _upper_ratio(sites: Sites) -> float:
    """A ratio of HpaII to MspI tags that few regions exceed."""
    hpaii, depth = (np.add.reduceat(each, sites.offsets[:-1]) for each in sites[:2])
    seen = hpaii > 0
    deep = seen & (depth >= np.median(depth[seen]))
    return float(np.quantile(hpaii[deep] / depth[deep], 0.97))


def _thinned(sites: Sites, factor: float) -> Sites:
    expected = factor * np.add.reduceat(sites.depth, sites.offsets[:-1])
    keep = np.repeat(np.minimum(_MAX_TAGS / expected, 1), np.diff(sites.offsets))
    if sites.limit > 1:  # a zero must go on meaning "under the limit"
        keep = np.maximum(keep, np.minimum(2 * sites.limit / np.maximum(sites.hpaii, 1), 1))
    hpaii = np.random.default_rng(0).binomial(sites.hpaii, keep)
    return sites._replace(hpaii=hpaii, depth=sites.depth * keep)


@compiled
def _tabulate(sites: Sites, discordance: float, log_cuts: np.ndarray) -> tuple[np.ndarray, float]:
    """Regions x cuts: likelihoods over their peaks, and the sum of the logs of those."""
    table, scale = np.empty((len(sites.offsets) - 1, len(log_cuts))), 0.0
    for region, row in enumerate(table):
        region_log_likelihood(sites, region, discordance, log_cuts, row)
        peak = row.max()
        scale += peak
        for q in range(len(row)):
            row[q] = np.exp(max(row[q] - peak, -12.0))  # no one region may drag the fit after it
    return table, scale


def _project(masses: np.ndarray, log_share: float) -> np.ndarray:
    """Share out masses on levels between the nearest cuts, if c is that share of the top one."""
    at = np.exp(log_share / 2) * _ROOT_CUTS * (_N_CUTS - 1)
    return masses @ np.maximum(1 - np.abs(at[:, None] - np.arange(_N_CUTS)), 0)


def _fit_kinds(table: np.ndarray, log_shares: np.ndarray) -> Maximum:
    """Fit (log of c over the top cut, logits of the kinds), from the best of some values of c.

    A c that is far too large, with hardly any region unmethylated, is a second, lower peak.
    """
    pseudo, step = _KIND_PSEUDO_REGIONS, 1e-4
    some = table[:: -(-len(table) // 1000)]
    trials = [
        (*mixing_weights(some @ _project(_KIND_MASSES, at).T, pseudo, 12), at) for at in log_shares
    ]
    weights, _, log_share = max(trials, key=lambda trial: trial[1])

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        weights, kinds = special.softmax(theta[1:]), _project(_KIND_MASSES, theta[0])
        prior = weights @ kinds
        marginal = table @ prior
        slope = (1 / marginal) @ table
        d_share = (prior - _project(weights @ _KIND_MASSES, theta[0] - step)) @ slope
        expected = weights * (kinds @ slope) + pseudo
        value = np.log(marginal).sum() + pseudo @ np.log(weights)
        return value, np.r_[d_share / step, expected - expected.sum() * weights]

    information = 1 + len(table) * np.r_[2, 0.3 * weights]
    bounds = [(log_shares[0], log_shares[-1]), *[(-15, 15)] * len(pseudo)]
    return maximise(
        objective, np.r_[log_share, np.log(weights)], bounds, information, tol=0.1, max_iter=40
    )
