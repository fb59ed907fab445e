import numpy as np
import pytest

from skmeth._kernels import rows
from skmeth._kernels.loops import loop
from skmeth._kernels.rows import as_rows, zero_rows


@loop
def work(given, out, numbers):
    values, results = as_rows(given, 24), as_rows(out, 24)
    a, b = values[1, 0], values[0, 1]
    results[0] = (2 - a) * b / (a + 0.5)
    results[1] = min(max(a, b), 3)
    results[2] = rows.power_of_two(rows.floor_log2(a))
    results[3] = 7
    results[3] -= a
    numbers[0], numbers[1] = rows.row_sum(a), rows.row_max(b)


@pytest.mark.parametrize("seed", range(5))
def test_rows_compute_as_numpy_does(seed):
    given = np.random.default_rng(seed).lognormal(0, 3, (2, 2, 24))
    out, numbers = np.zeros((5, 24)), np.empty(2)
    work(given, out, numbers)
    a, b = given[1, 0], given[0, 1]
    expected = (2 - a) * b / (a + 0.5), np.maximum(a, b).clip(0, 3), 2 ** np.floor(np.log2(a))
    np.testing.assert_allclose(out, [*expected, 7 - a, 0 * a], rtol=1e-13)
    np.testing.assert_allclose(numbers, [a.sum(), b.max()], rtol=1e-13)


def test_zero_rows_start_on_a_cache_line():
    arrays = [zero_rows(n, 3, 8) for n in range(1, 20)]
    assert all(each.ctypes.data % 64 == 0 and not each.any() for each in arrays)
    assert arrays[4].shape == (5, 3, 8)
