"""Every estimator: each of its methods, its growth, each kind of storage, and its first call."""

import os
import pickle
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import numpy as np
from cases import CASES, counts, cpgs
from measure import command_seconds, isolated, measure
from scipy import sparse
from sweeps.components import single_cells

import skmeth
from skmeth import io, qc

SMALL, BASE, SAMPLES, GROWTH = 12_000, 100_000, 4, 10
LARGE, STORED = BASE * GROWTH, 250_000
METHODS = (
    "transform",
    "predict",
    "predict_proba",
    "predict_interval",
    "decision_function",
    "score",
)
QUICK = 0.2  # seconds; a call this short is timed again, and the better time stands


def _seconds(func, *args):
    first = measure(func, *args).seconds
    return min(first, measure(func, *args).seconds) if first < QUICK else first


def _fit_and_annotate(case, adata, folder=None):
    result = skmeth.annotate(case.fit(adata), adata)
    if folder:  # lazy work is done when it is written
        io.write_zarr(result, Path(folder, "result.zarr"))


def _warmed(cases):
    for case in cases:
        _fit_and_annotate(case, counts.__wrapped__(case.simulate, 5000, SAMPLES))
        yield case


def methods():
    """Seconds, with 4 samples."""
    for case in _warmed(CASES):
        for n_sites in (SMALL, LARGE):
            adata = counts(case.simulate, n_sites, SAMPLES)
            fit = measure(case.fit, adata)
            row = {"estimator": case.name, "sites": n_sites, "fit": fit.seconds}
            row["annotate"] = _seconds(skmeth.annotate, fit.result, adata)
            for name in METHODS:
                method = getattr(fit.result, name, None)
                row[name] = _seconds(method, adata) if method else np.nan
            yield row


def growth():
    """Ten times either axis should take at most 12 times as long."""
    sizes = (BASE, SAMPLES), (LARGE, SAMPLES), (BASE, SAMPLES * GROWTH)
    works = [
        (case.name, case.simulate, partial(_fit_and_annotate, case)) for case in _warmed(CASES)
    ]
    for name, simulate, work in [*works, ("qc.check_samples", cpgs, qc.check_samples)]:
        base, sites, samples = (_seconds(work, counts(simulate, *size)) for size in sizes)
        yield {
            "fit and annotate": name,
            f"seconds at {BASE:,} x {SAMPLES}": base,
            "10 times the sites": sites / base,
            "10 times the samples": samples / base,
        }


def storage():
    """Seconds to fit and annotate; from zarr, also to write the result."""
    for case in _warmed(CASES):
        adata = counts(case.simulate, STORED, SAMPLES)
        layers = {key: sparse.csr_matrix(m) for key, m in adata.layers.items() if key}
        thin = anndata.AnnData(sparse.csr_matrix(adata.X), adata.obs, adata.var, layers=layers)
        with TemporaryDirectory() as folder:
            io.write_zarr(adata, store := Path(folder, "counts.zarr"))
            yield {
                "fit and annotate": case.name,
                "dense": _seconds(_fit_and_annotate, case, adata),
                "sparse": _seconds(_fit_and_annotate, case, thin),
                "zarr to zarr": _seconds(_fit_and_annotate, case, io.open_zarr(store), folder),
                "only copying the store": _seconds(_copy, store, folder),
            }


def _copy(store, folder):
    io.write_zarr(io.open_zarr(store), Path(folder, "copy.zarr"))


SPARSE_WORK = {
    "SiteFilter()": skmeth.SiteFilter().fit_transform,
    "DepthMask(max_depth=2)": skmeth.DepthMask(max_depth=2).fit_transform,
    "ContigFilter()": skmeth.ContigFilter().fit_transform,
    "MethylationPCA()": skmeth.MethylationPCA().fit_transform,
    "RRBSQuantifier(regions=100000)": skmeth.RRBSQuantifier(regions=100_000).fit_transform,
    "DifferentialMethylation()": skmeth.DifferentialMethylation().fit,
    "DifferentialRegions()": skmeth.DifferentialRegions().fit,
}


def _on_cells(name, n_cells):
    work, rng = SPARSE_WORK[name], np.random.default_rng(7)
    work(single_cells(200, 5000, rng), np.arange(200) % 2)
    found = measure(work, single_cells(n_cells, 20_000, rng), np.arange(n_cells) % 2)
    return found.seconds, found.added_mb


def sparse_cells():
    """Single cells at 2% of 20,000 sites. Dense, 5,000 of them would take 800 MB."""
    for name in SPARSE_WORK:
        (few, _), (many, added_mb) = (isolated(_on_cells, name, n) for n in (500, 5000))
        yield {
            "call": name,
            "seconds, 5,000 cells": many,
            "times 500 cells": many / few,
            "added MB": added_mb,
        }


_FIRST_CALL = """
import pickle, sys, skmeth
with open(sys.argv[1], "rb") as file:
    estimator, adata = pickle.load(file)
estimator.fit_transform(adata, adata.obs["group"])
"""


def first_call():
    """A new process that imports skmeth and calls ``fit_transform``, over one that only imports."""
    python = sys.executable, "-W", "ignore", "-c"
    for case in CASES:
        floor = command_seconds(*python, "import sklearn.pipeline, anndata")  # a machine drifts
        with TemporaryDirectory() as folder:
            job = Path(folder, "job.pickle")
            job.write_bytes(pickle.dumps((case.estimator, counts(case.simulate, SMALL, SAMPLES))))
            env = os.environ | {"NUMBA_CACHE_DIR": folder}
            first, later = (command_seconds(*python, _FIRST_CALL, job, env=env) for _ in range(2))
        yield {
            "estimator": case.name,
            "import seconds": floor,
            "after an install": first / floor,
            "later": later / floor,
        }


TABLES = [methods, growth, storage, sparse_cells, first_call]
