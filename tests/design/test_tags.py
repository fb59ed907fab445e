import pytest

import skmeth
from skmeth import datasets, design, metrics


def test_the_required_depth_reaches_its_target():
    only = {"quantifiers": {"TPE": skmeth.TPEQuantifier()}, "n_regions": 3000}
    depth = design.required_depth(consistency=0.97, **only)["depth"]
    assert design.level_precision(depth, random_state=5, **only)["consistency"][0] == pytest.approx(
        0.97, abs=0.004
    )


def test_a_pilot_predicts_its_own_kind_of_data():
    tags, truth = datasets.simulate_methylseq(
        3000, 2, 30, depth_sd=0.6, discordance=0.3, sites_per_region=2
    )
    pilot, only = skmeth.BayesMethylSeq().fit(tags), {"": skmeth.BayesMethylSeq()}
    planned = design.level_precision([30], pilot=pilot, quantifiers=only, n_regions=3000)["error"][
        0
    ]
    assert planned == pytest.approx(
        metrics.level_error(truth, pilot.transform(tags)) ** 0.5, rel=0.1
    )
    assert (
        design.required_depth(error=0.02, pilot=pilot, quantifiers=only, n_regions=500)["depth"]
        .isna()
        .all()
    )
