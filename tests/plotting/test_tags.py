import skmeth
from skmeth import datasets, plotting


def test_size_factors_are_marked(ax):
    tags, _ = datasets.simulate_methylseq(1000, 2, size_factors=[0.5, 1])
    fitted = skmeth.BayesMethylSeq().fit(tags)
    assert [s[0, 0] for s in plotting.size_factors(fitted, tags).collections[0].get_segments()] == [
        0.5,
        1,
    ]
