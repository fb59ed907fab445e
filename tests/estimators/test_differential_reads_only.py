import anndata
import numpy as np
import pandas as pd
import pytest
from accuracy.reads_only import by_edger, planted
from measure import has_r
from scipy import optimize, stats
from sweeps import reads_only as sweep
from sweeps.qc import coral

import skmeth
from skmeth import DifferentialMethylation, DifferentialRegions, io, plotting


def fit(counts, y, reads_mean="methylated", **parameters):
    return DifferentialMethylation(reads_mean=reads_mean, **parameters).fit(counts, y)


def study(*arguments, **changes):
    return sweep.study(np.random.default_rng(0), *arguments, **{"n": 2000} | changes)


def drawn(log2_rates, depth=200, dispersion=0.02):
    """Negative binomial counts, of which the first 100 sites follow these rates."""
    rng = np.random.default_rng(0)
    mean = np.outer(rng.uniform(0.5, 2, len(log2_rates)), depth * rng.lognormal(0, 0.5, 1500))
    mean[:, :100] *= 2.0 ** np.asarray(log2_rates)[:, None]
    return anndata.AnnData(rng.poisson(rng.gamma(1 / dispersion, mean * dispersion)))


@pytest.mark.parametrize(
    ("sizes", "changes"),
    [((4, 4), {}), ((4, 4), {"share": 0.3, "gains": 1}), ((20, 20), {"spikes": 0.005})],
)
def test_calls_and_intervals_keep_their_promises(sizes, changes):
    found = sweep.outcome(*study(sizes, 30, **changes))
    assert found["found"] > 0.4
    assert found["FDR"] < 0.07
    assert 0.92 < found["interval holds"] < 0.98


def test_the_p_value_is_the_likelihood_ratio_s_once_the_dispersion_is_known():
    second = np.repeat([0, 1], 60)
    counts = drawn(0.2 * second, depth=20, dispersion=0.1)
    test = fit(counts, second, min_difference=0)
    sizes = test.library_sizes_.to_numpy() / test.library_sizes_.mean()

    def best(reads, sizes):
        def loss(log_rate):
            return -stats.nbinom.logpmf(reads, 10, 10 / (10 + sizes * np.exp(log_rate))).sum()

        return optimize.minimize_scalar(loss, bounds=(-2, 8))

    for i in range(10):
        reads = counts.X[:, i]
        low, high = (best(reads[second == g], sizes[second == g]) for g in (0, 1))
        z = np.sqrt(2 * (best(reads, sizes).fun - low.fun - high.fun))
        row = test.results_.iloc[i]
        assert stats.norm.isf(row["pvalue"] / 2) == pytest.approx(z, rel=0.12, abs=0.02)
        assert row["log2_fold_change"] == pytest.approx((high.x - low.x) / np.log(2), abs=0.01)
        assert row["reads_1"] == pytest.approx(np.exp(high.x), rel=0.01)


def test_the_sign_follows_methylation():
    counts, second, _ = study((3, 3), 30)
    more, less = (fit(counts, second, each).results_ for each in ("methylated", "unmethylated"))
    np.testing.assert_allclose(more["log2_fold_change"], -less["log2_fold_change"])
    np.testing.assert_allclose(more["lower"], -less["upper"])
    np.testing.assert_allclose(more[["pvalue", "reads_1"]], less[["pvalue", "reads_1"]])
    assert plotting.volcano(more).get_xlabel() == "log2 fold change"


def test_library_sizes():
    counts, second, truth = study((4, 4), 30, share=0.3, gains=1)
    steady = counts.X[:, truth == 0].sum(1)

    def error(**parameters):
        sizes = fit(counts, second, **parameters).library_sizes_
        assert sizes.sum() == pytest.approx(counts.X.sum())
        return np.ptp(np.log(sizes / steady))

    assert error() < 0.12 < 0.4 < error(size_factor="total")
    assert error(anchors=counts.var_names[truth == 0]) < 1e-9
    counts.obs["size_factor"] = steady / 1000
    assert error() < 1e-9
    counts.obs["size_factor"] = [0, *steady[1:]]
    with pytest.raises(ValueError, match="size of the library '0'"):
        error()


GROUP, TIME = np.repeat([0, 1], 8), np.tile([0, 1], 8)
THREE, AGE = np.resize(list("abc"), 16), np.linspace(0, 3, 16)
PERSON = np.repeat(np.random.default_rng(0).normal(size=8), 2)


@pytest.mark.parametrize(
    ("y", "rates", "parameters", "expected"),
    [
        (GROUP, GROUP + 2 * TIME, {"covariates": "time"}, 1),
        (TIME, PERSON - TIME, {"pairs": "person"}, -1),
        (AGE, AGE / 2, {}, 0.5),
        (THREE, 1.0 * (THREE == "b"), {"reference": "b"}, -1),
        (THREE, 1.0 * (THREE == "b"), {"contrast": ("b", "c")}, 1),
        (THREE, 1.0 * (THREE == "b"), {"contrast": ("a", "c")}, 0),
        (THREE, 2.0 * (THREE == "b"), {"contrast": {"a": 0.5, "b": 0.5, "c": -1}}, 1),
        (GROUP, GROUP - TIME + 1.5 * GROUP * TIME, {"interaction": "time"}, 1.5),
        (GROUP, GROUP - TIME, {"interaction": "time"}, 0),
        (GROUP, PERSON + 1.5 * GROUP * TIME, {"interaction": "time", "pairs": "person"}, 1.5),
        (GROUP, 1.0 * GROUP, {"min_difference": 1.5}, None),
    ],
)
def test_designs(y, rates, parameters, expected):
    counts = drawn(rates)
    counts.obs = counts.obs.assign(time=TIME, person=np.repeat(range(8), 2))
    results = fit(counts, y, **parameters).results_
    assert results["differs"][:100].mean() == pytest.approx(1 if expected else 0, abs=0.05)
    assert (results["pvalue"][100:] < 0.05).mean() < 0.06
    if expected is not None:
        assert results["log2_fold_change"][:100].mean() == pytest.approx(expected, abs=0.08)


def test_windows_and_regions(tmp_path):
    counts, second, _ = study((3, 3), 30)
    start = 100 * np.arange(counts.n_vars)
    counts.var = counts.var.assign(chrom="chr1", start=start, end=start + 100, gene=start // 500)
    test = fit(counts, second, n_best=7)
    assert test.results_[["start", "end"]].equals(counts.var[["start", "end"]])
    assert set(test.transform(counts).var_names) == set(test.results_.nsmallest(7, "pvalue").index)

    summed = anndata.AnnData(counts.X.reshape(6, -1, 5).sum(2))
    expected = fit(summed, second, size_factor="total").results_["pvalue"]
    genes = pd.DataFrame({"chrom": "1", "start": start[::5] + 40, "end": start[::5] + 460})
    for regions, ends in ((500, (0, 500)), ("gene", (0, 500)), (genes, (40, 460))):
        test = fit(counts, second, regions=regions, size_factor="total")
        np.testing.assert_allclose(test.results_["pvalue"], expected)
        assert tuple(test.results_[["start", "end"]].iloc[0]) == ends
    io.write_bed(skmeth.annotate(test, counts), tmp_path / "genes.bed")
    assert len((tmp_path / "genes.bed").read_text().splitlines()) == len(genes)


def test_zeros():
    counts, second, _ = study((4, 4), 30)
    counts.X[:, :3] = np.transpose([[0] * 4 + [50] * 4, [0] * 7 + [500], [1] * 8])
    counts.X[0] = 0
    with pytest.warns(UserWarning, match="'0': no reads"):
        results = fit(counts, second).results_
    assert results["differs"].iloc[0]
    assert 3 < results["lower"].iloc[0] < results["upper"].iloc[0] < 15
    assert results["pvalue"].iloc[1:3].isna().all()
    assert fit(counts[1:], AGE[:7]).results_["pvalue"].iloc[1:3].isna().all()
    np.testing.assert_allclose(results["pvalue"], fit(counts[1:], second[1:]).results_["pvalue"])


def test_a_cell_without_a_genotype_is_no_zero():
    counts, second, _ = study((4, 4), 100, share=0)
    counts.layers["genotype"] = np.ones(counts.shape, np.int8)
    counts.layers["genotype"][:2, :50], counts.X[:2, :50] = -1, 0
    results = fit(counts, second).results_[:50]
    assert (results["n_samples"] == 6).all()
    assert abs(results["log2_fold_change"].mean()) < 0.2


def test_what_does_not_fit_is_explained():
    counts, second, _ = study((3, 3), 30)
    for estimator in (DifferentialMethylation(), DifferentialRegions()):
        with pytest.raises(ValueError, match=r"without a control.*reads_mean="):
            estimator.fit(counts, second)
    with pytest.raises(ValueError, match="none has 15 reads"):
        fit(anndata.AnnData(np.minimum(counts.X, 1)), second)
    with pytest.raises(ValueError, match="too few to tell library sizes"):
        fit(counts[:, :20], second)
    counts.var["mspi"] = 5
    with pytest.raises(ValueError, match=r"these have var\['mspi'\]"):
        fit(counts, second)


def test_sizes_of_sparse_real_counts_do_not_follow_the_changed_sites(data):
    counts, rng = coral(data, "mdrad")[:, :6000].copy(), np.random.default_rng(0)
    for _ in range(5):
        labels = rng.permutation(12) % 2
        thinned, truth = planted(counts, labels, rng, share=0.3, one_way=True)
        error = np.log(fit(thinned, labels).library_sizes_ / thinned.X[:, ~truth].sum(1))
        assert abs(error[labels == 1].mean() - error[labels == 0].mean()) < 0.35


def test_real_counts_are_quiet_and_as_sensitive_as_in_edger(data):
    counts = coral(data, "captured")[:, :4000].copy()
    labels, real = np.tile([0, 1], 4), ["group", "tissue"]
    assert not fit(counts, labels, covariates=real).results_["differs"].any()
    counts, truth = planted(counts, labels, np.random.default_rng(0), share=0.1, one_way=False)
    results = fit(counts, labels, covariates=real).results_
    if not has_r("edgeR"):
        pytest.skip("edgeR is not installed")
    tested = results["pvalue"].notna().to_numpy()
    [theirs] = by_edger([counts.X[:, tested]], counts.obs[real].assign(label=labels))
    ours, truth = results[tested], truth[tested]
    assert np.median(abs(ours["log2_fold_change"].to_numpy() - theirs["log2_fold"])) < 0.03
    found = [truth[np.argsort(p)[: truth.sum()]].mean() for p in (ours["pvalue"], theirs["quasi"])]
    assert found[0] > found[1] - 0.02


def test_a_shallow_group_without_reads_has_no_gain():
    y = np.repeat(["deep", "shallow"], 4)
    rng = np.random.default_rng(0)
    reads = rng.poisson(np.outer(np.where(y == "deep", 1, 0.05), rng.lognormal(2.5, 1, 2000)))
    reads[:, 0] = 4 * (y == "deep")
    found = fit(anndata.AnnData(reads), y).results_.dropna()
    assert found["log2_fold_change"].iloc[0] < -2
    agree = np.sign(found["reads_shallow"] - found["reads_deep"]) * found["log2_fold_change"]
    assert (agree < -0.05).mean() < 0.01


@pytest.mark.parametrize("design", [{"covariates": "sex"}, {"contrast": ("t", "n")}])
def test_a_small_variable_group_is_guarded_in_any_design(design):
    rng = np.random.default_rng(1)
    y = np.repeat(["n", "m" if "contrast" in design else "n", "t"], [10, 10, 4])
    tumour, changed = (y == "t")[:, None], np.arange(3000) < 300
    mean = 30 * rng.lognormal(0, 1, 3000) * np.where(tumour & changed, 4, 1)
    dispersion = np.where(tumour & (rng.random(3000) < 0.2), 0.6, 0.05)
    counts = anndata.AnnData(rng.poisson(mean * rng.gamma(1 / dispersion, dispersion)))
    counts.obs["sex"] = ["f", "m"] * 12
    differs = fit(counts, y, **design).results_["differs"]
    assert differs[changed].mean() > 0.6
    assert differs[~changed].sum() < 0.075 * differs.sum()


def test_windows_are_excluded_by_their_middles():
    places = pd.DataFrame({"chrom": "chr1", "start": [0, 500, 1000], "end": [500, 1000, 1500]})
    windows = anndata.AnnData(np.ones((2, 3), int), var=places.rename(str))
    cnv = pd.DataFrame({"chrom": ["chr1"], "start": 400, "end": 1100})
    assert list(skmeth.SiteFilter(exclude=cnv).fit(windows).get_support()) == [True, False, True]
