"""The regression, run over s sites of m samples. Equations are in docs/methods/differential.md."""

from typing import NamedTuple

import numpy as np

from skmeth._kernels.differential import glm
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.glm import Fit, Response
from skmeth._kernels.differential.information import Coefficients, Rows, factorise
from skmeth._kernels.differential.likelihood import discounted, log_likelihood
from skmeth._kernels.differential.trials import TYPICAL_DISPERSION, Trials

# Pseudo-trials for the intercept and each tested column. The first, at the site's own pooled rate,
# only keep estimates finite. The second, at one half, are Agresti and Caffo's for an interval.
_STABILISING_TRIALS = 0.05
_INTERVAL_TRIALS = 2.0
_FAR_LINK = 4.0  # a fit that ended beyond this is a worse start than the pooled rate
_TRACE = 1e-4  # of an event and of its opposite, so that a pooled rate has a finite link
_MIN_PIVOT = 1e-3  # between that of a dependent column, 3e-5, and that of one sample in 1e5


class Sites(NamedTuple):
    """The counts, and the r rows that they are fitted as.

    Binomial cells with the same row of X and no offset add up to one, so that two groups are two
    rows however many their samples.
    """

    data: Trials
    model: Regression
    rows: Rows
    row: np.ndarray  # (c,): each cell's
    n_cells: np.ndarray  # (r,)
    example: np.ndarray  # a sample of each kind of row

    @classmethod
    def of(cls, data: Trials, model: Regression) -> "Sites":
        traits = [model.stratum, *model.matrix.T, *model.members]
        if not model.binomial or data.offset.any():
            traits.append(np.arange(len(model.stratum)))
        order = np.lexsort(traits[::-1])
        is_new = np.r_[True, np.diff(np.array(traits)[:, order]).any(0)]
        kinds = np.empty_like(order)
        kinds[order] = np.cumsum(is_new) - 1
        example = order[is_new]
        by_site, row = data.cover.merge(kinds=kinds)
        rows = Rows.of(by_site, model.stratum[example], model.matrix[example])
        return cls(data, model, rows, row, np.bincount(row).astype(float), example)

    def add(self, values: np.ndarray) -> np.ndarray:
        """From cells (c,) to rows (r,)."""
        return np.bincount(self.row, values).astype(float, copy=False)


class Profile(NamedTuple):
    """Each is sites x dispersions."""

    likelihood: np.ndarray  # the log of (D5)
    information: np.ndarray  # the log of I in (D10)


class Estimates(NamedTuple):
    """Of s sites and k scenarios."""

    deviance: np.ndarray  # (s,)
    trials: np.ndarray  # (s,): all samples', discounted
    rates: np.ndarray  # (s, k)
    padded: np.ndarray  # (s, k): the rates that intervals are centred on
    covariance: np.ndarray  # (s, k, k), of those
    converged: np.ndarray  # (s,)


def spare_samples(sites: Sites) -> np.ndarray:
    """The residual degrees of freedom (s,) in (D10).

    They are 0 where the covered samples do not determine the tested columns.
    """
    model = sites.model
    determined = factorise(sites.rows, sites.n_cells, model.matrix.shape[1]).pivots > _MIN_PIVOT
    spare = sites.data.cover.sizes - sites.rows.strata.sizes - determined.sum(0)
    return spare * determined[model.n_covariates :].all(0)


def _response(sites: Sites, phi: np.ndarray) -> Response:
    """The counts at each site's dispersion (s,)."""
    data, model = sites.data, sites.model
    own = data.cover.repeat(phi) * model.spread.take(data.cover.sample)
    offset = sites.add(data.offset) if data.offset.any() else np.zeros(len(sites.n_cells))
    if not model.binomial:
        return Response(sites.rows, sites.add(data.events), sites.n_cells, offset, sites.add(own))
    worth = (1 + own) / (1 + data.trials * own)
    events, trials = sites.add(worth * data.events), sites.add(worth * data.trials)
    return Response(sites.rows, events, trials, offset, np.empty(0))


def _pseudo_trials(sites: Sites, per_column: float) -> np.ndarray:
    """Each cell's (s,): they are shared evenly among the covered samples."""
    return per_column * len(sites.model.scenarios) / np.maximum(sites.data.cover.sizes, 1)


def _with_trials(
    sites: Sites, response: Response, per_column: float, rate: np.ndarray | float
) -> Response:
    each, repeat = _pseudo_trials(sites, per_column), sites.rows.by_site.repeat
    response = response._replace(events=response.events + repeat(each * rate) * sites.n_cells)
    if sites.model.binomial:
        return response._replace(trials=response.trials + repeat(each) * sites.n_cells)
    return response


def _stabilised(sites: Sites, response: Response) -> Response:
    by_site = sites.rows.by_site
    rate = (by_site.sum(response.events) + _TRACE) / (by_site.sum(response.trials) + 2 * _TRACE)
    return _with_trials(sites, response, _STABILISING_TRIALS, np.minimum(rate, 1))


def _with_reads(sites: Sites, response: Response) -> Response:
    """One for each group, shared by size, so that every library's rate rises alike."""
    by_site, size = sites.rows.by_site, np.exp(response.offset)
    share = size / by_site.repeat(by_site.sum(size))
    return response._replace(events=response.events + len(sites.model.scenarios) * share)


def _fit_at(sites: Sites, phi: float) -> tuple[Response, Fit]:
    response = _stabilised(sites, _response(sites, np.full(sites.data.n_sites, phi)))
    return response, glm.solve(response, glm.pooled_start(response))


def unweighted_fit(sites: Sites) -> tuple[np.ndarray, np.ndarray]:
    """For (D7): each cell's mean per trial and its leverage (c,), without overdispersion."""
    data, model = sites.data, sites.model
    response, fitted = _fit_at(sites, 0.0)
    leverage = fitted.weight * fitted.information.variances()
    pseudo = data.cover.repeat(_pseudo_trials(sites, _STABILISING_TRIALS)) * model.binomial
    per_trial = (leverage / response.trials).take(sites.row)
    return fitted.mean.take(sites.row), per_trial * (data.trials + pseudo)


def profile(sites: Sites, dispersions: np.ndarray) -> Profile:
    """The adjusted likelihood (D5) and the information (D10), at ascending ``dispersions`` (g,)."""
    data, model, rows = sites.data, sites.model, sites.rows
    p = model.matrix.shape[1]
    response, fitted = _fit_at(sites, TYPICAL_DISPERSION)
    mean = fitted.mean.take(sites.row)
    likelihood = log_likelihood(data, model, mean, dispersions)
    information = np.empty(likelihood.shape)

    spread = model.spread.take(data.cover.sample)
    size, variance = data.trials, fitted.mean * (1 - fitted.mean)
    if not model.binomial:
        size, variance = mean, np.ones(len(variance))
        exposure = np.exp(data.offset)
        rate = rows.by_site.sum(response.events) / data.cover.sum(exposure)
        pooled = exposure * data.cover.repeat(rate)
    for g, phi in enumerate(dispersions):
        worth = sites.add(discounted(size, phi * spread, binomial=model.binomial))
        found = factorise(rows, worth * variance, p)
        likelihood[:, g] -= rows.strata.sum(np.log(found.roots)) + np.log(found.pivots).sum(0)
        if not model.binomial:  # at its own mean, a group without reads would ignore phi
            found = factorise(rows, sites.add(discounted(pooled, phi * spread, binomial=False)), p)
        tested = np.log(found.pivots[model.n_covariates :])
        information[:, g] = 2 * tested.sum(0) / max(model.n_tested, 1)
    return Profile(likelihood, information)


def _rates(sites: Sites, at: Coefficients, scenario: int) -> tuple[np.ndarray, np.ndarray]:
    """(D12): the mean rate (s,) of the covered samples if all were in one scenario.

    Also each row's part (r,) in its slope along the linear predictor.
    """
    model, rows = sites.model, sites.rows
    adjusted, tested = np.split(at.slopes, [model.n_covariates])
    shift = rows.strata.repeat(model.scenarios[scenario] @ tested)
    odds = np.exp(np.minimum(rows.predict(at.intercepts + shift, adjusted), glm.MAX_LINK))
    rest = 1 / (1 + odds) if model.proportion else 1.0
    members = sites.n_cells * model.members[scenario, sites.example].take(rows.by_site.sample)
    parts = members * odds * rest
    with np.errstate(invalid="ignore"):  # a region may have no member that is covered
        n_members = rows.by_site.sum(members)
        return rows.by_site.sum(parts) / n_members, parts * rest / rows.by_site.repeat(n_members)


def _with_covariance(sites: Sites, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The rates (s, k) and their covariance (s, k, k), by the delta method."""
    model, rows = sites.model, sites.rows
    at, information = fit.at, fit.information
    k = len(model.scenarios)
    rates, covariance = np.empty((k, sites.data.n_sites)), np.empty((k, k, sites.data.n_sites))
    gradients = []
    for g, scenario in enumerate(model.scenarios):
        rates[g], slope = _rates(sites, at, g)
        sums = rows.sums(slope, model.n_covariates)
        gradients.append(information.whiten(np.vstack([sums, np.outer(scenario, sums[0])])))
        for h, other in enumerate(gradients):
            covariance[g, h] = covariance[h, g] = information.product(gradients[g], other)
    return rates.T, covariance.T


def estimate(sites: Sites, dispersion: np.ndarray, *, by_size: bool = False) -> Estimates:
    """The deviance (D9), the rates (D12) and the makings of (D13), at each ``dispersion`` (s,).

    With ``by_size``, the padding of counts follows their libraries' sizes, as in (E8).
    """
    model = sites.model
    counted = _response(sites, dispersion)
    response = _stabilised(sites, counted)
    start = glm.pooled_start(response)
    null = glm.solve(response, start._replace(slopes=start.slopes[: model.n_covariates]))
    start.slopes[: model.n_covariates] = null.at.slopes
    full = glm.solve(response, start._replace(intercepts=null.at.intercepts))
    after, before = (glm.quasi_log_likelihood(response, fit.mean) for fit in (full, null))

    if by_size:
        padded = _with_reads(sites, counted)
    else:
        padded = _with_trials(sites, counted, _INTERVAL_TRIALS, 0.5)
    centre = glm.solve(padded, _nearer_start(padded, full.at))
    return Estimates(
        np.maximum(2 * (after - before), 0),
        sites.rows.by_site.sum(response.trials),
        np.transpose([_rates(sites, full.at, g)[0] for g in range(len(model.scenarios))]),
        *_with_covariance(sites, centre),
        null.converged & full.converged & centre.converged,
    )


def _nearer_start(response: Response, ended: Coefficients) -> Coefficients:
    """Where a fit to similar counts ``ended``, or the pooled rates at a site where that is far."""
    strata = response.rows.strata
    is_far = (np.abs(ended.slopes) > _FAR_LINK).any(0)
    is_far[strata.site[np.abs(ended.intercepts) > _FAR_LINK]] = True
    pooled = glm.pooled_start(response).intercepts
    intercepts = np.where(strata.repeat(is_far), pooled, ended.intercepts)
    return Coefficients(intercepts, ended.slopes * ~is_far)
