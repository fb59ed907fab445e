import numpy as np

from skmeth._kernels.mixture import fit_mixture


def test_a_mixture_sees_through_a_floor():
    counts = np.random.default_rng(0).negative_binomial(3, 3 / (3 + 8), 50_000)
    fit = fit_mixture(
        *np.unique(counts[counts >= 6], return_counts=True), 1, overdispersed=True, floor=6
    )
    np.testing.assert_allclose([fit.mixture.means[0], fit.mixture.sizes[0]], [8, 3], rtol=0.06)
