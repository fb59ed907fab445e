"""One suite for every estimator."""

import pickle
from functools import cache

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy
import sklearn
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline

import skmeth
from skmeth import datasets, io
from skmeth._blocks import tasks as blocks
from skmeth._estimators.bisulfite import levels as bisulfite

LABELS = np.array([0, 0, 0, 1, 1, 1])


@cache
def simulated(assay):
    if assay.startswith("short"):  # still more than one small block
        return simulated(assay.removeprefix("short "))[:, :520].copy()
    if assay == "snps":
        return datasets.simulate_asm(1200, 6, 15, prevalence=0.1)[0]
    if assay == "allelic":
        return datasets.simulate_allelic_methylation(1000, 6)[0]
    if assay == "stretches":  # enough for two pieces
        return datasets.simulate_regions(8500, depth=12)[0]
    if assay == "no control":
        tags = simulated("shared")
        return anndata.AnnData(tags.X + 1, var=tags.var[["chrom", "pos"]], obs=tags.obs[["group"]])
    n_sites = 2500 if assay == "bisulfite" else 400
    return datasets.simulate_groups(
        n_sites, (3, 3), 12, assay=assay, difference=0.5, differing=0.2
    )[0]


CASES = [
    (skmeth.PoissonMixture(), "snps"),
    (skmeth.NBMixture(), "snps"),
    (skmeth.SiteFilter(min_total=5), "snps"),
    (skmeth.SiteFilter(min_count=8), "shared"),
    (skmeth.DepthMask(3, max_quantile=0.9), "bisulfite"),
    (skmeth.ContigFilter("autosomes"), "shared"),
    (skmeth.SNPMask(), "bisulfite"),
    (skmeth.ASMScreener(), "snps"),
    (skmeth.ASMScreener("published"), "snps"),
    (skmeth.AllelicMethylation(), "allelic"),
    (skmeth.TPEQuantifier(size_factor="total"), "per_sample"),
    (skmeth.BinaryQuantifier(), "shared"),
    (skmeth.BayesMethylSeq(), "shared"),
    (skmeth.BayesMethylSeq("cohort"), "short shared"),
    (skmeth.BayesMethylSeq("published"), "per_sample"),
    (skmeth.RRBSQuantifier(impute=True), "bisulfite"),
    (skmeth.RRBSQuantifier("cohort", impute=True), "short bisulfite"),
    (skmeth.RRBSQuantifier("published"), "bisulfite"),
    (skmeth.RRBSQuantifier(regions="window"), "bisulfite"),
    (skmeth.MethylationPCA(2, "window"), "bisulfite"),
    (skmeth.MethylationPCA(2), "short per_sample"),
    (skmeth.DifferentialMethylation(), "bisulfite"),
    (skmeth.DifferentialMethylation(), "shared"),
    (skmeth.DifferentialRegions(), "stretches"),
    (skmeth.DifferentialMethylation(reads_mean="unmethylated"), "no control"),
]


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def case(request, tmp_path, write_vcf):
    estimator, assay = request.param
    adata = simulated(assay).copy()
    adata.var["window"] = adata.var["pos"] // 500
    estimator = clone(estimator)
    if isinstance(estimator, skmeth.ContigFilter):
        adata.var["chrom"] = pd.Categorical(np.where(adata.var["window"] % 3, "chr1", "chrX"))
    if isinstance(estimator, skmeth.SNPMask):
        records = [f"chr1 {pos} C T 0/1 0/0 0/0 1/1 0/0 0/0" for pos in adata.var["pos"][::7]]
        estimator.set_params(variants=write_vcf(tmp_path, adata.obs_names, records))
    return estimator, adata


def outcome(estimator, adata):
    return skmeth.annotate(clone(estimator).fit(adata, LABELS), adata)


@pytest.fixture(scope="module")
def known():
    return {}


@pytest.fixture
def expected(case, request, known):
    """The outcome on one thread, in memory. It is found once, so no test may change it."""
    estimator, adata = case
    key = str(request.node.callspec.params["case"])
    if key not in known:
        known[key] = outcome(clone(estimator).set_params(n_jobs=1), adata)
    return known[key]


def matrices(adata):
    named = {"X": adata.X, **{key: m for key, m in adata.layers.items() if key}}
    named = {key: m.compute() if hasattr(m, "compute") else m for key, m in named.items()}
    return {key: m.toarray() if sparse.issparse(m) else np.asarray(m) for key, m in named.items()}


def assert_same(one, other, atol=1e-6):
    assert list(one.var_names) == list(other.var_names)
    assert list(one.obs_names) == list(other.obs_names)
    assert set(one.var) == set(other.var)
    for key in one.var.select_dtypes(["number", bool]):
        np.testing.assert_allclose(one.var[key], other.var[key], atol=atol, err_msg=key)
    for key in one.obsm:
        np.testing.assert_allclose(one.obsm[key], other.obsm[key], atol=atol, err_msg=key)
    first, second = matrices(one), matrices(other)
    assert first.keys() == second.keys()
    for key in first:
        np.testing.assert_allclose(first[key], second[key], atol=atol, err_msg=key)


def converted(adata, convert):
    layers = {key: convert(m) for key, m in adata.layers.items() if key}
    return anndata.AnnData(convert(adata.X), obs=adata.obs, var=adata.var, layers=layers)


def stored(adata, storage, folder):
    if storage == "view":
        return anndata.concat([adata, adata], index_unique="_", merge="same")[: adata.n_obs]
    if "csr" in storage:
        adata = converted(adata, sparse.csr_matrix)
    if "backed" in storage:
        adata.write_h5ad(folder / "counts.h5ad")
        return anndata.read_h5ad(folder / "counts.h5ad", backed="r")
    if "lazy" in storage:
        adata.write_zarr(folder / "counts.zarr", chunks=(2, 333))
        return anndata.experimental.read_lazy(folder / "counts.zarr")
    others = {"float": np.float32, "small": np.int16, "csc": sparse.csc_array}
    return converted(adata, others[storage]) if storage in others else adata


@pytest.fixture
def small_blocks(monkeypatch):
    def shrink():
        monkeypatch.setattr(blocks, "BLOCK_CELLS", 1)
        monkeypatch.setattr(blocks, "MIN_BLOCK_SITES", 450)
        monkeypatch.setattr(bisulfite, "_MIN_BLOCK", 450)
        monkeypatch.setattr("skmeth._layout.storage.SMALL_LAZY_BYTES", 0)

    return shrink


def test_parameters_survive_cloning_and_fitting(case):
    estimator, adata = case
    before = estimator.get_params()
    assert estimator.fit(adata, LABELS) is estimator
    assert estimator.get_params() == before == clone(estimator).get_params()
    assert type(estimator)().set_params(**before).get_params() == before
    with pytest.raises(NotFittedError):
        clone(estimator).transform(adata)


def test_pickle_gives_the_same_result(case):
    estimator, adata = case
    restored = pickle.loads(pickle.dumps(estimator.fit(adata, LABELS)))
    assert_same(skmeth.annotate(restored, adata), skmeth.annotate(estimator, adata))


def test_input_is_neither_changed_nor_shared(case):
    estimator, adata = case
    before = adata.copy()
    estimator.fit_transform(adata, LABELS)
    result = skmeth.annotate(estimator, adata)
    for matrix in matrices(result).values():
        matrix[:] = 0
    result.obs["new"] = result.var["new"] = 1
    assert_same(adata, before)
    assert not adata.uns
    assert "new" not in adata.obs


@pytest.mark.parametrize(
    "storage", ["csr", "csc", "float", "small", "view", "backed", "backed csr", "lazy", "lazy csr"]
)
def test_storage_and_blocks_do_not_matter(case, expected, storage, tmp_path, small_blocks):
    estimator, adata = case
    small_blocks()
    found = outcome(estimator.set_params(n_jobs=2), stored(adata, storage, tmp_path))
    assert hasattr(found.X, "dask") == ("lazy" in storage)
    found.obs_names = expected.obs_names
    assert_same(found, expected)


def test_small_lazy_counts_are_read_once(case):
    estimator, adata = case
    reads = []

    def read(chunk):
        reads.append(1)
        return chunk

    adata.X = da.from_array(adata.X, chunks=-1).map_blocks(read, meta=adata.X[:0, :0])
    estimator.fit_transform(adata, LABELS)
    # A step whose result is lazy looks at the counts again, for each sample's own parameters.
    again = {skmeth.DepthMask: 1, skmeth.NBMixture: 1, skmeth.PoissonMixture: 1}
    assert 1 <= len(reads) <= 1 + again.get(type(estimator), 0)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address="localhost:0"
    ) as workers:
        yield workers


@pytest.mark.xdist_group("cluster")
def test_a_cluster_gives_the_in_memory_result(case, expected, cluster, tmp_path, small_blocks):
    estimator, adata = case
    small_blocks()
    with Client(cluster):
        io.write_zarr(outcome(estimator, stored(adata, "lazy", tmp_path)), tmp_path / "result.zarr")
    assert_same(anndata.read_zarr(tmp_path / "result.zarr"), expected)


def test_results_go_through_files_into_scanpy(case, tmp_path):
    result = outcome(*case)
    result.write_h5ad(tmp_path / "result.h5ad")
    result.write_zarr(tmp_path / "result.zarr")
    assert_same(anndata.read_zarr(tmp_path / "result.zarr"), result)
    restored = anndata.read_h5ad(tmp_path / "result.h5ad")
    assert_same(restored, result)
    restored.X = np.nan_to_num(restored.X).astype(float)
    scanpy.pp.pca(restored, n_comps=2)
    assert np.isfinite(restored.obsm["X_pca"]).all()


@pytest.mark.parametrize(
    "config", [{"transform_output": "pandas"}, {"enable_metadata_routing": True}]
)
def test_in_a_pipeline_and_a_search(case, config):
    estimator, adata = case
    pipeline = Pipeline([("filter", skmeth.SiteFilter(min_count=0)), ("last", estimator)])
    scoring = (
        None if hasattr(estimator, "score") else lambda fitted, X, y: fitted.transform(X).shape[1]
    )
    search = GridSearchCV(
        pipeline, {"filter__min_total": [0, 1]}, scoring=scoring, n_jobs=2, error_score="raise"
    )
    search.set_params(cv=[([0, 1, 3, 4], [2, 5])])
    with sklearn.config_context(**config):
        search.fit(adata, LABELS)
        assert np.isfinite(search.best_score_)
        assert skmeth.annotate(search, adata).n_obs == adata.n_obs
        best = search.best_estimator_.set_output(transform="pandas")
        assert best.transform(adata).shape == (adata.n_obs, len(best.get_feature_names_out()))


@pytest.mark.parametrize(
    ("quantifier", "assay"), [c for c in CASES if hasattr(c[0], "_plan")], ids=str
)
def test_levels_feed_stock_steps_and_ignore_the_batch(quantifier, assay):
    adata = simulated(assay).copy()
    adata.var["window"] = adata.var["pos"] // 500
    classifier = make_pipeline(
        quantifier, SimpleImputer(keep_empty_features=True), PCA(2), LogisticRegression()
    )
    assert cross_val_score(classifier, adata, LABELS, cv=3, error_score="raise").mean() > 0.8
    fitted = clone(quantifier).fit(adata[:4])
    pd.testing.assert_frame_equal(fitted.transform(adata).iloc[[5]], fitted.predict(adata[[5]]))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (-1, "Negative"),
        (0.5, "Fractional"),
        (np.nan, "NaN"),
        (np.inf, "infinite"),
        (1e300, "above"),
    ],
)
def test_a_bad_count_is_named(case, value, message):
    estimator, adata = case
    adata.X = adata.X.astype(float)
    adata.X[2, 7] = value
    with pytest.raises(
        ValueError, match=f"{message}.*sample 'sample2' at site '{adata.var_names[7]}'"
    ):
        estimator.fit(adata, LABELS)


def test_other_bad_input_is_explained(case):
    estimator, adata = case
    with pytest.raises(ValueError, match="0 sites"):
        estimator.fit(adata[:, :0], LABELS)
    with pytest.raises(ValueError, match=r"layers\['reads'\] is missing"):
        clone(estimator).set_params(layer="reads").fit(adata, LABELS)
    empty = converted(adata, np.zeros_like)
    empty.var = empty.var.assign(**({"mspi": 0} if "mspi" in adata.var else {}))
    with pytest.raises(ValueError, match=r"zero in every cell|No sites are left"):
        estimator.fit(empty, LABELS)
    estimator.fit(adata, LABELS)
    for other in (adata[:, ::-1], adata[:, 1:]):
        with pytest.raises(ValueError, match="sites differ from those at fit"):
            estimator.transform(other)


def test_every_invalid_parameter_is_named(case):
    estimator, adata = case
    skipped = {
        "layer",
        "n_jobs",
        "random_state",
        "control",
        "mc_layer",
        "alt_layer",
        "genotype_layer",
        "chrom_key",
        "pos_key",
    }
    if "mc" in adata.layers:
        skipped |= {"detection_limit", "max_gap"}
    for name in estimator.get_params(deep=False).keys() - skipped:
        with pytest.raises(ValueError, match=name):
            clone(estimator).set_params(**{name: "nonsense"}).fit(adata, LABELS)


KEYS = {
    "alt_layer": "alt",
    "genotype_layer": "genotype",
    "mc_layer": "mc",
    "control": "mspi",
    "chrom_key": "chrom",
    "pos_key": "pos",
}


def usual_keys(estimator):
    parameters = estimator.get_params()
    return {name: key for name, key in KEYS.items() if parameters.get(name) == key}


def renamed(adata, names):
    adata.var = adata.var.rename(columns=names)
    for old in names.keys() & set(adata.layers):
        adata.layers[names[old]] = adata.layers.pop(old)
    return adata


def test_other_keys_need_no_renaming(case, expected):
    estimator, adata = case
    present = {*adata.layers, *adata.var}
    given = {name: key for name, key in usual_keys(estimator).items() if key in present}
    adata = renamed(adata, {key: f"my_{key}" for key in given.values()})
    adata.layers["reads"], adata.X = adata.X, np.full(adata.shape, 0.5)
    estimator.set_params(layer="reads", **{name: f"my_{key}" for name, key in given.items()})
    found = outcome(estimator, adata)
    if "reads" in found.layers:
        found.X = found.layers.pop("reads")
    found.var = found.var.drop(columns=["chrom"] if {"chrom", "my_chrom"} <= set(found.var) else [])
    assert_same(renamed(found, {f"my_{key}": key for key in given.values()}), expected)


def test_a_key_that_was_given_must_exist(case):
    estimator, adata = case
    for name in usual_keys(estimator):
        with pytest.raises(ValueError, match="misspelt"):
            clone(estimator).set_params(**{name: "misspelt"}).fit(adata, LABELS)


def test_the_order_of_the_samples_does_not_matter(case, expected):
    estimator, adata = case
    backwards = adata[::-1].copy()
    found = skmeth.annotate(clone(estimator).fit(backwards, LABELS[::-1]), backwards)
    assert_same(found[::-1].copy(), expected, atol=1e-4)


def test_a_refit_leaves_nothing_of_the_last(case):
    estimator, adata = case
    estimator.fit(adata, LABELS)
    if "model" in estimator.get_params():
        estimator.set_params(
            model="published", **({"impute": False} if "mc" in adata.layers else {})
        )
    assert (
        vars(estimator.fit(adata, LABELS)).keys()
        == vars(clone(estimator).fit(adata, LABELS)).keys()
    )
    with pytest.raises(ValueError, match="0 sites"):
        estimator.fit(adata[:, :0], LABELS)
    assert vars(estimator).keys() == vars(clone(estimator)).keys()


@pytest.mark.parametrize(("selector", "assay"), [c for c in CASES if hasattr(c[0], "fdr")], ids=str)
def test_calls_follow_a_new_fdr(selector, assay):
    adata = simulated(assay)
    fitted = clone(selector).fit(adata, LABELS)
    before = fitted.results_
    held = before.copy()
    fitted.set_params(fdr=0.5)
    pd.testing.assert_frame_equal(fitted.results_, clone(fitted).fit(adata, LABELS).results_)
    assert not fitted.results_.equals(before)
    pd.testing.assert_frame_equal(before, held)
    assert_same(skmeth.annotate(fitted, adata), outcome(fitted, adata))
    if hasattr(fitted, "predict"):
        pd.testing.assert_series_equal(fitted.predict(adata), fitted.results_["asm"])
        assert fitted.transform(adata).n_vars == fitted.results_["asm"].sum()


@pytest.mark.filterwarnings("ignore:ASMScreener did not converge")  # one read is now 100,000
def test_counts_of_a_million(case):
    estimator, adata = case
    adata = adata[:, :150].copy()
    for key in set(adata.layers) - {"genotype", None}:
        adata.layers[key] = adata.layers[key].astype(np.int64) * 10**5
    adata.X = adata.X * 10**5
    if "mspi" in adata.var:
        adata.var["mspi"] *= 10**5
    result = outcome(estimator, adata)
    values = [result.var.filter(regex="^(p_|qvalue|pvalue)").to_numpy()]
    floats = {key: m for key, m in matrices(result).items() if m.dtype.kind == "f"}
    if "difference" in floats:  # between alleles, so only heterozygotes have one
        floats["difference"] = abs(floats["difference"][adata.layers["genotype"] == 1])
    values += floats.values()
    for each in values:
        assert not ((each < 0) | (each > 1)).any()
        assert not each.size or np.isfinite(each).mean() > 0.5
