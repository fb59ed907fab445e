import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sweeps import bisulfite as sweep

import skmeth
from skmeth import RRBSQuantifier, datasets, io, metrics
from skmeth._assays import bisulfite as assay
from skmeth._estimators.bisulfite import blocks
from skmeth._kernels.bisulfite import learning


def test_the_proportion_by_hand(counts):
    cpgs = counts([[10, 30, 0]], var={"gene": ["a", "a", "b"]}, mc=[[1, 9, 0]])
    fitted = RRBSQuantifier("published", "gene").fit(cpgs)
    level, std = fitted.predict(cpgs, return_std=True)
    np.testing.assert_allclose(
        [level, std], [[[0.25, np.nan]], [[(0.25 * 0.75 / 40) ** 0.5, np.nan]]]
    )
    expected = stats.binomtest(10, 40).proportion_ci(0.9, "wilson")
    np.testing.assert_allclose(
        [end.iloc[0, 0] for end in fitted.predict_interval(cpgs, 0.9)], expected
    )
    corrected = fitted.set_params(non_conversion=0.05).predict(cpgs, return_std=True)
    np.testing.assert_allclose(corrected, [(level - 0.05) / 0.95, std / 0.95])


@pytest.mark.parametrize(("coordinates", "limit"), [(True, 0.4), (False, 0.9)])
def test_beats_the_proportion_with_intervals_that_hold(coordinates, limit):
    cpgs, truth = datasets.simulate_rrbs(depth=5)
    cpgs.var = cpgs.var if coordinates else cpgs.var[[]]
    ours, plain = RRBSQuantifier().fit(cpgs), RRBSQuantifier("published").fit(cpgs)
    assert metrics.level_error(truth, ours.transform(cpgs)) < limit * metrics.level_error(
        truth, plain.transform(cpgs)
    )
    assert ours.score(cpgs) > plain.score(cpgs)
    low, high = ours.predict_interval(cpgs)
    assert low.isna().to_numpy().tolist() == (cpgs.X == 0).tolist()
    assert 0.9 < ((low <= truth) & (truth <= high)).to_numpy()[cpgs.X > 0].mean() < 0.98


def test_imputed_sites_have_an_sd_to_match():
    cpgs, truth = datasets.simulate_rrbs(depth=2)
    level, std = RRBSQuantifier(impute=True).fit(cpgs).predict(cpgs, return_std=True)
    error, std = (level - truth).to_numpy()[cpgs.X == 0], std.to_numpy()[cpgs.X == 0]
    assert error.std() < 0.5 * truth.to_numpy().std()
    assert error.std() == pytest.approx(np.mean(std**2) ** 0.5, rel=0.15)


def test_deep_sites_keep_their_precision():
    cpgs, _ = datasets.simulate_rrbs(3000, 1)
    cpgs.X[0, [100, 200]], cpgs.layers["mc"][0, [100, 200]] = [1000, 10**6], [437, 123_456]
    level, std = (
        each.iloc[0, [100, 200]]
        for each in RRBSQuantifier().fit(cpgs).predict(cpgs, return_std=True)
    )
    np.testing.assert_allclose(level, [0.437, 0.123456], rtol=0.01)
    np.testing.assert_allclose(std, np.sqrt(level * (1 - level) / [1000, 10**6]), rtol=0.1)


def test_edges_stay_sharp_and_contigs_apart():
    cpgs, _ = datasets.simulate_rrbs(4000, 1)
    cpgs.var["pos"] = np.r_[np.arange(3990), np.arange(3990, 4000)] * 20 + 1
    cpgs.X[0, -40:], cpgs.layers["mc"][0, -40:] = 10, np.repeat([0, 10], 20)
    cpgs.X[0, -1] = cpgs.layers["mc"][0, -1] = 0
    level = RRBSQuantifier(impute=True).fit_transform(cpgs).to_numpy()[0]
    assert level[-21] < 0.1
    assert min(level[-20], level[-1]) > 0.85
    cpgs.var["chrom"] = ["chr1"] * 3999 + ["chr2"]
    assert 0.3 < RRBSQuantifier(impute=True).fit_transform(cpgs).iloc[0, -1] < 0.6


@pytest.mark.parametrize("lazy", [False, True])
def test_unsorted_input_gives_the_same_answer(tmp_path, lazy):
    cpgs, _ = datasets.simulate_rrbs(3000, 2)
    cpgs.var["chrom"] = np.repeat(["chr2", "chr10", "chr1"], 1000)
    shuffled = cpgs[:, np.random.default_rng(0).permutation(3000)].copy()
    if lazy:
        shuffled.write_zarr(tmp_path / "counts.zarr")
        shuffled = anndata.experimental.read_lazy(tmp_path / "counts.zarr")
    found = skmeth.annotate(RRBSQuantifier().fit(shuffled), shuffled)
    np.testing.assert_allclose(
        found.X, RRBSQuantifier().fit_transform(cpgs)[shuffled.var_names], atol=1e-6
    )


def test_blocks_leave_no_seam_in_a_sparse_sample():
    cpgs, _ = datasets.simulate_rrbs(40_000, 32, [20] * 31 + [0.003])
    cpgs.var["pos"] = 1 + 10 * np.arange(40_000)
    fitted = RRBSQuantifier(impute=True).fit(cpgs[:2])
    np.testing.assert_allclose(fitted.transform(cpgs)[-1:], fitted.transform(cpgs[-1:]), atol=1e-3)


def test_a_knockout_and_non_conversion():
    levels = datasets.simulate_rrbs(5000, 8)[1].to_numpy(copy=True)
    levels[0] *= 0.1
    cpgs, _ = datasets.simulate_rrbs(5000, 8, 3, levels=levels, non_conversion=0.05)
    cpgs.obs["rate"] = 0.05
    fitted = RRBSQuantifier(non_conversion="rate").fit(cpgs)
    np.testing.assert_allclose(fitted.transform(cpgs).mean(axis=1), levels.mean(1), atol=0.02)
    np.testing.assert_allclose(fitted.prior_ @ fitted.prior_.columns, levels.mean(1), atol=0.02)
    assert fitted.correlation_[4] > 0.7 > fitted.correlation_[4096]


def test_an_empty_sample_and_a_single_site(counts):
    cpgs, _ = datasets.simulate_rrbs(200, 2)
    cpgs.X[0] = cpgs.layers["mc"][0] = 0
    with pytest.warns(UserWarning, match="'sample0': no reads"):
        assert RRBSQuantifier(impute=True).fit_transform(cpgs).count(axis=1).tolist() == [0, 200]
    assert RRBSQuantifier().fit_transform(counts([[20]], mc=[[5]])).iloc[0, 0] == pytest.approx(
        0.25, abs=0.03
    )


def test_one_real_replicate_predicts_another(data):
    cpgs = io.read_bisulfite_table(data / "rrbs-encode-h1-k562/counts.tsv.gz")
    ours, plain = (
        RRBSQuantifier(model).fit_transform(cpgs).to_numpy() for model in ("empirical", "published")
    )
    other = np.where(cpgs.X >= 20, plain, np.nan)[[1, 0, 3, 2]]
    assert np.nanmean((ours - other) ** 2) < 0.85 * np.nanmean((plain - other) ** 2)


@pytest.mark.parametrize("coordinates", [True, False])
def test_a_regions_level_ignores_the_coverage_profile(counts, coordinates):
    rng = np.random.default_rng(0)
    levels = np.tile(np.repeat([0.1, 0.9], 5), 300)
    total = rng.poisson([np.where(levels < 0.5, 50, 5), np.where(levels < 0.5, 5, 50)])
    var = {"gene": np.arange(3000) // 10}
    var |= {"chrom": "chr1", "pos": 1 + 40 * np.arange(3000)} if coordinates else {}
    cpgs = counts(total, var, mc=rng.binomial(total, levels))
    ours, pooled = (
        RRBSQuantifier(m, "gene").fit_transform(cpgs) for m in ("empirical", "published")
    )
    np.testing.assert_allclose(ours.mean(axis=1), 0.5, atol=0.01)
    np.testing.assert_allclose(pooled.mean(axis=1), [0.173, 0.827], atol=0.01)


def test_sites_without_reads_leave_a_region_less_sure():
    cpgs, _ = datasets.simulate_rrbs(5000, 1, 1000)
    cpgs.var["gene"] = np.arange(5000) // 20
    fitted = RRBSQuantifier(regions="gene").fit(cpgs)
    whole, whole_std = fitted.predict(cpgs, return_std=True)
    lost = np.arange(5000) % 20 >= 10
    cpgs.X[:, lost] = cpgs.layers["mc"][:, lost] = 0
    cpgs.X[:, :20] = cpgs.layers["mc"][:, :20] = 0
    half, std = fitted.predict(cpgs, return_std=True)
    assert half.isna().sum(axis=1).item() == 1
    assert std.median(axis=None) > 10 * whole_std.median(axis=None)
    assert ((half - whole).abs() < 2 * std).mean(axis=None) > 0.7  # some hide an edge


@pytest.mark.parametrize("regions", [None, 2000])
def test_the_order_of_samples_and_of_sites_moves_no_level(regions):
    cpgs, _ = datasets.simulate_rrbs(9000, 3, [2, 5, 20])
    expected = RRBSQuantifier(regions=regions).fit_transform(cpgs)
    found = RRBSQuantifier(regions=regions).fit_transform(cpgs[::-1])
    pd.testing.assert_frame_equal(found[::-1], expected, atol=1e-6)
    shuffled = cpgs[:, np.random.default_rng(0).permutation(9000)]
    found = RRBSQuantifier(regions=regions).fit_transform(shuffled)
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-6)


def test_each_region_is_pooled_once_in_a_call(monkeypatch):
    cpgs, _ = datasets.simulate_rrbs(2000, 2)
    widths, pool_sites = [], assay.pool_sites
    monkeypatch.setattr(assay, "pool_sites", lambda *a: widths.append(len(a[2])) or pool_sites(*a))
    RRBSQuantifier(regions=1000).fit(cpgs).predict(cpgs, return_std=True)
    assert widths == [2000, 2000]


def test_the_score_of_regions_compares_with_the_proportions():
    cpgs, _ = sweep.simulate(sweep.Regime("unlinked", read_length=5000), np.random.default_rng(0))
    uniform = np.random.default_rng(0).random(cpgs.n_vars // 10).repeat(10)
    cpgs.layers["mc"] = np.random.default_rng(1).binomial(cpgs.X, uniform)
    cpgs.var["gene"] = np.arange(cpgs.n_vars) // 10
    ours, plain = (
        RRBSQuantifier(m, "gene").fit(cpgs).score(cpgs) for m in ("empirical", "published")
    )
    assert ours == pytest.approx(plain, abs=0.1)


def test_a_table_for_each_sample_gives_the_same_levels(monkeypatch):
    cpgs, _ = datasets.simulate_rrbs(1000, 3)
    fitted = RRBSQuantifier().fit(cpgs)
    expected = fitted.transform(cpgs)
    monkeypatch.setattr(blocks, "_TABLE_ROWS", 1)
    pd.testing.assert_frame_equal(fitted.transform(cpgs), expected)


def test_learning_that_is_cut_short_says_so(monkeypatch):
    cpgs, _ = datasets.simulate_rrbs(1000, 2)
    assert RRBSQuantifier().fit(cpgs).converged_
    monkeypatch.setattr(learning, "_MIN_STEPS", 4)
    monkeypatch.setattr(learning, "_MAX_STEPS", 3)
    with pytest.warns(ConvergenceWarning, match="still rising"):
        assert not RRBSQuantifier().fit(cpgs).converged_


@pytest.mark.parametrize("regions", [None, "window"])
def test_more_reads_are_never_worse(regions):
    found = pd.DataFrame(sweep.compare(regime, regions, 0, 4000) for regime in sweep.DEPTHS)
    assert found["empirical: error"].is_monotonic_decreasing
    assert (found["empirical: error"] < 1.1 * found["proportion: error"]).all()
    assert found["empirical: held"].between(0.9, 0.98).all()


@pytest.mark.parametrize("regions", [None, "window"])
@pytest.mark.parametrize(
    "regime",
    [r for r in sweep.GENOMES + sweep.OTHERS if r.depth < 1000 and r.n_samples < 9],
    ids=str,
)
def test_never_far_behind_the_proportion(regime, regions):
    found = sweep.compare(regime, regions, 0, 6000)
    assert found["empirical: error"] < 1.15 * found["proportion: error"] + 0.02 * (
        regime.depth < 0.2
    )
    assert found["empirical: held"] > 0.85


@pytest.mark.parametrize("regions", [None, "window"])
def test_intervals_hold_under_long_reads(regions):
    found = sweep.compare(sweep.Regime(read_length=10_000), regions, 0)
    assert 0.9 < found["empirical: held"] < 0.98


def test_real_replicates_agree_within_the_sds_of_regions(data):
    cpgs = io.read_bisulfite_table(data / "rrbs-encode-h1-k562/counts.tsv.gz")[:2]
    level, std = RRBSQuantifier(regions=1000).fit(cpgs).predict(cpgs, return_std=True)
    z = (level.diff().iloc[1] / np.hypot(*std.to_numpy())).dropna()
    assert 0.93 < (z.abs() < 1.96).mean() < 0.995
