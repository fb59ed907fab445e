"""Contrasts, interactions and a number of best sites."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import permutation_test_score
from sklearn.pipeline import make_pipeline

from skmeth import DifferentialMethylation, RRBSQuantifier, datasets
from skmeth._kernels.differential import comparison
from skmeth._kernels.differential.sites import Estimates

N_SITES = 3000
CHANGED = np.arange(N_SITES) < 300


def sequenced(mean, depth=60, correlation=0.03, **obs):
    rng = np.random.default_rng(0)
    precision = (1 / correlation - 1) * rng.lognormal(0, 0.7, mean.shape[1])
    own = rng.beta(mean * precision, (1 - mean) * precision)
    cpgs, _ = datasets.simulate_rrbs(mean.shape[1], len(mean), depth, levels=own, random_state=rng)
    cpgs.obs = cpgs.obs.assign(**obs)
    return cpgs


def results(cpgs, **parameters):
    test = DifferentialMethylation(min_difference=0, **parameters)
    return test.fit(cpgs, cpgs.obs["group"]).results_


def assert_right(found, truth):
    null = found["pvalue"][~CHANGED]
    assert 0.025 < (null < 0.05).mean() < 0.065
    assert found["differs"][CHANGED].mean() > 0.5
    assert found["difference"][CHANGED].mean() == pytest.approx(truth, rel=0.1)
    truth = truth * CHANGED
    assert ((found["lower"] <= truth) & (truth <= found["upper"])).mean() > 0.93


@pytest.fixture(scope="module")
def three():
    """a is above the control everywhere, and b as far below it but for the changed sites."""
    base = np.random.default_rng(1).uniform(0.2, 0.5, N_SITES)
    mean = np.repeat([base, base + 0.15, base - 0.15 + 0.5 * CHANGED], 5, axis=0)
    return sequenced(mean, group=np.repeat(["control", "a", "b"], 5))


def test_a_weighted_contrast_is_of_levels(three):
    found = results(three, contrast={"a": 0.5, "b": 0.5, "control": -1}, non_conversion=0)
    assert_right(found, 0.25)
    by_hand = (found["level_a"] + found["level_b"]) / 2 - found["level_control"]
    np.testing.assert_allclose(found["difference"], by_hand, atol=1e-9)


def test_a_pair_of_groups_is_the_first_less_the_second(three):
    found = results(three, contrast=("control", "a"), non_conversion=0)
    assert found["difference"].mean() == pytest.approx(-0.15, abs=0.005)
    alone = results(three[:10], reference="a", non_conversion=0)
    assert stats.spearmanr(found["pvalue"], alone["pvalue"]).statistic > 0.9


@pytest.mark.parametrize(
    ("kind", "n_times", "pairs"),
    [("groups", 2, None), ("groups", 2, "person"), ("continuous", 3, None)],
)
def test_an_interaction_ignores_both_main_effects(kind, n_times, pairs):
    rng = np.random.default_rng(1)
    treated = np.repeat([0, 1], 6 * n_times)
    step = np.tile(np.linspace(0, 1, n_times), 12)
    mean = rng.uniform(0.1, 0.3, N_SITES) + np.outer(treated * step, 0.35 * CHANGED)
    for main in (treated, step):
        mean += np.outer(main, rng.uniform(0, 0.15, N_SITES))
    person = np.arange(len(treated)) // n_times
    cpgs = sequenced(mean, group=treated, day=10 * step, person=person)
    found = results(cpgs, interaction={"day": kind}, pairs=pairs, non_conversion=0)
    assert_right(found, 0.35 if kind == "groups" else 0.035)
    if kind == "groups":
        assert list(found.filter(like="level_")) == [
            f"level_{group}_{day}" for group in (0, 1) for day in (0, 10)
        ]


def test_many_pairs_that_vary_widely_keep_their_null_rate():
    mean = np.tile(np.random.default_rng(1).uniform(0.3, 0.7, 6000), (24, 1))
    cpgs = sequenced(mean, 100, 0.15, group=np.repeat([0, 1], 12), person=np.tile(range(12), 2))
    assert 0.035 < (results(cpgs, pairs="person")["pvalue"] < 0.05).mean() < 0.06


def test_the_statistic_of_a_contrast_is_near_the_score_test():
    trials, rates = np.array([40, 25, 60, 30]), np.array([0.1, 0.3, 0.2, 0.7])
    weights = np.array([1.0, -1, -1, 1])
    null = optimize.minimize(
        lambda r: -trials @ (rates * np.log(r) + (1 - rates) * np.log(1 - r)),
        rates,
        bounds=[(0.01, 0.99)] * 4,
        constraints={"type": "eq", "fun": lambda r: weights @ r},
        tol=1e-10,
    ).x
    pearson = trials @ ((rates - null) ** 2 / (null * (1 - null)))
    variance = rates * (1 - rates) / trials
    found = Estimates(None, None, None, rates[None], np.diag(variance)[None], None)
    wald = (weights @ rates) ** 2 / variance.sum()
    assert comparison._of_contrasts(found, weights[None], False) == pytest.approx(wald)
    assert comparison._of_contrasts(found, weights[None], True) == pytest.approx(pearson, rel=0.005)
    assert wald != pytest.approx(pearson, rel=0.02)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"contrast": ("a", "c")}, "In contrast, .*'c'"),
        ({"contrast": ("a", "a")}, "does not compare groups"),
        ({"contrast": {"a": 1, "b": 1}}, "sum to 0"),
        ({"contrast": "a - b"}, "Give two groups"),
        ({"interaction": "lab"}, "every combination"),
        ({"interaction": "site"}, "one value only"),
        ({"interaction": ["lab", "site"]}, "Name one obs column"),
        ({"n_best": 0}, "n_best"),
    ],
)
def test_a_question_that_cannot_be_asked_is_refused(three, parameters, message):
    cpgs = three[:, :50].copy()
    cpgs.obs = cpgs.obs.assign(lab=list("xxxxxxyxyxyxyxy"), site="here")
    with pytest.raises(ValueError, match=message):
        results(cpgs, **parameters)


def test_the_best_sites_are_kept_without_a_discovery():
    cpgs, _ = datasets.simulate_groups(300, (4, 4), differing=0)
    cpgs.X[:, :10] = cpgs.layers["mc"][:, :10] = 0
    y = cpgs.obs["group"]
    fitted = DifferentialMethylation(n_best=5).fit(cpgs, y)
    assert not fitted.results_["differs"].any()
    best = fitted.results_["pvalue"].nsmallest(5).index
    pd.testing.assert_index_equal(
        fitted.transform(cpgs).var_names.sort_values(), best.sort_values()
    )
    assert fitted.set_params(n_best=1000).get_support().sum() == fitted.results_["pvalue"].count()

    steps = DifferentialMethylation(n_best=5), RRBSQuantifier(impute=True), LogisticRegression()
    permute = partial(permutation_test_score, make_pipeline(*steps), cpgs, cv=2, n_permutations=2)
    assert np.isfinite(permute(y.to_numpy())[1]).all()
    with pytest.raises(ValueError, match=r"permutation_test_score does, give y\.to_numpy"):
        permute(y)
