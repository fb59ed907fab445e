from itertools import product

import numpy as np
import pytest
from scipy import stats

from skmeth._kernels.tags.lognormal import add_log_below, add_log_pmf


@pytest.mark.parametrize(("count", "variance"), list(product([0, 1, 10, 3000], [0.001, 0.1, 1])))
def test_the_poisson_lognormal_against_quadrature(count, variance):
    log_rate = np.log(count + 0.5) + np.array([-2, 0, 2]) * (variance + 1 / (count + 1)) ** 0.5
    z = np.linspace(-9, 9, 20_001)
    rates, weights = (
        np.exp(log_rate[:, None] + z * variance**0.5),
        stats.norm.pdf(z) * (z[1] - z[0]),
    )
    exact, below = np.zeros((2, 3))
    add_log_pmf(count, 0.0, variance, log_rate, exact)
    np.testing.assert_allclose(np.exp(exact), stats.poisson.pmf(count, rates) @ weights, rtol=0.02)
    add_log_below(count + 10, 0.0, variance, log_rate, below)
    np.testing.assert_allclose(
        np.exp(below), stats.poisson.cdf(count + 9, rates) @ weights, atol=0.02
    )
