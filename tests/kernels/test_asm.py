from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit, softmax

from skmeth import ASMScreener, SiteFilter, datasets
from skmeth._kernels.asm import copy_number, dna, learning, priors, tissues
from skmeth._kernels.asm.empirical import EmpiricalModel
from skmeth._kernels.asm.likelihood import Likelihood
from skmeth._kernels.asm.people import find_people, pool_people
from skmeth._kernels.asm.states import Alleles
from skmeth._kernels.asm.summary import summarise
from skmeth._kernels.asm.tables import coarsen
from skmeth._kernels.asm.truncation import Truncation

Z = np.linspace(-3.5, 4, 24)
STRENGTHS = np.array([0.85, 1.3, 1.8, 2.3, 2.9, 3.7])


def shaken(snps, seed=0):
    """Cells, and parameters away from their optimum at which every kind of SNP has weight."""
    fitted = ASMScreener().fit(snps)
    at = fitted._model.parameters._replace(kinds=np.zeros(20), wrong=np.array([-3.0, -4]))
    at = at._replace(departure=np.full(snps.n_obs, -1.0))
    noise = np.random.default_rng(seed).normal(0, 0.3, len(at.flat()))
    return fitted._cells, at.like(at.flat() + noise)


def table_of_states(at):
    """The table of the methods page: weight, I, joint state or name, doses, offsets, penetrance."""
    kind, (strong, mild) = softmax(at.kinds), np.exp(at.doses)
    for number, (s0, s1, s2) in enumerate(product(range(2), range(4), range(2))):
        sign, joint = [0, 1, -1, 0][s1], (s0, s1, s2)
        if joint not in ((1, 1, 0), (0, 2, 1)):
            yield kind[number], 0, joint, (s0, [0, strong, strong, 1][s1], s2), sign * STRENGTHS, 1
            continue
        for k, graded in product(range(6), range(2)):
            weight = kind[number] * softmax(at.strengths)[k] * softmax(at.grading)[graded]
            doses = 1, mild if k < 2 else strong, graded * [0.35, 0.15, 0.05][k // 2]
            yield weight, 1, joint, doses[::sign], [sign * STRENGTHS[k]], 1
    for side, sign in enumerate((1, -1)):
        yield kind[16] / 2, side, "variable", (None, None, None), [0], 1
        yield kind[17] / 2, 0, f"some {side}", (None, strong, None), sign * STRENGTHS, 0.5
        yield kind[19] / 2, 0, "nudged", (1, 1, 1), [sign * 0.3], 1
    yield kind[18], 0, "either", (1, 1, 1), np.r_[STRENGTHS, -STRENGTHS], 1


def by_the_equations(at, total, alt, genotype, dna_odds, dna_variance):
    """(A5) to (A12) for one SNP: its log-likelihood, and the probabilities of REF and ALT ASM."""

    def depth(j, dose):
        if dose is None:
            return expit(at.switched_on) * depth(j, 1) + expit(-at.switched_on) * depth(j, 0)
        mean = np.exp(at.background[j]) + dose * np.exp(at.signal[j] + np.exp(at.spread) * Z)
        size, n = np.exp(at.sizes[int(dose > 0)]), total[j]
        return (1 - 1e-6) * stats.nbinom.pmf(n, size, size / (size + mean)) + 1e-6 / (n + 1) / (
            n + 2
        )

    def split(j, g, offsets=(0,)):
        if g == 1:
            offsets = np.array(offsets)
            reported = genotype[j] == 1
            share = expit(at.shares[0] + offsets - reported * dna_odds)
            plain = expit(offsets - reported * dna_odds)
            variance = reported * dna_variance + 0.25**2 * (np.abs(offsets) > 0.5)
            precision = 1 / (np.exp(at.noise[j]) + plain * (1 - plain) * variance)
        else:
            share, precision = expit((g - 1) * at.shares[1]), np.exp(-at.error_noise)
        n, shapes = total[j], (share * precision, (1 - share) * precision)
        return (1 - 1e-6) * stats.betabinom.pmf(n - alt[j], n, *shapes).mean() + 1e-6 / (n + 1)

    people = np.flatnonzero(genotype >= 0)
    plain = {j: [split(j, g) for g in range(3)] for j in people}
    anything = {j: depth(j, None) for j in people}
    lean = np.sign(2 * alt - total)[genotype == 1]
    evidence, asm = 0.0, np.zeros(2)
    for weight, sloped, name, doses, offsets, penetrance in table_of_states(at):
        bends = [(Z**3 - 3 * Z) / 6, (Z**4 - 6 * Z**2) / 24, sloped * Z]
        whole = weight * softmax(-(Z**2) / 2 + at.bends @ bends)
        unseen = whole.copy()
        for j in people:
            g, wrong = genotype[j], expit(at.wrong[int(genotype[j] != 1)])
            keep = expit(-at.departure[j]) * (penetrance if g == 1 else 1)
            own = depth(j, doses[g]) * (split(j, g, offsets) if g == 1 else plain[j][g])
            miscalled = wrong * anything[j] * (sum(plain[j]) - plain[j][g]) / 2
            ignored = anything[j] * plain[j][g]
            whole *= (1 - wrong) * (keep * own + (1 - keep) * ignored) + miscalled
            unseen *= (1 - wrong) * ignored + miscalled
            unseen *= 1 - keep if g == 1 or penetrance == 1 else 1
        evidence += whole.sum()
        shown = max(whole.sum() - unseen.sum(), 0)
        if name == "either" and len(lean):
            asm += shown * np.array([np.mean(1 - lean), np.mean(1 + lean)]) / 2
        for side, pattern in enumerate(((1, 1, 0), (0, 2, 1))):
            matches = isinstance(name, tuple) and all(
                name[g] == pattern[g] for g in genotype[people]
            )
            asm[side] += shown * (matches or name == f"some {side}")
    return np.log(evidence), *asm / evidence


@pytest.mark.parametrize(("n_people", "n_snps"), [(1, 4), (3, 6), (11, 2)])
def test_the_model_equals_its_equations(n_people, n_snps):
    snps, _ = datasets.simulate_asm(60, n_people, 6, prevalence=0.5, enrichment_sd=0.3)
    snps.layers["genotype"][1:2, ::2] = -1
    odds, variance = 0.5, 2.0**-4  # both survive rounding
    snps.var["expected_alt_share"] = expit(odds)
    snps.var["expected_alt_share_sd"] = variance**0.5 * expit(odds) * expit(-odds)
    cells, at = shaken(snps)
    testable = (cells.genotype == 1).any(0) & (cells.total <= 25).all(0)
    cells = cells.take(np.flatnonzero(testable)[:n_snps])
    columns = zip(cells.total.T, cells.alt.T, cells.genotype.T, strict=True)
    expected = np.array([by_the_equations(at, *snp, odds, variance) for snp in columns]).T
    found = EmpiricalModel(at, None).posterior(cells)
    assert found.log_likelihood == pytest.approx(expected[0].sum(), abs=1e-8)
    np.testing.assert_allclose([found.p_ref, found.p_alt], expected[1:], atol=1e-8)


@pytest.mark.parametrize("term", ["likelihood", "truncation", "prior"])
def test_gradients_equal_finite_differences(term):
    snps, _ = datasets.simulate_asm(300, 10, prevalence=0.2, genotype_error=0.02, background=1)
    snps.var["expected_alt_share"] = np.linspace(0.3, 0.7, 300)
    cells, at = shaken(SiteFilter(10).fit_transform(snps))
    gradient = {
        "likelihood": Likelihood(cells, None, np.linspace(1, 2, cells.total.shape[1])).gradient,
        "truncation": Truncation(cells).gradient,
        "prior": priors.shared_prior,
    }[term]
    numeric = optimize.approx_fprime(at.flat(), lambda flat: gradient(at.like(flat))[0], 1e-6)
    np.testing.assert_allclose(gradient(at)[1].flat(), numeric, atol=5e-3)


@pytest.mark.parametrize("floor", [1, 12])
def test_the_chance_of_passing_a_filter(floor):
    snps, _ = datasets.simulate_asm(20_000)
    kept = SiteFilter(floor).fit_transform(snps)
    cells = Alleles(kept.X, kept.layers["alt"], kept.layers["genotype"], None)
    correction, _ = Truncation(cells).gradient(ASMScreener().fit(snps)._model.parameters)
    assert np.exp(-correction / kept.n_vars) == pytest.approx(kept.n_vars / 20_000, abs=0.01)


def test_rounding_is_slight():
    counts = np.r_[0:3000, 10**9]
    assert (coarsen(counts)[:26] == counts[:26]).all()
    assert (np.abs(coarsen(counts) - counts) <= 0.0203 * counts + 0.5).all()
    assert len(set(coarsen(counts))) < 150
    share = np.linspace(0.03, 0.97, 50)
    odds, variance = dna.decode(dna.encode(share, 0.4 * share * (1 - share)))
    np.testing.assert_allclose(odds, logit(share), atol=1 / 64)
    np.testing.assert_allclose(variance, 0.16, rtol=0.19)


def test_the_chain_equals_a_sum_over_all_paths():
    own, enter, leave = np.array([0.2, 0.9, 0.7, 0.05, 0.6]), 0.1, 0.3
    paths = np.array(list(product([0, 1], repeat=5)))
    steps = np.array([[1 - enter, enter], [leave, 1 - leave]])[paths[:, :-1], paths[:, 1:]]
    weight = np.array([leave, enter])[paths[:, 0]] * steps.prod(1)
    weight *= np.where(paths, own, 1 - own).prod(1)
    weight /= weight.sum()
    found = dna.find_stretches(own, enter, leave)
    np.testing.assert_allclose(found.unbalanced, weight @ paths)
    assert found.entered == pytest.approx(weight @ (np.diff(paths) == 1).sum(1))
    assert found.left == pytest.approx(weight @ (np.diff(paths) == -1).sum(1))


def test_dna_shares_are_exact_where_balanced_and_honest_elsewhere():
    rng = np.random.default_rng(0)
    truth = np.r_[[0.5] * 2000, rng.choice([0.25, 0.75], 2000)]
    found = dna.estimate_shares(rng.binomial(30, truth), np.full(4000, 30))
    assert (found.sd[:2000] == 0).mean() > 0.98
    np.testing.assert_allclose(found.mean[:1900], 0.5, atol=0.01)
    assert np.std((found.mean - truth)[2000:] / found.sd[2000:]) == pytest.approx(1, abs=0.1)


def test_a_stretch_takes_five_bins_and_has_the_variance_of_its_tilt():
    alt = np.full(3000, 100)
    alt[500:540] = alt[1000:1200] = 67
    alt[2000:2200] = 187
    cells = Alleles(np.full((1, 3000), 200), alt[None], np.ones((1, 3000), int), None)
    codes = copy_number.tilt_codes(copy_number.tally_bins(cells, np.arange(3000) // 10, 300))[0]
    assert np.flatnonzero(codes).tolist() == [*range(100, 120), *range(200, 220)]
    blur = dna.decode(codes[[110, 210]])[1] / 4
    np.testing.assert_allclose(blur / (1 + blur), [(1 / 3) ** 2, (13 / 15) ** 2], rtol=0.17)


def test_relatives_are_not_one_person_and_replicates_add_up():
    rng = np.random.default_rng(0)
    mother, passed_on = rng.integers(2, size=(2, 2, 400))
    own = mother.sum(0)
    miscalled = np.where(rng.random(400) < 0.01, 1, own)
    genotype = np.array([own, mother[0] + passed_on[0], miscalled])
    assert find_people(genotype, np.ones_like(genotype)).tolist() == [0, 1, 0]
    reads = np.array([[1], [10], [100]]) * np.ones(400, int)
    pooled = pool_people(
        Alleles(2 * reads, reads, genotype, reads), np.array([0, -1, 0]), np.ones(3)
    )
    assert (pooled.total[0, 0], pooled.alt[0, 0], len(pooled.total)) == (202, 101, 1)
    np.testing.assert_array_equal(pooled.genotype[0], np.where(own == miscalled, own, -1))


def test_a_homozygote_needs_most_of_its_persons_reads():
    genotype = np.array([[0, -1, -1, 0], [-1, 0, 1, 1]], np.int8)
    reads = np.full((2, 4), 7)
    pooled = pool_people(Alleles(reads, reads, genotype, reads), np.zeros(2, int), np.array([9, 1]))
    assert pooled.genotype[0].tolist() == [0, -1, 1, -1]
    assert pooled.total[0, [0, 2]].tolist() == [7, 7]


def test_tissues_average_their_odds():
    p_asm = np.array([[0.9, np.nan, 0.5, np.nan], [0.5, 0.8, 0.75, np.nan]])
    weights = tissues.tissue_weights(p_asm)
    np.testing.assert_allclose(weights, np.array([1.3, 1.6]) / 2.9)
    joined, best = tissues.join_tissues(p_asm, np.array([0.25, 0.75]))
    np.testing.assert_allclose(joined, [3 / 4, 3 / 4, 2.5 / 3.5, np.nan])
    assert best[:3].tolist() == [0, 1, 1]


def test_deep_people_count_for_less_than_their_reads():
    cells = Alleles(
        np.array([[101], [11], [50]]), np.array([[101], [0], [9]]), np.array([[1], [1], [0]]), None
    )
    found = summarise(cells, np.array([0.09, 0.1, 0.1]))
    assert found["alt_share"][0] == pytest.approx(10.1 / (10.1 + 5.5))


def test_doubt_about_copy_number_keeps_a_snps_own_reads():
    rng = np.random.default_rng(0)
    truth = rng.choice([0.5, 0.25, 0.75], 5000, p=[0.8, 0.1, 0.1])
    found = dna.estimate_shares(rng.binomial(30, truth), np.full(5000, 30))
    assert ((found.sd == 0) & (truth != 0.5)).mean() < 0.01


@pytest.mark.parametrize(
    ("other", "tissue"), [("replicate", 0), ("flat depths", 1), ("flat alleles", 1)]
)
def test_either_depths_or_alleles_part_libraries(other, tissue):
    rng = np.random.default_rng(0)
    mean = np.tile(rng.choice([2, 100], 4000), (2, 1))
    share = np.tile(rng.choice([0.5, 0.85], 4000, p=[0.95, 0.05]), (2, 1))
    mean[1] = 25 if other == "flat depths" else mean[1] / 2
    share[1] = 0.5 if other == "flat alleles" else share[1]
    total = rng.poisson(mean * rng.gamma(5, 1 / 5, mean.shape))
    cells = Alleles(total, rng.binomial(total, share), np.ones_like(total), None)
    assert tissues.find_tissues(cells, np.zeros(2, int)).tolist() == [0, tissue]


def test_a_balanced_stretch_may_hold_much_asm():
    cells = Alleles(np.array([[200]]), np.array([[186]]), np.ones((1, 1), int), None)
    tilted = stats.betabinom.pmf(186, 200, 50 * 14 / 15, 50 / 15) / 2
    found = copy_number.tally_bins(cells, np.zeros(1, int), 1)[-1, 0, 0]
    assert found == pytest.approx(np.log(tilted / (1 / 3 / 201)), abs=1e-3)


def test_thinned_snps_stand_for_all():
    snps, truth = datasets.simulate_asm(20_000, prevalence=0.01)
    fitted = ASMScreener().fit(snps)
    weights = learning._thinning(fitted._cells, *fitted._model)
    assert np.count_nonzero(weights) < 15_000
    assert weights @ snps.X.sum(0) == pytest.approx(snps.X.sum(), rel=0.01)
    assert weights @ truth == pytest.approx(truth.sum(), rel=0.1)


def test_a_panel_starts_the_climb_of_all_people(monkeypatch):
    snps, _ = datasets.simulate_asm(400, 24, 5, prevalence=0.1, library_sd=0.6)
    together = ASMScreener().fit(snps)
    monkeypatch.setattr(learning, "_PANEL_PEOPLE", 8)
    staged = ASMScreener().fit(snps)
    for key in ("background", "signal"):
        ratio = np.log(staged.libraries_[key] / together.libraries_[key])
        assert ratio.std() < 0.02
        assert abs(ratio.mean()) < 0.1
    np.testing.assert_allclose(staged.results_["p_asm"], together.results_["p_asm"], atol=0.1)
    assert staged.predict(snps[1:]).sum() == pytest.approx(together.results_["asm"].sum(), abs=3)
