import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.pipeline import make_pipeline

import skmeth
from skmeth import ASMScreener, NBMixture, PoissonMixture, SiteFilter, datasets


def by_the_paper(total, alt, genotype, mixture, alpha, dirichlet):
    """Equations 7 and 9 for one SNP, with alpha_10 integrated numerically."""
    size = np.minimum(mixture.sizes_, 1e9)

    def likelihood(g, component, share):
        n, ref = total[genotype == g], (total - alt)[genotype == g]
        reads = stats.nbinom.pmf(
            n, size[component], size[component] / (size + mixture.means_)[component]
        )
        return np.prod(reads * stats.binom.pmf(ref, n, share))

    unmethylated = integrate.fixed_quad(np.vectorize(lambda a: likelihood(1, 0, a)), 0, 1, n=40)[0]
    states = [
        [likelihood(0, 0, alpha), likelihood(0, -1, alpha)],
        [
            unmethylated,
            likelihood(1, 1, alpha),
            likelihood(1, 1, 1 - alpha),
            likelihood(1, -1, 0.5),
        ],
        [likelihood(2, 0, 1 - alpha), likelihood(2, -1, 1 - alpha)],
    ]
    p = [
        np.multiply(s, d) / np.dot(s, d) if g in genotype else np.ones(4)
        for g, (s, d) in enumerate(zip(states, dirichlet, strict=True))
    ]
    return p[0][1] * p[1][1] * p[2][0], p[0][0] * p[1][2] * p[2][1]


@pytest.mark.parametrize(
    ("mixture", "alpha", "dirichlet"),
    [
        (PoissonMixture(), 0.9, ([1, 1], [1, 1, 1, 1], [1, 1])),
        (NBMixture(), 0.8, ([3, 1], [5, 1, 2, 4], [1, 2])),
        (PoissonMixture(3), 0.9, ([1, 1], [1, 1, 1, 1], [1, 1])),
    ],
)
def test_equals_the_papers_equations(mixture, alpha, dirichlet):
    snps, _ = datasets.simulate_hu2013(300, prevalence=0.4, overdispersed=True)
    results = ASMScreener("published", mixture, alpha, dirichlet=dirichlet).fit(snps).results_
    mixture.set_params(model="published").fit(snps)
    cells = snps.X.T, snps.layers["alt"].T, snps.layers["genotype"].T
    expected = [
        by_the_paper(*snp, mixture, alpha, dirichlet) for snp in list(zip(*cells, strict=True))[:25]
    ]
    np.testing.assert_allclose(results[["p_ref", "p_alt"]][:25], expected, atol=1e-5)


@pytest.mark.parametrize("model", ["published", "empirical"])
def test_results_of_plain_cases(counts, model):
    snps = counts(
        [[30, 30, 9, 9, 30], [20, 0, 9, 9, 30], [0, 30, 9, 9, 30]],
        alt=[[0, 30, 0, 3, 15], [1, 0, 0, 3, 14], [0, 30, 0, 3, 16]],
        genotype=[[0, 2, 0, -1, 1], [1, 0, 0, -1, 1], [2, 2, -1, -1, 1]],
    )
    results = ASMScreener(model).fit(snps).results_
    assert list(results["allele"][:2]) == ["ref", "alt"]
    assert list(results["evidence"].iloc[[0, 1, 4]]) == ["both", "homozygotes", "heterozygotes"]
    assert results["p_asm"].iloc[0] > 0.5 > results["p_asm"].iloc[4]
    assert results[["p_asm", "qvalue", "allele"]][2:4].isna().all(axis=None)
    assert not results["asm"][2:].any()
    assert results.filter(like="reads_").iloc[0].tolist() == [30, 19, 1, 0]
    assert results["alt_share"].iloc[0] == pytest.approx(0.05)
    assert np.isfinite(ASMScreener(model).fit(snps[1, 0]).results_["p_asm"]).all()


def test_where_the_mixture_comes_from():
    snps, _ = datasets.simulate_hu2013(2000)
    unfiltered = PoissonMixture(model="published").fit(snps)
    deep = SiteFilter(min_total=20).fit_transform(snps)

    def means(*steps, X=snps):
        return make_pipeline(*steps).fit(X)[-1].mixture_["means"]

    np.testing.assert_allclose(
        means(PoissonMixture(), SiteFilter(20), ASMScreener("published")), unfiltered.means_
    )
    np.testing.assert_allclose(
        means(ASMScreener("published", FrozenEstimator(unfiltered)), X=deep), unfiltered.means_
    )
    np.testing.assert_allclose(
        means(PoissonMixture(), ASMScreener("published", NBMixture())),
        NBMixture(model="published").fit(snps).means_,
    )
    with pytest.raises(ValueError, match="needs 2 or 3"):
        means(ASMScreener(mixture=PoissonMixture(4)))


def test_annotate_reports_on_filtered_sites_too():
    snps, _ = datasets.simulate_hu2013(1000)
    screen = make_pipeline(SiteFilter(min_total=3), ASMScreener("published")).fit(snps)
    marked, dropped = skmeth.annotate(screen, snps), ~screen[0].get_support()
    assert marked.var["p_asm"][dropped].isna().all()
    assert list(marked.var_names[marked.var["asm"]]) == list(screen.transform(snps).var_names)
    np.testing.assert_allclose(
        np.nan_to_num(marked.layers["alt_share"]) * snps.X, snps.layers["alt"]
    )


def test_a_search_finds_the_true_model():
    snps, _ = datasets.simulate_hu2013(2000, depth=9, overdispersed=True)
    grid = {"mixture": [PoissonMixture(), NBMixture()], "allele_fraction": [0.65, 0.9]}
    best = (
        GridSearchCV(ASMScreener("published"), grid, cv=LeaveOneOut(), error_score="raise")
        .fit(snps)
        .best_params_
    )
    assert (type(best["mixture"]), best["allele_fraction"]) == (NBMixture, 0.9)


@pytest.mark.parametrize(
    ("layer", "value", "message"),
    [("genotype", 3, "Unknown genotype"), ("alt", 99, "More ALT reads")],
)
def test_bad_alleles_are_named(layer, value, message):
    snps, _ = datasets.simulate_hu2013(50)
    snps.layers[layer][1, 4] = value
    with pytest.raises(ValueError, match=f"{message}.*sample1.*{snps.var_names[4]}"):
        ASMScreener().fit(snps)
    del snps.layers[layer]
    with pytest.raises(ValueError, match=rf"layers\['{layer}'\] is missing"):
        ASMScreener().fit(snps)
