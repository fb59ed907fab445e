"""Both comparisons with many samples, on sparse counts, and on counts that stay on disk."""

import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

from skmeth import DifferentialMethylation, DifferentialRegions, datasets
from skmeth._blocks import tasks
from skmeth._estimators.differential import blocks
from skmeth._layout import storage

BOTH = [DifferentialMethylation, DifferentialRegions]


def single_cells(n_cells, n_sites, covered):
    """The second half of the cells gain 0.6 at sites 100 to 139."""
    rng = np.random.default_rng(0)
    total = (
        sparse.random_array((n_cells, n_sites), density=covered, random_state=rng).astype(bool) * 1
    )
    group = np.arange(n_cells) >= n_cells // 2
    cell, site = total.coords
    level = 0.2 + 0.6 * (group[cell] & (site >= 100) & (site < 140))
    methylated = sparse.csr_array((rng.binomial(1, level), (cell, site)), total.shape)
    var = pd.DataFrame({"chrom": "chr1", "pos": 50 * np.arange(1, n_sites + 1)})
    obs = pd.DataFrame({"group": group}).rename(index=str)
    return AnnData(total.tocsr(), obs, var.rename(index=str), layers={"mc": methylated})


def small_blocks(monkeypatch, n_sites):
    monkeypatch.setattr(tasks, "BLOCK_CELLS", 1)
    monkeypatch.setattr(tasks, "MIN_BLOCK_SITES", n_sites)


@pytest.mark.parametrize(
    "test",
    [DifferentialMethylation(), DifferentialMethylation(regions=1000), DifferentialRegions()],
)
def test_sparse_counts_take_less_memory_than_one_dense_copy(test):
    cells = single_cells(2000, 8000, 0.01)
    test.fit(cells[:, :300], cells.obs["group"])  # compiles
    tracemalloc.start()
    test.set_params(n_jobs=1).fit(cells, cells.obs["group"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * cells.n_obs * cells.n_vars
    best = test.results_.sort_values("qvalue").iloc[0]
    assert best["start"] < 50 * 140
    assert best["end"] > 50 * 100


@pytest.mark.parametrize("kind", BOTH)
def test_a_thousand_pairs_are_compared_within_themselves(kind):
    rng, shape = np.random.default_rng(0), (1000, 120)
    person = rng.uniform(0.1, 0.8, (1000, 1)) * np.ones(shape)
    changed = (np.arange(120) >= 40) & (np.arange(120) < 60)
    levels = np.vstack([person, person + 0.1 * changed])
    cpgs, _ = datasets.simulate_rrbs(120, 2000, 4, levels=levels)
    cpgs.var["pos"] = 50 * np.arange(1, 121)
    cpgs.obs["person"] = np.tile(np.arange(1000), 2)
    test = kind(pairs="person").fit(cpgs, np.repeat(["before", "after"], 1000))
    assert (test.get_support() != changed).sum() <= 2
    assert test.results_.query("differs")["difference"].median() == pytest.approx(-0.1, abs=0.015)


@pytest.mark.parametrize("kind", BOTH)
def test_a_factor_of_many_levels_is_its_columns(kind):
    cpgs, _ = datasets.simulate_regions(1500, (10, 10), 20)
    batch = np.arange(20) % 5
    written = {f"is_{level}": batch == level for level in range(1, 5)}
    cpgs.obs = cpgs.obs.assign(batch=batch.astype(str), age=np.cos(np.arange(20)), **written)
    as_strata, as_columns = (
        kind(covariates={"age": "continuous", **dict.fromkeys(names, "groups")})
        .fit(cpgs, cpgs.obs["group"])
        .results_
        for names in (["batch"], written)
    )
    assert as_strata["differs"].any()
    # Where nearly all reads are alike the likelihood is flat, and the two fits stop apart.
    loose = ["lower", "upper", "dispersion"]
    pd.testing.assert_frame_equal(
        *(each.drop(columns=loose, errors="ignore") for each in (as_strata, as_columns)), atol=0.02
    )
    assert (as_strata["lower"] - as_columns["lower"]).abs().median() < 1e-3


def test_many_samples_learn_from_fewer_sites_whatever_the_blocks(monkeypatch):
    cpgs, _ = datasets.simulate_groups(1200, (4, 4))
    y = cpgs.obs["group"]
    every_fourth = DifferentialMethylation().fit(cpgs[:, ::4], y)
    monkeypatch.setattr(blocks, "LEARNING_CELLS", 1000)
    monkeypatch.setattr(blocks, "FEWEST_LEARNING_SITES", 250)
    for n_sites in (70, 2000):
        small_blocks(monkeypatch, n_sites)
        thinned = DifferentialMethylation().fit(cpgs, y)
        np.testing.assert_allclose(thinned.results_["pvalue"][::4], every_fourth.results_["pvalue"])


def test_a_library_that_is_heard_late_has_not_failed(monkeypatch):
    small_blocks(monkeypatch, 50)
    cpgs, _ = datasets.simulate_groups(600, (4, 4))
    for counts in (cpgs.X, cpgs.layers["mc"]):
        counts[0, :560] = counts[7] = 0
    with pytest.warns(UserWarning, match="left out as failed") as caught:
        found = DifferentialMethylation().fit(cpgs, cpgs.obs["group"]).results_
    assert cpgs.obs_names[7] in str(caught[0].message)
    assert cpgs.obs_names[0] not in str(caught[0].message)
    assert found["n_samples"].max() == 7


@pytest.mark.parametrize(
    ("test", "n_passes"),
    [
        (DifferentialMethylation(), 2),  # to learn, and to test
        (DifferentialRegions(), 3),  # to learn, which here takes every piece; to search; to measure
        (DifferentialMethylation(reads_mean="methylated"), 4),  # first, two for the library sizes
    ],
)
def test_lazy_counts_are_read_once_for_each_stage(test, n_passes, monkeypatch):
    from dask import array

    small_blocks(monkeypatch, 500)
    monkeypatch.setattr(storage, "SMALL_LAZY_BYTES", 0)
    cpgs, _ = datasets.simulate_regions(2000, (3, 3))
    if getattr(test, "reads_mean", None):
        del cpgs.layers["mc"]
    n_reads = Counter()

    def read(chunk, block_id):
        n_reads[block_id[1]] += 1
        return chunk

    cpgs.X = array.from_array(cpgs.X, (-1, 500)).map_blocks(read, meta=cpgs.X[:0, :0])
    test.fit_transform(cpgs, cpgs.obs["group"])
    assert n_reads[3] == n_passes
