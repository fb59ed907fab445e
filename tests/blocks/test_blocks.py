import dask.array as da
import numpy as np
import pytest

import skmeth
from skmeth import RRBSQuantifier, datasets
from skmeth._blocks.threads import in_threads
from skmeth._layout import storage


def test_an_interrupt_drops_the_work_not_yet_begun():
    begun = []

    def work(i):
        begun.append(i)
        if i == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(work, range(1000), 2))
    assert len(begun) < 10


def test_too_large_a_result_is_refused_with_the_way_round(monkeypatch):
    cpgs, _ = datasets.simulate_rrbs(500)
    fitted = RRBSQuantifier().fit(cpgs)
    monkeypatch.setattr(storage, "physical_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="read_lazy"):
        fitted.transform(cpgs)
    cpgs.X = da.from_array(cpgs.X)
    assert np.nanmax(skmeth.annotate(fitted, cpgs).X.compute()) <= 1


def test_a_bad_lazy_count_is_named():
    cpgs, _ = datasets.simulate_rrbs(500)
    cpgs.layers["mc"][1, 300] = 10_000
    cpgs.X = da.from_array(cpgs.X, chunks=(1, 100))
    with pytest.raises(
        ValueError, match=f"More methylated reads.*'sample1' at site '{cpgs.var_names[300]}'"
    ):
        RRBSQuantifier().fit(cpgs)
