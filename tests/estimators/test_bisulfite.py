import anndata
import numpy as np
import pytest
from scipy import stats

import skmeth
from skmeth import RRBSQuantifier, datasets, io, metrics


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
    assert fitted.set_params(non_conversion=0.05).transform(cpgs).iloc[0, 0] == pytest.approx(
        0.2 / 0.95
    )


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
