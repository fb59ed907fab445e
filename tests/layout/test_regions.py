import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import skmeth
from skmeth import RRBSQuantifier, TPEQuantifier

places = st.tuples(st.sampled_from(["1", "2"]), st.integers(1, 30))


@given(
    st.lists(places, min_size=1, unique=True),
    st.lists(st.tuples(places, st.integers(0, 12)), min_size=1, unique=True),
)
def test_intervals_are_zero_based_and_may_overlap(counts, sites, spans):
    chrom, pos = map(np.array, zip(*sites, strict=True))
    cpgs = counts([pos + 1], var={"chrom": np.char.add("chr", chrom), "pos": pos}, mc=[pos // 2])
    intervals = pd.DataFrame(
        [(c, p - 1, p - 1 + n) for (c, p), n in spans], columns=["chrom", "start", "end"]
    )
    inside = {
        f"{c}:{a}-{b}": (chrom == c) & (a < pos) & (pos <= b) for c, a, b in intervals.to_numpy()
    }
    expected = {
        name: (pos // 2)[m].sum() / (pos + 1)[m].sum() for name, m in inside.items() if m.any()
    }
    assume(expected)
    found = RRBSQuantifier("published", intervals).fit_transform(cpgs).iloc[0]
    assert list(found.items()) == list(expected.items())


def test_tags_are_grouped_by_gaps_in_input_order(counts):
    var = {"chrom": ["b", "a", "a", "b", "a"], "pos": [100, 251, 100, 50, 175], "mspi": 10}
    tags = counts([[1, 2, 3, 4, 5]], var=var)
    result = skmeth.annotate(TPEQuantifier(size_factor=1).fit(tags), tags)
    assert list(result.var_names) == ["b:49-100", "a:250-251", "a:99-175"]
    assert result.var[["start", "end", "n_sites"]].to_numpy().tolist() == [
        [49, 100, 2],
        [250, 251, 1],
        [99, 175, 2],
    ]
    np.testing.assert_allclose(result.X, [[0.75, 0.8, 0.6]])


@pytest.mark.parametrize(
    ("intervals", "message"),
    [
        ({"chrom": ["chr9"], "start": [0], "end": [9]}, "No interval is on a contig"),
        ({"chrom": ["chr1"], "start": [50], "end": [90]}, "No interval holds a site"),
        ({"chrom": ["chr1"], "start": [9], "end": [0]}, "start <= end"),
        ({"chrom": ["chr1"], "start": [0]}, r"lacks \['end'\]"),
        ({"chrom": "chr1", "start": [0, 1], "end": 9, "name": "x"}, "'x' occurs twice"),
    ],
)
def test_bad_intervals(counts, intervals, message):
    cpgs = counts([[4]], var={"chrom": "chr1", "pos": 5}, mc=[[1]])
    with pytest.raises(ValueError, match=message):
        RRBSQuantifier(regions=pd.DataFrame(intervals)).fit(cpgs)
