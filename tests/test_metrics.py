import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import skmeth
from skmeth import datasets, metrics
from skmeth.model_selection import AllSamples


def test_metrics_match_by_name():
    truth = pd.DataFrame({"a": [0.0, 0.7], "b": [0.5, 1.0]}, ["x", "y"])
    levels = pd.DataFrame({"b": [0.9, 0.6], "a": [0.4, np.nan], "c": 1.0}, ["y", "x"])
    assert metrics.level_error(truth, levels) == pytest.approx((0.01 + 0.01 + 0.09) / 3)
    assert metrics.level_auc(truth, levels) == 0.5
    assert metrics.level_correlation(truth, 0.5 * truth) == pytest.approx(1)
    rates = metrics.call_rates(
        pd.Series([True, True, False, False], list("abcd")), pd.Series([True, True], list("ca"))
    )
    assert rates.tolist() == [0.5] * 5


def test_scorers_tune_what_a_likelihood_cannot():
    snps, truth = datasets.simulate_hu2013(1000)
    search = GridSearchCV(
        skmeth.ASMScreener(),
        {"fdr": [1e-6, 0.05, 0.8]},
        scoring=metrics.asm_scorer(truth),
        cv=AllSamples(),
    )
    assert search.fit(snps).best_params_ == {"fdr": 0.05}
    tags, levels = datasets.simulate_methylseq(300)
    assert metrics.level_scorer(levels, "auc")(skmeth.BinaryQuantifier().fit(tags), tags) > 0.98
