import io as text_io

import anndata
import dask.array
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sweeps import qc as sweep

from skmeth import datasets, io, qc
from skmeth._assays import profiles


def flags(*arguments, **options):
    table = qc.check_samples(*arguments, **options)
    return table.loc[table["flags"] != "", "flags"].to_dict()


@pytest.fixture
def cpgs():
    return sweep.cohort(np.random.default_rng(0), (4, 4), 30, n=3000)


def test_the_columns_are_what_they_say(counts):
    cpgs = counts([[10, 0, 30], [4, 4, 4]], mc=[[1, 0, 15], [4, 4, 1]])
    table = qc.check_samples(cpgs)[["reads", "sites_covered", "depth", "mean_level"]]
    np.testing.assert_allclose(table, [[40, 2, 20, 0.3], [12, 3, 4, 0.75]])
    snps = counts([[10, 0, 30]], alt=[[1, 0, 2]], genotype=[[1, 1, -1]])
    assert qc.check_samples(snps).iloc[0][["reads", "sites_covered"]].tolist() == [10, 1]
    tags, truth = datasets.simulate_methylseq(500, 3, size_factors=[0.5, 1, 2])
    np.testing.assert_allclose(qc.check_samples(tags)["mean_level"], truth.mean(axis=1), atol=0.03)


@pytest.mark.parametrize("assay", ["bisulfite", "shared", "per_sample", "enrichment"])
def test_each_fault_is_found_and_nothing_else(assay):
    rng = np.random.default_rng(1)
    found = sweep.faults(sweep.cohort(rng, (4, 4), 200, assay, n=3000), rng)
    assert found == {"clean, any flag": 0, "swap": 1, "copy": 1, "same DNA": 1, "outlier": 1}


def test_flags_are_in_words(cpgs):
    rng = np.random.default_rng(0)
    assert flags(cpgs, sweep.swapped(cpgs, 0, 7)) == {
        "sample0": "resembles group '0' more than its own, '1'",
        "sample7": "resembles group '1' more than its own, '0'",
    }
    assert (
        flags(sweep.with_copy(cpgs, 0, 1))["sample1"] == "duplicate of 'sample0': they share reads"
    )
    assert list(flags(sweep.with_stranger(cpgs, 2, rng, 1))) == ["sample2"]
    for matrix in (cpgs.X, cpgs.layers["mc"]):
        matrix[3] = 0
        matrix[4, 20:] = 0
    found = flags(cpgs, "group")
    assert found.pop("sample3") == "failed: no reads"
    assert found.pop("sample4").startswith(f"failed: {cpgs.X[4].sum():,} reads, where")
    assert not found


def test_what_is_meant_to_be_so_is_not_flagged(cpgs):
    rng = np.random.default_rng(0)
    twins = sweep.with_split(cpgs, 0, 1, rng)
    assert "one DNA" in flags(twins)["sample0"]
    twins.obs["person"] = ["anna", "anna", *[None] * 6]
    assert not flags(twins)
    assert not flags(sweep.with_stranger(cpgs, 7, rng, 1), [0, 0, 0, 0, 1, 1, None, 2])
    assert not flags(cpgs, [0, 1] * 4)  # labels that describe nothing


def test_sex_does_not_pass_for_a_swap():
    cpgs = sweep.cohort(np.random.default_rng(0), (4, 4), 30, n=3000, differing=0)
    cpgs.var["chrom"] = np.where(np.arange(3000) < 300, "chrX", "chr1")
    cpgs.layers["mc"][[0, 1, 2, 4], :300] = np.random.default_rng(0).binomial(
        cpgs.X[[0, 1, 2, 4], :300], np.linspace(0.3, 0.7, 300)
    )
    assert not flags(cpgs, "group")
    assert list(flags(cpgs[:, :300], "group")) == ["sample3", "sample4"]


def test_conversion(cpgs):
    rng = np.random.default_rng(0)
    rates = np.array([0.9, *[0.995] * 7])
    cpgs.layers["mc"][:, :500] = rng.binomial(cpgs.X[:, :500], 1 - rates[:, None])
    marker = np.arange(cpgs.n_vars) < 500
    without = qc.check_samples(cpgs[:, ~marker])
    assert without["conversion"].isna().all()
    spiked, in_chh = cpgs.copy(), cpgs.copy()
    spiked.var["chrom"] = np.where(marker, "lambda", "chr1")
    in_chh.var["context"] = np.where(marker, "CHH", "CG")
    cpgs.obs["conversion"] = rates
    tables = [qc.check_samples(spiked, spike_in="lambda"), qc.check_samples(in_chh)]
    for table in tables:
        np.testing.assert_allclose(table["mean_level"], without["mean_level"])
    for table in (*tables, qc.check_samples(cpgs)):
        np.testing.assert_allclose(table["conversion"], rates, atol=0.01)
        assert table["flags"].str.contains("converted").tolist() == [True] + [False] * 7
    cpgs.obs["conversion"] = 0.9  # as a plant's CHH gives
    assert not flags(cpgs)


@pytest.mark.parametrize(
    "convert", [sparse.csr_matrix, np.float32, lambda m: dask.array.from_array(m, (3, 700))]
)
def test_storage_order_and_keys_do_not_matter(cpgs, convert):
    layers = {"reads": convert(cpgs.X[::-1]), "m": convert(cpgs.layers["mc"][::-1])}
    other = anndata.AnnData(obs=cpgs.obs[::-1], var=cpgs.var, layers=layers)
    found = qc.check_samples(other, cpgs.obs["group"], layer="reads", mc_layer="m")[::-1]
    expected = qc.check_samples(cpgs, "group")
    pd.testing.assert_frame_equal(found, expected, check_categorical=False, atol=1e-4)


def test_single_cells(monkeypatch):
    cells = sweep.cohort(np.random.default_rng(0), (60, 60), 0.03, n=20_000, differing=0.3)
    deepest = pd.Series(cells.X.sum(1)).groupby(cells.obs["group"].to_numpy()).idxmax()
    labels = sweep.swapped(cells, *deepest)
    table = qc.check_samples(cells, labels)
    assert list(np.flatnonzero(table["flags"] != "")) == list(deepest)
    assert abs(np.corrcoef(table["map_x"], cells.obs["group"])[0, 1]) > 0.9
    monkeypatch.setattr(profiles, "_SPARSE", 0)
    dense = qc.check_samples(cells, labels)
    np.testing.assert_allclose(dense["agreement"], table["agreement"], atol=1e-4)


def test_alleles():
    loci, _ = datasets.simulate_allelic_methylation(1000, 5)
    table = qc.check_samples(loci)
    level = (loci.layers["ref_sum"] * 1.0 + loci.layers["alt_sum"]).sum(1) / loci.X.sum(1) / 100
    np.testing.assert_allclose(table["mean_level"], level, atol=0.02)
    assert (table["flags"] == "").all()
    assert list(flags(sweep.with_copy(loci, 0, 1))) == ["sample0", "sample1"]
    assert not flags(datasets.simulate_asm(2000)[0])


@pytest.mark.parametrize(
    "total",
    [[[5]], [[5, 0], [0, 5]], [[5, 1], [0, 0]], [[1], [2], [3], [9]], np.eye(101, dtype=int)],
)
@pytest.mark.parametrize("assay", ["mc", "none"])
def test_next_to_no_data(counts, total, assay):
    adata = counts(total, **({"mc": np.array(total) // 2} if assay == "mc" else {}))
    table = qc.check_samples(adata, ["a"] * len(total))
    assert table["failed"].tolist() == [not any(row) for row in total]
    assert not table["outlier"].any()
    plt.close(qc.plot_samples(table))


def test_a_whole_group_may_fail_or_every_library(cpgs):
    cpgs.obs["conversion"] = [0.5] * 4 + [0.99] * 4
    assert list(flags(cpgs, "group")) == list(cpgs.obs_names[:4])
    cpgs.obs["conversion"] = 0.5
    table = qc.check_samples(cpgs, "group")
    assert table["failed"].all()
    plt.close(qc.plot_samples(table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "tissue"}, "groups names 'tissue'"),
        ({"groups": [0, 1]}, "groups must give"),
        ({"groups": list("abcdefgh")}, "no two samples"),
        ({"spike_in": "lambda"}, "names none of the sites' contigs"),
        ({"spike_in": "1"}, "Every site is on"),
        ({"mc_layer": "misspelt"}, "misspelt"),
    ],
)
def test_bad_input_is_explained(cpgs, options, message):
    with pytest.raises(ValueError, match=message):
        qc.check_samples(cpgs, **options)


def test_the_page(cpgs):
    table = qc.check_samples(cpgs, sweep.swapped(cpgs, 0, 7))
    table = pd.read_csv(text_io.StringIO(table.to_csv()), index_col=0)
    figure = qc.plot_samples(table)
    *panels, foot = figure.axes
    assert len(panels) == 5  # there is no conversion to draw
    assert "sample7: resembles group '1'" in foot.texts[0].get_text()
    ringed = panels[-1].lines[-1].get_xdata()
    np.testing.assert_allclose(sorted(ringed), sorted(table["map_x"].iloc[[0, 7]]))
    plt.close(figure)
    with pytest.raises(ValueError, match="check_samples"):
        qc.plot_samples(cpgs)


def test_real_cohorts_are_clean_and_every_swap_of_leukaemia_is_found(data):
    cohorts = dict(sweep.real_cohorts(data))
    for name, counts in cohorts.items():
        assert not flags(counts, "group"), name
    aml = cohorts["errbs-aml8"]
    for first in range(4):
        for second in range(4, 8):
            found = qc.check_samples(aml, sweep.swapped(aml, first, second))
            assert list(np.flatnonzero(found["resembles"].notna())) == [first, second]


@pytest.mark.filterwarnings("ignore:.*no tags")
def test_real_failures(data):
    tags = io.read_tag_counts(data / "epirad-porites/counts.tsv.gz")
    tags.obs["size_factor"] = 1.0  # no flag depends on it, and 48 take seconds to estimate
    found = flags(tags)
    assert found["pa12-15"] == "failed: no reads; no reads in its control"
    assert len(found) == 5


@pytest.mark.parametrize("depths", [[30, 0.003], [30, 10, 0.08], [30, 30, 0.03, 0.03]])
def test_failures_do_not_hide_each_other_in_a_small_study(depths):
    cpgs, _ = datasets.simulate_rrbs(5000, len(depths), np.array(depths))
    assert list(qc.check_samples(cpgs)["failed"]) == [depth < 1 for depth in depths]


def test_three_close_controls_beside_tumours_are_no_duplicates():
    rng = np.random.default_rng(0)
    scatter = np.repeat([0.15, 1], [3, 10])[:, None]
    level = 1 / (1 + np.exp(rng.normal(0, 2.5, 5000) + rng.normal(0, scatter, (13, 5000))))
    cpgs, _ = datasets.simulate_rrbs(5000, 13, 15, levels=level)
    assert not flags(cpgs, ["normal"] * 3 + ["tumour"] * 10)
