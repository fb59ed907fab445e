"""The screen on the libraries that people have: deep, mixed, and of aneuploid genomes."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sweeps import asm as sweep

import skmeth
from skmeth import ASMScreener, datasets, io


def assert_honest(row):
    """Fails if 5% is implausibly low for the false calls, or a binomial test does much better."""
    assert stats.binom.sf(round(row["FDR"] * row["calls"]) - 1, row["calls"], 0.05) > 0.001
    assert row["sensitivity"] >= row["binomial: sensitivity at a true 5%"] - 0.03
    assert row["converged"]


@pytest.mark.parametrize("people", [1, 5])
def test_more_reads_never_do_harm(people):
    rows = list(sweep.asm_by_depth([people], (0.5, 20, 200, 10_000), seeds=[0], n_snps=3000))
    for row in rows:
        assert_honest(row)
    sensitivity = [row["sensitivity"] for row in rows]
    assert (np.diff(sensitivity) > -0.02).all()
    assert sensitivity[-1] > 0.9


@pytest.mark.parametrize("name", [name for name in sweep.OTHER_DATA if name != "0.3% ASM"])
def test_outside_the_models_assumptions(name):
    row = sweep.compare([sweep.OTHER_DATA[name](0)])
    assert_honest(row)
    assert row["sensitivity"] > 0.3


def test_stronger_asm_is_no_less_probable_and_its_strengths_are_learned():
    snps, _ = sweep.simulate(1, 200, 0, allele_fraction=[0.7, 0.95], prevalence=0.1)
    snps.X[0, :4], snps.layers["alt"][0, :4] = 200, [60, 32, 12, 6]
    fitted = ASMScreener().fit(snps)
    assert (fitted.results_["p_asm"].iloc[1:4] > 0.98).all()
    assert fitted.strengths_.nlargest(2).index.sort_values().round(2).tolist() == [0.7, 0.95]


def unenriched(snps, rng):
    dna = snps.copy()
    dna.X = rng.poisson(25, snps.shape)
    dna.layers["alt"] = rng.binomial(dna.X, np.array([0.005, 0.5, 0.995])[snps.layers["genotype"]])
    return dna


def without_asm(snps, rng):
    tissue = snps.copy()
    share = np.array([0.005, 0.48, 0.995])[snps.layers["genotype"]]
    tissue.X = rng.poisson(snps.X.mean(0), snps.shape)
    tissue.layers["alt"] = rng.binomial(tissue.X, share)
    return tissue


@pytest.mark.parametrize("people", [1, 4])
@pytest.mark.parametrize("other", [unenriched, without_asm])
def test_other_libraries_of_a_person_cancel_nothing(people, other):
    snps, _ = sweep.simulate(people, 120 // people, 0, 6000)
    both = anndata.concat([other(snps, np.random.default_rng(0))[::-1], snps], index_unique="-")
    alone, together = ASMScreener().fit(snps), ASMScreener().fit(both)
    calls = alone.results_["asm"]
    assert (together.results_["asm"] != calls).sum() < 0.05 * calls.sum()
    columns = ["alt_share", "reads_het_alt", "n_het"]
    pd.testing.assert_frame_equal(
        together.results_[calls][columns], alone.results_[calls][columns], atol=1e-3
    )
    np.testing.assert_allclose(together.libraries_["weight"], np.repeat([0, 1], people), atol=0.03)
    pd.testing.assert_series_equal(together.predict_proba(both), together.results_["p_asm"])

    both.obs["kind"] = np.repeat(["other", "enriched"], people)
    told = ASMScreener(tissue="kind").fit(both)
    np.testing.assert_allclose(told.results_["p_asm"], together.results_["p_asm"], atol=0.02)


def replicates(snps, shares, rng):
    alt = rng.multinomial(snps.layers["alt"][0], shares).T
    total = alt + rng.multinomial((snps.X - snps.layers["alt"])[0], shares).T
    genotype = np.repeat(snps.layers["genotype"], len(shares), axis=0)
    return anndata.AnnData(total, var=snps.var, layers={"alt": alt, "genotype": genotype})


@pytest.mark.parametrize(("least", "no_call"), [(1, 0), (8, 0), (0, 0.1)])
def test_replicates_that_lack_some_snps_are_one_person_and_lose_none(least, no_call):
    rng = np.random.default_rng(0)
    snps, truth = sweep.simulate(1, 100, 0, 4000)
    lists = replicates(snps, [0.5, 0.3, 0.15, 0.05], rng)
    lists.layers["genotype"][(least > lists.X) | (rng.random(lists.shape) < no_call)] = -1
    fitted = ASMScreener().fit(lists)
    assert fitted.libraries_["person"].tolist() == [0] * 4
    assert fitted.results_["asm"][truth].sum() > 0.85 * ASMScreener().fit_predict(snps)[truth].sum()


def test_a_stray_homozygote_does_not_make_lists_one_person():
    snps, _ = datasets.simulate_asm(2000, 6, 20)
    snps.layers["genotype"][snps.layers["genotype"] != 1] = -1
    snps.layers["genotype"][0, 0] = 0
    assert ASMScreener().fit(snps).libraries_["person"].tolist() == list(range(6))


@pytest.mark.parametrize("prevalence", [0.3, 0.7])
def test_a_panel_of_known_asm_is_not_taken_for_copy_number(prevalence):
    snps, truth = datasets.simulate_asm(300, 1, 60, prevalence=prevalence, methylated=0.25)
    snps.var["pos"] = 500_000 * np.arange(1, 301)
    assert ASMScreener().fit_predict(snps)[truth].mean() > 0.85


def test_imprinting_has_no_one_allele():
    snps, truth = sweep.imprinted(0)
    results = ASMScreener().fit(snps).results_
    assert (results["allele"][truth & (results["n_het"] > 5)] == "either").mean() > 0.6


def test_dna_shares_in_a_column_a_layer_or_unknown():
    rng = np.random.default_rng(0)
    snps, truth = sweep.simulate(1, 200, 0, 4000)
    keep, on_alt = rng.choice([1, 1, 0.4], 4000), rng.random(4000) < 0.5
    snps = sweep.thin(rng, snps, keep, on_alt)
    snps.var["dna"] = np.where(on_alt, keep, 1) / (1 + keep)
    told = ASMScreener(expected_alt_share="dna").fit(snps).results_
    assert truth[told["asm"]].mean() > 0.9
    assert told["asm"][truth].mean() > 0.75
    snps.layers["expected_alt_share"] = snps.var["dna"].to_numpy(copy=True)[None]
    pd.testing.assert_frame_equal(ASMScreener().fit(snps).results_, told)
    snps.layers["expected_alt_share"][0, :10] = np.nan
    assert ASMScreener().fit(snps).results_["p_asm"].iloc[:10].isna().all()

    snps.var["dna"] *= 100
    with pytest.raises(ValueError, match=r"Not a share: var\['dna'\]"):
        ASMScreener(expected_alt_share="dna").fit(snps)
    with pytest.raises(ValueError, match="not in the paper"):
        ASMScreener("published", expected_alt_share="dna").fit(snps)


def test_inputs_find_their_people():
    snps, _ = datasets.simulate_asm(500, 2)
    dna = unenriched(snps, np.random.default_rng(0))[::-1].copy()
    dna.obs_names = ["of1", "of0"]
    dna.X[0], dna.layers["alt"][0] = 98, np.resize([24, 74], 500)
    found = skmeth.add_dna_shares(snps, dna)
    het = snps.layers["genotype"] == 1
    tilt = np.abs(found.layers["expected_alt_share"] - 0.5)
    assert np.median(tilt[0][het[0]]) < 0.02
    np.testing.assert_allclose(tilt[1][het[1]], 0.25)
    np.testing.assert_allclose(found.layers["expected_alt_share_sd"][1][het[1]], 0.0431, atol=1e-4)
    assert "expected_alt_share" not in snps.layers

    with pytest.raises(ValueError, match="'sample0' has no input"):
        skmeth.add_dna_shares(snps, dna[:1])
    with pytest.raises(ValueError, match="'of1' is the input of no library"):
        skmeth.add_dna_shares(snps[:1], dna)
    empty = dna.copy()
    empty.X[:] = empty.layers["alt"][:] = 0
    with pytest.raises(ValueError, match=r"\['of0'\] has 0.0 reads"):
        skmeth.add_dna_shares(snps, empty)
    with pytest.raises(ValueError, match="different SNPs"):
        skmeth.add_dna_shares(snps, dna[:, ::-1])
    snps.obs["who"], dna.obs["who"] = [1, 2], [2, 1]
    named = skmeth.add_dna_shares(snps, dna, person="who")
    np.testing.assert_array_equal(*(each.layers["expected_alt_share"] for each in (found, named)))


def test_a_fit_on_a_bound_or_cut_short_says_so(monkeypatch):
    snps, _ = datasets.simulate_asm(2000, depth=30, reference_share=0.85)
    with pytest.warns(ConvergenceWarning, match="lean to one allele"):
        assert not ASMScreener().fit(snps).converged_
    monkeypatch.setattr("skmeth._kernels.asm.learning._PILOT_STEPS", ())
    monkeypatch.setattr("skmeth._kernels.asm.learning._MAX_CLIMB_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="stopped after 2 steps"):
        assert not ASMScreener().fit(datasets.simulate_asm(2000)[0]).converged_


@pytest.fixture
def cancer_line(data):
    path = data / "faire-mda134/counts.tsv.gz"
    snps, table = io.read_allele_counts(path, genotypes="heterozygous"), pd.read_table(path)
    snps.var["dna"] = table["gdna_alt_share"].to_numpy()
    return snps, table["baalchip_call"].to_numpy(bool)


def test_a_real_line_with_its_dna_agrees_with_baalchip(cancer_line):
    snps, theirs = cancer_line
    results = ASMScreener(expected_alt_share="dna").fit(snps).results_
    calls = results["asm"].to_numpy()
    assert theirs[calls].mean() > 0.8
    assert calls[theirs & (snps.X.sum(0) >= 300)].mean() > 0.8
    assert ((results["alt_share"] - snps.var["dna"]).abs()[calls] > 0.1).all()


def test_dealing_real_snps_between_two_people_loses_no_calls(cancer_line):
    snps, _ = cancer_line
    dealt = anndata.concat([snps, snps], index_unique="-", merge="same")
    first = np.random.default_rng(0).random(snps.n_vars) < 0.5
    dealt.layers["genotype"][np.repeat([first, ~first], 3, axis=0)] = -1
    screener = ASMScreener(expected_alt_share="dna")
    assert (screener.fit_predict(dealt) != screener.fit_predict(snps)).sum() <= 2
