import dataclasses

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, permutation_test_score
from sklearn.pipeline import make_pipeline
from sweeps import regions as sweep

import skmeth
from skmeth import DifferentialRegions, RRBSQuantifier, datasets, io
from skmeth._blocks import lazy, pieces


def results(cpgs, y="group", **parameters):
    y = cpgs.obs[y] if isinstance(y, str) else y
    return DifferentialRegions(**parameters).fit(cpgs, y).results_


def calls(cpgs, y="group", **parameters):
    return results(cpgs, y, **parameters).query("differs")


def without_reads(cpgs, samples, sites=slice(None)):
    cpgs = cpgs.copy()
    cpgs.X[samples, sites] = cpgs.layers["mc"][samples, sites] = 0
    return cpgs


def planted(shift, depth=30, n=3):
    """Sites 100 bases apart, at a level of 0.7 in the first group."""
    level = np.repeat([np.full(len(shift), 0.7), 0.7 + shift], n, axis=0)
    cpgs, _ = datasets.simulate_rrbs(len(shift), 2 * n, depth, levels=level)
    cpgs.var["pos"] = 100 * np.arange(1, len(shift) + 1)
    cpgs.obs["group"] = np.repeat(["a", "b"], n)
    return cpgs


@pytest.fixture(scope="module")
def cpgs():
    return datasets.simulate_regions(9000)[0]


@pytest.mark.parametrize(
    ("case", "found"),
    [
        ("2 v 2", 0.5),
        ("1 v 1", 0.7),
        ("4 v 4, depths 3 and 30", 0.75),
        ("common variants", 0.75),
        ("conversion differs", 0.8),
        ("long reads", 0.7),
        ("batch and age", 0.65),
        ("4 pairs", 0.85),
        ("a trait", 0.7),
        ("three groups", 0.8),
        ("a contrast", 0.8),
        ("treatment x time, people followed", 0.65),
    ],
)
def test_the_fdr_holds_and_the_regions_are_whole(case, found):
    study = sweep.cases()[case]
    summary = sweep.summary(study, seeds=(20, 21))
    assert summary["FDR"] < 0.09
    assert summary["found"] > found
    assert summary["rows a region"] < 1.1
    assert summary["sites planted"] > 0.82
    assert summary["intervals cover"] > 0.9
    assert sweep.judge(dataclasses.replace(study, share=0), 22)["calls"] <= 1


@pytest.mark.parametrize("assay", ["shared", "per_sample"])
def test_tags_that_fall_are_a_gain_in_level(assay):
    tags, truth = datasets.simulate_regions(4000, depth=30, difference=0.5, assay=assay)
    tags.obs["size_factor"] = 1.0
    fitted = DifferentialRegions().fit(tags, tags.obs["group"])
    var = skmeth.annotate(fitted, tags).var
    called = var["differs"]
    assert called[truth != 0].mean() > 0.6
    assert (np.sign(var["difference"]) == np.sign(truth))[called].mean() > 0.85


def test_a_row_has_the_edges_and_levels_of_its_stretch():
    shift = np.zeros(3000)
    shift[1000:1020] = -0.4
    shift[1020:1030] = 0.28
    shift[2000] = -0.7  # a SNP
    found = calls(planted(shift))
    assert list(found.index) == ["chr1:100099-102000", "chr1:102099-103000"]
    assert list(found["n_sites"]) == [20, 10]
    np.testing.assert_allclose(found[["level_a", "level_b"]], [[0.7, 0.3], [0.7, 0.98]], atol=0.04)
    assert ((found["lower"] < [-0.4, 0.28]) & (found["upper"] > [-0.4, 0.28])).all()
    turned = calls(planted(shift), reference="b")
    np.testing.assert_allclose(turned["difference"], -found["difference"], atol=1e-3)


def test_a_block_is_one_row_across_pieces_and_islands():
    shift = np.zeros(30_000)
    shift[3000:13_000] = -0.15
    shift[5000:5040] = shift[9000:9030] = 0
    found = calls(planted(shift, depth=8))
    assert len(found) == 1
    assert found["n_sites"].item() == pytest.approx(10_000, abs=20)


def test_a_neighbour_does_not_borrow_the_score_of_a_strong_region():
    shift = np.zeros(3000)
    shift[1000:1150] = -0.65
    shift[1170:1173] = -0.12
    found = calls(planted(shift, depth=10))
    assert list(found["n_sites"]) == [150]


def test_a_least_difference_finds_the_peaks_within_a_block():
    shift = np.zeros(6000)
    shift[1000:2000] = -0.1
    shift[1500:1520] = -0.6
    assert calls(planted(shift))["n_sites"].max() > 900
    assert list(calls(planted(shift), min_difference=0.2)["n_sites"]) == [20]


def test_the_order_of_the_sites_does_not_matter(cpgs):
    shuffled = cpgs[:, np.random.default_rng(0).permutation(cpgs.n_vars)].copy()
    fits = [DifferentialRegions().fit(each, cpgs.obs["group"]) for each in (cpgs, shuffled)]
    pd.testing.assert_frame_equal(fits[0].results_, fits[1].results_)
    kept = fits[1].transform(shuffled).var
    rows = fits[1].results_.loc[kept["region"]]
    assert len(kept) == fits[1].results_.query("differs")["n_sites"].sum()
    assert kept["pos"].between(rows["start"].to_numpy() + 1, rows["end"].to_numpy()).all()


@pytest.mark.parametrize("failed", [[0], [0, 1, 3, 4]])
def test_a_failed_library_is_as_good_as_absent(cpgs, failed):
    with pytest.warns(UserWarning, match="no reads"):
        found = calls(without_reads(cpgs, failed))
    expected = calls(cpgs[np.delete(np.arange(6), failed)])
    assert len(expected) > 10
    assert list(found.index) == list(expected.index)


def test_a_group_that_lacks_a_stretch_makes_no_call_there(cpgs):
    found = results(without_reads(cpgs, slice(3), slice(5000)))
    assert found["start"].min() >= cpgs.var["pos"].iloc[4999]
    assert found["differs"].any()
    assert found.notna().all(axis=None)


def test_no_candidate_gives_an_empty_table(cpgs, tmp_path):
    blank = cpgs.copy()
    blank.layers["mc"][:] = 0
    fitted = DifferentialRegions().fit(blank, blank.obs["group"])
    assert fitted.results_.empty
    assert list(fitted.results_) == list(results(cpgs))
    assert fitted.transform(blank).n_vars == 0
    assert not skmeth.annotate(fitted, blank).var["differs"].any()
    io.write_bed(fitted.results_, tmp_path / "none.bed", only="differs")
    assert not (tmp_path / "none.bed").read_text()


def test_counts_that_cannot_be_searched_are_refused(cpgs):
    apart = without_reads(without_reads(cpgs, slice(3), np.s_[::2]), slice(3, 6), np.s_[1::2])
    with pytest.raises(ValueError, match="none has reads in more than one group"):
        results(apart)
    with pytest.raises(ValueError, match="No run of min_sites=3 covered sites"):
        results(cpgs[:, :2])
    with pytest.raises(ValueError, match="needs coordinates"):
        results(anndata.AnnData(cpgs.X, obs=cpgs.obs, layers={"mc": cpgs.layers["mc"]}))
    with pytest.raises(ValueError, match="no replicates"):
        results(cpgs[:3], list("abc"))


def test_the_regions_of_a_fold_become_its_features():
    cpgs, _ = datasets.simulate_regions(3000, (6, 6))
    y = cpgs.obs["group"].to_numpy()
    steps = RRBSQuantifier(regions="region", impute=True), LogisticRegression()
    classifier = make_pipeline(DifferentialRegions(), *steps)
    assert cross_val_score(classifier, cpgs, y, cv=2, error_score="raise").mean() == 1
    classifier.fit(cpgs, y)
    called = classifier[0].results_.query("differs")
    assert list(classifier[:-1].get_feature_names_out()) == list(called.index)

    panel = cpgs[:, :150].copy()
    classifier.set_params(differentialregions__n_best=3)
    assert np.isfinite(
        permutation_test_score(classifier, panel, y, cv=2, n_permutations=2)[1]
    ).all()
    best = classifier.fit(panel, y)[0].results_["score"].nlargest(3).index
    assert set(classifier[:-1].get_feature_names_out()) == set(best)


def test_regions_go_to_bed_as_regions(cpgs, tmp_path):
    fitted = DifferentialRegions().fit(cpgs, cpgs.obs["group"])
    io.write_bed(fitted.results_, tmp_path / "a.bed", only="differs", score="difference")
    io.write_bed(
        skmeth.annotate(fitted, cpgs), tmp_path / "b.bed", only="differs", score="difference"
    )
    written = pd.read_csv(tmp_path / "a.bed", sep="\t", header=None)
    expected = fitted.results_.query("differs")[["chrom", "start", "end"]]
    assert written.iloc[:, :3].to_numpy().tolist() == expected.to_numpy().tolist()
    assert (tmp_path / "a.bed").read_text() == (tmp_path / "b.bed").read_text()


def real(data, name):
    return io.read_bisulfite_table(data / name / "counts.tsv.gz", obs=data / name / "samples.tsv")


def test_one_library_against_one_tells_cell_lines_from_replicates(data):
    cpgs = real(data, "wgbs-h1-imr90-chr21")
    between = calls(cpgs[["h1.r1", "imr90.r1"]])
    assert len(between) > 200
    for line in ("h1", "imr90"):
        assert len(calls(cpgs[[f"{line}.r1", f"{line}.r2"]], [0, 1])) <= 0.02 * len(between)
    # IMR90 has partly methylated domains.
    blocks = between[between["end"] - between["start"] > 50_000]
    assert (blocks["difference"] < -0.1).all()
    assert blocks["n_sites"].sum() > 0.7 * between["n_sites"].sum()


def test_imprinted_loci_lead_among_the_haplotypes_of_mice(data):
    folder = data / "reads/mouse-imprinted"
    names = ["sample", "chrom", "pos", "strand", "log_ratio", "read"]
    reads = pd.read_csv(folder / "methy_subset.tsv.bgz", sep="\t", compression="gzip", names=names)
    sites = reads.assign(call=reads["log_ratio"] > 0).groupby(names[:3])["call"]
    cpgs = io.read_bisulfite_table(sites.agg(meth="sum", total="size").reset_index())
    cpgs.obs[["mouse", "group"]] = [name.split("_")[-2:] for name in cpgs.obs_names]
    best = calls(cpgs, pairs="mouse").nlargest(3, "score").set_index("chrom")
    for known in pd.read_csv(folder / "dmr_subset.tsv.gz", sep="\t").itertuples():
        found = best.loc[known.chr]
        assert abs(found["start"] - known.start) < 500
        assert found["end"] > known.end - 500
        assert np.sign(found["difference"]) == -np.sign(known.meanDiff)


def test_pieces_may_share_a_task_and_a_batch(monkeypatch, tmp_path):
    cpgs, _ = datasets.simulate_regions(20_000)
    expected = results(cpgs, n_jobs=1)
    monkeypatch.setattr(pieces, "_LEAST_TASKS", 2)
    monkeypatch.setattr(lazy, "_CALLS_AT_ONCE", 1)
    cpgs.write_zarr(tmp_path / "counts.zarr", chunks=(6, 3000))
    stored = anndata.experimental.read_lazy(tmp_path / "counts.zarr")
    pd.testing.assert_frame_equal(results(stored, cpgs.obs["group"]), expected, check_exact=True)


def stretches(shares, depth=30, seed=0):
    """Each sample has its share of a rise over 20 sites in every 200. Sites are 100 bases apart."""
    level = 0.2 + np.outer(shares, np.arange(5000) % 200 < 20)
    cpgs, _ = datasets.simulate_rrbs(5000, len(level), depth, levels=level, random_state=seed)
    cpgs.var["pos"] = 100 * np.arange(1, 5001)
    return cpgs


@pytest.mark.parametrize("design", ["contrast", "interaction"])
def test_sites_that_one_group_lacks_leak_no_untested_effect(design):
    cell = np.repeat(np.arange(4), 8)
    cpgs = stretches(0.6 * (cell >= 2))
    cpgs = without_reads(cpgs, slice(8, 16), np.random.default_rng(0).random(5000) < 0.5)
    cpgs.obs = cpgs.obs.assign(cell=cell, treated=cell % 2, time=cell // 2)
    if design == "contrast":
        assert len(calls(cpgs, "cell", contrast=(1, 0))) <= 1
    else:
        assert len(calls(cpgs, "treated", interaction="time")) <= 1


@pytest.mark.parametrize("reference", [None, 0])
def test_a_least_difference_is_that_of_the_farthest_of_many_groups(reference):
    y = np.repeat(np.arange(6), 4)
    cpgs = stretches(0.4 * (y == 1))
    assert len(calls(cpgs, y, min_difference=0.2, reference=reference)) == 25
    assert calls(cpgs, y, min_difference=0.45, reference=reference).empty


def test_the_scale_of_a_contrast_only_scales_its_difference():
    y = np.repeat(np.arange(3), 3)
    cpgs = stretches(0.4 * (y == 1))
    unit, tenth = (
        calls(cpgs, y, contrast={1: s, 0: -s / 2, 2: -s / 2}, min_difference=0.1 * s)
        for s in (1, 0.1)
    )
    assert len(unit) == 25
    columns = ["difference", "lower", "upper"]
    pd.testing.assert_frame_equal(tenth[columns], 0.1 * unit[columns])


@pytest.mark.parametrize("estimator", [DifferentialRegions, skmeth.DifferentialMethylation])
def test_an_interaction_with_an_age_that_one_group_never_reaches(estimator):
    y, age = np.repeat([0, 1], 3), np.array([40.5, 52, 61, 25, 33, 38])
    cpgs = stretches(0.04 * y * (age - 25))
    cpgs.obs["age"] = age
    found = estimator(interaction="age").fit(cpgs, y).results_
    assert found.nsmallest(20, "qvalue")["difference"].median() > 0


def test_the_two_strands_of_a_snp_make_no_region():
    shift = -0.7 * (np.arange(10_000) // 2 % 50 == 25)
    cpgs = planted(shift, depth=10)
    cpgs.var["pos"] = 100 * (1 + np.arange(10_000) // 2) + np.arange(10_000) % 2
    assert len(calls(cpgs)) <= 1
