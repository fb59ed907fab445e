import numpy as np

import skmeth
from skmeth import datasets, plotting


def test_size_factors_are_marked_at_the_upper_mode_with_their_uncertainty(ax):
    tags, _ = datasets.simulate_methylseq(1000, 2, 300, size_factors=[0.5, 1])
    fitted = skmeth.TPEQuantifier(size_factor="anchored").fit(tags)
    plotting.size_factors(fitted, tags, ax=ax)
    marks, bars = (np.array(lines.get_segments())[..., 0] for lines in ax.collections)
    np.testing.assert_allclose(marks[:, 0], fitted.size_factors_)
    np.testing.assert_allclose(np.log(bars[:, 1] / bars[:, 0]), 4 * fitted.size_factor_log_sd_)
    for stairs, factor in zip(ax.patches, [0.5, 1], strict=True):
        tops, edges, _ = stairs.get_data()
        upper = edges[:-1] > factor / 2
        assert 0.85 * factor < edges[:-1][upper][tops[upper].argmin()] < factor
