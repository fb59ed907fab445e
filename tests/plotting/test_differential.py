import numpy as np
import pandas as pd

from skmeth import DifferentialMethylation, annotate, datasets, plotting


def test_a_million_points_are_thinned_but_no_outlier_is_lost(ax):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"difference": rng.normal(0, 0.1, 10**6), "pvalue": rng.random(10**6), "differs": False}
    )
    table.loc[999, "pvalue"] = 1e-12
    drawn = plotting.volcano(table, ax=ax).lines[0].get_ydata()
    assert len(drawn) < 100_000
    assert drawn.max() == 12


def test_a_region_is_one_point_in_annotated_sites(ax):
    cpgs, _ = datasets.simulate_groups(600, differing=0.5)
    fitted = DifferentialMethylation(regions=100).fit(cpgs, cpgs.obs["group"])
    called = plotting.volcano(annotate(fitted, cpgs), ax=ax).lines[1].get_xdata()
    assert 0 < len(called) == fitted.results_["differs"].sum() < fitted.get_support().sum()
