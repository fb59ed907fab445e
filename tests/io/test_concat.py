import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skmeth import datasets, io


def tags(sample, chrom, pos, mspi):
    return io.read_tag_counts(pd.DataFrame({"chrom": chrom, "pos": pos, "mspi": mspi, sample: 3}))


def test_batches_join_to_the_whole():
    whole, _ = datasets.simulate_methylseq(40)
    second = whole[1:, ::-1].copy()
    second.X = sparse.csr_matrix(second.X)
    joined = io.concat([whole[:1], second])
    np.testing.assert_array_equal(joined.X, whole.X)
    pd.testing.assert_frame_equal(joined.var, whole.var, check_like=True, check_categorical=False)
    pd.testing.assert_frame_equal(joined.obs, whole.obs)


def test_each_batch_keeps_its_control(tmp_path):
    batches = [tags("a", "chr1", [5, 9], [10, 20]), tags("b", "1", [9, 30], [21, 40])]
    joined = io.concat(batches)
    assert list(joined.var_names) == ["chr1:5", "chr1:9", "chr1:30"]
    assert joined.X.tolist() == [[3, 3, 0], [0, 3, 3]]
    assert joined.layers["mspi"].tolist() == [[10, 20, 0], [0, 21, 40]]
    assert io.concat(batches, join="inner").layers["mspi"].tolist() == [[20], [21]]
    joined.write_h5ad(tmp_path / "joined.h5ad")


def test_absent_genotypes_are_missing_and_flags_survive(counts):
    one = counts([[4, 5]], var={"cpg": [True, False]}, alt=[[0, 1]], genotype=[[0, 1]])
    other = counts([[6]], var={"biased": [True]}, alt=[[6]], genotype=[[2]])
    other.obs_names, other.var_names = ["other"], ["site1"]
    joined = io.concat([other, one])
    assert joined.layers["genotype"].tolist() == [[2, -1], [1, 0]]
    assert joined.var.to_dict("list") == {"biased": [True, False], "cpg": [False, True]}


def test_what_cannot_be_joined(counts):
    one = counts([[4]], var={"alt": ["G"]}, alt=[[1]])
    other = one.copy()
    with pytest.raises(ValueError, match="'sample0' is in more than one"):
        io.concat([one, other])
    other.obs_names, other.var["alt"] = ["other"], "T"
    with pytest.raises(ValueError, match="another ALT allele"):
        io.concat([one, other])
    with pytest.raises(ValueError, match="one assay"):
        io.concat([one, counts([[4]], mc=[[1]])])
    with pytest.raises(ValueError, match="one genome build"):
        io.concat([tags("a", "1", range(1, 200), 5), tags("b", "NC_1", range(1, 200), 5)])


def test_a_site_is_one_column_however_its_contig_is_spelled():
    places = ("a", "chr1", [1, 2]), ("b", "1", [3]), ("c", "chr1", [3, 1])
    joined = io.concat([tags(*each, mspi=5) for each in places])
    assert joined.var_names.tolist() == ["chr1:1", "chr1:2", "chr1:3"]
    assert joined.X.tolist() == [[3, 3, 0], [0, 0, 3], [3, 0, 3]]
