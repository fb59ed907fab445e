import numpy as np
import pandas as pd
import pytest

from skmeth import plotting


@pytest.fixture
def calls():
    read, pos = np.divmod(np.arange(50 * 4), 4)
    allele = np.where(read < 47, "A", "G")
    table = {"read": read, "allele": allele, "chrom": "chr1", "pos": 100 + 10 * pos}
    return pd.DataFrame({**table, "methylated": (allele == "G") | (pos == 0)})


def test_reads_lie_under_the_levels_of_all(calls):
    ax = plotting.reads_by_allele(calls, max_reads=10)
    sites, _, open_a, filled_a, _, running, open_g, filled_g = ax.lines
    assert sites.get_ydata().tolist() == [1, 0, 0, 0]
    assert running.get_ydata().tolist() == [1, 1, 1, 1]
    assert [len(line.get_xdata()) for line in (open_a, filled_a, open_g, filled_g)] == [
        30,
        10,
        0,
        12,
    ]
    assert filled_g.get_ydata().max() < filled_a.get_ydata().min() < filled_a.get_ydata().max() < 0
    assert [text.get_text() for text in ax.get_legend().texts] == ["A: 47 reads", "G: 3 reads"]


def test_a_homozygote_is_drawn_and_other_tables_are_refused(calls):
    only = calls[calls["allele"] == "G"].astype({"allele": pd.CategoricalDtype(["A", "G"])})
    assert plotting.reads_by_allele(only).get_yticklabels()[-1].get_text() == "G"
    with pytest.raises(ValueError, match=r"lack the columns \['read'\]"):
        plotting.reads_by_allele(calls.drop(columns="read"))
    with pytest.raises(ValueError, match="Give one locus"):
        plotting.reads_by_allele(calls.assign(chrom=calls["allele"]))
