"""MethylationPCA: it finds the samples' structure, and not their depth."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, KFold
from sweeps.components import CELLS, Regime, judge, rivals, simulate, single_cells

from skmeth import MethylationPCA, datasets
from skmeth._estimators.components import estimator, passes
from skmeth._layout import storage


def cohort(regime, n_sites=4000):
    return simulate(regime, np.random.default_rng(0), n_sites)


@pytest.mark.parametrize(
    "regime",
    [
        Regime(worse=0.02),
        Regime(fault="islands", regions=2000),
        Regime(fault="duplicates"),
        CELLS._replace(depth=0.3),
        Regime(assay="shared", worse=0.2),
        Regime(assay="per_sample", depth=100, worse=0.2, fault="limit"),
    ],
    ids=str,
)
def test_the_first_component_is_biology(regime):
    found = judge(MethylationPCA(3, regime.regions), cohort(regime))
    assert found["kind"] > 0.92
    assert found["batch"] < 0.03


def test_that_of_shrunken_levels_is_depth():
    regime = Regime(worse=0.02)
    assert judge(rivals(regime)["levels"], cohort(regime))["batch"] > 0.3


def test_deep_counts_give_the_ordinary_pca():
    counts = cohort(Regime(depth=10_000, worse=1, differing=0.3), 2000)
    plain, ours = PCA(2), MethylationPCA(2)
    expected = plain.fit_transform(counts.layers["mc"] / counts.X)
    found = ours.fit_transform(counts).to_numpy()
    signs = np.sign((found * expected).sum(0))
    np.testing.assert_allclose(found * signs, expected, atol=0.06 * expected.max())
    cosines = (ours.components_.to_numpy() * plain.components_).sum(1) * signs
    np.testing.assert_allclose(cosines, 1, atol=0.05)
    np.testing.assert_allclose(ours.explained_variance_, plain.explained_variance_, rtol=0.15)
    np.testing.assert_allclose(
        ours.explained_variance_ratio_, plain.explained_variance_ratio_, atol=0.03
    )


@pytest.mark.parametrize("regime", [Regime(40, 3, 0.3), Regime(40, assay="shared")], ids=str)
def test_new_samples_land_among_their_kind_whatever_their_batch(regime):
    counts = cohort(regime)
    fitted = MethylationPCA(2)
    at_fit = fitted.fit_transform(counts[:24])
    scores = fitted.transform(counts)
    np.testing.assert_array_equal(scores[:24], at_fit)
    np.testing.assert_allclose(fitted.transform(counts[[30]]), scores.iloc[[30]])
    apart = scores["PC1"].to_numpy() * np.where(counts.obs["kind"], 1, -1)
    assert apart[24:].mean() / apart[:24].mean() == pytest.approx(1, abs=0.15)


def test_the_score_finds_two_components():
    search = GridSearchCV(
        MethylationPCA(), {"n_components": [1, 2, 8]}, cv=KFold(2), error_score="raise"
    )
    assert search.fit(cohort(Regime(40, 5, 1, 0.2))).best_params_ == {"n_components": 2}


def test_one_odd_sample_gets_a_component():
    counts = cohort(Regime(10, 5, 1, differing=0))
    counts.layers["mc"][3, :400] = counts.X[3, :400] - counts.layers["mc"][3, :400]
    first = MethylationPCA().fit_transform(counts)["PC1"].abs()
    assert first.iloc[3] > 5 * first.drop(first.index[3]).max()


def test_known_non_conversion_makes_no_component():
    counts = cohort(Regime(worse=1, differing=0))
    counts.obs["rate"] = 0.1 * counts.obs["batch"]
    converted = counts.X - counts.layers["mc"]
    counts.layers["mc"] += np.random.default_rng(1).binomial(converted, counts.obs[["rate"]])
    ignored, given = (MethylationPCA(1, non_conversion=r).fit(counts) for r in (None, "rate"))
    assert given.explained_variance_.item() < 0.05 * ignored.explained_variance_.item()


def test_sparse_cells_stay_sparse_and_are_learned_from_a_share(monkeypatch):
    cells = single_cells(300, 10_000, np.random.default_rng(0))
    expected = MethylationPCA(1, 2000).fit_transform(cells)["PC1"]
    for module in "_blocks.lazy", "_layout.counts", "_layout.covered":
        monkeypatch.setattr(f"skmeth.{module}.dense", None)
    monkeypatch.setattr(estimator, "_MAX_CELLS", 20_000)
    monkeypatch.setattr(passes, "_PART_CELLS", 5000)
    found = MethylationPCA(1, 2000).fit_transform(cells)["PC1"]
    assert 0.98 < abs(found.corr(expected)) < 1 - 1e-9
    assert abs(np.corrcoef(found, np.arange(300) % 2)[0, 1]) > 0.9


@pytest.mark.parametrize("columns", [slice(0, 7), slice(93, 100), [9, 4, 5], [99, 0]], ids=str)
def test_columns_are_cut_from_sparse_rows(columns):
    matrix = np.random.default_rng(0).poisson(0.2, (9, 100))
    matrix[[0, 4, 8]] = 0
    columns = columns if isinstance(columns, slice) else np.array(columns)
    found = storage.cut_columns(sparse.csr_matrix(matrix), columns)
    np.testing.assert_array_equal(found.toarray(), matrix[:, columns])


def test_a_bad_sparse_count_is_named():
    counts = cohort(Regime(4), 100)
    counts.X[2, 7], counts.layers["mc"][2, 7] = 0, 1
    counts.X, counts.layers["mc"] = map(sparse.csr_array, (counts.X, counts.layers["mc"]))
    with pytest.raises(ValueError, match=r"More methylated.*sample '2' at site '7'"):
        MethylationPCA().fit(counts)


def test_an_empty_library_is_nan_and_leaves_the_others():
    counts = cohort(Regime(8))
    counts.X[0] = counts.layers["mc"][0] = 0
    with pytest.warns(UserWarning, match="'0': no usable reads"):
        scores = MethylationPCA().fit_transform(counts)
    assert scores.shape == (8, 6)
    assert scores.iloc[0].isna().all()
    assert scores["PC1"].corr(MethylationPCA().fit_transform(counts[1:])["PC1"]) > 0.999


def test_samples_that_are_the_same_lie_together():
    counts = cohort(Regime(4), 300)
    counts.X[:], counts.layers["mc"][:] = counts.X[0], counts.layers["mc"][0]
    np.testing.assert_allclose(MethylationPCA().fit_transform(counts), 0, atol=1e-4)


def test_what_cannot_be_done_is_explained():
    counts = cohort(Regime(4), 300)
    assert MethylationPCA().fit_transform(counts[:2]).shape == (2, 1)
    with pytest.raises(ValueError, match=r"n_components=4 is too many: 4 samples.*3 at most"):
        MethylationPCA(4).fit(counts)
    with pytest.raises(ValueError, match="two samples or more"):
        MethylationPCA().fit(counts[:1])
    tags, _ = datasets.simulate_methylseq(300, 2, sites_per_region=1)
    tags.var_names = counts.var_names
    with pytest.raises(ValueError, match="another assay"):
        MethylationPCA().fit(counts).transform(tags)
