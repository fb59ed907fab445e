import pytest

import skmeth
from skmeth import datasets, design


def test_a_pilot_predicts_its_own_kind_of_data():
    snps, truth = datasets.simulate_asm(prevalence=0.1, library_sd=0)
    pilot = skmeth.ASMScreener().fit(snps)
    power = design.asm_power([10], [4, 8], pilot=pilot)["sensitivity"]
    assert power[0] == pytest.approx(pilot.results_["asm"][truth].mean(), abs=0.06)
    assert power[1] > power[0] + 0.1
