import numpy as np
import pytest

import skmeth
from skmeth import datasets, plotting


def test_plots_of_levels(ax):
    tags, truth = datasets.simulate_methylseq(1000, 2, size_factors=[0.5, 1])
    fitted = skmeth.BayesMethylSeq().fit(tags)
    levels = skmeth.annotate(fitted, tags)
    assert plotting.along_locus(levels, "1", 0, 5000, ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), levels.X[1, :4])
    assert plotting.prior(fitted).lines[0].get_ydata().mean() == pytest.approx(1)
    assert plotting.against_reference(truth, truth).lines[-1].get_label() == "r = 1.000"
    assert plotting.roc(truth, truth).lines[0].get_label() == "AUC 1.000"
