import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skmeth._kernels.fdr import bayesian_qvalues
from skmeth._kernels.numerics import distinct


@given(st.lists(st.sampled_from([0, 0.5, 0.9, 0.96, 1, np.nan]) | st.floats(0, 1), min_size=1))
def test_a_qvalue_is_the_mean_error_of_all_that_rank_as_high(probabilities):
    p = np.array(probabilities)
    expected = [np.nan if np.isnan(each) else np.mean(1 - p[1 - p <= 1 - each]) for each in p]
    np.testing.assert_allclose(bayesian_qvalues(p), expected, atol=1e-12)


@given(st.lists(st.tuples(*[st.integers(0, 3) | st.integers(0, 2**53)] * 3), min_size=1))
def test_distinct_numbers_each_tuple_once(rows):
    index, columns = distinct(*np.array(rows).T)
    assert len(columns[0]) == len(set(rows))
    np.testing.assert_array_equal(np.transpose(columns)[index], rows)
