"""Whole genomes and cohorts, from zarr to zarr."""

import os
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import dask.array as da
import numpy as np
import pandas as pd
from measure import isolated, measure

import skmeth
from skmeth import datasets, io
from skmeth._genome.coordinates import Coordinates
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import site_frame

PIECE = 100_000


def _store(path, simulate, n_sites, n_samples):
    """A simulated piece of a genome, repeated on one contig after another."""
    piece, _ = simulate(PIECE, n_samples, random_state=7)
    n = n_sites // PIECE
    chrom = pd.Categorical.from_codes(np.repeat(np.arange(n), PIECE), [f"chr{i}" for i in range(n)])
    var = site_frame(Coordinates.of(chrom, np.tile(piece.var["pos"], n)))

    def repeated(matrix):
        return da.concatenate([da.from_array(matrix, chunks=(-1, PIECE // 2))] * n, axis=1)

    layers = {key: repeated(matrix) for key, matrix in piece.layers.items() if key}
    io.write_zarr(new_anndata(repeated(piece.X), piece.obs, var, layers=layers), path)


def _through(estimator, folder):
    counts = io.open_zarr(Path(folder, "counts.zarr"))
    io.write_zarr(skmeth.annotate(estimator.fit(counts), counts), Path(folder, "result.zarr"))


def genomes():
    for estimator, simulate, n_sites, n_samples in [
        (skmeth.RRBSQuantifier(), datasets.simulate_rrbs, 28_000_000, 10),
        (skmeth.ASMScreener(), datasets.simulate_asm, 5_000_000, 50),
    ]:
        with TemporaryDirectory() as folder:
            isolated(_store, Path(folder, "counts.zarr"), simulate, n_sites, n_samples)
            found = isolated(measure, _through, estimator, folder)
        size = f"{n_sites:,} x {n_samples}"
        yield {
            "zarr to zarr": repr(estimator),
            "size": size,
            "seconds": found.seconds,
            "peak MB": found.peak_mb,
        }


def _two_groups(n_sites, n_samples, random_state):
    return datasets.simulate_regions(n_sites, (n_samples // 2,) * 2, random_state=random_state)


def _search(folder):
    counts = io.open_zarr(Path(folder, "counts.zarr"))
    found = skmeth.DifferentialRegions().fit(counts, np.repeat([0, 1], counts.n_obs // 2))
    io.write_bed(found.results_, Path(folder, "regions.bed"), only="differs")
    return found.results_["differs"].sum()


def search_of_a_genome():
    with TemporaryDirectory() as folder:
        isolated(_store, Path(folder, "counts.zarr"), _two_groups, 28_000_000, 10)
        found = isolated(measure, _search, folder)
    yield {
        "zarr to BED": "DifferentialRegions()",
        "size": "28,000,000 x 10",
        "seconds": found.seconds,
        "peak MB": found.peak_mb,
        "calls": found.result,
    }


def dying_worker():
    from distributed import Client, LocalCluster

    with TemporaryDirectory() as folder:
        _store(Path(folder, "counts.zarr"), datasets.simulate_rrbs, 2_000_000, 10)
        counts = anndata.read_zarr(Path(folder, "counts.zarr"))
        fitted = skmeth.RRBSQuantifier().fit(counts)
        lazy = skmeth.annotate(fitted, io.open_zarr(Path(folder, "counts.zarr")))
        options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "localhost:0"}
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            before = set(client.run(os.getpid).values())
            threading.Timer(4, os.kill, (min(before), 9)).start()
            seconds = measure(io.write_zarr, lazy, Path(folder, "result.zarr")).seconds
            died = len(before - set(client.run(os.getpid).values()))
        gap = np.nanmax(
            np.abs(anndata.read_zarr(Path(folder, "result.zarr")).X - fitted.transform(counts))
        )
    yield {
        "workers killed": died,
        "seconds": seconds,
        "largest gap to the in-memory result": float(gap),
    }


TABLES = [genomes, search_of_a_genome, dying_worker]
