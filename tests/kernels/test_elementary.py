import numpy as np

from skmeth._kernels.elementary import exp, log
from skmeth._kernels.loops import loop


@loop
def apply(powers, numbers):
    for i in range(len(powers)):
        powers[i], numbers[i] = exp(powers[i]), log(numbers[i])


def test_exp_and_log_equal_numpys():
    x = np.r_[np.linspace(-700, 709, 20_001), np.linspace(-1, 1, 20_001), 1e-9, -1e-9, -800, -1e300]
    y = np.exp(x.clip(-700))
    powers, numbers = x.copy(), y.copy()
    apply(powers, numbers)
    assert (np.abs(powers / y - 1) <= 1e-15 * (2 + np.abs(x.clip(-700)))).all()
    np.testing.assert_allclose(numbers, np.log(y), rtol=3e-15)
