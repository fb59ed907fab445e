from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import skmeth
from skmeth import BayesMethylSeq, BinaryQuantifier, TPEQuantifier, datasets, io, metrics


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
    binary = BinaryQuantifier().fit(tags)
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
    key, library = next(iter(fitted._known.items()))
    fitted._libraries = lambda *_: ([key], [library])  # hold the parameters still
    scores = [fitted.score(counts([[y, 5]], var={"mspi": [6, 9]})) for y in range(80)]
    assert np.exp(scores).sum() == pytest.approx(1, abs=0.02 if model == "empirical" else 1e-3)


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
    for other in (TPEQuantifier(), BayesMethylSeq("published"), BinaryQuantifier()):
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


@pytest.mark.filterwarnings("ignore:.*(no tags|no size factor)")
def test_corals_of_one_colony_agree_better_than_under_tpe(data):
    tags = io.read_tag_counts(data / "epirad-porites/counts.tsv.gz")
    colony = tags.obs_names.str.extract(r"^(pa\d+)-1[56]$", expand=False)
    one, other = np.array([p for p in combinations(range(48), 2) if colony[p[0]] == colony[p[1]]]).T
    ours, tpe = (q.fit_transform(tags).to_numpy() for q in (BayesMethylSeq(), TPEQuantifier()))
    ours = np.where(np.isnan(tpe), np.nan, ours)
    assert np.nanmean((ours[one] - ours[other]) ** 2) < np.nanmean((tpe[one] - tpe[other]) ** 2)
