from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import skmeth
from skmeth import RRBSQuantifier, datasets
from skmeth._blocks.overlaps import Margin, Track
from skmeth._blocks.threads import in_threads, serial_blas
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
    with pytest.raises(MemoryError, match="open_zarr"):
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


def test_fits_that_overlap_leave_blas_as_it_was():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before, first, second = blas_threads(), serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        assert one.submit(blas_threads).result() == {1}
        one.submit(first.__exit__, None, None, None).result()  # first in, first out
        other.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == before


def test_overlapping_blocks_hold_each_site_once_and_reach_their_margins():
    loci = np.random.default_rng(0).permutation(np.r_[0:500, 500:50_000:100])
    tasks = Track.of(loci, far=1000).tasks(90, Margin(sites=3, bases=20))
    cores = [task.columns[task.detail.core] for task in tasks]
    np.testing.assert_array_equal(np.concatenate(cores), np.argsort(loci))
    assert [(tasks[i].detail.core.start, len(tasks[i].columns)) for i in (2, 8)] == [
        (20, 130),
        (3, 96),
    ]
    np.testing.assert_array_equal(np.diff(tasks[5].detail.loci), np.diff(loci[tasks[5].columns]))
