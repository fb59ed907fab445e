import pytest

import skmeth
from skmeth import datasets, plotting


def test_the_mixture_is_a_distribution(ax):
    snps, _ = datasets.simulate_asm(3000)
    assert plotting.mixture(skmeth.NBMixture().fit(snps), snps).lines[
        -1
    ].get_ydata().sum() == pytest.approx(1, abs=0.01)
