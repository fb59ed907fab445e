import numpy as np
import pytest
from scipy import stats

from skmeth._kernels import posterior
from skmeth._kernels.bisulfite.chain import DISTANCES, chain_posterior
from skmeth._kernels.bisulfite.learning import initial_chain
from skmeth._kernels.bisulfite.reads import LEVEL_BUMPS, tabulate_reads


def test_the_chain_equals_a_sum_over_all_paths():
    mc, total, loci = np.array([[1, 0, 40]]), np.array([[6, 0, 50]]), np.array([100, 110, 400])
    chain, (key, reads) = initial_chain(), tabulate_reads(mc, total, np.array([0.02]))
    out = posterior.empty_summaries(1, 3)[0]
    chain_posterior(key[0], loci, reads, chain, True, 0.9, out)

    def step(a, b):
        return chain.transitions[np.searchsorted(DISTANCES, loci[b] - loci[a], "right") - 1]

    level = posterior.BIN_LEVELS
    mass = chain.levels @ LEVEL_BUMPS * posterior.BIN_WIDTHS
    first, _, last = (
        mass * stats.binom.pmf(m, n, 0.02 + 0.98 * level) for m, n in zip(*mc, *total, strict=True)
    )
    start = chain.transitions[-1, 0]
    densities = [
        np.einsum("a,al,ac,cm->l", start, first, step(0, 2), last),
        np.einsum(
            "a,ak,ab,bl,bc,cm->l", start, first, step(0, 1), mass, step(1, 2), last, optimize=True
        ),
        np.einsum("a,ak,ac,cl->l", start, first, step(0, 2), last),
    ]
    assert np.nansum(out[:, posterior.LOG_LIKELIHOOD]) == pytest.approx(
        np.log(densities[0].sum()), abs=0.02
    )
    for found, density in zip(out, densities, strict=True):
        mean = np.average(level, weights=density)
        ends = np.interp([0.05, 0.95], density.cumsum() / density.sum(), posterior.BIN_EDGES[1:])
        expected = [mean, np.average((level - mean) ** 2, weights=density) ** 0.5, *ends]
        np.testing.assert_allclose(found[:4], expected, atol=0.004)
