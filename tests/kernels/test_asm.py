import numpy as np
import pytest
from scipy import optimize, special, stats

from skmeth import ASMScreener, SiteFilter, datasets
from skmeth._kernels.asm.empirical import Likelihood
from skmeth._kernels.asm.states import JOINT, Alleles
from skmeth._kernels.asm.truncation import Truncation


@pytest.mark.parametrize("n_samples", [3, 30])
def test_the_likelihood_equals_a_plain_sum(n_samples):
    snps, _ = datasets.simulate_asm(100, n_samples, prevalence=0.3)
    snps.layers["genotype"][0, ::2] = -1
    fitted = ASMScreener().fit(snps)
    model, cells = fitted._model, Alleles(*(part[:, :5] for part in fitted._cells))
    means, sizes, types = model.means(), model.dose_sizes(), model.cell_types()
    joint = np.tile(np.log(model.prior()), (5, 1, 1))
    for j, i in np.argwhere(cells.genotype >= 0):
        n, k, g = (part[j, i] for part in cells)
        depth = stats.nbinom.pmf(n, sizes, sizes / (sizes + means[j]))
        joint[i] += np.log(
            types[g, JOINT[:, g]] @ stats.betabinom.pmf(n - k, n, *model.beta_shapes()) @ depth
        )
    value, posterior = Likelihood(cells).posterior(model)
    assert value == pytest.approx(special.logsumexp(joint, (1, 2)).sum())
    np.testing.assert_allclose(posterior, special.softmax(joint, (1, 2)).sum(2), atol=1e-9)


@pytest.mark.parametrize("term", [Likelihood, Truncation])
def test_gradients_equal_finite_differences(term):
    fitted = ASMScreener().fit(
        SiteFilter(6).fit_transform(datasets.simulate_asm(300, prevalence=0.2)[0])
    )
    model, gradient = fitted._model, term(fitted._cells).gradient
    at = model.flat() + np.random.default_rng(0).normal(0, 0.2, len(model.flat()))
    numeric = optimize.approx_fprime(at, lambda flat: gradient(model.like(flat))[0], 1e-6)
    np.testing.assert_allclose(gradient(model.like(at))[1].flat(), numeric, atol=2e-3)


@pytest.mark.parametrize("floor", [1, 12])
def test_the_chance_of_passing_a_filter(floor):
    snps, _ = datasets.simulate_asm(20_000)
    kept = ASMScreener().fit(SiteFilter(floor).fit_transform(snps))._cells
    correction, _ = Truncation(kept).gradient(ASMScreener().fit(snps)._model)
    assert np.exp(-correction / kept.total.shape[1]) == pytest.approx(
        kept.total.shape[1] / 20_000, abs=0.01
    )
