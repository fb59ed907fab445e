"""``model="cohort"``: what samples gain from each other, and what they keep."""

import inputs
import numpy as np
import pandas as pd
import pytest
from sweeps.cohort import Regime, compare, simulate

from skmeth import BayesMethylSeq, RRBSQuantifier


@pytest.fixture(scope="module")
def kinds():
    """Counts of two kinds of sample, their true levels, and a fit on all but the last."""
    counts, truth = simulate(Regime("two kinds", 7), np.random.default_rng(0), 2000)
    return counts, truth, RRBSQuantifier("cohort", impute=True).fit(counts[:-1])


@pytest.mark.parametrize(
    ("regime", "most"),
    [
        (Regime(n_samples=6, fault="windows"), 0.7),
        (Regime("unrelated", 4), 1.05),
        (Regime(n_samples=6, fault="long reads"), 0.9),
        (Regime(n_samples=6, depth=20, assay="shared"), 0.7),
        (Regime(n_samples=6, depth=4, assay="per_sample"), 0.5),
    ],
    ids=str,
)
def test_errors_fall_and_intervals_hold(regime, most):
    found = compare(regime, 0, 2000)
    assert found["error"] < most
    assert 0.92 < found["held"] < 0.99


def test_intervals_hold_where_a_limit_hides_the_tags():
    found = compare(Regime(n_samples=6, depth=40, assay="per_sample", fault="limit"), 0, 500)
    assert found["held: imputed"] > 0.9


def test_relatives_are_of_a_samples_own_kind(kinds):
    table = kinds[2].relatives_
    assert (table["sample"] != table["relative"]).all()
    kind = table[["sample", "relative"]].map(lambda name: int(name[-1]) % 2)
    alike = kind["sample"] == kind["relative"]
    by_sample = table.groupby([alike, "sample"])["weight"]
    assert (by_sample.max()[False] < by_sample.min()[True]).all()


def test_a_new_sample_gains_at_covered_and_uncovered_sites(kinds):
    counts, truth, fitted = kinds
    alone = RRBSQuantifier(impute=True).fit(counts[:-1])
    ours, theirs = (
        (q.transform(counts[-1]).to_numpy()[0] - truth[-1]) ** 2 for q in (fitted, alone)
    )
    for sites in counts.X[-1] > 0, counts.X[-1] == 0:
        assert ours[sites].mean() < 0.85 * theirs[sites].mean()
    assert fitted.score(counts[-1]) > alone.score(counts[-1])


def test_a_samples_own_reads_count_once(kinds):
    counts, _, fitted = kinds
    without = RRBSQuantifier("cohort", impute=True).fit(counts[1:-1])
    (inside, sd), (outside, their_sd) = (q.predict(counts[0], True) for q in (fitted, without))
    assert (inside - outside).abs().mean(axis=None) < 0.1 * sd.mean(axis=None)
    assert sd.mean(axis=None) == pytest.approx(their_sd.mean(axis=None), rel=0.05)


def test_a_samples_own_run_survives(kinds):
    counts, _, fitted = kinds
    sample = counts[-1].copy()
    before = fitted.transform(sample).to_numpy()[0]
    runs = (np.arange(sample.n_vars) // 20 % 10 == 0) & (sample.X[0] > 0)
    lost = np.random.default_rng(1).binomial(sample.layers["mc"][0, runs], 0.5)
    sample.layers["mc"][0, runs] -= lost
    change = (before - fitted.transform(sample).to_numpy()[0])[runs]
    assert change.mean() == pytest.approx(np.mean(lost / sample.X[0, runs]), rel=0.12)


def test_no_data_is_nan(kinds):
    counts = kinds[0][:4, :500].copy()
    counts.X[0] = counts.layers["mc"][0] = 0
    with pytest.warns(UserWarning, match="'sample0': no reads"):
        fitted = RRBSQuantifier("cohort").fit(counts)
    np.testing.assert_array_equal(fitted.transform(counts).isna(), counts.X == 0)
    filled = fitted.set_params(impute=True).transform(counts).notna()
    assert filled.iloc[1:].all(axis=None)
    assert not filled.iloc[0].any()


def test_a_failed_tag_library_neither_lends_nor_borrows():
    tags, _ = simulate(
        Regime(n_samples=4, depth=20, assay="per_sample"), np.random.default_rng(0), 400
    )
    tags.X[0] = 0
    with pytest.warns(UserWarning, match="no tags"):
        levels = (fitted := BayesMethylSeq("cohort")).fit_transform(tags)
    assert levels.isna().all(axis=1).tolist() == [True, False, False, False]
    assert not fitted.relatives_.isin(["sample0"]).any(axis=None)


@pytest.mark.parametrize("samples", [[0], [0, 0]])
@pytest.mark.filterwarnings("ignore:Observation names")
def test_one_sample_is_no_cohort(kinds, samples):
    with pytest.raises(ValueError, match="needs two different samples"):
        RRBSQuantifier("cohort").fit(kinds[0][samples, :500].copy())


def test_real_replicates_lend_each_other_strength(data):
    cpgs = inputs.real_bisulfite("rrbs-dss16")[:8, :2500].copy()
    kept, rest = inputs.thinned(cpgs, 5, np.random.default_rng(0))
    error = pd.Series(
        {
            model: inputs.held_out_error(RRBSQuantifier(model).fit_transform(kept), kept, rest)
            for model in ("cohort", "empirical")
        }
    )
    assert error["cohort"] < 0.8 * error["empirical"]
