"""How often counts that are too large for memory are read."""

import dask.array as da
import pytest

import skmeth
from skmeth import datasets


def snps():
    return datasets.simulate_asm(100, 2)[0]


def tags():
    return datasets.simulate_methylseq(100, 2)[0]


def loci():
    return datasets.simulate_allelic_methylation(50, 2)[0]


@pytest.mark.parametrize(
    ("estimator", "make", "expected"),
    [
        (skmeth.ASMScreener(), snps, (3, 3, 3, 1)),  # one is for gains and losses
        (skmeth.ASMScreener("published"), snps, (2, 2, 2, 1)),
        (skmeth.NBMixture(), snps, (1, 2, 2, 2)),
        (skmeth.TPEQuantifier(), tags, (1, 2, 2, 2)),
        (skmeth.BinaryQuantifier(), tags, (1, 2, 2, 2)),
        (skmeth.BayesMethylSeq(), tags, (1, 2, 2, 2)),
        (skmeth.BayesMethylSeq("cohort"), tags, (2, 3, 2, 2)),
        (skmeth.AllelicMethylation(), loci, (2, 2, 2, 1)),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_passes_of_fit_fit_transform_predict_and_annotate(estimator, make, expected, monkeypatch):
    monkeypatch.setattr("skmeth._layout.storage.SMALL_LAZY_BYTES", 0)
    adata, reads = make(), []

    def read(chunk):
        reads.append(1)
        return chunk

    def passes(call):
        reads.clear()
        result = call(adata)
        if hasattr(result, "layers"):
            new = [result.layers[key] for key in result.layers if key not in adata.layers]
            da.compute(*new, result.X if result.X.dtype.kind == "f" else None)
        return len(reads)

    adata.X = da.from_array(adata.X, chunks=-1).map_blocks(read, meta=adata.X[:0, :0])
    calls = estimator.fit, estimator.fit_transform, estimator.predict
    found = *map(passes, calls), passes(lambda counts: skmeth.annotate(estimator, counts))
    assert found == expected
