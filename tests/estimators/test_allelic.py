"""AllelicMethylation on simulated cohorts, on what mimics ASM, and on real reads."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sweeps import allelic as sweep
from sweeps.allelic import Regime

import skmeth
from skmeth import AllelicMethylation, datasets
from skmeth._layout import keys


@cache
def cohort(loci="snps", n_samples=12, **options):
    return datasets.simulate_allelic_methylation(800, n_samples, 15, loci=loci, **options)


def swap_alleles(loci, cells):
    swapped = loci.copy()
    pairs = [*zip(*keys.READS_BY_LEVEL, strict=True), keys.LEVEL_SUMS, keys.SQUARES]
    for one, other in pairs:
        swapped.layers[one] = np.where(cells, loci.layers[other], loci.layers[one])
        swapped.layers[other] = np.where(cells, loci.layers[one], loci.layers[other])
    swapped.layers["alt"] = np.where(cells, loci.X - loci.layers["alt"], loci.layers["alt"])
    return swapped


@pytest.mark.parametrize(
    ("regime", "sensitivity"),
    [
        (Regime(1, 4, "tiles"), 0.15),
        (Regime(1, 50), 0.9),
        (Regime(12, 4, genotype_errors=0.1), 0.65),
        (Regime(12, loci="tiles", phase_switches=0.3), 0.85),
        (Regime(3, n_cpgs=1, coverage=1, ref_bias=0.6), 0.3),
        (Regime(6, prevalence=0.3, mimics=0.7), 0.85),
    ],
    ids=str,
)
def test_the_fdr_holds_and_a_rank_test_finds_hardly_more(regime, sensitivity):
    found = sweep.compare(regime, [0, 1], n_cells=8000)
    assert found["FDR"] < 0.085
    assert found["sensitivity"] > max(sensitivity, found["rank test: sensitivity"] - 0.03)


def test_twelve_people_tell_the_kinds_apart_and_measure_both():
    loci, truth = cohort(prevalence=0.3)
    results = AllelicMethylation().fit(loci).results_
    called = results[results["asm"]]
    assert (called["kind"].astype(str) == truth.loc[called.index, "kind"]).mean() > 0.9
    assert results["kind"].notna().equals(results["asm"])
    np.testing.assert_allclose(called["p_allele"] + called["p_other"], 1)

    follows = results[(truth["kind"] == "allele") & ~results["by_level"]]
    held = truth.loc[follows.index, "difference"].between(follows["lower"], follows["upper"])
    assert 0.9 < held.mean() < 0.995
    imprinted = results[(truth["kind"] == "other") & results["by_level"]]
    size = imprinted["difference"] / truth.loc[imprinted.index, "difference"].abs()
    assert 0.9 < size.median() < 1.05
    assert (imprinted["ref_level"] < imprinted["alt_level"]).all()


def test_homozygotes_lend_evidence_only_to_asm_that_follows_the_allele():
    loci, truth = cohort(prevalence=0.3)
    without = loci.copy()
    without.layers["genotype"][loci.layers["genotype"] != 1] = -1
    both, alone = (AllelicMethylation().fit(each).results_ for each in (loci, without))
    gain = (both["log_odds"] - alone["log_odds"]).groupby(truth["kind"]).median()
    assert gain["allele"] > 2
    assert abs(gain["other"]) < 0.5


def test_the_order_of_a_persons_haplotypes_means_nothing():
    loci, _ = cohort("tiles", 5)
    swapped = swap_alleles(loci, np.random.default_rng(0).random(loci.shape) < 0.5)
    one, other = (AllelicMethylation().fit(each).results_ for each in (loci, swapped))
    columns = ["log_odds", "ref_level", "alt_level", "difference"]
    np.testing.assert_allclose(one[columns], other[columns], atol=0.005)
    assert one[["kind", "p_allele"]].isna().all(axis=None)
    assert one["by_level"].all()


def test_replicates_of_one_person_do_not_pass_for_agreeing_people():
    loci, truth = cohort(n_samples=1, prevalence=0.5, follows_allele=0)
    copies = skmeth.io.concat([loci[:, :].copy(), *(_named(loci, name) for name in "abcde")])
    assert (AllelicMethylation().fit(copies).results_["kind"] == "allele").any()
    copies.obs["person"] = "one"
    results = AllelicMethylation().fit(copies).results_
    assert results["n_het"].max() == 1
    assert results["kind"].isna().all()
    assert results["asm"][truth["asm"] & (results["n_het"] == 1)].mean() > 0.8


def _named(loci, name):
    copy = loci.copy()
    copy.obs_names = [name]
    return copy


def test_annotate_calls_the_samples_that_have_the_asm():
    loci, truth = cohort("tiles", prevalence=0.3, follows_allele=1)
    fitted = AllelicMethylation().fit(loci)
    found = skmeth.annotate(fitted, loci)
    own, calls = found.layers["difference"], found.layers["asm"]
    n_alt = loci.to_df("alt")
    expected = loci.to_df("alt_sum") / n_alt - loci.to_df("ref_sum") / (loci.to_df() - n_alt)
    np.testing.assert_allclose(own, expected / 100, atol=1e-6)
    assert not calls[:, ~fitted.get_support()].any()
    strong = truth["difference"].abs().to_numpy() > 0.75  # so carriers are plain to see
    assert (calls == (abs(own) > 0.45))[:, strong].mean() > 0.95


def test_a_lone_samples_calls_are_those_of_the_loci():
    loci, _ = cohort("tiles", 1, prevalence=0.3)
    found = skmeth.annotate(AllelicMethylation().fit(loci), loci)
    assert found.var["asm"].any()
    assert found.layers["asm"][0].tolist() == found.var["asm"].tolist()


def test_regions_keep_their_own_fdr_where_the_loci_would_not():
    """ASM comes in runs of ten loci and errors alone, so many merged calls would be false."""
    loci, truth = datasets.simulate_allelic_methylation(
        6000, 1, 25, loci="tiles", prevalence=0.2, follows_allele=0
    )
    real = truth["asm"].to_numpy()
    rank = np.cumsum(real) - 1
    start = loci.var["start"].to_numpy(copy=True)
    run_starts = start[real][::10]
    start[real] = (run_starts[rank // 10] + 100 * (rank % 10))[real]
    loci.var = loci.var.assign(start=start, end=start + 200)
    fitted = AllelicMethylation().fit(loci)
    regions, n_runs = fitted.regions_, len(run_starts)
    is_run = np.isin(regions["start"] // 5000, run_starts // 5000)
    assert (fitted.results_["asm"] & ~real).sum() > 0.15 * n_runs
    assert is_run.mean() > 0.9
    assert is_run.sum() == n_runs
    assert (regions["qvalue"] <= 0.05).all()
    assert regions["difference"].tolist() == fitted.results_["difference"][regions["peak"]].tolist()
    assert len(fitted.set_params(max_gap=10**9).regions_) <= 1


def test_nothing_called_gives_an_empty_table_of_regions(tmp_path):
    fitted = AllelicMethylation(fdr=1e-4).fit(cohort(n_samples=2, prevalence=0)[0])
    assert fitted.regions_.empty
    skmeth.io.write_bed(fitted.results_, tmp_path / "calls.bed", only="asm")
    assert not (tmp_path / "calls.bed").read_text()


def test_the_order_of_the_loci_does_not_move_their_scores():
    loci, _ = cohort(n_samples=3)
    shuffled = loci[:, np.random.default_rng(0).permutation(loci.n_vars)]
    one, other = (AllelicMethylation().fit(each).results_["log_odds"] for each in (loci, shuffled))
    pd.testing.assert_series_equal(one, other[one.index], atol=1e-3)


def test_input_that_cannot_be_tested_is_explained():
    with pytest.raises(ValueError, match=r"count_allelic_methylation.*are for ASMScreener"):
        AllelicMethylation().fit(datasets.simulate_asm(50)[0])
    loci = cohort(n_samples=2)[0].copy()
    bare = loci.copy()
    bare.var = bare.var[[]]
    with pytest.raises(AttributeError, match="needs coordinates"):
        _ = AllelicMethylation().fit(bare).regions_
    loci.X[1, 7] += 1
    with pytest.raises(
        ValueError, match=f"do not fit the allele's reads at site '{loci.var_names[7]}'"
    ):
        AllelicMethylation().fit(loci)
    loci.layers["genotype"][:] = 0
    loci.layers["genotype"][1, 7] = -1
    with pytest.raises(ValueError, match="No heterozygous sample"):
        AllelicMethylation().fit(loci)


def test_real_imprinted_regions_are_found_and_a_split_haplotype_has_none(data):
    calls = sweep.mouse_calls(data)
    calls = calls.assign(sample=calls["mouse"], allele=calls["strain"] == "cast")
    loci = sweep.in_tiles(calls, ["1", "2", "3"])
    found = skmeth.annotate(AllelicMethylation().fit(loci), loci)
    for chrom, middle in (("chr18", 12_973_400), ("chr12", 109_541_500), ("chr7", 6_729_800)):
        near = (found.var["chrom"] == chrom) & ((found.var["start"] - middle).abs() < 1500)
        assert found[:, near].layers["asm"].any(1).all()
        peak = found.var.loc[found.var.loc[near, "log_odds"].idxmax()]
        inside = calls[(calls["chrom"] == chrom) & calls["pos"].between(peak["start"], peak["end"])]
        levels = inside.pivot_table("methylated", "mouse", "strain").astype(float)
        assert peak["difference"] == pytest.approx(np.ptp(levels, axis=1).mean(), abs=0.07)

    own = calls[calls["allele"]].assign(sample="a")
    split = sweep.in_tiles(own.assign(allele=pd.factorize(own["read"])[0] % 2), ["a"])
    assert not AllelicMethylation().fit_predict(split).any()
