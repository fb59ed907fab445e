from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sweeps import tags as sweep

import skmeth
from skmeth import BayesMethylSeq, BinaryQuantifier, TPEQuantifier, datasets, io, metrics
from skmeth._kernels.tags import weights


def summary(quantifier, tags):
    result = skmeth.annotate(quantifier.fit(tags), tags)
    return np.array([result.X, *(result.layers[key] for key in ("std", "lower", "upper"))])


def coverage(quantifier, tags, truth):
    (known, low), (_, high) = (
        metrics.paired_levels(truth, end) for end in quantifier.predict_interval(tags)
    )
    return np.mean((low <= known) & (known <= high))


def test_tpe_and_brunners_call_by_hand(counts):
    tags = counts(
        [[2, 4, 30, 0, 5], [0, 1, 1, 2, 5]],
        var={"mspi": [10, 20, 5, 5, 0], "region": ["b", "b", "a", "a", "none"]},
        obs={"size_factor": [0.5, 2]},
    )
    expected = pd.DataFrame({"b": [0.6, 59 / 60], "a": [0, 0.85]}, tags.obs_names)
    pd.testing.assert_frame_equal(TPEQuantifier().fit_transform(tags), expected)
    assert TPEQuantifier("site").fit_transform(tags).loc["sample0", "site0"] == pytest.approx(0.6)
    assert TPEQuantifier(size_factor="total").fit(tags).size_factors_.tolist() == [41 / 40, 9 / 40]
    assert TPEQuantifier(anchors=["site2"]).fit(tags).size_factors_.tolist() == [6, 0.2]
    hpaii, mspi = TPEQuantifier().fit(tags).region_tags(tags)
    assert hpaii.to_numpy().tolist() == [[6, 30], [1, 3]]
    assert mspi.to_numpy().tolist() == [[30, 10], [30, 10]]
    binary = BinaryQuantifier(model="published").fit(tags)
    assert binary.transform(tags).to_numpy().tolist() == [[0, 0], [1, 0]]
    assert binary.decision_function(tags).to_numpy().tolist() == [[-2, -14], [0.5, -0.5]]


def test_the_posterior_agrees_with_jags(reference, counts):
    for row in reference("jags.csv").itertuples():
        hpaii, mspi = (list(map(int, tags.split())) for tags in (row.hpaii, row.mspi))
        # A second sample has tags, so that a region without any is not all that there is.
        tags = counts([hpaii, mspi], var={"mspi": mspi, "region": "r"})
        ours = summary(BayesMethylSeq("published", size_factor=row.size_factor), tags)[:, 0, 0]
        np.testing.assert_allclose(
            ours, [row.level, row.std, row.lower, row.upper], atol=0.002, rtol=0.01
        )


@pytest.mark.parametrize(
    ("x", "y"), [(100_000, 40_000), (10**6, 3), (10**6, 999_000), (10, 100_000)]
)
def test_the_quadrature_holds_at_extremes(counts, x, y):
    """Deep counts swamp the prior on depth, and leave y / (x + y) a truncated beta."""
    level, std, low, high = summary(
        BayesMethylSeq("published", size_factor=1), counts([[y]], var={"mspi": [x]})
    )[:, 0, 0]
    if y > 10 * x:
        expected = stats.expon(scale=2 / y).stats()
    else:
        draws = 1 - stats.betaprime(y + 1, x).ppf(np.linspace(0, 1, 40_001)[1::2])
        expected = draws[draws > 0].mean(), draws[draws > 0].var()
    assert abs(level - expected[0]) < 0.02 * std
    assert std == pytest.approx(expected[1] ** 0.5, rel=0.02)
    assert 0 <= low < level < high <= 1


@pytest.mark.parametrize("model", ["published", "empirical"])
def test_the_score_is_a_probability_of_the_hpaii_tags(counts, model):
    tags = counts([[3, 5]], var={"mspi": [6, 9], "region": ["a", None]})
    fitted = BayesMethylSeq(model, size_factor=0.5).fit(tags)
    same = fitted._libraries(tags, fitted._counts(tags))
    fitted._libraries = lambda *_: same  # hold the parameters still
    scores = [fitted.score(counts([[y, 5]], var={"mspi": [6, 9]})) for y in range(80)]
    assert np.exp(scores).sum() == pytest.approx(1, abs=0.005 if model == "empirical" else 1e-3)


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"depth": 20}, 0.45),
        ({"depth": 20, "depth_sd": 0.6, "control": "per_sample"}, 0.65),
        ({"depth_sd": 0.6, "sites_per_region": 1}, 0.7),
        ({"n_regions": 400, "depth": 5, "depth_sd": 0.6, "sites_per_region": 20}, 0.8),
        ({"n_samples": 1, "depth_sd": 0.6, "discordance": 0.5}, 0.8),
        ({"depth_sd": 0.6, "levels": lambda rng, shape: rng.random(shape)}, 1.02),
    ],
)
def test_the_empirical_model_is_better_and_its_intervals_hold(settings, limit):
    tags, truth = datasets.simulate_methylseq(**{"n_samples": 3} | settings)
    ours, theirs = (BayesMethylSeq(model).fit(tags) for model in ("empirical", "published"))
    assert metrics.level_error(truth, ours.transform(tags)) < limit * metrics.level_error(
        truth, theirs.transform(tags)
    )
    assert 0.92 < coverage(ours, tags, truth) < 0.98
    assert ours.score(tags) > theirs.score(tags)
    np.testing.assert_allclose(ours.discordance_, settings.get("discordance", 0), atol=0.1)


@pytest.mark.parametrize(
    ("depth", "discordance", "rtol"), [(30, 0, 0.05), (5000, 0, 0.05), (30, 1, 0.2)]
)
def test_size_factors_are_anchored_on_unmethylated_regions(depth, discordance, rtol):
    tags, _ = datasets.simulate_methylseq(
        3000, 3, depth, depth_sd=0.6, discordance=discordance, size_factors=[0.2, 1, 3]
    )
    true = tags.obs.pop("size_factor")
    np.testing.assert_allclose(TPEQuantifier().fit(tags).size_factors_, true, rtol=rtol)


@pytest.mark.parametrize(
    ("genome", "settings"),
    [
        ("hardly methylated", {}),
        ("flat", {}),
        ("10% unmethylated", {"discordance": 0.2}),
        ("3% unmethylated", {"depth": 1000}),
        ("bimodal", {"n_regions": 300}),
    ],
)
def test_size_factors_are_as_good_as_they_say(genome, settings):
    found = sweep.compare(*sweep.simulate(genome, **settings), size_factor="anchored")
    assert not found["libraries refused"]
    assert 0.03 <= found["their log SD"] < 0.1
    assert abs(found["log error of size factors"]) < 2 * found["their log SD"]
    assert found["covered"] > 0.92


def test_incomplete_digestion_and_repeats_do_not_move_levels():
    tags, truth = sweep.simulate("10% unmethylated", depth=60)
    rng = np.random.default_rng(0)
    repeat = (tags.var["region"].cat.codes % 100 == 0).to_numpy()
    tags.X = rng.binomial(tags.X, 0.7) * np.where(repeat, 20, 1)
    fitted = BayesMethylSeq(size_factor="anchored").fit(tags)
    np.testing.assert_allclose(fitted.size_factors_, 0.7 * 0.7, rtol=0.08)
    assert abs((fitted.transform(tags) - truth).median(axis=None)) < 0.02


@pytest.mark.parametrize("quantifier", [TPEQuantifier, BayesMethylSeq])
def test_size_factors_that_counts_do_not_fix_are_refused(quantifier):
    rng = np.random.default_rng(0)
    levels = np.vstack([sweep.methylated_but(share)(rng, 2000) for share in (0.4, 0.4, 0)])
    tags, _ = sweep.simulate(n_regions=2000, n_samples=3, levels=levels)
    with pytest.raises(ValueError, match=r"do not fix .* 'sample2'.* anchors=.*'total'"):
        quantifier(size_factor="anchored").fit(tags[[2]])
    with pytest.warns(UserWarning, match="^'sample2': no size factor, so NaN. Too few"):
        found = quantifier(size_factor="anchored").fit_transform(tags)
    assert found.isna().all(axis=1).tolist() == [False, False, True]
    assert quantifier().fit_transform(tags).notna().all(axis=None)


def test_anchors_heed_the_detection_limit():
    tags, _ = skmeth.datasets.simulate_methylseq(
        500, 2, 30, levels=np.zeros(500), size_factors=[1, 0.3], depth_sd=0.5, detection_limit=10
    )
    fitted = TPEQuantifier(anchors=tags.var_names).fit(tags)
    np.testing.assert_allclose(fitted.size_factors_, [1, 0.3], rtol=0.05)


@pytest.mark.parametrize("model", ["published", "empirical"])
def test_intervals_carry_the_uncertainty_of_anchors(model):
    tags, _ = sweep.simulate(n_regions=200, depth=300, levels=np.r_[0, np.full(199, 0.5)])
    tags.var["spike"] = tags.var["region"] == "region0"
    anchored = BayesMethylSeq(model, anchors="spike").fit(tags)
    exact = BayesMethylSeq(model, size_factor=anchored.size_factors_)
    (level, std, low, high), known = summary(anchored, tags), summary(exact, tags)
    assert (exact.size_factor_log_sd_ == 0).all()
    np.testing.assert_allclose(level, known[0])
    added = (1 - level) * anchored.size_factor_log_sd_.to_numpy()[:, None]
    np.testing.assert_allclose(std, np.hypot(known[1], added), rtol=0.02)
    assert (low < known[2]).all()
    assert (high > known[3]).all()


@pytest.mark.parametrize("genome", ["bimodal", "10% unmethylated"])
def test_the_proportion_is_never_much_better_and_more_reads_help(genome):
    found = pd.DataFrame(
        sweep.compare(*sweep.simulate(genome, 1000, 1, depth)) for depth in (0.5, 30, 10_000)
    )
    assert (found["BayesMethylSeq"] < 1.1 * found["TPE"]).all()
    assert found["BayesMethylSeq"].is_monotonic_decreasing
    assert found["covered"].between(0.9, 0.99).all()


def test_regions_without_control_tags_do_not_bias_the_others():
    tags, truth = sweep.simulate(n_regions=5000, n_samples=1, depth=0.5)
    level = BayesMethylSeq().fit_transform(tags)
    assert abs((level - truth).mean(axis=None)) < 0.04


@pytest.mark.parametrize("quantifier", [TPEQuantifier(), BayesMethylSeq(), BinaryQuantifier()])
def test_reversing_the_samples_moves_no_level(quantifier):
    tags, _ = sweep.simulate(n_regions=400, n_samples=3, size_factors=[0.3, 1, 2])
    del tags.obs["size_factor"]
    forwards, backwards = (quantifier.fit_transform(each) for each in (tags, tags[::-1]))
    np.testing.assert_allclose(forwards, backwards[::-1], atol=1e-9)


def test_a_fit_on_a_bound_or_cut_short_says_so(monkeypatch):
    tags, _ = sweep.simulate(n_regions=500, n_samples=1)
    assert BayesMethylSeq().fit(tags).converged_
    with pytest.warns(ConvergenceWarning, match="discordance of 'sample0' is at its bound"):
        assert not BayesMethylSeq().fit(sweep.simulate(discordance=2.5)[0]).converged_
    monkeypatch.setattr(weights, "_MAX_NEWTON_STEPS", 3)
    with pytest.warns(ConvergenceWarning, match="'sample0' stopped early"):
        assert not TPEQuantifier(size_factor="anchored").fit(tags).converged_


def test_a_refit_leaves_nothing_of_the_other_model():
    tags, _ = sweep.simulate(n_regions=100)
    for quantifier, name in ((BayesMethylSeq(), "prior_"), (BinaryQuantifier(), "depths_")):
        assert hasattr(quantifier.fit(tags), name)
        assert not hasattr(quantifier.set_params(model="published").fit(tags), name)


def test_calls_do_not_follow_library_size():
    levels = datasets.simulate_methylseq(3000, 1)[1].to_numpy()
    tags, truth = sweep.simulate(n_samples=3, depth=5, levels=levels, size_factors=[0.5, 3, 1000])
    scaled = BinaryQuantifier().fit_transform(tags)
    raw = BinaryQuantifier(None, 1, model="published").fit_transform(tags)
    assert np.ptp(scaled.mean(axis=1)) < 0.06 < 0.5 < np.ptp(raw.mean(axis=1))
    assert scaled.iloc[0].equals(raw.iloc[0])
    deep = BinaryQuantifier().fit_transform(tags[[2]])
    assert np.mean(deep == (truth[deep.columns].iloc[[2]] > 0.6)) > 0.85


def test_a_library_too_shallow_to_call_does_not_blunt_the_others():
    tags, _ = sweep.simulate(n_regions=1000, n_samples=3, size_factors=[1, 1, 0.01])
    with pytest.warns(UserWarning, match="^'sample2': too shallow"):
        calls = BinaryQuantifier().fit_transform(tags)
    assert calls[:2].equals(BinaryQuantifier().fit_transform(tags[:2]))
    assert not (calls.iloc[2] == 1).any()


def test_calls_in_rats_do_not_follow_library_size(data):
    table = pd.read_csv(data / "msgbs-rat/counts.tsv.gz", sep="\t").filter(like="_")
    tags = anndata.AnnData(table.to_numpy().T)
    scaled, raw = (
        BinaryQuantifier(model=model).fit_transform(tags).mean(axis=1)
        for model in ("empirical", "published")
    )
    assert np.ptp(scaled) < np.ptp(raw) / 5


def test_a_knockout_and_a_tumour_keep_their_levels():
    rng = np.random.default_rng(0)
    levels = datasets.simulate_methylseq(2000, 8)[1].to_numpy(copy=True)
    levels[0], levels[1] = (
        rng.beta(1, 20, 2000),
        np.where(rng.random(2000) < 0.15, 0.03, rng.beta(12, 2, 2000)),
    )
    tags, _ = datasets.simulate_methylseq(2000, 8, 10, levels=levels, depth_sd=0.5)
    found = BayesMethylSeq(size_factor="anchored").fit_transform(tags)
    np.testing.assert_allclose(found.mean(axis=1), levels.mean(1), atol=0.03)


def test_censored_counts_do_not_make_levels_follow_depth():
    tags, truth = datasets.simulate_methylseq(
        4000,
        2,
        25,
        sites_per_region=1,
        depth_sd=0.7,
        size_factors=0.7,
        control="per_sample",
        detection_limit=10,
    )
    shallow = (tags.layers["mspi"] > 0) & (tags.layers["mspi"] < 16)

    def bias(quantifier):
        return np.nanmean((quantifier.fit_transform(tags) - truth).to_numpy()[shallow])

    assert bias(BayesMethylSeq(detection_limit=None)) > 0.1
    fitted = BayesMethylSeq()
    assert abs(bias(fitted)) < 0.03
    assert fitted.detection_limit_ == 10
    assert 0.92 < coverage(fitted, tags, truth) < 0.98
    for other in (
        TPEQuantifier(),
        BayesMethylSeq("published"),
        BinaryQuantifier(model="published"),
    ):
        unknown = other.fit_transform(tags).isna().to_numpy()
        np.testing.assert_array_equal(unknown[shallow], tags.X[shallow] == 0)


def test_deep_all_or_nothing_counts_are_no_detection_limit():
    tags, _ = datasets.simulate_methylseq(levels=lambda rng, shape: rng.integers(2, size=shape))
    assert TPEQuantifier().fit(tags).detection_limit_ == 1


@pytest.mark.parametrize(
    "quantifier",
    [TPEQuantifier(), BayesMethylSeq(), BayesMethylSeq("published"), BinaryQuantifier()],
)
def test_no_data_gives_nan(quantifier):
    tags, _ = datasets.simulate_methylseq(100, 3, sites_per_region=1, control="per_sample")
    tags.X[0], tags.layers["mspi"][1, 5] = 0, 0
    with pytest.warns(UserWarning, match="'sample0': no tags"):
        unknown = quantifier.fit_transform(tags).isna()
    assert unknown.sum(axis=1).tolist() == [100, 1, 0]


@pytest.mark.parametrize("quantifier", [BinaryQuantifier(), BayesMethylSeq()])
def test_another_assay_is_sent_to_its_estimator(quantifier):
    with pytest.raises(ValueError, match="are for RRBSQuantifier"):
        quantifier.fit(datasets.simulate_rrbs(50)[0])


def test_a_handful_of_regions_needs_given_size_factors(counts):
    tags = counts([[5]], var={"mspi": [20]})
    with pytest.raises(ValueError, match=r"Give size factors .* obs\['size_factor'\]"):
        BayesMethylSeq().fit(tags)
    level, _, low, high = summary(BayesMethylSeq(size_factor={"sample0": 1}), tags)[:, 0, 0]
    assert low < 0.75 < high
    assert level == pytest.approx(0.72, abs=0.06)


def test_technical_replicates_add_tags_and_size_factors(counts):
    tags = counts(
        [[2], [6], [1]],
        var={"mspi": [20]},
        obs={
            "size_factor": [0.3, 0.5, 1],
            "library": list("aab"),
            "lane": [1, 2, 1],
            "tissue": list("xxy"),
        },
    )
    pooled = skmeth.pool_replicates(tags, "library")
    assert set(pooled.obs) == {"library", "tissue", "size_factor"}
    assert TPEQuantifier().fit_transform(pooled)["site0"].to_dict() == {"a": 0.5, "b": 0.95}
    tags.layers["mspi"] = np.array([[10], [30], [20]])
    assert TPEQuantifier().fit_transform(skmeth.pool_replicates(tags, "library")).iloc[
        0, 0
    ] == pytest.approx(1 - 8 / 18)


def test_replicates_under_a_detection_limit_are_not_added():
    tags, _ = skmeth.datasets.simulate_methylseq(1000, 4, 25, depth_sd=0.4)
    tags.obs["library"] = list("aaab")
    tags.X[3] *= tags.X[3] >= 10  # this one is added to no other
    assert skmeth.pool_replicates(tags, "library").n_obs == 2
    for floored in range(3):
        tags.X[floored] *= tags.X[floored] >= 10
        with pytest.raises(ValueError, match=r"under 10 .* apart.*detection_limit=None"):
            skmeth.pool_replicates(tags, "library")
    pooled = skmeth.pool_replicates(tags, "library", detection_limit=None)
    np.testing.assert_array_equal(pooled.X[0], tags.X[:3].sum(0))


@pytest.mark.filterwarnings("ignore:.*(no tags|no size factor)")
def test_corals_of_one_colony_agree_better_than_under_tpe(data):
    tags = io.read_tag_counts(data / "epirad-porites/counts.tsv.gz")
    colony = tags.obs_names.str.extract(r"^(pa\d+)-1[56]$", expand=False)
    one, other = np.array([p for p in combinations(range(48), 2) if colony[p[0]] == colony[p[1]]]).T
    bayes = BayesMethylSeq()
    ours = bayes.fit_transform(tags).to_numpy()
    tpe = TPEQuantifier(size_factor=bayes.size_factors_).fit_transform(tags).to_numpy()
    ours = np.where(np.isnan(tpe), np.nan, ours)
    assert np.nanmean((ours[one] - ours[other]) ** 2) < np.nanmean((tpe[one] - tpe[other]) ** 2)
