import numpy as np
import pytest

from skmeth import datasets


@pytest.mark.parametrize("name", datasets.__all__)
def test_simulators_are_seeded(name):
    one, same, other = (getattr(datasets, name)(200, random_state=seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(one.X, same.X)
    assert not np.array_equal(one.X, other.X)


def test_hus_simulation_has_the_papers_rates():
    snps, truth = datasets.simulate_hu2013(20_000, depth=6, prevalence=1)
    genotype, alt = snps.layers["genotype"], snps.layers["alt"]
    assert truth.all()
    assert snps.X[genotype == 1].mean() == pytest.approx(6, rel=0.02)
    assert snps.X[genotype == 0].mean() == pytest.approx((6 + 0.5) / 2, rel=0.03)
    assert alt[genotype == 2].sum() / snps.X[genotype == 2].sum() == pytest.approx(0.9, abs=0.01)
