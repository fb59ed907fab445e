import numpy as np
import pytest
from anndata import AnnData

import skmeth
from skmeth import datasets, plotting


def test_the_mixture_is_a_distribution(ax):
    snps, _ = datasets.simulate_asm(3000)
    assert plotting.mixture(skmeth.NBMixture().fit(snps), snps).lines[
        -1
    ].get_ydata().sum() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("options", [{}, {"exposure": "length"}, {"model": "published"}], ids=str)
@pytest.mark.parametrize("depth", [1, 100])
def test_the_curve_follows_counts_that_the_mixture_fits(options, depth):
    rng = np.random.default_rng(0)
    sizes = np.array([[1], [1 if "model" in options else 4]])
    length = rng.uniform(0.3, 2, 20_000) if "exposure" in options else np.ones(20_000)
    mean = depth * sizes * length * rng.choice([2, 20], 20_000)
    windows = AnnData(rng.negative_binomial(5, 5 / (5 + mean)))
    windows.var["length"] = length
    table = skmeth.NBMixture(**options).fit(windows).histogram(windows)
    observed = table.pop("observed")
    assert len(table) <= 101
    assert (observed - table.sum(axis=1)).abs().sum() < 0.12 * observed.sum()
